"""Agreement of neighbour graphs, for every pair of layers under every permutation.

A model's layers are merged into one graph whose edges name their layer. One row of y at a time is
indexed by neighbour; each permutation then looks up the edges of its row of x.

In `overlaps` and `alignments` only the first rows need have edges, if the orders keep those among themselves.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from repscope._base.progress import Advance
from repscope._compute.jit import SMALL_ENTRIES, inline, kernel
from repscope._compute.orders import invert
from repscope._compute.pool import parallel_map, spans, thread_count

Rows = tuple[int, int]  # start and stop


class Graph(NamedTuple):
    """The edges of all layers, by row and then by layer."""

    starts: np.ndarray  # row i has the edges from starts[i] to starts[i + 1]
    runs: np.ndarray  # the same for layer a of row i, at i * depth + a
    targets: np.ndarray
    layers: np.ndarray
    weights: np.ndarray  # (edges, any): numbers that a metric keeps with each edge
    depth: int


def merge(lists: Sequence[np.ndarray], weights: Sequence[np.ndarray] | None = None) -> Graph:
    """The graph of (n, k) neighbour lists, with optional (n, k, any) weights."""
    (n, k), depth = lists[0].shape, len(lists)
    targets = np.concatenate(lists, axis=1).reshape(-1).view(np.uint32)
    layers = np.tile(np.repeat(np.arange(depth, dtype=np.uint16), k), n)
    kept = np.empty((0, 0)) if weights is None else np.concatenate(weights, axis=1).reshape(len(targets), -1)
    return Graph(np.arange(n + 1) * (k * depth), np.arange(n * depth + 1) * k, targets, layers, kept, depth)


@kernel
def reverse(graph: Graph) -> Graph:
    """The same edges, pointing the other way."""
    n = len(graph.starts) - 1
    runs = np.zeros(n * graph.depth + 1, np.int64)
    for edge in range(len(graph.targets)):
        runs[graph.targets[edge] * graph.depth + graph.layers[edge] + 1] += 1
    runs = np.cumsum(runs)
    free = runs.copy()
    targets, layers, weights = (
        np.empty_like(graph.targets),
        np.empty_like(graph.layers),
        np.empty_like(graph.weights),
    )
    for i in range(n):
        for edge in range(graph.starts[i], graph.starts[i + 1]):
            run = graph.targets[edge] * graph.depth + graph.layers[edge]
            place = free[run]
            free[run] += 1
            targets[place], layers[place] = i, graph.layers[edge]
            for w in range(weights.shape[1]):
                weights[place, w] = graph.weights[edge, w]
    return Graph(runs[:: graph.depth].copy(), runs, targets, layers, weights, graph.depth)


@kernel
def is_mutual(lists: np.ndarray) -> np.ndarray:
    """For each entry of (n, k) neighbour lists, whether that neighbour lists the row in turn."""
    out = np.zeros(lists.shape, np.bool_)
    for i in range(len(lists)):
        for place in range(lists.shape[1]):
            theirs, found = lists[lists[i, place]], 0
            for other in range(len(theirs)):
                found += theirs[other] == i
            out[i, place] = found > 0
    return out


class _Index(NamedTuple):
    """One row of y, as a chain of its edges for each neighbour; and room for the hits on it."""

    heads: np.ndarray
    links: np.ndarray
    hits: np.ndarray


@kernel
def _new_index(x: Graph, y: Graph, n: int) -> _Index:
    widest_x, widest_y = (x.starts[1:] - x.starts[:-1]).max(), (y.starts[1:] - y.starts[:-1]).max()
    # Entries are an edge's place in its row plus 1, so that 0 means none.
    heads = np.zeros(n, np.uint32)
    return _Index(heads, np.zeros(widest_y + 1, np.uint32), np.empty((widest_x + 1, 2), np.uint32))


@kernel
def _index_row(index: _Index, y: Graph, row: int) -> None:
    """Move the index on from the row before."""
    for edge in range(y.starts[max(0, row - 1)], y.starts[row]):
        index.heads[y.targets[edge]] = 0
    for edge in range(y.starts[row], y.starts[row + 1]):
        entry = edge - y.starts[row] + 1
        index.links[entry], index.heads[y.targets[edge]] = index.heads[y.targets[edge]], entry


@inline
def _find(x: Graph, i: int, orders: np.ndarray, k: int, index: _Index) -> int:
    """List the edges of x's row i that the indexed row shares. No branch: hits are unpredictable."""
    found, first = np.uint64(0), np.uint64(x.starts[i])
    for edge in range(first, np.uint64(x.starts[i + 1])):
        entry = index.heads[orders[k, x.targets[edge]]]
        index.hits[found, 0], index.hits[found, 1] = edge - first, entry
        found += np.uint64(entry != 0)
    return int(np.int64(found))


