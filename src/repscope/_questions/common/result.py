"""What the results of all questions share."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from repscope._base.json_values import plain
from repscope._questions.common.plotted import Plotted
from repscope._scoring import Sides
from repscope._show.notebook import frame
from repscope._show.result import Drawn, Lines, Result
from repscope._version import __version__
from repscope.metrics import Metric

if TYPE_CHECKING:
    from pandas import DataFrame

AnyPlotted = TypeVar("AnyPlotted", bound=Plotted)

_REMOVED = {
    "stripped": "removed by {:,} terms",
    "residuals": "removed by {:,} terms",
    "blus": "removed by {:,} terms, which take a row each",
    "partial": "the score is a partial correlation, and the test removes {:,} terms",
    None: "only its linear effect was removed, by an earlier release. Compare again",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Answer(Drawn, Result):
    """The result of a question about several representations.

    Attributes:
        metric: The metric with its parameters.
        n: The number of rows that each score is computed on.
        settings: How the result was made, as JSON values.
    """

    metric: str
    n: int
    settings: Mapping[str, Any]

    def _heading(self) -> str:
        return f"{self.metric}: {self.verdict}"

    @property
    def _control(self) -> str | None:
        """Results of format 1 have no such setting."""
        return self.settings.get("control")

    def _beyond(self) -> str:
        """What a verdict adds under a control."""
        effects = self.settings.get("control_effects")
        return beyond(self._control) + (f" ({effects}, as measured)" if effects else "")

    @property
    def _lower_is_closer(self) -> bool:
        return self.settings.get("lower_is_closer", False)

    @property
    def _percent(self) -> str:
        """The level of the intervals, as "95%"."""
        level = self.settings["interval"]
        return "" if level is None else f"{100 * level:g}%"

    def _control_lines(self) -> Lines:
        if not self._control:
            return []
        how = _REMOVED[self.settings.get("control_method")].format(self.settings["control_directions"])
        return [("control", f"{self._control}: {how}")]

    def _frame(self, columns: Mapping[str, Any]) -> "DataFrame":
        return under_control(frame(columns), self._control)

    def _plotted(self, kind: type[AnyPlotted], **values: Any) -> AnyPlotted:
        """What a figure needs: these values, and for the rest this result's fields of the same names."""
        values |= {
            "beyond": beyond(self._control),
            "lower_is_closer": self._lower_is_closer,
            "percent": self._percent,
        }
        rest = [field.name for field in fields(kind) if field.name not in values]
        return kind(**values, **{name: getattr(self, name) for name in rest})

    def _best_first(self) -> np.ndarray | None:
        """An order of the table's rows, if the best ones say more than the first."""
        return None

    def _shown_table(self) -> "tuple[DataFrame, str]":
        table, order = self.to_frame().drop(columns="control", errors="ignore"), self._best_first()
        return (table, "first") if order is None else (table.iloc[order], "best")


def beyond(control: str | None) -> str:
    """What a title adds under a control."""
    return ", beyond the control" if control else ""


def shortened(lines: Lines, most: int, rest: str) -> Lines:
    """At most so many lines, and then a count of the `rest`."""
    return lines if len(lines) <= most else [*lines[:most], ("…", f"{len(lines) - most:,} more {rest}")]


def under_control(table: "DataFrame", control: str | None) -> "DataFrame":
    """Under a control every row names it, since a table is often read far from its verdict."""
    return table.assign(control=control) if control else table


def _null_in_words(sides: Sides) -> str:
    design, flips = sides.design, f"{sides.design.draws:,} sign flips of {sides.control.flipped}"
    if sides.control.method is None:
        return design.describe()
    if sides.control.method != "stripped":
        return f"{design.describe()}, and {flips} for cka-unbiased"
    return flips + (f", in blocks of about {design.block:,} rows" if design.is_blocked else "")


def settings_of(metric: Metric, sides: Sides, **more: Any) -> dict[str, Any]:
    """How a result was made, as JSON values."""
    options, design = sides.options, sides.design
    parameters = {
        key: value if isinstance(value, numbers.Real) else str(value)
        for key, value in metric.parameters.items()
    }
    settings = {
        "parameters": parameters,
        "preprocess": options.preprocess,
        "permutations": design.draws,
        "shuffle": design.shuffle,
        "design": _null_in_words(sides),
        "exact": design.exact,
        "block": design.block if design.is_blocked else None,
        "interval": options.interval,
        "control": sides.control.description,
        "control_effects": sides.control.effects,
        "control_method": sides.control.method,
        "control_directions": sides.control.removed,
        "null": options.chance.null,
        "approximate": sides.control.method == "partial" or options.chance.by_moments,
        "seed": options.chance.rng if isinstance(options.chance.rng, numbers.Integral) else None,
        **more,
        "version": __version__,
    }
    return plain(settings)
