"""How many principal components a linear probe needs."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr, stdtrit

from repscope._base import Fix, InputError, Note, whole_number
from repscope._chance.orders import numbered
from repscope._chance.streams import Streams
from repscope._data import Features, Labels, as_features
from repscope._show.notebook import frame
from repscope._show.result import Drawn, Result
from repscope.geometry._classes import Classes
from repscope.geometry._cloud import Cloud
from repscope.geometry._dependence import find_units, group_codes
from repscope.geometry._layers import one_or_all
from repscope.geometry._ridge import RidgePath, by_cross_validation, by_likelihood
from repscope.geometry._sampling import held_out_mask, split_rows
from repscope.geometry._targets import read_classes, read_targets, refuse_measurements, standardised

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

_CLEARLY = 3  # standard errors
_FOR_A_SERIES = {
    "a test on a later stretch of time": Fix(held_out=...),
    "dependent groups, or independent rows with a group each": Fix(groups=...),
}


@dataclass(frozen=True, eq=False, repr=False)
class ProbeCurve(Drawn, Result):
    """The held-out error of a ridge classifier, or regression, on the first r principal components.

    `plot()` has one panel: the "error" at each rank, beside chance.

    Attributes:
        ranks: Each r.
        errors: For each r, the share of held-out rows that are misclassified. For continuous targets, the
            share of their held-out variance that is not predicted, 1 − R².
        chance: The held-out error of always naming the commonest training class, or the training mean.
        standard_errors: The standard error of each error.
        sufficient_rank: The least r within one standard error of the lowest error, or None if no r
            is three standard errors under chance (for continuous targets, above an R² of 0).
        n_train, n_test: The rows on each side.
        measure: What `scores` are: "accuracy", or "R²" for continuous targets.
        target_scores: The (ranks, targets) R² of each continuous target, or None for classes.
    """

    ranks: np.ndarray
    errors: np.ndarray
    chance: float
    standard_errors: np.ndarray
    sufficient_rank: int | None
    n_train: int
    n_test: int
    measure: str = "accuracy"
    target_scores: np.ndarray | None = None

    @property
    def scores(self) -> np.ndarray:
        """The held-out accuracy or mean R² for each r, which is one less the error."""
        return 1 - self.errors

    def _verdict(self) -> str:
        rank = self.sufficient_rank
        error = self.errors.min() if rank is None else self.errors[self.ranks == rank][0]
        if self.target_scores is None:
            found, guess = f"error {error:.1%}", f"{self.chance:.1%} for the commonest class"
        else:
            found, guess = f"R² {1 - error:z.3f}", f"{1 - self.chance:z.3f} for the training mean"
        if rank is None:
            return f"No rank clearly beats guessing: held-out {found} at best, against {guess}."
        return f"Rank {rank} is enough: held-out {found}, against {guess}."

    def to_frame(self) -> "DataFrame":
        """One row per rank: `rank`, `measure`, `score`, `error`, `standard_error` and `chance_error`."""
        return frame(
            {
                "rank": self.ranks,
                "measure": self.measure,
                "score": self.scores,
                "error": self.errors,
                "standard_error": self.standard_errors,
                "chance_error": self.chance,
            }
        )

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope.geometry._figures import probe_layout

        return probe_layout(self.measure, self.ranks, self.errors, self.standard_errors, self.chance)


def probe_curve(
    x: Any,
    labels: Any,
    *,
    continuous: bool | None = None,
    ranks: Any = None,
    held_out: Any = None,
    groups: Any = None,
    rng: Any = 0,
) -> Any:
    """Probe error by rank: a `ProbeCurve`, or a dict of them for several layers.

    The mean, the components, the probe and its penalty all come from the training rows alone.

    Args:
        x: An (n, d) array, a Euclidean `RDM` or a `Kernel`; a list or dict of them, or `Features`.
        labels: One class per row. With `continuous=True`, one number per row, or a column for each target.
        continuous: True to predict measurements by ridge regression. Otherwise labels are classes. Numbers
            that could be either need True or False.
        ranks: The ranks to try. By default 1 to 32, then ever wider steps up to the full rank.
        held_out: True for each row to test on. By default a random half of the rows, and of each class.
        groups: One label per row, to keep each group on one side of the default split. Stored groups and
            repeated items are kept so. A time series needs this or `held_out`.
        rng: An int, a Generator, or None.
    """
    if continuous is not None and not isinstance(continuous, bool | np.bool_):
        raise InputError(f"continuous is {continuous!r}, but must be True or False.")
    features = as_features(x, "x")
    if held_out is not None and groups is not None:
        raise InputError("held_out and groups both say how to split the rows. Pass only one of them.")
    units = group_codes(groups, features)
    if units is None and isinstance(labels, Features) and labels.groups is not None:
        units = group_codes(Labels(list(labels.groups), row_names=labels.row_names), features)
    if ranks is not None:
        if np.ndim(ranks) != 1 or not len(ranks):
            raise InputError(f"ranks is {ranks!r}, but must be a list of ranks, such as [1, 2, 4, 8].")
        ranks = np.unique([whole_number("A rank", rank) for rank in ranks])

    def split(y: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Which rows are held out, and the group of each row."""
        if held_out is None:
            whole = units if groups is not None else find_units(features, y, units, _FOR_A_SERIES).groups
            return split_rows(codes, whole, Streams.of(rng)), whole
        mask = held_out_mask(held_out, features.n)
        if units is not None and (shared := len(np.intersect1d(units[mask], units[~mask]))):
            raise InputError(
                f"held_out splits {shared:,} of the stored groups, so the probe would be tested on rows that "
                "depend on its training rows. Hold out whole groups, or leave out held_out."
            )
        return mask, units

    if continuous:
        values = read_targets(labels, features)
        test, whole = split(values, np.zeros(features.n, np.int64))
        targets, test_units = standardised(values, test), _held_out_units(whole, test)
        if test_units.max() == 0:
            raise InputError(
                "groups leaves one group to test on, from which R² gets no standard error. Give at least 4 "
                f"groups, or mark that group with {Fix(held_out=...)}, which takes its rows as independent."
            )
        return one_or_all(features, lambda layer: _regress(layer, targets, test, test_units, ranks))

    classes = read_classes(labels, features)
    if continuous is None:
        refuse_measurements(classes.names)
    test, whole = split(classes.codes, classes.codes)
    return one_or_all(features, lambda layer: measure_probe(layer, classes, test, whole, ranks))


