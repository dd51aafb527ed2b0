"""Patches of sensors, over windows of time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, kron

from repscope._base import Fix, InputError, positive
from repscope._data.arrays import as_array, refuse_non_finite
from repscope.spaces._space import Space, refuse_lone_channels, within


def sensors(positions: Any, radius: float, times: Any = None, window: float | None = None) -> Space:
    """A patch about each sensor, at each time.

    With `times`, a subject is (items, sensors, times). Centres and channels go by sensor and then by time, so
    `values.reshape(sensors, times)` undoes the flattening.

    Args:
        positions: A (sensors, 2 or 3) array. Or a dict by name, as is `get_positions()["ch_pos"]` of MNE's
            montage, by which the channels of epochs are then matched.
        radius: In the unit of the positions.
        times: The time of each sample, rising.
        window: The whole length of a patch in time, in the unit of `times`. By default, one sample.
    """
    radius = positive("radius", radius)
    points = as_array(list(positions.values()) if isinstance(positions, Mapping) else positions, "positions")
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise InputError(f"positions has shape {points.shape}, but needs x, y and perhaps z for each sensor.")
    refuse_non_finite(points, "positions")
    points = np.pad(points.astype(np.float64), [(0, 0), (0, 3 - points.shape[1])])
    names = tuple(map(str, positions)) if isinstance(positions, Mapping) else None
    near, kind = within(points, radius), f"patches of radius {radius:g}"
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
