"""The figure of the units' partners."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from repscope._show.figures.labels import pair_line, whole_ticks
from repscope._show.figures.marks import curve
from repscope._show.figures.panels import Keywords, Layout, Panel, side_by_side, title
from repscope._show.figures.style import GREY

_MANY_POINTS = 2_000


def layout(
    best: np.ndarray, is_shared: np.ndarray, beats_shuffles: np.ndarray, names: Sequence[str]
) -> Layout:
    """`best` is each unit's largest |r|."""
    ranks = np.argsort(np.argsort(-best)) + 1
    dots: Keywords = {"linestyle": "", "markersize": 4, "rasterized": len(best) > _MANY_POINTS}
    others = {
        "beyond shuffled rows, unconfirmed": (~is_shared & beats_shuffles, "+"),
        "as with shuffled rows": (~is_shared & ~beats_shuffles, "."),
    }

    def draw(axes: Axes, keywords: Keywords) -> None:
        curve(
            axes,
            ranks[is_shared],
            best[is_shared],
            keywords,
            marker="o",
            label="has a partner",
            **dots,
        )
        for label, (chosen, marker) in others.items():
            axes.plot(ranks[chosen], best[chosen], color=GREY, marker=marker, label=label, **dots)
        whole_ticks(axes.xaxis)
        axes.set(xlabel="units, in order", ylabel="largest |r| with the other side", ylim=(0, 1.02))
        title(axes, f"{pair_line(names)}{is_shared.sum():,} of {len(best):,} units have a partner")

    return Layout({"units": Panel(draw)}, side_by_side(6.4, 4.4))
