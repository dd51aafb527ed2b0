"""A monitor's readings over the steps of training."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope._show.figures.labels import in_legend, literals
from repscope._show.figures.marks import curve, from_zero, one_of_several
from repscope._show.figures.panels import Drawing, Keywords, Layout, Panel
from repscope._show.figures.style import GREY, PALETTE, new_figure

if TYPE_CHECKING:
    from pandas import DataFrame

_TITLES = {
    "participation_ratio": "Participation ratio",
    "rankme": "RankMe",
    "relative_radius": "Relative radius",
    "scale": "Scale",
    "dead_units": "Share of dead units",
    "non_finite": "Share not finite",
    "cka_first": "CKA with the first step",
    "cka_previous": "CKA with the previous step",
    "nc1": "NC1",
    "nc2": "NC2",
    "cdnv": "CDNV",
}
_UNBOUNDED = ("scale", "nc1", "cdnv")  # these get a logarithmic axis once they span a factor of `_WIDE`
_WIDE = 30
_ACROSS = 4  # panels


def monitor_layout(table: "DataFrame") -> Layout:
    drawn = [reading for reading in _TITLES if reading in table]
    return Layout(
        {name: Panel(partial(_over_steps, table, name), is_full=True) for name in drawn}, _in_a_grid
    )


def _in_a_grid(drawing: Drawing) -> Figure:
    drawing.check(list(drawing.panels))
    down = -(-len(drawing.panels) // _ACROSS)
    figure = new_figure(3 * _ACROSS, 2.6 * down + 0.5)
    axes = None
    for place, name in enumerate(drawing.panels, start=1):
        axes = figure.add_subplot(down, _ACROSS, place, sharex=axes)
        drawing.draw_own(name, axes, legend=False)
    drawing.legend(figure, columns=6)
    return figure


def _over_steps(table: "DataFrame", reading: str, axes: Axes, keywords: Keywords) -> None:
    layers = dict(list(table.groupby("layer", sort=False)))
    by_depth = colormaps[rcParams["image.cmap"]].resampled(len(layers))
    baseline = f"{reading}_chance"
    for place, (label, rows) in enumerate(zip(literals(list(layers), 24), layers.values(), strict=True)):
        colour = {"color": by_depth(place)} if len(layers) > len(PALETTE) else {}
        named = one_of_several(keywords, in_legend(label))
        line = curve(axes, rows["step"], rows[reading], named, marker=".", **colour)
        if baseline in rows:
            axes.plot(rows["step"], rows[baseline], "--", color=line.get_color(), linewidth=1)
    if baseline in table:
        axes.plot([], [], "--", color=GREY, linewidth=1, label="chance")
    axes.set(xlabel="Step", ylabel=_TITLES[reading])
    values = np.concatenate([line.get_ydata() for line in axes.lines])  # another monitor's may be there too
    finite = values[np.isfinite(values)]
    if reading in _UNBOUNDED and len(finite) and 0 < _WIDE * finite.min() < finite.max():
        axes.set_yscale("log")
    else:
        axes.set_yscale("linear")
        from_zero(axes)
    if reading in ("dead_units", "non_finite"):
        axes.set_ylim(-0.05, 1.05)
