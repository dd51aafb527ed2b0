"""What rsatoolbox and xarray say of their own values, in memory and in their files."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from repscope._data.rows.ids import id_text, is_instance

Descriptors = Mapping[str, Any]  # vectors along one axis, by name

_SQUARED = ("squared euclidean", "squared mahalanobis", "crossnobis")
_SQUARED_IN_A_MOVIE = ("euclidean", "mahalanobis")  # calc_rdm_movie records its method, which gives squares
_DIGITS = 9  # of a time, beyond which lies the rounding of its steps


def is_squared(measure: Any, of_rdms: Descriptors) -> bool:
    """Whether rsatoolbox's RDMs with this `dissimilarity_measure` hold squared distances."""
    measure = id_text(measure).lower()
    return measure in _SQUARED or (measure in _SQUARED_IN_A_MOVIE and "time" in of_rdms)


def names_in_time(descriptors: Descriptors) -> list[str]:
    """Names such as "0.1" along an axis of times, after whatever tells equal times apart; or none."""
    vectors = {key: np.ravel(descriptors[key]) for key in sorted(descriptors) if key != "index"}
    clocks = [key for key, vector in vectors.items() if key.startswith("time") and vector.dtype.kind in "iuf"]
    if not clocks or np.array_equal(times := vectors[clocks[-1]], np.arange(len(times))):
        return []
    names = [f"{round(time, _DIGITS) + 0:g}" for time in times.tolist()]
    for key, values in vectors.items():
        if key not in clocks and len(values) == len(names) > len(set(names)):
            longer = [f"{key}={id_text(value)} {name}" for value, name in zip(values, names, strict=True)]
            names = longer if len(set(longer)) > len(set(names)) else names
    return names


def names_of_rdms(of_rdms: Descriptors) -> list[Any]:
    """The descriptor `name` if it tells the RDMs apart, and else their times."""
    names = list(of_rdms.get("name", ()))
    return names if len(set(names)) == len(names) > 0 else names_in_time(of_rdms)


def names_along(value: Any, axis: int) -> list[str]:
    """The names of the layers along an axis of an object in memory, if it says that they are times."""
    if is_instance(value, "rsatoolbox", "TemporalDataset") and axis in (2, -1):
        return names_in_time(value.time_descriptors)
    if is_instance(value, "xarray", "DataArray"):
        along = (value.dims[axis],)
        return names_in_time({str(key): each for key, each in value.coords.items() if each.dims == along})
    return []
