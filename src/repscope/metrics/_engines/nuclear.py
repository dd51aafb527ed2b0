"""Procrustes scores from the eigenvalues of MM', which take a third of the time of M's singular values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from repscope._compute.pool import spans
from repscope._data.layer import Layer
from repscope.metrics._base import Scorer, Workload
from repscope.metrics._engines.subspace import Shortcut, pair_scorer, squared_singular_values

_FEWEST_COLUMNS = 32  # with fewer, the decomposition is a small part of the time
_EIGENVALUE_ERROR = 2 * np.finfo(float).eps  # as a share of the largest
_MOST_ERROR = 1e-6  # of a score
_LEAST_ERROR = 1e-12
_BAND_COLUMNS = 128


class _Landmarks(NamedTuple):
    matrix: np.ndarray
    is_triangular: bool  # as a layer with more columns than rows is, once rotated


def is_cheaper(workload: Workload) -> bool:
    return min(workload.n, max(workload.widths_x), max(workload.widths_y)) >= _FEWEST_COLUMNS


@dataclass(frozen=True)
class NuclearNorms(Shortcut):
    """`finish` turns nuclear norms into scores, and is monotonic."""

    finish: Callable[[np.ndarray], np.ndarray]
    _sided = False

    def prepare(self, layer: Layer) -> _Landmarks:
        matrix = self.metric.prepare(layer).matrix
        return _Landmarks(matrix, matrix.shape[1] == layer.n and not np.triu(matrix, 1).any())

    def scorer(self, xs: Sequence[_Landmarks], ys: Sequence[_Landmarks], workload: Workload) -> Scorer:
        return pair_scorer(self._score, xs, ys)

    def _score(self, x: _Landmarks, y: _Landmarks, orders: np.ndarray) -> tuple[np.ndarray, float]:
        # Undoing an order on x pairs the same rows, and keeps y's zeros where they are.
        products = _products(y, x, orders.argsort(axis=1)) if y.is_triangular else _products(x, y, orders)
        squares = squared_singular_values(products)
        # A root magnifies the error of a small eigenvalue, up to 1e-8 of the largest singular value.
        noise = _EIGENVALUE_ERROR * squares[:, -1:]
        low, high = (np.sqrt((squares + sign * noise).clip(min=0)).sum(axis=1) for sign in (-1, 1))
        errors = np.abs(self.finish(high) - self.finish(low))
        norms = np.sqrt(np.where(squares > noise, squares, 0)).sum(axis=1)
        if (rough := errors > _MOST_ERROR).any():
            norms[rough] = np.linalg.svd(products[rough], compute_uv=False).sum(axis=1)
        # Close to the limit, one of two draws that tie may have been decomposed again and the other not.
        rounding = errors[0] if errors[0] < 2 * _MOST_ERROR else 0.0
        return self.finish(norms), rounding + _LEAST_ERROR


def _products(still: _Landmarks, moved: _Landmarks, orders: np.ndarray) -> np.ndarray:
    """`still.T @ moved[order]` for each order."""
    permuted = moved.matrix.take(orders, axis=0)
    if not still.is_triangular:
        return still.matrix.T @ permuted
    products = np.empty_like(permuted)
    for band in spans(len(still.matrix), _BAND_COLUMNS):
        np.matmul(still.matrix[band.start :, band].T, permuted[:, band.start :], out=products[:, band])
    return products
