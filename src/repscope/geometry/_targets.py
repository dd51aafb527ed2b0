"""Continuous targets for a probe, and how to tell when classes look like them."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, in_context, listing
from repscope._compute.columns import column_stats
from repscope._data import Features, Labels, as_features, label_codes
from repscope._data.checks import check_layer, constant_columns
from repscope._data.scaling import unit_columns
from repscope.geometry._classes import Classes

_FEW_CLASSES = 10
_ROUNDING = 4 * float(np.finfo(np.float64).eps)


def read_targets(labels: Any, features: Features) -> np.ndarray:
    """Finite float64 (n, targets), in the order of the rows of the features."""
    if isinstance(labels, Features) or len(getattr(labels, "shape", ())) == 2 or _holds_rows(labels):
        return _table(labels, features)
    codes, values = label_codes(labels, "labels", features)
    for value in values:
        if not isinstance(value, numbers.Real | np.bool_) or not np.isfinite(float(value)):
            raise InputError(
                f"labels holds {value!r}, but {Fix(continuous=True)} needs finite numbers. Drop it for "
                "classes."
            )
    return np.array(values, np.float64)[codes, None]


def _holds_rows(labels: Any) -> bool:
    return isinstance(labels, list | tuple) and len(labels) > 0 and np.ndim(labels[0]) == 1


def _table(labels: Any, features: Features) -> np.ndarray:
    table = as_features(labels, "labels")
    stored, *others = table.stored.values()
    if others or stored.kind != "features":
        found = f"{len(table)} layers" if others else "an RDM or a kernel"
        raise InputError(f"labels is {found}, but must be one array with a column for each target.")
    codes, rows = label_codes(Labels(list(range(table.n)), row_names=table.row_names), "labels", features)
    return np.asarray(check_layer(stored, "labels").values, np.float64)[np.array(rows)[codes]]


def standardised(targets: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """The targets with mean 0 and variance 1 in the training rows. Each must vary on both sides."""
    for side, rows in (("training", ~held_out), ("held-out", held_out)):
        flat = np.flatnonzero(constant_columns(column_stats(targets[rows]), _ROUNDING))
        if len(flat):
            which = "labels" if targets.shape[1] == 1 else f"Column {flat[0]} of labels (counting from 0)"
            raise InputError(
                f"{which} is constant in the {rows.sum():,} {side} rows, so it has no R². Drop it, or split "
                f"the rows otherwise with {Fix(held_out=...)}."
            )
    scaled = unit_columns(targets.copy())  # first, as the squares of the user's values could overflow
    scaled -= scaled[~held_out].mean(axis=0)
    return scaled / scaled[~held_out].std(axis=0)


def refuse_measurements(names: Sequence[Any]) -> None:
    """Refuse classes whose names look like measurements, and not like codes."""
    if len(names) <= 2 or not all(isinstance(name, numbers.Real) for name in names):
        return
    count_up = min(names) in (0, 1) and max(names) - min(names) == len(names) - 1
    if not (all(name % 1 == 0 for name in names) and (count_up or len(names) <= _FEW_CLASSES)):
        raise AmbiguousInput(
            f"labels holds {len(names):,} different numbers ({listing(names, 3)}).",
            {"measurements": Fix(continuous=True), "classes in no order": Fix(continuous=False)},
        )


def read_classes(labels: Any, features: Features) -> Classes:
    """The classes, or a refusal that also names the other reading, if that would work."""
    try:
        return Classes.read(labels, features)
    except InputError:
        try:
            varies = np.ptp(read_targets(labels, features)) > 0
        except InputError:
            varies = False
        with in_context(after=f" If they are measurements, pass {Fix(continuous=True)}." if varies else ""):
            raise
