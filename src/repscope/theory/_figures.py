"""Figures of the constructions in `repscope.theory`."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from repscope._show.figures.labels import whole_ticks
from repscope._show.figures.marks import Owner, curve, from_zero, table
from repscope._show.figures.panels import Keywords, Panel, plot, side_by_side
from repscope._show.figures.style import GREY

if TYPE_CHECKING:
    from repscope.theory import AugmentationGraph, ReluNetwork

_STEPS = 2049
_MOST_EIGENVALUES = 30


def plot_network(
    network: "ReluNetwork", ax: Axes | None, panel: str | None, keywords: Keywords
) -> Figure | Axes:
    steps = np.linspace(*(network.domain or (-1.5, 1.5)), _STEPS)
    points = np.repeat(steps[:, None], network.inputs, axis=1)
    outputs, truth = network(points), network._truth(points)
    across = "Input" if network.inputs == 1 else "Each input"

    def draw_output(axes: Axes, keywords: Keywords) -> None:
        curve(axes, steps, outputs, keywords, label="network")
        axes.plot(steps, truth, "--", color=GREY, label="target")
        axes.set(xlabel=across, ylabel="Output")

    def draw_error(axes: Axes, keywords: Keywords) -> None:
        owner = Owner.on(axes, keywords)
        line = curve(axes, steps, np.abs(outputs - truth), keywords)
        axes.axhline(network.error_bound, color=owner.colour(line.get_color()), linestyle="--", label="bound")
        axes.set(xlabel=across, ylabel="Absolute error")
        from_zero(axes, headroom=0.3)

    panels = {"output": Panel(draw_output), "error": Panel(draw_error)}
    return plot(panels, side_by_side(8.5, 3.2), ax, panel, keywords)


def plot_graph(
    graph: "AugmentationGraph", ax: Axes | None, panel: str | None, keywords: Keywords
) -> Figure | Axes:
    def draw_table(axes: Axes, keywords: Keywords) -> None:
        table(axes, graph.weights, keywords, "Chance of the pair", vmin=0)
        axes.set(xlabel="View", ylabel="View")
        whole_ticks(axes.xaxis, axes.yaxis)

    def draw_spectrum(axes: Axes, keywords: Keywords) -> None:
        leading = graph.eigenvalues[:_MOST_EIGENVALUES]
        axes.bar(np.arange(1, len(leading) + 1), leading, **keywords)
        axes.set(xlabel="Rank", ylabel="Eigenvalue")
        whole_ticks(axes.xaxis)

    panels = {"table": Panel(draw_table, AxesImage), "spectrum": Panel(draw_spectrum, Rectangle)}
    return plot(panels, side_by_side(8.5, 3.3), ax, panel, keywords)
