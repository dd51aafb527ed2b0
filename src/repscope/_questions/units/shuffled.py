"""The null of shuffled rows, with the draws spent on the units that need them (Besag and Clifford 1991)."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from repscope._base.progress import advance
from repscope._chance.designs import Design
from repscope._compute.jit import kernel
from repscope._compute.pool import parallel_map, spans
from repscope._questions.units.matrix import BLOCK_ENTRIES, UnitColumns

_FIRST_DRAWS = 20  # that every unit gets
_ENOUGH_LOSSES = 5  # draws that reach a unit's score, after which its p-value is known to be large
_EFFORT = 5  # times the draws without which no share of the units could pass Benjamini and Hochberg's rule
_UNITS_AT_ONCE = 256
_TOLERANCE = 1e-5  # of a correlation in float32

# From some units of x, and the rows of y that each draw pairs with those of x: a (draws, units) table.
Largest = Callable[[np.ndarray, np.ndarray], np.ndarray]


def shuffled_pvalues(
    x: UnitColumns, y: UnitColumns, design: Design, is_hopeful: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each unit of x, the p-value of its largest |r| with a unit of y, and whether no draw reached that.

    Units that are not hopeful get only the first draws.
    """
    largest = _statistic(x, y, design.rows)
    draws, units = design.partners(np.arange(y.values.shape[0])), np.arange(x.count)
    observed = largest(units, next(draws)[None])[0] - _TOLERANCE
    # Shifts and listed permutations come in no random order, so a part of them gives no p-value.
    are_random = design.window_count == 1 and not design.exact
    effort = _EFFORT / alpha * x.count if are_random else design.draws * x.count
    losses, taken, done = np.zeros(x.count, int), np.zeros(x.count, int), 0
    while len(units) and done < design.draws and taken.sum() < effort:
        affordable = -(-(effort - taken.sum()) // len(units))
        size = max(_FIRST_DRAWS, int(min(done // 2, affordable, BLOCK_ENTRIES // design.n)))
        batch = np.array(list(islice(draws, size)))
        losses[units] += np.sum(largest(units, batch) >= observed[units], axis=0)
        done += len(batch)
        taken[units] = done
        advance(len(batch) * len(units) / effort)
        units = units[(losses[units] < _ENOUGH_LOSSES) & is_hopeful[units]]
    if are_random:
        return (1 + losses) / (1 + taken), losses == 0
    return np.where(taken == design.draws, (1 + losses) / design.denominator, 1).clip(max=1), losses == 0


def _statistic(x: UnitColumns, y: UnitColumns, rows: np.ndarray | None) -> Largest:
    """`rows` are those of x that are scored, if not all."""
    own = x.values if rows is None else x.values[rows]
    sums, means = own.sum(axis=0).astype(np.float32), y.means.astype(np.float32)
    if sparse.issparse(own):
        of_block = partial(_of_sparse, sparse.csc_array(own), _parts(sparse.csr_array(y.values)), sums, means)
    else:
        of_block = partial(_of_dense, own.astype(np.float32), y.values.astype(np.float32), sums, means)

    def largest(units: np.ndarray, draws: np.ndarray) -> np.ndarray:
        blocks = spans(len(units), _UNITS_AT_ONCE)
        return np.hstack(parallel_map(lambda block: of_block(units[block], draws), blocks))

    return largest


def _of_dense(
    x: np.ndarray, y: Any, sums: np.ndarray, means: np.ndarray, units: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """The few columns of x move, and not all of y. Several draws make one product."""
    n, block, found = y.shape[0], x[:, units], []
    offsets = np.outer(means, sums[units])[:, None]
    for batch in spans(len(draws), BLOCK_ENTRIES // (max(y.shape) * len(units))):
        moved = np.zeros((n, len(draws[batch]), len(units)), np.float32)
        moved[draws[batch], np.arange(moved.shape[1])[:, None]] = block
        products = (y.T @ moved.reshape(n, -1)).reshape(-1, *moved.shape[1:])
        products -= offsets
        found.append(np.abs(products, out=products).max(axis=0))
    return np.vstack(found)


def _of_sparse(
    x: Any, y: Any, sums: np.ndarray, means: np.ndarray, units: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    block, found = x[:, units], np.zeros((len(draws), len(units)), np.int32)
    scratch = np.empty(len(means), np.float32)
    _largest_products(_parts(block), y, sums[units], means, draws, scratch, scratch.view(np.int32), found)
    return found.view(np.float32)


def _parts(matrix: Any) -> tuple[np.ndarray, ...]:
    """The indices have no sign, which spares the kernel a check of each."""
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data.astype(np.float32)


@kernel
def _largest_products(
    x: Any,
    y: Any,
    sums: np.ndarray,
    means: np.ndarray,
    draws: np.ndarray,
    products: np.ndarray,
    bits: np.ndarray,
    out: np.ndarray,
) -> None:
    """`bits` views `products`. Magnitudes order as their bits do, whose maximum takes vector code."""
    (starts_x, rows_x, values_x), (starts_y, units_y, values_y) = x, y
    for draw in range(len(draws)):
        for unit in range(len(sums)):
            offset = -sums[unit]
            for other in range(len(means)):
                products[other] = offset * means[other]
            for entry in range(starts_x[unit], starts_x[unit + 1]):
                row, value = draws[draw, rows_x[entry]], values_x[entry]
                for partner in range(starts_y[row], starts_y[row + 1]):
                    products[units_y[partner]] += value * values_y[partner]
            best = np.int32(0)
            for other in range(len(bits)):
                best = max(best, np.int32(bits[other] & 0x7FFFFFFF))
            out[draw, unit] = best
