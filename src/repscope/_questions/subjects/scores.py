"""Every layer of every model against every region of every subject, a few regions at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from repscope._base import InputError
from repscope._base.progress import Advance, portion
from repscope._chance import subsets
from repscope._chance.aggregates import Tables, chance_adjusted
from repscope._chance.designs import Design
from repscope._compute.pool import spans
from repscope._questions.subjects import small_rdms
from repscope._scoring import Inputs, Scored, Side, score
from repscope._scoring.chunks import TooLargeError
from repscope._scoring.duration import Job, announce
from repscope._scoring.halves import HALF_DRAWS, WHOLE_SHARE
from repscope._scoring.scored import Findings, NoScoreError, Slot, worst_score
from repscope.metrics import RSA, Metric

_TABLE_ENTRIES = 2**23  # of the scores of all draws, for the regions that are scored together


class Member(NamedTuple):
    """One layer of a model, or one region of a subject: the label of its side, and its place there."""

    label: str
    place: int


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
    findings: dict[str, Findings]


@dataclass(frozen=True, eq=False, kw_only=True)
class Panel:
    """The checked sides of a study. `models` and `subjects` are the labels of those sides."""

    metric: Metric
    inputs: Inputs
    models: Sequence[str]
    subjects: Sequence[str]
    regions: Sequence[str]

    @cached_property
    def layers(self) -> list[Member]:
        """The layers of all models, one model after another."""
        return [
            Member(model, place) for model in self.models for place in range(len(self.inputs[model].names))
        ]

    @cached_property
    def worst(self) -> float | None:
        return worst_score(self.metric, self.inputs.sides.values())

    @cached_property
    def can_halve(self) -> bool:
        return subsets.can_halve(self.inputs.design)

    @cached_property
    def units(self) -> int:
        """The independent units of items. Too few to halve count as fixed, and then set no limit."""
        return subsets.unit_count(self.inputs.design) if self.can_halve else subsets.HALVES

    @property
    def has_zero_chance(self) -> bool:
        return self.metric._has_zero_chance and self.inputs.design.shuffle == "free"

    def members(self, region: str) -> list[Member]:
        """This region in each subject. Its place is -1 in a subject who lacks it."""
        if len(self.regions) == 1:
            return [Member(label, 0) for label in self.subjects]
        names = [self.inputs[label].names for label in self.subjects]
        places = [each.index(region) if region in each else -1 for each in names]
        return list(map(Member, self.subjects, places))

    def side(self, label: str, members: Sequence[Member]) -> Side:
        """Layers of several sides as one side, in which each has the place that it has in `members`."""
        sides = [self.inputs[member.label] for member in members]
        layers = {
            number: side.layers[member.place]
            for number, (member, side) in enumerate(zip(members, sides, strict=True))
            if member.place in side.layers
        }
        names = tuple(side.describe(member.place) for member, side in zip(members, sides, strict=True))
        return Side(label, names, layers, part="entry", controls=sides[0].controls)


def score_regions(panel: Panel, advance: Advance) -> Iterator[Region]:
    """Each region in turn. The same permutations serve all models, subjects and regions."""
    per_region = (panel.inputs.design.draws + 1) * len(panel.layers) * len(panel.subjects)
    batches = [panel.regions[batch] for batch in spans(len(panel.regions), _TABLE_ENTRIES // per_region)]
    announce(_jobs(panel, batches), panel.inputs, takes_null=False)
    for regions in batches:
        yield from _score_batch(panel, regions, portion(advance, len(regions) / len(panel.regions)))


def _jobs(panel: Panel, batches: Sequence[Sequence[str]]) -> Iterator[Job]:
    x, halves = panel.side("the models", panel.layers), 0
    is_quick = small_rdms.apply_to(panel.metric, x, panel.inputs.design)
    if panel.inputs.options.interval is not None and not is_quick:
        halves = subsets.HALVES * (2 if len(panel.layers) > len(panel.models) else 1)
    for regions in batches:
        y = panel.side("the subjects", [member for region in regions for member in panel.members(region)])
        if y.layers:
            yield Job.of(panel.metric, x, y, halves, 0 if panel.has_zero_chance else HALF_DRAWS)


def _score_batch(panel: Panel, regions: Sequence[str], advance: Advance) -> Iterator[Region]:
    inputs, count = panel.inputs, len(panel.subjects)
    members = {"x": panel.layers, "y": [member for region in regions for member in panel.members(region)]}
    x, y = panel.side("the models", members["x"]), panel.side("the subjects", members["y"])
    halved = inputs.options.interval is not None
    share = WHOLE_SHARE if halved else 1.0
    whole, findings = _score(panel, x, y, inputs.design, portion(advance, share))
    scores, tolerance = _spread(whole, x, y, inputs.design)
    chance, adjusted = _against_chance(panel, scores, tolerance)
    halves = None
    if halved and whole is not None:
        halves = _on_halves(panel, whole, scores[0], chance, adjusted, portion(advance, 1 - share))

    for own in spans(len(y.names), count):
        present = ~np.isnan(scores[0, :, own]).all(axis=0)
        weights = present / present.sum() if present.any() else np.full(count, np.nan)
        yield Region(
            means=np.where(present, scores[:, :, own], 0) @ weights,
            tolerance=np.where(present, tolerance[:, own], 0) @ weights,
            raw=scores[0, :, own].copy(),
            chance=chance[:, own],
            adjusted=adjusted[:, own],
            half_raw=None if halves is None else halves[0][..., own],
            half_adjusted=None if halves is None else halves[1][..., own],
            findings=_by_label(findings, members) if own.start == 0 else {},
        )


def _score(
    panel: Panel, x: Side, y: Side, design: Design, advance: Advance
) -> tuple[Scored | None, Findings]:
    """None if no pair has a score, which other regions or halves may still have."""
    if not y.layers:
        return None, Findings()
    try:
        scored = score(panel.metric, x, y, design, budget=panel.inputs.budget, advance=advance)
    except NoScoreError as error:
        return None, error.findings
    return scored, scored.findings


def _spread(scored: Scored | None, x: Side, y: Side, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The scores of all draws and their rounding, with NaN where there are none."""
    scores = np.full((design.draws + 1, len(x.names), len(y.names)), np.nan)
    if scored is None:
        return scores, scores[0]
    rows, columns = np.ix_(scored.places_x, scored.places_y)
    scores[:, rows, columns] = scored.tables.scores
    return scores, scored.spread(scored.tables.tolerance)


