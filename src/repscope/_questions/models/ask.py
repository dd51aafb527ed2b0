"""Where do these models differ, and by more than seeds do?"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from repscope import metrics
from repscope._base import InputError, distinct, fraction, listing, warn
from repscope._base.progress import Advance, portion, progress_bar
from repscope._chance import subsets
from repscope._chance.conditions import ConditionTests, Labellings, condition_tests, labellings
from repscope._chance.designs import check_count
from repscope._chance.streams import Streams
from repscope._compute.cache import Cache, Content
from repscope._compute.pairwise import double_centre
from repscope._compute.pool import threads
from repscope._questions.common.named import label_of
from repscope._questions.common.result import settings_of
from repscope._questions.models.inputs import Conditions, common_layers, read_conditions
from repscope._questions.models.result import ModelComparison
from repscope._scoring import Inputs, Options, Side, check_inputs, score
from repscope._scoring.diagnosis import layers as notes
from repscope._scoring.diagnosis import rows as row_notes
from repscope._scoring.duration import Job, announce
from repscope._scoring.halves import HALF_DRAWS, WHOLE_SHARE, score_halves, within_range
from repscope._scoring.scored import Findings, NoScoreError, Slot, worst_score
from repscope.metrics import Metric

_SHARED_BY_ROLES = (Content.PRODUCTS, Content.PREPARED)  # each model is both an x and a y
_CACHE_SHARE = 0.4  # of the budget
_LENIENT_ALPHA = 0.5  # the rows' draws give a chance level and no test, so any design will do


class _LayerScores(NamedTuple):
    """One layer's (models, models) tables, NaN for a model that has no score; and findings by model."""

    raw: np.ndarray
    chance: np.ndarray
    adjusted: np.ndarray
    margin: np.ndarray
    findings: Findings


def compare_models(
    models: Mapping[str, Any],
    metric: Any = "cka-unbiased",
    conditions: Any = None,
    paired: Any = None,
    *,
    permutations: int = 9_999,
    alpha: float = 0.05,
    **options: Any,
) -> ModelComparison:
    """Score all pairs of many models, layer by layer, and test whether their conditions differ.

    Args:
        models: By name, anything that `compare` takes as a side. Layers are matched by name.
        conditions: One label per model, such as its training recipe, as a list or a dict by name.
        paired: One label per model, such as its seed, if models of different conditions share one.
        permutations: Of the models' conditions. If there are no more than this, each is used once.
        options: Those of `compare`, but for `aggregate` and `null`.
    """
    features, layers, found = common_layers(models)
    chosen = metrics.get(metric)
    settings = Options.of(
        "compare_models",
        options,
        refused=["aggregate", "null"],
        own=["conditions", "paired"],
        alpha=_LENIENT_ALPHA,
    )
    if settings.shuffle != "shift":
        settings = replace(settings, permutations=HALF_DRAWS)
    given = read_conditions(conditions, paired, list(features))
    draws, alpha = check_count(permutations), fraction("alpha", alpha, 0.05)
    labelled = None
    if given is not None:
        labelled = labellings(given.codes, given.paired, draws, alpha, Streams.of(settings.rng))

    with threads(settings.workers), progress_bar("Comparing", len(layers), settings.progress) as advance:
        sides = {label_of(name): model for name, model in features.items()}
        exact_chance = chosen._has_zero_chance and settings.shuffle is None and settings.control is None
        inputs = check_inputs(sides, [chosen], settings, null=not exact_chance, keep=())
        across = (_across_models(inputs, list(features), name, Cache()) for name in layers)
        halves = 0 if settings.interval is None else subsets.HALVES
        announce(
            [Job.of(chosen, side, side, halves) for side in across if side.layers], inputs, takes_null=False
        )
        scored = [_score_layer(chosen, inputs, list(features), name, advance) for name in layers]
        raw, chance, adjusted, margin = (np.array([each[part] for each in scored]) for part in range(4))
        complete = _complete_layers(raw, scored, list(features), chosen)
        found += _notes(chosen, inputs, layers, scored, complete)

    mutual = adjusted / 2 + adjusted.mT / 2
    tests = None if labelled is None else _tests(mutual, complete, labelled)
    all_notes = distinct([*found, *_on_tests(tests, given, layers, complete)])
    warn(all_notes)
    return ModelComparison(
        metric=str(chosen),
        names=tuple(features),
        layers=layers,
        scores=raw,
        chance_scores=chance,
        intervals=None if settings.interval is None else _intervals(raw, margin, chosen, inputs),
        embedding=classical_scaling(mutual[complete].mean(axis=0)),
        conditions=given and given.labels,
        **(tests._asdict() if tests else {}),
        n=inputs.design.n,
        alpha=alpha,
        notes=all_notes,
        settings=settings_of(
            chosen,
            inputs,
            bound=chosen.bound,
            lower_is_closer=chosen.lower_is_closer,
            symmetric=bool(chosen.symmetric),
            noise_can_shift=not isinstance(chosen, metrics.UnbiasedCKA),  # which noise only scales
            paired=given and given.paired_labels,
            labellings=labelled and len(labelled.codes),
            all_labellings=labelled and labelled.exact,
        ),
    )