def _held_out_units(groups: np.ndarray | None, held_out: np.ndarray) -> np.ndarray:
    """For each held-out row, a code from 0 that it shares with the rows that it depends on."""
    return np.arange(held_out.sum()) if groups is None else numbered(groups[held_out])


def _standard_errors(influences: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Of sums over rows, from what each row adds to each sum beyond its share."""
    by_unit, count = np.array([np.bincount(units, row) for row in influences]), units.max() + 1
    return np.sqrt(np.sum(by_unit**2, axis=1) * count / max(1, count - 1))


def measure_probe(
    layer: Cloud,
    classes: Classes,
    held_out: np.ndarray,
    groups: np.ndarray | None,
    ranks: np.ndarray | None = None,
) -> ProbeCurve:
    layer, codes, notes = layer.narrowed(), classes.codes, []
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    counts = np.bincount(codes[train], minlength=len(classes.names))
    if (absent := int(np.sum(counts == 0))) > 0:
        text = f"{absent} of the {len(counts)} classes have no training row, so no probe can name them."
        notes.append(Note("classes-not-trained", text, classes=absent))
    choose = partial(by_cross_validation, scatter=float(len(train) - counts @ counts / len(train)))
    path = RidgePath.fit(layer, train, lambda rows: codes[rows, None] == np.arange(len(counts)), choose)
    ranks = path.usual_ranks() if ranks is None else ranks
    notes += _on_ranks(ranks, path)

    wrong = np.empty((len(ranks), len(test)), bool)
    for place, block in layer.blocks(test):
        for index, predicted in enumerate(path.predictions(block, ranks)):
            wrong[index, place] = predicted.argmax(axis=1) != codes[test[place]]

    errors, chance = wrong.mean(axis=1), float(np.mean(codes[test] != counts.argmax()))
    spread = np.sqrt(errors * (1 - errors) / len(test))
    if groups is not None:  # rows of one group err together
        by_group = _standard_errors((wrong - errors[:, None]) / len(test), _held_out_units(groups, held_out))
        spread = np.maximum(spread, by_group)
    of_guess = math.sqrt(chance * (1 - chance) / len(test))
    is_clear = errors.min() < chance - _CLEARLY * max(of_guess, spread[errors.argmin()])
    sufficient = _least_rank(ranks, errors, spread) if is_clear else None
    return ProbeCurve(ranks, errors, chance, spread, sufficient, len(train), len(test), notes=tuple(notes))


def _regress(
    layer: Cloud, targets: np.ndarray, held_out: np.ndarray, units: np.ndarray, ranks: np.ndarray | None
) -> ProbeCurve:
    """`targets` are standardised on the training rows. `units` join held-out rows that are dependent."""
    layer, count = layer.narrowed(), targets.shape[1]
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    path = RidgePath.fit(layer, train, lambda rows: targets[rows], by_likelihood)
    ranks = path.usual_ranks() if ranks is None else ranks

    truth = targets[test]
    deviations = (truth - truth.mean(axis=0)) ** 2
    totals = deviations.sum(axis=0)
    by_target, by_row = np.zeros((len(ranks), count)), np.empty((len(ranks), len(test)))
    for place, block in layer.blocks(test):
        for index, predicted in enumerate(path.predictions(block, ranks)):
            shares = (truth[place] - predicted) ** 2 / totals
            by_target[index] += shares.sum(axis=0)
            by_row[index, place] = shares.mean(axis=1)

    # The error is a ratio of sums over rows, and each row moves both (the delta method).
    influences = by_row - by_target @ (deviations / totals).T / count
    spread = _standard_errors(influences, units)
    errors = by_target.mean(axis=1)
    is_clear = 1 - errors.min() > stdtrit(units.max(), ndtr(_CLEARLY)) * spread[errors.argmin()]
    return ProbeCurve(
        ranks=ranks,
        errors=errors,
        chance=float(np.mean(np.sum(truth**2, axis=0) / totals)),
        standard_errors=spread,
        sufficient_rank=_least_rank(ranks, errors, spread) if is_clear else None,
        n_train=len(train),
        n_test=len(test),
        measure="R²",
        target_scores=1 - by_target,
        notes=tuple(_on_ranks(ranks, path)),
    )


def _on_ranks(ranks: np.ndarray, path: RidgePath) -> list[Note]:
    if ranks[-1] <= path.rank:
        return []
    text = f"The training rows have rank {path.rank}, so every higher rank gives the same probe."
    return [Note("ranks-beyond-data", text, rank=path.rank)]


def _least_rank(ranks: np.ndarray, errors: np.ndarray, spread: np.ndarray) -> int:
    """The first that is within one standard error of the best."""
    best = errors.argmin()
    return int(ranks[np.argmax(errors <= errors[best] + spread[best])])
