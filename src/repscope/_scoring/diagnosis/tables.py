"""Notes on a table of scores: the pair that was chosen, and the chance level."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from repscope._base import Fix, Note, listing
from repscope._chance.aggregates import Aggregate, chance_adjusted
from repscope._scoring import Scores
from repscope._scoring.diagnosis.layers import on_twins
from repscope._scoring.scores import Cell
from repscope.metrics import Metric

_LITTLE_ROOM = 0.05  # between chance and the best possible score, as a share of the metric's range
_NEARLY_IDENTICAL = 0.995  # a chance-adjusted score
# Chance levels differ if they are this far apart; or, between layers of unequal widths, the smaller gap.
_CHANCE_GAP, _SMALL_CHANCE_GAP = 0.01, 0.001


def on_aggregate(scores: Scores, aggregate: Aggregate, best: Cell, advice: str = "") -> Iterator[Note]:
    """A model against itself, a best pair that both models simply share, and a diagonal in doubt."""
    x, y = scores.x, scores.y
    twins = list(on_twins([x, y], " Any layer that is paired with itself scores the best that it can."))
    yield from twins
    if not twins and aggregate.selects(scores.tables):
        layer_x, layer_y = scores.layers_of(best)
        identical = layer_x.equals(layer_y)
        if identical or (
            scores.metric.bound is not None and scores.tables.adjusted()[best] >= _NEARLY_IDENTICAL
        ):
            first, second = scores.names_of(best)
            advice = (
                advice or f"For two states of one model, use compare_models or {Fix(aggregate='diagonal')}"
            )
            yield Note(
                "best-pair-identical",
                f"The best pair, {first!r} of {x.label} with {second!r} of {y.label}, is "
                f"{'identical' if identical else 'nearly identical'}, as a layer is that training left "
                f"alone, and so says little of the other layers. {advice}.",
            )
    if aggregate.is_named("diagonal") and set(x.names) != set(y.names):
        moved = [
            name for name, other in zip(x.names, y.names, strict=True) if name != other and name in y.names
        ]
        if moved:
            yield Note(
                "diagonal-by-position",
                f"The layers of {x.label} and {y.label} do not all have the same names, so 'diagonal' pairs "
                f"them by position, and does not pair these with their namesakes: {listing(moved)}.",
            )


def on_hidden_pair(scores: Scores, best: Cell, significant: np.ndarray, advice: str) -> Iterator[Note]:
    if not significant.any():
        return
    adjusted = chance_adjusted(scores.tables)(scores.tables.scores[0])
    row, column = np.unravel_index(np.where(significant, adjusted, -np.inf).argmax(), adjusted.shape)
    better = adjusted[row, column]
    if is_far_below(adjusted[best], better):
        first, second = scores.names_of((int(row), int(column)))
        yield Note(
            "hidden-pair",
            f"The best raw layer pair of {scores.metric} owes its place to a high chance level: adjusted for "
            f"chance it scores {adjusted[best]:z.3f}, while {first!r} with {second!r} scores "
            f"{better:.3f}. {advice}.",
        )


def is_far_below(adjusted: float, better: float) -> bool:
    return adjusted < min(0.75 * better, better - 0.02)


def on_room(metric: Metric, best: float | None, chance: float) -> Iterator[Note]:
    if best is None or metric.worst is None or metric.bound is None:
        return
    if abs(best - chance) < _LITTLE_ROOM * min(1, abs(metric.bound - metric.worst)):
        yield Note(
            "saturated",
            f"Chance is {chance:.3f}, next to the best possible score of {best:g}: {metric} "
            "saturates here and has little room to show agreement. Use more rows, or other parameters "
            "(a smaller k, a larger bandwidth, fewer components).",
        )


def on_ranking(
    metric: Metric, chances: Sequence[float] | np.ndarray, widths: Iterable[int]
) -> Iterator[Note]:
    """For a result that ranks models, of these chance levels and widths, by a metric that width moves."""
    if metric._width_effect is None:
        return
    low, high = float(np.min(chances)), float(np.max(chances))
    one_width = len(set(widths)) == 1
    if high - low > (_CHANCE_GAP if one_width else _SMALL_CHANCE_GAP):
        cause = "the number of dimensions that each uses" if one_width else "width"
        yield Note(
            "ranking-by-width",
            f"The chance level of {metric} differs between the models ({low:.3f} to {high:.3f}), as it does "
            f"between unequal widths. Unequal widths {metric._width_effect} {metric} even after chance is "
            f"taken off, so this ranking may reflect {cause}. Rank models by cka-unbiased.",
        )
