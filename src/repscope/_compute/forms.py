"""Inner products of symmetric matrices with one whose rows and columns are permuted, in float64.

Many matrices come a slab at a time: a few rows of each, up to the slab's last row. None is ever held whole.
"""

import numpy as np

from repscope._compute.jit import kernel, readonly, summing_kernel
from repscope._compute.orders import invert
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


@summing_kernel
def _row_products(
    form: np.ndarray, matrix: np.ndarray, orders: np.ndarray, inverses: np.ndarray, out: np.ndarray
) -> None:
    """One row of `matrix` stays in cache while every order visits it, as in `bilinear`."""
    for r in range(len(matrix)):
        row = matrix[r]
        for k in range(len(orders)):
            i = inverses[k, r]
            weights, order, total = form[i], orders[k], 0.0
            for j in range(i):
                total += weights[j] * row[order[j]]
            out[k, i] = 2 * total + weights[i] * row[r]


def form_products(form: np.ndarray, matrix: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """`sum(form * matrix[p][:, p])` for each order p. No bit of one depends on the other orders."""
    row_sums = np.empty(orders.shape)
    _row_products(form, readonly(matrix), orders.view(np.uint32), invert(orders), row_sums)
    return row_sums.sum(axis=1)
