"""The flags that say where a result goes, and the one way to deliver it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from repscope._base import DataWarning, InputError, listing
from repscope._base.files import will_write
from repscope._cli.flags import Flags, option, switch
from repscope._cli.printing import print_json, say, tell_notes

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._data import Features
    from repscope._questions.common.report import Page

Json = Annotated[bool, switch("Print the result as JSON, and nothing else.")]


class Outputs(Flags):
    json: Json = False
    csv: Annotated[Path | None, option("FILE.csv", "Write the result's table.")] = None
    plot: Annotated[Path | None, option("FILE", "Draw the result into a .png, .pdf, .svg or .eps.")] = None
    report: Annotated[Path | None, option("FILE.html", "Write a self-contained HTML report.")] = None

    def check(self) -> None:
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

    def deliver(
        self,
        *,
        show: Callable[[], None],
        content: Callable[[], dict[str, Any]],
        tables: "Callable[[], Sequence[DataFrame]]",
        figure: Callable[[], Any] | None = None,
        report: Callable[[Path], None] | None = None,
    ) -> None:
        """Print a result, and write the files that were asked for. Only those forms of it are made."""
        if self.json:
            print_json(**content())
        else:
            show()
        if self.csv is not None:
            import pandas as pd

            from repscope._show.csv_files import write_csv

            write_csv(pd.concat(tables(), ignore_index=True), self.csv)
        if self.plot is not None and figure is not None:
            _save(figure(), self.plot)
        if self.report is not None and report is not None:
            report(self.report)


class NamedOutputs(Outputs):
    names: Annotated[
        tuple[str, ...], option("NAME", "What to call a model; once for each file, in order.", "--name")
    ] = ()

    def names_for(self, paths: Sequence[str], otherwise: Sequence[str] = ()) -> Sequence[str]:
        """What a page calls these files: by --name, or as `otherwise`, or by their own names."""
        if self.names and len(self.names) != len(paths):
            raise InputError(
                f"--name is given as {listing(self.names)}, but the files are {listing(paths)}. Give it once "
                "for each file, in their order."
            )
        return self.names or otherwise or [Path(path).name for path in paths]

    def renamed(self, paths: Mapping[str, str]) -> dict[str, str]:
        """Files by name, under the names of --name if it was given."""
        names = self.names_for(list(paths.values()), list(paths))
        if len(set(names)) < len(names):
            raise InputError(f"--name is given as {listing(names)}, but each model needs a name of its own.")
        return dict(zip(names, paths.values(), strict=True))

    def named(self, result: Any) -> Any:
        """The result, with the names of --name for its figures if that was given."""
        return replace(result, _names=self.names) if self.names else result

    def answer(
        self,
        result: Any,
        page: "Callable[[Any, Sequence[str]], Page]",
        names: Sequence[str],
        inputs: "Sequence[Features]",
        paths: Mapping[str, str] | None = None,
    ) -> None:
        """Deliver the result of a question, under the `paths` that its sides came from."""
        from repscope._questions.common.report import write_report

        provenances = [features.provenance for features in inputs]
        self.deliver(
            show=lambda: say(f"{heading(paths) if paths else ''}{result}"),
            content=result.to_dict,
            tables=lambda: [result.to_frame()],
            figure=result.plot,
            report=lambda path: write_report(page(result, names), path, names, provenances),
        )


def heading(paths: Mapping[str, str]) -> str:
    return "".join(f"{label}: {path}\n" for label, path in paths.items()) + "\n"


def _save(figure: Any, path: Path) -> None:
    """Save a figure, and print the note on its font if there is one."""
    from repscope._show.figures.style import save_figure

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        save_figure(figure, path)
    tell_notes(dict.fromkeys(str(each.message) for each in caught))
