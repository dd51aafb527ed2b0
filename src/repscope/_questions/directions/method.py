"""Finding directions on half of the rows, and confirming them on the other half."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from repscope._questions.common.held_out import Portion
from repscope._questions.common.ridge import PrincipalAxes

READABLE = 0.25  # the R² from the other side that an own direction must be shown to stay under
MOST_OWN, MOST_CHANGED = 40, 10  # candidates of each side
ROWS_PER_DIRECTION = 3  # of those held out
_LEAST_CHANGE = 1e-6  # of a share; a smaller one is rounding
_ROUNDING = 1e-10  # of a pattern's length


class Patterns(NamedTuple):
    """Directions as their values on all rows, one to a column, as read from each of two sides."""

    first: np.ndarray
    second: np.ndarray
    at_least: bool = False  # whether the search ended at its limit, and not at a failure

    def take(self, chosen: np.ndarray | slice, at_least: bool) -> "Patterns":
        return Patterns(self.first[:, chosen], self.second[:, chosen], at_least)


class Halved(NamedTuple):
    """One layer: all its rows less the mean of those to fit, and the principal axes of those."""

    values: np.ndarray
    axes: PrincipalAxes


def shared(x: Halved, y: Halved, test: Portion, alpha: float) -> Patterns:
    """The components of ridge CCA that raise the rank of the held-out covariance."""
    penalties = [np.mean(side.axes.sizes**2) for side in (x, y)]
    gain_x, gain_y = (
        1 / np.sqrt(side.axes.sizes**2 + each) for side, each in zip((x, y), penalties, strict=True)
    )
    covariance = (x.axes.left * (x.axes.sizes * gain_x)).T @ (y.axes.left * (y.axes.sizes * gain_y))
    pairs, most = PrincipalAxes.of(covariance), test.n // ROWS_PER_DIRECTION + 1
    candidates = Patterns(
        x.values @ (x.axes.right @ (gain_x[:, None] * pairs.left[:, :most])),
        y.values @ (y.axes.right @ (gain_y[:, None] * pairs.right[:, :most])),
    )
    count, at_least = confirmed_rank(candidates.first[test.rows], candidates.second[test.rows], test, alpha)
    return candidates.take(slice(count), at_least)


def confirmed_rank(first: np.ndarray, second: np.ndarray, test: Portion, alpha: float) -> tuple[int, bool]:
    """How many leading pivots of the covariance are positive, and whether the rows ran out before one failed.

    Pivot j is 0 if the rank is j, however much of the earlier directions leaks into column j. It is the
    covariance of what the columns keep once each is uncorrelated with the other side's earlier ones.
    """
    a, b = (np.ascontiguousarray(centred(each).T) for each in (first, second))
    pivots = np.empty(len(a))
    for j in range(len(a)):
        before = np.linalg.norm(a[j]) * np.linalg.norm(b[j])
        a[j] -= (b[:j] @ a[j] / pivots[:j]) @ a[:j]
        b[j] -= (a[:j] @ b[j] / pivots[:j]) @ b[:j]
        products = a[j] * b[j]
        pivots[j] = products.sum()
        if pivots[j] <= _ROUNDING * before or not products.var() > 0:
            return j, False
        if ROWS_PER_DIRECTION * (j + 1) > test.worth(products):
            return j, True
        if test.pvalue(products, fitted=2 * j) > alpha:
            return j, False
    return len(a), False


def own(
    side: Halved, other: Halved, fit: Portion, test: Portion, alpha: float, generator: np.random.Generator
) -> Patterns:
    """Directions on which two halves of a side's columns agree, and which the other side cannot read."""
    targets = side.axes.left * side.axes.sizes
    penalty = other.axes.best_penalty(targets, fit.clusters, generator)
    residuals = other.axes.left_out(targets, penalty, fit.clusters)
    rank = targets.shape[1]
    axes = eigh(residuals.T @ residuals, subset_by_index=(max(0, rank - MOST_OWN), rank - 1))[1][:, ::-1]

    targets = targets @ axes
    errors = other.axes.errors(targets, fit.clusters)
    is_unread = errors.min(axis=0) > (1 - READABLE) * np.sum(targets**2, axis=0)
    back = other.axes.weights(targets, other.axes.penalties[errors.argmin(axis=0)])[:, is_unread]
    weights = side.axes.right @ axes[:, is_unread]
    candidates = Patterns(side.values @ weights, other.values @ back)

    held = side.values[test.rows]
    in_half = generator.permutation(len(weights))[:, None] % 2 == 0
    real, at_least = confirmed_rank(held @ (weights * in_half), held @ (weights * ~in_half), test, alpha)
    is_own = _highest_correlation(candidates, test, alpha) < np.sqrt(READABLE)
    count = int(np.cumprod(is_own[:real]).sum())
    return candidates.take(slice(count), count == MOST_OWN or (at_least and count == real))


