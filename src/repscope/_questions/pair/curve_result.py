"""The result of `sample_curve`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from repscope._base import printable
from repscope._questions.common.result import beyond, under_control
from repscope._show.notebook import frame
from repscope._show.result import Drawn, Lines, Result
from repscope._show.text import wrap_note

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

_APPROXIMATE = "The null is approximate, and drawn from the moments of all permutations."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SampleCurve(Drawn, Result):
    """The fields of `Comparison`, as arrays with one entry for each of `sizes`.

    The one panel of `plot()` is "curve": raw, chance and calibrated scores against the number of rows.

    `intervals` has shape (sizes, 2), or is None if none was asked for. `control` says what was taken out,
    and `null` is "moments" if the null is approximate. `sampling_errors` is None without `queries`; the
    figure shows two of them on either side of the raw score.
    """

    metric: str
    sizes: np.ndarray
    raw: np.ndarray
    chance: np.ndarray
    calibrated: np.ndarray
    pvalues: np.ndarray
    intervals: np.ndarray | None
    sampling_errors: np.ndarray | None = None
    control: str | None = None
    null: str = "permutations"
    _names: tuple[str, ...] = ("x", "y")

    def to_frame(self) -> "DataFrame":
        """One row per size."""
        columns = {"n": self.sizes, "raw": self.raw, "chance": self.chance, "calibrated": self.calibrated}
        columns["pvalue"] = self.pvalues
        if self.sampling_errors is not None:
            columns["sampling_error"] = self.sampling_errors
        if self.intervals is not None:
            columns |= {"low": self.intervals[:, 0], "high": self.intervals[:, 1]}
        return under_control(frame(columns), self.control)

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope._questions.pair.figure import CurvePlot, curve_layout

        curves = self.sizes, self.raw, self.chance, self.calibrated, self.intervals, self.sampling_errors
        return curve_layout(CurvePlot(names, self.metric, beyond(self.control), *curves))

    def _verdict(self) -> str:
        return f"{self.metric} by number of rows" + (f", beyond {self.control}" if self.control else "")

    def _lines(self) -> Lines:
        return [("null", _APPROXIMATE)] if self.null == "moments" else []

    def _shown_table(self) -> "tuple[DataFrame, str]":
        return self.to_frame().drop(columns="control", errors="ignore"), "first"

    def __repr__(self) -> str:
        columns = zip(self.sizes, self.raw, self.chance, self.calibrated, self.pvalues, strict=True)
        lines = [self.verdict, f"{'rows':>11}{'raw':>10}{'chance':>10}{'calibrated':>12}{'p':>9}"]
        lines += ["{:>11,}{:>10.5f}{:>10.5f}{:>12.5f}{:>9.3g}".format(*row) for row in columns]
        if self.sampling_errors is not None:
            cells = ["sampling error", *(f"{error:.5f}" for error in self.sampling_errors)]
            lines[1:] = [f"{line}{cell:>16}" for line, cell in zip(lines[1:], cells, strict=True)]
        lines += [f"  {text}" for _, text in self._lines()]
        return printable("\n".join(lines + [wrap_note(note) for note in self.notes]))
