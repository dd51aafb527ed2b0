"""The figure of the items' agreement."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope._questions.pair.figure import pair_line
from repscope._show.figures.labels import chosen_names, fitted, literal
from repscope._show.figures.marks import curve
from repscope._show.figures.panels import Keywords, Panel, plot, side_by_side, title
from repscope._show.figures.style import GREY

if TYPE_CHECKING:
    from repscope._questions.items.result import ItemComparison

_MOST_STEPS = 400
_MANY_POINTS = 2_000


def plot_items(
    result: "ItemComparison", ax: Axes | None, panel: str | None, names: Any, keywords: Keywords
) -> Figure | Axes:
    names = chosen_names(names, result._names)
    panels = {
        "ranks": Panel(partial(_draw_ranks, result, names)),
        "scores": Panel(partial(_draw_scores, result, names)),
    }
    return plot(panels, side_by_side(10, 4), ax, panel, keywords)


def _draw_ranks(result: "ItemComparison", names: Sequence[str], axes: Axes, keywords: Keywords) -> None:
    depths = np.unique(np.geomspace(1, result.n, _MOST_STEPS).round())
    found = np.searchsorted(np.sort(result.ranks), depths, side="right") / result.n
    curve(axes, depths, found, keywords, drawstyle="steps-post", label=literal(result.metric, 24))
    axes.plot(depths, depths / result.n, ":", color=GREY, label="chance")
    meaning = fitted("share of items of rank k or better", axes, rcParams["axes.labelsize"], upright=True)
    axes.set(xscale="log", xlabel="k", ylabel=meaning, ylim=(0, 1.02))
    title(axes, f"{pair_line(names)}The partner fits best for {result.top1:.1%} of the items")


def _draw_scores(result: "ItemComparison", names: Sequence[str], axes: Axes, keywords: Keywords) -> None:
    many = result.n > _MANY_POINTS
    dots = {"marker": "o", "linestyle": "", "markeredgewidth": 0, "alpha": 0.4, "rasterized": many}
    curve(axes, result.ranks, result.scores, keywords, markersize=1.7 if many else 3, **dots)
    axes.axvline((result.n + 1) / 2, color=GREY, linestyle=":", label="median rank by chance")
    meaning = f"rank of the partner among the rows of {literal(names[1], 24)}"
    axes.set(
        xscale="log", xlabel=fitted(meaning, axes, rcParams["axes.labelsize"]), ylabel="the item's score"
    )
    first, second = (literal(name, 20) for name in result.layers)
    layers = f", {first} with {second}" if result.settings["layer_pairs"] > 1 else ""
    title(axes, f"{literal(result.metric)}{layers}")
