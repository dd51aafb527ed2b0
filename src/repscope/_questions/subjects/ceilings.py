"""How well a model could do, judged by how well the subjects agree with each other."""

from functools import reduce

import numpy as np

from repscope._base import UndefinedError
from repscope._chance.designs import Design, observed_only
from repscope._data import Stored
from repscope._data.layer import Layer
from repscope._questions.subjects import small_rdms
from repscope._scoring import Side, score
from repscope.metrics import RSA, Metric


def ceilings(metric: Metric, subjects: Side, design: Design) -> tuple[float, float]:
    """The lower and the upper ceiling of one region, whose subjects are the layers of a side.

    Only `rsa` has an upper one. A value that does not exist is NaN.
    """
    if len(subjects.layers) < 2:
        return np.nan, np.nan
    try:
        if not isinstance(metric, RSA):
            return _between_subjects(metric, subjects, design), np.nan
        if small_rdms.apply_to(metric, subjects, design):
            return _of_small_rdms(metric, subjects)
        parts = design.blocks()
        sides = (subjects if part.rows is None else subjects.subset(part.rows) for part in parts)
        lower, upper = np.mean([_against_the_mean(metric, side) for side in sides], axis=0)
    except UndefinedError:  # as where two subjects cancel, and their mean is constant
        return np.nan, np.nan
    return float(lower), float(upper)


def _between_subjects(metric: Metric, subjects: Side, design: Design) -> float:
    scored = score(metric, subjects, subjects, design.unshuffled(), may_be_empty=True)
    table = scored.spread(scored.tables.scores[0])
    np.fill_diagonal(table, np.nan)
    return np.nan if np.isnan(table).all() else float(np.nanmean(table))


def _of_small_rdms(metric: RSA, subjects: Side) -> tuple[float, float]:
    """`_against_the_mean` for all subjects at once."""
    pairs = small_rdms.pairs_of(metric, subjects.layers.values())
    total = pairs.sum(axis=0, keepdims=True)
    own, others, everyone = (small_rdms.standardised(metric, each) for each in (pairs, total - pairs, total))
    if not everyone.any() or not others.any(axis=1).all():
        raise UndefinedError("The mean of the subjects is constant.")
    return float(np.sum(own * others) / len(own)), float(np.sum(own * everyone) / len(own))


def _against_the_mean(metric: RSA, subjects: Side) -> np.ndarray:
    """The mean score of a subject with the mean of the others, and with the mean of all."""
    from scipy.spatial.distance import squareform

    def as_layer(sums: np.ndarray, counts: np.ndarray) -> Layer:
        """The mean, up to a factor, over the subjects who have each pair."""
        pairs = sums * (counts.max() / np.where(counts > 0, counts, np.nan))
        return Layer.checked(Stored.of(squareform(pairs), kind="rdm"), "The mean of the subjects")

    def share(layer: Layer) -> np.ndarray:
        pairs = metric._pooled_pairs(layer)
        return np.array([np.nan_to_num(pairs), ~np.isnan(pairs)])

    total = reduce(np.add, map(share, subjects.layers.values()))
    everyone, found = as_layer(*total), []
    for place, layer in subjects.layers.items():
        others = as_layer(*(total - share(layer)))
        means = Side("the mean", ("others", "all"), {0: others, 1: everyone}, controls=subjects.controls)
        scored = score(metric, subjects.only([place]), means, observed_only(layer.n), may_be_empty=True)
        found.append(scored.spread(scored.tables.scores[0])[place])
    return np.mean(found, axis=0)
