"""What every result shares."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from repscope._base import Note, Withheld, as_note, distinct, printable, warn
from repscope._base.json_values import plain
from repscope._compute.jit import readonly
from repscope._show.notebook import as_html, one_row
from repscope._show.text import wrap, wrap_note

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

Lines = list[tuple[str, str]]  # each a name and its text
_LEAST_NAME_WIDTH = 11


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A frozen result that prints as its verdict, some named lines, and its notes.

    Attributes:
        notes: What is true of the answer beside its numbers. Each is text, with a `code`.
    """

    notes: tuple[Note, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "notes", distinct(map(as_note, self.notes)))
        for name, value in self._fields().items():
            if isinstance(value, np.ndarray):
                object.__setattr__(self, name, readonly(value))

    def _fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if not each.name.startswith("_")}

    def _verdict(self) -> str:
        raise NotImplementedError

    def _lines(self) -> Lines:
        return []

    def _heading(self) -> str:
        return self.verdict

    def _shown_table(self) -> "tuple[DataFrame, str]":
        """The table of a notebook, and a word for the rows that it begins with."""
        table = self.to_frame()
        if len(table) == 1:  # whose verdict is the heading
            table = table.drop(columns="verdict", errors="ignore")
        return table, "first"

    def _remarks(self) -> list[Note]:
        """The notes that the verdict does not give."""
        return [note for note in self.notes if not isinstance(note, Withheld)]

    @property
    def verdict(self) -> str:
        """The result in plain words, with the cause of each number that was withheld."""
        causes = [note for note in self.notes if isinstance(note, Withheld)]
        if not causes:
            return self._verdict()
        return " ".join([self._verdict().removesuffix(".") + ".", *causes])

    def to_dict(self) -> dict[str, Any]:
        """The fields, the verdict and the notes' codes, as strict JSON. NaN and infinity become None."""
        values = {name: _plain(value) for name, value in self._fields().items()}
        return values | {"note_codes": [note.code for note in self.notes], "verdict": self.verdict}

    def to_frame(self) -> "DataFrame":
        """One row, of the fields that are a single number, text or truth value, and the verdict."""
        scalars = {
            name: value for name, value in self._fields().items() if value is None or np.isscalar(value)
        }
        return one_row(scalars | {"verdict": self.verdict})

    def _repr_html_(self) -> str:
        table, leading = self._shown_table()
        return as_html(self._heading(), table, notes=self._remarks(), lines=self._lines(), leading=leading)

    def __repr__(self) -> str:
        return summary([self])


class Drawn:
    """A result that has a figure. `_names` are what the figure calls its sides or models."""

    _names: tuple[str, ...] = ()

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        raise NotImplementedError

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        panel: str | None = None,
        names: Sequence[str] | None = None,
        **keywords: Any,
    ) -> "Figure | Axes":
        """The result as a new figure, or one of its panels in your own axes.

        Args:
            ax: Axes to draw one panel into. They are returned in place of a figure. A second call on the
                same axes overlays its curves.
            panel: Which one. The description of the result lists them.
            names: What to call the sides or models. By default the models that the features came from.
            keywords: matplotlib's, such as `cmap`, `vmin`, `color` or `label`; and `colorbar=False` or
                `legend=False`.
        """
        from repscope._show.figures.labels import chosen_names

        return self._layout(chosen_names(names, self._names)).plot(ax, panel, keywords)


def _plain(value: Any) -> Any:
    if isinstance(value, Result):
        return value.to_dict()
    return [_plain(item) for item in value] if isinstance(value, tuple) else plain(value)


def summary(results: Sequence[Result]) -> str:
    """The verdicts as text, and then each note once."""
    blocks = []
    for result in results:
        lines = result._lines()
        width = max([_LEAST_NAME_WIDTH, *(len(name) for name, _ in lines)])
        rows = [wrap(value, f"  {name:<{width}}  ") for name, value in lines]
        blocks.append("\n".join([wrap(result._heading(), "", hanging=2), *rows]))
    if notes := distinct(note for result in results for note in result._remarks()):
        blocks.append("\n".join(map(wrap_note, notes)))
    return printable("\n\n".join(blocks))


AnyResult = TypeVar("AnyResult", bound=Result)


def announced(result: AnyResult) -> AnyResult:
    """The result, once its warnings are issued."""
    warn(result.notes)
    return result
