"""Ridge regression in the principal axes of the predictors, with its errors on rows that are left out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from repscope._compute.pool import spans

_ROUNDING = 1e-12  # of the largest eigenvalue of a Gram matrix
_PENALTIES = np.logspace(-6, 3, 19)  # times the mean eigenvalue
_MOST_TARGETS = 64  # more are mixed at random into this many, to choose a penalty for them all
_LARGEST_CLUSTER = 256  # rows that are left out at once


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    """The decomposition `(left * sizes) @ right.T` of centred rows, without the sizes that are rounding."""

    left: np.ndarray
    sizes: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, centred: np.ndarray) -> "PrincipalAxes":
        """By the smaller Gram matrix, which is quicker than an SVD. A ridge hides what that loses."""
        is_wide = centred.shape[0] < centred.shape[1]
        tall = centred.T if is_wide else centred
        squares, short = np.linalg.eigh(tall.T @ tall)
        kept = np.flatnonzero(squares > _ROUNDING * squares[-1])[::-1]
        sizes, short = np.sqrt(squares[kept]), short[:, kept]
        long = tall @ (short / sizes)
        return cls(short, sizes, long) if is_wide else cls(long, sizes, short)

    @property
    def penalties(self) -> np.ndarray:
        """Those to choose from."""
        return _PENALTIES * np.mean(self.sizes**2)

    def shrinkage(self, penalty: float | np.ndarray) -> np.ndarray:
        """The share of each axis that a fit keeps, as a column for each penalty."""
        squares = self.sizes[:, None] ** 2
        return squares / (squares + penalty)

    def weights(self, targets: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
        """Those of centred targets, under one penalty or one for each."""
        return self.right @ (self.shrinkage(penalty) / self.sizes[:, None] * (self.left.T @ targets))

    def left_out(self, targets: np.ndarray, penalty: float, clusters: np.ndarray) -> np.ndarray:
        """The residuals of centred targets, each from a fit and intercept without the row's cluster."""
        damped = self.left * np.sqrt(self.shrinkage(penalty).T)
        residuals = targets - damped @ (damped.T @ targets)
        for members in _by_size(clusters):
            rows = damped[members]
            leverage = rows @ rows.mT + 1 / len(targets)
            residuals[members] = np.linalg.inv(np.eye(members.shape[1]) - leverage) @ residuals[members]
        return residuals

    def errors(self, targets: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """The sums of squares of `left_out`, as (penalties, targets)."""
        return np.array(
            [np.sum(self.left_out(targets, each, clusters) ** 2, axis=0) for each in self.penalties]
        )

    def best_penalty(
        self, targets: np.ndarray, clusters: np.ndarray, generator: np.random.Generator
    ) -> float:
        if targets.shape[1] > _MOST_TARGETS:
            targets = targets @ generator.standard_normal((targets.shape[1], _MOST_TARGETS))
        return float(self.penalties[self.errors(targets, clusters).sum(axis=1).argmin()])


def _by_size(clusters: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of the clusters of each size, one cluster to a line. Large clusters come in pieces."""
    sizes = np.bincount(clusters)[clusters]
    order = np.lexsort((clusters, sizes))
    for size in np.unique(sizes).tolist():
        members = order[sizes[order] == size].reshape(-1, size)
        yield from (members[:, piece] for piece in spans(size, _LARGEST_CLUSTER))
