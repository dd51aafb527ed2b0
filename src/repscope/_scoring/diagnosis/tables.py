"""Notes on a table of scores: the pair that was chosen, and the chance level."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from repscope._base import Note
from repscope._chance.aggregates import Aggregate, Totals, chance_adjusted
from repscope._compute.cache import Content
from repscope._compute.pairwise import gram
from repscope._data.layer import Layer
from repscope._scoring import Scores
from repscope._scoring.diagnosis.layers import DOMINANT_SHARE, about, on_twins, shared_places
from repscope._scoring.scores import Cell
from repscope.metrics import Metric

_LITTLE_ROOM = 0.05  # between chance and the best possible score, as a share of the metric's range
_SAMPLED_ROWS, _FEWEST_DIRECTIONS = 96, 32
_NEARLY_IDENTICAL = 0.995  # a chance-adjusted score
# Chance levels differ if they are this far apart; or, between layers of unequal widths, the smaller gap.
_CHANCE_GAP, _SMALL_CHANCE_GAP = 0.01, 0.001


def without_shared_layers(scores: Scores, aggregate: Aggregate) -> tuple[Scores, list[Note]]:
    """A layer that both sides hold would win any choice of the best, and say nothing of the others."""
    x, y = scores.x.only(scores.places_x), scores.y.only(scores.places_y)
    if not aggregate.selects(scores.tables) or not (shared_x := shared_places(x, y)):
        return scores, []
    shared_y = shared_places(y, x)
    own_x = [place for place in scores.places_x if place not in shared_x]
    own_y = [place for place in scores.places_y if place not in shared_y]
    if not own_x or not own_y or (aggregate.is_named("top") and aggregate.k > len(own_x) * len(own_y)):
        return scores, []
    text = f"the same numbers are in {y.label}, as where training left a layer alone, so left out of both."
    return scores.only(own_x, own_y), [about("shared-layer", x, shared_x, text)]


def on_aggregate(scores: Scores, aggregate: Aggregate, best: Cell) -> Iterator[Note]:
    """A model against itself, a best pair that is all but one layer, and what dominates that pair."""
    x, y = scores.x, scores.y
    twins = list(on_twins([x, y], " Any layer that is paired with itself scores the best that it can."))
    yield from twins
    if aggregate.is_named("diagonal"):
        pairs = dict(scores.names_of((row, column)) for row, column in np.argwhere(scores.tables.diagonal))
        if any(own != other and own in y.names for own, other in pairs.items()):
            text = f"The diagonal goes by depth, and so pairs {', '.join(map(' with '.join, pairs.items()))}."
            yield Note("layers-paired-by-depth", text, layers=pairs)
    can_be_best = scores.metric.bound is not None and aggregate.selects(scores.tables)
    if not twins and can_be_best and scores.tables.adjusted()[best] >= _NEARLY_IDENTICAL:
        first, second = scores.names_of(best)
        yield Note(
            "best-pair-identical",
            f"The best pair, {first!r} of {x.label} with {second!r} of {y.label}, is nearly identical. For "
            "how the other layers agree, see the table, or use compare_models.",
        )
    places = scores.places_x[best[0]], scores.places_y[best[1]]
    for role, side, place in zip("xy", (x, y), places, strict=True):
        if not scores.metric._ignores_column_scale(role) and (share := _dominant_share(side.layers[place])):
            text = (
                f"one direction holds {share:.0%} of the variance, so scores mostly reflect that direction."
            )
            yield about("dominant-direction", side, [place], text)


def _dominant_share(layer: Layer) -> float:
    """That of the first principal component in a sample of the rows, if it is over half; or else 0."""

    def measure() -> float:
        rows = np.linspace(0, layer.n - 1, min(layer.n, _SAMPLED_ROWS)).astype(int)
        variances = np.linalg.eigvalsh(gram(layer.centred_rows(rows)))
        largest, total = float(variances[-1]), float(variances.sum())
        return largest / total if largest > DOMINANT_SHARE * total else 0.0

    scatter = layer.columns.scatter
    if (
        layer.kind != "features"
        or min(layer.shape) < _FEWEST_DIRECTIONS
        or scatter.max() > DOMINANT_SHARE * scatter.sum()
    ):
        return 0.0  # among few directions one often dominates, and a dominant column has a note of its own
    return layer.cached(Content.FACTS, "dominant direction", measure)


def on_ties(
    totals: Totals, pvalue: float, alpha: float, what: str, of_queries: bool = False
) -> Iterator[Note]:
    """A score that no shuffle beats, and that too many equal."""
    closeness = -totals.scores if totals.lower_is_closer else totals.scores
    if pvalue > alpha and closeness[1:].max() <= closeness[0] + totals.tolerance:
        cause = "most rows of a side are alike. Use more distinct items"
        if of_queries:
            cause = "few queries share any neighbour, in a large gallery. Use more queries, or a larger k"
        yield Note(
            "cannot-reach-alpha",
            f"No shuffle scores better than {what}, but many score the same, so p cannot be under about "
            f"{pvalue:.2g}. That happens when {cause}.",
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
            f"taken off, so {metric} measures {cause} as well as agreement. cka-unbiased does not.",
        )
