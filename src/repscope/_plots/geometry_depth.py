"""A model's geometry across its layers."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from repscope._plots.geometry import variance_shares
from repscope._plots.style import BLUE, GREY, ORANGE, literal, new_figure

if TYPE_CHECKING:
    from repscope.geometry import Profile


class _Panel(NamedTuple):
    title: str
    logarithmic: bool
    lines: dict[str, str]  # the label of each column of the table that is drawn; any baseline is last


_PANELS = (
    _Panel(
        "Participation ratio",
        True,
        {
            "participation_ratio": "measured",
            "participation_ratio_corrected": "corrected",
            "participation_ratio_noise": "white noise",
        },
    ),
    _Panel(
        "Intrinsic dimension",
        False,
        {"intrinsic_dimension": "measured", "intrinsic_dimension_gaussian": "Gaussian, same covariance"},
    ),
    _Panel("Chance level of CKA", False, {"cka_chance": "with a layer of equal ratio"}),
    _Panel("Components above chance", False, {"components_above_chance": "parallel analysis"}),
    _Panel("NC1", True, {"nc1": "measured", "nc1_chance": "shuffled labels"}),
    _Panel("NC2", False, {"nc2": "measured", "nc2_chance": "shuffled labels"}),
    _Panel("CDNV", True, {"cdnv": "measured", "cdnv_chance": "shuffled labels"}),
    _Panel("Held-out probe error", False, {"probe_error": "ridge", "probe_chance": "commonest class"}),
)


def plot_depth(profile: "Profile") -> Figure:
    rows = profile.rows()
    panels = _shown(rows)
    across = 2 if len(panels) < 4 else 3 if len(panels) != 7 else 4
    down = math.ceil((len(panels) + 1) / across)
    figure = new_figure(max(9, 3.6 * across), 3.2 * down)
    _spectra(figure, figure.add_subplot(down, across, 1), profile)
    for place, panel in enumerate(panels, start=2):
        _across_depth(figure.add_subplot(down, across, place), panel, rows)
    return figure


def depth_panels(profile: "Profile") -> list[tuple[str, Figure]]:
    """The same panels as figures of their own, with their titles, so that a narrow page can stack them."""
    rows, spectra = profile.rows(), new_figure(3.7, 3.2)
    _spectra(spectra, spectra.subplots(), profile)
    figures = [("Spectrum", spectra)]
    for panel in _shown(rows):
        figures.append((panel.title, new_figure(3.7, 3.2)))
        _across_depth(figures[-1][1].subplots(), panel, rows)
    return figures


def _shown(rows: list[dict[str, Any]]) -> list[_Panel]:
    return [panel for panel in _PANELS if next(iter(panel.lines)) in rows[0]]


def _ticks(names: list[str]) -> tuple[range, list[str]]:
    places = range(0, len(names), math.ceil(len(names) / 13))
    return places, [literal(names[place], 18) for place in places]


def _spectra(figure: Figure, axes: Axes, profile: "Profile") -> None:
    names = [layer.name for layer in profile.layers]
    colours = ScalarMappable(Normalize(-0.5, len(names) - 0.5), colormaps["viridis"].resampled(len(names)))
    for place, layer in enumerate(profile.layers):
        shares = variance_shares(layer.spectrum)
        shares = shares[shares > 1e-9]  # rounding would otherwise take up most of the axis
        axes.loglog(np.arange(1, len(shares) + 1), shares, color=colours.cmap(place), linewidth=1)
    axes.set(xlabel="Rank", ylabel="Share of the variance")
    places, labels = _ticks(names)
    figure.colorbar(colours, ax=axes).set_ticks(places, labels=labels, fontsize=8)


def _across_depth(axes: Axes, panel: _Panel, rows: list[dict[str, Any]]) -> None:
    logarithmic = panel.logarithmic
    for place, (key, label) in enumerate(panel.lines.items()):
        values = np.array([row.get(key) for row in rows], dtype=float)
        finite = values[np.isfinite(values)]
        logarithmic &= bool((finite > 0).all() and (len(finite) or place))
        baseline = 0 < place == len(panel.lines) - 1
        style, colour = (".--", GREY) if baseline else (("o-", BLUE), ("x:", ORANGE))[place]
        if len(finite):
            axes.plot(values, style, color=colour, label=label, markersize=4)
    axes.set(xlabel="Layer", ylabel=panel.title, yscale="log" if logarithmic else "linear")
    if not logarithmic:
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    axes.set_xticks(
        *_ticks([row["layer"] for row in rows]), rotation=60, ha="right", rotation_mode="anchor", fontsize=8
    )
    if axes.lines:
        axes.legend(frameon=False, fontsize=8)
