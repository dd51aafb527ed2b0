"""An intrinsic dimension at one scale, and at many."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._show.notebook import frame
from repscope._show.result import Result
from repscope._show.text import figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

METHODS = {"twonn": "TwoNN", "mle": "maximum likelihood", "gride": "GRIDE"}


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
        duplicates: The rows that repeat another, exactly or but for rounding, and were left out.
    """

    dimension: float
    gaussian_baseline: float
    method: str
    k: int
    n: int
    duplicates: int

    def _verdict(self) -> str:
        return (
            f"Intrinsic dimension {figure(self.dimension)} by {METHODS[self.method]} on {self.n:,} rows. "
            f"Gaussian points with the same covariance read {figure(self.gaussian_baseline)}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class DimensionCurve(IntrinsicDimension):
    """The intrinsic dimension against scale. `dimension` and `gaussian_baseline` are those at the largest.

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

    def _verdict(self) -> str:
        ends = [0, -1] if len(self.ks) > 1 else [0]
        found = " and ".join(f"{figure(self.dimensions[end])} at k = {self.ks[end]:,}" for end in ends)
        baselines = " and ".join(figure(self.gaussian_baselines[end]) for end in ends)
        return (
            f"Intrinsic dimension {found} by {METHODS[self.method]} on {self.n:,} rows. Gaussian points with "
            f"the same covariance read {baselines}."
        )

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

    def plot(self, ax: "Axes | None" = None, *, panel: str | None = None, **keywords: Any) -> "Figure | Axes":
        """The "dimension" against k, beside its baseline. The arguments are those of `Comparison.plot`."""
        from repscope.geometry._dimension_figure import plot_dimension

        return plot_dimension(self, ax, panel, keywords)
