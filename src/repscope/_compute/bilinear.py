"""`sum(A * B[p][:, p])` for every pair of layers under every permutation.

One side is *streamed*: its lower triangles are interleaved, [pair of rows][layer], so that one
vector holds many layers. The other is *gathered*: one of its rows at a time is interleaved and stays
in cache while every permutation visits it. All layer pairs are then one small matrix product.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from repscope._compute.jit import kernel
from repscope._compute.orders import invert
from repscope._compute.pool import parallel_map, spans
from repscope._compute.tile import WIDTHS, address, gathered_dot, rows_that_fit, tile
from repscope._progress import Advance, portion, silent

SEGMENT = 256  # terms summed in float32 before float64 takes over; 256 equal terms lose at most 5e-6
ROUNDING = 6e-6
_ROW_GROUPS = 32  # fixed, since partial sums are added group by group
_ROWS_AT_ONCE = 16
_PARTIAL_BYTES = 2**25


def _strips(layers: int) -> list[int]:
    """The padded widths of the strips that hold this many streamed layers."""
    whole, rest = divmod(layers, WIDTHS[-1])
    return [WIDTHS[-1]] * whole + ([min(width for width in WIDTHS if width >= rest)] if rest else [])


def _streams_y(layers: tuple[int, int]) -> bool:
    """Whether streaming y wastes fewer vector lanes on padding than streaming x."""
    cost = [sum(max(8, width) for width in _strips(a)) * max(b, 4) for a, b in (layers, layers[::-1])]
    return cost[1] < cost[0]


def _aligned(size: int) -> np.ndarray:
    """Uninitialised floats that start on a cache line, so that no vector straddles two."""
    raw = np.empty(size + 16, np.float32)
    return raw[-raw.ctypes.data % 64 // 4 :][:size]


@kernel
def _interleave(block: np.ndarray, first: int, width: int, out: np.ndarray) -> None:
    """Write rows of some layers into their strip. The diagonal is halved, as the total is doubled."""
    layers = block.shape[0]
    for r in range(block.shape[1]):
        i = first + r
        target = out[i * (i + 1) // 2 * width : (i + 1) * (i + 2) // 2 * width].reshape(i + 1, width)
        if layers < width:
            target[:] = 0
        for layer in range(layers):
            source = block[layer, r]
            for j in range(i):
                target[j, layer] = source[j]
            target[i, layer] = source[i] / 2


@kernel
def _many_pairs(
    strips: np.ndarray,
    widths: np.ndarray,
    block: np.ndarray,
    first: int,
    parts: np.ndarray,
    orders: np.ndarray,
    inverses: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the terms of some gathered rows to `out[draw]`, laid out as [strip][gathered layer][lane]."""
    layers, _, n = block.shape
    tiles, draws = len(parts) - 1, len(orders)
    row = np.empty(n * layers, np.float32)  # [part][column][layer of the part]
    for r in range(block.shape[1]):
        for part in range(tiles):
            height = parts[part + 1] - parts[part]
            target = row[n * parts[part] : n * parts[part + 1]].reshape(n, height)
            for t in range(height):
                source = block[parts[part] + t, r]
                for j in range(n):
                    target[j, t] = source[j]
        lanes_before = 0
        for width in widths:
            strip, size = address(strips) + 2 * n * (n + 1) * lanes_before, 4 * width
            for k in range(draws):
                i, following = (
                    np.int64(inverses[k, first + r]),
                    np.int64(inverses[(k + 1) % draws, first + r]),
                )
                a, order = strip + i * (i + 1) // 2 * size, address(orders) + 4 * k * n
                sums = address(out) + 8 * (k * out.shape[1] + lanes_before * layers)
                length = i // (i // SEGMENT + 1) + 1
                for start in range(0, i + 1, length):
                    count = min(length, i + 1 - start)
                    # The strip is far larger than the cache: each tile fetches a share of what comes next.
                    ahead = a + (start + count) * size
                    if start + count > i:
                        ahead = strip + following * (following + 1) // 2 * size
                    step = SEGMENT * size // (count * tiles) + 1
                    for part in range(tiles):
                        low, height = parts[part], parts[part + 1] - parts[part]
                        b, into = address(row) + 4 * n * low, sums + 8 * low * width
                        tile(width, height, a + start * size, b, order + 4 * start, count, into, ahead, step)
                        ahead += count * step
            lanes_before += width


