"""Representational similarity analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from repscope._base import InputError, UndefinedError, one_of
from repscope._base.progress import Advance
from repscope._compute.pairwise import TIE, double_centre
from repscope._compute.pool import parallel_map
from repscope._compute.ranks import concordance, rank, spread
from repscope._data.layer import DISTANCES, Layer
from repscope.metrics._base import (
    EUCLIDEAN,
    Batch,
    Engine,
    Footprint,
    Remark,
    Route,
    Scorer,
    Workload,
    zero_row_remarks,
)
from repscope.metrics._engines.bilinear import Bilinear
from repscope.metrics._engines.incomplete import FEWEST_PAIRS, Incomplete

RANKED = ("spearman", "rho-a", "kendall", "kendall-a")
CENTRED = ("pearson", "whitened-pearson")
UNCENTRED = ("cosine", "whitened-cosine")


def _fold(matrix: np.ndarray) -> np.ndarray:
    """A square to its condensed vector, and back."""
    from scipy.spatial.distance import squareform

    return squareform(matrix, checks=False)


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    ranking = rank(values)
    return spread(ranking, (ranking.bounds[:-1] + ranking.bounds[1:] - len(values)) / 2)


@dataclass(frozen=True)
class RSA(Bilinear):
    """The correlation of two layers' pairwise distances (Kriegeskorte et al. 2008).

    Args:
        distance: "euclidean", "sqeuclidean", "correlation" or "cosine". An RDM is used as it is.
        corr: "spearman", "pearson", "cosine" or "kendall" (tau-b); "rho-a" or "kendall-a", which do not
            reward a model RDM for predicting ties; or "whitened-cosine" or "whitened-pearson", which
            allow for the covariance of distances that share an item.
    """

    distance: str = "euclidean"
    corr: str = "spearman"

    name = "rsa"
    worst = -1.0
    _sided = False
    use = "The habit of neuroscience; takes RDMs as they are"

    def __post_init__(self) -> None:
        one_of("The distance of rsa", self.distance, DISTANCES)
        one_of("The corr of rsa", self.corr, (*RANKED, *CENTRED, *UNCENTRED))

    @property
    def invariant_to(self) -> frozenset[str]:  # type: ignore[override]
        special = {"cosine": {"rotation", "scale"}, "correlation": {"scale", "unit-order"}}
        return frozenset(special.get(self.distance, EUCLIDEAN))

    @property
    def accepts(self) -> frozenset[str]:  # type: ignore[override]
        return Bilinear.accepts - ({"kernel"} if self.distance == "correlation" else set())

    @property
    def _has_zero_chance(self) -> bool:
        return type(self) is RSA and self.corr not in UNCENTRED

    def pairs(self, layer: Layer) -> np.ndarray:
        """The distances of all pairs, condensed, with NaN for those that are missing."""
        present = values = _fold(layer.distances("euclidean" if layer.kind == "rdm" else self.distance))
        if layer.missing is not None:
            missing = _fold(layer.missing)
            present, values = values[~missing], np.where(missing, np.nan, values)
            if len(present) < FEWEST_PAIRS:
                raise UndefinedError(
                    f"it has {len(present)} of its pairs, and needs at least {FEWEST_PAIRS}."
                )
        if self.corr not in UNCENTRED and np.ptp(present) <= TIE * np.abs(present).max():
            raise UndefinedError(
                f"all its distances are equal ({present[0]:.3g}), so they correlate with nothing."
            )
        return values

    def _scored(self, values: np.ndarray) -> np.ndarray:
        """Distances as the score sees them: as ranks, less their mean, or as they are."""
        if self.corr in RANKED:
            return _centred_ranks(values)
        return values - values.mean() if self.corr in CENTRED else values

    def _pooled_pairs(self, layer: Layer) -> np.ndarray:
        """What a subject adds to the mean of a group, in which all subjects weigh the same.

        A pair weighs the same too, however many are missing. Those stay NaN.
        """
        pooled = self.pairs(layer)
        present = ~np.isnan(pooled)
        values, share = self._scored(pooled[present]), present.mean()
        pooled[present] = values / (share if self.corr in RANKED else np.linalg.norm(values) / np.sqrt(share))
        return pooled

    def matrix(self, layer: Layer) -> np.ndarray:
        if layer.missing is not None:
            raise InputError("An RDM has missing pairs (NaN), but this needs every pair. Use compare.")
        square = _fold(self._scored(self.pairs(layer)))
        return double_centre(square) if self.corr.startswith("whitened") else square

    def engine(self, workload: Workload) -> Engine:
        if workload.incomplete:
            return Incomplete(self)
        if self.corr == "rho-a":
            return _RhoA(self)
        return _Kendall(self) if self.corr.startswith("kendall") else self

    def remarks(self, layer: Layer, prepared: Any) -> list[Remark]:
        return zero_row_remarks(layer, self.distance)


@dataclass(frozen=True)
class _RhoA(Route):
    """Spearman's inner product, over the length that the ranks would have without ties."""

    metric: RSA
    _sided = False

    def prepare(self, layer: Layer) -> np.ndarray:
        pairs = layer.n * (layer.n - 1) / 2
        untied_length = np.sqrt(2 * (pairs**3 - pairs) / 12)  # the square holds each pair twice
        return self.metric._scaled(self.metric.matrix(layer), untied_length)

    def scorer(self, xs: Sequence[np.ndarray], ys: Sequence[np.ndarray], workload: Workload) -> Scorer:
        return self.metric.scorer(xs, ys, workload)

    def footprint(self, n: int, width: int) -> Footprint:
        return self.metric.footprint(n, width)

    def remarks(self, layer: Layer, prepared: np.ndarray) -> list[Remark]:
        return self.metric.remarks(layer, prepared)


