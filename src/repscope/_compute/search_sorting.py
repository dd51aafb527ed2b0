"""Selecting neighbours in NumPy, by sorting a shortlist for each row. It finds what insertion would."""

from typing import NamedTuple

import numpy as np

from repscope._compute.pairwise import listed_distances
from repscope._compute.pool import spans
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

_MOST_PAIRS = 2**15  # on the shortlists of one block; with more, insertion is quicker
_KEYS_AT_ONCE = 2**17  # they stay in cache
_GROUPS_PER_PLACE = 8  # so that the nearest rows seldom share a group
_KEY_ROUNDING = 4 * float(np.finfo(np.float32).eps)
_LOOSEST = 100  # times the doubt: a wider allowance for rounding would lengthen the shortlists
_LARGEST = 1e12  # of the terms of a float32 key, well clear of overflow


class _Pairs(NamedTuple):
    """Candidates j for rows i, and the keys that rank them."""

    i: np.ndarray
    j: np.ndarray
    keys: np.ndarray

    def at(self, places: np.ndarray) -> "_Pairs":
        return _Pairs(self.i[places], self.j[places], self.keys[places])

    def margins(self, space: KeyTerms) -> np.ndarray:
        return space.reach[self.i] * space.length[self.j] + space.blur[self.j] + space.slack[self.i]


def select_by_sorting(
    products: np.ndarray, first: int, points: np.ndarray, space: KeyTerms, seed: int, out: Neighbours
) -> bool:
    """Fill in the rows of `out` from `first` on, given their inner products with all rows.

    Returns False, with nothing filled in, if the shortlists are too long or their ties give no one order.
    """
    k, rows = out.indices.shape[1], np.arange(first, first + len(products))
    doubt = 2 * (space.reach * space.length.max() + space.blur.max() + space.slack)  # between keys of a row
    # One more than k is kept, to see a tie for the last place.
    pairs = _shortlists(products, rows, space, doubt, min(k + 1, len(points) - 1))
    if pairs is None:
        return False
    pairs = pairs.at(_order_within(pairs.i, -pairs.keys))
    tied = np.zeros(len(pairs.i), np.bool_)  # with the next pair
    close = (pairs.i[1:] == pairs.i[:-1]) & (pairs.keys[:-1] - pairs.keys[1:] <= doubt[pairs.i[1:]])
    if close.any():
        in_run = np.zeros_like(tied)
        in_run[1:] = close
        in_run[:-1] |= close
        doubtful = np.flatnonzero(in_run)
        settled = _settle(pairs.at(doubtful), _run_numbers(close)[doubtful], points, space, seed)
        if settled is None:
            return False
        (_, pairs.j[doubtful], pairs.keys[doubtful]), tied[doubtful] = settled

    places = np.searchsorted(pairs.i, rows)[:, None] + np.arange(k)
    block = slice(first, first + len(products))
    out.indices[block], out.tied[block] = pairs.j[places], tied[places]
    if space.mode == COSINE:
        inverses = space.weight[block, None]
        out.cosines[block] = pairs.keys[places] * inverses
        if (doubt[block, None] * inverses).max() > WIDEST_COSINE:
            _refine_cosines(pairs.at(places), points, space, out.cosines[block])
    return True


