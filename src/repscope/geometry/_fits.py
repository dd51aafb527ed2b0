"""For each group of symmetries: fit the map from estimate to truth on one half, and score it on the other."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

Split = tuple[np.ndarray, np.ndarray]  # training rows, held-out rows
Blocks = list[np.ndarray]


class Scored(NamedTuple):
    score: float
    scores: np.ndarray  # one per true factor, or block
    matches: np.ndarray | None = None
    table: np.ndarray | None = None


# Each function below prepares the estimate once, and returns what scores it against any truth.
Scorer = Callable[[Split], Scored]


def correlations(estimate: Split) -> Scorer:
    """Match columns one to one, and fix their signs, on the training half."""
    train, test = map(unit_columns, estimate)

    def score(truth: Split) -> Scored:
        seen, table = unit_columns(truth[0]).T @ train, (unit_columns(truth[1]).T @ test).clip(-1, 1)
        return _matched(np.abs(seen), np.sign(seen) * table, np.abs(table))

    return score


def rotation(estimate: Split) -> Scorer:
    """Procrustes, with no change of scale."""
    train, test = (half - estimate[0].mean(axis=0) for half in estimate)

    def score(truth: Split) -> Scored:
        mean = truth[0].mean(axis=0)
        left, _, right = np.linalg.svd(train.T @ (truth[0] - mean))
        errors, totals = _errors(test @ (left @ right) + mean, truth[1])
        return Scored(float(_explained(errors.sum(), totals.sum())), _explained(errors, totals))

    return score


def regression(estimate: Split, intercept: bool) -> Scorer:
    predict = _least_squares(estimate, intercept)

    def score(truth: Split) -> Scored:
        scores = _explained(*_errors(predict(truth[0])[1], truth[1]))
        return Scored(float(scores.mean()), scores)

    return score


def block_regression(estimate: Split, own: Blocks, true: Blocks) -> Scorer:
    """An affine map for each pair of blocks, which are then matched one to one."""
    predictors = [_least_squares((estimate[0][:, part], estimate[1][:, part]), True, True) for part in own]

    def score(truth: Split) -> Scored:
        tables = np.empty((2, len(true), len(own)))
        for column, predict in enumerate(predictors):
            for side, predicted in enumerate(predict(truth[0])):
                scores = _explained(*_errors(predicted, truth[side]))
                tables[side, :, column] = [scores[part].mean() for part in true]
        return _matched(tables[0], tables[1], tables[1])

    return score


class Symmetries(NamedTuple):
    up_to: str
    score: str
    fit: Callable[..., Scorer]
    keeps_axes: bool  # if not, a rotation is one of the group's own symmetries
    on_ranks: bool = False


GROUPS = {
    "permutation": Symmetries("order, sign and scale", "MCC", correlations, True),
    "monotone": Symmetries("order and monotone maps", "Spearman MCC", correlations, True, True),
    "orthogonal": Symmetries("a rotation", "R²", rotation, False),
    "linear": Symmetries("a linear map", "R²", partial(regression, intercept=False), False),
    "affine": Symmetries("an affine map", "R²", partial(regression, intercept=True), False),
    "blocks": Symmetries("affine maps inside blocks", "matched R²", block_regression, True),
}


def _matched(seen: np.ndarray, held_out: np.ndarray, table: np.ndarray) -> Scored:
    """The best assignment by `seen`, scored by `held_out`. What is left unmatched scores 0."""
    rows, columns = linear_sum_assignment(seen, maximize=True)
    scores, matches = np.zeros(len(seen)), np.full(len(seen), -1)
    scores[rows], matches[rows] = held_out[rows, columns], columns
    return Scored(float(scores.mean()), scores, matches, table)


def unit_columns(matrix: np.ndarray) -> np.ndarray:
    centred = matrix - matrix[0]  # so that a constant column is exactly 0, and correlates with nothing
    centred -= centred.mean(axis=0)
    return centred / _lengths(centred)


def _lengths(matrix: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    return np.where(lengths > 0, lengths, np.inf)


def _least_squares(
    estimate: Split, intercept: bool, in_sample: bool = False
) -> Callable[[np.ndarray], Split]:
    """From training targets to the predictions for both halves; for the first only if `in_sample`."""
    train, test = estimate
    if intercept:
        train, test = train - train[0], test - train[0]
        train, test = train - train.mean(axis=0), test - train.mean(axis=0)
    lengths = _lengths(train)
    inverse = np.linalg.pinv(train / lengths, rtol=max(train.shape) * 2.0**-50) / lengths[:, None]

    def predict(targets: np.ndarray) -> Split:
        mean = targets.mean(axis=0) if intercept else 0.0
        weights = inverse @ (targets - mean)
        return train[: None if in_sample else 0] @ weights + mean, test @ weights + mean

    return predict


def _errors(predicted: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    missed, centred = predicted - truth, truth - truth.mean(axis=0)
    return np.einsum("ij,ij->j", missed, missed), np.einsum("ij,ij->j", centred, centred)


def _explained(errors: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """R², unclipped. A shifted window in which a factor happens to be constant has nothing to explain."""
    return np.where(totals > 0, 1 - errors / np.where(totals > 0, totals, 1), 0.0)
