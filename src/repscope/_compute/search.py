"""Exact nearest neighbours with fair ties, in O(n k) memory.

Float32 inner products rank the candidates, each within a known margin. Only where margins overlap
is the float64 distance computed, and only where those agree too is the order drawn at random.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from repscope._compute.columns import Columns, as_floats, centre, column_stats, row_terms
from repscope._compute.jit import kernel, readonly, summing_kernel
from repscope._compute.pairwise import TIE, listed_distances, squared_distance
from repscope._compute.pool import parallel_map, spans

_MARGIN = 1e-5  # bounds a float32 inner product's error, relative to the two lengths
_ROUNDING = 2e-7  # bounds the error of a number up to 1 that is rounded to float32
_EUCLIDEAN, _COSINE, _GIVEN = 0, 1, 2
_SCAN = 64

Row = Any  # an integer of any of numba's widths


class Neighbours(NamedTuple):
    """Each row's nearest other rows, nearest first. All three have shape (n, k)."""

    indices: np.ndarray
    cosines: np.ndarray  # meaningful under the cosine distance only
    tied: np.ndarray  # whether this place is tied with the next one


class _Space(NamedTuple):
    """Row i ranks j by `(product[i, j] + shift[i]) * weight[j] + offset[j]`, highest first.

    That key is right to within `reach[i] * length[j] + blur[j] + slack[i]`.
    """

    shift: np.ndarray
    weight: np.ndarray
    offset: np.ndarray
    reach: np.ndarray
    length: np.ndarray
    blur: np.ndarray
    slack: np.ndarray
    scale: np.ndarray  # of each row, in the exact distance
    floor: float  # exact distances closer than this are the same
    mode: int


@kernel
def _exact(points: np.ndarray, scale: np.ndarray, mode: int, i: int, j: Row) -> float:
    if mode == _GIVEN:
        return np.float64(points[i, j])
    if mode == _COSINE and (scale[i] == 0 or scale[j] == 0):
        return 2.0  # a zero row has cosine 0 with every row
    return squared_distance(points, i, j, scale[i], scale[j])


