"""What a scan of all centres gives, and the tests over subjects that every scan shares."""

from dataclasses import dataclass

import numpy as np

from repscope._chance.lines import Line
from repscope._chance.maps import MapTest, signs
from repscope._chance.streams import Streams
from repscope._compute.pool import spans
from repscope._questions.searchlight.patches import Patches

_FLIPPED_ENTRIES = 2**14  # so that the many steps of a t statistic stay in the processor's cache


@dataclass(frozen=True, eq=False, kw_only=True)
class Maps:
    """Arrays of (models, centres), and their tests, each of which is None if it was not made.

    Attributes:
        scores: Those of each subject, along a first axis.
        best: The layer of each raw score, as its place in the model.
        slope: That of the scores on the covariate.
        second: The test over subjects, or over runs.
        of_slope: The tests that the slope must pass.
    """

    raw: np.ndarray
    chance: np.ndarray
    scores: np.ndarray
    best: np.ndarray
    slope: np.ndarray | None
    items: MapTest | None
    second: MapTest | None
    of_slope: list[MapTest]


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan:
    """Where a scan goes, and which tests it makes beside that over items."""

    patches: Patches
    draws: int
    streams: Streams
    over_subjects: bool = False
    covariate: Line | None = None


class OverSubjects:
    """Sign flips of the subjects' scores less chance; and for a covariate, of those less their mean."""

    def __init__(self, scan: Scan, subjects: int, models: int) -> None:
        self._covariate = scan.covariate
        self._signs = signs(subjects, scan.draws, scan.streams.child("subjects"))
        draws = len(self._signs) - 1
        self._of_mean = scan.patches.family(draws, models) if scan.over_subjects else None
        self._of_slope = None if scan.covariate is None else scan.patches.family(draws, models)
        self.slope = None if scan.covariate is None else scan.patches.empty(models)

    def record(self, centres: np.ndarray, by_model: list[np.ndarray], at_best: np.ndarray) -> None:
        """Each model's (subjects, layers, centres), and (subjects, models, centres) at the best layers.

        Each flip takes the largest t of a model's layers, which allows for the choice among them.
        """
        if self._of_mean is not None:
            mean = Line.mean(len(at_best))
            null = np.stack([self._largest(mean, scores) for scores in by_model], axis=1)
            self._of_mean.record(centres, self._flipped(mean, at_best, slice(1))[0], null)
        if (line := self._covariate) is not None:
            assert self._of_slope is not None and self.slope is not None
            self.slope[:, centres] = np.tensordot(line.weights, at_best, 1)
            both_ways = np.abs(self._flipped(line, at_best - at_best.mean(axis=0), slice(None)))
            self._of_slope.record(centres, both_ways[0], both_ways[1:])

    def _largest(self, mean: Line, scores: np.ndarray) -> np.ndarray:
        largest = np.full((len(self._signs) - 1, scores.shape[2]), -np.inf, np.float32)
        for layer in scores.swapaxes(0, 1):
            np.maximum(largest, self._flipped(mean, layer, slice(1, None)), out=largest)
        return largest

    def _flipped(self, line: Line, scores: np.ndarray, draws: slice) -> np.ndarray:
        columns = scores.reshape(len(scores), -1).astype(np.float64)
        rows = self._signs[draws]
        t = np.empty((len(rows), columns.shape[1]), np.float32)
        for span in spans(len(rows), _FLIPPED_ENTRIES // columns.shape[1]):
            t[span] = line.flipped(columns, rows[span])
        return t.reshape(-1, *scores.shape[1:])

    def of_mean(self) -> MapTest | None:
        return None if self._of_mean is None else self._of_mean.tested()

    def of_slope(self) -> list[MapTest]:
        return [] if self._of_slope is None else [self._of_slope.tested()]
