"""Which rows a user means by positions, a mask or ids."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, listing, one_of
from repscope._data.rows.ids import id_text, positions, refuse_other_index, unboxed

Ids = tuple[str, ...] | None


def chosen_rows(rows: Any, n: int, ids: Ids, by: str | None) -> np.ndarray:
    """The positions that `Features.take` takes, as a new array."""
    if by is not None:
        one_of("by", by, ("position", "id"))
    values: list[Any]
    if isinstance(rows, slice) and by != "id":
        values, by = list(range(n)[rows]), "position"
    else:
        values = _as_list(rows)
    if not values:
        raise InputError("rows is empty. Take at least one row.")
    if all(isinstance(value, bool) for value in values):
        refuse_other_index(rows, ids, "The mask")
        return _of_mask(values, n)
    if by == "id" or (by is None and all(isinstance(value, str | bytes) for value in values)):
        return _of_ids(values, ids)
    for value in values:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise InputError(
                f"rows holds {value!r}, but must be all whole numbers (positions), all True or False (a "
                "mask), or all text (ids). For other ids, add by='id'."
            )
    if by is None and ids is not None and _are_ids(values, ids):
        return _of_ids(values, ids)
    return _of_positions(values, n)


def _as_list(rows: Any) -> list[Any]:
    values = unboxed(rows)
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise InputError(
            f"rows is a {type(rows).__name__}, but must be a list or array of positions or ids, or a mask."
        )
    if any(isinstance(value, list | tuple) for value in values):
        raise InputError("rows has more than one dimension. Pass a flat list of positions or ids, or a mask.")
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _are_ids(values: list[int], ids: tuple[str, ...]) -> bool:
    """Whether whole numbers can only be ids. Those that could be either are refused."""
    n, known = len(ids), set(ids)
    if not all(-n <= value < n for value in values):
        return all(str(value) in known for value in values)
    for value in values:
        if str(value) in known and ids[value] != str(value):
            found = f"rows holds {value}, which is both a position and the id of another row."
            raise AmbiguousInput(found, {"positions": Fix(by="position"), "ids": Fix(by="id")})
    return False


def _of_mask(mask: list[bool], n: int) -> np.ndarray:
    if len(mask) != n:
        raise InputError(f"The mask has {len(mask):,} entries for {n:,} rows. Give one for each row.")
    if not any(mask):
        raise InputError("The mask is False for every row. Take at least one row.")
    return np.flatnonzero(mask)


def _of_ids(values: list[Any], ids: Ids) -> np.ndarray:
    if ids is None:
        raise InputError(
            f"rows holds ids, such as {values[0]!r}, but the features have none. Pass positions or a mask."
        )
    places, wanted = positions(ids, "This Features"), [id_text(value) for value in values]
    if absent := [name for name in wanted if name not in places]:
        raise InputError(
            f"The features lack {len(absent):,} of the {len(wanted):,} ids: {listing(absent, 3)}. Their own "
            f"ids are {listing(ids, 3)}. Leave out those that they lack."
        )
    return np.array([places[name] for name in wanted])


def _of_positions(values: list[int], n: int) -> np.ndarray:
    for value in values:
        if not -n <= value < n:
            raise InputError(
                f"rows holds the position {value}, but there are {n:,} rows, counted from 0. If these are "
                "ids, add by='id'."
            )
    return np.array(values) % n
