"""The figure of a difference."""

from dataclasses import dataclass
from functools import partial

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from repscope._questions.common.plotted import Plotted
from repscope._show.figures.labels import extent, literal, literals, short_names
from repscope._show.figures.marks import curve
from repscope._show.figures.panels import Keywords, Layout, Panel, side_by_side, title
from repscope._show.figures.style import GREY

_ESTIMATE = "repscope-difference"  # the id of a drawn estimate, before its row


@dataclass(frozen=True, kw_only=True)
class DifferencePlot(Plotted):
    scores: tuple[float, float]
    estimate: float
    interval: tuple[float, float]


def layout(data: DifferencePlot) -> Layout:
    panels = {
        "scores": Panel(partial(_draw_scores, data), Rectangle),
        "difference": Panel(partial(_draw_difference, data)),
    }
    return Layout(panels, side_by_side(8.4, 3.2))


def _draw_scores(data: DifferencePlot, axes: Axes, keywords: Keywords) -> None:
    """Two bars, under any that are there."""
    earlier = [label.get_text() for label in axes.get_yticklabels()] if axes.containers else []
    rows = [-len(earlier), -len(earlier) - 1]
    bars = axes.barh(rows, data.scores, **{"height": 0.5, **keywords})
    axes.bar_label(bars, fmt="%.3f", padding=3, fontsize="small")
    axes.axvline(0, color=GREY, linestyle=":")
    labels = earlier + short_names(data.names[1:], 0.4 * extent(axes)[0], rcParams["ytick.labelsize"])
    axes.set_yticks(range(0, -len(labels), -1), labels)
    axes.margins(x=0.3, y=0.25)
    axes.set_xlabel(f"{literal(data.metric, 24)},\nchance-adjusted (0 is chance)")
    title(axes, f"Agreement with {literal(data.names[0], 24)}{data.beyond}")


def _draw_difference(data: DifferencePlot, axes: Axes, keywords: Keywords) -> None:
    """The estimate with its interval, under any that are there."""
    row = -sum(str(line.get_gid()).startswith(_ESTIMATE) for line in axes.lines)
    low, high = data.interval
    span = max(1.2 * max(abs(low), abs(high)) or 1, axes.get_xlim()[1] if row else 0)
    point = curve(axes, [data.estimate], [row], keywords, marker="o", linestyle="", markersize=6)
    point.set_gid(f"{_ESTIMATE}{row}")
    axes.plot([low, high], [row, row], "|-", color=point.get_color(), linewidth=point.get_linewidth())
    axes.axvline(0, color=GREY, linestyle=":")
    axes.set(xlim=(-span, span), ylim=(row - 1, 1), yticks=[])

    first, second = literals(data.names[1:], 16)
    beside: Keywords = {"transform": axes.get_yaxis_transform(), "va": "top", "fontsize": "small"}
    axes.text(0.99, row - 0.2, f"closer to\n{first}", ha="right", **beside)
    axes.text(0.01, row - 0.2, f"closer to\n{second}", **beside)
    axes.set_xlabel(f"difference, with its {data.percent} interval")
    title(axes, f"{data.estimate:.3f} ({low:.3f} to {high:.3f}){data.beyond}")
