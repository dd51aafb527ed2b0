"""Centred kernel nearest-neighbour alignment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from repscope._base import InputError, UndefinedError
from repscope._base.progress import Advance
from repscope._compute import graph
from repscope._data.layer import Layer
from repscope.metrics._base import Batch, Footprint, Scorer, Workload
from repscope.metrics._neighbours import Neighbourhood


class _Edges(NamedTuple):
    indices: np.ndarray
    weights: np.ndarray  # (n, k, 2): the cosine, and the same again only if the edge is mutual


def _hsic(moments: np.ndarray, n: int) -> np.ndarray:
    """The unbiased HSIC, times n(n - 3), from tr(KL), sum(K), sum(L) and sum(KL) on the last axis."""
    trace, sum_k, sum_l, product = np.moveaxis(moments, -1, 0)
    return trace + sum_k * sum_l / ((n - 1) * (n - 2)) - 2 * product / (n - 2)


@dataclass(frozen=True)
class CKNNA(Neighbourhood):
    """Unbiased CKA of cosines, over the pairs that are neighbours in both layers (Huh et al. 2024)."""

    name = "cknna"
    worst = None  # type: ignore[assignment]
    symmetric = False
    accepts = frozenset({"features", "kernel"})
    use = "A bridge from mknn (small k) to CKA (large k)"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.distance != "cosine":
            raise InputError(
                f"The distance of cknna is {self.distance!r}, but it is defined for cosine only."
            )

    def prepare(self, layer: Layer) -> _Edges:
        indices, cosines, _ = layer.neighbours(self.k)
        mutual = cosines * graph.is_mutual(indices)
        arriving = np.bincount(indices.ravel(), cosines.ravel(), layer.n)
        trace, total = np.sum(mutual**2), cosines.sum()
        own = _hsic(np.array([trace, total, total, arriving @ cosines.sum(axis=1)]), layer.n)
        if own <= 1e-6 * trace or trace < 1e-10:
            raise UndefinedError(
                f"its self term at k={self.k} is not positive, as when few neighbours are mutual. "
                "Use a smaller k, or mknn."
            )
        return _Edges(indices, np.stack([cosines, mutual], axis=-1) / np.sqrt(own))

    def scorer(self, xs: Sequence[_Edges], ys: Sequence[_Edges], workload: Workload) -> Scorer:
        x, y = (graph.merge([e.indices for e in side], [e.weights for e in side]) for side in (xs, ys))
        graphs, n = (x, y, graph.reverse(x), graph.reverse(y)), workload.n

        def score(orders: np.ndarray, advance: Advance) -> Batch:
            moments = graph.sweep(graph.masked_moments, graphs, 4, orders, advance)
            # The cosines come from float32 inner products.
            size = np.abs(moments[0, ..., 0]) + 2 * np.abs(moments[0, ..., 3]) / (n - 2)
            return Batch(_hsic(moments, n), 1e-6 * size + 1e-12)

        return score

    def footprint(self, n: int, width: int) -> Footprint:
        return super().footprint(n, width)._replace(held=68 * n * self.k)
