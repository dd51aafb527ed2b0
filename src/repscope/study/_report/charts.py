"""The geometry of a study's small charts, which `charts.html` draws.

A study has thousands of them. Matplotlib would take minutes and tens of megabytes; these take a
millisecond and a kilobyte each, and their labels stay text.
"""

from collections.abc import Callable
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator
from PIL import Image

from repscope._questions.pair.figure import colour_scale
from repscope._questions.pair.result import Comparison
from repscope._show.page import data_uri
from repscope.study._trends import Trend

_SHADES = 60
_LEFT_OUT, _DOT, _RIM = range(_SHADES, _SHADES + 3)
_PALETTE = colormaps["viridis"](np.linspace(0, 1, _SHADES), bytes=True)[:, :3].tobytes() + bytes.fromhex(
    "dddddd ffffff 000000"
)


class LayerMap(NamedTuple):
    uri: str
    farthest: float
    closest: float
    significant: int


def layer_map(result: Comparison) -> LayerMap:
    """Raw scores with the first layers at the bottom left, and a dot on each significant pair."""
    scores, marked = result.scores, result.adjusted_pvalues <= result.alpha
    farthest, closest = colour_scale(scores, result.chance_scores, result.settings["lower_is_closer"])
    shades = np.nan_to_num(
        (scores - farthest) / (closest - farthest or 1) * (_SHADES - 1) + 0.5, nan=_LEFT_OUT
    )
    rows, columns = (max(3, size // count | 1) for size, count in zip((176, 240), scores.shape, strict=True))
    cells = np.empty((len(scores), rows, scores.shape[1], columns), np.uint8)
    cells[:] = shades.astype(np.uint8)[:, None, :, None]
    by_cell, side = cells.transpose(0, 2, 1, 3), min(rows, columns)
    for colour, radius in ((_RIM, 2), (_DOT, 1)) if side >= 11 else ((_DOT, int(side >= 7)),):
        down, across = (slice(size // 2 - radius, size // 2 + radius + 1) for size in (rows, columns))
        by_cell[marked, down, across] = colour
    image = Image.fromarray(cells.reshape(len(scores) * rows, -1)[::-1])
    image.putpalette(_PALETTE)
    image.save(png := BytesIO(), format="png")
    return LayerMap(data_uri(png), farthest, closest, int(marked.sum()))


def null_chart(result: Comparison) -> dict[str, Any]:
    """The null as an outline 200 wide and 24 high, and where the threshold and the observed score lie."""
    low, high = min(result.null.min(), result.raw), max(result.null.max(), result.raw)
    place = _scale(low, high, 4, 196)
    counts = np.bincount((place(result.null) // 4).astype(int), minlength=50)
    heights = np.ceil(22 * counts / counts.max()).astype(int)
    outline = "".join(f"M{4 * step} 24v-{height}h4v{height}" for step, height in enumerate(heights) if height)
    return {"outline": outline, "threshold": place(result.threshold), "observed": place(result.raw)}


def trend_chart(trend: Trend) -> dict[str, Any]:
    """Places in a frame from (46, 8) to (330, 180)."""
    series = ["chance", "raw", "calibrated"]
    scores = [0.0, *(getattr(point, name) for point in trend.points + trend.controls for name in series)]
    if "untrained" in trend.tests:
        series.append("untrained")
        scores += [point.untrained for point in trend.points]
    levels = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(scores), max(scores) or 1)
    y = _scale(levels[0], levels[-1], 180, 8)
    warp: Callable[[Any], Any] = np.log10 if trend.logarithmic else np.asarray
    low, high = trend.points[0].value, trend.points[-1].value
    x = _scale(warp(low), warp(high), 58, 314)
    families = trend.families()
    marks = {family: number for number, family in enumerate(families)}
    return {
        "levels": [(y(level), f"{round(level, 12) + 0:g}") for level in levels],
        "ticks": [(x(warp(tick)), _short(tick)) for tick in _ticks(low, high, trend.logarithmic)],
        "baselines": [
            (name, y(getattr(point, name)), point) for name in series[1:3] for point in trend.controls
        ],
        "lines": [
            (name, " ".join(f"{x(warp(point.value))},{y(getattr(point, name))}" for point in points))
            for name in series
            for family, points in ({None: trend.points} if name == "chance" else families).items()
            if len(points) > 1 and (family is not None or name == "chance" or trend.checkpoints)
        ],
        "points": [
            (name, x(warp(point.value)), y(getattr(point, name)), marks[point.family], point)
            for name in series[1:]
            for point in trend.points
        ],
    }


def _scale(low: float, high: float, start: float, end: float) -> Callable[[Any], Any]:
    if low == high:
        low, high = low - 1, high + 1
    return lambda value: np.round(start + (value - low) / (high - low) * (end - start), 1)


def _ticks(low: float, high: float, logarithmic: bool) -> list[float]:
    ways: list[Any] = [LogLocator(subs=subs, numticks=7) for subs in ((1,), (1, 2, 5)) if logarithmic]
    for locator in [*ways, MaxNLocator(5, steps=[1, 2, 5, 10])]:
        if len(ticks := [tick for tick in locator.tick_values(low, high) if low <= tick <= high]) >= 3:
            return ticks[:: -(-len(ticks) // 7)]
    return [low, high]


def _short(value: float) -> str:
    return EngFormatter(sep="")(value).replace("G", "B") if abs(value) >= 1e4 else f"{value + 0:.4g}"
