"""How results show themselves: as text, in a notebook, and as JSON."""

import numbers
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._errors import printable
from repscope._json import plain
from repscope._plots.notebook import as_html, frame
from repscope._scoring import Inputs
from repscope._version import __version__
from repscope.metrics import Metric

if TYPE_CHECKING:
    from pandas import DataFrame

_WIDTH = 100  # of wrapped text
_LEAST_NAME_WIDTH = 11


class Result(ABC):
    """A frozen dataclass with a verdict in words, some named lines, and notes."""

    metric: str
    n: int
    notes: tuple[str, ...]
    settings: Mapping[str, Any]

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @abstractmethod
    def _verdict(self) -> str: ...

    @abstractmethod
    def _lines(self) -> list[tuple[str, str]]: ...

    @abstractmethod
    def to_frame(self) -> "DataFrame": ...

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON values. NaN becomes None."""
        return plain(self)

    def _beyond(self) -> str:
        """What a verdict adds under a control. Results of format 1 have no such setting."""
        return ", beyond the control" if self.settings.get("control") else ""

    def _control_lines(self) -> list[tuple[str, str]]:
        if not self.settings.get("control"):
            return []
        removed = self.settings["control_directions"]
        how = f"removed, at the cost of {removed:,} rows" if removed else "removed from the metric's matrices"
        return [("control", f"{self.settings['control']}. Only the linear effect of these terms was {how}")]

    def __repr__(self) -> str:
        return summary([self])

    def _frame(self, columns: Mapping[str, Any]) -> "DataFrame":
        return under_control(frame(columns), self.settings.get("control"))

    def _best_first(self) -> np.ndarray | None:
        """An order of the table's rows, if the best ones say more than the first."""
        return None

    def _repr_html_(self) -> str:
        table, order = self.to_frame().drop(columns="control", errors="ignore"), self._best_first()
        return as_html(
            f"{self.metric}: {self._verdict()}",
            table if order is None else table.iloc[order],
            notes=self.notes,
            lines=self._lines(),
            leading="first" if order is None else "best",
        )


def summary(results: Sequence[Result]) -> str:
    """The verdicts as text, and then each note once."""
    blocks = []
    for result in results:
        lines = result._lines()
        width = max(_LEAST_NAME_WIDTH, *(len(name) for name, _ in lines))
        rows = [_wrap(value, f"  {name:<{width}}  ") for name, value in lines]
        blocks.append("\n".join([_wrap(result._verdict(), f"{result.metric}: ", hanging=2), *rows]))
    if notes := distinct(note for result in results for note in result.notes):
        blocks.append("\n".join(map(wrap_note, notes)))
    return printable("\n\n".join(blocks))


def wrap_note(note: str, indent: str = "") -> str:
    return _wrap(note, f"{indent}note: ")


def _wrap(text: str, lead: str, hanging: int | None = None) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * (hanging or len(lead)),
        break_on_hyphens=False,
        break_long_words=False,
    )


def distinct(notes: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(notes))


def under_control(table: "DataFrame", control: str | None) -> "DataFrame":
    """Under a control every row names it, since a table is often read far from its verdict."""
    return table.assign(control=control) if control else table


def settings_of(metric: Metric, inputs: Inputs, **more: Any) -> dict[str, Any]:
    """How a result was made, as JSON values."""
    options, design = inputs.options, inputs.design
    parameters = {
        key: value if isinstance(value, numbers.Real) else str(value)
        for key, value in metric.parameters.items()
    }
    settings = {
        "parameters": parameters,
        "preprocess": options.preprocess,
        "permutations": design.draws,
        "shuffle": design.shuffle,
        "design": design.describe(),
        "exact": design.exact,
        "block": design.block if design.is_blocked else None,
        "interval": options.interval,
        "control": inputs.control.description,
        "control_directions": inputs.control.removed,
        "null": options.null,
        "approximate": inputs.control.partial or options.null == "moments",
        "seed": options.rng if isinstance(options.rng, numbers.Integral) else None,
        **more,
        "version": __version__,
    }
    return plain(settings)
