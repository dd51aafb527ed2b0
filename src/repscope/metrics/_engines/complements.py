"""Canonical correlations of layers that span over half of the directions that centred rows have.

Such a layer is held as the directions that it leaves out, which are fewer. The angles between two spaces
are those between their complements, apart from angles of 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from repscope._data.layer import Layer
from repscope.metrics._base import Remark, Scorer, Workload
from repscope.metrics._engines.subspace import Shortcut, pair_scorer, squared_singular_values


class _Space(NamedTuple):
    matrix: np.ndarray  # an orthonormal basis of the layer, or of its complement
    rank: int
    remarks: list[Remark]

    @property
    def is_complement(self) -> bool:
        return self.matrix.shape[1] != self.rank


def is_cheaper(workload: Workload) -> bool:
    return 2 * max(*workload.widths_x, *workload.widths_y) >= workload.n


@dataclass(frozen=True)
class Complements(Shortcut):
    _sided = False

    def prepare(self, layer: Layer) -> _Space:
        factor = self.metric.prepare(layer)
        rank = factor.matrix.shape[1]
        matrix = _complement(factor.matrix) if 2 * rank >= layer.n else factor.matrix
        return _Space(matrix, rank, self.metric.remarks(layer, factor))

    def remarks(self, layer: Layer, prepared: _Space) -> list[Remark]:
        return prepared.remarks

    def scorer(self, xs: Sequence[_Space], ys: Sequence[_Space], workload: Workload) -> Scorer:
        return pair_scorer(self._score, xs, ys)

    def _score(self, x: _Space, y: _Space, orders: np.ndarray) -> tuple[np.ndarray, float]:
        squares = squared_singular_values(x.matrix.T @ y.matrix.take(orders, axis=0)).clip(0, 1)
        if x.is_complement != y.is_complement:  # these are the sines
            squares = 1 - squares
        count = min(x.rank, y.rank)
        shared = count - squares.shape[1]  # directions that both must hold, whose correlation is 1
        return (shared + np.sqrt(squares).sum(axis=1)) / count, self.metric._rounding


def _complement(basis: np.ndarray) -> np.ndarray:
    """The centred directions that are orthogonal to these."""
    n, rank = basis.shape
    if rank >= n - 1:
        return np.empty((n, 0))
    whole = np.linalg.qr(np.column_stack([np.ones(n), basis]), mode="complete")[0]
    return np.ascontiguousarray(whole[:, rank + 1 :])
