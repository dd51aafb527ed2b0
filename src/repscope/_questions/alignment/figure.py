"""The figure of a map's retrieval."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from repscope._show.figures.labels import pair_line
from repscope._show.figures.marks import curve
from repscope._show.figures.panels import Keywords, Layout, Panel, side_by_side, title
from repscope._show.figures.style import GREY


def layout(ranks: np.ndarray, gallery: int, names: Sequence[str]) -> Layout:
    depths = np.arange(1, gallery + 1)
    found = np.searchsorted(np.sort(ranks), depths, side="right") / len(ranks)

    def draw(axes: Axes, keywords: Keywords) -> None:
        curve(axes, depths, found, keywords, drawstyle="steps-post", label="the map")
        axes.plot(depths, depths / gallery, ":", color=GREY, label="chance")
        axes.set(xscale="log", xlabel="k", ylabel="share with the partner in the first k", ylim=(0, 1.02))
        title(axes, f"{pair_line(names)}Held-out items, searched among {gallery:,}")

    return Layout({"ranks": Panel(draw)}, side_by_side(6, 4.4))
