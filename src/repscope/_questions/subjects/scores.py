"""Every layer of every model against every region of every subject, a few regions at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from repscope._base import Fix, in_context
from repscope._base.progress import step
from repscope._chance.aggregates import chance_adjusted
from repscope._chance.designs import HALF_DRAWS, HALVES
from repscope._compute.cache import Content
from repscope._compute.pool import spans
from repscope._data import Features
from repscope._questions.common.named import label_of
from repscope._questions.subjects import small_rdms
from repscope._scoring import Findings, Options, Scores, Sides, Slot, prepare, score, score_halves
from repscope._scoring.beyond import less_allowance
from repscope._scoring.halves import whole_share
from repscope._scoring.scores import worst_score
from repscope.metrics import RSA, Metric

_TABLE_ENTRIES = 2**23  # of the scores of all draws, for the regions that are scored together


class Region(NamedTuple):
    """The scores of one region. NaN stands for a layer or a subject that has none.

    Attributes:
        means: The mean over subjects under every draw, shape (K + 1, layers of all models).
        tolerance: The rounding of `means[0]`.
        raw, chance, adjusted: Shape (layers of all models, subjects).
        half_raw, half_adjusted: The same on each half of the items and, if any model has several layers,
            on the rest: shape (1 or 2, halves, layers, subjects). None if there is no interval.
    """

    means: np.ndarray
    tolerance: np.ndarray
    raw: np.ndarray
    chance: np.ndarray
    adjusted: np.ndarray
    half_raw: np.ndarray | None
    half_adjusted: np.ndarray | None
    findings: Findings


@dataclass(frozen=True, eq=False, kw_only=True)
class Cohort:
    """The checked models and subjects.

    Attributes:
        names: Those of the models.
        subjects: The labels of those sides.
        less_allowance: Whether what a control may still carry is taken off the observed scores.
    """

    metric: Metric
    sides: Sides
    names: Sequence[str]
    subjects: Sequence[str]
    regions: Sequence[str]
    is_series: bool
    less_allowance: bool = False

    @cached_property
    def models(self) -> list[str]:
        """The labels of those sides."""
        return list(map(label_of, self.names))

    def own_layers(self, name: str) -> slice:
        """One model's among `layers`."""
        start = self.layers.index(Slot(label_of(name), 0))
        return slice(start, start + len(self.sides[label_of(name)].names))

    @cached_property
    def layers(self) -> list[Slot]:
        """The layers of all models, one model after another."""
        return [Slot(model, place) for model in self.models for place in range(len(self.sides[model].names))]

    @cached_property
    def worst(self) -> float | None:
        return worst_score(self.metric, self.sides.values())

    @cached_property
    def can_halve(self) -> bool:
        return self.sides.design.can_halve and self.sides.design.has_interval

    @cached_property
    def units(self) -> int:
        """The independent units of items. Too few to halve count as fixed, and then set no limit."""
        return self.sides.design.unit_count if self.can_halve else HALVES

    @cached_property
    def has_zero_chance(self) -> bool:
        is_complete = not any(side.lacks_pairs for side in self.sides.values())
        return self.metric._has_zero_chance and self.sides.design.is_free and is_complete

    def members(self, region: str) -> list[Slot]:
        """This region in each subject. Its place is -1 in a subject who lacks it."""
        if len(self.regions) == 1:
            return [Slot(label, 0) for label in self.subjects]
        names = [self.sides[label].names for label in self.subjects]
        places = [each.index(region) if region in each else -1 for each in names]
        return list(map(Slot, self.subjects, places))


def cohort_of(
    models: Mapping[str, Features],
    subjects: Mapping[str, Features],
    regions: Sequence[str],
    metric: Metric,
    options: Options,
    is_series: bool = False,
) -> Cohort:
    by_label = {label_of(name, "subject"): subject for name, subject in subjects.items()}
    given = {label_of(name): model for name, model in models.items()} | by_label
    sides = prepare(given, [metric], options, x_count=len(models), keep=[Content.PRODUCTS])
    return Cohort(
        metric=metric,
        sides=sides,
        names=list(models),
        subjects=list(by_label),
        regions=regions,
        is_series=is_series,
    )


