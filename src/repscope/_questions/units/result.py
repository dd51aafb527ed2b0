"""The result of `compare_units`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from repscope._base import counted
from repscope._questions.common.result import Answer
from repscope._show.result import Lines

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UnitComparison(Answer):
    """Which units of x have a partner in y. The arrays have one entry for each unit of x that varies.

    The panel of `plot()` is "units": their largest |r|, in order.

    Attributes:
        layers: The names of the layer of x and the layer of y.
        n_shared: The number of units whose q-value is at most alpha.
        units: Their columns in x, from 0.
        partners: For each, the column of y with the largest |r|. Several units may have one partner.
        r: That correlation, with its sign.
        qvalues: Benjamini and Hochberg's adjustment of the larger of the two p-values.
        pvalues_rotated, pvalues_shuffled: Against a random rotation of y, and against shuffled rows.
    """

    layers: tuple[str, str]
    n_shared: int
    units: np.ndarray
    partners: np.ndarray
    r: np.ndarray
    qvalues: np.ndarray
    pvalues_rotated: np.ndarray
    pvalues_shuffled: np.ndarray
    _names: tuple[str, ...] = ("x", "y")

    @property
    def _is_shared(self) -> np.ndarray:
        return self.qvalues <= self.settings["alpha"]

    def to_frame(self) -> "DataFrame":
        """One row per unit of x that varies."""
        return self._frame(
            {"unit": self.units, "partner": self.partners, "r": self.r, "qvalue": self.qvalues}
        )

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope._questions.units.figure import layout

        return layout(np.abs(self.r), self._is_shared, self.pvalues_shuffled <= self.settings["alpha"], names)

    def _best_first(self) -> np.ndarray:
        return np.lexsort((-np.abs(self.r), ~self._is_shared))

    def _heading(self) -> str:
        return self.verdict

    def _verdict(self) -> str:
        return (
            f"{self.n_shared:,} of the {len(self.units):,} units of x have a partner among the "
            f"{self.settings['units_y']:,} of y, beyond shuffled rows and beyond a rotation of y, at a false "
            f"discovery rate of {self.settings['alpha']:g}"
        )

    def _lines(self) -> Lines:
        lines = [("median |r|", f"{np.median(np.abs(self.r)):.3f} for all units")]
        if self.n_shared:
            distinct = counted(len(np.unique(self.partners[self._is_shared])), "different unit")
            median = np.median(np.abs(self.r[self._is_shared]))
            lines.append(("shared", f"median |r| {median:.3f}, with {distinct} of y"))
        if self.layers != ("layer0", "layer0"):
            lines.append(("layers", " with ".join(self.layers)))
        return [*lines, ("null", f"at most {self.settings['design']}, on {self.n:,} rows")]
