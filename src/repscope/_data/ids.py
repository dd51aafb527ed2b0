"""Row ids, and where to find them in a pandas table."""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from repscope._errors import InputError

LIKE_AN_ID = re.compile(
    r"(?i:(.*[\W_])?(ids?|index|idx|key|number)|item|subject|stimulus|image|trial|sample)|.*[a-z]I[dD]"
)
_OLD_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|index|level_0")


def id_text(value: Any) -> str:
    """An id as text, so that 7, 7.0 and "7" from different files are one id."""
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value))  # macOS spells accents in file names differently


def unboxed(values: Any) -> Any:
    """An array as a list, and a list of tensors of one number each as a list of those numbers."""
    values = values.tolist() if hasattr(values, "tolist") else values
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


def is_pandas(value: Any, name: str) -> bool:
    """Whether this is a pandas "DataFrame" or "Series", without importing pandas."""
    return any(c.__name__ == name and c.__module__.startswith("pandas") for c in type(value).__mro__)


def index_ids(index: Any) -> Any:
    """A pandas index as ids, or None. An unnamed integer index only numbers the rows."""
    return None if index.dtype.kind in "iuf" and index.name is None else index


def split_frame(frame: Any, what: str) -> tuple[np.ndarray, Any]:
    """The numbers of a DataFrame, and its ids or None.

    The ids are the column named `id` in any letter case, or else a first column of unique text, or
    else the index. Row numbers that pandas has turned into a first column are dropped.
    """
    from pandas.api.types import infer_dtype, is_numeric_dtype

    while (
        frame.shape[1] > 1
        and _OLD_INDEX.fullmatch(str(frame.columns[0]))
        and frame.dtypes.iloc[0].kind in "iu"
    ):
        frame = frame.iloc[:, 1:]
    named = [place for place, name in enumerate(frame.columns) if str(name).strip().lower() == "id"]
    if not named and frame.shape[1] > 1:
        first = frame.iloc[:, 0]
        named = [0] if infer_dtype(first) == "string" and first.is_unique else []
    ids = frame.iloc[:, named[0]] if named else index_ids(frame.index)
    if named:
        frame = frame.iloc[:, [place for place in range(frame.shape[1]) if place != named[0]]]
    if frame.shape[1] == 1 and len(frame) and np.ndim(frame.iloc[0, 0]):
        return frame.iloc[:, 0].to_numpy(), ids
    frame = frame.infer_objects()
    for place, dtype in enumerate(frame.dtypes):
        if len(frame) and not is_numeric_dtype(dtype):
            raise InputError(
                f"{what} has a column {frame.columns[place]!r} of type {dtype} (its first value is "
                f"{frame.iloc[0, place]!r}). Drop it, or name it 'id' if it identifies the rows."
            )
        if (
            dtype.kind in "iu"
            and LIKE_AN_ID.fullmatch(str(frame.columns[place]))
            and frame.iloc[:, place].is_unique
        ):
            raise InputError(
                f"{what} has a column {frame.columns[place]!r} of distinct whole numbers, which looks like "
                "ids. Name it 'id' or drop it; if it is a feature, pass frame.to_numpy()."
            )
    if all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in frame.dtypes):
        return frame.to_numpy(), ids
    return frame.to_numpy(dtype=np.float64, na_value=np.nan), ids