def score_regions(cohort: Cohort) -> Iterator[Region]:
    """Each region in turn. The same permutations serve all models, subjects and regions."""
    per_region = (cohort.sides.design.draws + 1) * len(cohort.layers) * len(cohort.subjects)
    for batch in spans(len(cohort.regions), _TABLE_ENTRIES // per_region):
        regions = cohort.regions[batch]
        with step(len(regions) / len(cohort.regions)):
            scored = _score_batch(cohort, regions)
        yield from scored


def _score_batch(cohort: Cohort, regions: Sequence[str]) -> list[Region]:
    sides, count = cohort.sides, len(cohort.subjects)
    x = sides.joined("the models", cohort.layers)
    y = sides.joined("the subjects", [member for region in regions for member in cohort.members(region)])
    with step(whole_share(sides.options.interval)):
        whole = score(cohort.metric, x, y, sides.design, may_be_empty=True)
    if cohort.less_allowance:
        whole = less_allowance(whole)
    scores, tolerance = whole.spread(whole.tables.scores), whole.spread(whole.tables.tolerance)
    raw, chance, adjusted = _against_chance(cohort, whole)
    halves = None
    if sides.options.interval is not None and not whole.is_empty:
        halves = _on_halves(cohort, whole, raw, chance, adjusted)

    def region(own: slice) -> Region:
        present = ~np.isnan(raw[:, own]).all(axis=0)
        weights = present / present.sum() if present.any() else np.full(count, np.nan)
        return Region(
            means=np.where(present, scores[:, :, own], 0) @ weights,
            tolerance=np.where(present, tolerance[:, own], 0) @ weights,
            raw=raw[:, own],
            chance=chance[:, own],
            adjusted=adjusted[:, own],
            half_raw=None if halves is None else halves[0][..., own],
            half_adjusted=None if halves is None else halves[1][..., own],
            findings=whole.findings if own.start == 0 else Findings(),
        )

    return [region(own) for own in spans(len(y.names), count)]


def _against_chance(cohort: Cohort, scores: Scores) -> np.ndarray:
    """Each pair's raw score, its chance level, and its chance-adjusted score."""
    raw = scores.tables.scores[0]
    chance = np.zeros(raw.shape) if cohort.has_zero_chance else scores.tables.chance()
    return scores.spread(np.array([raw, chance, chance_adjusted(scores.tables, chance)(raw)]))


def _on_halves(
    cohort: Cohort, whole: Scores, raw: np.ndarray, chance: np.ndarray, adjusted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Raw and chance-adjusted scores. Too few items to halve count as fixed, so each half is the whole."""
    if not cohort.can_halve:
        shape = (2, HALVES, *raw.shape)
        return np.broadcast_to(raw, shape), np.broadcast_to(adjusted, shape)
    has_choice = len(cohort.layers) > len(cohort.models)
    halves = whole.design.thinned().halves(0 if cohort.has_zero_chance else HALF_DRAWS, and_rest=has_choice)
    if cohort.has_zero_chance and small_rdms.apply_to(cohort.metric, whole.x, whole.design):
        assert isinstance(cohort.metric, RSA)
        x, y = whole.x.only(whole.places_x), whole.y.only(whole.places_y)
        half_raw = half_adjusted = small_rdms.on_halves(cohort.metric, x, y, halves)
    else:
        with in_context(after=f" Or do without intervals: {Fix(interval=None)}."):
            tables = [
                _against_chance(cohort, half) for half in score_halves(whole, halves, may_have_gaps=True)
            ]
        half_raw, _, half_adjusted = np.stack(tables, axis=1)
        # A model of categories can be constant on a half, and then predicts no more than chance.
        lacking = np.isnan(half_raw)
        half_raw, half_adjusted = (
            np.where(lacking, chance, half_raw),
            np.where(lacking, 0 * adjusted, half_adjusted),
        )
    return half_raw.reshape(-1, HALVES, *raw.shape), half_adjusted.reshape(-1, HALVES, *raw.shape)
