"""The mean of subjects' scores, or their slope on a covariate, where subjects may differ in noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_LEAST_VARIANCE = 1e-12  # of the sum of squares: with less, the scores are the same but for rounding


@dataclass(frozen=True, eq=False)
class Line:
    """A least-squares estimate with its HC2 variance. For two classes, that is Welch's.

    Attributes:
        basis: Orthonormal columns that span the fit.
        weights: Their product with the scores is the estimate.
        shares: Their product with the squared residuals is its variance.
    """

    basis: np.ndarray
    weights: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray) -> Self:
        """For the coefficient of the last column."""
        basis, weights = np.linalg.qr(columns)[0], np.linalg.pinv(columns)[-1]
        return cls(basis, weights, weights**2 / (1 - np.vecdot(basis, basis)))

    @classmethod
    def mean(cls, count: int) -> Self:
        return cls.of(np.ones((count, 1)))

    @classmethod
    def slope(cls, values: np.ndarray) -> Self:
        return cls.of(np.column_stack([np.ones(len(values)), values - values.mean()]))

    def variance(self, scores: np.ndarray) -> np.ndarray:
        """The last axis counts the subjects."""
        return (scores - scores @ self.basis @ self.basis.T) ** 2 @ self.shares

    def freedom(self) -> float:
        """The degrees of freedom of `variance`, by Bell and McCaffrey (2002)."""
        rest = np.eye(len(self.basis)) - self.basis @ self.basis.T
        form = rest * self.shares @ rest
        return float(form.trace() ** 2 / np.sum(form**2))

    def flipped(self, scores: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """The t statistic of each column of (subjects, columns), under each row of signs."""
        estimates, squares = (signs * self.weights) @ scores, self.shares @ scores**2
        fits = [(signs * column) @ scores for column in self.basis.T]
        variances = np.tile(squares, (len(signs), 1))
        for column, fit in zip(self.shares * self.basis.T, fits, strict=True):
            fitted = sum(overlap * other for overlap, other in zip(column @ self.basis, fits, strict=True))
            variances += fit * (fitted - 2 * (signs * column) @ scores)
        floor = np.maximum(_LEAST_VARIANCE * squares, np.finfo(float).tiny)
        return estimates / np.sqrt(np.maximum(variances, floor))
