"""Figures of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from repscope._chance.aggregates import diagonal_of
from repscope._questions.common.plotted import Plotted
from repscope._show.figures.labels import (
    depths_of,
    extent,
    fitted,
    in_legend,
    letters_across,
    literal,
    literals,
    name_ticks,
    pair_line,
)
from repscope._show.figures.marks import Owner, curve, one_of_several, table
from repscope._show.figures.panels import Drawing, Keywords, Layout, Panel, side_by_side, title
from repscope._show.figures.style import BLUE, GREY, ORANGE, VERMILION, new_figure

_LARGEST_MARK = 4.2  # points across
_MARK_SHARE = 0.3  # of a cell
_NULL_GREY = "#bbbbbb"
_WIDTH, _HEIGHT = 5.6, 4.2  # inches, of each panel of the whole figure


@dataclass(frozen=True, kw_only=True)
class PairPlot(Plotted):
    layers: tuple[tuple[str, ...], tuple[str, ...]]
    best_layers: tuple[str, str]
    scores: np.ndarray
    chance_scores: np.ndarray
    adjusted_pvalues: np.ndarray
    aggregate: str
    raw: float
    interval: tuple[float, float] | None
    null: np.ndarray
    is_drawn: bool  # whether the null comes from moments
    chance: float
    threshold: float
    calibrated: float
    pvalue: float
    alpha: float


def stacked(*layouts: Layout) -> Figure:
    """The table and the null of each comparison, one under the other."""
    return _stacked([Drawing(each.panels, {}) for each in layouts])


def _stacked(drawings: Sequence[Drawing]) -> Figure:
    shown = ["null"] if next(iter(drawings[0].panels)) == "null" else ["table", "null"]
    figure = new_figure(_WIDTH * len(shown), _HEIGHT * len(drawings))
    for drawing, row in zip(drawings, figure.subplots(len(drawings), len(shown), squeeze=False), strict=True):
        drawing.check(shown)
        for name, axes in zip(shown, row, strict=True):
            drawing.draw_own(name, axes)
    return figure


def layout(data: PairPlot) -> Layout:
    rows, columns = data.scores.shape
    panels = {
        "table": Panel(partial(_draw_table, data, False), AxesImage),
        "less-chance": Panel(partial(_draw_table, data, True), AxesImage),
        "depth": Panel(partial(_draw_depth, data, "y" if rows == 1 < columns else "x")),
        "depth-y": Panel(partial(_draw_depth, data, "y")),
    }
    if diagonal_of(*data.layers).any():
        panels["diagonal"] = Panel(partial(_draw_depth, data, "both"))
    null = {"null": Panel(partial(_draw_null, data), Rectangle, options=("bins",))}
    ordered = panels | null if data.scores.size > 1 else null | panels
    return Layout(ordered, lambda drawing: _stacked([drawing]))


def colour_scale(scores: np.ndarray, chance: np.ndarray, lower_is_closer: bool) -> tuple[float, float]:
    """The farthest and the closest score on a table's scale.

    The scale begins at chance, so that a table of noise does not look like structure.
    """
    if lower_is_closer:
        return float(np.nanmax([scores, chance])), float(np.nanmin(scores))
    return float(np.nanmin([scores, chance])), float(np.nanmax(scores))


def _draw_table(data: PairPlot, less_chance: bool, axes: Axes, keywords: Keywords) -> None:
    scores, chance = data.scores, data.chance_scores
    if less_chance:
        scores, chance = scores - chance, np.zeros_like(chance)
    low, high = sorted(colour_scale(scores, chance, data.lower_is_closer))
    meaning = "raw score less chance" if less_chance else "raw score (line: median chance)"
    scale = {"vmin": low, "vmax": high, "origin": "lower", "aspect": "auto"}
    bar = table(axes, scores, keywords, meaning, reverse=data.lower_is_closer, **scale)
    if bar is not None and not less_chance:
        bar.ax.axhline(np.nanmedian(chance), color="white", linewidth=2)

    layers_x, layers_y = data.layers
    keys = [_mark_minority(axes, data)]
    if not less_chance:  # where the best raw pair need not be the brightest
        row, column = layers_x.index(data.best_layers[0]), layers_y.index(data.best_layers[1])
        best = Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, color=VERMILION, linewidth=2)
        axes.add_patch(best).set(clip_on=False, in_layout=False, zorder=3)
        keys.append("frame: best")
    if np.isnan(scores).any():
        keys.append("blank: left out")
    name_ticks(axes.yaxis, layers_x)
    name_ticks(axes.xaxis, layers_y)
    y_label, x_label = _layers_of(axes, data.names)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set(xlim=(-0.5, len(layers_y) - 0.5), ylim=(-0.5, len(layers_x) - 0.5))
    title(axes, f"{literal(data.metric)}{data.beyond}\n{'; '.join(keys)}")


def _mark_minority(axes: Axes, data: PairPlot) -> str:
    """Mark the significant cells or the others, whichever are fewer, and say which."""
    passing, failing = data.adjusted_pvalues <= data.alpha, data.adjusted_pvalues > data.alpha
    if not failing.any():
        return f"all pairs: adjusted p ≤ {data.alpha:g}"
    if not passing.any():
        return f"all pairs: adjusted p > {data.alpha:g}"

    are_passing = passing.sum() <= failing.sum()
    rows, columns = np.nonzero(passing if are_passing else failing)
    cell = min(length / count for length, count in zip(extent(axes), passing.shape[::-1], strict=True))
    across = min(_LARGEST_MARK, _MARK_SHARE * cell) * (1 if are_passing else 1.4)
    edge: Keywords = {"edgecolors": "black", "linewidths": min(0.5, across / 10)}
    axes.scatter(columns, rows, s=across**2, marker="o" if are_passing else "X", color="white", **edge)
    return f"dot: adjusted p ≤ {data.alpha:g}" if are_passing else f"cross: adjusted p > {data.alpha:g}"


def _layers_of(axes: Axes, names: Sequence[str]) -> list[str]:
    """The label of an axis of each side's layers."""
    size = rcParams["axes.labelsize"]
    room = letters_across(min(extent(axes)), size) - len("layer of")
    return [f"layer of {name}" for name in literals(names, min(max(room, 16), 40))]