def _shortlists(
    products: np.ndarray, rows: np.ndarray, space: KeyTerms, doubt: np.ndarray, places: int
) -> _Pairs | None:
    """All pairs that might take one of a row's first places, or None if they are too many."""
    if len(rows) * places > _MOST_PAIRS:
        return None
    n = products.shape[1]
    size = max(1, n // (_GROUPS_PER_PLACE * places))
    groups = n // size
    # Float32 keys are twice as quick, and serve unless a large mean takes their digits. Their rounding
    # is at most that of each term, of which the product's is far less than the doubt.
    terms = np.abs(space.shift[rows]) * space.weight.max() + np.abs(space.offset).max()
    allowance = 2 * (doubt[rows] + _KEY_ROUNDING * terms)
    narrow = (allowance <= _LOOSEST * doubt[rows]).all() and max(terms.max(), space.weight.max()) < _LARGEST
    dtype: type[np.floating] = np.float32 if narrow else np.float64
    allowance = allowance if narrow else doubt[rows]
    shift, weight, offset = (part.astype(dtype) for part in (space.shift[rows], space.weight, space.offset))

    bands = spans(len(rows), _KEYS_AT_ONCE // n)
    room, found, count = np.empty((bands[0].stop, n), dtype), [], 0
    for band in bands:
        keys = room[: band.stop - band.start]
        if space.mode == COSINE:
            np.add(products[band], shift[band, None], out=keys)
            keys *= weight
            keys += offset
        else:  # the shift is 0 and the weight 1
            np.add(products[band], offset, out=keys)
        np.fill_diagonal(keys[:, rows[band.start] :], -np.inf)
        # If this many groups hold a key above the bar, so many keys are. That spares partitioning them all.
        bests = keys[:, : size * groups].reshape(-1, size, groups).max(axis=1)
        bests.partition(groups - places)
        bars = (bests[:, groups - places] - allowance[band]).astype(dtype)
        found.append(np.flatnonzero(keys >= bars[:, None]) + band.start * n)
        count += len(found[-1])
        if count > _MOST_PAIRS:
            return None
    flat = np.concatenate(found)
    local = flat // n
    i, j = local + rows[0], flat - local * n
    return _Pairs(i, j, (products.take(flat) + space.shift[i]) * space.weight[j] + space.offset[j])


def _settle(
    pairs: _Pairs, runs: np.ndarray, points: np.ndarray, space: KeyTerms, seed: int
) -> tuple[_Pairs, np.ndarray] | None:
    """Each run of close keys in order of distance and then of lot, and whether each pair ties with the next.

    None if a ties with b and b with c, but a not with c.
    """
    distances = _exact(pairs, points, space)
    order = _order_within(runs, distances)
    pairs, distances = pairs.at(order), distances[order]
    tied = (runs[1:] == runs[:-1]) & are_tied(distances[:-1], distances[1:], space.floor)
    if tied.any():
        starts, ends = np.flatnonzero(np.append(True, ~tied)), np.flatnonzero(np.append(~tied, True))
        margins = pairs.margins(space)
        low, high = pairs.keys - margins, pairs.keys + margins
        overlap = np.maximum.reduceat(low, starts) <= np.minimum.reduceat(high, starts)
        if not (overlap & are_tied(distances[starts], distances[ends], space.floor)).all():
            return None
        pairs = pairs.at(_order_within(_run_numbers(tied), lot(seed, pairs.i, pairs.j)))
    return pairs, np.append(tied, False)


def _run_numbers(joined: np.ndarray) -> np.ndarray:
    """A number for each item's run, given whether each item but the last is joined to the next."""
    return np.concatenate([[0], (~joined).cumsum()])


def _order_within(runs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """What sorts by ascending run numbers and then by value, several times quicker than `np.lexsort`."""
    order = np.argsort(values)
    narrow = (runs - runs[0]).astype(np.min_scalar_type(runs[-1] - runs[0]))  # 16 bits get a radix sort
    return order[np.argsort(narrow[order], kind="stable")]


def _exact(pairs: _Pairs, points: np.ndarray, space: KeyTerms) -> np.ndarray:
    if space.mode == GIVEN:
        return points[pairs.i, pairs.j].astype(np.float64)
    distances = listed_distances(points, pairs.i, pairs.j, space.scale)
    if space.mode == COSINE:
        distances[(space.scale[pairs.i] == 0) | (space.scale[pairs.j] == 0)] = ZERO_ROW_DISTANCE
    return distances


def _refine_cosines(pairs: _Pairs, points: np.ndarray, space: KeyTerms, cosines: np.ndarray) -> None:
    rough = 2 * pairs.margins(space) * space.weight[pairs.i] > WIDEST_COSINE
    cosines[rough] = 1 - _exact(pairs.at(rough), points, space) / 2
