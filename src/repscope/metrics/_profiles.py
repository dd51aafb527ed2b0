"""How well each row of x fits each row of y, when all other rows stay paired.

A row's profile is its row of the metric's matrix without the diagonal, or its neighbour indicators, at length
1. The fit of row i with its partner is the inner product of their profiles A and B. Its fit with another
row j is what that would be if rows i and j of y changed places, (AB′)ᵢⱼ + AᵢⱼBⱼᵢ. Without that last term the
partner would have one term more than any rival, and would beat even its own copy. Fits come a few rows of x
at a time.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from repscope._base import InputError
from repscope._compute.pool import spans
from repscope._compute.search import unit_scale
from repscope._data.layer import Layer
from repscope.metrics._base import Metric, general_engine
from repscope.metrics._cka import CKA, DependentColumnsCKA, UnbiasedCKA
from repscope.metrics._engines.bilinear import Bilinear
from repscope.metrics._neighbours import Jaccard, MutualKNN

BLOCK_ENTRIES = 2**20  # fits in one block
_FAINT = 1e-12  # of a row's squared length with its diagonal: a profile shorter than this is rounding


class Fits(NamedTuple):
    """`block(rows)` gives the fits of these rows of x with all of y. Fits within `tolerance` are equal."""

    block: Callable[[slice], np.ndarray]
    tolerance: float


class _Factors(NamedTuple):
    """A symmetric matrix as `left @ right.T`, with its diagonal and the length of each row without that."""

    left: np.ndarray
    right: np.ndarray
    diagonal: np.ndarray
    lengths: np.ndarray


def refuse_without_profiles(metric: Metric) -> None:
    if not isinstance(general_engine(metric), Bilinear | MutualKNN | Jaccard):
        raise InputError(
            f"{metric} does not describe an item by its relations to the others, so it cannot score items. "
            "Use cka, cka-unbiased, cka-rbf, dcor, mknn, jaccard, or rsa with Spearman's or Pearson's "
            "correlation."
        )


def fits(metric: Metric, x: Layer, y: Layer) -> Fits:
    if isinstance(metric, MutualKNN | Jaccard):
        return _of_neighbours(metric._for_rows(x.n), x, y)
    assert isinstance(metric, Bilinear)
    is_linear = type(metric) in (CKA, UnbiasedCKA, DependentColumnsCKA)
    if is_linear and all(layer.kind == "features" and layer.width < layer.n for layer in (x, y)):
        unbiased = isinstance(metric, UnbiasedCKA)
        return _of_factors(_factors(x, unbiased), _factors(y, unbiased))
    first, second = _profiles(metric, x), _profiles(metric, y)
    return Fits(lambda rows: first[rows] @ second.T + first[rows] * second.T[rows], tolerance=1e-6)


def _of_neighbours(metric: MutualKNN | Jaccard, x: Layer, y: Layer) -> Fits:
    from scipy.sparse import csr_array

    def indicators(layer: Layer) -> csr_array:
        lists = metric.prepare(layer)
        starts = np.arange(layer.n + 1) * metric.k
        return csr_array((np.ones(lists.size, np.int32), lists.ravel(), starts), shape=(layer.n, layer.n))

    first, second = indicators(x), indicators(y).T.tocsr()
    credit = np.asarray(metric.credit(np.arange(metric.k + 1)), np.float64)

    def block(rows: slice) -> np.ndarray:
        return credit[(first[rows] @ second + first[rows] * second[rows]).toarray()]

    return Fits(block, tolerance=0.0)


def _profiles(metric: Bilinear, layer: Layer) -> np.ndarray:
    matrix = metric.prepare(layer).astype(np.float64)
    own = matrix.diagonal() ** 2
    np.fill_diagonal(matrix, 0)
    matrix /= _lengths(np.einsum("ij,ij->i", matrix, matrix), own)[:, None]
    return matrix


def _lengths(squares: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Infinite for a row that has no profile, which then fits every row by 0."""
    return np.sqrt(np.where(squares > _FAINT * (own + squares.mean()), squares, np.inf))


def _factors(layer: Layer, unbiased: bool) -> _Factors:
    left = right = layer.centred() * unit_scale(layer.columns, layer.n)
    if unbiased:  # U-centring takes an effect of its row and one of its column off each entry
        sums, ones = -np.einsum("ij,ij->i", left, left), np.ones(layer.n)
        effects = (sums - sums.sum() / (2 * (layer.n - 1))) / (layer.n - 2)
        left, right = np.column_stack([left, -effects, -ones]), np.column_stack([right, ones, effects])
    diagonal, products = np.einsum("ij,ij->i", left, right), right.T @ right
    blocks = spans(layer.n, BLOCK_ENTRIES // len(products))
    whole = np.concatenate([np.einsum("ij,ij->i", left[rows] @ products, left[rows]) for rows in blocks])
    return _Factors(left, right, diagonal, _lengths(whole - diagonal**2, diagonal**2))


def _of_factors(x: _Factors, y: _Factors) -> Fits:
    """For matrices K and L, the fit of rows i and j is (KL)ᵢⱼ − KᵢᵢLᵢⱼ + Kᵢⱼ(Lᵢⱼ − Lⱼⱼ), over lengths."""
    cross = x.right.T @ y.left

    def block(rows: slice) -> np.ndarray:
        values = y.left[rows] @ y.right.T
        values -= y.diagonal
        values *= x.left[rows] @ x.right.T
        values += (x.left[rows] @ cross - x.diagonal[rows, None] * y.left[rows]) @ y.right.T
        values /= x.lengths[rows, None]
        values /= y.lengths
        return values

    return Fits(block, tolerance=1e-9)
