"""The compiled loops of `bilinear`. Importing this file imports numba."""

import numpy as np

from repscope._compute.jit import kernel
from repscope._compute.tile import address, gathered_dot, tile

SEGMENT = 256  # terms summed in float32 before float64 takes over; 256 equal terms lose at most 5e-6


@kernel
def interleave(block: np.ndarray, first: int, width: int, out: np.ndarray) -> None:
    """Write rows of some layers into their strip. The diagonal is halved, as the total is doubled."""
    layers = block.shape[0]
    for r in range(block.shape[1]):
        i = first + r
        target = out[i * (i + 1) // 2 * width : (i + 1) * (i + 2) // 2 * width]
        if layers < width:
            for place in range(len(target)):
                target[place] = 0
        for layer in range(layers):
            source = block[layer, r]
            for j in range(i):
                target[np.uint64(j * width + layer)] = source[j]
            target[i * width + layer] = source[i] / 2


@kernel
def many_pairs(
    strips: np.ndarray,
    widths: np.ndarray,
    block: np.ndarray,
    first: int,
    parts: np.ndarray,
    orders: np.ndarray,
    inverses: np.ndarray,
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the terms of some gathered rows to `out[draw]`, laid out as [strip][gathered layer][lane].

    `row` is float32 room for one row of all gathered layers, as [part][column][layer of the part].
    """
    layers, _, n = block.shape
    tiles, draws = len(parts) - 1, len(orders)
    for r in range(block.shape[1]):
        for part in range(tiles):
            height = parts[part + 1] - parts[part]
            target = row[n * parts[part] : n * parts[part + 1]]
            for t in range(height):
                source = block[parts[part] + t, r]
                for j in range(n):
                    target[np.uint64(j * height + t)] = source[j]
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
