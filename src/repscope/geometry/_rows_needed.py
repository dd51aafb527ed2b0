"""How many rows it takes to find a leading principal subspace."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope._base import UndefinedError, fraction, whole_number
from repscope._base.progress import progress_bar
from repscope._chance.streams import Streams
from repscope._compute.pool import parallel_map
from repscope._data import as_features
from repscope._show.result import Result
from repscope.geometry._cloud import Cloud
from repscope.geometry._dependence import own_units
from repscope.geometry._layers import one_or_all
from repscope.geometry._sampling import ALPHA
from repscope.geometry._subspaces import resampling_units

_ROUNDING = 1e-12  # of an eigenvalue, as a share of the variance


@dataclass(frozen=True, eq=False, repr=False)
class RowsNeeded(Result):
    """How many rows bring the top principal subspace near the true one, 95 times in 100.

    It is a worst-case bound, so far fewer often do. Gaps and errors are shares of the total variance.

    Attributes:
        rows: How many are enough, if drawn and grouped as these were. Infinite where no gap is shown.
        rank, sine: The subspace, and the sine of the largest angle that was allowed.
        n: The rows that were given.
        gap: The drop from their eigenvalue number `rank` to the next.
        least_gap: A lower bound on the true gap, or 0 if sampling alone could have made this one.
        error: An upper bound on the error of their covariance, in operator norm.
    """

    rows: float
    rank: int
    sine: float
    n: int
    gap: float
    least_gap: float
    error: float

    def _verdict(self) -> str:
        if math.isinf(self.rows):
            return (
                f"These {self.n:,} rows show no gap after rank {self.rank}, so no number of rows is known to "
                "be enough. Choose a rank with a gap, or ask again with more rows."
            )
        return (
            f"{self.rows:,} rows are enough to bring the top-{self.rank} subspace within a sine of "
            f"{self.sine:g} of the true one, at 95%. There are {self.n:,}."
        )


def rows_needed(
    x: Any, rank: int = 1, sine: float = 0.1, *, resamples: int = 200, groups: Any = None, rng: Any = 0
) -> Any:
    """How many rows would do, judged from those at hand: `RowsNeeded`, or a dict of them for several layers.

    Args:
        x: An (n, d) array, a Euclidean `RDM` or a `Kernel`; a list or dict of them, or `Features`.
        rank: The dimension of the leading principal subspace.
        sine: How near to the true subspace it must come, as the sine of the largest angle.
        resamples: Random halves of the rows, each of which costs two decompositions.
        groups: One label per row, where rows depend on each other. Groups stay whole, as stored groups and
            repeated items do.
        rng: An int, a Generator, or None.
    """
    features, streams = as_features(x, "x"), Streams.of(rng)
    rank, sine = whole_number("rank", rank), fraction("sine", sine, 0.1)
    draws = whole_number("resamples", resamples, 20)
    units = resampling_units(own_units(features, groups), features.n)
    return one_or_all(features, lambda layer: _measure(layer, units, rank, sine, draws, streams))


def _measure(
    layer: Cloud, units: np.ndarray, rank: int, sine: float, draws: int, streams: Streams
) -> RowsNeeded:
    if rank >= (span := min(layer.d, layer.n - 1)):
        raise UndefinedError(
            f"{layer.what} spans at most {span} dimensions, so rank must be less, not {rank}."
        )
    layer = layer.narrowed()
    values, errors, excesses = _sampling_errors(layer, units, rank, draws, streams)
    error, excess = np.quantile([errors, excesses], 1 - ALPHA, axis=1).tolist()
    gap = float(values[rank - 1] - values[rank])
    least_gap = gap - excess if gap - excess > _ROUNDING else 0.0
    rows = math.inf
    if least_gap:
        allowed = least_gap * sine / (1 + sine)  # Davis and Kahan: sin θ <= e / (gap - e)
        # Bernstein: with m rows the error is at most spread / √m + longest / m.
        lengths = np.concatenate([np.einsum("ij,ij->i", block, block) for _, block in layer.blocks()])
        spread, longest = error * math.sqrt(layer.n), np.bincount(units, lengths).max() / lengths.mean()
        rows = math.ceil(((spread + math.sqrt(spread**2 + 4 * allowed * longest)) / (2 * allowed)) ** 2)
    return RowsNeeded(rows, rank, sine, layer.n, gap, least_gap, error)


def _sampling_errors(
    layer: Cloud, units: np.ndarray, rank: int, draws: int, streams: Streams
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The eigenvalues; and for each of some likely errors, its norm and the most that it adds to the gap.

    Half the difference between the covariances of two halves varies as the error of the whole does.
    """
    whole = layer.scatter()
    total = np.trace(whole)
    values, axes = np.linalg.eigh(whole / total)
    values, axes = values[::-1].clip(min=_ROUNDING), axes[:, ::-1]
    shrink = np.sqrt(values[rank] / values[: rank + 1])

    def draw(number: int) -> tuple[float, float]:
        is_taken = streams.child("halves").child(number).generator().random(units.max() + 1) < 0.5
        half = np.flatnonzero(is_taken[units])
        error = axes.T @ (layer.scatter(half) - whole * len(half) / layer.n) @ axes * (2 / total)
        # The eigenvalue above the gap is raised only by errors from its own axis down (Courant and Fischer),
        # and the one below is lowered only by relative errors from its axis up (Ostrowski).
        raised = np.linalg.eigvalsh(error[rank - 1 :, rank - 1 :])[-1]
        lowered = -np.linalg.eigvalsh(error[: rank + 1, : rank + 1] * np.outer(shrink, shrink))[0]
        advance(1)
        return np.abs(np.linalg.eigvalsh(error)).max(), raised + lowered

    with progress_bar("Resampling", draws) as advance:
        errors, excesses = np.transpose(parallel_map(draw, range(draws), small=layer.n * layer.d < 2**16))
    return values, errors, excesses
