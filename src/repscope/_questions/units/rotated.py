"""The null of a rotation: how often does a random direction of y fit a unit as well as its partner does?

With c the unit's covariances with y's units and S their scatter matrix, a Gaussian direction q reaches r if
q'(cc' - r²S)q >= 0. That form has one positive eigenvalue, so Craig's (1991) integral gives the probability,
and no rotation is ever drawn. A rotation has as many columns as y has units, hence Bonferroni's bound.
"""

from dataclasses import dataclass, replace

import numpy as np

from repscope._questions.units.matrix import UnitColumns

MOST_AXES = 512  # of y's principal axes; the others are taken to have equal variance
_POWER_STEPS = 2
_COMMON_AXES = 32  # the most that units are taken to have in common
_COMMON_SHARES = (0.2, 0.5)  # of the rank, where that is fewer
_LEAST_OWN = 1e-6  # of a unit's variance
_NODES = 32  # of the integral
_BISECTIONS = 32
_LEAST_ROOT = 1e-16  # of the positive eigenvalue, over |c|²
_TOLERANCE = 1e-7  # of a correlation


@dataclass(frozen=True, eq=False)
class RotatedUnits:
    """The units of y under a random rotation.

    Attributes:
        axes: The leading principal axes.
        variances: The scatter along each, and last the mean of that along the other axes.
        counts: How many axes have each variance.
    """

    y: UnitColumns
    axes: np.ndarray
    variances: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, y: UnitColumns, generator: np.random.Generator, most_axes: int) -> "RotatedUnits":
        rank = _rank(y)
        basis = generator.standard_normal((y.count, min(rank, most_axes)))
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(y.scatter_times(basis)).Q
        variances, turn = np.linalg.eigh(basis.T @ y.scatter_times(basis))
        others = rank - len(variances)
        rest = (y.lengths @ y.lengths - variances.sum()) / others if others else 0.0
        return cls(
            y, basis @ turn, np.r_[variances, rest].clip(min=0), np.r_[np.ones(len(variances)), others]
        )

    def pvalues(self, correlations: np.ndarray) -> np.ndarray:
        """For units of x, from a row of each one's correlations with the units of y."""
        covariances = correlations * self.y.lengths
        total = np.sum(covariances**2, axis=1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
        leading = (covariances @ self.axes) ** 2 / total
        rest = (1 - leading.sum(axis=1)).clip(min=0) * (self.counts[-1] > 0)
        best = np.abs(correlations).max(axis=1, keepdims=True) - _TOLERANCE
        chance = _positive(np.c_[leading, rest], best.clip(min=0) ** 2 * self.variances / total, self.counts)
        return np.where(best[:, 0] > 0, np.minimum(1, self.y.count * chance), 1)


def rotations(y: UnitColumns, generator: np.random.Generator) -> list[RotatedUnits]:
    """A partner must beat them all: y at the scales that its units have, and with those scales undone.

    Scales change no correlation, yet a few large units would draw every random direction to themselves.
    In a narrow layer it matters how many axes the units have in common, so two numbers are tried.
    """
    numbers = sorted({int(np.clip(_rank(y) * share, 1, _COMMON_AXES)) for share in _COMMON_SHARES})
    rescaled = [_by_own_variance(y, number, generator) for number in numbers]
    return [RotatedUnits.of(each, generator, MOST_AXES) for each in (y, *rescaled)]


def _rank(y: UnitColumns) -> int:
    return min(y.count, y.values.shape[0] - 1)


def _by_own_variance(y: UnitColumns, most_axes: int, generator: np.random.Generator) -> UnitColumns:
    """With the same variance in each unit beyond the leading axes, as a rotation would give it.

    The axes are doubled step by step. Until a strong one is allowed for, a unit that it misses has so much
    more variance of its own than the others that it would pass for an axis.
    """
    y = replace(y, lengths=np.ones(y.count))
    for power in range(most_axes.bit_length() + 1):
        common = min(2**power, most_axes)
        found = RotatedUnits.of(y, generator, 2 * common)  # the spare axes make the leading ones exact
        squares, variances = found.axes[:, -common:] ** 2, found.variances[-common - 1 : -1]
        left = (1 - squares @ variances / y.lengths**2).clip(min=_LEAST_OWN)
        freedom = (1 - squares.sum(axis=1)).clip(min=_LEAST_OWN)
        y = replace(y, lengths=np.sqrt(freedom / left))
    return y


def _positive(squares: np.ndarray, diagonal: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each row, P(q'(cc' - D)q >= 0), from the squares of a unit vector c and D's diagonal."""
    low, high = np.full((len(squares), 1), _LEAST_ROOT), np.ones((len(squares), 1))
    for _ in range(_BISECTIONS):
        root = np.sqrt(low * high)
        is_low = np.sum(squares / (root + diagonal), axis=1, keepdims=True) > 1
        low, high = np.where(is_low, root, low), np.where(is_low, high, root)
    total = np.zeros(len(squares))
    for angle in (np.arange(_NODES) + 0.5) * np.pi / 2 / _NODES:
        factors = 1 + diagonal / (high * np.sin(angle) ** 2)
        # The matrix determinant lemma, less the factor of the positive eigenvalue.
        update = np.sum(squares / ((high + diagonal) * factors), axis=1).clip(min=np.finfo(float).tiny)
        total += np.exp(-(np.log(factors) @ counts + np.log(update)) / 2)
    return total / _NODES
