"""What a reader must know about layers and scores, to read a result rightly."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from repscope._base import Note, listing
from repscope._chance.aggregates import Aggregate, Totals, chance_adjusted
from repscope._compute.cache import Content
from repscope._data.matrices import rdm_doubt
from repscope._data.rows.subject_names import look_like_subjects
from repscope._scoring import Scored, Side
from repscope._scoring.scored import Findings
from repscope.metrics import Metric

_DOMINANT_SHARE = 0.5
_FEWEST_COLUMNS = 5  # of fewer, one often holds half of the variance by chance
_NOTABLE_OVERSHOOT = 1e-4
_LITTLE_ROOM = 0.05  # between chance and the best possible score, as a share of the metric's range
_NEARLY_IDENTICAL = 0.995  # a chance-adjusted score
_USE_DIAGONAL = "For two states of one model, use compare_models or aggregate='diagonal' (--aggregate)"
# Chance levels differ if they are this far apart; or, between layers of unequal widths, the smaller gap.
_CHANCE_GAP, _SMALL_CHANCE_GAP = 0.01, 0.001


def about(side: Side, places: Sequence[int], text: str) -> Note:
    """A note on some layers of one side."""
    layers = side.describe(places[0]).removeprefix(side.label)
    if len(places) > 1:
        layers = f", layers {listing([side.names[place] for place in places], 6)}"
    return _on(side.label, f"{layers}: {text}")


def said_once(found: Sequence[str], labels: Sequence[str], what: str) -> list[str]:
    """What is said of all these sides in the same words is said once, of "Every {what}"."""
    sides: dict[str, set[str]] = defaultdict(set)
    for note in found:
        if isinstance(note, Note) and note.about in labels:
            sides[note.removeprefix(note.about)].add(note.about)

    def merged(note: str) -> str:
        if not isinstance(note, Note) or note.about not in labels:
            return note
        rest = note.removeprefix(note.about)
        return f"Every {what}{rest}" if len(sides[rest]) == len(labels) > 1 else note

    return list(map(merged, found))


def on_subjects(side: Side) -> Iterator[str]:
    if look_like_subjects(side.names):
        yield _on(
            side.label,
            f": its layers ({listing(side.names, 3)}) look like subjects, but are compared as the layers of "
            "one model, so this is no result for the group. Use compare_subjects (repscope subjects).",
        )


def on_scoring(scored: Scored) -> Iterator[str]:
    """The layers of both sides, and what the metric found in them."""
    sides = {"x": scored.x, "y": scored.y}
    for role, side in sides.items():
        yield from on_subjects(side)
        yield from on_layers(side, scored.metric, role)
    yield from on_findings(scored.findings, scored.metric, sides)


def on_layers(side: Side, metric: Metric, role: str) -> Iterator[str]:
    """Constant layers, features that look like an RDM, and layers that one column dominates."""
    given = side.given or side
    if constant := [place for place in range(len(side.names)) if place not in given.layers]:
        yield about(side, constant, "constant (every row is the same), so left out.")
    if explained := [place for place in given.layers if place not in side.layers]:
        yield about(side, explained, "the control explains it wholly, so left out.")
    if dropped := [place for place, layer in side.layers.items() if layer.dropped]:
        column = side.layers[dropped[0]].dropped[0]
        text = f"a constant column (column {column}) is so large that it hides the others, so it is left out."
        yield about(side, dropped, text)
    if doubt := _first_square_in_doubt(given):
        yield _on(side.label, f": {doubt}")
    if not metric._ignores_column_scale(role):
        yield from _on_dominant_columns(side)


def _first_square_in_doubt(side: Side) -> str | None:
    squares = [p for p, layer in side.layers.items() if layer.kind == "features" and layer.n == layer.width]
    if not squares:
        return None
    name, layer = side.names[squares[0]], side.layers[squares[0]]
    return layer.cached(Content.FACTS, "doubt", lambda: rdm_doubt(name, layer.source()))


def _on_dominant_columns(side: Side) -> Iterator[str]:
    scatters = {
        place: layer.columns.scatter
        for place, layer in side.layers.items()
        if layer.kind == "features" and layer.width >= _FEWEST_COLUMNS
    }
    shares = {place: scatter.max() / scatter.sum() for place, scatter in scatters.items()}
    if dominated := [place for place, share in shares.items() if share > _DOMINANT_SHARE]:
        worst = max(dominated, key=lambda place: shares[place])
        yield about(
            side,
            dominated,
            f"one dominant column holds over half of the variance (column {scatters[worst].argmax()} holds "
            f"{shares[worst]:.0%}), so scores mostly reflect that column. Consider preprocess='platonic' or "
            "'zscore' (--preprocess).",
        )


def on_findings(findings: Findings, metric: Metric, sides: dict[str, Side]) -> Iterator[str]:
    """Layers that the metric has no value for, and the metric's own remarks."""
    if findings.overshoot > _NOTABLE_OVERSHOOT:
        yield (
            f"{metric} passed its best possible score by up to {findings.overshoot:.3g}, and was "
            "capped. It is unstable on these data: use more rows, or a smaller k."
        )
    for role, side in sides.items():
        reasons: dict[str, list[int]] = defaultdict(list)
        remarks: dict[str, dict[int, float]] = defaultdict(dict)
        for slot, reason in sorted(findings.undefined.items()):
            if slot.role == role:
                reasons[reason].append(slot.place)
        for (slot, text), amount in sorted(findings.remarks.items()):
            if slot.role == role:
                remarks[text][slot.place] = amount
        for reason, places in reasons.items():
            yield about(side, places, f"left out, as {metric} is undefined: {reason}")
        for text, amounts in remarks.items():
            most = " (The largest figure is shown.)" if len(set(amounts.values())) > 1 else ""
            yield about(side, list(amounts), text.format(max(amounts.values())) + most)


