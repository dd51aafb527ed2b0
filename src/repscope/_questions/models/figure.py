"""The figure of many models: the curve over depth, the table, and the map."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from repscope._show.figures.labels import (
    chosen_names,
    depths_of,
    fitted,
    in_legend,
    literal,
    literals,
    name_ticks,
)
from repscope._show.figures.marks import Owner, curve, ink, one_of_several, table
from repscope._show.figures.panels import Drawing, Keywords, Panel, plot, title
from repscope._show.figures.style import GREY, PALETTE

if TYPE_CHECKING:
    from repscope._questions.models.result import ModelComparison

_MOST_NAMED_PAIRS = 6
_MOST_CURVES = 200
_MOST_NAMED_MODELS = 30
_MARKERS = "os^Dv<>"


def usual_panels(result: "ModelComparison") -> list[str]:
    """Two models have no table or map worth drawing, and one layer then needs no curve."""
    if len(result.names) == 2:
        return ["depth"]
    return ["depth", "table", "map"] if len(result.layers) > 1 else ["table", "map"]


def plot_models(
    result: "ModelComparison", ax: Axes | None, panel: str | None, names: Any, keywords: Keywords
) -> Figure | Axes:
    result, usual = replace(result, names=chosen_names(names, result.names)), usual_panels(result)
    panels = {
        "depth": Panel(partial(_draw_depth, result)),
        "table": Panel(partial(_draw_table, result), AxesImage),
        "map": Panel(partial(_draw_map, result)),
    }

    def whole(drawing: Drawing) -> Figure:
        return drawing.in_a_row(usual, 6.4 if len(usual) == 1 else 5 * len(usual), 4.4)

    return plot({name: panels[name] for name in (*usual, *panels)}, whole, ax, panel, keywords)


def _draw_depth(result: "ModelComparison", axes: Axes, keywords: Keywords) -> None:
    (_draw_pairs if result.conditions is None else _draw_conditions)(result, axes, keywords)
    axes.set_xlabel("layer")


def _draw_pairs(result: "ModelComparison", axes: Axes, keywords: Keywords) -> None:
    owner = Owner.on(axes, keywords)
    depth, (first, second) = depths_of(axes.xaxis, result.layers), result._pairs()
    if len(first) <= _MOST_NAMED_PAIRS:
        names = literals(result.names, 16)
        for number, (a, b) in enumerate(zip(first, second, strict=True)):
            label = in_legend(f"{names[a]} with {names[b]}")
            own = one_of_several(keywords, label) if len(first) > 1 else {"label": label} | keywords
            colour = curve(axes, depth, result.scores[:, a, b], own, marker=_marker(number)).get_color()
            if result.intervals is not None:
                axes.vlines(depth, *result.intervals[:, a, b].T, color=colour, linewidth=5, alpha=0.3)
    else:
        curves = result.scores[:, first, second]
        mean = {"marker": "o", "label": "mean over pairs", "zorder": 3}
        colour = curve(axes, depth, curves.mean(axis=1), keywords, **mean).get_color()
        axes.plot(
            depth, curves[:, :: -(-len(first) // _MOST_CURVES)], color=colour, alpha=0.15, linewidth=0.8
        )
    chance = result.chance_scores[:, first, second].mean(axis=1)
    has_one_colour = len(first) == 1 or len(first) > _MOST_NAMED_PAIRS
    axes.plot(depth, chance, ".:", color=owner.colour(colour) if has_one_colour else GREY, label="chance")
    direction = " (lower is closer)" if result.settings["lower_is_closer"] else ""
    axes.set_ylabel(literal(result.metric) + direction)
    has_bars = result.intervals is not None and len(first) <= _MOST_NAMED_PAIRS
    bars = f"\nbars: {100 * result.settings['interval']:g}% intervals" if has_bars else ""
    title(axes, f"Agreement over depth{result._beyond()}{bars}")


def _draw_conditions(result: "ModelComparison", axes: Axes, keywords: Keywords) -> None:
    assert result.conditions is not None and result.within is not None and result.between is not None
    depth = depths_of(axes.xaxis, result.layers)
    for number, label in enumerate(literals(list(dict.fromkeys(result.conditions)), 20)):
        within = one_of_several(keywords, f"within {label}")
        curve(axes, depth, result.within[:, number], within, marker=_marker(number))
    between = one_of_several(keywords, "between conditions")
    colour = curve(axes, depth, result.between, between, marker="x", linestyle="--", color=ink()).get_color()
    axes.axhline(0, color=GREY, linestyle=":", label="chance")
    low, high = axes.get_ylim()
    marks = [("shift", result.shift_pvalues, "*", 0.06), ("spread", result.spread_pvalues, "+", 0.12)]
    for name, pvalues, marker, height in marks:
        if len(passing := depth[np.asarray(pvalues) <= result.alpha]):
            level = np.full(len(passing), high + height * (high - low))
            label = one_of_several(keywords, f"{name}: adjusted p ≤ {result.alpha:g}")["label"]
            axes.plot(passing, level, marker, color=colour, label=label)
    meaning = f"{literal(result.metric)}, chance-adjusted"
    axes.set_ylabel(fitted(meaning, axes, rcParams["axes.labelsize"], upright=True))
    title(axes, f"Agreement over depth{result._beyond()}")


def _draw_table(result: "ModelComparison", axes: Axes, keywords: Keywords) -> None:
    """Models of one condition are put side by side."""
    labels = result.conditions or ("",) * len(result.names)
    order = sorted(range(len(labels)), key=lambda place: labels.index(labels[place]))
    complete = ~np.isnan(result.scores).any(axis=(1, 2))
    scores, chance = (
        each[complete].mean(axis=0)[np.ix_(order, order)] for each in (result.scores, result.chance_scores)
    )
    np.fill_diagonal(scores, np.nan)
    np.fill_diagonal(chance, np.nan)
    # Seeds differ by far less than they exceed chance, so a scale from chance would show one colour.
    meaning = f"raw score (chance is {np.nanmean(chance):z.3f})"
    table(axes, scores, keywords, meaning, reverse=result.settings["lower_is_closer"], aspect="auto")
    for axis in (axes.xaxis, axes.yaxis):
        name_ticks(axis, [result.names[place] for place in order])
    if np.array_equal(scores, scores.T, equal_nan=True):
        axes.set_xlabel("model")
    else:
        axes.set(xlabel="model as y", ylabel="model as x")
    over = ", mean over layers" if len(result.layers) > 1 else ""
    title(axes, f"{literal(result.metric)}{over}{result._beyond()}")


def _draw_map(result: "ModelComparison", axes: Axes, keywords: Keywords) -> None:
    labels = result.conditions or ("",) * len(result.names)
    kinds = list(dict.fromkeys(labels))
    for number, (label, shown) in enumerate(zip(kinds, literals(kinds, 20), strict=True)):
        x, y = result.embedding[[each == label for each in labels]].T
        own = keywords if result.conditions is None else one_of_several(keywords, in_legend(shown))
        curve(axes, x, y, own, marker=_marker(number), linestyle="", markersize=6)
    if result.conditions is None and len(result.names) <= _MOST_NAMED_MODELS:
        for name, point in zip(literals(result.names, 20), result.embedding, strict=True):
            inward = -1 if point[0] > 0 else 1
            place: Keywords = {"xytext": (4 * inward, 4), "ha": "left" if inward > 0 else "right"}
            axes.annotate(name, point, textcoords="offset points", fontsize="x-small", **place)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.2)
    axes.set(xlabel="first coordinate", ylabel="second coordinate")
    title(axes, f"Map of the models{result._beyond()}\ndistance ≈ √(1 − chance-adjusted score)")


def _marker(number: int) -> str:
    """It moves on by one more when the palette starts again, so that no two curves look alike."""
    return _MARKERS[(number + number // len(PALETTE)) % len(_MARKERS)]
