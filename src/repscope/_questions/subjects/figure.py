"""The figure of models against subjects: bars with the ceiling and differences, or curves over time."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from repscope._show.figures.labels import (
    chosen_names,
    extent,
    fitted,
    in_legend,
    literal,
    literals,
    name_ticks,
    short_names,
)
from repscope._show.figures.marks import curve, ink, one_of_several
from repscope._show.figures.panels import Drawing, Keywords, Panel, plot, title
from repscope._show.figures.style import BLUE, GREY, PALETTE, SKY, new_figure, preferred

if TYPE_CHECKING:
    from repscope._questions.subjects.result import ScoreRow, SubjectComparison

MOST_PANELS = 12
_COLUMNS = 3
_CEILING = "#cccccc"
_ROW_HEIGHT = 0.035  # of a row of marks, as a share of the range of the scores
_STYLES = ("-", "--", "-.", ":")


def plot_subjects(
    result: "SubjectComparison", ax: Axes | None, panel: str | None, names: Any, keywords: Keywords
) -> Figure | Axes:
    """A series is one panel. Otherwise each region is one, under its own name."""
    names = chosen_names(names, result.models)
    if result.settings["series"]:
        return plot(
            {"series": Panel(partial(_draw_series, result, names))}, _series_figure, ax, panel, keywords
        )
    panels = {
        region: Panel(partial(_draw_region, result, names, place), Rectangle, is_full=True)
        for place, region in enumerate(result.regions)
    }
    return plot(panels, partial(_regions_figure, result), ax, panel, keywords)


def _series_figure(drawing: Drawing) -> Figure:
    drawing.check(["series"])
    figure = new_figure(8.4, 4.6)
    drawing.draw_own("series", figure.subplots(), legend=False)
    drawing.legend(figure, "outside right upper", columns=1)
    return figure


def _regions_figure(result: "SubjectComparison", drawing: Drawing) -> Figure:
    regions = [result.regions[place] for place in _shown_regions(result)]
    drawing.check(regions)
    columns = min(len(regions), _COLUMNS)
    rows = -(-len(regions) // columns)
    panel_width = min(max(3.4, 1.4 + 0.5 * len(result.models)), 30 / columns)
    figure = new_figure(max(6.0, panel_width * columns), 4.2 * rows + 0.7)
    grid = figure.subplots(rows, columns, squeeze=False, sharey=True).ravel()
    for place, (axes, region) in enumerate(zip(grid, regions, strict=False)):
        drawing.draw_own(region, axes, legend=False)
        if place % columns:
            axes.set_ylabel("")
    for axes in grid[len(regions) :]:
        axes.remove()
    if len(regions) < len(result.regions):
        figure.suptitle(f"The {len(regions)} of {len(result.regions):,} regions that are best explained")
    drawing.legend(figure)
    return figure


def _shown_regions(result: "SubjectComparison") -> list[int]:
    calibrated = np.nan_to_num([row.calibrated for row in result._rows], nan=-1)
    best = calibrated.reshape(len(result.models), -1).max(axis=0)
    return sorted(np.argsort(-best, kind="stable")[:MOST_PANELS].tolist())


def _heights(rows: Sequence["ScoreRow"]) -> np.ndarray:
    """The score that the interval is about."""
    return np.array([row.raw if np.isnan(row.held_out) else row.held_out for row in rows])


def _score_label(result: "SubjectComparison", axes: Axes) -> str:
    direction = " (lower is closer)" if result.settings["lower_is_closer"] else ""
    meaning = f"{literal(result.metric)}{result._beyond()}{direction}"
    return fitted(meaning, axes, rcParams["axes.labelsize"], upright=True)


def _interval_label(result: "SubjectComparison") -> str:
    over = " and ".join(result.settings["intervals_over"])
    return f"{100 * result.settings['interval']:g}% interval over {over}"


def _draw_region(
    result: "SubjectComparison", names: Sequence[str], region: int, axes: Axes, keywords: Keywords
) -> None:
    rows, places = result._rows[region :: len(result.regions)], np.arange(len(result.models))
    layered = result._is_layered()
    held_out = layered and bool(result.settings["intervals_over"])
    bars: Keywords = {"width": 0.7, "color": SKY, "label": "mean, layer held out" if held_out else "mean"}
    axes.bar(places, _heights(rows), **bars | keywords)
    if result.settings["intervals_over"]:
        lows, highs = [row.low for row in rows], [row.high for row in rows]
        axes.vlines(places, lows, highs, color=ink(), linewidth=1.5, zorder=4, label=_interval_label(result))
    _draw_subjects(axes, result, rows, region, "one subject" + ", at the best layer" * layered)
    axes.axhline(0, color=GREY, linewidth=0.8)
    if not result.settings["zero_chance"]:
        chance = [row.chance for row in rows]
        axes.hlines(chance, places - 0.4, places + 0.4, color=ink(), linestyle=":", label="chance")
    if result.ceiling is not None and not np.isnan(result.ceiling[0][region]):
        lower, upper = result.ceiling
        if upper is None:
            axes.axhline(lower[region], color=_CEILING, linewidth=3, zorder=0, label="between two subjects")
        else:
            axes.axhspan(lower[region], upper[region], color=_CEILING, zorder=0, label="noise ceiling")
    _draw_marks(axes, result, rows)
    size = preferred("xtick.labelsize", "small")
    labels = short_names(names, extent(axes)[1] / 2, size)
    axes.set_xticks(places, labels, rotation=40, ha="right", rotation_mode="anchor", fontsize=size)
    axes.set_ylabel(_score_label(result, axes))
    axes.set_xlim(-0.6, len(places) - 0.4)
    if result.regions != ("layer0",):
        title(axes, literal(result.regions[region]))


def _draw_subjects(
    axes: Axes, result: "SubjectComparison", rows: Sequence["ScoreRow"], region: int, label: str
) -> None:
    count = len(result.subjects)
    offsets = np.linspace(-0.25, 0.25, count) if count > 1 else np.zeros(1)
    for place, row in enumerate(rows):
        if row.best_layer is not None:
            scores = result.scores[row.model][:, result.layers[row.model].index(row.best_layer), region]
            axes.scatter(place + offsets, scores, s=9, color=BLUE, linewidths=0, zorder=3, label=label)


def _draw_marks(axes: Axes, result: "SubjectComparison", rows: Sequence["ScoreRow"]) -> None:
    """Above the data: a star for each model above chance, and a row for each model that beats others."""
    ceiling = [values for values in result.ceiling or () if values is not None]
    ends = np.array([[row.low, row.high] for row in result._rows])
    shown = np.concatenate([each.ravel() for each in (np.zeros(1), ends, *ceiling, *result.scores.values())])
    top, step = np.nanmax(shown), _ROW_HEIGHT * (np.nanmax(shown) - np.nanmin(shown))
    if holding := [place for place, row in enumerate(rows) if result._holds(row)]:
        over = "items" if len(result.subjects) == 1 else "items and subjects"
        heights = np.full(len(holding), top + step)
        axes.plot(holding, heights, "*", color=ink(), markersize=6, label=f"above chance over {over}")
    for number, (better, worse) in enumerate(reversed(result._beaten(rows[0].region).items())):
        start, others = result.models.index(better), [result.models.index(name) for name in worse]
        height = top + (2.5 + number) * step
        axes.hlines(height, min(start, *others), max(start, *others), color=ink(), linewidth=0.8)
        label = f"beats the models marked ▾ (adjusted p ≤ {result.alpha:g})"
        axes.plot(start, height, "o", color=ink(), markersize=4, label=label)
        axes.plot(others, np.full(len(others), height), marker=7, linestyle="", color=ink(), markersize=4)


def _draw_series(result: "SubjectComparison", names: Sequence[str], axes: Axes, keywords: Keywords) -> None:
    count = len(result.regions)
    times = np.arange(count) if result.settings["times"] is None else np.array(result.settings["times"])
    if result.ceiling is not None:
        lower, upper = result.ceiling
        if upper is None:
            axes.plot(times, lower, color=_CEILING, linewidth=3, label="between two subjects")
        else:
            axes.fill_between(times, lower, upper, color=_CEILING, alpha=0.6, lw=0, label="noise ceiling")
    colours = []
    for number, name in enumerate(literals(names, 22)):
        rows = result._rows[number * count : (number + 1) * count]
        style = _STYLES[number // len(PALETTE) % len(_STYLES)]
        label = in_legend(name)
        own = one_of_several(keywords, label) if len(names) > 1 else {"label": label} | keywords
        colour = curve(axes, times, _heights(rows), own, linestyle=style).get_color()
        colours.append(colour)
        lows, highs = [row.low for row in rows], [row.high for row in rows]
        axes.fill_between(times, lows, highs, color=colour, alpha=0.15, linewidth=0)
        if not result.settings["zero_chance"]:
            axes.plot(times, [row.chance for row in rows], ":", color=colour, linewidth=0.8)
    axes.axhline(0, color=GREY, linewidth=0.8)
    _draw_clusters(axes, result, times, colours)
    if result.settings["times"] is None:
        name_ticks(axes.xaxis, result.regions)
    axes.set(xlabel="time", ylabel=_score_label(result, axes))
    keys = [f"Bars: clusters with p ≤ {result.alpha:g}."]
    if result.settings["intervals_over"]:
        keys.append(f"Bands: {_interval_label(result)}.")
    if not result.settings["zero_chance"]:
        keys.append("Dotted: chance.")
    title(axes, " ".join(keys))


def _draw_clusters(axes: Axes, result: "SubjectComparison", times: np.ndarray, colours: list[Any]) -> None:
    bottom, top = axes.get_ylim()
    for row in result._clusters:
        if row.pvalue <= result.alpha:
            number = result.models.index(row.model)
            ends = times[[result.regions.index(row.first), result.regions.index(row.last)]]
            height = bottom - number * _ROW_HEIGHT * (top - bottom)
            axes.plot(ends, [height, height], "s-", color=colours[number], linewidth=4, markersize=3)
