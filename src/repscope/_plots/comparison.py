"""Figures of a comparison."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Colormap
from matplotlib.figure import Figure

from repscope._plots.style import BLUE, GREY, ORANGE, VERMILION, literal, literals, new_figure

if TYPE_CHECKING:
    from repscope._compare.curve import SampleCurve
    from repscope._compare.result import Comparison


def comparison_figure(results: Sequence["Comparison"], sides: tuple[str, str] = ("x", "y")) -> Figure:
    """A row for each result: its layer table, if it has more than one cell, and its null."""
    columns = 1 + (results[0].scores.size > 1)
    figure = new_figure(5.6 * columns, 4.2 * len(results))
    for result, row in zip(results, figure.subplots(len(results), columns, squeeze=False), strict=True):
        if columns == 2:
            draw_table(row[0], result, sides)
        draw_null(row[-1], result)
    return figure


def colour_scale(scores: np.ndarray, chance: np.ndarray, lower_is_closer: bool) -> tuple[float, float]:
    """The farthest and the closest score on a table's scale.

    The scale begins at chance, so that a table of noise does not look like structure.
    """
    if lower_is_closer:
        return float(np.nanmax([scores, chance])), float(np.nanmin(scores))
    return float(np.nanmin([scores, chance])), float(np.nanmax(scores))


def score_colours(lower_is_closer: bool) -> Colormap:
    """Bright is close, and grey is left out."""
    return colormaps["viridis_r" if lower_is_closer else "viridis"].with_extremes(bad="#dddddd")


def draw_table(axes: Axes, result: "Comparison", sides: tuple[str, str] = ("x", "y")) -> None:
    """Raw scores by layer pair, with a dot on each significant one and a frame on the best."""
    scores, (names_x, names_y) = result.scores, result.layers
    distance = result.settings["lower_is_closer"]
    colours = score_colours(distance)
    low, high = sorted(colour_scale(scores, result.chance_scores, distance))
    image = axes.imshow(scores, cmap=colours, vmin=low, vmax=high, origin="lower", aspect="auto")
    bar = axes.figure.colorbar(image, ax=axes, label="raw score (line: median chance)")
    bar.ax.axhline(np.nanmedian(result.chance_scores), color="white", linewidth=2)
    rows, columns = np.nonzero(result.adjusted_pvalues <= result.alpha)
    size = min(18, 4000 / max(scores.shape) ** 2)
    axes.scatter(columns, rows, s=size, color="white", edgecolors="black", linewidths=min(0.5, size / 20))
    row, column = names_x.index(result.best_layers[0]), names_y.index(result.best_layers[1])
    axes.fill(
        column + np.array([-1, 1, 1, -1]) / 2,
        row + np.array([-1, -1, 1, 1]) / 2,
        fill=False,
        color=VERMILION,
        lw=2,
    )
    name_ticks(axes.yaxis, names_x)
    name_ticks(axes.xaxis, names_y)
    axes.tick_params(axis="x", rotation=90)
    axes.set(xlabel=f"layer of {literal(sides[1])}", ylabel=f"layer of {literal(sides[0])}")
    axes.set(xlim=(-0.5, len(names_y) - 0.5), ylim=(-0.5, len(names_x) - 0.5))
    grey = "; grey: left out" if np.isnan(scores).any() else ""
    key = f"dot: adjusted p ≤ {result.alpha:g}; frame: best{grey}"
    axes.set_title(f"{literal(result.metric)} by layer pair\n{key}", fontsize=10)


def name_ticks(axis: Axis, names: Sequence[str]) -> None:
    shown = range(0, len(names), -(-len(names) // 18))
    axis.set_ticks(shown, literals(names, 20)[:: shown.step], fontsize=8)


def draw_null(axes: Axes, result: "Comparison") -> None:
    """The null, with chance, the threshold and the observed score on it."""
    low, high = min(result.null.min(), result.raw), max(result.null.max(), result.raw)
    span = high - low or max(abs(high), 1) / 10
    # Bins fine enough for the null, yet wide enough to see when the observed score lies far from it.
    width = max(np.ptp(result.null) / 25, span / 120)
    edges = result.null.min() + width * (np.arange(int(np.ptp(result.null) / width) + 3) - 0.5)
    drawn = result.settings.get("null") == "moments"
    label = "approximate null" if drawn else "shuffled pairings"
    axes.hist(result.null, bins=edges.tolist(), color="#bbbbbb", label=label)
    axes.axvline(result.chance, color=GREY, linestyle=":", label=f"chance {result.chance:.3f}")
    axes.axvline(result.threshold, color=ORANGE, linestyle="--", label=f"threshold {result.threshold:.3f}")
    axes.axvline(result.raw, color=BLUE, linewidth=2.5, label=f"observed {result.raw:.3f}")
    if result.interval is not None:
        axes.axvspan(
            *result.interval, color=BLUE, alpha=0.15, label=f"{100 * result.settings['interval']:g}% interval"
        )
    over = f", {literal(result.settings['aggregate'])} over layer pairs" if result.scores.size > 1 else ""
    axes.set(xlabel=f"{literal(result.metric)}{over}", ylabel=f"number of {'draws' if drawn else 'pairings'}")
    axes.set_title(
        f"calibrated {result.calibrated:.3f}, p = {result.pvalue:.3g}{result._beyond()}", fontsize=10
    )
    axes.legend(fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def curve_figure(curve: "SampleCurve") -> Figure:
    figure = new_figure(5.6, 3.8)
    axes = figure.subplots()
    axes.plot(curve.sizes, curve.raw, "o-", color=ORANGE, label="raw")
    if curve.intervals is not None:
        axes.fill_between(curve.sizes, curve.intervals[:, 0], curve.intervals[:, 1], color=ORANGE, alpha=0.2)
    axes.plot(curve.sizes, curve.chance, ".:", color=GREY, label="chance")
    axes.plot(curve.sizes, curve.calibrated, "s-", color=BLUE, label="calibrated")
    axes.set(xscale="log", xlabel="rows", ylabel=literal(curve.metric))
    axes.set_xticks(curve.sizes, [f"{size:,}" for size in curve.sizes])
    axes.minorticks_off()
    axes.legend()
    axes.spines[["top", "right"]].set_visible(False)
    return figure
