"""The figure of a difference."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from repscope._plots.style import BLUE, GREY, ORANGE, literal, literals, new_figure

if TYPE_CHECKING:
    from repscope._compare.contrast import Difference


def difference_figure(result: "Difference", names: Sequence[str] = ("x", "y1", "y2")) -> Figure:
    x, first, second = literals(names, 24)
    figure = new_figure(8.4, 3.2)
    scores, gap = figure.subplots(1, 2)

    bars = scores.barh([1, 0], result.scores, color=[BLUE, ORANGE], height=0.5)
    scores.bar_label(bars, fmt="%.3f", padding=3, fontsize=9)
    scores.axvline(0, color=GREY, linestyle=":")
    scores.set_yticks([1, 0], [first, second])
    scores.margins(x=0.2, y=0.25)
    scores.set_xlabel(f"{literal(result.metric)}, chance-adjusted (0 is chance)")
    scores.set_title(f"Agreement with {x}{result._beyond()}", fontsize=10)

    low, high = result.interval
    span = 1.2 * max(abs(low), abs(high)) or 1
    gap.axvline(0, color=GREY, linestyle=":")
    gap.errorbar(result.estimate, 0, xerr=(high - low) / 2, fmt="o", color="black", capsize=5)
    gap.set(xlim=(-span, span), ylim=(-1, 1), yticks=[])
    gap.text(0.99, 0.04, f"closer to\n{first}", transform=gap.transAxes, ha="right", color=BLUE, fontsize=9)
    gap.text(0.01, 0.04, f"closer to\n{second}", transform=gap.transAxes, color=ORANGE, fontsize=9)
    gap.set_xlabel(f"difference, with its {100 * result.level:g}% interval")
    gap.set_title(f"{result.estimate:.3f} ({low:.3f} to {high:.3f})", fontsize=10)
    scores.spines[["top", "right"]].set_visible(False)
    gap.spines[["top", "right", "left"]].set_visible(False)
    return figure
