"""Figures of a comparison."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from repscope._show.figures.labels import (
    chosen_names,
    depths_of,
    extent,
    fitted,
    in_legend,
    letters_across,
    literal,
    literals,
    name_ticks,
)
from repscope._show.figures.marks import Owner, curve, one_of_several, table
from repscope._show.figures.panels import Drawing, Keywords, Panel, plot, side_by_side, title
from repscope._show.figures.style import BLUE, GREY, ORANGE, VERMILION, new_figure

if TYPE_CHECKING:
    from repscope._questions.pair.curve_result import SampleCurve
    from repscope._questions.pair.result import Comparison

_LARGEST_MARK = 4.2  # points across
_MARK_SHARE = 0.3  # of a cell
_NULL_GREY = "#bbbbbb"
_WIDTH, _HEIGHT = 5.6, 4.2  # inches, of each panel of the whole figure


def plot_comparison(
    result: "Comparison", ax: Axes | None, panel: str | None, names: Any, keywords: Keywords
) -> Figure | Axes:
    shown = _usual(result)
    panels = _panels(result, chosen_names(names, result._names))
    return plot(
        panels, lambda drawing: drawing.in_a_row(shown, _WIDTH * len(shown), _HEIGHT), ax, panel, keywords
    )


def comparison_figure(results: Sequence["Comparison"]) -> Figure:
    """The whole figure of each result, one under the other."""
    shown = _usual(results[0])
    figure = new_figure(_WIDTH * len(shown), _HEIGHT * len(results))
    for result, row in zip(results, figure.subplots(len(results), len(shown), squeeze=False), strict=True):
        drawing = Drawing(_panels(result, result._names), {})
        for name, axes in zip(shown, row, strict=True):
            drawing.draw_own(name, axes)
    return figure


def _usual(result: "Comparison") -> list[str]:
    return ["table", "null"] if result.scores.size > 1 else ["null"]


def _panels(result: "Comparison", names: Sequence[str]) -> dict[str, Panel]:
    rows, columns = result.scores.shape
    panels = {
        "table": Panel(partial(_draw_table, result, names, False), AxesImage),
        "less-chance": Panel(partial(_draw_table, result, names, True), AxesImage),
        "depth": Panel(partial(_draw_depth, result, names, "y" if rows == 1 < columns else "x")),
        "depth-y": Panel(partial(_draw_depth, result, names, "y")),
    }
    if rows == columns:
        panels["diagonal"] = Panel(partial(_draw_depth, result, names, "both"))
    null = {"null": Panel(partial(_draw_null, result, names), Rectangle, options=("bins",))}
    return panels | null if result.scores.size > 1 else null | panels


def colour_scale(scores: np.ndarray, chance: np.ndarray, lower_is_closer: bool) -> tuple[float, float]:
    """The farthest and the closest score on a table's scale.

    The scale begins at chance, so that a table of noise does not look like structure.
    """
    if lower_is_closer:
        return float(np.nanmax([scores, chance])), float(np.nanmin(scores))
    return float(np.nanmin([scores, chance])), float(np.nanmax(scores))


def _draw_table(
    result: "Comparison", names: Sequence[str], less_chance: bool, axes: Axes, keywords: Keywords
) -> None:
    scores, chance = result.scores, result.chance_scores
    if less_chance:
        scores, chance = scores - chance, np.zeros_like(chance)
    distance = result.settings["lower_is_closer"]
    low, high = sorted(colour_scale(scores, chance, distance))
    meaning = "raw score less chance" if less_chance else "raw score (line: median chance)"
    scale = {"vmin": low, "vmax": high, "origin": "lower", "aspect": "auto"}
    bar = table(axes, scores, keywords, meaning, reverse=distance, **scale)
    if bar is not None and not less_chance:
        bar.ax.axhline(np.nanmedian(chance), color="white", linewidth=2)

    layers_x, layers_y = result.layers
    keys = [_mark_minority(axes, result)]
    if not less_chance:  # where the best raw pair need not be the brightest
        row, column = layers_x.index(result.best_layers[0]), layers_y.index(result.best_layers[1])
        best = Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, color=VERMILION, linewidth=2)
        axes.add_patch(best).set(clip_on=False, in_layout=False, zorder=3)
        keys.append("frame: best")
    if np.isnan(scores).any():
        keys.append("blank: left out")
    name_ticks(axes.yaxis, layers_x)
    name_ticks(axes.xaxis, layers_y)
    y_label, x_label = _layers_of(axes, names)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set(xlim=(-0.5, len(layers_y) - 0.5), ylim=(-0.5, len(layers_x) - 0.5))
    title(axes, f"{literal(result.metric)}{result._beyond()}\n{'; '.join(keys)}")


def _mark_minority(axes: Axes, result: "Comparison") -> str:
    """Mark the significant cells or the others, whichever are fewer, and say which."""
    passing, failing = result.adjusted_pvalues <= result.alpha, result.adjusted_pvalues > result.alpha
    if not failing.any():
        return f"all pairs: adjusted p ≤ {result.alpha:g}"
    if not passing.any():
        return f"all pairs: adjusted p > {result.alpha:g}"

    are_passing = passing.sum() <= failing.sum()
    rows, columns = np.nonzero(passing if are_passing else failing)
    cell = min(length / count for length, count in zip(extent(axes), passing.shape[::-1], strict=True))
    across = min(_LARGEST_MARK, _MARK_SHARE * cell) * (1 if are_passing else 1.4)
    edge: Keywords = {"edgecolors": "black", "linewidths": min(0.5, across / 10)}
    axes.scatter(columns, rows, s=across**2, marker="o" if are_passing else "X", color="white", **edge)
    return f"dot: adjusted p ≤ {result.alpha:g}" if are_passing else f"cross: adjusted p > {result.alpha:g}"


def _layers_of(axes: Axes, names: Sequence[str]) -> list[str]:
    """The label of an axis of each side's layers."""
    size = rcParams["axes.labelsize"]
    room = letters_across(min(extent(axes)), size) - len("layer of")
    return [f"layer of {name}" for name in literals(names, min(max(room, 16), 40))]


