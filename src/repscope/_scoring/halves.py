"""Scores on half-samples, and the interval that their spread gives."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from repscope._base import in_context
from repscope._base.progress import step
from repscope._chance.aggregates import Aggregate, Totals
from repscope._chance.designs import Halves
from repscope._scoring.score import score
from repscope._scoring.scores import Scores

_WHOLE_SHARE = 0.35  # roughly, of the time when halves are scored too


def whole_share(interval: float | None) -> float:
    """The share of the progress bar for all rows, before any halves."""
    return 1.0 if interval is None else _WHOLE_SHARE


def score_halves(
    whole: Scores, halves: Halves, share: float = 1 - _WHOLE_SHARE, *, may_have_gaps: bool = False
) -> Iterator[Scores]:
    """Each half in turn, on the layers that have a score in the whole. They are a `share` of the step."""
    x, y = whole.x.only(whole.places_x), whole.y.only(whole.places_y)
    for half in halves:
        where = f"An interval scores halves of the data, and on one of {half.n:,} rows: "
        with step(share / len(halves)), in_context(where):
            scores = score(whole.metric, x, y, half, may_be_empty=True)
            if not may_have_gaps:
                scores.refuse_gaps()
        yield scores


def raw_interval(
    whole: Scores, halves: Iterable[Scores], aggregate: Aggregate, totals: Totals, level: float
) -> tuple[float, float]:
    """The raw score plus or minus a margin, within the metric's range."""
    scores = [aggregate.totals(half.only(whole.places_x, whole.places_y).tables).scores[0] for half in halves]
    margin = float(whole.design.margin(scores, level, totals.scores[0] - totals.scores[1:].mean()))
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
