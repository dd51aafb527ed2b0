"""Ranks of dissimilarities, and Kendall's count of concordant pairs under a permutation."""

from typing import NamedTuple

import numpy as np

from repscope._compute.jit import kernel
from repscope._compute.pairwise import TIE
from repscope._compute.pool import spans

_FAN = 16
_ENTRIES_AT_ONCE = 2**17


class Ranking(NamedTuple):
    """`values[order]` ascends, and run r of equal values is `order[bounds[r] : bounds[r + 1]]`."""

    order: np.ndarray
    bounds: np.ndarray


def rank(values: np.ndarray) -> Ranking:
    order = np.argsort(values)
    ascending = values[order]
    steps = np.flatnonzero(np.diff(ascending) > TIE * np.abs(ascending[1:]))
    return Ranking(order, np.concatenate([[0], steps + 1, [len(values)]]))


@kernel
def spread(ranking: Ranking, per_run: np.ndarray) -> np.ndarray:
    """Give each value the number of its run."""
    out = np.empty(len(ranking.order), per_run.dtype)
    for run in range(len(per_run)):
        for place in range(ranking.bounds[run], ranking.bounds[run + 1]):
            out[ranking.order[place]] = per_run[run]
    return out


@kernel
def common_slots(
    has_x: np.ndarray, has_y: np.ndarray, order: np.ndarray, slots_x: np.ndarray, slots_y: np.ndarray
) -> int:
    """Count the pairs that x and `y[order]` both have. Each gets its number in both slots, and others -1."""
    n, pair, count = len(order), 0, 0
    for i in range(n):
        for j in range(i + 1, n):
            low, high = min(order[i], order[j]), max(order[i], order[j])
            partner = low * (2 * n - low - 3) // 2 + high - 1
            is_common = has_x[pair] & has_y[partner]
            slots_x[pair] = slots_y[partner] = count if is_common else -1
            count += is_common
            pair += 1
    return count


@kernel
def spread_kept(
    order: np.ndarray, bounds: np.ndarray, levels: np.ndarray, slots: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Give each value that has a slot the level of its run, or with no levels its mean rank among those."""
    below = 0
    for run in range(len(bounds) - 1):
        size = 0
        for place in range(bounds[run], bounds[run + 1]):
            size += slots[order[place]] >= 0
        level = levels[run] if len(levels) else below + (size - 1) / 2
        for place in range(bounds[run], bounds[run + 1]):
            if slots[order[place]] >= 0:
                out[slots[order[place]]] = level
        below += size
    return out


def row_ranks(distances: np.ndarray) -> np.ndarray:
    """The rank from 1 of each other item in each row of a square matrix. Ties share their mean rank."""
    out = np.empty(distances.shape, np.float32)  # which holds halves exactly
    for rows in spans(len(distances), _ENTRIES_AT_ONCE // len(distances)):
        block = np.array(distances[rows], order="C")
        np.fill_diagonal(block[:, rows], -np.inf)  # an item comes before its copies, and takes rank 0
        _fill_ranks(block, np.argsort(block, axis=1), out[rows])
    return out


@kernel
def _fill_ranks(values: np.ndarray, orders: np.ndarray, out: np.ndarray) -> None:
    n = values.shape[1]
    for i in range(len(values)):
        row, order, start = values[i], orders[i], 0
        for stop in range(1, n + 1):
            if stop == n or row[order[stop]] - row[order[stop - 1]] > TIE * abs(row[order[stop]]):
                for place in range(start, stop):
                    out[i, order[place]] = (start + stop - 1) / 2
                start = stop


@kernel
def concordance(
    first: np.ndarray,
    second: np.ndarray,
    bounds: np.ndarray,
    ranks: np.ndarray,
    levels: int,
    order: np.ndarray,
) -> int:
    """Concordant less discordant pairs of pairs.

    x's pairs (first, second) come in ascending runs; `ranks` is the square of y's dense ranks, of
    which there are `levels`. The ranks seen so far sit in a 16-way tree of running totals: counting
    those below a value reads one entry per tier, and adding a value is one vector sum per tier.
    """
    values = np.empty(len(first), np.uint64)
    for pair in range(len(first)):
        values[pair] = ranks[order[first[pair]], order[second[pair]]]
    offsets, size = [np.uint64(0)], levels + 1
    while size > 1:
        size = -(-size // _FAN)
        offsets.append(offsets[-1] + np.uint64(size * _FAN))
    tiers, tree, total = np.array(offsets[:-1]), np.zeros(offsets[-1], np.uint32), 0
    equal = np.zeros(levels, np.uint32)
    above = (np.arange(_FAN) > np.arange(_FAN).reshape(-1, 1)).astype(np.uint32)
    for run in range(len(bounds) - 1):
        seen = bounds[run]
        for pair in range(seen, bounds[run + 1]):
            value, below = values[pair], 0
            total += equal[value] - seen
            for offset in tiers:
                below += tree[offset + value]
                value >>= np.uint64(4)
            total += 2 * below
        for pair in range(seen, bounds[run + 1]):  # only now, as pairs tied in x count neither way
            value = values[pair]
            equal[value] += 1
            for offset in tiers:
                digit = value & np.uint64(_FAN - 1)
                node = offset + value - digit
                for lane in range(np.uint64(_FAN)):
                    tree[node + lane] += above[digit, lane]
                value >>= np.uint64(4)
    return total