@kernel
def _one_pair(
    triangle: np.ndarray,
    block: np.ndarray,
    first: int,
    orders: np.ndarray,
    inverses: np.ndarray,
    out: np.ndarray,
) -> None:
    """The same for one layer on each side, where a vector of layers would be all padding."""
    n = block.shape[1]
    for r in range(len(block)):
        b = address(block) + 4 * r * n
        for k in range(len(orders)):
            i = np.int64(inverses[k, first + r])
            row, whole, total = i * (i + 1) // 2, (i + 1) // 8 * 8, 0.0
            following = np.int64(inverses[min(k + 1, len(orders) - 1), first + r])
            for start in range(0, whole, 8 * SEGMENT):
                a, order = address(triangle) + 4 * (row + start), address(orders) + 4 * (k * n + start)
                ahead = address(triangle) + 4 * (following * (following + 1) // 2 + start)
                total += gathered_dot(a, b, order, min(SEGMENT, (whole - start) // 8), ahead, order + 4 * n)
            for j in range(whole, i + 1):
                total += np.float64(triangle[row + j]) * block[r, orders[k, j]]
            out[k, 0] += total


class InnerProducts:
    """The inner products of two lists of symmetric float32 matrices, as the second is permuted.

    `layers` counts the layers of the whole comparison, of which these may be a chunk. It alone
    decides the order of the sums, so the bits do not depend on the chunks.
    """

    def __init__(self, xs: Sequence[np.ndarray], ys: Sequence[np.ndarray], layers: tuple[int, int]) -> None:
        self.swapped, self.single = _streams_y(layers), layers == (1, 1)
        streamed, self.gathered = (ys, xs) if self.swapped else (xs, ys)
        self.n, self.count = len(xs[0]), len(streamed)
        self.widths = np.array([1] if self.single else _strips(self.count))
        tiles = -(-len(self.gathered) // rows_that_fit(int(self.widths[0])))
        self.parts = np.arange(tiles + 1) * len(self.gathered) // tiles
        self.groups = spans(self.n, max(-(-self.n // _ROW_GROUPS), 2**15 // self.n))
        pairs, ends = self.n * (self.n + 1) // 2, self.widths.cumsum()
        self.strips = _aligned(pairs * int(ends[-1]))

        def interleave(group: slice) -> None:
            for start, end in zip(ends - self.widths, ends, strict=True):
                for first, block in _blocks(streamed[start:end], group):
                    _interleave(block, first, end - start, self.strips[pairs * start : pairs * end])

        parallel_map(interleave, self.groups, small=pairs * self.count < 2**18)

    def __call__(self, orders: np.ndarray, advance: Advance = silent) -> np.ndarray:
        """Shape (draws, layers of x, layers of y)."""
        forward, backward = (invert(orders), orders) if self.swapped else (orders, invert(orders))
        lanes = int(self.widths.sum()) * len(self.gathered)
        sums = np.empty((len(orders), lanes))
        for draws in spans(len(orders), _PARTIAL_BYTES // (8 * lanes * len(self.groups))):
            share = (draws.stop - draws.start) / len(orders)
            sums[draws] = self._sums(forward[draws], backward[draws], lanes, portion(advance, share))
        strips = np.split(sums, self.widths.cumsum()[:-1] * len(self.gathered), axis=1)
        table = np.concatenate(
            [strip.reshape(len(orders), len(self.gathered), -1) for strip in strips], axis=2
        )
        table = 2 * table[:, :, : self.count]
        return table if self.swapped else table.transpose(0, 2, 1)

    def _sums(self, orders: np.ndarray, inverses: np.ndarray, lanes: int, advance: Advance) -> np.ndarray:
        orders = orders.view(np.uint32)  # unsigned, so that numba does not test for negative indices

        def partial(group: slice) -> np.ndarray:
            out = np.zeros((len(orders), lanes))
            for first, block in _blocks(self.gathered, group):
                if self.single:
                    _one_pair(self.strips, block[0], first, orders, inverses, out)
                else:
                    _many_pairs(self.strips, self.widths, block, first, self.parts, orders, inverses, out)
            return out

        small = len(orders) * lanes * self.n**2 < 2**21
        total, *rest = parallel_map(partial, self.groups, small, advance)
        for part in rest:
            total += part
        return total


def _blocks(matrices: Sequence[np.ndarray], group: slice) -> Iterator[tuple[int, np.ndarray]]:
    """A few rows of all the matrices at a time, with the number of the first row."""
    step = max(_ROWS_AT_ONCE, 2**16 // (len(matrices) * len(matrices[0])))
    for first in range(group.start, group.stop, step):
        yield first, np.stack([matrix[first : min(first + step, group.stop)] for matrix in matrices])
