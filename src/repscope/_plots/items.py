"""The figure of the items' agreement."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from repscope._plots.style import BLUE, GREY, literal, new_figure

if TYPE_CHECKING:
    from repscope._compare.items import ItemComparison

_MOST_STEPS = 400
_MANY_POINTS = 2_000


def items_figure(result: "ItemComparison") -> Figure:
    figure = new_figure(10, 4)
    curve, cloud = figure.subplots(1, 2)

    depths = np.unique(np.geomspace(1, result.n, _MOST_STEPS).round())
    found = np.searchsorted(np.sort(result.ranks), depths, side="right") / result.n
    curve.step(depths, found, where="post", color=BLUE, label="observed")
    curve.plot(depths, depths / result.n, ":", color=GREY, label="chance")
    curve.set(xscale="log", xlabel="k", ylabel="share of items of rank k or better", ylim=(0, 1.02))
    curve.set_title(f"The partner fits best for {result.top1:.1%} of the items", fontsize=10)

    many = result.n > _MANY_POINTS
    cloud.scatter(
        result.ranks, result.scores, s=3 if many else 9, color=BLUE, alpha=0.4, linewidths=0, rasterized=many
    )
    cloud.axvline((result.n + 1) / 2, color=GREY, linestyle=":", label="median rank by chance")
    cloud.set(xscale="log", xlabel="rank of the partner among the rows of y", ylabel="the item's score")
    first, second = (literal(name, 20) for name in result.layers)
    layers = f", {first} with {second}" if result.settings["layer_pairs"] > 1 else ""
    cloud.set_title(f"{literal(result.metric)}{layers}", fontsize=10)
    for axes in (curve, cloud):
        axes.legend(fontsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    return figure
