"""Scores on half-samples, and the interval that their spread gives."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._base.progress import Advance, portion
from repscope._chance import subsets
from repscope._chance.aggregates import Aggregate, Totals
from repscope._chance.designs import Design
from repscope._scoring import Inputs, Scored, score
from repscope._scoring.chunks import TooLargeError

HALF_DRAWS = 20  # enough for a chance level, whose error then only widens the interval a little
WHOLE_SHARE = 0.2  # of the progress bar, when halves are scored too


def half_draws(aggregate: Aggregate) -> int:
    """The permutations that this aggregate needs on each half."""
    return HALF_DRAWS if aggregate.is_named("max-adjusted") else 0


def score_halves(whole: Scored, inputs: Inputs, draws: int, advance: Advance) -> Iterator[Scored]:
    """Each half-sample in turn, or none if no interval was asked for."""
    if inputs.options.interval is not None:
        for half in subsets.halves(whole.design, draws).firsts():
            yield score_half(whole, half, inputs.budget, portion(advance, 1 / subsets.HALVES))


def score_half(whole: Scored, half: Design, budget: int, advance: Advance) -> Scored:
    """One half-sample, on the layers that have a score in the whole."""
    sides = {"x": whole.x.only(whole.places_x), "y": whole.y.only(whole.places_y)}
    try:
        scored = score(whole.metric, sides["x"], sides["y"], half, budget=budget, advance=advance)
        for slot, reason in sorted(scored.findings.undefined.items()):
            layer = sides[slot.role].describe(slot.place)
            raise InputError(f"{whole.metric} is undefined for {layer}: {reason}")
    except InputError as error:
        kind = TooLargeError if isinstance(error, TooLargeError) else InputError
        raise kind(f"An interval scores halves of the data, and on one of {half.n:,} rows: {error}") from None
    return scored


def raw_interval(
    whole: Scored, halves: Iterable[Scored], aggregate: Aggregate, totals: Totals, level: float
) -> tuple[float, float]:
    """The raw score plus or minus a margin, within the metric's range."""
    scores = [aggregate.totals(half.tables).scores[0] for half in halves]
    margin = float(subsets.margin(scores, whole.design, level))
    rescaled = aggregate.is_named("max-adjusted") or aggregate.function is not None
    worst = None if rescaled else whole.worst
    low, high = within_range(float(totals.scores[0]), margin, totals.bound, worst, totals.lower_is_closer)
    return float(low), float(high)


def within_range(
    raw: Any, margin: Any, best: float | None, worst: float | None, lower_is_closer: bool
) -> tuple[Any, Any]:
    """`raw` plus or minus `margin`, cut at the best and the worst possible score."""
    floor, ceiling = (best, worst) if lower_is_closer else (worst, best)
    low = raw - margin if floor is None else np.maximum(raw - margin, np.minimum(raw, floor))
    high = raw + margin if ceiling is None else np.minimum(raw + margin, np.maximum(raw, ceiling))
    return low, high
