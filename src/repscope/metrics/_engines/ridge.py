"""Ridge regression on one fold, for a stack of targets of shape (draws, n, channels)."""

from typing import NamedTuple

import numpy as np

PENALTIES = np.logspace(-6, 6, 25)  # times the mean variance of the training fold's components
EQUALLY_GOOD = 1 + 1e-9  # of the penalties within this factor of the best, the smallest is taken
_RISK = 0.01  # of the upper bound on a training error
_AMPLE_FREEDOM = 20  # errors that have so many degrees of freedom are compared as they are
_NULL_VALUE = 1e-10  # a singular value of points that have norm 1
_FLAT = 1e-10  # of a channel of length 1: deviations under this are rounding


class Fold(NamedTuple):
    """All that x decides, for any targets and every penalty."""

    train: np.ndarray
    test: np.ndarray
    components: np.ndarray  # (rank, training rows), orthonormal
    unseen: np.ndarray  # (test rows, rank): the test rows in those components, over the singular values
    kept: np.ndarray  # (penalties, rank): the share of each component that a penalty lets through

    @property
    def freedom(self) -> int:
        return len(self.train) - 1

    @property
    def spare(self) -> int:
        """The directions among the centred training rows that x does not reach."""
        return self.freedom - len(self.components)

    def validation_divisors(self, channels: float) -> np.ndarray:
        """What generalised cross-validation divides each penalty's squared training error by.

        If x has about as many columns as there are training rows, a small penalty leaves an error with so few
        degrees of freedom that chance can make it the least. Such an error counts at its upper bound.
        """
        from scipy.special import chdtri

        squares = (1 - self.kept) ** 2
        left = (squares.sum(axis=1) + self.spare) ** 2 / (np.sum(squares**2, axis=1) + self.spare)
        left = np.minimum(channels * left, _AMPLE_FREEDOM)
        lucky = chdtri(left, 1 - _RISK) / left
        return (self.freedom - self.kept.sum(axis=1)) ** 2 * lucky


class Targets(NamedTuple):
    """Targets less their training means, as one fold sees them."""

    held_out: np.ndarray  # (draws, test rows, channels)
    loadings: np.ndarray  # (draws, rank, channels): the training rows in the fold's components
    squares: np.ndarray  # (draws, channels): of the training rows


def fit(points: np.ndarray, held_out: np.ndarray) -> Fold:
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    mean = points[train].mean(axis=0)
    left, values, right = np.linalg.svd(points[train] - mean, full_matrices=False)
    rank = min(len(train) - 1, int(np.sum(values > _NULL_VALUE)))
    left, values, right = left[:, :rank], values[:rank], right[:rank]
    penalties = PENALTIES[:, None] * np.sum(values**2) / max(1, rank)
    return Fold(
        train=train,
        test=test,
        components=np.ascontiguousarray(left.T),
        unseen=(points[test] - mean) @ right.T / values,
        kept=values**2 / (values**2 + penalties),
    )


def split(fold: Fold, stack: np.ndarray) -> Targets:
    train = stack.take(fold.train, axis=1)
    mean = train.mean(axis=1, keepdims=True)
    train -= mean
    return Targets(stack.take(fold.test, axis=1) - mean, fold.components @ train, _column_squares(train))


def effective_channels(targets: np.ndarray) -> float:
    """The participation ratio of centred targets of norm 1. No order of their rows changes it."""
    return float(1 / np.sum((targets.T @ targets) ** 2))


def shared_penalty(fold: Fold, targets: Targets, channels: float) -> np.ndarray:
    """The place of one penalty for all channels, by generalised cross-validation. Shape (draws, 1)."""
    energy = np.einsum("kij,kij->ki", targets.loadings, targets.loadings)[..., None]
    residual = (1 - fold.kept) ** 2 @ energy + _unreached(fold, energy, targets.squares.sum(1, keepdims=True))
    return _best(residual / fold.validation_divisors(channels)[:, None])


def own_penalties(fold: Fold, targets: Targets) -> np.ndarray:
    """The place of each channel's penalty, by marginal likelihood (Wahba 1985). Shape (draws, channels)."""
    energy, removed = targets.loadings**2, 1 - fold.kept
    misfit = removed @ energy + _unreached(fold, energy, targets.squares)
    return _best(misfit / np.exp(np.log(removed).sum(axis=1, keepdims=True) / fold.freedom))


def errors(fold: Fold, targets: Targets, chosen: np.ndarray) -> np.ndarray:
    """Each channel's squared error on the test rows."""
    return _column_squares(targets.held_out - _predict(fold, targets, chosen))


def pooled_error(fold: Fold, stack: np.ndarray, channels: float) -> np.ndarray:
    """The squared test error of all channels together, at the penalty that they share."""
    targets = split(fold, stack)
    return errors(fold, targets, shared_penalty(fold, targets, channels)).sum(axis=1)


def correlations(fold: Fold, targets: Targets, chosen: np.ndarray) -> np.ndarray:
    """Each channel's Pearson r with its prediction on the test rows, or 0 if either is constant there."""
    predicted = _predict(fold, targets, chosen)
    predicted -= predicted.mean(axis=1, keepdims=True)
    actual = targets.held_out - targets.held_out.mean(axis=1, keepdims=True)
    spread, actual_spread = np.sqrt(_column_squares(predicted)), np.sqrt(_column_squares(actual))
    shrinkage = fold.kept.max(axis=1, initial=0)[chosen]
    defined = (spread > _FLAT * shrinkage) & (actual_spread > _FLAT)
    products = np.einsum("kij,kij->kj", predicted, actual)
    return np.divide(products, spread * actual_spread, out=np.zeros_like(products), where=defined)


def is_flat(rows: np.ndarray) -> np.ndarray:
    """For some rows of channels of length 1: which channels have no correlation on them."""
    return np.linalg.norm(rows - rows.mean(axis=0), axis=0) <= _FLAT


def _column_squares(stack: np.ndarray) -> np.ndarray:
    return np.einsum("kij,kij->kj", stack, stack)


def _unreached(fold: Fold, energy: np.ndarray, squares: np.ndarray) -> np.ndarray | float:
    """The squares of the training rows that lie outside the components."""
    return (squares - energy.sum(axis=1)).clip(min=0)[:, None] if fold.spare else 0.0


def _best(losses: np.ndarray) -> np.ndarray:
    return np.argmax(losses <= losses.min(axis=1, keepdims=True) * EQUALLY_GOOD, axis=1)


def _predict(fold: Fold, targets: Targets, chosen: np.ndarray) -> np.ndarray:
    return fold.unseen @ (fold.kept[chosen].mT * targets.loadings)
