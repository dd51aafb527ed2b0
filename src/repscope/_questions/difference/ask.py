"""Is x closer to one model than to another?"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from repscope import metrics
from repscope._base import Aside, InputError, Note, fraction
from repscope._base.progress import step
from repscope._chance.aggregates import Aggregate, Totals
from repscope._chance.designs import HALF_DRAWS, HALVES
from repscope._questions.common.names import names_of
from repscope._questions.common.result import settings_of
from repscope._questions.difference.result import RIVALS, Difference
from repscope._scoring import Findings, Options, Scores, Sides, diagnosis, prepare, score, score_halves
from repscope._scoring.beyond import floor_of
from repscope._scoring.halves import whole_share
from repscope._show.result import announced


def difference(
    x: Any, y1: Any, y2: Any, metric: Any = "cka-unbiased", *, interval: float = 0.95, **options: Any
) -> Difference:
    """Is x closer to y1 than to y2, once each pair's own chance level is taken off?

    Both pairs are scored on the same half-samples, so noise that they share cancels. Where the aggregate
    picks layers, they are picked on one half of the items and scored on the other, so that more layers
    gain nothing by luck. The other keyword arguments are those of `compare`.
    """
    chosen = metrics.get(metric)
    settings = Options.of(
        "difference", options, own=["queries"], interval=fraction("interval", interval, 0.95)
    )
    aggregate = Aggregate.of(settings.aggregate)
    with settings.run.started("Comparing"):
        sides = prepare({"x": x, "y1": y1, "y2": y2}, [chosen], settings)
        if aggregate.function is not None and len(sides["y1"].layers) != len(sides["y2"].layers):
            raise InputError(
                f"The aggregate {aggregate.name!r} is a function, whose choice of layers cannot be held out, "
                "so the model with more layers would gain by luck. Use a named aggregate, or as many layers."
            )
        design = sides.design.for_chance_level()
        wholes, on_halves, notes = [], [], []
        for rival in RIVALS:
            with step(whole_share(interval) / len(RIVALS)):
                scores = score(chosen, sides["x"], sides[rival], design)
            whole, shared = diagnosis.without_shared_layers(scores, aggregate)
            wholes.append(whole)
            notes += shared
        held_out = any(aggregate.selects(whole.tables) for whole in wholes)
        for whole in wholes:
            with step((1 - whole_share(interval)) / len(RIVALS)):
                on_halves.append((_held_out_scores if held_out else _half_scores)(whole, aggregate))
        totals = [_adjusted(whole, aggregate) for whole in wholes]
        notes += _notes(sides, wholes, aggregate, totals)

    first, second = map(
        float, np.mean(on_halves, axis=1) if held_out else [each.scores[0] for each in totals]
    )
    estimate = first - second
    margin = float(design.margin(np.subtract(on_halves[0], on_halves[1]), interval, max(first, second)))
    closer = int(estimate < 0)
    if abs(estimate) > margin and not _agrees_beyond_control(sides, wholes[closer], aggregate, 1 - interval):
        margin = abs(estimate)
        text = f"x and {RIVALS[closer]} are not shown to agree beyond the control, so the interval reaches 0."
        notes.append(Aside("not-beyond-control", text))
    if abs(estimate) > margin:
        pair = wholes[closer].layers_of(totals[closer].best)
        notes += diagnosis.on_agreement(sides, [pair], f"x and {RIVALS[closer]}")
    layers = {label: len(side.names) for label, side in sides.items()}
    result = Difference(
        metric=str(chosen),
        estimate=estimate,
        interval=(estimate - margin, estimate + margin),
        level=float(interval),
        scores=(first, second),
        n=design.n,
        notes=tuple(notes),
        best_layers=(wholes[0].names_of(totals[0].best), wholes[1].names_of(totals[1].best)),
        settings=settings_of(
            chosen,
            sides,
            aggregate=str(aggregate),
            held_out=held_out,
            layers=layers,
            queries=sides.options.chance.queries,
        ),
        _names=names_of(sides),
    )
    return announced(result)


def _agrees_beyond_control(sides: Sides, scores: Scores, aggregate: Aggregate, alpha: float) -> bool:
    """What a control leaves can raise one score more than the other, with no agreement beyond it."""
    alpha = max(alpha, 1 / scores.design.denominator)
    with sides.options.run.started("Testing"):
        floor = floor_of(sides, scores, aggregate, claimed_at=alpha)
    return floor is None or floor.pvalue <= alpha


def _adjusted(scores: Scores, aggregate: Aggregate) -> Totals:
    return aggregate.totals(scores.tables, scores.tables.chance())


def _half_scores(whole: Scores, aggregate: Aggregate) -> list[float]:
    """The chance-adjusted aggregate of each half."""
    halves = score_halves(whole, whole.design.halves(HALF_DRAWS), share=1)
    return [_adjusted(half, aggregate).scores[0] for half in halves]


def _held_out_scores(whole: Scores, aggregate: Aggregate) -> list[float]:
    """For each half, and for the rest: its chance-adjusted score on the layers that the other one picks."""
    halves = score_halves(whole, whole.design.thinned().halves(HALF_DRAWS, and_rest=True), share=1)
    tables = np.array([half.tables.adjusted() for half in halves])
    if whole.design.moves_groups:
        # In a half few groups share a size, so many stay in place, and their agreement counts as chance.
        tables += whole.tables.adjusted() - tables.mean(axis=0)
    others = np.roll(tables, HALVES, axis=0)
    picks = [aggregate.choose(other, whole.tables.diagonal) for other in others]
    return [table[picked].mean() for table, picked in zip(tables, picks, strict=True)]


def _notes(sides: Sides, wholes: list[Scores], aggregate: Aggregate, totals: list[Totals]) -> Iterator[Note]:
    metric = wholes[0].metric
    yield from diagnosis.on_sides(sides, metric, Findings.merged(whole.findings for whole in wholes))
    yield from diagnosis.on_subjects(sides)
    chances, widths = [], []
    for whole, total in zip(wholes, totals, strict=True):
        chances.append(whole.tables.chance()[total.best])
        widths.append(whole.layers_of(total.best)[1].width)
        yield from diagnosis.on_aggregate(whole, aggregate, total.best)
        yield from diagnosis.on_room(metric, metric.bound, chances[-1])
    yield from diagnosis.on_twins(sides[rival] for rival in RIVALS)
    yield from diagnosis.on_ranking(metric, chances, widths)
