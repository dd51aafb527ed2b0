"""Options and printing that several commands share."""

import json
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from repscope._base import DataWarning, InputError, listing, printable
from repscope._base.files import will_write

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._questions.common.result import Answer

Named = TypeVar("Named", bound=Any)

File = Annotated[str, typer.Argument(metavar="FILE[:KEY]", help="A file or folder of features.")]
Layers = Annotated[str | None, typer.Option(metavar="PATTERN", help="Only these layers.")]
Preprocess = Annotated[str | None, typer.Option(metavar="NAME", help="platonic, unit or zscore.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
Csv = Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the result's table.")]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw the result into a .png, .pdf, .svg or .eps.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a self-contained HTML report.")]
Names = Annotated[
    list[str] | None,
    typer.Option("--name", metavar="NAME", help="What to call a model; once for each file, in order."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="Seed for everything that is drawn at random.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Threads to use.  [default: all cores]")]
LayerAxis = Annotated[
    int | None, typer.Option(metavar="N", help="The axis that counts layers in a stacked array.")
]
Pool = Annotated[
    str | None, typer.Option(metavar="HOW", help="flatten or mean, for layers with tokens or pixels.")
]
AllRdm = Annotated[bool, typer.Option("--rdm", help="Read each array as a dissimilarity matrix.")]
Ids = Annotated[str | None, typer.Option(metavar="FILE[:COLUMN]", help="One id per row, from a second file.")]
Stack = Annotated[
    str | None, typer.Option(metavar="HOW", help="batches or items, for pieces of one layer's rows.")
]


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Where a command's result goes. Making it checks the file names, before the work and not after."""

    json: bool
    csv: Path | None
    plot: Path | None
    report: Path | None

    def __post_init__(self) -> None:
        if self.plot is not None:
            from repscope._show.figures.style import plot_format

            plot_format(self.plot)
        if self.report is not None:
            from repscope._show.page import check_name

            check_name(self.report)
        if self.csv is not None and self.csv.suffix.lower() != ".csv":
            raise InputError(f"--csv is {self.csv}, but its name must end in .csv.")
        for path in filter(None, (self.csv, self.plot, self.report)):
            will_write(path)

    def show(self, result: "Answer", paths: Mapping[str, str]) -> None:
        """Print a result, under the files that its sides came from, and write its table."""
        if self.json:
            print_json(**result.to_dict())
        else:
            print_sides(paths)
            print(result)
        if self.csv is not None:
            self.write(result.to_frame())

    def write(self, *tables: "DataFrame") -> None:
        """Write these tables, one under the other."""
        import pandas as pd

        from repscope._show.csv_files import write_csv

        assert self.csv is not None
        write_csv(pd.concat(tables, ignore_index=True), self.csv)

    def draw(self, figure: Any) -> None:
        """Save a figure, and print the note on its font if there is one."""
        from repscope._show.figures.style import save_figure

        assert self.plot is not None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            save_figure(figure, self.plot)
        for note in dict.fromkeys(str(each.message) for each in caught):
            print(printable(f"note: {note}"), file=sys.stderr)


def check_names(given: Sequence[str] | None, paths: Sequence[str]) -> None:
    if given and len(given) != len(paths):
        raise InputError(
            f"--name is given as {listing(given)}, but the files are {listing(paths)}. Give it once for each "
            "file, in their order."
        )


def with_names(result: Named, names: Sequence[str] | None) -> Named:
    """The result, with the names of --name for its figures if that was given."""
    return replace(result, _names=tuple(names)) if names else result


def renamed(paths: dict[str, str], names: Sequence[str] | None) -> dict[str, str]:
    """Files by name, under the names of --name if it was given."""
    if not names:
        return paths
    if len(set(names)) < len(names):
        raise InputError(f"--name is given as {listing(names)}, but each model needs a name of its own.")
    return dict(zip(names, paths.values(), strict=True))


def labels_in(source: str | None) -> Any:
    """The labels in "FILE[:COLUMN]", or None."""
    from repscope._io.labels import load_labels

    return None if source is None else load_labels(source)


def print_sides(paths: Mapping[str, str]) -> None:
    if paths:
        print(printable("".join(f"{label}: {path}\n" for label, path in paths.items())))


def print_json(**content: Any) -> None:
    print(json.dumps({"format": 1, **content}, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns that are never cut short, so that a pipe gets what a terminal gets."""
    lines = [list(header), *([printable(cell).replace("\n", " ") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
