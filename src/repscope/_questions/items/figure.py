"""The figure of the items' agreement."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes

from repscope._questions.common.plotted import Plotted
from repscope._show.figures.labels import fitted, literal, pair_line
from repscope._show.figures.marks import curve
from repscope._show.figures.panels import Keywords, Layout, Panel, side_by_side, title
from repscope._show.figures.style import GREY

_MOST_STEPS = 400
_MANY_POINTS = 2_000


@dataclass(frozen=True, kw_only=True)
class ItemPlot(Plotted):
    n: int
    layers: tuple[str, str]
    is_layered: bool
    scores: np.ndarray
    ranks: np.ndarray
    top1: float


def layout(data: ItemPlot) -> Layout:
    panels = {"ranks": Panel(partial(_draw_ranks, data)), "scores": Panel(partial(_draw_scores, data))}
    return Layout(panels, side_by_side(10, 4))


def _draw_ranks(data: ItemPlot, axes: Axes, keywords: Keywords) -> None:
    depths = np.unique(np.geomspace(1, data.n, _MOST_STEPS).round())
    found = np.searchsorted(np.sort(data.ranks), depths, side="right") / data.n
    curve(axes, depths, found, keywords, drawstyle="steps-post", label=literal(data.metric, 24))
    axes.plot(depths, depths / data.n, ":", color=GREY, label="chance")
    meaning = fitted("share of items of rank k or better", axes, rcParams["axes.labelsize"], upright=True)
    axes.set(xscale="log", xlabel="k", ylabel=meaning, ylim=(0, 1.02))
    title(axes, f"{pair_line(data.names)}The partner fits best for {data.top1:.1%} of the items")


def _draw_scores(data: ItemPlot, axes: Axes, keywords: Keywords) -> None:
    many = data.n > _MANY_POINTS
    dots = {"marker": "o", "linestyle": "", "markeredgewidth": 0, "alpha": 0.4, "rasterized": many}
    curve(axes, data.ranks, data.scores, keywords, markersize=1.7 if many else 3, **dots)
    axes.axvline((data.n + 1) / 2, color=GREY, linestyle=":", label="median rank by chance")
    meaning = f"rank of the partner among the rows of {literal(data.names[1], 24)}"
    axes.set(
        xscale="log", xlabel=fitted(meaning, axes, rcParams["axes.labelsize"]), ylabel="the item's score"
    )
    first, second = (literal(name, 20) for name in data.layers)
    layers = f", {first} with {second}" if data.is_layered else ""
    title(axes, f"{literal(data.metric)}{layers}")
