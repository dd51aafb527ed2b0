"""Which row of one input belongs with which row of another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope._data.features import Features
from repscope._data.ids import as_ids, index_ids, is_missing, is_pandas, positions, unboxed
from repscope._errors import InputError, listing


@dataclass(frozen=True)
class Labels:
    """One label per row, with the rows' ids where the source has them."""

    values: Sequence[Any]
    ids: tuple[str, ...] | None = None


def align(sides: Mapping[str, Features]) -> tuple[list[np.ndarray], list[str]]:
    """For each side, the rows that put the same item at the same place in all; and notes.

    Rows are matched by id if all sides have ids, in the order of the first side; else by position.
    """
    (first, reference), *others = sides.items()
    with_ids = {name: side.ids for name, side in sides.items() if side.ids is not None}
    if len(with_ids) < len(sides):
        if len(set(with_ids.values())) > 1:
            raise InputError(
                f"{' and '.join(with_ids)} have different ids or orders, and another input has none, so "
                "its rows cannot be placed. Give ids to all the inputs, or put all in one order."
            )
        for name, side in others:
            if side.n != reference.n:
                raise _row_count_error(first, reference, name, side)
        return [np.arange(reference.n)] * len(sides), []

    places = {name: positions(ids, name) for name, ids in with_ids.items()}
    common = [item for item in with_ids[first] if all(item in rows for rows in places.values())]
    if not common:
        examples = "; ".join(f"{name} has {listing(ids, 3)}" for name, ids in with_ids.items())
        raise InputError(
            f"The inputs have no id in common: {examples}. Use the same ids, or leave them out to match "
            "rows by position."
        )
    dropped = [f"{side.n - len(common):,} of {name}" for name, side in sides.items() if side.n > len(common)]
    note = f"Rows were matched by id, and {len(common):,} are used. Dropped, having no match: "
    notes = [note + " and ".join(dropped) + "."] if dropped else []
    return [np.array([rows[item] for item in common]) for rows in places.values()], notes


def _row_count_error(first: str, a: Features, second: str, b: Features) -> InputError:
    shapes = [next(iter(side.stored.values())).shape for side in (a, b)]
    message = (
        f"{first} has {a.n:,} rows (shape {shapes[0]}) and {second} has {b.n:,} (shape {shapes[1]}). "
        "Rows must be the same items in both."
    )
    if shapes[1][1] == a.n:
        message += f" If the items of {second} are its columns, pass its transpose, {second}.T."
    elif shapes[0][1] == b.n:
        message += f" If the items of {first} are its columns, pass its transpose, {first}.T."
    elif shapes[0][1] == shapes[1][1]:
        message += f" If items are columns in both, pass the transposes, {first}.T and {second}.T."
    return InputError(message)


def label_codes(
    labels: Any,
    what: str,
    features: Features,
    rows: np.ndarray | None = None,
    ids: Sequence[str] | None = None,
) -> tuple[np.ndarray, list[Any]]:
    """A code from 0 for each row of `features` (or for its `rows`), and the label of each code.

    `labels` is a sequence, a dict from id to label, a pandas Series or `Labels`. It is matched by id
    when it and the features have ids, else by position. `ids` stands in where the features have none.
    """
    values, own_ids = _unpack(labels, what)
    ids = features.ids or ids
    rows = np.arange(features.n) if rows is None else rows
    if own_ids is not None and ids is not None and own_ids != tuple(ids):
        places = positions(own_ids, what)
        absent = [ids[row] for row in rows.tolist() if ids[row] not in places]
        if absent:
            raise InputError(
                f"{what} has no entry for {len(absent):,} of the {len(rows):,} ids: {listing(absent, 3)}. "
                f"Its own ids are {listing(own_ids, 3)}. Give every row a label."
            )
        rows = np.array([places[ids[row]] for row in rows.tolist()])
    elif isinstance(labels, Mapping) and ids is None:
        raise InputError(f"{what} is a dict by id, but the features have no ids. Give one label per row.")
    elif len(values) != features.n:
        raise InputError(
            f"{what} has shape ({len(values)},) but the features have {features.n:,} rows (shape "
            f"{next(iter(features.stored.values())).shape}). Give one label per row."
        )
    picked = [values[row] for row in rows.tolist()]
    distinct = list(dict.fromkeys(picked))
    if any(map(is_missing, distinct)):
        row = rows[next(place for place, value in enumerate(picked) if is_missing(value))]
        raise InputError(f"{what} has no value at row {row} (counting from 0). Give every row a label.")
    code = {label: place for place, label in enumerate(distinct)}
    return np.array([code[label] for label in picked], dtype=np.int64), distinct


def _unpack(labels: Any, what: str) -> tuple[Sequence[Any], tuple[str, ...] | None]:
    ids: Any = None
    if isinstance(labels, Labels):
        labels, ids = labels.values, labels.ids
    elif isinstance(labels, Mapping):
        labels, ids = list(labels.values()), list(labels)
    elif is_pandas(labels, "Series"):
        ids = index_ids(labels.index)
    elif is_pandas(labels, "DataFrame"):
        labels = labels.to_numpy()
    shape = tuple(getattr(labels, "shape", ()))
    if len(shape) == 2 and shape[1] == 1:
        labels = labels[:, 0]
    values = unboxed(labels)
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise InputError(f"{what} is {labels!r}, but must be a sequence with one label per row.")
    if any(isinstance(value, list | dict | set | np.ndarray) for value in values):
        raise InputError(
            f"{what} has several values per row (shape {shape or 'nested'}). Give one label per row."
        )
    return values, None if ids is None else as_ids(ids, len(values), f"The ids of {what}")
