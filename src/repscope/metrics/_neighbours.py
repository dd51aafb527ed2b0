"""Metrics on the graph of each row's nearest neighbours."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from repscope._base import InputError, one_of
from repscope._base.progress import Advance
from repscope._compute import graph
from repscope._compute.jit import is_small
from repscope._data.layer import WHOLE_GRAM_ROWS, Layer
from repscope.metrics._base import (
    EUCLIDEAN,
    Batch,
    Engine,
    Footprint,
    Metric,
    Remark,
    Scorer,
    Workload,
    zero_row_remarks,
)

_NOTABLE_TIES = 0.01  # a share of the rows
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Neighbourhood(Metric):
    """What all neighbour metrics share.

    Args:
        k: Neighbours per row; or, between 0 and 1, a share of the rows that are scored, rounded to the
            nearest count. A row is not its own neighbour.
        distance: "cosine" (uncentred) or "euclidean". An RDM is used as it is.
    """

    _preparing_share = 0.9
    k: Any = 10  # always a count in the engine that scores
    distance: str = "cosine"

    worst = 0.0
    accepts = frozenset({"features", "kernel", "rdm"})
    _always_shown: ClassVar[tuple[str, ...]] = ("k",)
    _ordered: ClassVar[bool] = False  # whether the order inside a list counts

    def __post_init__(self) -> None:
        is_count = isinstance(self.k, numbers.Integral) and not isinstance(self.k, bool) and int(self.k) > 0
        if not (is_count or self._is_share):
            raise InputError(
                f"The k of {self.name} is {self.k!r}, but must be a whole number of at least 1, or a share "
                "of the rows between 0 and 1, such as 0.01."
            )
        one_of(f"The distance of {self.name}", self.distance, ("cosine", "euclidean"))

    @property
    def invariant_to(self) -> frozenset[str]:  # type: ignore[override]
        """The maps that leave the score unchanged: rotation and scale, and shift if Euclidean."""
        return EUCLIDEAN - ({"shift"} if self.distance == "cosine" else set())

    @property
    def _neighbour_count(self) -> int:
        return int(self.k)

    @property
    def _is_share(self) -> bool:
        return isinstance(self.k, numbers.Real) and 0 < float(self.k) < 1

    @cached_property
    def _by_count(self) -> dict[int, Self]:
        """Kept, since the cache knows what a metric prepared by the identity of its object."""
        return {}

    def _for_rows(self, n: int) -> Self:
        if not self._is_share:
            return self
        count = int(self.k * n + 0.5)
        if count == 0:
            raise InputError(
                f"{self.name} has k={self.k}, and that share of {n:,} rows is less than one neighbour. Use a "
                f"larger share, a count such as {self.name}:k=1, or more rows."
            )
        return self._by_count.setdefault(count, replace(self, k=count))

    def engine(self, workload: Workload) -> Engine:
        engine = self._for_rows(workload.n)
        if engine.k >= workload.n - 1:
            raise InputError(
                f"{self.name} has k={self.k} with {workload.n} rows, so every row would be a neighbour of "
                f"every other. Use k of at most {workload.n - 2}, as in "
                f"{self.name}:k={max(1, workload.n // 10)}, or more rows."
            )
        return engine

    def prepare(self, layer: Layer) -> Any:
        return layer.neighbours(self.k, self.distance).indices

    def remarks(self, layer: Layer, prepared: Any) -> list[Remark]:
        tied = layer.neighbours(self.k, self.distance).tied
        share = float((tied.any(axis=1) if self._ordered else tied[:, -1]).mean())
        remarks = zero_row_remarks(layer, self.distance)
        if share >= _NOTABLE_TIES:
            text = "{:.0%} of rows have tied neighbours. Ties were broken at random, apart for x and y."
            remarks.append(Remark(text, share, "tied-neighbours"))
        return remarks

    def footprint(self, n: int, width: int) -> Footprint:
        products = 4 * n * n if n <= WHOLE_GRAM_ROWS else max(2**27, 128 * n)
        return Footprint(held=16 * n * self.k, working=products + n * (8 * width + 26 * self.k + 200))


def _mean_over_rows(walk: Any, arguments: tuple[object, ...], total: float) -> Scorer:
    def score(orders: np.ndarray, advance: Advance) -> Batch:
        return Batch(graph.sweep(walk, arguments, 1, orders, advance)[..., 0] / total, _ROUNDING)

    return score


def _mean_for_small_pair(x: np.ndarray, y: np.ndarray, credit: np.ndarray) -> Scorer:
    def score(orders: np.ndarray, advance: Advance) -> Batch:
        totals = graph.overlaps_of_pair(x, y, credit, orders)
        advance(1)
        return Batch(totals.reshape(-1, 1, 1) / x.size, _ROUNDING)

    return score


@dataclass(frozen=True)
class Overlap(Neighbourhood):
    """A metric that is the mean over rows of some function of the number of shared neighbours."""

    _reversed: ClassVar[bool] = False  # whether x's edges are turned round

    @property
    def _takes_queries(self) -> bool:
        return not self._reversed

    def credit(self, shared: np.ndarray) -> np.ndarray:
        """A row's score for each count of shared neighbours from 0 to k."""
        raise NotImplementedError

    def scorer(self, xs: Sequence[np.ndarray], ys: Sequence[np.ndarray], workload: Workload) -> Scorer:
        credit = np.asarray(self.credit(np.arange(self.k + 1)), dtype=np.float64) * self.k  # whole, for mknn
        is_small_pair = workload.layers == (1, 1) and is_small(workload.n**2)
        if is_small_pair and len(xs[0]) == workload.n and not self._reversed:
            return _mean_for_small_pair(xs[0], ys[0], credit)
        x = graph.reverse(graph.merge(xs)) if self._reversed else graph.merge(xs)
        lane = np.empty(0, np.uint8 if self.k < 256 else np.uint32)
        return _mean_over_rows(graph.overlaps, (x, graph.merge(ys), credit, lane), xs[0].size)


