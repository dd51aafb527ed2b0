"""The checks that every layer passes before any measure sees it."""

from typing import Any, NamedTuple

import numpy as np

from repscope._compute import memory
from repscope._compute.columns import Columns, survey
from repscope._data.arrays import Stored, refuse_non_finite
from repscope._data.features import as_features
from repscope._errors import InputError, UndefinedError, listing

MIN_ROWS = 4


class Checked(NamedTuple):
    """A finite layer that varies. `values` may be the caller's own array: never write to it."""

    values: np.ndarray
    columns: Columns


def refuse_few_rows(n: int) -> None:
    if n < MIN_ROWS:
        raise InputError(f"There are {n} rows, but at least {MIN_ROWS} are needed. Rows must be the items.")


def constant_columns(columns: Columns, rounding: float) -> np.ndarray:
    """Which columns vary by no more than the rounding of their type."""
    size = np.maximum(np.abs(columns.low), np.abs(columns.high))
    return columns.high / 2 - columns.low / 2 <= rounding / 2 * size


def is_constant(columns: Columns, rounding: float) -> bool:
    """Whether all rows are the same, to within the rounding of their type."""
    size = np.maximum(np.abs(columns.low), np.abs(columns.high))
    # A small coordinate carries the rounding of the typical ones that it was computed from.
    typical = np.sort(size)[(len(size) - 1) // 2]
    return bool(np.all(columns.high / 2 - columns.low / 2 <= rounding / 2 * np.maximum(size, typical)))


def check_values(values: np.ndarray, rounding: float, what: str, rows: np.ndarray | None = None) -> Checked:
    """Refuse NaN and infinity with `InputError`, and a constant layer with `UndefinedError`."""
    columns = survey(values)
    if not np.isfinite(columns.scatter).all():
        refuse_non_finite(values, what, rows)
    if is_constant(columns, rounding):
        raise UndefinedError(f"{what} is constant: all its rows are the same, to within rounding.")
    return Checked(values, columns)


def check_layer(layer: Stored, what: str, rows: np.ndarray | None = None) -> Checked:
    """Read one layer and check its values. `rows` are the numbers that its rows had in the user's array."""
    return check_values(layer.read(), layer.rounding, what, rows)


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
