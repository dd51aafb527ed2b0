"""How well y is predicted from x."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from repscope._compute.pool import parallel_map
from repscope._data.layer import Layer
from repscope._errors import InputError, whole_number
from repscope.metrics._base import EUCLIDEAN, Engine, Footprint, Workload
from repscope.metrics._subspace import Factor, Factored, unit_shape

PENALTIES = np.logspace(-6, 6, 25)  # times the mean variance of the training fold's components


class _Fold(NamedTuple):
    """Ridge regression on one training fold, for any targets and every penalty."""

    train: np.ndarray
    test: np.ndarray
    components: np.ndarray  # (rank, training rows), orthonormal
    unseen: np.ndarray  # (test rows, rank): the test rows in those components, over the singular values
    kept: np.ndarray  # (penalties, rank): the share of each component that a penalty lets through


def _fit(points: np.ndarray, held_out: np.ndarray) -> _Fold:
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    mean = points[train].mean(axis=0)
    left, values, right = np.linalg.svd(points[train] - mean, full_matrices=False)
    rank = min(len(train) - 1, int(np.sum(values > 1e-10)))  # the points have norm 1
    left, values, right = left[:, :rank], values[:rank], right[:rank]
    penalties = PENALTIES[:, None] * np.sum(values**2) / max(1, rank)
    unseen = (points[test] - mean) @ right.T / values
    return _Fold(train, test, np.ascontiguousarray(left.T), unseen, values**2 / (values**2 + penalties))


def _error(fold: _Fold, targets: np.ndarray) -> np.ndarray:
    """The squared test error for each of a stack of targets, at the penalty that its training rows choose."""
    train, freedom = targets[:, fold.train], len(fold.train) - 1
    mean = train.mean(axis=1, keepdims=True)
    train -= mean
    loadings = fold.components @ train
    energy = np.einsum("kij,kij->ki", loadings, loadings)
    residual = ((1 - fold.kept) ** 2 @ energy[..., None])[..., 0]
    if len(fold.components) < freedom:
        residual += (np.einsum("kij,kij->k", train, train) - energy.sum(axis=1)).clip(min=0)[:, None]
    validation = residual / (freedom - fold.kept.sum(axis=1)) ** 2  # generalised cross-validation
    chosen = np.argmax(validation <= validation.min(axis=1, keepdims=True) * (1 + 1e-9), axis=1)
    errors = targets[:, fold.test] - mean - fold.unseen @ (fold.kept[chosen][..., None] * loadings)
    return np.einsum("kij,kij->k", errors, errors)


@dataclass(frozen=True)
class Predictivity(Factored):
    """The cross-validated R² of ridge regression from x to y, pooled over y's columns (Schrimpf et al. 2018).

    Args:
        folds: The number of folds. They keep groups whole, and a time series in stretches.
    """

    folds: int = 5

    name = "predictivity"
    symmetric = False
    invariant_to = EUCLIDEAN
    use = "Does x (a model) hold what is needed to predict y (a brain)?"

    def __post_init__(self) -> None:
        whole_number("The folds of predictivity", self.folds, least=2)

    def engine(self, workload: Workload) -> Engine:
        if workload.n < self.folds:
            raise InputError(
                f"predictivity has {self.folds} folds but {workload.n} rows. Use fewer, as in folds=2."
            )
        return self

    def prepare(self, layer: Layer) -> Factor:
        points = unit_shape(layer)
        if layer.side == "y":  # only predicted, so nothing is fitted
            return Factor(points)
        assert layer.folds is not None
        folds = layer.folds(self.folds)
        if (training := layer.n - np.bincount(folds).max()) < 2:
            raise InputError(
                f"A fold of predictivity leaves {training} rows to train on. Use more rows or groups."
            )
        held_out = [folds == fold for fold in np.unique(folds)]
        return Factor(points, parallel_map(partial(_fit, points), held_out, small=points.size < 2**14))

    def score_rows(self, x: Factor, y: Factor, permuted: np.ndarray) -> np.ndarray:
        errors = [_error(fold, permuted) for fold in x.extra]
        return 1 - np.sum(errors, axis=0)  # y's total sum of squares is 1

    def footprint(self, n: int, width: int) -> Footprint:
        return Footprint(held=8 * n * min(n, width) * (self.folds + 1), working=64 * n * width)