def on_aggregate(
    scored: Scored, aggregate: Aggregate, best: tuple[int, int], advice: str = _USE_DIAGONAL
) -> Iterator[str]:
    """A model against itself, a best pair that both models simply share, and a diagonal in doubt."""
    x, y = scored.x, scored.y
    if is_same_model(x, y):
        yield (
            f"{x.label} and {y.label} are the same model: every layer is identical, so any layer that is "
            "paired with itself scores the best that it can."
        )
    elif aggregate.selects(scored.tables):
        identical = scored.is_identical(best)
        if identical or (scored.metric.bound is not None and _adjusted(scored, best) >= _NEARLY_IDENTICAL):
            first, second = scored.names_of(best)
            yield (
                f"The best pair, {first!r} of {x.label} with {second!r} of {y.label}, is "
                f"{'identical' if identical else 'nearly identical'}, as a layer is that training left "
                f"alone, and so says little of the other layers. {advice}."
            )
    if aggregate.is_named("diagonal") and set(x.names) != set(y.names):
        moved = [
            name for name, other in zip(x.names, y.names, strict=True) if name != other and name in y.names
        ]
        if moved:
            yield (
                f"The layers of {x.label} and {y.label} do not all have the same names, so 'diagonal' pairs "
                f"them by position, and does not pair these with their namesakes: {listing(moved)}."
            )


def _adjusted(scored: Scored, cell: tuple[int, int]) -> float:
    return float(scored.tables.adjusted()[cell])


def is_same_model(x: Side, y: Side) -> bool:
    """Whether both have the same layers, in any order."""
    if len(x.layers) != len(y.layers):
        return False
    by_range = defaultdict(list)
    for other in y.layers.values():
        by_range[other.columns.high.tobytes()].append(other)
    return all(any(map(layer.equals, by_range[layer.columns.high.tobytes()])) for layer in x.layers.values())


def on_chance(scored: Scored, aggregate: Aggregate, totals: Totals, significant: np.ndarray) -> Iterator[str]:
    """A chance level that leaves no room, and a raw maximum that hides a better layer pair."""
    yield from on_room(scored.metric, totals.bound, float(totals.scores[1:].mean()))
    if aggregate.is_named("max"):
        yield from on_hidden_pair(
            scored, totals.best, significant, "Use aggregate='max-adjusted' (--aggregate)"
        )


def on_hidden_pair(
    scored: Scored, best: tuple[int, int], significant: np.ndarray, advice: str
) -> Iterator[str]:
    if not significant.any():
        return
    adjusted = chance_adjusted(scored.tables)(scored.tables.scores[0])
    row, column = np.unravel_index(np.where(significant, adjusted, -np.inf).argmax(), adjusted.shape)
    better = adjusted[row, column]
    if is_far_below(adjusted[best], better):
        first, second = scored.names_of((int(row), int(column)))
        yield (
            f"The best raw layer pair of {scored.metric} owes its place to a high chance level: adjusted for "
            f"chance it scores {adjusted[best]:z.3f}, while {first!r} with {second!r} scores "
            f"{better:.3f}. {advice}."
        )


def is_far_below(adjusted: float, better: float) -> bool:
    return adjusted < min(0.75 * better, better - 0.02)


def on_room(metric: Metric, best: float | None, chance: float) -> Iterator[str]:
    if best is None or metric.worst is None or metric.bound is None:
        return
    if abs(best - chance) < _LITTLE_ROOM * min(1, abs(metric.bound - metric.worst)):
        yield (
            f"Chance is {chance:.3f}, next to the best possible score of {best:g}: {metric} "
            "saturates here and has little room to show agreement. Use more rows, or other parameters "
            "(a smaller k, a larger bandwidth, fewer components)."
        )


def on_ranking(metric: Metric, chances: Sequence[float] | np.ndarray, widths: Iterable[int]) -> Iterator[str]:
    """For a result that ranks models, of these chance levels and widths, by a metric that width moves."""
    if metric._width_effect is None:
        return
    low, high = float(np.min(chances)), float(np.max(chances))
    one_width = len(set(widths)) == 1
    if high - low > (_CHANCE_GAP if one_width else _SMALL_CHANCE_GAP):
        cause = "the number of dimensions that each uses" if one_width else "width"
        yield (
            f"The chance level of {metric} differs between the models ({low:.3f} to {high:.3f}), as it does "
            f"between unequal widths. Unequal widths {metric._width_effect} {metric} even after chance is "
            f"taken off, so this ranking may reflect {cause}. Rank models by cka-unbiased."
        )


def _on(side: str, text: str) -> Note:
    return Note("given", text, side)