def _against_chance(panel: Panel, scores: np.ndarray, tolerance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's chance level, and its chance-adjusted score."""
    metric = panel.metric
    tables = Tables(scores, tolerance, np.zeros(tolerance.shape, bool), metric.bound, metric.lower_is_closer)
    chance = 0 * scores[0] if panel.has_zero_chance else tables.chance()
    return chance, chance_adjusted(tables, chance)(scores[0])


def _on_halves(
    panel: Panel, whole: Scored, raw: np.ndarray, chance: np.ndarray, adjusted: np.ndarray, advance: Advance
) -> tuple[np.ndarray, np.ndarray]:
    """Raw and chance-adjusted scores. Too few items to halve count as fixed, so each half is the whole."""
    if not panel.can_halve:
        shape = (2, subsets.HALVES, *raw.shape)
        return np.broadcast_to(raw, shape), np.broadcast_to(adjusted, shape)
    draws = 0 if panel.has_zero_chance else HALF_DRAWS
    halves = subsets.halves(whole.design.with_shifts_spread(HALF_DRAWS), draws)
    parts: list[Iterable[Design]] = [halves.firsts()]
    if len(panel.layers) > len(panel.models):
        parts.append(halves.seconds())
    x, y = whole.x.only(whole.places_x), whole.y.only(whole.places_y)
    if small_rdms.apply_to(panel.metric, x, whole.design):
        assert isinstance(panel.metric, RSA)
        scores = small_rdms.on_subsets(panel.metric, x, y, list(chain(*parts)), advance)
        scores = scores.reshape(len(parts), subsets.HALVES, *raw.shape)
        return scores, scores
    per_half = portion(advance, 1 / (len(parts) * subsets.HALVES))

    def one(half: Design) -> tuple[np.ndarray, np.ndarray]:
        try:
            scores, tolerance = _spread(_score(panel, x, y, half, per_half)[0], x, y, half)
        except InputError as error:
            kind = TooLargeError if isinstance(error, TooLargeError) else InputError
            raise kind(
                f"An interval scores halves of the items, and on one of {half.n:,} rows: {error} Or do "
                "without intervals: interval=None (--no-interval)."
            ) from None
        # A model of categories can be constant on a half, and then predicts no more than chance.
        lacking = np.isnan(scores[0])
        half_adjusted = _against_chance(panel, scores, tolerance)[1]
        return np.where(lacking, chance, scores[0]), np.where(lacking, 0 * adjusted, half_adjusted)

    tables = np.array([[one(half) for half in part] for part in parts])
    return tables[:, :, 0], tables[:, :, 1]


def _by_label(findings: Findings, members: dict[str, list[Member]]) -> dict[str, Findings]:
    """What was found about the joined sides, as findings about each model's or subject's own layers."""
    labels = {member.label for role in members.values() for member in role}
    undefined: dict[str, dict[Slot, str]] = {label: {} for label in labels}
    remarks: dict[str, dict[tuple[Slot, str], float]] = {label: {} for label in labels}
    for slot, reason in findings.undefined.items():
        label, place = members[slot.role][slot.place]
        undefined[label][Slot(slot.role, place)] = reason
    for (slot, text), amount in findings.remarks.items():
        label, place = members[slot.role][slot.place]
        remarks[label][Slot(slot.role, place), text] = amount
    return {label: replace(findings, undefined=undefined[label], remarks=remarks[label]) for label in labels}
