"""Inner products of many symmetric matrices with one whose rows and columns are permuted, in float64.

The many come a slab at a time: a few rows of each, up to the slab's last row. None is ever held whole.
"""

import numpy as np

from repscope._compute.jit import kernel, readonly
from repscope._compute.pool import spans

GATHERED_ENTRIES = 2**18  # at a time, so that they are still in cache when they are multiplied


@kernel
def _gather(matrix: np.ndarray, orders: np.ndarray, first: int, out: np.ndarray) -> None:
    """`out[k, r, j] = matrix[orders[k, first + r], orders[k, j]]`."""
    row = np.empty(len(matrix))
    for k in range(out.shape[0]):
        order = orders[k]
        for r in range(out.shape[1]):
            source, target = matrix[order[first + r]], out[k, r]
            for j in range(len(row)):  # read in order, which the processor can fetch ahead
                row[j] = source[j]
            for j in range(len(target)):
                target[j] = row[order[j]]


def slab_products(slab: np.ndarray, matrix: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """`sum(slab[m] * matrix[p][:, p][end - rows : end, :end])` for each order p and each m.

    `slab` has shape (many, rows, end), `orders` is C-ordered int32, and the result has shape (draws, many).
    """
    many, rows, end = slab.shape
    unsigned = readonly(orders.view(np.uint32))  # so that numba does not test for negative indices
    total = np.zeros((len(orders), many))
    for part in spans(rows, GATHERED_ENTRIES // (len(orders) * end)):
        gathered = np.empty((len(orders), part.stop - part.start, end))
        _gather(readonly(matrix), unsigned, end - rows + part.start, gathered)
        total += gathered.reshape(len(orders), -1) @ slab[:, part].reshape(many, -1).T
    return total
