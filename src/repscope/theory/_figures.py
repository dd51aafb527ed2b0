"""Figures of the constructions in `repscope.theory`."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from repscope._show.figures.labels import whole_ticks
from repscope._show.figures.marks import Owner, curve, from_zero, table
from repscope._show.figures.panels import Keywords, Layout, Panel, side_by_side
from repscope._show.figures.style import GREY

_MOST_EIGENVALUES = 30


def network_layout(
    across: str, steps: np.ndarray, outputs: np.ndarray, truth: np.ndarray, bound: float
) -> Layout:
    def draw_output(axes: Axes, keywords: Keywords) -> None:
        curve(axes, steps, outputs, keywords, label="network")
        axes.plot(steps, truth, "--", color=GREY, label="target")
        axes.set(xlabel=across, ylabel="Output")

    def draw_error(axes: Axes, keywords: Keywords) -> None:
        owner = Owner.on(axes, keywords)
        line = curve(axes, steps, np.abs(outputs - truth), keywords)
        axes.axhline(bound, color=owner.colour(line.get_color()), linestyle="--", label="bound")
        axes.set(xlabel=across, ylabel="Absolute error")
        from_zero(axes, headroom=0.3)

    panels = {"output": Panel(draw_output), "error": Panel(draw_error)}
    return Layout(panels, side_by_side(8.5, 3.2))


def graph_layout(weights: Callable[[], np.ndarray], eigenvalues: np.ndarray) -> Layout:
    """The weights are a large table, and so are made only if they are drawn."""

    def draw_table(axes: Axes, keywords: Keywords) -> None:
        table(axes, weights(), keywords, "Chance of the pair", vmin=0)
        axes.set(xlabel="View", ylabel="View")
        whole_ticks(axes.xaxis, axes.yaxis)

    def draw_spectrum(axes: Axes, keywords: Keywords) -> None:
        leading = eigenvalues[:_MOST_EIGENVALUES]
        axes.bar(np.arange(1, len(leading) + 1), leading, **keywords)
        axes.set(xlabel="Rank", ylabel="Eigenvalue")
        whole_ticks(axes.xaxis)

    panels = {"table": Panel(draw_table, AxesImage), "spectrum": Panel(draw_spectrum, Rectangle)}
    return Layout(panels, side_by_side(8.5, 3.3))
