"""Which leading principal subspaces would survive another sample of rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import eigh

from repscope._base import InputError, UndefinedError, whole_number
from repscope._base.progress import progress_bar
from repscope._chance.streams import Streams
from repscope._compute.pool import parallel_map
from repscope._data import as_features
from repscope._show.notebook import frame
from repscope._show.result import Drawn, Result
from repscope.geometry._cloud import Cloud
from repscope.geometry._dependence import FEW_UNITS, own_units
from repscope.geometry._layers import one_or_all
from repscope.geometry._matrices import largest_sine

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

STABLE = 0.3  # a turn of 17 degrees


@dataclass(frozen=True, eq=False, repr=False)
class StableSubspaces(Drawn, Result):
    """How far each top-r principal subspace turns when the rows are resampled.

    `plot()` has one panel: the "turn" at each rank, beside the threshold.

    Attributes:
        ranks: Every r that was tried: 1, 2, 3 and so on.
        sin_theta: For each r, the 95th percentile of the sine of the largest angle to the full
            sample's subspace.
        threshold: The sine under which a subspace counts as stable.
        stable: The ranks that are stable.
        blocks: The (first, last) components, from 1, between stable ranks. A block has a meaning as
            a whole, and the single axes inside it have none.
    """

    ranks: np.ndarray
    sin_theta: np.ndarray
    threshold: float
    stable: tuple[int, ...]
    blocks: tuple[tuple[int, int], ...]

    def _verdict(self) -> str:
        if not self.stable:
            return f"No leading subspace up to rank {self.ranks[-1]} is stable: do not interpret these axes."
        blocks = ", ".join(str(first) if first == last else f"{first}–{last}" for first, last in self.blocks)
        inside = " Inside a range, single axes are not." if len(self.stable) < self.stable[-1] else ""
        return f"Stable under resampling, of the first {self.ranks[-1]} components: {blocks}.{inside}"

    def to_frame(self) -> "DataFrame":
        """One row per rank."""
        columns = {"rank": self.ranks, "sin_theta": self.sin_theta, "threshold": self.threshold}
        return frame(columns | {"stable": np.isin(self.ranks, self.stable)})

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope.geometry._figures import subspaces_layout

        return subspaces_layout(self.ranks, self.sin_theta, self.threshold)


def stable_subspaces(
    x: Any, *, max_rank: int = 20, resamples: int = 200, groups: Any = None, rng: Any = 0
) -> Any:
    """Bootstrap the principal subspaces: `StableSubspaces`, or a dict of them for several layers.

    Args:
        x: An (n, d) array, a Euclidean `RDM` or a `Kernel`; a list or dict of them, or `Features`.
        max_rank: The largest subspace to try.
        resamples: Bootstrap samples, each of which costs one decomposition.
        groups: One label per row, where rows depend on each other. Whole groups are resampled, as stored
            groups and repeated items are.
        rng: An int, a Generator, or None.
    """
    features, streams = as_features(x, "x"), Streams.of(rng)
    most, draws = whole_number("max_rank", max_rank), whole_number("resamples", resamples, 20)
    units = resampling_units(own_units(features, groups), features.n)
    return one_or_all(features, lambda layer: measure_subspaces(layer, units, streams, most, draws))


def resampling_units(groups: np.ndarray | None, n: int) -> np.ndarray:
    units = np.arange(n) if groups is None else groups
    if units.max() + 1 < FEW_UNITS:
        kind = "rows" if groups is None else "groups"
        raise InputError(f"There are {units.max() + 1} {kind}, but resampling needs at least {FEW_UNITS}.")
    return units


def measure_subspaces(
    layer: Cloud, units: np.ndarray, streams: Streams, most: int = 20, resamples: int = 200
) -> StableSubspaces:
    most, count = min(most, layer.d - 1, layer.n - 1), int(units.max()) + 1
    if most == 0:
        raise UndefinedError(f"{layer.what} has one dimension, so it has no subspace that could turn.")
    layer = layer.narrowed()
    values, axes = _leading(layer, np.ones(layer.n), most)
    # Beyond the data's rank the axes are whatever the solver returns, which may well repeat.
    most = int(np.sum(values > 1e-12 * values[0]))

    with progress_bar("Resampling", resamples) as advance:

        def turn(draw: int) -> list[float]:
            picks = streams.child("bootstrap").child(draw).generator().integers(count, size=count)
            spread, found = _leading(layer, np.bincount(picks, minlength=count)[units], most)
            advance(1)
            return [
                largest_sine(axes[:, :rank], found[:, :rank]) if spread[rank - 1] > 1e-13 * values[0] else 1.0
                for rank in range(1, most + 1)
            ]

        turns = parallel_map(turn, range(resamples), small=layer.n * layer.d < 2**16)
    sines, ranks = np.quantile(turns, 0.95, axis=0), np.arange(1, most + 1)
    stable = tuple(ranks[sines < STABLE].tolist())
    blocks = tuple((start + 1, end) for start, end in zip((0, *stable), stable, strict=False))
    return StableSubspaces(ranks, sines, STABLE, stable, blocks)


def _leading(layer: Cloud, repeats: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The top eigenvalues and axes of the scatter, when each row is taken `repeats` times."""
    rows = np.flatnonzero(repeats)
    weights = repeats[rows].astype(np.float64)
    total = sum(weights[place] @ block for place, block in layer.blocks(rows))
    scatter = layer.scatter(rows, weights) - np.outer(total, total) / weights.sum()
    values, axes = eigh(scatter, subset_by_index=(layer.d - count, layer.d - 1), check_finite=False)
    return values[::-1], axes[:, ::-1]