@kernel
def _lot(seed: int, i: int, j: Row) -> np.uint64:
    """A random number for the pair (i, j) that depends on nothing else: SplitMix64's output function."""
    z = np.uint64(seed) + (np.uint64(i) << np.uint64(32) | np.uint64(j)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@summing_kernel
def _select(
    products: np.ndarray, first: int, points: np.ndarray, space: _Space, seed: int, out: Neighbours
) -> None:
    n, k = products.shape[1], out.indices.shape[1]
    weight, length, scale, mode = space.weight, space.length, space.scale, space.mode
    raised = space.offset + space.blur
    high, low, exact = np.empty(n), np.empty(n), np.empty(n)
    best = np.empty(k + 2, np.int32)  # one more than k is kept, to see a tie for the last place

    def order(i: int, a: Row, b: Row) -> int:
        """-1 if a is nearer to i than b is, 1 if it is farther, and 0 for a tie."""
        if low[a] > high[b] or low[b] > high[a]:
            return -1 if low[a] > high[b] else 1
        for j in (a, b):
            if exact[j] == np.inf:
                exact[j] = _exact(points, scale, mode, i, j)
        if abs(exact[a] - exact[b]) <= TIE * abs(exact[a]) + space.floor:
            return 0
        return -1 if exact[a] < exact[b] else 1

    for i in range(first, first + len(products)):
        row, shift, reach, slack = products[i - first], space.shift[i], space.reach[i], space.slack[i]
        size, bar = 0, -np.inf
        for start in range(np.uint64(0), np.uint64(n), np.uint64(_SCAN)):
            stop, passed = min(start + np.uint64(_SCAN), np.uint64(n)), 0
            for c in range(start, stop):  # in vectors; most runs hold no candidate
                high[c] = (row[c] + shift) * weight[c] + raised[c] + reach * length[c] + slack
                passed += high[c] >= bar
            for j in range(np.int64(start), np.int64(stop if passed else start)):
                if high[j] < bar or j == i:
                    continue
                low[j], exact[j] = high[j] - 2 * (reach * length[j] + space.blur[j] + slack), np.inf
                place = size
                while place > 0:
                    other = np.int64(best[place - 1])
                    if low[j] <= high[other]:
                        side = order(i, j, other)
                        if side > 0 or (side == 0 and _lot(seed, i, j) > _lot(seed, i, other)):
                            break
                    best[place] = other
                    place -= 1
                best[place], size = j, min(size + 1, k + 1)
                if size > k:
                    bar = float(low[best[k]])
        for place in range(k):
            chosen = np.int64(best[place])
            out.indices[i, place] = chosen
            out.tied[i, place] = place + 1 < size and order(i, chosen, np.int64(best[place + 1])) == 0
            if mode == _COSINE:
                inverse = weight[i]
                out.cosines[i, place] = (high[chosen] + low[chosen]) / 2 * inverse
                if (high[chosen] - low[chosen]) * inverse > 10 * _MARGIN:
                    out.cosines[i, place] = 1 - _exact(points, scale, mode, i, chosen) / 2


def _search(
    products: Callable[[slice], np.ndarray], points: np.ndarray, space: _Space, k: int, seed: int
) -> Neighbours:
    n = len(points)
    out = Neighbours(
        indices=np.empty((n, k), np.int32), cosines=np.zeros((n, k)), tied=np.empty((n, k), np.bool_)
    )
    blocks = spans(n, min(512, max(32, 2**25 // n)))
    parallel_map(lambda rows: _select(readonly(products(rows)), rows.start, points, space, seed, out), blocks)
    return out


def search_points(
    points: np.ndarray,
    columns: Columns,
    scale: float,
    k: int,
    cosine: bool,
    seed: int,
    products: np.ndarray | None = None,
) -> Neighbours:
    """Neighbours among float `points`. `products`, if given, is the Gram matrix of their `centre`."""
    if products is None:
        centred = centre(points, columns, scale, np.float32)
    whole, squares, along = row_terms(points, columns.unit, columns.mean) * scale**2
    lengths = np.sqrt(squares)
    if cosine:  # x_i · x_j = c_i · c_j + c_i · mean + c_j · mean + |mean|², with c the centred rows
        mean_square = float(np.sum((columns.mean * scale) ** 2))
        norms = np.sqrt(whole)
        weight = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        space = _Space(
            shift=along + mean_square,
            weight=weight,
            offset=along * weight,
            reach=_MARGIN * lengths + 1e-13 * np.sqrt(mean_square),
            length=lengths * weight,
            blur=1e-14 * mean_square * weight,
            slack=1e-13 * norms,
            scale=weight * (columns.unit * scale),
            floor=1e-26,
            mode=_COSINE,
        )
    else:
        blur = 4 * TIE * squares
        space = _Space(
            shift=np.zeros(len(points)),
            weight=np.ones(len(points)),
            offset=-squares / 2,
            reach=_MARGIN * lengths,
            length=lengths,
            blur=blur,
            slack=blur,
            scale=np.full(len(points), columns.unit, np.float64),
            floor=0.0,
            mode=_EUCLIDEAN,
        )
    return _search(
        lambda rows: centred[rows] @ centred.T if products is None else products[rows], points, space, k, seed
    )


def search_distances(distances: np.ndarray, k: int, seed: int) -> Neighbours:
    """Neighbours by a given float64 matrix."""
    largest, zeros = float(np.abs(distances).max()) or 1.0, np.zeros(len(distances))
    space = _Space(
        shift=zeros,
        weight=np.ones(len(distances)),
        offset=zeros,
        reach=zeros,
        length=zeros,
        blur=zeros,
        slack=np.full(len(distances), _ROUNDING),
        scale=zeros,
        floor=0.0,
        mode=_GIVEN,
    )
    return _search(
        lambda rows: (distances[rows] / -largest).astype(np.float32), as_floats(distances), space, k, seed
    )


def unit_scale(columns: Columns, n: int) -> float:
    """The factor that gives centred rows a mean squared length of 1, safely inside float32's range."""
    total = float(columns.scatter.sum())
    return float(np.sqrt(n / total)) if total > 0 else 1.0


def nearest(points: np.ndarray, k: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each finite row's k nearest other rows (k < n), nearest first, and their Euclidean distances."""
    points = as_floats(points)
    columns = column_stats(points)
    indices = search_points(points, columns, unit_scale(columns, len(points)), k, False, seed).indices
    rows = np.repeat(np.arange(len(points)), k)
    squares = listed_distances(points, rows, indices.ravel().astype(np.int64), columns.unit)
    return indices, np.sqrt(squares).reshape(indices.shape) / columns.unit
