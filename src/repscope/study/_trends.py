"""Each model's mean score against each number that the study gives for it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from repscope import metrics
from repscope._base import InputError, Note, listing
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
        tests: For `SCORES`, and for `LEARNING` if every point has those. P-values are NaN for checkpoints.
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

    def families(self) -> dict[str | None, list[TrendPoint]]:
        families: dict[str | None, list[TrendPoint]] = {}
        for point in self.points:
            families.setdefault(point.family, []).append(point)
        return families

    def direction(self, score: str, alpha: float) -> str:
        """Of agreement, so that a falling distance "rises"."""
        test = self.tests[score]
        if self.checkpoints:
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
    if checkpoints := timed or _has_checkpoints([models[point.name] for point in points]):
        tests = {score: RankTrend(t.rho, t.rho_within, math.nan, math.nan) for score, t in tests.items()}
        text = "Checkpoints of one run are not exchangeable, so the curve has no p-value."
        notes.append(Note("trend-of-checkpoints", text))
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

    return TrendPoint(
        name=model.name,
        family=model.family,
        value=model.numbers.get(number, math.nan),
        raw=mean("raw", partners),
        calibrated=mean("calibrated", partners),
        chance=mean("chance", partners),
        untrained=mean("calibrated", met.get(model.untrained_control or "", {})),
    )


def _meetings(study: Finished, side: str, view: View) -> tuple[Meetings, list[Note]]:
    """The results to average for each model of a side, and notes."""
    results = study.of(view)
    if study.consecutive:
        return {cell.right: {cell.left: result} for cell, result in results.items()}, []
    two_sided = bool(study.side("right"))
    others = study.side("right" if two_sided and side == "left" else "left")
    found: Meetings = {name: {} for name in study.side(side)}
    for cell, result in results.items():
        if side == "left":
            found[cell.left][cell.right] = result
        if side == "right" or not two_sided:
            found[cell.right][cell.left] = result
    found = {name: met for name, met in found.items() if met}
    partners = [name for name in others if any(name in met for met in found.values())]
    partners = [name for name in partners if not others[name].untrained] or partners
    # Means over different partners would differ for that reason alone.
    wanted = {name: [other for other in partners if two_sided or other != name] for name in found}
    whole = [name for name in found if wanted[name] and all(other in found[name] for other in wanted[name])]
    broken = [name for name in study.side(side) if name not in whole]
    notes = []
    if broken and study.failures:
        notes.append(Note("trend-pair-failed", f"Left out, as a pair failed: {listing(broken)}."))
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


def _on_families(points: list[TrendPoint], number: str, least: float, alpha: float) -> Iterator[Note]:
    if len(unplaced := [point.name for point in points if point.family is None]) > 1:
        yield Note(
            "trend-without-families",
            f"Models with no family are taken as unrelated to each other: {listing(unplaced)}. Related "
            "models share an offset, which can pass for a trend, so give them a family.",
        )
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
