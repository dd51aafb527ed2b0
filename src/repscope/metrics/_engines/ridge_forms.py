"""Pooled `predictivity` from yy', for wide layers under many permutations.

For one fold and penalty, the training error and the test error are each the inner product of yy' with a
matrix that x alone decides. A permutation then costs n² for each penalty, and not n times both widths.
The training errors choose each draw's penalty, and only that penalty's test error is computed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from repscope._base.progress import Advance, portion
from repscope._compute.forms import GATHERED_ENTRIES, form_products, slab_products
from repscope._compute.pool import parallel_map, spans
from repscope._data.layer import Layer
from repscope.metrics._base import Batch, Footprint, Scorer, Workload
from repscope.metrics._engines.ridge import EQUALLY_GOOD, PENALTIES, Fold, pooled_error
from repscope.metrics._engines.subspace import Factor, Shortcut

_COUNT = len(PENALTIES)
_SLAB_ROWS = 32
_AT_ONCE = 4  # slabs of the training errors' matrices, or whole matrices of test errors
_DRAWS_AT_ONCE = 32  # of one thread, for their test errors
_SMALL_ROWS = 128  # with fewer, starting threads costs more than it saves
_BATCH_DRAWS = 256  # the most that are scored at once; the matrices are made again for each such batch
_ROUNDING = 4 * np.finfo(float).eps  # of an inner product with yy', as a share of the other matrix's trace
_MOST_ERROR = 1e-11  # in one fold
# For one fold, in the floating-point operations of a matrix product that take as long.
_COST_OF_AN_ENTRY = 65  # of yy', in one draw
_COST_OF_STARTING = 2e7


class Operations(NamedTuple):
    """For one fold, by this route and by a regression for each permutation."""

    forms: float
    regressions: float


class _OfTargets(NamedTuple):
    """The `extra` of a layer of y."""

    products: np.ndarray
    channels: float


def is_cheaper(workload: Workload, folds: int) -> bool:
    counts = operations(workload, folds)
    return counts.forms < counts.regressions


def operations(workload: Workload, folds: int) -> Operations:
    n, draws = workload.n, workload.draws + 1
    ranks_x = [min(width, n - n // folds) for width in workload.widths_x]
    ranks_y = [min(width, n) for width in workload.widths_y]
    regressions = draws * 2 * n * sum(ranks_x) * sum(ranks_y)
    matrices = sum(_COUNT * n * n * (rank + n / folds / 2) + _COST_OF_STARTING for rank in ranks_x)
    products = draws * len(ranks_x) * len(ranks_y) * _COST_OF_AN_ENTRY * n * n
    return Operations(math.ceil(draws / _BATCH_DRAWS) * matrices + products, regressions)


@dataclass(frozen=True)
class RidgeForms(Shortcut):
    def prepare(self, layer: Layer) -> Factor:
        factor = self.metric.prepare(layer)
        if layer.side == "y":
            return Factor(factor.matrix, _OfTargets(factor.matrix @ factor.matrix.T, factor.extra))
        return factor

    def scorer(self, xs: Sequence[Factor], ys: Sequence[Factor], workload: Workload) -> Scorer:
        folds = len(xs[0].extra)

        def score(orders: np.ndarray, advance: Advance) -> Batch:
            per_fold = portion(advance, 1 / (len(xs) * folds))
            values = np.ones((len(orders), len(xs), len(ys)))  # y's total sum of squares is 1
            for a, x in enumerate(xs):
                for fold in x.extra:
                    values[:, a] -= _errors(fold, ys, orders, per_fold)
            return Batch(values, 2 * _MOST_ERROR * folds)

        return score

    def footprint(self, n: int, width: int) -> Footprint:
        plain = self.metric.footprint(n, width)
        sums = 8 * _BATCH_DRAWS * _COUNT * (2 * _AT_ONCE + 1)
        slab = 8 * (2 * _COUNT * _SLAB_ROWS * n + 2 * GATHERED_ENTRIES)  # with its factors, and its draws
        form = 8 * 2 * n * n  # with its factors, which are largest if a fold tests most rows
        components = 8 * n * n
        return Footprint(
            held=max(plain.held, 8 * n * (n + min(n, width))) + sums,
            working=max(plain.working, components + _AT_ONCE * max(slab, form)),
        )


def _errors(fold: Fold, ys: Sequence[Factor], orders: np.ndarray, advance: Advance) -> np.ndarray:
    """The squared test errors (draws, layers of y), each at the penalty that its training rows choose."""
    errors = _from_products(fold, ys, orders, advance)
    missing = np.isnan(errors)
    errors[missing] = parallel_map(partial(_regressed, fold, ys, orders), list(np.argwhere(missing)))
    return errors


def _from_products(fold: Fold, ys: Sequence[Factor], orders: np.ndarray, advance: Advance) -> np.ndarray:
    """The errors, or NaN where squares lose too many digits, as when y is predicted exactly."""
    # Faint components are not quite orthogonal to the training mean, which yy' still holds.
    fold = fold._replace(components=fold.components - fold.components.mean(axis=1, keepdims=True))
    moved = orders.take(np.concatenate([fold.train, fold.test]), axis=1)
    small = moved.shape[1] < _SMALL_ROWS
    chosen, is_sure = _choose(fold, ys, _training_errors(fold, ys, moved, small, advance))
    errors = np.full(chosen.shape, np.nan)

    def fill(penalty: int) -> None:
        form = _test_form(fold, penalty)
        if _ROUNDING * np.trace(form) > _MOST_ERROR:
            return
        choosers = [np.flatnonzero(column) for column in np.transpose(is_sure & (chosen == penalty))]
        tasks = [
            (draws[part], b) for b, draws in enumerate(choosers) for part in spans(len(draws), _DRAWS_AT_ONCE)
        ]
        found = parallel_map(
            lambda task: form_products(form, ys[task[1]].extra.products, moved[task[0]]), tasks, small
        )
        for task, values in zip(tasks, found, strict=True):
            errors[task] = values

    penalties = np.unique(chosen[is_sure]).tolist()
    for wave in spans(len(penalties), _AT_ONCE):
        parallel_map(fill, penalties[wave], small)
    return errors


def _training_errors(
    fold: Fold, ys: Sequence[Factor], moved: np.ndarray, small: bool, advance: Advance
) -> np.ndarray:
    """Shape (draws, layers of y, penalties). Each order of `moved` begins with its training rows."""
    slabs = spans(len(fold.train), _SLAB_ROWS)
    sums = np.zeros((len(moved), len(ys), _COUNT))

    def slab_sums(rows: slice) -> np.ndarray:
        slab = _training_rows(fold, rows)
        slab[:, :, : rows.start] *= 2  # for the mirror image, which no slab holds
        return np.stack(
            parallel_map(lambda y: slab_products(slab, y.extra.products, moved), ys, small), axis=1
        )

    for wave in spans(len(slabs), _AT_ONCE):
        for part in parallel_map(slab_sums, slabs[wave], small):
            sums += part
            advance(1 / len(slabs))
    return sums


def _regressed(fold: Fold, ys: Sequence[Factor], orders: np.ndarray, place: np.ndarray) -> float:
    draw, b = place
    return float(pooled_error(fold, ys[b].matrix.take(orders[draw], axis=0)[None], ys[b].extra.channels)[0])


def _test_form(fold: Fold, penalty: int) -> np.ndarray:
    """The matrix of the squared test error, over y's training rows and then its test rows."""
    predictions = 1 / len(fold.train) + (fold.unseen * fold.kept[penalty]) @ fold.components
    to_errors = np.hstack([-predictions, np.eye(len(fold.test))])
    return to_errors.T @ to_errors


