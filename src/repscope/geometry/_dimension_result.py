"""An intrinsic dimension at one scale, and at many."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from repscope._show.notebook import frame
from repscope._show.result import Drawn, Result
from repscope._show.text import figure

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

METHODS = {"twonn": "TwoNN", "mle": "maximum likelihood", "gride": "GRIDE"}


def is_unfilled(dimension: float, n: int) -> bool:
    return dimension > math.log2(n)


@dataclass(frozen=True, eq=False, repr=False)
class IntrinsicDimension(Result):
    """The dimension of the surface that the rows lie on, at the scale of their nearest neighbours.

    Attributes:
        dimension: The estimate; NaN if the distances to neighbours tie, as on a lattice.
        gaussian_baseline: The estimate for as many Gaussian points with the same covariance. A
            dimension well under it is structure that the spectrum does not show. NaN for
            distances that no points in a Euclidean space have.
        method, k: The estimator, and the neighbours that it used.
        n: The distinct rows that were used.
        duplicates: The rows that repeat another, exactly or nearly, and were left out.
        at_least: Whether the rows are too few to fill so many dimensions, which makes it a lower bound.
    """

    dimension: float
    gaussian_baseline: float
    method: str
    k: int
    n: int
    duplicates: int
    at_least: bool

    def _bounded(self, dimension: float) -> str:
        return f"at least {figure(dimension)}" if is_unfilled(dimension, self.n) else figure(dimension)

    def _readings(self) -> tuple[str, str]:
        return self._bounded(self.dimension), figure(self.gaussian_baseline)

    def _verdict(self) -> str:
        found, baseline = self._readings()
        return (
            f"Intrinsic dimension {found} by {METHODS[self.method]} on {self.n:,} rows. Gaussian points with "
            f"the same covariance read {baseline}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class DimensionCurve(Drawn, IntrinsicDimension):
    """The intrinsic dimension against scale. `dimension` and `gaussian_baseline` are those at the largest.

    `plot()` has one panel: the "dimension" against k, beside its baseline.

    Attributes:
        ks: 1, 2, 4 and so on up to `k`. Each estimate compares a row's k-th neighbour with its 2k-th.
        scales: For each k, the mean distance to those two neighbours, in the units of the input.
        dimensions: The estimate for each k. Trust it where it stays level over several.
        gaussian_baselines: The estimate for each k, of Gaussian points with the same covariance.
    """

    ks: np.ndarray
    scales: np.ndarray
    dimensions: np.ndarray
    gaussian_baselines: np.ndarray

    def _readings(self) -> tuple[str, str]:
        ends = [0, -1] if len(self.ks) > 1 else [0]
        found = " and ".join(f"{self._bounded(self.dimensions[end])} at k = {self.ks[end]:,}" for end in ends)
        return found, " and ".join(figure(self.gaussian_baselines[end]) for end in ends)

    def to_frame(self) -> "DataFrame":
        """One row per scale: `k`, `scale`, `dimension` and `gaussian_baseline`."""
        return frame(
            {
                "k": self.ks,
                "scale": self.scales,
                "dimension": self.dimensions,
                "gaussian_baseline": self.gaussian_baselines,
            }
        )

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope.geometry._figures import dimension_layout

        return dimension_layout(self.ks, self.dimensions, self.gaussian_baselines)