def overlaps(
    x: Graph,
    y: Graph,
    credit: np.ndarray,
    lane: np.ndarray,
    rows: Rows,
    orders: np.ndarray,
    inverses: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add `credit[c]` to `out[draw, a, b, 0]` for each row in which layers a and b share c neighbours.

    Each possible neighbour has a flag per layer of y, of the type of `lane`, which must hold any c.
    Flags are packed into words, so that one addition counts an edge of x against many layers at once.
    """
    words = -(-y.depth * lane.itemsize // 32) * 4
    marks, totals = np.zeros((orders.shape[1], words), np.uint64), np.zeros((x.depth, words), np.uint64)
    flags, shared = marks.view(lane.dtype), totals.view(lane.dtype)
    _overlaps(
        x.runs,
        x.targets,
        y.starts,
        y.targets,
        y.layers,
        credit,
        marks,
        totals,
        flags,
        shared,
        *rows,
        orders,
        inverses,
        out,
    )


@kernel
def _overlaps(
    runs: np.ndarray,
    targets: np.ndarray,
    starts_y: np.ndarray,
    targets_y: np.ndarray,
    layers_y: np.ndarray,
    credit: np.ndarray,
    marks: np.ndarray,
    totals: np.ndarray,
    flags: np.ndarray,
    shared: np.ndarray,
    start: int,
    stop: int,
    orders: np.ndarray,
    inverses: np.ndarray,
    out: np.ndarray,
) -> None:
    """`flags` and `shared` are the lanes of `marks` and `totals`."""
    draws, depth_x, depth_y, _ = out.shape
    for row in range(start, stop):
        for edge in range(starts_y[row], starts_y[row + 1]):
            flags[targets_y[edge], layers_y[edge]] = 1
        for k in range(draws):
            first = inverses[k, row] * depth_x
            for w in range(0, marks.shape[1], 4):
                for a in range(depth_x):
                    s0 = s1 = s2 = s3 = np.uint64(0)
                    for edge in range(np.uint64(runs[first + a]), np.uint64(runs[first + a + 1])):
                        j = orders[k, targets[edge]]
                        s0, s1, s2, s3 = (
                            s0 + marks[j, w],
                            s1 + marks[j, w + 1],
                            s2 + marks[j, w + 2],
                            s3 + marks[j, w + 3],
                        )
                    totals[a, w], totals[a, w + 1], totals[a, w + 2], totals[a, w + 3] = s0, s1, s2, s3
            for a in range(depth_x):
                for b in range(depth_y):
                    out[k, a, b, 0] += credit[shared[a, b]]
        for edge in range(starts_y[row], starts_y[row + 1]):
            flags[targets_y[edge], layers_y[edge]] = 0


@kernel
def masked_moments(
    x: Graph,
    y: Graph,
    xt: Graph,
    yt: Graph,
    rows: Rows,
    orders: np.ndarray,
    inverses: np.ndarray,
    out: np.ndarray,
) -> None:
    """With K and L the weights of x and y on shared edges: tr(KL), sum(K), sum(L) and sum(KL).

    `xt` and `yt` are the reversed graphs. An edge's weights are its value, and its value again if
    the opposite edge exists, else 0.
    """
    leaving, arriving = _new_index(x, y, orders.shape[1]), _new_index(xt, yt, orders.shape[1])
    row_sums = np.zeros((x.depth, y.depth))
    for row in range(*rows):
        _index_row(leaving, y, row)
        _index_row(arriving, yt, row)
        for k in range(len(orders)):
            i = inverses[k, row]
            row_sums.fill(0)
            for hit in range(_find(x, i, orders, k, leaving)):
                edge, entry = x.starts[i] + leaving.hits[hit, 0], leaving.hits[hit, 1]
                while entry:
                    other = y.starts[row] - 1 + entry
                    a, b = x.layers[edge], y.layers[other]
                    out[k, a, b, 0] += x.weights[edge, 1] * y.weights[other, 1]
                    out[k, a, b, 1] += x.weights[edge, 0]
                    out[k, a, b, 2] += y.weights[other, 0]
                    row_sums[a, b] += y.weights[other, 0]
                    entry = leaving.links[entry]
            for hit in range(_find(xt, i, orders, k, arriving)):  # column i of K meets row i of L
                edge, entry = xt.starts[i] + arriving.hits[hit, 0], arriving.hits[hit, 1]
                while entry:
                    a, b = xt.layers[edge], yt.layers[yt.starts[row] - 1 + entry]
                    out[k, a, b, 3] += xt.weights[edge, 0] * row_sums[a, b]
                    entry = arriving.links[entry]


@kernel
def alignments(
    x: Graph, y: Graph, edit: bool, rows: Rows, orders: np.ndarray, inverses: np.ndarray, out: np.ndarray
) -> None:
    """Add each row's longest common subsequence of ordered neighbours, or k less their edit distance.

    The best alignment passes through shared neighbours only, so the recurrence runs over those few
    and not over all k² pairs of places.
    """
    size = x.starts[1] // x.depth
    index, counts = _new_index(x, y, orders.shape[1]), np.zeros((x.depth, y.depth), np.int64)
    chains = np.empty((x.depth, y.depth, size, 3), np.int32)  # place in x, place in y, best value so far
    bests = np.zeros((x.depth, y.depth), np.int64)
    for row in range(*rows):
        _index_row(index, y, row)
        for k in range(len(orders)):
            i = inverses[k, row]
            counts.fill(0)
            bests.fill(0)
            for hit in range(_find(x, i, orders, k, index)):  # within a layer, in the order of x's list
                a, entry = x.layers[index.hits[hit, 0]], index.hits[hit, 1]
                p = np.int64(index.hits[hit, 0]) - a * size
                while entry:
                    b = y.layers[entry - 1]
                    q = np.int64(entry) - 1 - b * size
                    # Editing across a gap between two matches costs the longer of its two sides.
                    value = -max(p, q) if edit else 1
                    for c in range(counts[a, b]):
                        gap_x, gap_y = p - chains[a, b, c, 0] - 1, q - chains[a, b, c, 1] - 1
                        if gap_y >= 0:
                            value = max(value, chains[a, b, c, 2] + (-max(gap_x, gap_y) if edit else 1))
                    c = counts[a, b]
                    chains[a, b, c, 0], chains[a, b, c, 1], chains[a, b, c, 2] = p, q, value
                    counts[a, b] += 1
                    best = max(bests[a, b], value + min(p, q) + 1 if edit else value)
                    out[k, a, b, 0] += best - bests[a, b]
                    bests[a, b], entry = best, index.links[entry]


def overlaps_of_pair(x: np.ndarray, y: np.ndarray, credit: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """What `overlaps` adds up for two small (n, k) lists. In NumPy, with shape (draws,)."""
    n, k = x.shape
    marks, totals = np.zeros((n, n), np.uint8 if k < 256 else np.uint32), np.empty(len(orders))
    marks[np.arange(n)[:, None], y] = 1
    for draws in spans(len(orders), SMALL_ENTRIES // n):
        partners = orders[draws].T.astype(np.intp, order="C")  # (n, draws)
        starts, shared = n * partners, np.zeros(partners.shape, marks.dtype)
        for neighbours in x.T:
            places = partners.take(neighbours, axis=0)
            places += starts
            shared += marks.take(places)
        totals[draws] = credit.take(shared.T).sum(axis=1)
    return totals


def sweep(
    walk: Callable[..., None], arguments: tuple[object, ...], terms: int, orders: np.ndarray, advance: Advance
) -> np.ndarray:
    """Run one of the kernels above over all rows. Shape (draws, layers of x, layers of y, terms).

    Threads take different draws, and each draw's rows are summed in order.
    """
    x, y = arguments[:2]
    assert isinstance(x, Graph) and isinstance(y, Graph)
    n, width = len(x.starts) - 1, orders.shape[1]
    inverses = invert(orders[:, :n])
    out = np.zeros((len(orders), x.depth, y.depth, terms))
    per_row = len(x.targets) / n * (1 + len(y.targets) / (n * width))  # lookups and hits of one draw
    batch = min(-(-len(orders) // thread_count()), 32, max(1, 2**18 // width))  # its orders stay in cache

    def run(draws: slice) -> None:
        for rows in spans(n, int(2**26 / (per_row * batch))):  # short calls keep Ctrl-C quick
            walk(
                *arguments,
                (rows.start, rows.stop),
                orders[draws].view(np.uint32),
                inverses[draws],
                out[draws],
            )

    parallel_map(run, spans(len(orders), batch), per_row * n * len(orders) < 2**19, advance)
    return out
