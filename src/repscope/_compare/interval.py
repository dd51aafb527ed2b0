"""Scores on half-samples, and the interval that their spread gives."""

from dataclasses import replace

import numpy as np

from repscope._compare.scoring import Scored, Scoring
from repscope._compare.setup import Setup
from repscope._errors import InputError
from repscope._progress import Advance, portion
from repscope.inference import subsets
from repscope.inference.aggregates import Totals
from repscope.inference.designs import Design

HALF_DRAWS = 20  # enough for a chance level, whose error then only widens the interval a little


def score_half(scoring: Scoring, half: Design, advance: Advance) -> Scored:
    """Score one half-sample on the same layers as the whole."""
    again = replace(scoring, undefined=dict(scoring.undefined), remarks={})
    try:
        scored = again(half, portion(advance, 1 / subsets.HALVES))
        for (role, place), reason in again.undefined.items():
            if (role, place) not in scoring.undefined:
                side = scoring.x if role == "x" else scoring.y
                raise InputError(f"{scoring.metric} is undefined for {side.describe(place)}: {reason}")
    except InputError as error:
        raise InputError(
            f"An interval scores halves of the data, and on one of {half.n:,} rows: {error}"
        ) from None
    return scored


def raw_interval(
    setup: Setup, scoring: Scoring, totals: Totals, advance: Advance
) -> tuple[float, float] | None:
    if setup.options.interval is None:
        return None
    aggregate, adjusted = setup.aggregate, setup.aggregate.is_named("max-adjusted")
    halves, freedom = subsets.halves(setup.design, setup.streams.child("halves"), HALF_DRAWS * adjusted)
    scores = [aggregate.totals(score_half(scoring, half, advance).tables).scores[0] for half in halves]
    margin = subsets.margin(np.array(scores), freedom, setup.options.interval)
    worst = None if adjusted or aggregate.function is not None else scoring.metric.worst
    floor, ceiling = (totals.bound, worst) if totals.lower_is_closer else (worst, totals.bound)
    raw = float(totals.scores[0])
    return (
        raw - margin if floor is None else max(raw - margin, min(raw, floor)),
        raw + margin if ceiling is None else min(raw + margin, max(raw, ceiling)),
    )