@dataclass(frozen=True)
class MutualKNN(Overlap):
    """The mean shared fraction of each row's k nearest neighbours (Huh et al. 2024)."""

    name = "mknn"
    use = "The usual local view: are the same items close together?"

    def credit(self, shared: np.ndarray) -> np.ndarray:
        return shared / self.k


@dataclass(frozen=True)
class Jaccard(Overlap):
    """Intersection over union of each row's neighbours (Klabunde et al. 2024)."""

    name = "jaccard"
    use = "As mknn, with more weight on rows that agree closely"

    def credit(self, shared: np.ndarray) -> np.ndarray:
        return shared / (2 * self.k - shared)


@dataclass(frozen=True)
class CycleKNN(Overlap):
    """The share of rows that are an x-neighbour of one of their y-neighbours (Huh et al. 2024)."""

    name = "cycle-knn"
    symmetric = False
    use = "A lenient local view for weak agreement; saturates unless k² is well under n"
    _reversed = True

    def credit(self, shared: np.ndarray) -> np.ndarray:
        return shared > 0


@dataclass(frozen=True)
class LCSKNN(Neighbourhood):
    """The longest common subsequence of the ordered neighbour lists, over k (Huh et al. 2024)."""

    name = "lcs-knn"
    use = "As mknn, when the order of the neighbours matters"
    _ordered = True
    _edit: ClassVar[bool] = False

    @property
    def _takes_queries(self) -> bool:
        return True

    def scorer(self, xs: Sequence[np.ndarray], ys: Sequence[np.ndarray], workload: Workload) -> Scorer:
        return _mean_over_rows(graph.alignments, (graph.merge(xs), graph.merge(ys), self._edit), xs[0].size)


@dataclass(frozen=True)
class EditKNN(LCSKNN):
    """One less the edit distance over k of the ordered neighbour lists (Huh et al. 2024)."""

    name = "edit-knn"
    use = "The strictest local view: the same neighbours at nearly the same ranks"
    _edit = True
