"""The figure of models against subjects: bars with the ceiling and differences, or curves over time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from repscope._questions.common.plotted import Plotted
from repscope._questions.subjects.rows import ClusterRow, ScoreRow
from repscope._show.figures.labels import (
    extent,
    fitted,
    in_legend,
    literal,
    literals,
    name_ticks,
    short_names,
)
from repscope._show.figures.marks import curve, ink, one_of_several
from repscope._show.figures.panels import Drawing, Keywords, Layout, Panel, title
from repscope._show.figures.style import BLUE, GREY, PALETTE, SKY, new_figure, preferred

MOST_PANELS = 12
_COLUMNS = 3
_CEILING = "#cccccc"
_UNIQUE = PALETTE[1]
_ROW_HEIGHT = 0.035  # of a row of marks, as a share of the range of the scores
_STYLES = ("-", "--", "-.", ":")


@dataclass(frozen=True, kw_only=True)
class SubjectPlot(Plotted):
    models: tuple[str, ...]
    subjects: tuple[str, ...]
    regions: tuple[str, ...]
    times: Sequence[float] | None
    layers: Mapping[str, tuple[str, ...]]
    is_layered: bool
    scores: Mapping[str, np.ndarray]
    ceiling: tuple[np.ndarray, np.ndarray | None] | None
    rows: Sequence[ScoreRow]  # by model, and within it by region
    holds: Sequence[bool]  # whether each row is above chance
    unique: Sequence[ScoreRow]  # as `rows`, but beyond the other models; or empty
    unique_holds: Sequence[bool]
    beaten: Callable[[str], dict[str, list[str]]]  # in a region, the models that each one beats
    runs: Sequence[ClusterRow]  # the clusters that pass
    intervals_over: Sequence[str]
    zero_chance: bool
    alpha: float


def series_layout(data: SubjectPlot) -> Layout:
    return Layout({"series": Panel(partial(_draw_series, data))}, _series_figure)


def regions_layout(data: SubjectPlot) -> Layout:
    panels = {
        region: Panel(partial(_draw_region, data, place), Rectangle, is_full=True)
        for place, region in enumerate(data.regions)
    }
    return Layout(panels, partial(_regions_figure, data))


def _series_figure(drawing: Drawing) -> Figure:
    drawing.check(["series"])
    figure = new_figure(8.4, 4.6)
    drawing.draw_own("series", figure.subplots(), legend=False)
    drawing.legend(figure, "outside right upper", columns=1)
    return figure


def _regions_figure(data: SubjectPlot, drawing: Drawing) -> Figure:
    regions = [data.regions[place] for place in _shown_regions(data)]
    drawing.check(regions)
    columns = min(len(regions), _COLUMNS)
    rows = -(-len(regions) // columns)
    panel_width = min(max(3.4, 1.4 + 0.5 * len(data.models)), 30 / columns)
    figure = new_figure(max(6.0, panel_width * columns), 4.2 * rows + 0.7)
    grid = figure.subplots(rows, columns, squeeze=False, sharey=True).ravel()
    for place, (axes, region) in enumerate(zip(grid, regions, strict=False)):
        drawing.draw_own(region, axes, legend=False)
        if place % columns:
            axes.set_ylabel("")
    for axes in grid[len(regions) :]:
        axes.remove()
    if len(regions) < len(data.regions):
        figure.suptitle(f"The {len(regions)} of {len(data.regions):,} regions that are best explained")
    drawing.legend(figure)
    return figure


def _shown_regions(data: SubjectPlot) -> list[int]:
    calibrated = np.nan_to_num([row.calibrated for row in data.rows], nan=-1)
    best = calibrated.reshape(len(data.models), -1).max(axis=0)
    return sorted(np.argsort(-best, kind="stable")[:MOST_PANELS].tolist())


def _heights(rows: Sequence[ScoreRow]) -> np.ndarray:
    """The score that the interval is about."""
    return np.array([row.raw if np.isnan(row.held_out) else row.held_out for row in rows])


def _score_label(data: SubjectPlot, axes: Axes) -> str:
    direction = " (lower is closer)" if data.lower_is_closer else ""
    meaning = f"{literal(data.metric)}{data.beyond}{direction}"
    return fitted(meaning, axes, rcParams["axes.labelsize"], upright=True)


def _interval_label(data: SubjectPlot) -> str:
    over = " and ".join(data.intervals_over)
    return f"{data.percent} interval over {over}"


def _draw_region(data: SubjectPlot, region: int, axes: Axes, keywords: Keywords) -> None:
    rows, places = data.rows[region :: len(data.regions)], np.arange(len(data.models))
    held_out = data.is_layered and bool(data.intervals_over)
    bars: Keywords = {"width": 0.7, "color": SKY, "label": "mean, layer held out" if held_out else "mean"}
    axes.bar(places, _heights(rows), **bars | keywords)
    if data.intervals_over:
        lows, highs = [row.low for row in rows], [row.high for row in rows]
        axes.vlines(places, lows, highs, color=ink(), linewidth=1.5, zorder=4, label=_interval_label(data))
    _draw_subjects(axes, data, rows, region)
    if data.unique:
        _draw_unique(axes, data, region)
    axes.axhline(0, color=GREY, linewidth=0.8)
    if not data.zero_chance:
        chance = [row.chance for row in rows]
        axes.hlines(chance, places - 0.4, places + 0.4, color=ink(), linestyle=":", label="chance")
    if data.ceiling is not None and not np.isnan(data.ceiling[0][region]):
        lower, upper = data.ceiling
        if upper is None:
            axes.axhline(lower[region], color=_CEILING, linewidth=3, zorder=0, label="between two subjects")
        else:
            axes.axhspan(lower[region], upper[region], color=_CEILING, zorder=0, label="noise ceiling")
    _draw_marks(axes, data, region)
    size = preferred("xtick.labelsize", "small")
    labels = short_names(data.names, extent(axes)[1] / 2, size)
    axes.set_xticks(places, labels, rotation=40, ha="right", rotation_mode="anchor", fontsize=size)
    axes.set_ylabel(_score_label(data, axes))
    axes.set_xlim(-0.6, len(places) - 0.4)
    if data.regions != ("layer0",):
        title(axes, literal(data.regions[region]))


def _draw_unique(axes: Axes, data: SubjectPlot, region: int) -> None:
    """A narrow bar inside each model's own, filled if it is above chance."""
    own = slice(region, None, len(data.regions))
    rows, holds = data.unique[own], np.array(data.unique_holds[own])
    places, heights = np.arange(len(rows)) + 0.2, _heights(rows)
    kinds = {"unique part, above chance": (holds, _UNIQUE), "unique part, not shown": (~holds, "none")}
    for label, (chosen, fill) in kinds.items():
        if chosen.any():
            axes.bar(places[chosen], heights[chosen], 0.26, color=fill, edgecolor=_UNIQUE, label=label)
    axes.vlines(places, [row.low for row in rows], [row.high for row in rows], color=ink(), linewidth=0.8)


