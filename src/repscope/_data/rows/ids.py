"""Row ids as text."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from repscope._base import InputError


class Category(str):
    """A label that came as a category, and so means what it says, however like another it looks."""


def id_text(value: Any) -> str:
    """An id as text, so that 7, 7.0 and "7" from different files are one id."""
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value))  # macOS spells accents in file names differently


def unboxed(values: Any) -> Any:
    """An array as a list, and a list of tensors of one number each as a list of those numbers."""
    if hasattr(values, "tolist") or hasattr(values, "__array__"):
        values = (values if hasattr(values, "tolist") else np.asarray(values)).tolist()
    if isinstance(values, list | tuple) and values and hasattr(values[0], "tolist"):
        return [value.tolist() if hasattr(value, "tolist") else value for value in values]
    return values


def is_missing(value: Any) -> bool:
    """None, NaN, empty text, or pandas' NA and NaT."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or type(value).__name__ in ("NAType", "NaTType") or bool(value != value)


def as_ids(ids: Any, n: int, what: str = "ids") -> tuple[str, ...]:
    """One id of text for each of n rows. Repeats are refused only where ids are used to match rows."""
    values = unboxed(ids)
    if isinstance(values, str | bytes | set) or not hasattr(values, "__len__"):
        raise InputError(f"{what} is a {type(ids).__name__}, but must be a list with one id per row.")
    if len(values) != n:
        raise InputError(f"{what} has {len(values):,} entries for {n:,} rows. Give one id per row.")
    for row, value in enumerate(values):
        if is_missing(value):
            raise InputError(f"{what} has no value at row {row} (counting from 0). Give every row an id.")
    return tuple(map(id_text, values))


def as_groups(groups: Any, n: int, ids: tuple[str, ...] | None) -> tuple[str, ...]:
    """One label of text for each of n rows, in their order."""
    values = unboxed(groups)
    if isinstance(values, str | bytes | set | Mapping) or not hasattr(values, "__len__"):
        raise InputError(f"groups is a {type(groups).__name__}, but must be a list with one label per row.")
    if len(values) != n:
        raise InputError(f"groups has {len(values):,} entries for {n:,} rows. Give one label per row.")
    refuse_other_index(groups, ids, "groups")
    for row, value in enumerate(values):
        if isinstance(value, list) or is_missing(value):
            raise InputError(f"groups has {value!r} at row {row} (counting from 0). Give one label per row.")
    categories = {value: Category(id_text(value)) for value in set(values)}  # often the ids of texts
    return tuple(categories[value] for value in values)


def refuse_other_index(values: Any, ids: tuple[str, ...] | None, what: str) -> None:
    """Refuse a pandas Series that is to be read by position, if its index gives another order."""
    index = index_ids(values.index) if is_pandas(values, "Series") else None
    if index is not None and ids is not None and tuple(map(id_text, index)) != ids:
        raise InputError(
            f"{what} is a Series whose index is not the ids of the features, in their order. Reorder it, or "
            "pass its to_numpy() to go by position."
        )


def positions(ids: tuple[str, ...], what: str) -> dict[str, int]:
    """The row of each id."""
    rows = {name: row for row, name in enumerate(ids)}
    if len(rows) < len(ids):
        name, count = Counter(ids).most_common(1)[0]
        raise InputError(
            f"{what} has the id {name!r} {count} times, so its rows cannot be matched by id. Make the "
            "ids unique, or leave them out to match rows by position."
        )
    return rows


def is_instance(value: Any, package: str, name: str) -> bool:
    """Whether this is of a package's class with this name, without importing the package."""
    return any(c.__name__ == name and c.__module__.startswith(package) for c in type(value).__mro__)


def is_pandas(value: Any, name: str) -> bool:
    """Whether this is a pandas "DataFrame" or "Series"."""
    return is_instance(value, "pandas", name)


def index_ids(index: Any) -> Any:
    """A pandas index as ids, or None. One of unnamed numbers may only count the rows."""
    return None if index.dtype.kind in "iuf" and index.name is None else index


def are_numbers(names: Iterable[str]) -> bool:
    """Whether all these texts are finite numbers. Python alone would read 1_2 as twelve."""
    try:
        return all(math.isfinite(float(name)) and "_" not in name for name in names)
    except ValueError:
        return False
