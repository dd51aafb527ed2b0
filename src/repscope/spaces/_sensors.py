"""Patches of sensors, over windows of time."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas
from scipy.sparse import csr_array, eye_array, kron

from repscope._base import Fix, InputError, listing, positive
from repscope._data.arrays import as_array, refuse_non_finite
from repscope._data.rows.ids import as_ids, id_text
from repscope._io import load
from repscope._io.identify import identify
from repscope._io.paths import split_key
from repscope._io.tables.column import variables_of
from repscope.spaces._space import Space, refuse_lone_channels, within


def sensors(positions: Any, radius: float, times: Any = None, window: float | None = None) -> Space:
    """A patch about each sensor, at each time.

    With `times`, a subject is (items, sensors, times). Centres and channels go by sensor and then by time, so
    `values.reshape(sensors, times)` undoes the flattening.

    Args:
        positions: A (sensors, 2 or 3) array; a table or its path, with the columns name, x, y and perhaps z;
            or a dict by name, as is `get_positions()["ch_pos"]` of MNE's montage. Names pick the channels
            of epochs and the columns of a table. Other subjects must have the sensors in this order.
        radius: In the unit of the positions.
        times: The time of each sample, rising.
        window: The whole length of a patch in time, in the unit of `times`. By default, one sample.
    """
    radius = positive("radius", radius)
    names, points = _read_positions(positions)
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise InputError(f"positions has shape {points.shape}, but needs x, y and perhaps z for each sensor.")
    refuse_non_finite(points, "positions")
    points = np.pad(points.astype(np.float64), [(0, 0), (0, 3 - points.shape[1])])
    near, kind = within(points, radius), f"patches of radius {radius:g}"
    if near.nnz == len(points) ** 2 > 1:
        raise InputError(
            f"radius is {radius:g}, but the positions span {np.ptp(points, axis=0).max():.3g}, so each patch "
            "would hold every sensor. Give it in their unit. For all sensors at once, use compare_subjects."
        )
    if window is None:
        refuse_lone_channels(near, radius, points, "sensor")
    if times is None:
        if window is not None:
            raise InputError(
                f"window is {window!r}, but there are no times. Give them with {Fix(times=...)}."
            )
        return Space(near, near, coordinates=points, names=names, _kind=kind)

    times = _rising(times)
    count, steps = len(times), within(np.arange(len(times))[:, None], 1)
    together = eye_array(count, dtype=bool) if window is None else _windows(times, window)
    return Space(
        kron(near, together, "csr"),
        kron(near, eye_array(count), "csr") + kron(eye_array(len(points)), steps, "csr") > 0,
        coordinates=points.repeat(count, axis=0),
        names=None if names is None else tuple(np.repeat(names, count)),
        times=np.tile(times, len(points)),
        _kind=kind if window is None else f"{kind} and length {window:g}",
    )


def _read_positions(given: Any) -> tuple[tuple[str, ...] | None, np.ndarray]:
    if isinstance(given, str | os.PathLike):
        path, key = split_key(given)
        table = variables_of(path, key) if identify(path).table else {}
        if not {"x", "y"} & set(map(str.casefold, table)):
            return None, next(iter(load(given).values()))
        names = next(iter(table.values())).row_names
        given = pandas.DataFrame(
            {axis: each.values for axis, each in table.items()}, (names and names.values) or None
        )
    if isinstance(given, pandas.DataFrame):
        return _of_table(given)
    if isinstance(given, Mapping):
        return tuple(map(id_text, given)), as_array(list(given.values()), "positions")
    return None, as_array(given, "positions")


def _of_table(table: pandas.DataFrame) -> tuple[tuple[str, ...] | None, np.ndarray]:
    columns = {str(name).casefold(): name for name in table}
    if ("x" in columns) != ("y" in columns):
        raise InputError(f"positions has the columns {listing(list(table))}, but needs numbers in x and y.")
    axes = [columns[axis] for axis in "xyz" if axis in columns] or list(table)
    points = as_array(table[axes], "positions")
    labels = table[columns["name"]] if "name" in columns else table.index
    if isinstance(labels, pandas.RangeIndex):
        return None, points
    names = as_ids(list(labels), len(points), "The sensors' name")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"positions names {listing(repeated)} more than once. Give each sensor one row.")
    return names, points


def _rising(given: Any) -> np.ndarray:
    times = as_array(given, "times").astype(np.float64)
    if times.ndim != 1 or not len(times) or not np.isfinite(times).all() or np.any(np.diff(times) <= 0):
        raise InputError(f"times is {given!r:.60}, but must be rising numbers, one for each sample.")
    return times


def _windows(times: np.ndarray, window: float) -> csr_array:
    together = within(times[:, None], positive("window", window) / 2)
    if not len(times) < together.nnz < len(times) ** 2:
        step = np.diff(times).min(initial=np.inf)
        raise InputError(
            f"window is {window:g}, but the times run from {times[0]:g} to {times[-1]:g} in steps of "
            f"{step:.3g}, so each window would hold one of them or all. Give it in the unit of the times."
        )
    return together