def _draw_subjects(axes: Axes, data: SubjectPlot, rows: Sequence[ScoreRow], region: int) -> None:
    label = "one subject, at the best layer" if data.is_layered else "one subject"
    count = len(data.subjects)
    offsets = np.linspace(-0.25, 0.25, count) if count > 1 else np.zeros(1)
    for place, row in enumerate(rows):
        if row.best_layer is not None:
            scores = data.scores[row.model][:, data.layers[row.model].index(row.best_layer), region]
            axes.scatter(place + offsets, scores, s=9, color=BLUE, linewidths=0, zorder=3, label=label)


def _draw_marks(axes: Axes, data: SubjectPlot, region: int) -> None:
    """Above the data: a star for each model above chance, and a row for each model that beats others."""
    ceiling = [values for values in data.ceiling or () if values is not None]
    ends = np.array([[row.low, row.high] for row in (*data.rows, *data.unique)])
    shown = np.concatenate([each.ravel() for each in (np.zeros(1), ends, *ceiling, *data.scores.values())])
    top, step = np.nanmax(shown), _ROW_HEIGHT * (np.nanmax(shown) - np.nanmin(shown))
    if holding := np.flatnonzero(data.holds[region :: len(data.regions)]).tolist():
        over = "items" if len(data.subjects) == 1 else "items and subjects"
        heights = np.full(len(holding), top + step)
        axes.plot(holding, heights, "*", color=ink(), markersize=6, label=f"above chance over {over}")
    for number, (better, worse) in enumerate(reversed(data.beaten(data.regions[region]).items())):
        start, others = data.models.index(better), [data.models.index(name) for name in worse]
        height = top + (2.5 + number) * step
        axes.hlines(height, min(start, *others), max(start, *others), color=ink(), linewidth=0.8)
        label = f"beats the models marked ▾ (adjusted p ≤ {data.alpha:g})"
        axes.plot(start, height, "o", color=ink(), markersize=4, label=label)
        axes.plot(others, np.full(len(others), height), marker=7, linestyle="", color=ink(), markersize=4)


def _draw_series(data: SubjectPlot, axes: Axes, keywords: Keywords) -> None:
    count = len(data.regions)
    times = np.arange(count) if data.times is None else np.array(data.times)
    if data.ceiling is not None:
        lower, upper = data.ceiling
        if upper is None:
            axes.plot(times, lower, color=_CEILING, linewidth=3, label="between two subjects")
        else:
            axes.fill_between(times, lower, upper, color=_CEILING, alpha=0.6, lw=0, label="noise ceiling")
    colours = []
    for number, name in enumerate(literals(data.names, 22)):
        rows = data.rows[number * count : (number + 1) * count]
        style = _STYLES[number // len(PALETTE) % len(_STYLES)]
        label = in_legend(name)
        own = one_of_several(keywords, label) if len(data.names) > 1 else {"label": label} | keywords
        colour = curve(axes, times, _heights(rows), own, linestyle=style).get_color()
        colours.append(colour)
        lows, highs = [row.low for row in rows], [row.high for row in rows]
        axes.fill_between(times, lows, highs, color=colour, alpha=0.15, linewidth=0)
        if parts := data.unique[number * count : (number + 1) * count]:
            axes.plot(times, _heights(parts), color=colour, linewidth=0.8, marker=".", markersize=3)
        if not data.zero_chance:
            axes.plot(times, [row.chance for row in rows], ":", color=colour, linewidth=0.8)
    axes.axhline(0, color=GREY, linewidth=0.8)
    _draw_clusters(axes, data, times, colours)
    if data.times is None:
        name_ticks(axes.xaxis, data.regions)
    axes.set(xlabel="time", ylabel=_score_label(data, axes))
    keys = [f"Bars: clusters with p ≤ {data.alpha:g}."]
    if data.intervals_over:
        keys.append(f"Bands: {_interval_label(data)}.")
    if data.unique:
        keys.append("Thin: unique parts.")
    if not data.zero_chance:
        keys.append("Dotted: chance.")
    title(axes, " ".join(keys))


def _draw_clusters(axes: Axes, data: SubjectPlot, times: np.ndarray, colours: list[Any]) -> None:
    bottom, top = axes.get_ylim()
    for row in data.runs:
        number = data.models.index(row.model)
        ends = times[[data.regions.index(row.first), data.regions.index(row.last)]]
        height = bottom - number * _ROW_HEIGHT * (top - bottom)
        axes.plot(ends, [height, height], "s-", color=colours[number], linewidth=4, markersize=3)