def changed(
    x: np.ndarray, y: np.ndarray, common: Patterns, fit: Portion, test: Portion, alpha: float
) -> tuple[Patterns, Patterns]:
    """The shared directions whose share of the variance is larger in y, and those where it is smaller.

    Components of like correlation are arbitrary, so they are first turned to where the shares differ most.
    """
    u, v = (each / each[fit.rows].std(axis=0) for each in common[:2])
    changes, turn = np.linalg.eigh(
        _share_form(y[fit.rows], v[fit.rows]) - _share_form(x[fit.rows], u[fit.rows])
    )
    rising, falling = (
        np.flatnonzero(changes > 0)[::-1][:MOST_CHANGED],
        np.flatnonzero(changes < 0)[:MOST_CHANGED],
    )
    chosen = np.r_[rising, falling]
    candidates = Patterns(u @ turn[:, chosen], v @ turn[:, chosen])

    share_x, terms_x = shares(x[test.rows], candidates.first[test.rows])
    share_y, terms_y = shares(y[test.rows], candidates.second[test.rows])
    margin = test.margin(terms_y - terms_x, alpha / 2 / max(1, len(chosen))).clip(min=_LEAST_CHANGE)
    # A weakly shared direction can borrow the variance of one that a side has alone.
    is_readable = correlations(candidates, test)[0] >= np.sqrt(READABLE)

    def beyond_margin(gaps: np.ndarray) -> Patterns:
        order = np.argsort(-gaps)
        passed = order[((gaps > margin) & is_readable)[order]]
        return candidates.take(passed, len(passed) >= MOST_CHANGED)

    return beyond_margin(share_y - share_x), beyond_margin(share_x - share_y)


def _share_form(values: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    loadings = values.T @ patterns
    return loadings.T @ loadings / np.sum(values**2)


def shares(values: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of a layer's variance that each pattern explains, and each row's influence on that."""
    values, patterns = unit_length(centred(values), axis=None), unit_length(centred(patterns))
    loadings = values.T @ patterns
    share = np.sum(loadings**2, axis=0)
    lengths = np.sum(values**2, axis=1, keepdims=True)
    return share, 2 * patterns * (values @ loadings) - share * (patterns**2 + lengths)


def correlations(patterns: Patterns, test: Portion) -> tuple[np.ndarray, np.ndarray]:
    """Of the two readings of each direction on held-out rows, and each row's influence on that."""
    a, b = (unit_length(centred(each[test.rows])) for each in patterns[:2])
    r = np.sum(a * b, axis=0)
    return r, a * b - r * (a**2 + b**2) / 2


def _highest_correlation(patterns: Patterns, test: Portion, alpha: float) -> np.ndarray:
    r, terms = correlations(patterns, test)
    r = r.clip(_ROUNDING - 1, 1 - _ROUNDING)
    return np.tanh(np.arctanh(r) + test.margin(terms, alpha) / (1 - r**2))


def centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=0)


def unit_length(values: np.ndarray, axis: int | None = 0) -> np.ndarray:
    """Zeros stay zeros."""
    lengths = np.linalg.norm(values, axis=axis)
    return values / np.where(lengths > 0, lengths, 1)
