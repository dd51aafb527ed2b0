"""The figure of a difference."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from repscope._show.figures.labels import chosen_names, extent, literal, literals, short_names
from repscope._show.figures.marks import curve
from repscope._show.figures.panels import Keywords, Panel, plot, side_by_side, title
from repscope._show.figures.style import GREY

if TYPE_CHECKING:
    from repscope._questions.difference.result import Difference

_ESTIMATE = "repscope-difference"  # the id of a drawn estimate, before its row


def plot_difference(
    result: "Difference", ax: Axes | None, panel: str | None, names: Any, keywords: Keywords
) -> Figure | Axes:
    names = chosen_names(names, result._names)
    panels = {
        "scores": Panel(partial(_draw_scores, result, names), Rectangle),
        "difference": Panel(partial(_draw_difference, result, names)),
    }
    return plot(panels, side_by_side(8.4, 3.2), ax, panel, keywords)


def _draw_scores(result: "Difference", names: Sequence[str], axes: Axes, keywords: Keywords) -> None:
    """Two bars, under any that are there."""
    earlier = [label.get_text() for label in axes.get_yticklabels()] if axes.containers else []
    rows = [-len(earlier), -len(earlier) - 1]
    bars = axes.barh(rows, result.scores, **{"height": 0.5, **keywords})
    axes.bar_label(bars, fmt="%.3f", padding=3, fontsize="small")
    axes.axvline(0, color=GREY, linestyle=":")
    labels = earlier + short_names(names[1:], 0.4 * extent(axes)[0], rcParams["ytick.labelsize"])
    axes.set_yticks(range(0, -len(labels), -1), labels)
    axes.margins(x=0.3, y=0.25)
    axes.set_xlabel(f"{literal(result.metric, 24)},\nchance-adjusted (0 is chance)")
    title(axes, f"Agreement with {literal(names[0], 24)}{result._beyond()}")


def _draw_difference(result: "Difference", names: Sequence[str], axes: Axes, keywords: Keywords) -> None:
    """The estimate with its interval, under any that are there."""
    row = -sum(str(line.get_gid()).startswith(_ESTIMATE) for line in axes.lines)
    low, high = result.interval
    span = max(1.2 * max(abs(low), abs(high)) or 1, axes.get_xlim()[1] if row else 0)
    point = curve(axes, [result.estimate], [row], keywords, marker="o", linestyle="", markersize=6)
    point.set_gid(f"{_ESTIMATE}{row}")
    axes.plot([low, high], [row, row], "|-", color=point.get_color(), linewidth=point.get_linewidth())
    axes.axvline(0, color=GREY, linestyle=":")
    axes.set(xlim=(-span, span), ylim=(row - 1, 1), yticks=[])

    first, second = literals(names[1:], 16)
    beside: Keywords = {"transform": axes.get_yaxis_transform(), "va": "top", "fontsize": "small"}
    axes.text(0.99, row - 0.2, f"closer to\n{first}", ha="right", **beside)
    axes.text(0.01, row - 0.2, f"closer to\n{second}", **beside)
    axes.set_xlabel(f"difference, with its {100 * result.level:g}% interval")
    title(axes, f"{result.estimate:.3f} ({low:.3f} to {high:.3f}){result._beyond()}")
