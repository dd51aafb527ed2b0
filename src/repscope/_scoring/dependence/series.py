"""Series that change too slowly for an interval, which takes stretches of time as independent."""

from collections.abc import Collection

import numpy as np

from repscope._base import Fix, Withheld
from repscope._chance.orders import numbered
from repscope._chance.series import STRETCHES, Series
from repscope._data.layer import Layer
from repscope._scoring.side import Side

_PROBED_PAIRS = 800
_DEPENDENT_Z = 2  # of adjacent rows, since a few independent rows correlate at any lag by chance
# A series is slow if rows half a stretch apart correlate this much. Under much noise it is slow already
# at the fainter figure, if that is this share of what neighbouring rows have.
_SLOW_CORRELATION, _FAINT_CORRELATION, _LASTING_SHARE = 0.2, 0.07, 0.55


def too_slow(sides: Collection[Side], design: Series) -> Withheld | None:
    stretch = design.n // STRETCHES
    lag = max(1, stretch // 2)
    timeline = np.argsort(numbered(design.groups, design.n), kind="stable")
    if design.rows is not None:
        timeline = design.rows[timeline]

    def slowness(layer: Layer) -> float:
        near, far = (_autocorrelation(layer, timeline, each) for each in (1, lag))
        if near < _DEPENDENT_Z / np.sqrt(len(timeline)):
            return 0.0
        lasts = far > max(_FAINT_CORRELATION, _LASTING_SHARE * near)
        return far if far > _SLOW_CORRELATION or lasts else 0.0

    # A score is slow only as far as both of its layers are.
    correlation = min(max(map(slowness, side.layers.values())) for side in sides)
    if correlation == 0:
        return None
    return Withheld(
        "interval",
        f"The series is too slow for an interval, which takes stretches of {stretch:,} rows as independent: "
        f"rows {lag:,} apart still correlate at {correlation:.2f}. Use a longer series, or 8 or more "
        f"separate ones as {Fix(groups=...)}.",
    )


def _autocorrelation(layer: Layer, timeline: np.ndarray, lag: int) -> float:
    """One less the mean squared distance of rows `lag` apart, over that of any two rows."""
    generator = np.random.default_rng(0)
    moments = generator.integers(0, len(timeline) - lag, _PROBED_PAIRS)
    others = (moments + generator.integers(1, len(timeline), len(moments))) % len(timeline)
    distances = layer.distances_of(timeline[np.tile(moments, 2)], timeline[np.append(moments + lag, others)])
    near, far = (distances**2).reshape(2, -1).mean(axis=1)
    return float(1 - near / far) if far > 0 else 0.0
