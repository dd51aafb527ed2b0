"""The figure of many models: the curve over depth, the table, and the map."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from repscope._questions.common.plotted import Plotted
from repscope._show.figures.labels import (
    depths_of,
    fitted,
    in_legend,
    literal,
    literals,
    name_ticks,
)
from repscope._show.figures.marks import Owner, curve, ink, one_of_several, table
from repscope._show.figures.panels import Keywords, Layout, Panel, title
from repscope._show.figures.style import GREY, PALETTE

_MOST_NAMED_PAIRS = 6
_MOST_CURVES = 200
_MOST_NAMED_MODELS = 30
_MARKERS = "os^Dv<>"


@dataclass(frozen=True, kw_only=True)
class ModelPlot(Plotted):
    layers: tuple[str, ...]
    pairs: tuple[np.ndarray, np.ndarray]  # the places of the first and of the second model of each
    scores: np.ndarray
    chance_scores: np.ndarray
    intervals: np.ndarray | None
    embedding: np.ndarray
    conditions: tuple[str, ...] | None
    within: np.ndarray | None
    between: np.ndarray | None
    shift_pvalues: np.ndarray | None
    spread_pvalues: np.ndarray | None
    alpha: float


def layout(data: ModelPlot, usual: list[str]) -> Layout:
    """The whole figure has the `usual` panels."""
    panels = {
        "depth": Panel(partial(_draw_depth, data)),
        "table": Panel(partial(_draw_table, data), AxesImage),
        "map": Panel(partial(_draw_map, data)),
    }
    width = 6.4 if len(usual) == 1 else 5 * len(usual)
    ordered = {name: panels[name] for name in (*usual, *panels)}
    return Layout(ordered, lambda drawing: drawing.in_a_row(usual, width, 4.4))


def _draw_depth(data: ModelPlot, axes: Axes, keywords: Keywords) -> None:
    (_draw_pairs if data.conditions is None else _draw_conditions)(data, axes, keywords)
    axes.set_xlabel("layer")


def _draw_pairs(data: ModelPlot, axes: Axes, keywords: Keywords) -> None:
    owner = Owner.on(axes, keywords)
    depth, (first, second) = depths_of(axes.xaxis, data.layers), data.pairs
    if len(first) <= _MOST_NAMED_PAIRS:
        names = literals(data.names, 16)
        for number, (a, b) in enumerate(zip(first, second, strict=True)):
            label = in_legend(f"{names[a]} with {names[b]}")
            own = one_of_several(keywords, label) if len(first) > 1 else {"label": label} | keywords
            colour = curve(axes, depth, data.scores[:, a, b], own, marker=_marker(number)).get_color()
            if data.intervals is not None:
                axes.vlines(depth, *data.intervals[:, a, b].T, color=colour, linewidth=5, alpha=0.3)
    else:
        curves = data.scores[:, first, second]
        mean = {"marker": "o", "label": "mean over pairs", "zorder": 3}
        colour = curve(axes, depth, curves.mean(axis=1), keywords, **mean).get_color()
        axes.plot(
            depth, curves[:, :: -(-len(first) // _MOST_CURVES)], color=colour, alpha=0.15, linewidth=0.8
        )
    chance = data.chance_scores[:, first, second].mean(axis=1)
    has_one_colour = len(first) == 1 or len(first) > _MOST_NAMED_PAIRS
    axes.plot(depth, chance, ".:", color=owner.colour(colour) if has_one_colour else GREY, label="chance")
    direction = " (lower is closer)" if data.lower_is_closer else ""
    axes.set_ylabel(literal(data.metric) + direction)
    has_bars = data.intervals is not None and len(first) <= _MOST_NAMED_PAIRS
    bars = f"\nbars: {data.percent} intervals" if has_bars else ""
    title(axes, f"Agreement over depth{data.beyond}{bars}")


def _draw_conditions(data: ModelPlot, axes: Axes, keywords: Keywords) -> None:
    assert data.conditions is not None and data.within is not None and data.between is not None
    depth = depths_of(axes.xaxis, data.layers)
    for number, label in enumerate(literals(list(dict.fromkeys(data.conditions)), 20)):
        within = one_of_several(keywords, f"within {label}")
        curve(axes, depth, data.within[:, number], within, marker=_marker(number))
    between = one_of_several(keywords, "between conditions")
    colour = curve(axes, depth, data.between, between, marker="x", linestyle="--", color=ink()).get_color()
    axes.axhline(0, color=GREY, linestyle=":", label="chance")
    low, high = axes.get_ylim()
    marks = [("shift", data.shift_pvalues, "*", 0.06), ("spread", data.spread_pvalues, "+", 0.12)]
    for name, pvalues, marker, height in marks:
        if len(passing := depth[np.asarray(pvalues) <= data.alpha]):
            level = np.full(len(passing), high + height * (high - low))
            label = one_of_several(keywords, f"{name}: adjusted p ≤ {data.alpha:g}")["label"]
            axes.plot(passing, level, marker, color=colour, label=label)
    meaning = f"{literal(data.metric)}, chance-adjusted"
    axes.set_ylabel(fitted(meaning, axes, rcParams["axes.labelsize"], upright=True))
    title(axes, f"Agreement over depth{data.beyond}")


def _draw_table(data: ModelPlot, axes: Axes, keywords: Keywords) -> None:
    """Models of one condition are put side by side."""
    labels = data.conditions or ("",) * len(data.names)
    order = sorted(range(len(labels)), key=lambda place: labels.index(labels[place]))
    complete = ~np.isnan(data.scores).any(axis=(1, 2))
    scores, chance = (
        each[complete].mean(axis=0)[np.ix_(order, order)] for each in (data.scores, data.chance_scores)
    )
    np.fill_diagonal(scores, np.nan)
    np.fill_diagonal(chance, np.nan)
    # Seeds differ by far less than they exceed chance, so a scale from chance would show one colour.
    meaning = f"raw score (chance is {np.nanmean(chance):z.3f})"
    table(axes, scores, keywords, meaning, reverse=data.lower_is_closer, aspect="auto")
    for axis in (axes.xaxis, axes.yaxis):
        name_ticks(axis, [data.names[place] for place in order])
    if np.array_equal(scores, scores.T, equal_nan=True):
        axes.set_xlabel("model")
    else:
        axes.set(xlabel="model as y", ylabel="model as x")
    over = ", mean over layers" if len(data.layers) > 1 else ""
    title(axes, f"{literal(data.metric)}{over}{data.beyond}")


def _draw_map(data: ModelPlot, axes: Axes, keywords: Keywords) -> None:
    labels = data.conditions or ("",) * len(data.names)
    kinds = list(dict.fromkeys(labels))
    for number, (label, shown) in enumerate(zip(kinds, literals(kinds, 20), strict=True)):
        x, y = data.embedding[[each == label for each in labels]].T
        own = keywords if data.conditions is None else one_of_several(keywords, in_legend(shown))
        curve(axes, x, y, own, marker=_marker(number), linestyle="", markersize=6)
    if data.conditions is None and len(data.names) <= _MOST_NAMED_MODELS:
        for name, point in zip(literals(data.names, 20), data.embedding, strict=True):
            inward = -1 if point[0] > 0 else 1
            place: Keywords = {"xytext": (4 * inward, 4), "ha": "left" if inward > 0 else "right"}
            axes.annotate(name, point, textcoords="offset points", fontsize="x-small", **place)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.2)
    axes.set(xlabel="first coordinate", ylabel="second coordinate")
    title(axes, f"Map of the models{data.beyond}\ndistance ≈ √(1 − chance-adjusted score)")


def _marker(number: int) -> str:
    """It moves on by one more when the palette starts again, so that no two curves look alike."""
    return _MARKERS[(number + number // len(PALETTE)) % len(_MARKERS)]
