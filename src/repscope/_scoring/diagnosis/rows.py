"""Signs that the rows do not behave as the design assumes."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from repscope._base import Fix, Note
from repscope._chance.designs import Design
from repscope._chance.orders import numbered
from repscope._chance.shifts import STRETCHES, Shifts
from repscope._compute.cache import Content
from repscope._data.layer import Layer
from repscope._scoring import Side

_PROBED_ROWS = 400
_FEWEST_ROWS = 12
_DEPENDENT_Z = 3.5
_REPEAT_DRAWS = 20  # of the design, to see how many repeats it keeps together
_REPEAT_Z = 4
# A series is slow if rows half a stretch apart correlate this much. Under much noise it is slow already
# at the fainter figure, if that is this share of what neighbouring rows have.
_SLOW_CORRELATION, _FAINT_CORRELATION, _LASTING_SHARE = 0.2, 0.07, 0.55


def on_rows(x: Side, y: Side, design: Design, halved: bool = False, tested: bool = True) -> Iterator[Note]:
    """`halved` says that half-samples give an interval, and `tested` that the design gives a p-value."""
    yield from design.notes()
    if not (halved or tested):
        return
    last_x, last_y = (side.layers[max(side.layers)] for side in (x, y))
    yield from _on_repeats(x, y, design)
    if design.is_free and _is_ordered(last_x) and _is_ordered(last_y):
        yield Note(
            "rows-look-dependent",
            "Neighbouring rows are more alike than distant ones on both sides, so the rows look dependent "
            "(grouped, or in time order), and free permutation can then call unrelated features significant. "
            f"Use {Fix(groups=..., shuffle=...)}, or {Fix(shuffle='shift')} for a time series.",
        )
    if halved and isinstance(design, Shifts) and design.in_stretches:
        yield from _on_slow_series(x, y, design)


def _row_codes(side: Side) -> np.ndarray:
    """A number for each row, the same for equal rows of the last layer as it was before any control."""
    layer = (side.given or side).layers[max(side.layers)]
    codes = layer.cached(Content.FACTS, "row codes", layer.row_codes)
    return codes if side.given_rows is None else numbered(codes[side.given_rows])


def _on_repeats(x: Side, y: Side, design: Design) -> Iterator[Note]:
    """Items that repeat on both sides, and whose repeats the design parts."""
    codes_x = _row_codes(x)
    n = len(codes_x)
    if codes_x.max() == n - 1:
        return
    codes_y = _row_codes(y)
    if codes_y.max() == n - 1:
        return
    scored_x = codes_x if design.rows is None else codes_x[design.rows]

    def pairs_on_both_sides(partners: np.ndarray) -> float:
        return _pairs(np.unique(scored_x * n + partners, return_counts=True)[1])

    # Coarse features repeat by coincidence: only an excess over what the design's own draws keep shows
    # repeated items.
    counts = map(pairs_on_both_sides, design.partners(codes_y))
    observed = next(counts)
    if design.is_free:
        expected = _pairs(np.bincount(codes_x)) * _pairs(np.bincount(codes_y)) / _pairs(np.array([n]))
        deviation = np.sqrt(expected)
    else:
        null = list(islice(counts, _REPEAT_DRAWS))
        expected = float(np.mean(null))
        deviation = max(np.sqrt(expected), np.std(null))
    if observed > expected + _REPEAT_Z * deviation:
        repeats = n - len(np.unique(codes_x * n + codes_y))
        yield Note(
            "repeated-items",
            f"{repeats:,} of {n:,} rows repeat an earlier row on both sides. Repeated items make "
            "unrelated features look significant: remove them, or give each item's rows one label in "
            f"{Fix(groups=..., shuffle='between')}.",
        )


def _pairs(sizes: np.ndarray) -> float:
    return float((sizes * (sizes - 1.0)).sum()) / 2


def _is_ordered(layer: Layer) -> bool:
    """A paired test, on some rows, of the distance to the next row against that to a random one."""

    def test() -> bool:
        generator = np.random.default_rng(0)
        rows = generator.choice(layer.n - 1, min(layer.n - 1, _PROBED_ROWS), replace=False)
        others = (rows + generator.integers(1, layer.n, len(rows))) % layer.n
        far, near = layer.distances_of(np.tile(rows, 2), np.concatenate([others, rows + 1])).reshape(2, -1)
        return bool((far - near).mean() > _DEPENDENT_Z * (far - near).std() / np.sqrt(len(rows)))

    return layer.n >= _FEWEST_ROWS and layer.cached(Content.FACTS, "ordered", test)


def _on_slow_series(x: Side, y: Side, design: Design) -> Iterator[Note]:
    """Half-samples take stretches of time as independent, which those of a slow series are not."""
    assert design.rows is not None
    stretch = design.n // STRETCHES
    lag = max(1, stretch // 2)
    timeline = design.rows[np.argsort(numbered(design.groups, design.n), kind="stable")]

    def slowness(layer: Layer) -> float:
        far = _autocorrelation(layer, timeline, lag)
        lasts = far > max(_FAINT_CORRELATION, _LASTING_SHARE * _autocorrelation(layer, timeline, 1))
        return far if far > _SLOW_CORRELATION or lasts else 0.0

    # A score is slow only as far as both of its layers are.
    correlation = min(max(map(slowness, side.layers.values())) for side in (x, y))
    if correlation > 0:
        yield Note(
            "slow-series",
            "The series is too slow for its interval, which is probably too narrow. The interval takes "
            f"stretches of {stretch:,} rows as independent, but rows {lag:,} apart still correlate at "
            f"{correlation:.2f}. Use a longer series, or 8 or more separate ones as {Fix(groups=...)}.",
        )


def _autocorrelation(layer: Layer, timeline: np.ndarray, lag: int) -> float:
    """One less the mean squared distance of rows `lag` apart, over that of any two rows."""
    generator = np.random.default_rng(0)
    moments = generator.integers(0, len(timeline) - lag, 2 * _PROBED_ROWS)
    others = (moments + generator.integers(1, len(timeline), len(moments))) % len(timeline)
    distances = layer.distances_of(timeline[np.tile(moments, 2)], timeline[np.append(moments + lag, others)])
    near, far = (distances**2).reshape(2, -1).mean(axis=1)
    return float(1 - near / far) if far > 0 else 0.0
