"""Is x closer to one model than to another?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope import metrics
from repscope._base import distinct, fraction, warn
from repscope._base.progress import Advance, portion, progress_bar
from repscope._chance import subsets
from repscope._chance.aggregates import Aggregate, Totals
from repscope._compute.pool import threads
from repscope._questions.common.names import names_of
from repscope._questions.common.result import settings_of
from repscope._questions.difference.result import RIVALS, Difference
from repscope._scoring import Inputs, Options, Scored, Side, check_inputs, score
from repscope._scoring.diagnosis import layers as notes
from repscope._scoring.diagnosis import rows as row_notes
from repscope._scoring.diagnosis.lookalikes import on_lookalikes
from repscope._scoring.duration import Job, announce
from repscope._scoring.halves import HALF_DRAWS, WHOLE_SHARE, score_half
from repscope.metrics import Metric

if TYPE_CHECKING:
    pass


def difference(
    x: Any, y1: Any, y2: Any, metric: Any = "cka-unbiased", *, interval: float = 0.95, **options: Any
) -> "Difference":
    """Is x closer to y1 than to y2, once each pair's own chance level is taken off?

    Both pairs are scored on the same half-samples, so noise that they share cancels. Where the aggregate
    picks layers, they are picked on one half of the items and scored on the other, so that more layers
    gain nothing by luck. The other keyword arguments are those of `compare`.
    """
    chosen = metrics.get(metric)
    settings = Options.of("difference", options, interval=fraction("interval", interval, 0.95))
    aggregate = Aggregate.of(settings.aggregate)
    with threads(settings.workers), progress_bar("Comparing", 2, settings.progress) as advance:
        inputs = check_inputs({"x": x, "y1": y1, "y2": y2}, [chosen], settings)
        design, budget = replace(inputs.design, chance_only=True), inputs.budget
        announce([_job(chosen, inputs["x"], inputs[y]) for y in RIVALS], inputs)
        wholes = [
            score(
                chosen, inputs["x"], inputs[y], design, budget=budget, advance=portion(advance, WHOLE_SHARE)
            )
            for y in RIVALS
        ]
        held_out = any(aggregate.selects(whole.tables) for whole in wholes)
        on_halves = _held_out_scores if held_out else _half_scores
        parts = np.array(
            [list(on_halves(whole, aggregate, budget, portion(advance, 1 - WHOLE_SHARE))) for whole in wholes]
        )
        totals = [_adjusted(whole, aggregate) for whole in wholes]
        found = distinct(_notes(inputs, wholes, aggregate, totals))
        if held_out:
            found += tuple(subsets.halves(design).notes())

    first, second = parts.mean(axis=1).tolist() if held_out else [float(each.scores[0]) for each in totals]
    estimate = first - second
    margin = float(subsets.margin(parts[0] - parts[1], design, interval))
    warn(found)
    return Difference(
        metric=str(chosen),
        estimate=estimate,
        interval=(estimate - margin, estimate + margin),
        level=float(interval),
        scores=(first, second),
        n=design.n,
        notes=found,
        best_layers=(wholes[0].names_of(totals[0].best), wholes[1].names_of(totals[1].best)),
        settings=settings_of(
            chosen,
            inputs,
            aggregate=str(aggregate),
            held_out=held_out,
            layers={label: len(side.names) for label, side in inputs.sides.items()},
        ),
        _names=names_of(inputs),
    )


def _job(metric: Metric, x: Side, y: Side) -> Job:
    has_choice = len(x.layers) * len(y.layers) > 1
    return Job.of(metric, x, y, (2 if has_choice else 1) * subsets.HALVES, HALF_DRAWS)


def _adjusted(scored: Scored, aggregate: Aggregate) -> Totals:
    return aggregate.totals(scored.tables, scored.tables.chance())


def _half_scores(whole: Scored, aggregate: Aggregate, budget: int, advance: Advance) -> Iterator[float]:
    """The chance-adjusted aggregate of each half."""
    for half in subsets.halves(whole.design, HALF_DRAWS).firsts():
        scored = score_half(whole, half, budget, portion(advance, 1 / subsets.HALVES))
        yield float(_adjusted(scored, aggregate).scores[0])


def _held_out_scores(whole: Scored, aggregate: Aggregate, budget: int, advance: Advance) -> Iterator[float]:
    """For each half, and for the rest: its chance-adjusted score on the layers that the other one picks."""
    halves = subsets.halves(whole.design.with_shifts_spread(HALF_DRAWS), HALF_DRAWS)
    per_half = portion(advance, 1 / (2 * subsets.HALVES))
    for both in zip(halves.firsts(), halves.seconds(), strict=True):
        first, second = (score_half(whole, half, budget, per_half).tables.adjusted() for half in both)
        yield float(first[aggregate.choose(second, whole.tables.diagonal)].mean())
        yield float(second[aggregate.choose(first, whole.tables.diagonal)].mean())


def _notes(inputs: Inputs, wholes: list[Scored], aggregate: Aggregate, totals: list[Totals]) -> Iterator[str]:
    yield from inputs.notes
    chances, widths = [], []
    for whole, total in zip(wholes, totals, strict=True):
        chances.append(whole.tables.chance()[total.best])
        widths.append(whole.y.layers[whole.places_y[total.best[1]]].width)
        yield from notes.on_scoring(whole)
        yield from row_notes.on_rows(whole.x, whole.y, whole.design, halved=True)
        yield from notes.on_aggregate(whole, aggregate, total.best)
        yield from on_lookalikes(whole, total.best, inputs)
        yield from notes.on_room(whole.metric, whole.metric.bound, chances[-1])
    if notes.is_same_model(inputs["y1"], inputs["y2"]):
        yield "y1 and y2 are the same model: every layer is identical."
    yield from notes.on_ranking(wholes[0].metric, chances, widths)
    if aggregate.function is not None and any(whole.tables.scores[0].size > 1 for whole in wholes):
        yield (
            f"The aggregate {aggregate.name!r} is a function, whose choice of layers cannot be held out. If "
            "it picks the best layers, the model with more layers gains by luck: use a named aggregate."
        )
