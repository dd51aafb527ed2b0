"""The result of `sample_curve`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import printable
from repscope._base.json_values import plain
from repscope._questions.common.result import under_control
from repscope._show.notebook import as_html, frame
from repscope._show.text import wrap_note

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

_APPROXIMATE = "The null is approximate, and drawn from the moments of all permutations."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SampleCurve:
    """The fields of `Comparison`, as arrays with one entry for each of `sizes`.

    `intervals` has shape (sizes, 2), or is None if none was asked for. `control` says what was taken out,
    and `null` is "moments" if the null is approximate.
    """

    metric: str
    sizes: np.ndarray
    raw: np.ndarray
    chance: np.ndarray
    calibrated: np.ndarray
    pvalues: np.ndarray
    intervals: np.ndarray | None
    notes: tuple[str, ...]
    control: str | None = None
    null: str = "permutations"
    _names: tuple[str, ...] = ("x", "y")

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON values. NaN and infinity become None."""
        return plain(self)

    def to_frame(self) -> "DataFrame":
        """One row per size."""
        columns = {"n": self.sizes, "raw": self.raw, "chance": self.chance, "calibrated": self.calibrated}
        columns["pvalue"] = self.pvalues
        if self.intervals is not None:
            columns |= {"low": self.intervals[:, 0], "high": self.intervals[:, 1]}
        return under_control(frame(columns), self.control)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        panel: str | None = None,
        names: Sequence[str] | None = None,
        **keywords: Any,
    ) -> "Figure | Axes":
        """Raw, chance and calibrated scores against the number of rows. The one panel is "curve".

        The arguments are those of `Comparison.plot`.
        """
        from repscope._questions.pair.figure import plot_curve

        return plot_curve(self, ax, panel, names, keywords)

    def _heading(self) -> str:
        return f"{self.metric} by number of rows" + (f", beyond {self.control}" if self.control else "")

    def _repr_html_(self) -> str:
        table = self.to_frame().drop(columns="control", errors="ignore")
        lines = [("null", _APPROXIMATE)] if self.null == "moments" else []
        return as_html(self._heading(), table, notes=self.notes, lines=lines)

    def __repr__(self) -> str:
        columns = zip(self.sizes, self.raw, self.chance, self.calibrated, self.pvalues, strict=True)
        lines = [
            self._heading(),
            f"{'rows':>11}{'raw':>10}{'chance':>10}{'calibrated':>12}{'p':>9}",
        ]
        lines += ["{:>11,}{:>10.5f}{:>10.5f}{:>12.5f}{:>9.3g}".format(*row) for row in columns]
        if self.null == "moments":
            lines.append(f"  {_APPROXIMATE}")
        return printable("\n".join(lines + [wrap_note(note) for note in self.notes]))
