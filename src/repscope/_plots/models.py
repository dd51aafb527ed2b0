"""The figure of many models: the curve over depth, the table, and the map."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope._plots.comparison import name_ticks, score_colours
from repscope._plots.style import BLUE, GREY, PALETTE, literal, literals, new_figure

if TYPE_CHECKING:
    from repscope._compare.models_result import ModelComparison

_MOST_NAMED_PAIRS = 6
_MOST_CURVES = 200
_MOST_NAMED_MODELS = 30
_MARKERS = "os^Dv<>"


def models_panels(result: "ModelComparison") -> "dict[str, Callable[[Axes, ModelComparison], None]]":
    """By caption. Two models have no table or map worth drawing, and one layer then needs no curve."""
    panels: dict[str, Callable[[Axes, ModelComparison], None]] = {}
    if len(result.layers) > 1 or len(result.names) == 2:
        panels["Agreement over depth"] = draw_depth
    if len(result.names) > 2:
        panels |= {"The score of each pair of models": draw_models_table, "A map of the models": draw_map}
    return panels


def models_figure(result: "ModelComparison") -> Figure:
    panels = models_panels(result).values()
    figure = new_figure(6.4 if len(panels) == 1 else 5 * len(panels), 4.4)
    for draw, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        draw(axes, result)
    return figure


def draw_depth(axes: Axes, result: "ModelComparison") -> None:
    (_draw_pairs if result.conditions is None else _draw_conditions)(axes, result)
    name_ticks(axes.xaxis, result.layers)
    axes.tick_params(axis="x", rotation=90)
    axes.set_xlabel("layer")
    axes.legend(fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_pairs(axes: Axes, result: "ModelComparison") -> None:
    depth, (first, second) = np.arange(len(result.layers)), result._pairs()
    if len(first) <= _MOST_NAMED_PAIRS:
        names = literals(result.names, 20)
        for a, b, colour in zip(first, second, PALETTE, strict=False):
            label = f"{names[a]} with {names[b]}"
            axes.plot(depth, result.scores[:, a, b], "o-", color=colour, markersize=4, label=label)
            if result.intervals is not None:
                axes.vlines(depth, *result.intervals[:, a, b].T, color=colour, linewidth=5, alpha=0.3)
    else:
        curves = result.scores[:, first, second]
        axes.plot(depth, curves[:, :: -(-len(first) // _MOST_CURVES)], color=BLUE, alpha=0.15, linewidth=0.8)
        axes.plot(depth, curves.mean(axis=1), "o-", color=BLUE, markersize=4, label="mean over pairs")
    axes.plot(depth, result.chance_scores[:, first, second].mean(axis=1), ".:", color=GREY, label="chance")
    axes.set_ylabel(literal(result.metric))
    has_bars = result.intervals is not None and len(first) <= _MOST_NAMED_PAIRS
    bars = f"\nbars: {100 * result.settings['interval']:g}% intervals" if has_bars else ""
    axes.set_title(f"Agreement over depth{result._beyond()}{bars}", fontsize=10)


def _draw_conditions(axes: Axes, result: "ModelComparison") -> None:
    assert result.conditions is not None and result.within is not None and result.between is not None
    depth = np.arange(len(result.layers))
    for number, label in enumerate(literals(list(dict.fromkeys(result.conditions)), 20)):
        colour, marker = _look(number)
        name = f"within {label}"
        axes.plot(depth, result.within[:, number], color=colour, marker=marker, markersize=4, label=name)
    axes.plot(depth, result.between, "x--", color="black", markersize=4, label="between conditions")
    axes.axhline(0, color=GREY, linestyle=":", label="chance")
    low, high = axes.get_ylim()
    marks = [("shift", result.shift_pvalues, "*", 0.06), ("spread", result.spread_pvalues, "+", 0.12)]
    for name, pvalues, marker, height in marks:
        if len(passing := depth[np.asarray(pvalues) <= result.alpha]):
            level = np.full(len(passing), high + height * (high - low))
            axes.plot(passing, level, marker, color="black", label=f"{name}: adjusted p ≤ {result.alpha:g}")
    axes.set_ylabel(f"{literal(result.metric)}, chance-adjusted")
    axes.set_title(f"Agreement over depth{result._beyond()}", fontsize=10)


def draw_models_table(axes: Axes, result: "ModelComparison") -> None:
    """Models of one condition are put side by side."""
    labels = result.conditions or ("",) * len(result.names)
    order = sorted(range(len(labels)), key=lambda place: labels.index(labels[place]))
    complete = ~np.isnan(result.scores).any(axis=(1, 2))
    scores, chance = (
        table[complete].mean(axis=0)[np.ix_(order, order)] for table in (result.scores, result.chance_scores)
    )
    np.fill_diagonal(scores, np.nan)
    np.fill_diagonal(chance, np.nan)
    # Seeds differ by far less than they exceed chance, so a scale from chance would show one colour.
    image = axes.imshow(scores, cmap=score_colours(result.settings["lower_is_closer"]))
    bar = axes.figure.colorbar(
        image, ax=axes, label=f"raw score (chance is {np.nanmean(chance):z.3f})", shrink=0.8
    )
    bar.ax.tick_params(labelsize=8)
    for axis in (axes.xaxis, axes.yaxis):
        name_ticks(axis, [result.names[place] for place in order])
    axes.tick_params(axis="x", rotation=90)
    over = ", mean over layers" if len(result.layers) > 1 else ""
    axes.set_title(f"{literal(result.metric)}{over}", fontsize=10)


def draw_map(axes: Axes, result: "ModelComparison") -> None:
    labels = result.conditions or ("",) * len(result.names)
    kinds = list(dict.fromkeys(labels))
    for number, (label, shown) in enumerate(zip(kinds, literals(kinds, 20), strict=True)):
        colour, marker = _look(number)
        points = result.embedding[[each == label for each in labels]]
        # The space keeps matplotlib from hiding a label that begins with an underscore.
        axes.scatter(*points.T, color=colour, marker=marker, label=f" {shown}")
    if result.conditions is not None:
        axes.legend(fontsize=8)
    elif len(result.names) <= _MOST_NAMED_MODELS:
        for name, point in zip(literals(result.names, 20), result.embedding, strict=True):
            axes.annotate(name, point, xytext=(4, 4), textcoords="offset points", fontsize=7)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.2)
    axes.set(xlabel="first coordinate", ylabel="second coordinate")
    axes.set_title("Map of the models\ndistance ≈ √(1 − chance-adjusted score)", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)


def _look(number: int) -> tuple[str, str]:
    """The colour and the marker of a condition."""
    return PALETTE[number % len(PALETTE)], _MARKERS[(number + number // len(PALETTE)) % len(_MARKERS)]
