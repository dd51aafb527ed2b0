"""A study's result at a number of rows: the mean over disjoint samples of that size."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._chance.samples import disjoint_samples
from repscope._chance.streams import Streams
from repscope._questions.pair.result import Comparison, comparison_from_dict
from repscope._scoring import Options

MOST_SAMPLES = 32  # of one size; their mean has a sixth of one sample's error
_MOST_DEPARTURE = 0.2  # of a sample of whole groups from the size asked for, as a share of it


class Sampler:
    """Chooses each sample in turn from a pair's matched rows. How many there are is known after the first."""

    def __init__(self, size: int, options: Options) -> None:
        self.size, self._options = size, options
        self._streams = Streams.of(options.chance.rng).child("rows").child(size)
        self._samples: list[np.ndarray] = []
        self._place = 0

    def __iter__(self) -> Iterator[Options]:
        """The options of each sample. Only with permutations of their own can their nulls be averaged."""
        self._place = 0
        yield self._options
        for place in range(1, len(self._samples)):
            self._place = place
            yield self._options.changed(rng=self._streams.child(place).seed())

    def rows(self, n: int, groups: np.ndarray | None) -> np.ndarray:
        """The present sample, among n rows with these groups."""
        if self.size > n:
            raise InputError(f"The pair has only {n:,} rows in common. Use at most that many.")
        if not self._samples:
            samples = disjoint_samples(n, self.size, groups, self._options.chance.shuffle, self._streams)
            self._samples = samples[:MOST_SAMPLES]
            furthest = max(map(len, self._samples), key=lambda count: abs(count - self.size), default=n)
            if abs(furthest - self.size) > _MOST_DEPARTURE * self.size:
                raise InputError(
                    f"Samples keep groups whole, so one would have {furthest:,} rows. Use a size that is "
                    "several times that of the largest group."
                )
        return self._samples[self._place]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MeanOfSamples(Comparison):
    """`raw`, `chance` and `calibrated` are means over samples. `pvalue` and `threshold` test the mean `raw`.

    `calibrated` is 0 unless that test passes. Otherwise chance, which lifts a few of many samples over their
    thresholds, would show as agreement.

    Attributes:
        sample_raws: The raw score of each sample.
        sample_nulls: The null of each sample, shape (samples, K). `null` is their mean.
    """

    sample_raws: np.ndarray
    sample_nulls: np.ndarray

    def at(self, alpha: float) -> "MeanOfSamples":
        threshold = Comparison.at(self, alpha).threshold
        calibrated = [
            self._calibration(raw, null, alpha).calibrated
            for raw, null in zip(self.sample_raws, self.sample_nulls, strict=True)
        ]
        mean = float(np.mean(calibrated)) if self.pvalue <= alpha else 0.0
        return replace(self, alpha=alpha, threshold=threshold, calibrated=mean)


def mean_of(samples: Sequence[Comparison]) -> Comparison:
    """One result from those of disjoint samples, each under permutations of its own."""
    first = samples[0]
    if len(samples) == 1:
        return first
    if any(sample.settings["exact"] for sample in samples):
        raise InputError(
            "A sample has so few distinct permutations that all were used, and such nulls cannot be "
            "averaged. Use more rows or fewer permutations."
        )

    def stacked(name: str) -> np.ndarray:
        return np.array([getattr(sample, name) for sample in samples])

    raws, nulls = stacked("raw"), stacked("null")
    raw, null = float(raws.mean()), nulls.mean(axis=0)
    settings = {**first.settings, "tolerance": max(sample.settings["tolerance"] for sample in samples)}
    scores = _mean_where_scored(stacked("scores"))
    # Twice the mean of p-values is a p-value (Rüschendorf 1982). A layer that was left out shows nothing.
    adjusted = np.minimum(1, 2 * np.nan_to_num(stacked("adjusted_pvalues"), nan=1).mean(axis=0))
    mean = replace(
        first,
        raw=raw,
        chance=float(null.mean()),
        interval=None if first.interval is None else _interval(raws, stacked("interval")),
        best_layers=Counter(sample.best_layers for sample in samples).most_common(1)[0][0],
        n=round(stacked("n").mean()),
        null=null,
        scores=scores,
        chance_scores=_mean_where_scored(stacked("chance_scores")),
        adjusted_pvalues=np.where(np.isnan(scores), np.nan, adjusted),
        notes=_one_of_each_kind(samples),
        settings=settings,
        channel_scores=None,
    )
    mean = replace(mean, pvalue=mean._calibration(raw, null, first.alpha).pvalue)
    return _with_samples(mean, raws, nulls).at(first.alpha)


def result_from_dict(values: Mapping[str, Any]) -> Comparison:
    """The inverse of `to_dict`, for a plain comparison or a mean of samples."""
    result = comparison_from_dict(values)
    if "sample_raws" not in values:
        return result
    return _with_samples(result, np.array(values["sample_raws"]), np.array(values["sample_nulls"]))


def sample_count(result: Comparison) -> int:
    return len(result.sample_raws) if isinstance(result, MeanOfSamples) else 1


def _with_samples(mean: Comparison, raws: np.ndarray, nulls: np.ndarray) -> MeanOfSamples:
    parts = {field.name: getattr(mean, field.name) for field in fields(Comparison)}
    return MeanOfSamples(**parts, sample_raws=raws, sample_nulls=nulls)


def _mean_where_scored(tables: np.ndarray) -> np.ndarray:
    """A layer can be constant, and so have no score, on some of the samples."""
    return np.ma.masked_invalid(tables).mean(axis=0).filled(np.nan)


def _interval(raws: np.ndarray, intervals: np.ndarray) -> tuple[float, float]:
    """The samples are independent, so their margins add in squares."""
    below, above = np.linalg.norm(intervals - raws[:, None], axis=0) / len(raws)
    return float(raws.mean() - below), float(raws.mean() + above)


def _one_of_each_kind(samples: Sequence[Comparison]) -> tuple[str, ...]:
    """Notes that differ only in their figures are one note, with those of the first sample that has it."""
    kinds: dict[str, str] = {}
    for sample in samples:
        for note in sample.notes:
            kinds.setdefault(re.sub(r"(?<![\w'])[\d.,]+", "", note), note)
    return tuple(kinds.values())
