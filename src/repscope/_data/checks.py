"""The checks that every layer passes before any measure sees it."""

from typing import Any, NamedTuple

import numpy as np

from repscope._base import InputError, UndefinedError, listing
from repscope._compute import memory
from repscope._compute.columns import Columns, column_stats
from repscope._data.arrays import Stored, refuse_non_finite
from repscope._data.features import as_features

MIN_ROWS = 4

_FLOAT32_ROUNDING = 4 * float(np.finfo(np.float32).eps)
_FEW_COLUMNS = 0.1  # the share of a constant layer's columns that may lie so near 0 that its noise shows
_VAST = 1e15  # a constant this many times the varying columns leaves them no digit in any sum with it


class MissingPairsError(InputError):
    """An RDM lacks some pairs, which only a `Layer` can hold."""


class Checked(NamedTuple):
    """A finite layer that varies. `values` may be the caller's own array: never write to it."""

    values: np.ndarray
    columns: Columns


def refuse_few_rows(n: int) -> None:
    if n < MIN_ROWS:
        raise InputError(f"There are {n} rows, but at least {MIN_ROWS} are needed. Rows must be the items.")


def constant_columns(columns: Columns, rounding: float) -> np.ndarray:
    """Which columns vary by no more than the rounding of their type."""
    return _within(columns, rounding * columns.sizes())


def is_constant(columns: Columns, rounding: float) -> bool:
    """Whether all rows are the same, to within the rounding of their type."""
    sizes, moves = columns.sizes(), columns.high > columns.low
    if not moves.any():
        return True
    # A small coordinate carries the rounding of the typical ones that it was computed from. Columns that
    # never move show no rounding, so they do not count as typical.
    varies = ~_within(columns, rounding * np.maximum(sizes, _lower_median(sizes[moves])))
    if rounding > _FLOAT32_ROUNDING and varies.mean() <= _FEW_COLUMNS:
        # Saving in half precision hides the noise of a float32 computation in all but the smallest columns.
        varies &= ~_within(columns, _FLOAT32_ROUNDING * _lower_median(sizes))
    return not varies.any()


def _within(columns: Columns, width: np.ndarray | float) -> np.ndarray:
    return columns.high / 2 - columns.low / 2 <= width / 2  # halved, so that no difference overflows


def _lower_median(values: np.ndarray) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])


def vast_constants(columns: Columns) -> np.ndarray:
    """The constant columns of a varying layer beside which the others would be lost to rounding."""
    sizes, moves = columns.sizes(), columns.high > columns.low
    return np.flatnonzero(~moves & (sizes / _VAST > sizes[moves].max()))


def check_values(values: np.ndarray, rounding: float, what: str, rows: np.ndarray | None = None) -> Checked:
    """Refuse NaN and infinity with `InputError`, and a constant layer with `UndefinedError`."""
    columns = column_stats(values)
    if not np.isfinite(columns.scatter).all():
        refuse_non_finite(values, what, rows)
    if is_constant(columns, rounding):
        raise UndefinedError(f"{what} is constant: all its rows are the same, to within rounding.")
    return Checked(values, columns)


def check_layer(layer: Stored, what: str, rows: np.ndarray | None = None) -> Checked:
    """Read one layer and check its values. `rows` are the numbers that its rows had in the user's array."""
    values = layer.read()
    if layer.kind == "rdm" and np.isnan(values.min()):
        raise MissingPairsError(
            f"{what} is an RDM with {np.isnan(values).sum() // 2:,} missing pairs (NaN), but this needs "
            "every pair. Fill them in, or leave out items. Only comparisons by rsa take such an RDM."
        )
    return check_values(values, layer.rounding, what, rows)


def filled(rdm: np.ndarray) -> np.ndarray:
    """With the mean distance for each missing pair. That serves checks and notes, and never a score."""
    missing = np.isnan(rdm)
    count = np.count_nonzero(~missing) - len(rdm)
    return np.where(missing, np.nansum(rdm / max(1, count)), rdm)


def one_matrix(value: Any, what: str) -> np.ndarray:
    """A single checked layer of features as a read-only float64 array."""
    features = as_features(value, what)
    if len(features) > 1:
        raise InputError(f"{what} has {len(features)} layers ({listing(list(features))}). Pick one.")
    (layer,) = features.stored.values()
    if layer.kind != "features":
        raise InputError(
            f"{what} is a precomputed {layer.kind} matrix, but this needs the features themselves."
        )
    memory.require(8 * layer.shape[0] * layer.shape[1], f"{what} as float64", "Use fewer rows.")
    values = np.asarray(check_layer(layer, what).values, dtype=np.float64).view()
    values.flags.writeable = False
    return values
