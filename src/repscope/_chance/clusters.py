"""Runs of times at which a score is high, tested against the largest run of each permutation."""

from typing import NamedTuple

import numpy as np

from repscope._chance.calibration import pvalue

THRESHOLD = 1.645  # the 95th percentile of a standard normal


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

    running, largest = np.zeros(len(scores)), np.zeros(len(scores))
    for time in range(scores.shape[1]):
        running = np.where(above[:, time], running + standard[:, time], 0)
        largest = np.maximum(largest, running)

    clusters = []
    edges = np.flatnonzero(np.diff(above[0], prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        mass = float(standard[0, start:stop].sum())
        rounding = float((tolerance / deviation)[start:stop].sum()) + 1e-12 * mass
        chance = float(pvalue(mass, largest[1:], rounding, denominator))
        clusters.append(Cluster(start, stop - 1, mass, chance))
    return clusters
