"""The intrinsic dimension against scale, with its baseline."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope._show.figures.marks import Owner, curve, from_zero
from repscope._show.figures.panels import Keywords, Panel, plot, side_by_side

if TYPE_CHECKING:
    from repscope.geometry import DimensionCurve


def plot_dimension(
    result: "DimensionCurve", ax: Axes | None, panel: str | None, keywords: Keywords
) -> Figure | Axes:
    def draw(axes: Axes, keywords: Keywords) -> None:
        owner = Owner.on(axes, keywords)
        line = curve(axes, result.ks, result.dimensions, keywords, marker="o", label="measured")
        if not np.isnan(result.gaussian_baselines).all():
            colour = owner.colour(line.get_color())
            axes.plot(
                result.ks, result.gaussian_baselines, "--", color=colour, label="Gaussian, same covariance"
            )
        axes.set(xscale="log", xlabel="Scale k (neighbour k against 2k)", ylabel="Intrinsic dimension")
        axes.set_xticks(result.ks, [f"{k:,}" for k in result.ks])
        axes.set_xticks([], minor=True)
        from_zero(axes)

    return plot({"dimension": Panel(draw)}, side_by_side(5.5, 3.3), ax, panel, keywords)