def _depth_cells(data: PairPlot, along: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of a curve: each layer of one side with its best partner, or the diagonal."""
    rows, columns = (np.arange(count) for count in data.scores.shape)
    if along == "both":
        rows, columns = np.nonzero(diagonal_of(*data.layers))
        return rows, columns
    closeness = -data.scores if data.lower_is_closer else data.scores
    closeness = np.nan_to_num(closeness, nan=-np.inf)
    return (rows, closeness.argmax(axis=1)) if along == "x" else (closeness.argmax(axis=0), columns)


def _draw_depth(
    data: PairPlot,
    along: Literal["x", "y", "both"],
    axes: Axes,
    keywords: Keywords,
) -> None:
    owner, cells = Owner.on(axes, keywords), _depth_cells(data, along)
    side = int(along == "y")
    scores, depth = data.scores[cells], depths_of(axes.xaxis, data.layers[side])[cells[side]]
    failing = data.adjusted_pvalues[cells] > data.alpha
    has_choice = along != "both" and data.scores.shape[1 - side] > 1

    shown = literals(data.names, 16)
    label = in_legend(fitted(f"{shown[side]} with {shown[1 - side]}{data.beyond}", axes, "small"))
    line = curve(axes, depth, scores, keywords, marker="o", label=label)
    if failing.any():
        hollow: Keywords = {
            "marker": "o",
            "linestyle": "",
            "color": line.get_color(),
            "zorder": line.get_zorder(),
        }
        hollow |= {"markersize": line.get_markersize(), "markerfacecolor": axes.get_facecolor()}
        axes.plot(depth[failing], scores[failing], label=f"adjusted p > {data.alpha:g}", **hollow)
    chance = {"color": owner.colour(line.get_color()), "linestyle": ":"}
    chance |= {
        "marker": "_" if len(depth) == 1 else "",
        "label": "chance of that pair" if has_choice else "chance",
    }
    axes.plot(depth, data.chance_scores[cells], **chance)

    axes.set_xlabel(_layers_of(axes, data.names)[side])
    partner = ", with the best partner" if has_choice else ""
    partner = ", at equal depth" if along == "both" else partner
    axes.set_ylabel(fitted(literal(data.metric) + partner, axes, rcParams["axes.labelsize"], upright=True))


def _draw_null(data: PairPlot, axes: Axes, keywords: Keywords) -> None:
    """The null, with chance, the threshold and the observed score on it."""
    is_shared = Owner.on(axes, keywords).is_shown
    bars: Keywords = {"bins": _edges(data)} | ({"alpha": 0.5} if is_shared else {"color": _NULL_GREY})
    bars |= one_of_several(keywords, "approximate null" if data.is_drawn else "shuffled pairings")
    patches: Any = axes.hist(data.null, **bars)[2]
    own = patches[0].get_facecolor()[:3]

    def mark(value: float, name: str, colour: str, **style: Any) -> None:
        label = one_of_several(keywords, f"{name} {value:z.3f}")["label"]
        if keywords.get("label") and name != "observed":
            label = name  # said once for all the results on these axes
        axes.axvline(value, color=own if is_shared else colour, label=label, **style)

    mark(data.chance, "chance", GREY, linestyle=":")
    mark(data.threshold, "threshold", ORANGE, linestyle="--")
    mark(data.raw, "observed", BLUE, linewidth=2.5)
    if data.interval is not None:
        level = f"{data.percent} interval"
        axes.axvspan(*data.interval, color=own if is_shared else BLUE, alpha=0.15, label=level)

    over = f", {literal(data.aggregate)} over layer pairs" if data.scores.size > 1 else ""
    axes.set_xlabel(fitted(f"{literal(data.metric)}{over}", axes, rcParams["axes.labelsize"]))
    axes.set_ylabel(f"number of {'draws' if data.is_drawn else 'pairings'}")
    found = f"calibrated {data.calibrated:.3f}, p = {data.pvalue:.3g}{data.beyond}"
    title(axes, pair_line(data.names) + found)


def _edges(data: PairPlot) -> list[float]:
    """Bins fine enough for the null, yet wide enough to see when the observed score lies far from it."""
    low, high = min(data.null.min(), data.raw), max(data.null.max(), data.raw)
    span = high - low or max(abs(high), 1) / 10
    width = max(np.ptp(data.null) / 25, span / 120)
    return (data.null.min() + width * (np.arange(int(np.ptp(data.null) / width) + 3) - 0.5)).tolist()


class CurvePlot(NamedTuple):
    names: tuple[str, ...]
    metric: str
    beyond: str
    sizes: np.ndarray
    raw: np.ndarray
    chance: np.ndarray
    calibrated: np.ndarray
    intervals: np.ndarray | None
    sampling_errors: np.ndarray | None


def curve_layout(data: CurvePlot) -> Layout:
    return Layout({"curve": Panel(partial(_draw_curve, data))}, side_by_side(5.6, 3.8))


def _draw_curve(data: CurvePlot, axes: Axes, keywords: Keywords) -> None:
    owner, sizes = Owner.on(axes, keywords), data.sizes
    earlier = axes.get_xticks().tolist() if axes.has_data() else []
    raw = curve(axes, sizes, data.raw, one_of_several(keywords, "raw"), marker="o", linestyle="--")
    axes.plot(sizes, data.chance, ".:", color=owner.colour(raw.get_color()), label="chance")
    alike = {"color": raw.get_color()} if owner.is_shown else {}
    calibrated = curve(
        axes, sizes, data.calibrated, one_of_several(keywords, "calibrated"), marker="s", **alike
    )
    first_colour, second_colour = raw.get_color(), calibrated.get_color()
    calibrated.set_color(first_colour)  # as it is the main curve
    raw.set_color(second_colour)
    if data.intervals is not None:
        axes.fill_between(sizes, *data.intervals.T, color=second_colour, alpha=0.2, linewidth=0)
    if data.sampling_errors is not None:
        axes.errorbar(
            sizes,
            data.raw,
            2 * data.sampling_errors,
            fmt="none",
            color=second_colour,
            capsize=3,
            label="two sampling errors",
        )

    axes.set(xscale="log", xlabel="rows", ylabel=literal(data.metric) + data.beyond)
    ticks = _spread_out([*sizes, *earlier])
    axes.set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    axes.minorticks_off()
    title(axes, pair_line(data.names).strip())


def _spread_out(sizes: Sequence[float]) -> list[float]:
    """Sizes whose labels do not run into each other on a logarithmic axis."""
    least_ratio = (max(sizes) / min(sizes)) ** (1 / 8)
    kept: list[float] = []
    for size in sorted(set(sizes), reverse=True):
        if not kept or kept[-1] / size >= least_ratio:
            kept.append(size)
    return kept[::-1]