def _training_rows(fold: Fold, rows: slice) -> np.ndarray:
    """Some rows of each penalty's matrix of the training error."""
    weights = (1 - fold.kept) ** 2
    if fold.spare:  # all of the centred rows, less what each component takes away
        weights = weights - 1
    height, rank = rows.stop - rows.start, len(fold.components)
    left = np.multiply(weights[:, None, :], fold.components[:, rows].T, order="C")
    flat = left.reshape(_COUNT * height, rank) @ fold.components[:, : rows.stop]
    block = flat.reshape(_COUNT, height, rows.stop)
    if fold.spare:
        block -= 1 / len(fold.train)
        block[:, :, rows] += np.eye(height)
    return block


def _choose(fold: Fold, ys: Sequence[Factor], residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the penalties that cross-validation chooses, and whether rounding could not move them."""
    traces = fold.freedom if fold.spare else np.sum((1 - fold.kept) ** 2, axis=1)
    divisors = np.array([fold.validation_divisors(y.extra.channels) for y in ys])
    low, high = ((residuals + sign * _ROUNDING * traces) / divisors for sign in (-1, 1))
    possible = low <= high.min(axis=-1, keepdims=True) * EQUALLY_GOOD
    certain = high <= low.min(axis=-1, keepdims=True) * EQUALLY_GOOD
    chosen = possible.argmax(axis=-1)
    is_certain = np.take_along_axis(certain, chosen[..., None], axis=-1)[..., 0]
    return chosen, is_certain | (possible.sum(axis=-1) == 1)
