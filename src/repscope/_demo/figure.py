"""The figure of `repscope demo`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from repscope._show.figures.style import BLUE, GREY, ORANGE, new_figure

if TYPE_CHECKING:
    from repscope._questions.pair.result import Comparison

_TITLES = {
    "unrelated": "Unrelated inputs",
    "untrained": "Same digits, untrained",
    "trained": "Same digits, trained",
}


def demo_figure(rows: Sequence[tuple[str, int, "Comparison"]]) -> Figure:
    figure = new_figure(9.6, 3.2)
    panels = figure.subplots(1, len(_TITLES), sharey=True)
    for axes, (case, title) in zip(panels, _TITLES.items(), strict=True):
        widths, results = zip(*[(width, result) for name, width, result in rows if name == case], strict=True)
        axes.plot(widths, [r.raw for r in results], "o-", color=ORANGE, label="raw")
        axes.plot(widths, [r.chance for r in results], ".:", color=GREY, label="chance")
        axes.plot(widths, [r.calibrated for r in results], "s-", color=BLUE, label="calibrated", markersize=4)
        axes.set(title=title, xscale="log", xlabel="hidden units", ylim=(-0.04, 1.04))
        axes.set_xticks(widths, map(str, widths))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("linear CKA")
    panels[0].legend(frameon=False)
    return figure
