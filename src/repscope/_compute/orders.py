"""Permutations as the kernels take them: int32 (draws, n), where draw k pairs x[i] with y[orders[k, i]]."""

import numpy as np

from repscope._compute.jit import kernel


@kernel
def invert(orders: np.ndarray) -> np.ndarray:
    """For each draw, the row of x that each row of y is paired with."""
    inverses = np.empty_like(orders)
    for k in range(orders.shape[0]):
        for i in range(orders.shape[1]):
            inverses[k, orders[k, i]] = i
    return inverses
