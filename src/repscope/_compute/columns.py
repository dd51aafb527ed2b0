"""Passes over one (n, d) layer: what its columns hold, and its centred copy."""

from typing import NamedTuple

import numpy as np

from repscope._compute.jit import is_small, kernel, readonly, summing_kernel
from repscope._compute.pool import spans

_ENTRIES_AT_ONCE = 2**22  # converted at a time, so that no layer is copied whole
_LONG_ROW = 1024


class Columns(NamedTuple):
    """Per-column figures. `mean` and `scatter` are of the values times `unit`."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray  # sum of squared deviations; NaN if the column holds a NaN or an infinity
    unit: float  # a power of two that keeps squares of the values clear of overflow and underflow

    def of(self, band: slice) -> "Columns":
        return Columns(self.low[band], self.high[band], self.mean[band], self.scatter[band], self.unit)

    def sizes(self) -> np.ndarray:
        """The largest magnitude in each column."""
        return np.maximum(np.abs(self.low), np.abs(self.high))


def as_floats(array: np.ndarray) -> np.ndarray:
    """The same numbers as a read-only, C-ordered float32 or float64 array; a copy only if needed."""
    narrow = array.dtype.itemsize <= (4 if array.dtype.kind == "f" else 2)
    return readonly(np.require(array, np.float32 if narrow else np.float64, ["C", "A"]))


@kernel
def _accumulate(x: np.ndarray, unit: float, origin: np.ndarray, totals: np.ndarray) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            step = x[i, j] * unit - origin[j]
            totals[0, j] += step
            totals[1, j] += step * step


def _accumulate_small(x: np.ndarray, unit: float, origin: np.ndarray, totals: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        steps = _deviations(x, unit, origin)
        totals[0] += steps.sum(axis=0)
        totals[1] += np.square(steps, out=steps).sum(axis=0)


def _deviations(x: np.ndarray, unit: float, origin: np.ndarray) -> np.ndarray:
    """`x * unit - origin` in new float64."""
    steps = x.astype(np.float64)
    if unit != 1:
        steps *= unit
    steps -= origin
    return steps


def _down_columns(extreme: np.ufunc, values: np.ndarray) -> np.ndarray:
    """`extreme.reduce(values)`. NumPy pays for each row, so short rows are first joined into long ones."""
    n, width = values.shape
    joined = _LONG_ROW // width
    if joined < 2 or n < _LONG_ROW:
        return extreme.reduce(values)
    whole = n - n % joined
    partly = extreme.reduce(values[:whole].reshape(-1, joined * width)).reshape(joined, width)
    return extreme.reduce(np.concatenate([partly, values[whole:]]))


def column_stats(x: np.ndarray, unit: float = 1.0) -> Columns:
    """The figures of each column, converting only a few rows at a time."""
    totals = np.zeros((4, x.shape[1]))
    totals[0], totals[1] = np.inf, -np.inf
    low, high, sums, squares = totals
    origin = x[0].astype(np.float64) * unit  # sums about a real row do not cancel under a large offset
    accumulate = _accumulate_small if is_small(x.size) else _accumulate
    for rows in spans(len(x), _ENTRIES_AT_ONCE // x.shape[1]):
        values = as_floats(x[rows])
        np.fmin(low, _down_columns(np.fmin, values), out=low)
        np.fmax(high, _down_columns(np.fmax, values), out=high)
        accumulate(values, float(unit), origin, totals[2:])
    largest = float(np.abs(totals[:2]).max())
    if unit == 1 and 0 < largest < np.inf and not 1e-60 < largest < 1e60:
        return column_stats(x, 2.0 ** min(1000, -np.frexp(largest)[1].item()))
    with np.errstate(invalid="ignore", over="ignore"):
        return Columns(low, high, origin + sums / len(x), (squares - sums**2 / len(x)).clip(min=0), unit)


@kernel
def _centre(x: np.ndarray, unit: float, mean: np.ndarray, scale: float, out: np.ndarray) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            out[i, j] = (x[i, j] * unit - mean[j]) * scale


def centre(x: np.ndarray, columns: Columns, scale: float, dtype: type[np.floating]) -> np.ndarray:
    """`(x * unit - mean) * scale`, computed in float64 and only then rounded to `dtype`."""
    if is_small(x.size):
        with np.errstate(all="ignore"):
            steps = _deviations(as_floats(x), columns.unit, columns.mean)
            steps *= scale
            return steps.astype(dtype, copy=False)
    out = np.empty(x.shape, dtype)
    for rows in spans(len(x), _ENTRIES_AT_ONCE // x.shape[1]):
        _centre(as_floats(x[rows]), float(columns.unit), columns.mean, scale, out[rows])
    return out


@summing_kernel
def _row_terms(x: np.ndarray, unit: float, mean: np.ndarray, first: int, out: np.ndarray) -> None:
    for i in range(x.shape[0]):
        whole = centred = along = 0.0
        for j in range(x.shape[1]):
            value = x[i, j] * unit
            step = value - mean[j]
            whole += value * value
            centred += step * step
            along += step * mean[j]
        out[0, first + i], out[1, first + i], out[2, first + i] = whole, centred, along


def row_terms(x: np.ndarray, unit: float, mean: np.ndarray) -> np.ndarray:
    """For each row r of `x * unit`, with c = r - mean: the three rows |r|², |c|² and c · mean.

    Equal rows get equal bits.
    """
    out = np.empty((3, len(x)))
    if is_small(x.size):
        with np.errstate(all="ignore"):
            values = np.multiply(as_floats(x), unit, dtype=np.float64)
            steps = values - mean
            # Not BLAS, whose sums may depend on where a row lies in memory.
            np.einsum("ij,ij->i", values, values, out=out[0])
            np.einsum("ij,ij->i", steps, steps, out=out[1])
            np.einsum("ij,j->i", steps, mean, out=out[2])
        return out
    for rows in spans(len(x), _ENTRIES_AT_ONCE // x.shape[1]):
        _row_terms(as_floats(x[rows]), float(unit), mean, rows.start, out)
    return out
