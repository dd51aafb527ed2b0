"""From a sample of subjects and a sample of items to the populations of both."""

from typing import NamedTuple

import numpy as np

from repscope._chance.calibration import pvalue
from repscope._chance.lines import Line
from repscope._chance.streams import Streams

_ROTATIONS = 9_999
_NO_SPREAD = 1e-6  # scores that differ by less are the same but for rounding


class Sample(NamedTuple):
    """One score of each subject, and the same on each half of the items: shape (halves, subjects)."""

    subjects: np.ndarray
    halves: np.ndarray

    def less(self, other: "Sample") -> "Sample":
        return Sample(self.subjects - other.subjects, self.halves - other.halves)


class Estimate(NamedTuple):
    """A mean or slope over subjects, half the width of its interval, and the two-sided p-value against 0."""

    value: float
    margin: float
    pvalue: float


def estimate(sample: Sample, units: int, level: float, line: Line | None = None) -> Estimate:
    """The mean, or a `line`'s slope, for new subjects and new items, of which `units` were independent.

    The variances over subjects and over items both hold the noise of each subject on each item, which is
    therefore taken off once. With one subject the interval is over items alone.
    """
    from scipy.special import stdtr, stdtrit

    count = len(sample.subjects)
    line = line or (Line.mean(count) if count > 1 else None)
    weights = np.ones(1) if line is None else line.weights
    value = float(sample.subjects @ weights)
    variance = over_items = (sample.halves @ weights).var(ddof=1)
    freedom: float = min(units, len(sample.halves)) - 1
    if line is not None:
        over_subjects = line.variance(sample.subjects)
        in_both = line.variance(sample.halves - sample.halves.mean(axis=0)).mean()
        variance = max(over_subjects + over_items - in_both, over_subjects, over_items)
        freedom = min(freedom, line.freedom())
    error = max(float(np.sqrt(variance)), _NO_SPREAD)
    margin = float(stdtrit(freedom, (1 + level) / 2)) * error
    return Estimate(value, margin, float(2 * stdtr(freedom, -abs(value) / error)))


def pick_layers(whole: np.ndarray, halves: np.ndarray, streams: Streams) -> np.ndarray:
    """For each half and each subject, the layer that other subjects score highest on the other items.

    Holding out items alone is not enough, as these subjects may favour a layer on all items.

    Args:
        whole: Scores on all items, shape (layers, subjects).
        halves: Shape (2, halves, layers, subjects), for each half and for the items that it leaves.
    """
    votes = _at_level(whole, halves)[::-1] @ _voters(whole.shape[1], halves.shape[1], streams)
    return votes.argmax(axis=2, keepdims=True)


def held_out(whole: np.ndarray, halves: np.ndarray, picks: np.ndarray) -> Sample:
    """Each subject's score on the layers that `pick_layers` gave."""
    if len(whole) == 1:
        return Sample(whole[0], halves[0, :, 0])
    scores = np.take_along_axis(_at_level(whole, halves), picks, axis=2)[:, :, 0]
    return Sample(scores.mean(axis=(0, 1)), scores[0])


def _at_level(whole: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """Many metrics move with the number of items, so each layer is put back at its level on all items."""
    return halves - halves.mean(axis=(0, 1)) + whole


def _voters(subjects: int, halves: int, streams: Streams) -> np.ndarray:
    """For each half, whether subject i helps to pick the layer for subject j: they are in opposite teams."""
    if subjects == 1:
        return np.ones((halves, 1, 1))
    generator = streams.child("teams").generator()
    teams = generator.permuted(np.tile(np.arange(subjects) % 2, (halves, 1)), axis=1)
    return (teams[:, :, None] != teams[:, None, :]).astype(float)


def pvalue_over_subjects(excess: np.ndarray, layer: int, streams: Streams) -> float:
    """The one-sided t-test of one layer's scores less chance, allowing for its choice among the layers.

    `excess` has shape (layers, subjects). A t statistic is a function of the angle between the subjects'
    scores and the vector of ones. Under the null, any other direction is as likely as that vector, whatever
    the correlation of the layers. So random directions give the null of the largest t.
    """
    from scipy.special import stdtr

    layers, count = excess.shape
    if count == 1:
        return np.nan
    deviation = excess[layer].std(ddof=1)
    if deviation < _NO_SPREAD and abs(excess[layer].mean()) < _NO_SPREAD:
        return 1.0
    t = excess[layer].mean() / max(deviation, _NO_SPREAD) * np.sqrt(count)
    alone = float(stdtr(count - 1, -t))
    if layers == 1:
        return alone
    scores = unit_rows(excess)
    directions = unit_rows(streams.child("rotations").generator().standard_normal((_ROTATIONS, count)))
    sampled = pvalue(scores[layer].sum() / np.sqrt(count), (directions @ scores.T).max(axis=1))
    return float(np.clip(sampled, alone, layers * alone))  # the exact value lies between these


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=_NO_SPREAD)
