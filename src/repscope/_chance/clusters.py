"""Runs of times at which a score is high, tested against the largest run of each permutation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from repscope._chance.calibration import pvalue
from repscope._chance.population import unit_rows
from repscope._chance.streams import Streams

THRESHOLD = 1.645  # the 95th percentile of a standard normal
_ROTATIONS = 1_999


class Cluster(NamedTuple):
    first: int
    last: int
    mass: float
    pvalue: float


def find_clusters(scores: np.ndarray, tolerance: np.ndarray, denominator: int) -> list[Cluster]:
    """The clusters of `scores[0]`, in which higher is closer. The shape is (K + 1, times).

    Each time is standardised by all its K + 1 scores, which favours none of them. A time that is NaN, or
    that no permutation moves, ends a run.
    """
    varies = np.ptp(scores, axis=0) > tolerance
    deviation = np.where(varies, scores.std(axis=0), 1)
    standard = np.where(varies, (scores - scores.mean(axis=0)) / deviation, 0)
    above = standard > THRESHOLD

    largest = _largest_mass(np.where(above, standard, 0))
    clusters = []
    edges = np.flatnonzero(np.diff(above[0], prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        mass = float(standard[0, start:stop].sum())
        rounding = float((tolerance / deviation)[start:stop].sum()) + 1e-12 * mass
        chance = float(pvalue(mass, largest[1:], rounding, denominator))
        clusters.append(Cluster(start, stop - 1, mass, chance))
    return clusters


def _largest_mass(heights: np.ndarray) -> np.ndarray:
    """For each row, the largest sum over a run of times with no 0."""
    running, largest = np.zeros(len(heights)), np.zeros(len(heights))
    for column in heights.T:
        running = np.where(column > 0, running + column, 0)
        largest = np.maximum(largest, running)
    return largest


def pvalues_over_subjects(excess: np.ndarray, clusters: Sequence[Cluster], streams: Streams) -> list[float]:
    """Would each cluster hold in other subjects? `excess` is score less chance: (times, layers, subjects).

    Its best run of t statistics is set against the best run of all times, with the vector of ones turned in
    random directions as in `population.pvalue_over_subjects`.
    """
    from scipy.special import ndtr, stdtrit

    count = excess.shape[2]
    if count == 1 or not clusters:
        return [np.nan] * len(clusters)
    directions = streams.child("rotations").generator().standard_normal((1 + _ROTATIONS, count))
    directions[0] = 1
    cosines = np.array([(unit_rows(directions) @ unit_rows(layers).T).max(axis=1) for layers in excess]).T
    t = cosines * np.sqrt((count - 1) / (1 - cosines**2).clip(min=1e-12))
    heights = np.where(t > stdtrit(count - 1, ndtr(THRESHOLD)), t, 0)
    null = _largest_mass(heights[1:])
    return [
        float(pvalue(_largest_mass(heights[:1, each.first : each.last + 1])[0], null)) for each in clusters
    ]
