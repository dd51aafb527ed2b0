"""What a reader must know to read a result rightly."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from repscope._compare.scoring import Scored, Scoring
from repscope._compare.sides import Side
from repscope._data.layer import Layer
from repscope._data.matrices import rdm_doubt
from repscope._errors import listing
from repscope.inference.aggregates import Totals, chance_adjusted


def _layers(side: Side, places: list[int]) -> str:
    if len(places) == 1:
        return side.describe(places[0])
    return f"{side.label}, layers {listing([side.names[place] for place in places], 6)}"


def on_layers(side: Side) -> Iterator[str]:
    """Constant layers, and layers that one column dominates."""
    if constant := [place for place in range(len(side.names)) if place not in side.layers]:
        yield f"{_layers(side, constant)}: constant (every row is the same), so left out."
    if "doubt" not in side.facts:
        side.facts["doubt"] = _first_square_in_doubt(side)
    if doubt := side.facts["doubt"]:
        yield f"{side.label}: {doubt}"
    scatters = {
        place: layer.columns.scatter
        for place, layer in side.layers.items()
        if layer.kind == "features" and layer.width >= 5  # of fewer columns, one often holds half by chance
    }
    shares = {place: scatter.max() / scatter.sum() for place, scatter in scatters.items()}
    if dominated := [place for place, share in shares.items() if share > 0.5]:
        worst = max(dominated, key=lambda place: shares[place])
        yield (
            f"{_layers(side, dominated)}: one dominant column holds over half of the variance (column "
            f"{scatters[worst].argmax()} holds {shares[worst]:.0%}), so scores mostly reflect that column. "
            "Consider preprocess='platonic' or 'zscore' (--preprocess)."
        )


def _first_square_in_doubt(side: Side) -> str | None:
    for place, layer in side.layers.items():
        if layer.kind == "features" and layer.n == layer.width:
            return rdm_doubt(side.names[place], layer.held().source())
    return None


def on_scoring(scoring: Scoring) -> Iterator[str]:
    """Layers that the metric has no value for, and the metric's own remarks."""
    if scoring.overshoot > 1e-4:
        yield (
            f"{scoring.metric} passed its best possible score by up to {scoring.overshoot:.3g}, and was "
            "capped. It is unstable on these data: use more rows, or a smaller k."
        )
    for role, side in (("x", scoring.x), ("y", scoring.y)):
        reasons: dict[str, list[int]] = defaultdict(list)
        remarks: dict[str, dict[int, float]] = defaultdict(dict)
        for (whose, place), reason in sorted(scoring.undefined.items()):
            if whose == role:
                reasons[reason].append(place)
        for (whose, place, text), amount in sorted(scoring.remarks.items()):
            if whose == role:
                remarks[text][place] = amount
        for reason, places in reasons.items():
            yield f"{_layers(side, places)}: left out, as {scoring.metric} is undefined: {reason}"
        for text, amounts in remarks.items():
            most = " (The largest figure is shown.)" if len(set(amounts.values())) > 1 else ""
            yield f"{_layers(side, list(amounts))}: {text.format(max(amounts.values()))}{most}"


def on_rows(x: Side, y: Side) -> Iterator[str]:
    """Signs that rows are not exchangeable, for when no design was given."""
    for side in (x, y):
        if "codes" not in side.facts:
            layer = side.layers[max(side.layers)].held()
            side.facts.update(codes=layer.row_codes(), ordered=_neighbouring_rows_are_alike(layer))
    codes_x, codes_y = x.facts["codes"], y.facts["codes"]
    n = len(codes_x)
    if max(codes_x.max(), codes_y.max()) < n - 1:
        both = np.unique(codes_x * n + codes_y, return_counts=True)[1]
        # Coarse features repeat by coincidence: only an excess over that shows repeated items.
        expected = _pairs(np.bincount(codes_x)) * _pairs(np.bincount(codes_y)) / _pairs(np.array([n]))
        if _pairs(both) > expected + 4 * np.sqrt(expected):
            yield (
                f"{n - len(both):,} of {n:,} rows repeat an earlier row on both sides. Repeated items make "
                "unrelated features look significant: remove them, or give each item's rows one label in "
                "groups= (--groups) with shuffle='between'."
            )
    if x.facts["ordered"] and y.facts["ordered"]:
        yield (
            "Neighbouring rows are more alike than distant ones on both sides, so the rows look dependent "
            "(grouped, or in time order), and free permutation can then call unrelated features significant. "
            "Use groups= with shuffle= (--groups, --shuffle), or shuffle='shift' for a time series."
        )


def _pairs(sizes: np.ndarray) -> float:
    return float((sizes * (sizes - 1.0)).sum()) / 2


def _neighbouring_rows_are_alike(layer: Layer) -> bool:
    """A paired test, on some rows, of the distance to the next row against that to a random one."""
    if layer.n < 12:
        return False
    generator = np.random.default_rng(0)
    rows = generator.choice(layer.n - 1, min(layer.n - 1, 400), replace=False)
    others = (rows + generator.integers(1, layer.n, len(rows))) % layer.n
    far, near = layer.distances_of(np.tile(rows, 2), np.concatenate([others, rows + 1])).reshape(2, -1)
    return bool((far - near).mean() > 3.5 * (far - near).std() / np.sqrt(len(rows)))


def on_result(
    scoring: Scoring, scored: Scored, totals: Totals, by_max: bool, significant: np.ndarray
) -> Iterator[str]:
    """A chance level that leaves no room, and a raw maximum that hides a better layer pair."""
    tables, metric = scored.tables, scoring.metric
    if totals.bound is not None and metric.worst is not None and metric.bound is not None:
        chance = float(totals.scores[1:].mean())
        if abs(totals.bound - chance) < 0.05 * min(1, abs(metric.bound - metric.worst)):
            yield (
                f"Chance is {chance:.3f}, next to the best possible score of {totals.bound:g}: {metric} "
                "saturates here and has little room to show agreement. Use more rows, or other parameters "
                "(a smaller k, a larger bandwidth, fewer components)."
            )
    if by_max and significant.any():
        adjusted = chance_adjusted(tables)(tables.scores[0])
        a, b = np.unravel_index(np.where(significant, adjusted, -np.inf).argmax(), adjusted.shape)
        if adjusted[totals.best] < min(0.75 * adjusted[a, b], adjusted[a, b] - 0.02):
            names = scoring.x.names[scored.places_x[a]], scoring.y.names[scored.places_y[b]]
            yield (
                f"The best raw layer pair of {metric} owes its place to a high chance level: adjusted for "
                f"chance it scores {adjusted[totals.best]:z.3f}, while {names[0]!r} with {names[1]!r} scores "
                f"{adjusted[a, b]:.3f}. Use aggregate='max-adjusted' (--aggregate)."
            )