def _depth_cells(result: "Comparison", along: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of a curve: each layer of one side with its best partner, or the diagonal."""
    rows, columns = (np.arange(count) for count in result.scores.shape)
    if along == "both":
        names_x, names_y = result.layers
        if set(names_x) == set(names_y):  # as the aggregate "diagonal" pairs them
            columns = np.array([names_y.index(name) for name in names_x])
        return rows, columns
    closeness = -result.scores if result.settings["lower_is_closer"] else result.scores
    closeness = np.nan_to_num(closeness, nan=-np.inf)
    return (rows, closeness.argmax(axis=1)) if along == "x" else (closeness.argmax(axis=0), columns)


def _draw_depth(
    result: "Comparison",
    names: Sequence[str],
    along: Literal["x", "y", "both"],
    axes: Axes,
    keywords: Keywords,
) -> None:
    owner, cells = Owner.on(axes, keywords), _depth_cells(result, along)
    side = int(along == "y")
    scores, depth = result.scores[cells], depths_of(axes.xaxis, result.layers[side])
    failing = result.adjusted_pvalues[cells] > result.alpha
    has_choice = along != "both" and result.scores.shape[1 - side] > 1

    shown = literals(names, 16)
    label = in_legend(fitted(f"{shown[side]} with {shown[1 - side]}{result._beyond()}", axes, "small"))
    line = curve(axes, depth, scores, keywords, marker="o", label=label)
    if failing.any():
        hollow: Keywords = {
            "marker": "o",
            "linestyle": "",
            "color": line.get_color(),
            "zorder": line.get_zorder(),
        }
        hollow |= {"markersize": line.get_markersize(), "markerfacecolor": axes.get_facecolor()}
        axes.plot(depth[failing], scores[failing], label=f"adjusted p > {result.alpha:g}", **hollow)
    chance = {"color": owner.colour(line.get_color()), "linestyle": ":"}
    chance |= {
        "marker": "_" if len(depth) == 1 else "",
        "label": "chance of that pair" if has_choice else "chance",
    }
    axes.plot(depth, result.chance_scores[cells], **chance)

    axes.set_xlabel(_layers_of(axes, names)[side])
    partner = ", with the best partner" if has_choice else ""
    partner = ", at equal depth" if along == "both" else partner
    axes.set_ylabel(fitted(literal(result.metric) + partner, axes, rcParams["axes.labelsize"], upright=True))


def _draw_null(result: "Comparison", names: Sequence[str], axes: Axes, keywords: Keywords) -> None:
    """The null, with chance, the threshold and the observed score on it."""
    is_shared = Owner.on(axes, keywords).is_shown
    drawn = result.settings.get("null") == "moments"
    bars: Keywords = {"bins": _edges(result)} | ({"alpha": 0.5} if is_shared else {"color": _NULL_GREY})
    bars |= one_of_several(keywords, "approximate null" if drawn else "shuffled pairings")
    patches: Any = axes.hist(result.null, **bars)[2]
    own = patches[0].get_facecolor()[:3]

    def mark(value: float, name: str, colour: str, **style: Any) -> None:
        label = one_of_several(keywords, f"{name} {value:z.3f}")["label"]
        if keywords.get("label") and name != "observed":
            label = name  # said once for all the results on these axes
        axes.axvline(value, color=own if is_shared else colour, label=label, **style)

    mark(result.chance, "chance", GREY, linestyle=":")
    mark(result.threshold, "threshold", ORANGE, linestyle="--")
    mark(result.raw, "observed", BLUE, linewidth=2.5)
    if result.interval is not None:
        level = f"{100 * result.settings['interval']:g}% interval"
        axes.axvspan(*result.interval, color=own if is_shared else BLUE, alpha=0.15, label=level)

    over = f", {literal(result.settings['aggregate'])} over layer pairs" if result.scores.size > 1 else ""
    axes.set_xlabel(fitted(f"{literal(result.metric)}{over}", axes, rcParams["axes.labelsize"]))
    axes.set_ylabel(f"number of {'draws' if drawn else 'pairings'}")
    found = f"calibrated {result.calibrated:.3f}, p = {result.pvalue:.3g}{result._beyond()}"
    title(axes, pair_line(names) + found)


def _edges(result: "Comparison") -> list[float]:
    """Bins fine enough for the null, yet wide enough to see when the observed score lies far from it."""
    low, high = min(result.null.min(), result.raw), max(result.null.max(), result.raw)
    span = high - low or max(abs(high), 1) / 10
    width = max(np.ptp(result.null) / 25, span / 120)
    return (result.null.min() + width * (np.arange(int(np.ptp(result.null) / width) + 3) - 0.5)).tolist()


def pair_line(names: Sequence[str]) -> str:
    """The first line of a title, if the sides have names."""
    return "" if tuple(names) == ("x", "y") else " with ".join(literals(names, 24)) + "\n"


def plot_curve(
    result: "SampleCurve", ax: Axes | None, panel: str | None, names: Any, keywords: Keywords
) -> Figure | Axes:
    panels = {"curve": Panel(partial(_draw_curve, result, chosen_names(names, result._names)))}
    return plot(panels, side_by_side(5.6, 3.8), ax, panel, keywords)


def _draw_curve(result: "SampleCurve", names: Sequence[str], axes: Axes, keywords: Keywords) -> None:
    owner, sizes = Owner.on(axes, keywords), result.sizes
    earlier = axes.get_xticks().tolist() if axes.has_data() else []
    raw = curve(axes, sizes, result.raw, one_of_several(keywords, "raw"), marker="o", linestyle="--")
    axes.plot(sizes, result.chance, ".:", color=owner.colour(raw.get_color()), label="chance")
    alike = {"color": raw.get_color()} if owner.is_shown else {}
    calibrated = curve(
        axes, sizes, result.calibrated, one_of_several(keywords, "calibrated"), marker="s", **alike
    )
    first_colour, second_colour = raw.get_color(), calibrated.get_color()
    calibrated.set_color(first_colour)  # as it is the main curve
    raw.set_color(second_colour)
    if result.intervals is not None:
        axes.fill_between(sizes, *result.intervals.T, color=second_colour, alpha=0.2, linewidth=0)

    beyond = ", beyond the control" if result.control else ""
    axes.set(xscale="log", xlabel="rows", ylabel=literal(result.metric) + beyond)
    ticks = _spread_out([*sizes, *earlier])
    axes.set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    axes.minorticks_off()
    title(axes, pair_line(names).strip())


def _spread_out(sizes: Sequence[float]) -> list[float]:
    """Sizes whose labels do not run into each other on a logarithmic axis."""
    least_ratio = (max(sizes) / min(sizes)) ** (1 / 8)
    kept: list[float] = []
    for size in sorted(set(sizes), reverse=True):
        if not kept or kept[-1] / size >= least_ratio:
            kept.append(size)
    return kept[::-1]
