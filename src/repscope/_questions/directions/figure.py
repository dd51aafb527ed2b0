"""The figures of directions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes

from repscope._show.figures.labels import depths_of, fitted, literal, literals, pair_line, whole_ticks
from repscope._show.figures.marks import curve, one_of_several
from repscope._show.figures.panels import Keywords, Layout, Panel, side_by_side, title
from repscope._show.figures.style import GREY

_MARKERS = {"shared": ".", "only_x": "s", "only_y": "D", "gained": "^", "lost": "v"}
_ROOM = 1.5  # beyond the extreme shares, as a factor


def of_shares(
    shares: Mapping[str, tuple[np.ndarray, np.ndarray]],
    names: Sequence[str],
    layers: tuple[str, str],
    chance: float,
) -> Layout:
    """`shares` has those in x and in y of each kind. `chance` is what an unrelated pattern explains."""
    everything = np.concatenate([[chance], *(side for both in shares.values() for side in both)])
    limits = (max(everything.min(), chance / 100) / _ROOM, _ROOM)

    def draw(axes: Axes, keywords: Keywords) -> None:
        for kind, both in shares.items():  # an empty kind too, so that each keeps its colour
            share_x, share_y = np.clip(both, limits[0], None)
            style = one_of_several(keywords, f"{kind} ({len(share_x):,})")
            curve(axes, share_x, share_y, style, marker=_MARKERS[kind], linestyle="", markersize=6, alpha=0.8)
        axes.plot(limits, limits, color=GREY, linewidth=0.8, zorder=1, label="equal shares")
        axes.axhline(chance, color=GREY, linestyle=":", label="chance")
        axes.axvline(chance, color=GREY, linestyle=":")
        size, (first, second) = rcParams["axes.labelsize"], literals(names, 30)
        axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
        axes.set_xlabel(fitted(f"share of the variance of {first}", axes, size))
        axes.set_ylabel(fitted(f"share of the variance of {second}", axes, size, upright=True))
        where = "" if layers == ("layer0", "layer0") else f", {' with '.join(literals(layers, 20))}"
        title(axes, f"Directions on held-out items{where}")

    return Layout({"shares": Panel(draw)}, side_by_side(6, 5.4))


def over_depth(table: Any, layers: Sequence[str], names: Sequence[str]) -> Layout:
    """`table` has a row for each of the layers."""

    def draw_counts(axes: Axes, keywords: Keywords) -> None:
        depths = depths_of(axes.xaxis, layers)
        for kind, marker in _MARKERS.items():
            curve(axes, depths, table[kind], one_of_several(keywords, kind), marker=marker)
        whole_ticks(axes.yaxis)
        axes.set(xlabel="layer", ylabel="confirmed directions")
        title(axes, f"{pair_line(names)}Directions of each kind")

    def draw_gains(axes: Axes, keywords: Keywords) -> None:
        depths = depths_of(axes.xaxis, layers)
        for side, name in zip("xy", names, strict=True):
            style = one_of_several(keywords, f"in {literal(name, 30)}")
            curve(axes, depths, table[f"gained_share_{side}"], style, marker="o")
        axes.set(xlabel="layer", ylabel="share of the variance")
        axes.update_datalim(np.c_[depths, np.zeros(len(depths))])  # layers without a gain too, and 0
        axes.autoscale_view()
        title(axes, "The direction that gained most" if table["gained"].any() else "No direction gained")

    return Layout({"counts": Panel(draw_counts), "gains": Panel(draw_gains)}, side_by_side(10, 4.4))