def _score_layer(
    metric: Metric, inputs: Inputs, names: list[str], layer: str, advance: Advance
) -> _LayerScores:
    """The models' layers of this name are scored against each other as the layers of one side would be."""
    room = int(_CACHE_SHARE * inputs.budget)
    side = _across_models(inputs, names, layer, Cache(room, _SHARED_BY_ROLES))
    inputs = replace(inputs, budget=inputs.budget - room)
    empty = np.full((len(names), len(names)), np.nan)
    if not side.layers:
        advance(1)
        return _LayerScores(empty, empty, empty, empty, Findings())
    level = inputs.options.interval
    share = 1.0 if level is None else WHOLE_SHARE
    try:
        scored = score(
            metric, side, side, inputs.design, budget=inputs.budget, advance=portion(advance, share)
        )
    except NoScoreError as error:
        return _LayerScores(empty, empty, empty, empty, error.findings)

    def table(cells: np.ndarray) -> np.ndarray:
        whole = scored.spread(cells)
        return np.triu(whole) + np.triu(whole, 1).T if metric.symmetric else whole

    observed = scored.tables.scores[0]
    margin = np.zeros(observed.shape)
    if level is not None:
        halves = score_halves(scored, inputs, 0, portion(advance, 1 - share))
        margin = subsets.margin([half.tables.scores[0] for half in halves], inputs.design, level)
    chance, adjusted = scored.tables.chance(), scored.tables.adjusted()
    return _LayerScores(table(observed), table(chance), table(adjusted), table(margin), scored.findings)


def _place_of(side: Side, layer: str) -> int:
    return side.names.index(layer) if len(side.names) > 1 else 0


def _across_models(inputs: Inputs, names: list[str], layer: str, cache: Cache) -> Side:
    sides = list(inputs.sides.values())
    layers = {
        number: replace(side.layers[place], cache=cache)
        for number, side in enumerate(sides)
        if (place := _place_of(side, layer)) in side.layers
    }
    return Side(f"layer {layer!r}", tuple(names), layers, part="model", controls=sides[0].controls)


def _complete_layers(
    raw: np.ndarray, scored: list[_LayerScores], names: list[str], metric: Metric
) -> np.ndarray:
    """The layers that every model has a score for. There must be one."""
    complete = ~np.isnan(raw).any(axis=(1, 2))
    if not complete.any():
        reasons = [
            (names[slot.place], why) for each in scored for slot, why in each.findings.undefined.items()
        ]
        why = "Each is constant in some model, or explained wholly by the control."
        if reasons:
            why = f"{metric} is undefined for {label_of(reasons[0][0])}: {reasons[0][1]}"
        raise InputError(f"No layer has a score for every model. {why}")
    return complete


