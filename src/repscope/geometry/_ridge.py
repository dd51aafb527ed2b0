"""Ridge regression on the leading principal components of some training rows, at every rank at once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from repscope._base import UndefinedError
from repscope.geometry._cloud import Cloud

# From the eigenvalues, the covariances with the targets and the number of rows, the penalties of each rank.
Chooser = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
_PENALTIES_PER_DECADE = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class RidgePath:
    """The fits of all ranks.

    Attributes:
        mean, axes, values: The training rows' mean, principal axes, and sum of squares along each.
        covariances: The (axes, targets) sums of products with the targets.
        intercepts: The targets' training means.
        penalties: For each rank from 1, one for all targets or one for each.
    """

    mean: np.ndarray
    axes: np.ndarray
    values: np.ndarray
    covariances: np.ndarray
    intercepts: np.ndarray
    penalties: np.ndarray

    @classmethod
    def fit(
        cls, layer: Cloud, train: np.ndarray, targets: Callable[[np.ndarray], np.ndarray], choose: Chooser
    ) -> "RidgePath":
        """`targets` gives those of some rows, so that the indicators of many classes are never all held."""
        n, count = len(train), targets(train[:1]).shape[1]
        total, totals, products = np.zeros(layer.d), np.zeros(count), np.zeros((count, layer.d))
        for place, block in layer.blocks(train):
            wanted = targets(train[place])
            total += block.sum(axis=0)
            totals += wanted.sum(axis=0)
            products += wanted.T @ block
        mean = total / n
        values, axes = np.linalg.eigh(layer.scatter(train) - n * np.outer(mean, mean))
        full = min(n - 1, int(np.sum(values > 1e-14 * max(values[-1], n * (mean @ mean)))))
        if full == 0:
            raise UndefinedError(
                f"{layer.what} is the same in all the training rows, so no probe can be fitted."
            )
        values, axes = values[::-1][:full], axes[:, ::-1][:, :full]
        covariances = axes.T @ (products - np.outer(totals, mean)).T
        return cls(
            mean=mean,
            axes=axes,
            values=values,
            covariances=covariances,
            intercepts=totals / n,
            penalties=choose(values, covariances, n),
        )

    @property
    def rank(self) -> int:
        return len(self.values)

    def usual_ranks(self) -> np.ndarray:
        """1 to 32, then ever wider steps up to the full rank."""
        steps = np.geomspace(32, max(32, self.rank), 2 + int(4 * math.log2(max(1, self.rank / 32)))).round()
        return np.unique(np.minimum(self.rank, [*range(1, 33), *steps.astype(int)]))

    def predictions(self, block: np.ndarray, ranks: np.ndarray) -> Iterator[np.ndarray]:
        """The (rows, targets) predictions for a block of the layer, at each rank in turn."""
        components = (block - self.mean) @ self.axes
        for rank in np.minimum(ranks, self.rank):
            weights = self.covariances[:rank] / (self.values[:rank, None] + self.penalties[rank - 1])
            yield components[:, :rank] @ weights + self.intercepts


def by_cross_validation(values: np.ndarray, covariances: np.ndarray, n: int, scatter: float) -> np.ndarray:
    """One penalty for all targets, whose centred sum of squares is `scatter`, by generalised CV."""
    # Never far under the least eigenvalue, where an interpolating fit makes the criterion 0/0.
    grid = np.geomspace(values[-1] / 100, values[0], 40)
    kept = values / (values + grid[:, None])
    explained = np.cumsum((2 * kept - kept**2) * (covariances**2).sum(axis=1) / values, axis=1)
    residual = (scatter - explained).clip(min=0)
    return grid[np.argmin(residual / (n - 1 - np.cumsum(kept, axis=1)) ** 2, axis=0)]


def by_likelihood(values: np.ndarray, covariances: np.ndarray, n: int) -> np.ndarray:
    """A penalty for each target of variance 1, by marginal likelihood.

    Generalised cross-validation of a single target often interpolates noise once the rank nears the rows.
    """
    least, most = values[-1] * 1e-6, values[0] * 1e4
    explained = covariances**2 / values[:, None]
    best, chosen = np.full(explained.shape, np.inf), np.empty(explained.shape)
    for penalty in np.geomspace(least, most, round(_PENALTIES_PER_DECADE * math.log10(most / least))):
        residual = n - np.cumsum(explained * (values / (values + penalty))[:, None], axis=0)
        residual = residual.clip(min=n * np.finfo(float).eps)
        deviance = (n - 1) * np.log(residual) + np.cumsum(np.log1p(values / penalty))[:, None]
        chosen[deviance < best] = penalty
        best = np.minimum(best, deviance)
    return chosen
