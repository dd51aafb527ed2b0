"""The cosine of each row's distances in two layers, over its neighbours in either, under permutations."""

from typing import NamedTuple

import numpy as np

from repscope._compute.jit import kernel
from repscope._compute.orders import invert


class Surroundings(NamedTuple):
    matrix: np.ndarray  # (n, n) float32 distances, none of them negative
    lists: np.ndarray  # (n, k) neighbours
    nearest: np.ndarray  # (n, k): the entries of `matrix` for those, which are quicker to read from here


def mean_cosines(x: Surroundings, y: Surroundings, orders: np.ndarray) -> np.ndarray:
    """The mean over rows for each order. Distances that are all 0 have cosine 1 with their like, else 0."""
    n = orders.shape[1]
    totals = np.zeros(len(orders))
    # Unsigned indices spare the kernel a check for negative ones.
    unsigned = [np.ascontiguousarray(each, np.uint32) for each in (orders, invert(orders))]
    _add_cosines(x, y, unsigned[0], unsigned[1], np.ones(n), totals)
    return totals / n


@kernel
def _add_cosines(
    x: Surroundings,
    y: Surroundings,
    orders: np.ndarray,
    inverses: np.ndarray,
    unlisted: np.ndarray,
    totals: np.ndarray,
) -> None:
    n, k = x.lists.shape
    for i in range(n):  # one row of x stays in cache for all draws
        for place in range(k):
            unlisted[x.lists[i, place]] = 0
        for draw in range(len(orders)):
            partner = orders[draw, i]
            product, square_x, square_y = 0.0, 0.0, 0.0
            for place in range(k):
                a = np.float64(x.nearest[i, place])
                b = np.float64(y.matrix[partner, orders[draw, x.lists[i, place]]])
                product += a * b
                square_x += a * a
                square_y += b * b
            for place in range(k):
                j = inverses[draw, y.lists[partner, place]]
                a = unlisted[j] * x.matrix[i, j]  # a neighbour on both sides counts once
                b = unlisted[j] * y.nearest[partner, place]
                product += a * b
                square_x += a * a
                square_y += b * b
            if square_x > 0 and square_y > 0:
                totals[draw] += product / np.sqrt(square_x * square_y)
            elif square_x == square_y:
                totals[draw] += 1
        for place in range(k):
            unlisted[x.lists[i, place]] = 1
