"""The intrinsic dimension against scale, with its baseline in grey."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from repscope._errors import InputError
from repscope._plots.style import BLUE, GREY, new_figure

if TYPE_CHECKING:
    from repscope.geometry import DimensionCurve


def plot_dimension(result: "DimensionCurve", ax: Axes | None = None, **keywords: Any) -> Any:
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax is {ax!r}, but must be one matplotlib Axes, such as plt.subplots()[1].")
    axes = new_figure(5.5, 3.3).subplots() if ax is None else ax
    style: dict[str, Any] = {"color": BLUE, "marker": "o", "label": "measured"}
    style |= normalize_kwargs(keywords, Line2D)
    axes.plot(result.ks, result.dimensions, **style)
    if not np.isnan(result.gaussian_baselines).all():
        axes.plot(result.ks, result.gaussian_baselines, "--", color=GREY, label="Gaussian, same covariance")
    axes.set(xscale="log", xlabel="Scale k (neighbour k against neighbour 2k)", ylabel="Intrinsic dimension")
    axes.set_xticks(result.ks, [f"{k:,}" for k in result.ks])
    axes.set_xticks([], minor=True)
    axes.update_datalim([(result.ks[0], 0)])  # shows 0, yet leaves room for a curve that is drawn later
    axes.autoscale_view()
    axes.legend(frameon=False)
    return axes.figure if ax is None else ax
