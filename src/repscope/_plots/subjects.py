"""The figure of models against subjects: bars with the ceiling and differences, or curves over time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope._plots.comparison import name_ticks
from repscope._plots.style import BLUE, GREY, PALETTE, SKY, literal, literals, new_figure

if TYPE_CHECKING:
    from repscope._compare.subjects_result import ScoreRow, SubjectComparison

MOST_PANELS = 12
_COLUMNS = 3
_CEILING = "#cccccc"
_ROW_HEIGHT = 0.035  # of a row of marks, as a share of the range of the scores
_STYLES = ("-", "--", "-.", ":")


def subjects_figure(result: "SubjectComparison") -> Figure:
    if result.settings["series"]:
        figure = new_figure(8.4, 4.6)
        axes = figure.subplots()
        _draw_series(axes, result)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", fontsize=8, frameon=False)
        return figure

    regions = _shown_regions(result)
    columns = min(len(regions), _COLUMNS)
    rows = -(-len(regions) // columns)
    panel_width = min(max(3.4, 1.4 + 0.5 * len(result.models)), 30 / columns)
    figure = new_figure(max(6.0, panel_width * columns), 4.2 * rows + 0.7)
    grid = figure.subplots(rows, columns, squeeze=False, sharey=True).ravel()
    for axes, region in zip(grid, regions, strict=False):
        _draw_region(axes, result, region)
    for axes in grid[len(regions) :]:
        axes.remove()
    for axes in grid[: len(regions) : columns]:
        axes.set_ylabel(_score_label(result))
    if len(regions) < len(result.regions):
        figure.suptitle(f"The {len(regions)} of {len(result.regions):,} regions that are best explained")
    keys: dict[str, Any] = {}
    for axes in grid[: len(regions)]:
        keys |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=2, fontsize=8, frameon=False)
    return figure


def _shown_regions(result: "SubjectComparison") -> list[int]:
    calibrated = np.nan_to_num([row.calibrated for row in result._rows], nan=-1)
    best = calibrated.reshape(len(result.models), -1).max(axis=0)
    return sorted(np.argsort(-best, kind="stable")[:MOST_PANELS].tolist())


def _heights(rows: Sequence["ScoreRow"]) -> np.ndarray:
    """The score that the interval is about."""
    return np.array([row.raw if np.isnan(row.held_out) else row.held_out for row in rows])


def _score_label(result: "SubjectComparison") -> str:
    return (
        literal(result.metric) + result._beyond() + " (lower is closer)" * result.settings["lower_is_closer"]
    )


def _interval_label(result: "SubjectComparison") -> str:
    over = " and ".join(result.settings["intervals_over"])
    return f"{100 * result.settings['interval']:g}% interval over {over}"


def _draw_region(axes: Axes, result: "SubjectComparison", region: int) -> None:
    rows, places = result._rows[region :: len(result.regions)], np.arange(len(result.models))
    layered = result._is_layered()
    held_out = layered and bool(result.settings["intervals_over"])
    axes.bar(places, _heights(rows), 0.7, color=SKY, label="mean" + ", layer held out" * held_out)
    if result.settings["intervals_over"]:
        lows, highs = [row.low for row in rows], [row.high for row in rows]
        axes.vlines(
            places, lows, highs, color="black", linewidth=1.5, zorder=4, label=_interval_label(result)
        )
    _draw_subjects(axes, result, rows, region, "one subject" + ", at the best layer" * layered)
    axes.axhline(0, color=GREY, linewidth=0.8)
    if not result.settings["zero_chance"]:
        chance = [row.chance for row in rows]
        axes.hlines(chance, places - 0.4, places + 0.4, color="black", linestyle=":", label="chance")
    if result.ceiling is not None and not np.isnan(result.ceiling[0][region]):
        lower, upper = result.ceiling
        if upper is None:
            axes.axhline(lower[region], color=_CEILING, linewidth=3, zorder=0, label="between two subjects")
        else:
            axes.axhspan(lower[region], upper[region], color=_CEILING, zorder=0, label="noise ceiling")
    _draw_marks(axes, result, rows)
    axes.set_xticks(places, literals(result.models, 22), rotation=40, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.6, len(places) - 0.4)
    if result.regions != ("layer0",):
        axes.set_title(literal(result.regions[region]), fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)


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
        axes.plot(holding, heights, "*", color="black", markersize=6, label=f"above chance over {over}")
    for number, (better, worse) in enumerate(reversed(result._beaten(rows[0].region).items())):
        start, others = result.models.index(better), [result.models.index(name) for name in worse]
        height = top + (2.5 + number) * step
        axes.hlines(height, min(start, *others), max(start, *others), color="black", linewidth=0.8)
        label = f"beats the models marked ▾ (adjusted p ≤ {result.alpha:g})"
        axes.plot(start, height, "o", color="black", markersize=4, label=label)
        axes.plot(others, np.full(len(others), height), marker=7, linestyle="", color="black", markersize=4)


def _draw_series(axes: Axes, result: "SubjectComparison") -> None:
    count = len(result.regions)
    times = np.arange(count) if result.settings["times"] is None else np.array(result.settings["times"])
    if result.ceiling is not None:
        lower, upper = result.ceiling
        if upper is None:
            axes.plot(times, lower, color=_CEILING, linewidth=3, label="between two subjects")
        else:
            axes.fill_between(times, lower, upper, color=_CEILING, alpha=0.6, lw=0, label="noise ceiling")
    colours = [PALETTE[number % len(PALETTE)] for number in range(len(result.models))]
    for number, name in enumerate(literals(result.models, 22)):
        rows, colour = result._rows[number * count : (number + 1) * count], colours[number]
        style = _STYLES[number // len(PALETTE) % len(_STYLES)]
        # The space keeps matplotlib from hiding a label that begins with an underscore.
        axes.plot(times, _heights(rows), style, color=colour, label=f" {name}")
        lows, highs = [row.low for row in rows], [row.high for row in rows]
        axes.fill_between(times, lows, highs, color=colour, alpha=0.15, linewidth=0)
        if not result.settings["zero_chance"]:
            axes.plot(times, [row.chance for row in rows], ":", color=colour, linewidth=0.8)
    axes.axhline(0, color=GREY, linewidth=0.8)
    _draw_clusters(axes, result, times, colours)
    if result.settings["times"] is None:
        name_ticks(axes.xaxis, result.regions)
        axes.tick_params(axis="x", rotation=90)
    axes.set(xlabel="time", ylabel=_score_label(result))
    keys = [f"Bars: clusters with p ≤ {result.alpha:g}."]
    if result.settings["intervals_over"]:
        keys.append(f"Bands: {_interval_label(result)}.")
    if not result.settings["zero_chance"]:
        keys.append("Dotted: chance.")
    axes.set_title(" ".join(keys), fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_clusters(axes: Axes, result: "SubjectComparison", times: np.ndarray, colours: list[str]) -> None:
    bottom, top = axes.get_ylim()
    for row in result._clusters:
        if row.pvalue <= result.alpha:
            number = result.models.index(row.model)
            ends = times[[result.regions.index(row.first), result.regions.index(row.last)]]
            height = bottom - number * _ROW_HEIGHT * (top - bottom)
            axes.plot(ends, [height, height], "s-", color=colours[number], linewidth=4, markersize=3)