class _Ranked(NamedTuple):
    first: np.ndarray  # the two rows of each pair, by ascending distance
    second: np.ndarray
    bounds: np.ndarray  # of the runs of equal distance
    ranks: np.ndarray  # (n, n): the run of each pair
    comparable: float  # pairs of pairs in the denominator


@dataclass(frozen=True)
class _Kendall(Route):
    """Kendall's tau is no inner product of n-by-n matrices, but its sorting is still done once."""

    metric: RSA
    _sided = False

    def prepare(self, layer: Layer) -> _Ranked:
        ranking = rank(self.metric.pairs(layer))
        first, second = (rows.astype(np.uint32)[ranking.order] for rows in np.triu_indices(layer.n, 1))
        sizes, count = np.diff(ranking.bounds).astype(float), len(first)
        tied = float((sizes * (sizes - 1)).sum()) / 2 if self.metric.corr == "kendall" else 0.0
        ranks = _fold(spread(ranking, np.arange(len(sizes), dtype=np.uint32)))
        return _Ranked(first, second, ranking.bounds, ranks, count * (count - 1) / 2 - tied)

    def scorer(self, xs: Sequence[_Ranked], ys: Sequence[_Ranked], workload: Workload) -> Scorer:
        def tau(task: tuple[np.ndarray, _Ranked, _Ranked]) -> float:
            order, x, y = task
            excess = concordance(x.first, x.second, x.bounds, y.ranks, len(y.bounds) - 1, order)
            return excess / np.sqrt(x.comparable * y.comparable)

        def score(orders: np.ndarray, advance: Advance) -> Batch:
            tasks = [(order, x, y) for order in orders.view(np.uint32) for x in xs for y in ys]
            values = parallel_map(tau, tasks, workload.n < 100, advance)
            return Batch(np.reshape(values, (len(orders), len(xs), len(ys))), 1e-14)

        return score

    def footprint(self, n: int, width: int) -> Footprint:
        return Footprint(held=12 * n * n, working=44 * n * n + 24 * n * width)

    def remarks(self, layer: Layer, prepared: _Ranked) -> list[Remark]:
        return self.metric.remarks(layer, prepared)
