"""How many principal components a linear probe needs."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._data import as_features
from repscope._errors import InputError, UndefinedError, whole_number
from repscope.geometry._classes import Classes
from repscope.geometry._cloud import Cloud, one_or_all
from repscope.geometry._result import Result
from repscope.geometry._sampling import group_codes, held_out_mask, split_rows
from repscope.inference.streams import Streams

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class ProbeCurve(Result):
    """The held-out error of a ridge classifier on the first r principal components.

    Attributes:
        ranks: Each r.
        errors: The share of held-out rows that are misclassified, for each r.
        chance: The held-out error of always naming the commonest training class.
        standard_errors: The binomial standard error of each error.
        sufficient_rank: The least r within one standard error of the lowest error, or None if no r
            is three standard errors under chance.
        n_train, n_test: The rows on each side.
    """

    ranks: np.ndarray
    errors: np.ndarray
    chance: float
    standard_errors: np.ndarray
    sufficient_rank: int | None
    n_train: int
    n_test: int

    @property
    def verdict(self) -> str:
        against = f"{self.chance:.1%} for the commonest class"
        if self.sufficient_rank is None:
            return (
                f"No rank clearly beats guessing: held-out error {self.errors.min():.1%} at best, {against}."
            )
        error = self.errors[self.ranks == self.sufficient_rank][0]
        return f"Rank {self.sufficient_rank} is enough: held-out error {error:.1%}, against {against}."

    def plot(self) -> "Figure":
        """The error at each rank, beside chance."""
        from repscope._plots.geometry import plot_probe

        return plot_probe(self)


def probe_curve(
    x: Any, labels: Any, *, ranks: Any = None, held_out: Any = None, groups: Any = None, rng: Any = 0
) -> Any:
    """Probe error by rank: a `ProbeCurve`, or a dict of them for several layers.

    The mean, the components, the classifier and its penalty all come from the training rows alone.

    Args:
        x: An (n, d) array, a Euclidean `RDM` or a `Kernel`; a list or dict of them, or `Features`.
        labels: One class per row.
        ranks: The ranks to try. By default 1 to 32, then ever wider steps up to the full rank.
        held_out: True for each row to test on. By default a random half of each class.
        groups: One label per row, to keep each group on one side of the default split.
        rng: An int, a Generator, or None.
    """
    features = as_features(x, "x")
    classes = Classes.read(labels, features)
    if held_out is not None and groups is not None:
        raise InputError("held_out and groups both say how to split the rows. Pass only one of them.")
    if held_out is None:
        test = split_rows(classes.codes, group_codes(groups, features), Streams.of(rng))
    else:
        test = held_out_mask(held_out, features.n)
    if ranks is not None:
        if np.ndim(ranks) != 1 or not len(ranks):
            raise InputError(f"ranks is {ranks!r}, but must be a list of ranks, such as [1, 2, 4, 8].")
        ranks = np.unique([whole_number("A rank", rank) for rank in ranks])
    return one_or_all(features, lambda layer: measure_probe(layer, classes, test, ranks))


def measure_probe(
    layer: Cloud, classes: Classes, held_out: np.ndarray, ranks: np.ndarray | None = None
) -> ProbeCurve:
    layer, codes, notes = layer.narrowed(), classes.codes, []
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    counts = np.bincount(codes[train], minlength=len(classes.names))
    if (absent := int(np.sum(counts == 0))) > 0:
        notes.append(
            f"{absent} of the {len(counts)} classes have no training row, so no probe can name them."
        )
    shares, sums = counts / len(train), np.zeros((len(counts), layer.d))
    for place, block in layer.blocks(train):
        sums += (codes[train[place]] == np.arange(len(counts))[:, None]) @ block
    mean = sums.sum(axis=0) / len(train)
    values, axes = np.linalg.eigh(layer.scatter(train) - len(train) * np.outer(mean, mean))
    full = min(len(train) - 1, int(np.sum(values > 1e-14 * max(values[-1], len(train) * (mean @ mean)))))
    if full == 0:
        raise UndefinedError(f"{layer.what} is the same in all the training rows, so no probe can be fitted.")
    values, axes = values[::-1][:full], axes[:, ::-1][:, :full]
    if ranks is None:
        steps = np.geomspace(32, max(32, full), 2 + int(4 * math.log2(max(1, full / 32)))).round()
        ranks = np.unique(np.minimum(full, [*range(1, 33), *steps.astype(int)]))
    elif ranks[-1] > full:
        notes.append(f"The training rows have rank {full}, so every higher rank gives the same probe.")

    covariances = axes.T @ (sums - np.outer(counts, mean)).T
    penalties = _penalties(values, covariances, counts)
    mistakes = np.zeros(len(ranks))
    for place, block in layer.blocks(test):
        components = (block - mean) @ axes
        for index, rank in enumerate(np.minimum(ranks, full)):
            weights = covariances[:rank] / (values[:rank, None] + penalties[rank - 1])
            guesses = (components[:, :rank] @ weights + shares).argmax(axis=1)
            mistakes[index] += np.sum(guesses != codes[test[place]])

    errors, chance = mistakes / len(test), float(np.mean(codes[test] != counts.argmax()))
    spread, best = np.sqrt(errors * (1 - errors) / len(test)), errors.argmin()
    sufficient = None
    if errors[best] < chance - 3 * math.sqrt(chance * (1 - chance) / len(test)):
        sufficient = int(ranks[np.argmax(errors <= errors[best] + spread[best])])
    return ProbeCurve(ranks, errors, chance, spread, sufficient, len(train), len(test), notes=tuple(notes))


def _penalties(values: np.ndarray, covariances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ridge penalty for each rank, by generalised cross-validation on the training rows."""
    n = counts.sum()
    # Never far under the least eigenvalue, where an interpolating fit makes the criterion 0/0.
    grid = np.geomspace(values[-1] / 100, values[0], 40)
    kept = values / (values + grid[:, None])
    explained = np.cumsum((2 * kept - kept**2) * (covariances**2).sum(axis=1) / values, axis=1)
    residual = (n - counts @ counts / n - explained).clip(min=0)
    return grid[np.argmin(residual / (n - 1 - np.cumsum(kept, axis=1)) ** 2, axis=0)]
