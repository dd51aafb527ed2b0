"""What users pass as `control=`, sorted into variables and representations."""

import datetime
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._data.features import Features, as_features
from repscope._data.foreign.gradients import warn_of_lost_gradients
from repscope._data.foreign.labelled import holds_rdm
from repscope._data.foreign.tables import split_labels
from repscope._data.matching import Labels, values_and_names
from repscope._data.matrices import Pairwise
from repscope._data.rows.ids import Category, is_missing, is_pandas
from repscope._data.rows.labels import refuse_alike


@dataclass(frozen=True, eq=False)
class Control:
    """One thing to control for.

    Attributes:
        name: What the user called it, if anything.
        features: Its layers and ids. For a variable, only the ids and the number of rows count.
        values: A variable's value in each row, or None for a representation.
        categorical: Whether a variable's values name classes even if they are numbers.
    """

    name: str | None
    features: Features
    values: Sequence[Any] | None = None
    categorical: bool = False

    @property
    def label(self) -> str:
        return _label(self.name)

    @property
    def is_pairwise(self) -> bool:
        return any(layer.kind != "features" for layer in self.features.stored.values())


def _label(name: str | None) -> str:
    return "control" if name is None else f"control {name!r}"


def as_controls(value: Any) -> tuple[Control, ...]:
    """From one control, or from a list or dict of them."""
    if value is None:
        return ()
    found = _controls(value, None)
    if not found:
        raise InputError(
            "control is empty. Give a variable or a matrix with one row per item, or leave it out."
        )
    labels = [control.label for control in found]
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise InputError(
            f"There is more than one {repeated[0]}. Give each control once, under a name of its own."
        )
    return tuple(found)


def _controls(value: Any, name: str | None) -> list[Control]:
    what = _label(name)
    if isinstance(value, Control):
        return [value]
    if isinstance(value, str | os.PathLike):
        raise _path_error(what, value)
    if isinstance(value, Features | Pairwise) or holds_rdm(value):
        return [Control(name, as_features(value, what))]
    if is_pandas(value, "DataFrame"):
        frame, ids = split_labels(value)
        return [_variable(str(header), column, ids) for header, column in frame.items()]
    if isinstance(value, Mapping) and not _holds_single_values(value.values()):
        return [control for key, each in value.items() for control in _controls(each, str(key))]
    if isinstance(value, list | tuple) and not _holds_single_values(value):
        _refuse_rows_of_a_matrix(value, what)
        own = [getattr(each, "name", None) if is_pandas(each, "Series") else None for each in value]
        names = [str(place if given is None else given) for place, given in enumerate(own)]
        return [control for each, key in zip(value, names, strict=True) for control in _controls(each, key)]
    if isinstance(value, Labels | Mapping | list | tuple) or len(getattr(value, "shape", ())) == 1:
        if name is None and is_pandas(value, "Series") and value.name is not None:
            name = str(value.name)
        warn_of_lost_gradients(value, what)
        return [_variable(name, value, None)]
    return [Control(name, as_features(value, what))]


def _holds_single_values(values: Any) -> bool:
    return len(values) > 0 and all(
        isinstance(value, str | bytes | numbers.Number | None) or getattr(value, "shape", None) == ()
        for value in values
    )


def _refuse_rows_of_a_matrix(value: Sequence[Any], what: str) -> None:
    lengths = {
        len(each) if isinstance(each, list | tuple) or np.ndim(each) == 1 else None for each in value[:2]
    }
    if len(lengths) == 1 and (length := lengths.pop()) is not None and length < len(value):
        raise InputError(
            f"{what} is a list of {len(value):,} vectors of length {length:,}, and a list gives several "
            "controls. If these are the rows of one matrix, pass np.array(control)."
        )


def _variable(name: str | None, given: Any, ids: Any) -> Control:
    what = _label(name)
    values, own_ids = values_and_names(given, what)
    if len(values) == 0:
        raise InputError(f"{what} is empty. Give one value per row.")
    if len(values) < 4 and all(isinstance(value, str) and os.path.splitext(value)[1] for value in values):
        raise _path_error(what, values[0])
    if getattr(getattr(given, "dtype", None), "kind", "") in ("m", "M") or isinstance(
        values[0], datetime.date | datetime.timedelta
    ):
        raise InputError(
            f"{what} holds times, such as {values[0]!r}. Give them as numbers, such as the days since the "
            "first, or as text if they are classes."
        )
    rows = Features(np.zeros((len(values), 1), np.int8), ids=own_ids if ids is None else ids)
    categorical = str(getattr(given, "dtype", "")) == "category" or isinstance(values[0], Category)
    return Control(name, rows, values, categorical)


def _path_error(what: str, path: Any) -> InputError:
    return InputError(
        f"{what} is {path!r}, but must be values and not a path. Read a table of variables with pandas, or a "
        "vector with NumPy. rs.load gives a matrix of features, of which only straight lines are removed."
    )


def refuse_missing(control: Control, rows: np.ndarray) -> None:
    """Refuse these rows of a variable if they have a gap, or one class that is typed in two ways."""
    assert control.values is not None
    refuse_alike((control.values[row] for row in rows.tolist()), control.label)
    for row in rows.tolist():
        value = control.values[row]
        if is_missing(value) or (isinstance(value, numbers.Real) and not np.isfinite(float(value))):
            raise InputError(
                f"{control.label} has {value!r} at row {row} (counting from 0), where a value is missing or "
                "not finite. Fill it in, or remove that row from every input."
            )
