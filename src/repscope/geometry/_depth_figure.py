"""A model's geometry across its layers."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from repscope._show.figures.labels import depths_of, literal, name_ticks
from repscope._show.figures.marks import Owner, curve, from_zero, one_of_several
from repscope._show.figures.panels import Drawing, Keywords, Layout, Panel, title
from repscope._show.figures.style import new_figure, preferred

Rows = list[dict[str, Any]]  # of the profile's table, one for each layer


class _Measure(NamedTuple):
    title: str
    logarithmic: bool
    lines: dict[str, str]  # the label of each column of the table that is drawn; any baseline is last

    @property
    def column(self) -> str:
        return next(iter(self.lines))


_MEASURES = (
    _Measure(
        "Participation ratio",
        True,
        {
            "participation_ratio": "measured",
            "participation_ratio_corrected": "corrected",
            "participation_ratio_noise": "white noise",
        },
    ),
    _Measure(
        "Intrinsic dimension",
        False,
        {"intrinsic_dimension": "measured", "intrinsic_dimension_gaussian": "Gaussian, same covariance"},
    ),
    _Measure("Chance level of CKA", False, {"cka_chance": "with a layer of equal ratio"}),
    _Measure("Components above chance", False, {"components_above_chance": "parallel analysis"}),
    _Measure("NC1", True, {"nc1": "measured", "nc1_chance": "shuffled labels"}),
    _Measure("NC2", False, {"nc2": "measured", "nc2_chance": "shuffled labels"}),
    _Measure("CDNV", True, {"cdnv": "measured", "cdnv_chance": "shuffled labels"}),
    _Measure("Held-out probe error", False, {"probe_error": "ridge", "probe_chance": "commonest class"}),
)


def depth_layout(name: str, spectra: dict[str, np.ndarray], rows: Rows) -> Layout:
    """The layers' shares of variance, and each measure under the name of its column in the table."""

    def panels(model: str) -> dict[str, Panel]:
        measures = [measure for measure in _MEASURES if measure.column in rows[0]]
        curves = {measure.column: Panel(partial(_across_depth, measure, rows, model)) for measure in measures}
        return {"spectrum": Panel(partial(_spectra, spectra, model), options=("cmap", "colorbar")), **curves}

    def whole(drawing: Drawing) -> Figure:
        drawing.panels = panels("")  # the figure's title names the model, so no panel need
        return _in_a_grid(drawing, name)

    return Layout(panels(name), whole)


def titled_panels(layout: Layout) -> list[tuple[str, Figure]]:
    """The same panels as figures of their own, so that a narrow page can stack them."""
    drawing = Drawing(layout.panels, {})
    titles = {"spectrum": "Spectrum"} | {measure.column: measure.title for measure in _MEASURES}
    return [(titles[name], drawing.in_a_row([name], 3.7, 3.2)) for name in layout.panels]


def _in_a_grid(drawing: Drawing, name: str) -> Figure:
    drawing.check(list(drawing.panels))
    count = len(drawing.panels)
    across = 2 if count <= 4 else 4 if count == 8 else 3
    down = math.ceil(count / across)
    figure = new_figure(max(9, 3.6 * across), 3.2 * down)
    for place, panel in enumerate(drawing.panels, start=1):
        drawing.draw_own(panel, figure.add_subplot(down, across, place))
    if name:
        figure.suptitle(literal(name, 80))
    return figure


def _spectra(spectra: dict[str, np.ndarray], name: str, axes: Axes, keywords: Keywords) -> None:
    keywords = dict(keywords)
    names = list(spectra)
    by_depth = colormaps.get_cmap(keywords.pop("cmap", rcParams["image.cmap"])).resampled(len(names))
    has_bar = keywords.pop("colorbar", True) and "color" not in keywords
    for place, shares in enumerate(spectra.values()):
        shares = shares[shares > 1e-9]  # rounding would otherwise take up most of the axis
        curve(axes, np.arange(1, len(shares) + 1), shares, keywords, color=by_depth(place), linewidth=1)
    axes.set(xlabel="Rank", ylabel="Share of the variance", xscale="log", yscale="log")
    title(axes, literal(name, 30))
    if has_bar:
        bar = axes.figure.colorbar(ScalarMappable(Normalize(-0.5, len(names) - 0.5), by_depth), ax=axes)
        name_ticks(bar.ax.yaxis, names)
        bar.set_label("Layer", fontsize=preferred("axes.labelsize", "small"))


def _across_depth(measure: _Measure, rows: Rows, name: str, axes: Axes, keywords: Keywords) -> None:
    owner, colour = Owner.on(axes, keywords), None
    depth = depths_of(axes.xaxis, [row["layer"] for row in rows])
    # A curve that is there already may have values that a logarithmic axis cannot show.
    logarithmic = measure.logarithmic and (axes.get_yscale() == "log" or not axes.has_data())
    for place, (key, label) in enumerate(measure.lines.items()):
        values = np.array([row.get(key) for row in rows], dtype=float)
        finite = values[np.isfinite(values)]
        logarithmic &= bool((finite > 0).all() and (len(finite) or place))
        if not len(finite):
            continue
        if place == 0:
            colour = curve(axes, depth, values, keywords, marker="o", label=label).get_color()
        elif place == len(measure.lines) - 1:
            axes.plot(depth, values, ".--", color=owner.colour(colour), label=label, markersize=4)
        else:
            alike = {"color": colour} if owner.is_shown else {}
            curve(axes, depth, values, one_of_several(keywords, label), marker="x", linestyle=":", **alike)
    axes.set(xlabel=f"Layer of {literal(name, 24)}" if name else "Layer", ylabel=measure.title)
    axes.set_yscale("log" if logarithmic else "linear")
    if not logarithmic:
        from_zero(axes)
