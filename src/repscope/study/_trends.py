"""Each model's mean score against each number that the study gives for it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from statistics import fmean

import numpy as np

from repscope import metrics
from repscope._base import InputError, Note, listing
from repscope._base.notes import Undefined
from repscope._chance.trends import RankTrend, rank_trend
from repscope._questions.pair.result import Comparison
from repscope._scoring.diagnosis import on_ranking
from repscope.study._finished import Finished, Model, View

SCORES = ("raw", "calibrated")
LEARNING = ("untrained", "gain")  # the further scores of models that each have an untrained control
_TRAINING_TIME = ("step", "steps", "epoch", "epochs")

Meetings = dict[str, dict[str, Comparison]]  # by model, and then by its partner


@dataclass(frozen=True)
class TrendPoint:
    """One model. `value` is its number, which an untrained control need not have.

    `untrained` is the calibrated score of its own control with the same partners, or NaN if it has none.
    """

    name: str
    family: str | None
    value: float
    raw: float
    calibrated: float
    chance: float
    untrained: float

    @property
    def gain(self) -> float:
        return self.calibrated - self.untrained


@dataclass(frozen=True, eq=False, kw_only=True)
class Trend:
    """The models of one side against one of their numbers, in one view.

    Attributes:
        points: The trained models, by rising number.
        controls: The untrained ones that take no part in the statistics.
        tests: For `SCORES`, and for `LEARNING` if every point has those. See `is_tested`.
        logarithmic: Whether the numbers are best seen, and slopes are given, per tenfold.
        lower_is_closer: Whether the raw score is a distance. A calibrated one never is.
    """

    side: str
    number: str
    view: View
    points: list[TrendPoint]
    controls: list[TrendPoint]
    tests: dict[str, RankTrend]
    checkpoints: bool
    logarithmic: bool
    lower_is_closer: bool
    notes: list[Note]

    @property
    def is_tested(self) -> bool:
        """False for checkpoints and for models with no family, whose p-values are NaN."""
        return not math.isnan(self.tests["raw"].pvalue)

    def families(self) -> dict[str | None, list[TrendPoint]]:
        names = dict.fromkeys(point.family for point in self.points)
        return {name: [point for point in self.points if point.family == name] for name in names}

    def direction(self, score: str, alpha: float) -> str:
        """Of agreement, so that a falling distance "rises"."""
        test = self.tests[score]
        if not self.is_tested:
            return "not tested"
        if _is_constant_within_families(self.points):
            return "constant within families"
        if test.pvalue > alpha:
            return "too few models" if test.least_pvalue > alpha else "no clear trend"
        return "rises" if (test.rho_within > 0) != (score == "raw" and self.lower_is_closer) else "falls"

    def slopes(self, score: str) -> dict[str | None, float]:
        """The least-squares slope of each family whose numbers vary."""
        slopes = {}
        for family, points in self.families().items():
            values = np.array([point.value for point in points])
            if np.ptp(values) > 0:
                values = np.log10(values) if self.logarithmic else values
                centred = values - values.mean()
                slopes[family] = float(centred @ [getattr(p, score) for p in points] / (centred @ centred))
        return slopes


def find_trends(study: Finished) -> list[Trend]:
    return [
        trend
        for side in ("left", "right")
        for number in dict.fromkeys(key for model in study.side(side).values() for key in model.numbers)
        for view in study.views
        if (trend := _trend(study, side, number, view)) is not None
    ]


def _trend(study: Finished, side: str, number: str, view: View) -> Trend | None:
    models, (met, notes) = study.side(side), _meetings(study, side, view)
    points, controls = [], []
    for name in met:
        point = _point(models[name], number, met)
        if models[name].untrained:
            controls.append(point)
        elif number in models[name].numbers:
            points.append(point)
    points.sort(key=lambda point: (point.value, point.name))
    values, families = [point.value for point in points], [point.family for point in points]
    if len(set(values)) < 2:
        return None
    uncontrolled = [point.name for point in points if math.isnan(point.untrained)]
    scores: tuple[str, ...] = SCORES
    if not uncontrolled:
        scores += LEARNING
        own = {models[point.name].untrained_control for point in points}
        controls = [control for control in controls if control.name not in own]
    elif len(uncontrolled) < len(points):
        text = f"There is no trend of the gain, as these have no untrained score: {listing(uncontrolled)}."
        notes.append(Note("trend-without-gain", text))
    # Sums in another order differ in their last bits, which must not rank one model above its equal.
    tests = {s: rank_trend(values, np.round([getattr(p, s) for p in points], 12), families) for s in scores}
    timed = study.consecutive or number.lower() in _TRAINING_TIME
    checkpoints = timed or _has_checkpoints([models[point.name] for point in points])
    if untestable := _why_untestable(points, checkpoints):
        tests = {score: RankTrend(t.rho, t.rho_within, math.nan, math.nan) for score, t in tests.items()}
        notes.append(untestable)
    else:
        notes += _on_families(points, number, tests["raw"].least_pvalue, study.alpha)
    notes += _on_widths(view.metric, [models[point.name] for point in points], met)
    if lacking := [name for name in met if not models[name].untrained and number not in models[name].numbers]:
        notes.append(Note("trend-number-missing", f"Left out, having no {number}: {listing(lacking)}."))
    logarithmic = values[0] > 0 and (number == "size" or values[-1] >= 20 * values[0])
    return Trend(
        side=side,
        number=number,
        view=view,
        points=points,
        controls=controls,
        tests=tests,
        checkpoints=checkpoints,
        logarithmic=logarithmic,
        lower_is_closer=next(iter(study.of(view).values())).settings["lower_is_closer"],
        notes=notes,
    )


def _point(model: Model, number: str, met: Meetings) -> TrendPoint:
    partners = met[model.name]

    def mean(score: str, results: dict[str, Comparison]) -> float:
        if not partners.keys() <= results.keys():
            return math.nan
        return float(np.mean([getattr(results[partner], score) for partner in partners]))

    means = {score: mean(score, partners) for score in (*SCORES, "chance")}
    untrained = mean("calibrated", met.get(model.untrained_control or "", {}))
    value = model.numbers.get(number, math.nan)
    return TrendPoint(model.name, model.family, value, **means, untrained=untrained)


def _meetings(study: Finished, side: str, view: View) -> tuple[Meetings, list[Note]]:
    """The results to average for each model of a side, and notes. A left model is always x."""
    if study.consecutive:
        return {cell.right: {cell.left: result} for cell, result in study.of(view).items()}, []
    two_sided = bool(study.side("right"))
    others = study.side("right" if two_sided and side == "left" else "left")
    found: Meetings = {}
    for name, other in product(study.side(side), others):
        left, right = (name, other) if side == "left" else (other, name)
        if (result := study.result(left, right, view)) is not None:
            found.setdefault(name, {})[other] = result
    partners = [name for name in others if any(name in met for met in found.values())]
    partners = [name for name in partners if not others[name].untrained] or partners
    # Means over different partners would differ for that reason alone.
    wanted = {name: [other for other in partners if two_sided or other != name] for name in found}
    whole = [name for name in found if wanted[name] and all(other in found[name] for other in wanted[name])]
    broken = [name for name in study.side(side) if name not in whole and study.failures]
    notes = [Note("trend-pair-failed", f"Left out, as a pair failed: {listing(broken)}.")] if broken else []
    return {name: {other: found[name][other] for other in wanted[name]} for name in whole}, notes


def _on_widths(metric: str, models: list[Model], met: Meetings) -> Iterator[Note]:
    """Chance is the best pair's, since depth raises the aggregate's."""

    def chance(result: Comparison) -> float:
        cell = (names.index(name) for names, name in zip(result.layers, result.best_layers, strict=True))
        return float(result.chance_scores[tuple(cell)])

    chances = [fmean(map(chance, met[model.name].values())) for model in models]
    widths = [max(model.layers.values()) for model in models]
    with suppress(InputError):  # a user's own metric, of which nothing is known
        yield from on_ranking(metrics.get(metric), chances, widths)


def _has_checkpoints(models: list[Model]) -> bool:
    """Whether any is declared as one, or two are revisions of the same model."""
    known = [model.provenance for model in models if "model" in model.provenance]
    revisions = {(str(each["model"]), str(each.get("revision"))) for each in known}
    return any(model.checkpoint for model in models) or len(dict(revisions)) < len(revisions)


def _is_constant_within_families(points: list[TrendPoint]) -> bool:
    """Whether some models share a family, and all that do share their number."""
    families = {point.family for point in points}
    return len({(point.family, point.value) for point in points}) == len(families) < len(points)


def _why_untestable(points: list[TrendPoint], checkpoints: bool) -> Note | None:
    if checkpoints:
        return Undefined("pvalue", "Checkpoints of one run are not exchangeable, so there is no p-value.")
    if len(unplaced := [point.name for point in points if point.family is None]) < 2:
        return None
    return Undefined(
        "pvalue",
        f"The trend has no p-value, as these have no family: {listing(unplaced)}. Related models share an "
        "offset, which can pass for a trend. Give each a family, and unrelated models all the same one.",
    )


def _on_families(points: list[TrendPoint], number: str, least: float, alpha: float) -> Iterator[Note]:
    if _is_constant_within_families(points):
        yield Note(
            "trend-constant-in-families",
            f"{number} is constant within each family, and models are compared only within their family, so "
            "there is no trend to test. Its effect cannot be told from that of the family.",
        )
    elif least > alpha:
        yield Note(
            "trend-few-models",
            f"The families have too few models to show a trend in {number}: even a perfect one would have "
            f"p = {least:.2g}.",
        )
