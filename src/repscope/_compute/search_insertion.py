"""Selecting neighbours in one compiled pass, for any number of rows and of ties."""

from typing import Any

import numpy as np

from repscope._compute.jit import inline, kernel, summing_kernel
from repscope._compute.pairwise import squared_distance
from repscope._compute.search_space import (
    COSINE,
    GIVEN,
    WIDEST_COSINE,
    ZERO_ROW_DISTANCE,
    KeyTerms,
    Neighbours,
    are_tied,
    lot,
)

_SCAN = 64

Row = Any  # an integer of any of numba's widths

_lot, _are_tied = inline(lot), inline(are_tied)


@kernel
def _exact(points: np.ndarray, scale: np.ndarray, mode: int, i: int, j: Row) -> float:
    if mode == GIVEN:
        return np.float64(points[i, j])
    if mode == COSINE and (scale[i] == 0 or scale[j] == 0):
        return ZERO_ROW_DISTANCE
    return squared_distance(points, i, j, scale[i], scale[j])


@summing_kernel
def select_by_insertion(
    products: np.ndarray, first: int, points: np.ndarray, space: KeyTerms, seed: int, out: Neighbours
) -> None:
    """Fill in the rows of `out` from `first` on, given their inner products with all rows."""
    n, k = products.shape[1], out.indices.shape[1]
    weight, length, scale, mode = space.weight, space.length, space.scale, space.mode
    raised, high, low, exact = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for column in range(n):
        raised[column] = space.offset[column] + space.blur[column]
    best = np.empty(k + 2, np.int32)  # one more than k is kept, to see a tie for the last place

    def order(i: int, a: Row, b: Row) -> int:
        """-1 if a is nearer to i than b is, 1 if it is farther, and 0 for a tie."""
        if low[a] > high[b] or low[b] > high[a]:
            return -1 if low[a] > high[b] else 1
        for j in (a, b):
            if exact[j] == np.inf:
                exact[j] = _exact(points, scale, mode, i, j)
        if _are_tied(exact[a], exact[b], space.floor):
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
            if mode == COSINE:
                inverse = weight[i]
                out.cosines[i, place] = (high[chosen] + low[chosen]) / 2 * inverse
                if (high[chosen] - low[chosen]) * inverse > WIDEST_COSINE:
                    out.cosines[i, place] = 1 - _exact(points, scale, mode, i, chosen) / 2
