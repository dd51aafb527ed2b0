"""Family-wise p-values for maps that arrive a chunk of centres at a time."""

import threading
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from repscope._chance.calibration import pvalue
from repscope._chance.streams import Streams
from repscope._compute.neighbourhoods import enhanced
from repscope._compute.pool import parallel_map

_ROUNDING = 1e-4  # of a standardised statistic in float32, or its share of a large one
_NO_SPREAD = 1e-5  # of the largest score


class MapTest(NamedTuple):
    """Arrays of (models, centres), which are NaN where there is no score.

    Attributes:
        statistics: The observed ones, standardised.
        heights: What is tested: the same, or their enhancement.
        null: The largest height of each draw.
    """

    statistics: np.ndarray
    heights: np.ndarray
    null: np.ndarray
    pvalues: np.ndarray


class MapFamily:
    """Keeps each draw's largest statistic. With `adjacency` it keeps all, to enhance their clusters."""

    def __init__(self, draws: int, shape: tuple[int, int], adjacency: Any = None) -> None:
        self._adjacency, self._lock = adjacency, threading.Lock()
        self._observed = np.full(shape, np.nan)
        self._largest = np.full(draws, -np.inf)
        self._kept = None if adjacency is None else np.zeros((draws, *shape), np.float32)

    def record(self, centres: np.ndarray, observed: np.ndarray, null: np.ndarray) -> None:
        """The shapes are (models, centres) and (draws, models, centres)."""
        self._observed[:, centres] = observed
        if self._kept is not None:
            self._kept[..., centres] = null
        with self._lock:
            np.maximum(self._largest, null.max(axis=(1, 2)), out=self._largest)

    def tested(self, denominator: int | None = None) -> MapTest:
        heights, null, scored = self._observed, self._largest, ~np.isnan(self._observed)
        if self._kept is not None:
            heights = np.where(scored, self._enhanced(self._observed), np.nan)
            null = np.array(parallel_map(lambda maps: self._enhanced(maps).max(), list(self._kept)))
        pvalues = np.full(heights.shape, np.nan)
        tolerance = _ROUNDING * np.maximum(np.abs(heights[scored]), 1)
        pvalues[scored] = pvalue(heights[scored], null, tolerance, denominator)
        return MapTest(self._observed, heights, null, pvalues)

    def _enhanced(self, maps: np.ndarray) -> np.ndarray:
        return np.array([enhanced(each, self._adjacency.indptr, self._adjacency.indices) for each in maps])


def standardised(scores: np.ndarray) -> np.ndarray:
    """Each column by the mean and spread of all its draws, the observed one included, which favours none."""
    least = _NO_SPREAD * np.abs(scores).max(axis=0)
    centred = scores - scores.mean(axis=0)
    deviations = np.sqrt(np.einsum("k...,k...->...", centred, centred) / len(scores))
    centred /= np.where(deviations > least, deviations, np.inf)
    return centred


def signs(count: int, draws: int, streams: Streams, fixed: Sequence[int] = ()) -> np.ndarray:
    """Rows of `count` signs: all ones, and then `draws` more, or every other row if there are no more.

    The `fixed` places keep their sign, where flipping all would change nothing.
    """
    free = np.setdiff1d(np.arange(count), fixed)
    if 2 ** len(free) <= draws + 1:
        flips = np.array(list(product((1, -1), repeat=len(free))))[1:]
    else:
        flips = streams.generator().choice((1, -1), (draws, len(free)))
    rows = np.ones((len(flips) + 1, count))
    rows[1:, free] = flips
    return rows