def _intervals(raw: np.ndarray, margin: np.ndarray, metric: Metric, inputs: Inputs) -> np.ndarray:
    worst = worst_score(metric, inputs.sides.values())
    return np.stack(within_range(raw, margin, metric.bound, worst, metric.lower_is_closer), axis=-1)


def _tests(mutual: np.ndarray, complete: np.ndarray, labelled: Labellings) -> ConditionTests:
    """The tests of the complete layers, and NaN for the others."""

    def spread_out(values: np.ndarray) -> np.ndarray:
        whole = np.full((len(complete), *values.shape[1:]), np.nan)
        whole[complete] = values
        return whole

    return ConditionTests(*map(spread_out, condition_tests(mutual[complete], labelled)))


def classical_scaling(scores: np.ndarray) -> np.ndarray:
    """Two coordinates for each model, whose distances are as near to √(1 − score) as two allow."""
    squares = (1 - scores).clip(min=0)
    np.fill_diagonal(squares, 0)
    values, vectors = np.linalg.eigh(double_centre(squares / -2))
    points = vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(min=0))
    return points * np.where(points[0] > 0, -1, 1)  # an axis has no sign of its own


def _notes(
    metric: Metric, inputs: Inputs, layers: tuple[str, ...], scored: list[_LayerScores], complete: np.ndarray
) -> list[str]:
    sides = list(inputs.sides.values())
    found = list(inputs.notes)
    for number, side in enumerate(sides):
        own = (
            _of_model(each.findings, number, _place_of(side, name))
            for each, name in zip(scored, layers, strict=True)
        )
        found += notes.on_layers(side, metric, "x")
        found += notes.on_findings(Findings.merged(own), metric, {"x": side})
        twin = next((other for other in sides[:number] if notes.is_same_model(other, side)), None)
        if twin is not None:
            found.append(f"{twin.label} and {side.label} are the same model: every layer is identical.")
    # A sign in the rows needs two models that show it; the first and the last stand for all.
    found += row_notes.on_rows(
        sides[0], sides[-1], inputs.design, inputs.options.interval is not None, tested=False
    )
    pairs = np.triu_indices(len(sides), 1)
    whole = [(name, each) for name, each, kept in zip(layers, scored, complete, strict=True) if kept]
    name, each = max(whole, key=lambda layer: np.ptp(layer[1].chance[pairs]))
    widths = [side.layers[_place_of(side, name)].width for side in sides]
    found += notes.on_ranking(metric, each.chance[pairs], widths)
    sign = -1 if metric.lower_is_closer else 1
    found += notes.on_room(
        metric, metric.bound, sign * max((sign * each.chance[pairs]).max() for _, each in whole)
    )
    if not metric.symmetric:
        found.append(
            f"{metric} is not symmetric. The means, the map and any test average its two directions; the "
            "table has both, with the first model as x."
        )
    if not complete.all():
        lacking = [name for name, kept in zip(layers, complete, strict=True) if not kept]
        found.append(
            f"The map and any test leave out layers that some model has no score for: {listing(lacking)}."
        )
    return notes.said_once(found, list(inputs.sides), "model")


def _of_model(findings: Findings, number: int, place: int) -> Findings:
    """What one layer's scoring found about one model, as findings about that model's layer."""
    own = Slot("x", place)
    reasons = [why for slot, why in findings.undefined.items() if slot.place == number]
    remarks = {
        (own, text): amount for (slot, text), amount in findings.remarks.items() if slot.place == number
    }
    return Findings({own: reasons[0]} if reasons else {}, remarks, findings.overshoot)


def _on_tests(
    tests: ConditionTests | None, given: Conditions | None, layers: tuple[str, ...], complete: np.ndarray
) -> Iterator[str]:
    if tests is None or given is None:
        return
    yield from given.notes
    if at_chance := [layers[place] for place in np.flatnonzero(complete & np.isnan(tests.shift))]:
        yield (
            "The shift is undefined where the models of a condition agree no more than chance: "
            f"{listing(at_chance)}."
        )
