"""Permutations as the kernels take them: int32 (draws, n), where draw k pairs x[i] with y[orders[k, i]]."""

import numpy as np

from repscope._compute.pool import spans

_ENTRIES_AT_ONCE = 2**15


def invert(orders: np.ndarray) -> np.ndarray:
    """For each draw, the row of x that each row of y is paired with."""
    n = orders.shape[1]
    inverses, rows = np.empty(orders.shape, orders.dtype), np.arange(n, dtype=orders.dtype)
    for draws in spans(len(orders), _ENTRIES_AT_ONCE // n):
        starts = n * np.arange(draws.start, draws.stop)
        inverses.reshape(-1)[orders[draws] + starts[:, None]] = rows
    return inverses
