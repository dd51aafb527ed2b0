"""A study's result at a number of rows: the mean over disjoint samples of that size."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import combine_pvalues

from repscope._base import InputError, Note, Withheld
from repscope._chance.samples import disjoint_samples
from repscope._chance.streams import Streams
from repscope._compute.cache import Cache
from repscope._data import Features
from repscope._data.controls import as_controls
from repscope._questions.pair.result import Comparison, comparison_from_dict
from repscope._scoring import Options
from repscope._scoring.dependence.order import check_order, is_serial, share_an_order
from repscope._scoring.dependence.repeats import repeated_items
from repscope._scoring.matching import match
from repscope._scoring.side import Side, check_side

MOST_SAMPLES = 32  # of one size; their mean has a sixth of one sample's error
_MOST_DEPARTURE = 0.2  # of a sample of whole groups from the size asked for, as a share of it
ONLY_ALPHA = "order_tested_at"  # a setting of results on ordered rows, whose second test depends on alpha


class RowSample(NamedTuple):
    rows: np.ndarray
    options: Options

    def chosen(self, n: int, groups: np.ndarray | None) -> np.ndarray:
        return self.rows


def is_ordered(x: Side, y: Side) -> bool:
    return any(share_an_order(first, second) for first in x.layers.values() for second in y.layers.values())


class AllRows:
    """How all the matched rows depend on each other. Small samples hide that, and all share its effect.

    `groups` are those that no sample may part: given, stored, or of repeated items.
    """

    def __init__(self, sides: dict[str, Features], options: Options, cache: Cache | None) -> None:
        self.alpha, chance = options.chance.alpha, options.chance
        controls = {control.label: control.features for control in as_controls(options.controls.control)}
        matched, _ = match(sides, sides | controls, chance, chance.is_unnamed)
        self.n, self.groups = matched.n, matched.groups
        self.may_be_ordered = chance.is_unnamed and self.groups is None
        self.x, self.y = (
            check_side(label, side, matched.rows[label], options.preprocess, cache or Cache())
            for label, side in sides.items()
        )
        if self.may_be_ordered:
            free = chance.observed(self.n, None, Streams.of(0))
            self.groups = repeated_items(self.x.last, self.y.last, free)

    def mean(self, samples: Sequence[Comparison]) -> Comparison:
        """The mean over samples, unless its verdict rests on the order of the rows."""
        mean = mean_of(samples)
        if not self.may_be_ordered or not is_ordered(self.x, self.y):
            return mean
        best = zip((self.x, self.y), mean.best_layers, strict=True)
        x, y = (side.layers[side.names.index(name)] for side, name in best)
        if self.groups is not None:
            once = np.sort(np.unique(self.groups, return_index=True)[1])
            x, y = x.subset(once, share=False), y.subset(once, share=False)
        notes = check_order([(x, y)], self.alpha, "x and y", None) if mean.pvalue <= self.alpha else []
        if mean.interval is not None and mean.n < self.n and is_serial(x) and is_serial(y):
            mean = replace(mean, interval=(np.nan, np.nan))
            notes.append(Withheld("interval", "Samples of a time series are too alike for an interval."))
        settings = {**mean.settings, ONLY_ALPHA: self.alpha}
        return replace(mean, notes=(*mean.notes, *notes), settings=settings)


def draw_samples(size: int, options: Options, n: int, groups: np.ndarray | None) -> list[RowSample]:
    """Among n matched rows with these groups. The first has the options that were given."""
    if size > n:
        raise InputError(f"The pair has only {n:,} rows in common. Use at most that many.")
    streams = Streams.of(options.chance.rng).child("rows").child(size)
    samples = disjoint_samples(n, size, groups, options.chance.shuffle, streams)[:MOST_SAMPLES]
    furthest = max(map(len, samples), key=lambda count: abs(count - size), default=n)
    if abs(furthest - size) > _MOST_DEPARTURE * size:
        raise InputError(
            f"Samples keep groups whole, so one would have {furthest:,} rows. Use a size that is several "
            "times that of the largest group."
        )
    # Only with permutations of their own can their nulls be averaged.
    return [
        RowSample(rows, options.changed(rng=streams.child(place).seed()) if place else options)
        for place, rows in enumerate(samples)
    ]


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
    beyond = 0.0
    if "pvalue_beyond" in settings:  # the samples are independent, as Fisher's method needs
        floors = [sample.settings["pvalue_beyond"] for sample in samples]
        least = 1 / settings["denominator"]
        beyond = settings["pvalue_beyond"] = max(float(combine_pvalues(floors).pvalue), least)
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
        channel_pvalues=None,
    )
    mean = replace(mean, pvalue=max(mean._calibration(raw, null, first.alpha).pvalue, beyond))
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


def _one_of_each_kind(samples: Sequence[Comparison]) -> tuple[Note, ...]:
    """Of notes with one code, on the same side and layers, those of the first sample that has any."""
    firsts: dict[Any, int] = {}
    notes = []
    for place, sample in enumerate(samples):
        for note in sample.notes:
            if firsts.setdefault((note.code, note.about, str(note.facts.get("layers"))), place) == place:
                notes.append(note)
    return tuple(notes)
