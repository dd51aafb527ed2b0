"""Options and printing that several commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

File = Annotated[str, typer.Argument(metavar="FILE[:KEY]", help="A file or folder of features.")]
Layers = Annotated[str | None, typer.Option(metavar="PATTERN", help="Only these layers.")]
Preprocess = Annotated[str | None, typer.Option(metavar="NAME", help="platonic, unit or zscore.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the result into a .png, .pdf or .svg.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a self-contained HTML report.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Seed for everything that is drawn at random.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Threads to use.  [default: all cores]")]
LayerAxis = Annotated[
    int | None, typer.Option(metavar="N", help="The axis that counts layers in a stacked array.")
]
Pool = Annotated[
    str | None, typer.Option(metavar="HOW", help="flatten or mean, for layers with tokens or pixels.")
]


def check_outputs(plot: Path | None, report: Path | None) -> None:
    """Refuse a file name that cannot be written to before the work, not after it."""
    if plot is not None:
        from repscope._plots.style import plot_format

        plot_format(plot)
    if report is not None:
        from repscope.report.page import check_name

        check_name(report)


def print_json(**content: Any) -> None:
    print(json.dumps({"format": 1, **content}, allow_nan=False))


def printable(text: Any) -> str:
    """Text from a file without the control characters that a terminal would obey."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in str(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns that are never cut short, so that a pipe gets what a terminal gets."""
    lines = [list(header), *([printable(cell).replace("\n", " ") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
