"""`sum(A * B[p][:, p])` for every pair of layers under every permutation.

One side is *streamed*: its lower triangles are interleaved, [pair of rows][layer], so that one
vector holds many layers. The other is *gathered*: one of its rows at a time is interleaved and stays
in cache while every permutation visits it. All layer pairs are then one small matrix product.
One small pair of layers is left to NumPy.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from repscope._base.progress import Advance, portion, silent
from repscope._compute.jit import SMALL_ENTRIES, is_small
from repscope._compute.orders import invert
from repscope._compute.pool import parallel_map, spans
from repscope._compute.registers import WIDTHS, rows_that_fit

ROUNDING = 6e-6  # of the longest sum in float32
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
    """Zeros that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(size + 16, np.float32)
    return raw[-raw.ctypes.data % 64 // 4 :][:size]


class InnerProducts:
    """The inner products of two lists of symmetric float32 matrices, as the second is permuted.

    `layers` counts the layers of the whole comparison, of which these may be a chunk. It alone
    decides the order of the sums, so the bits do not depend on the chunks.
    """

    def __init__(self, xs: Sequence[np.ndarray], ys: Sequence[np.ndarray], layers: tuple[int, int]) -> None:
        small = layers == (1, 1) and is_small(xs[0].size)
        self._route = _SmallPair(xs[0], ys[0]) if small else _Streamed(xs, ys, layers)

    def __call__(self, orders: np.ndarray, advance: Advance = silent) -> np.ndarray:
        """Shape (draws, layers of x, layers of y)."""
        return self._route(orders, advance)


class _SmallPair:
    """The trace of `A[inverse] @ B[order]`, as whole rows are far quicker to gather than entries.

    A is the lower triangle of x, so that the float32 sums have the terms of the kernel's, in its order.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x, self.y = np.tril(x), y
        np.fill_diagonal(self.x, x.diagonal() / 2)  # as the total is doubled

    def __call__(self, orders: np.ndarray, advance: Advance) -> np.ndarray:
        inverses, row_sums = invert(orders), np.empty(orders.shape, np.float32)
        batches = spans(len(orders), SMALL_ENTRIES // self.x.size)
        room = np.empty((2, batches[0].stop, *self.x.shape), np.float32)
        for draws in batches:
            x, y = room[:, : draws.stop - draws.start]
            self.x.take(inverses[draws], axis=0, out=x, mode="clip")  # the default mode copies once more
            self.y.take(orders[draws], axis=0, out=y, mode="clip")
            np.vecdot(x, y.mT, out=row_sums[draws])
        advance(1)
        return 2 * row_sums.sum(axis=1, dtype=np.float64).reshape(-1, 1, 1)


class _Streamed:
    def __init__(self, xs: Sequence[np.ndarray], ys: Sequence[np.ndarray], layers: tuple[int, int]) -> None:
        from repscope._compute import bilinear_kernels

        self.swapped, self.single = _streams_y(layers), layers == (1, 1)
        streamed, self.gathered = (ys, xs) if self.swapped else (xs, ys)
        self.n, self.count = len(xs[0]), len(streamed)
        self.widths = np.array([1] if self.single else _strips(self.count))
        tiles = -(-len(self.gathered) // rows_that_fit(int(self.widths[0])))
        self.parts = np.arange(tiles + 1) * len(self.gathered) // tiles
        self.groups = spans(self.n, max(-(-self.n // _ROW_GROUPS), 2**15 // self.n))
        pairs, ends = self.n * (self.n + 1) // 2, self.widths.cumsum()
        self.strips = np.split(_aligned(pairs * int(ends[-1])), pairs * ends[:-1])

        def interleave(group: slice) -> None:
            for strip, start, end in zip(self.strips, ends - self.widths, ends, strict=True):
                for first, block in _blocks(streamed[start:end], group):
                    bilinear_kernels.interleave(block, first, end - start, strip)

        parallel_map(interleave, self.groups, small=pairs * self.count < 2**18)

    def __call__(self, orders: np.ndarray, advance: Advance) -> np.ndarray:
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
        from repscope._compute.bilinear_kernels import many_pairs, one_pair

        orders = orders.view(np.uint32)  # unsigned, so that numba does not test for negative indices

        def partial(group: slice) -> np.ndarray:
            sums = [np.zeros((len(orders), len(self.gathered) * width)) for width in self.widths]
            row = np.empty(self.n * len(self.gathered), np.float32)
            for first, block in _blocks(self.gathered, group):
                for strip, width, out in zip(self.strips, self.widths, sums, strict=True):
                    if self.single:
                        one_pair(strip, block[0], first, orders, inverses, out)
                    else:
                        many_pairs(strip, (0,) * width, block, first, self.parts, orders, inverses, row, out)
            return np.concatenate(sums, axis=1)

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
