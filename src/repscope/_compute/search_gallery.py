"""The exact neighbours of a few rows among very many, which are read a tile at a time and never held.

Each query keeps its nearest rows so far in a heap, with the farthest on top. Float32 products rule out nearly
all rows, and float64 distances order the rest, so the lists are those that a search of every row finds.
"""

from typing import NamedTuple

import numpy as np

from repscope._base.progress import advance
from repscope._compute.columns import Columns, as_floats, centre
from repscope._compute.jit import inline, kernel, readonly, summing_kernel
from repscope._compute.pairwise import squared_distance
from repscope._compute.pool import parallel_map, spans, thread_count
from repscope._compute.search import space_of, unit_scale
from repscope._compute.search_space import COSINE, ZERO_ROW_DISTANCE, KeyTerms, Neighbours, are_tied, lot

_TILE_ROWS = 2048
_FEWEST_QUERIES, _MOST_QUERIES = 128, 1024  # for one thread; with fewer, reading a tile outweighs its product
_SCAN = 128
_DISTANCE, _ROW, _LEAST_KEY = range(3)  # the fields of a heap's entry

_lot, _are_tied = inline(lot), inline(are_tied)


class _Heaps(NamedTuple):
    """For each query, k + 1 entries: one more than k is kept, to see a tie for the last place."""

    entries: np.ndarray
    queries: np.ndarray
    seed: int
    floor: float


@inline
def _is_farther(heaps: _Heaps, i: int, a: int, b: int) -> bool:
    entries, query = heaps.entries, heaps.queries[i]
    if not _are_tied(entries[i, a, _DISTANCE], entries[i, b, _DISTANCE], heaps.floor):
        return entries[i, a, _DISTANCE] > entries[i, b, _DISTANCE]
    return _lot(heaps.seed, query, entries[i, a, _ROW]) > _lot(heaps.seed, query, entries[i, b, _ROW])


@inline
def _swap(entries: np.ndarray, i: int, a: int, b: int) -> None:
    for field in range(entries.shape[2]):
        entries[i, a, field], entries[i, b, field] = entries[i, b, field], entries[i, a, field]


@kernel
def _replace_top(heaps: _Heaps, i: int, size: int) -> None:
    """Exchange the top of a heap of this size for the entry just past its end, and restore the heap."""
    _swap(heaps.entries, i, 0, size)
    place, child = 0, 1
    while child < size:
        if child + 1 < size and _is_farther(heaps, i, child + 1, child):
            child += 1
        if not _is_farther(heaps, i, child, place):
            return
        _swap(heaps.entries, i, place, child)
        place, child = child, 2 * child + 1


@summing_kernel
def _offer(
    heaps: _Heaps, products: np.ndarray, first: int, points: np.ndarray, own: KeyTerms, tile: KeyTerms
) -> None:
    """Offer each query the rows from `first` on. `points` holds the queries, and then those rows."""
    entries, weight, length = heaps.entries, tile.weight, tile.length
    count, n = products.shape
    spare = entries.shape[1] - 1
    raised, high = np.empty(n), np.empty(n)
    for column in range(n):
        raised[column] = tile.offset[column] + tile.blur[column]
    for i in range(count):
        row, shift, reach, slack = products[i], own.shift[i], own.reach[i], own.slack[i]
        for start in range(np.uint64(0), np.uint64(n), np.uint64(_SCAN)):
            stop, passed = min(start + np.uint64(_SCAN), np.uint64(n)), 0
            bar = entries[i, 0, _LEAST_KEY]
            for c in range(start, stop):  # in vectors; most runs hold no candidate
                high[c] = (row[c] + shift) * weight[c] + raised[c] + reach * length[c] + slack
                passed += high[c] >= bar
            for j in range(np.int64(start), np.int64(stop if passed else start)):
                if high[j] < entries[i, 0, _LEAST_KEY] or first + j == heaps.queries[i]:
                    continue
                distance = ZERO_ROW_DISTANCE
                if own.mode != COSINE or (own.scale[i] != 0 and tile.scale[j] != 0):
                    distance = squared_distance(points, i, count + j, own.scale[i], tile.scale[j])
                entries[i, spare, _DISTANCE], entries[i, spare, _ROW] = distance, first + j
                entries[i, spare, _LEAST_KEY] = high[j] - 2 * (reach * length[j] + tile.blur[j] + slack)
                if _is_farther(heaps, i, 0, spare):
                    _replace_top(heaps, i, spare)


@kernel
def _sort(heaps: _Heaps, tied: np.ndarray) -> None:
    """Put each query's entries in order, nearest first, and mark those that tie with the next."""
    entries, k = heaps.entries, tied.shape[1]
    for i in range(len(tied)):
        for size in range(k, 0, -1):
            _replace_top(heaps, i, size)
        for place in range(k):
            here, after = entries[i, place, _DISTANCE], entries[i, place + 1, _DISTANCE]
            tied[i, place] = _are_tied(here, after, heaps.floor)


def search_gallery(
    gallery: np.ndarray, queries: np.ndarray, columns: Columns, k: int, cosine: bool, seed: int
) -> Neighbours:
    """The neighbours of the rows `queries` among all rows, which may be of any type."""
    scale, asked = unit_scale(columns, len(gallery)), as_floats(gallery[queries])
    space, centred = space_of(asked, columns, scale, cosine), centre(asked, columns, scale, np.float32)
    shape = len(queries), k
    out = Neighbours(np.empty(shape, np.int32), np.empty(shape), np.empty(shape, np.bool_))
    # Were they read in order, each row of a series might be nearer than all before it.
    tiles = spans(len(gallery), _TILE_ROWS)
    tiles = [tiles[place] for place in np.random.default_rng(0).permutation(len(tiles))]

    def search(block: slice) -> None:
        count, own = block.stop - block.start, space.of(block)
        entries = np.empty((count, k + 2, 3))  # the last of each query is for a candidate
        entries[:] = np.finfo(np.float64).max, 0, -np.inf
        heaps = _Heaps(entries, queries[block], seed, space.floor)
        points = np.empty((count + min(_TILE_ROWS, len(gallery)), asked.shape[1]), asked.dtype)
        points[:count] = asked[block]

        def offer(rows: slice) -> None:
            tile = points[count : count + rows.stop - rows.start]
            tile[:] = gallery[rows]
            products = centred[block] @ centre(tile, columns, scale, np.float32).T
            _offer(heaps, products, rows.start, readonly(points), own, space_of(tile, columns, scale, cosine))
            advance(products.size / len(queries) / len(gallery))

        parallel_map(offer, tiles, small=True)  # in turn, but unlike a loop it stops at Ctrl-C
        _sort(heaps, out.tied[block])
        out.indices[block], out.cosines[block] = entries[:, :k, _ROW], 1 - entries[:, :k, _DISTANCE] / 2

    threads = thread_count()
    blocks = threads * -(-len(queries) // (threads * _MOST_QUERIES))
    parallel_map(search, spans(len(queries), max(_FEWEST_QUERIES, -(-len(queries) // blocks))))
    return out


def search_bytes(n: int, width: int, queries: int, k: int) -> int:
    """The memory that `search_gallery` needs, at the most."""
    block, tile = min(queries, _MOST_QUERIES), min(n, _TILE_ROWS)
    each_thread = 8 * block * tile + 8 * width * block + 20 * width * tile + 32 * block * (k + 2)
    return min(thread_count(), -(-queries // _FEWEST_QUERIES)) * each_thread + queries * (20 * width + 13 * k)
