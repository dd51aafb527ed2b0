"""The compiled loops of `bilinear`. Importing this file imports numba."""

import numpy as np

from repscope._compute.jit import kernel
from repscope._compute.tile import address, gathered_dot, tile

SEGMENT = 256  # terms summed in float32 before float64 takes over; 256 equal terms lose at most 5e-6


@kernel
def interleave(block: np.ndarray, first: int, width: int, out: np.ndarray) -> None:
    """Write rows of some layers into their zeroed strip. The diagonal is halved, as the total is doubled."""
    for r in range(block.shape[1]):
        i = first + r
        for layer in range(block.shape[0]):
            start = i * (i + 1) // 2 * width + layer
            for j in range(i):
                out[np.uint64(start + j * width)] = block[layer, r, j]
            out[start + i * width] = block[layer, r, i] / 2


@kernel
def many_pairs(
    strip: np.ndarray,
    lanes: tuple[int, ...],
    block: np.ndarray,
    first: int,
    parts: np.ndarray,
    orders: np.ndarray,
    inverses: np.ndarray,
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the terms of some gathered rows against one strip to `out[draw, gathered layer, lane]`.

    `lanes` is a tuple as long as the strip is wide, so that only the tiles of that width are compiled.
    `row` is float32 room for one row of all gathered layers, as [part][column][layer of the part].
    """
    layers, rows, n = block.shape
    tiles, draws, size = parts.size - 1, out.shape[0], 4 * len(lanes)
    for r in range(rows):
        for part in range(tiles):
            low, height = parts[part], parts[part + 1] - parts[part]
            for t in range(height):
                for j in range(n):
                    row[np.uint64(n * low + j * height + t)] = block[low + t, r, j]
        for k in range(draws):
            i = np.int64(inverses[k, first + r])
            following = np.int64(inverses[k + 1 if k + 1 < draws else 0, first + r])
            a, order = address(strip) + i * (i + 1) // 2 * size, address(orders) + 4 * k * n
            length = i // (i // SEGMENT + 1) + 1
            for start in range(0, i + 1, length):
                # The strip is far larger than the cache: each tile fetches a share of what comes next.
                count, ahead = length, a + (start + length) * size
                if start + length > i:
                    count, ahead = i + 1 - start, address(strip) + following * (following + 1) // 2 * size
                step = SEGMENT * size // (count * tiles) + 1
                for part in range(tiles):
                    low, height = parts[part], parts[part + 1] - parts[part]
                    b, into = address(row) + 4 * n * low, address(out) + 2 * size * (k * layers + low)
                    tile(lanes, height, a + start * size, b, order + 4 * start, count, into, ahead, step)
                    ahead += count * step


@kernel
def one_pair(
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
