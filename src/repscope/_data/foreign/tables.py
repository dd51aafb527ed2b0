"""Which columns of a table name, number or label its rows. One rule serves files and DataFrames."""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from repscope._base import InputError, Note, listing
from repscope._data.rows.ids import is_missing
from repscope._data.rows.names import (
    INDEX,
    PANDAS_INDEX,
    ROW_NUMBER,
    UNNAMED_INDEX,
    RowNames,
    choose,
    index_names,
    judge,
)

_LIKE_AN_ID = re.compile(
    r"(?i:(.*[\W_])?(ids?|index|idx|key|number)|item|subject|stimulus|image|trial|sample)|.*[a-z]I[dD]"
)
_LIKE_A_LABEL = re.compile(r"(?i)labels?|class|target|category|group|run|session|fold|split")
_NAMING_TYPES = ("string", "categorical", "datetime64", "datetime", "date")  # as pandas infers them


@dataclass(eq=False)
class TableColumn:
    """`values` is a vector of numbers, a matrix for a column of lists, or a list for anything else."""

    name: str
    values: Any
    problem: str | None = None  # why it cannot be used, which matters only if it is
    slot: int | None = None  # its place in the table's matrix
    is_index: bool = False  # whether the file says that it was a pandas index

    @property
    def rank(self) -> int:
        """0 for text, 1 for numbers, 2 or more for lists."""
        return getattr(self.values, "ndim", 0)


def is_id(name: str) -> bool:
    return name.strip().lower() == "id"


def is_whole(column: TableColumn) -> bool:
    if column.rank != 1 or not len(column.values) or not float(column.values[0]).is_integer():
        return False
    return bool(np.all(np.isfinite(column.values) & (np.trunc(1.0 * column.values) == column.values)))


def _is_distinct(column: TableColumn) -> bool:
    return len(np.unique(column.values)) == len(column.values)


def _counts(column: TableColumn) -> bool:
    """Whether these are 0 to n-1, or 1 to n, in any order."""
    ordered = np.sort(1.0 * column.values)
    return ordered[0] in (0, 1) and bool(np.all(np.diff(ordered) == 1))


def split_columns(
    columns: list[TableColumn], picked: bool = False
) -> tuple[list[TableColumn], TableColumn | None, list[TableColumn]]:
    """The columns that number the rows, the one that holds their ids, and the rest.

    `picked` says that the user has named the columns to use.
    """
    index = list(takewhile(lambda column: _numbers_rows(column, picked), columns[:-1]))
    rest = columns[len(index) :]
    id_column = _id_column(rest)
    return index, id_column, [column for column in rest if column is not id_column]


def _numbers_rows(column: TableColumn, picked: bool) -> bool:
    """Whether these are the numbers that pandas, R and people put in front of each row.

    Among `picked` columns, one with a name is left to that choice unless it counts the rows.
    """
    if UNNAMED_INDEX.fullmatch(column.name):
        finite = column.rank == 1 and bool(np.isfinite(column.values).all())  # a gap may be a header
        return is_whole(column) or (finite and _is_distinct(column))
    if PANDAS_INDEX.fullmatch(column.name) and not picked:
        return is_whole(column)
    named = PANDAS_INDEX.fullmatch(column.name) or ROW_NUMBER.fullmatch(column.name)
    return bool(named) and is_whole(column) and _counts(column)


def _id_column(columns: list[TableColumn]) -> TableColumn | None:
    """The column named `id`, or else a first column of unique text."""
    named = [column for column in columns if is_id(column.name)]
    if len(named) > 1:
        raise InputError(f"It has {len(named)} columns named {named[0].name!r}. Rename all but one.")
    if named or len(columns) < 2 or columns[0].rank or columns[0].problem:
        return named[0] if named else None
    values = columns[0].values
    is_unique = len(set(map(str, values))) == len(values) and not any(map(is_missing, values))
    return columns[0] if is_unique else None


def names_among(unused: list[TableColumn]) -> RowNames | None:
    """The best names for the rows in the columns that are neither the ids nor features."""
    return choose(
        judge(
            column.name,
            column.values,
            "index" if column.is_index else "nearby",
            INDEX if UNNAMED_INDEX.fullmatch(column.name) else "",
        )
        for column in unused
        if column.rank < 2 and not column.problem
    )


def suspect_columns(columns: list[TableColumn]) -> tuple[list[TableColumn], list[TableColumn]]:
    """Among features, the whole numbers that look like ids, and those that look like labels."""
    if len(columns) < 2 or (n := len(columns[0].values)) < 4:
        return [], []
    whole = [column for column in columns if is_whole(column)]
    ids, labels = [], []
    for column in whole:
        named = _LIKE_AN_ID.fullmatch(column.name)
        counting = column is columns[0] and (len(whole) < len(columns) or n > 8) and _counts(column)
        if counting or (named and _is_distinct(column)):
            ids.append(column)
        elif named or _LIKE_A_LABEL.fullmatch(column.name) or len(whole) == 1:
            labels.append(column)
    return ids, [column for column in labels if column.values.min() < column.values.max()]


def suspect_note(columns: list[TableColumn], advice: str) -> Note:
    names = [column.name for column in columns]
    text = f"Used as features, although they hold whole numbers like labels or ids: {listing(names)}."
    if distinct := [column.name for column in columns if _is_distinct(column)]:
        text += f" If {distinct[0]!r} identifies the rows, name it 'id'."
    return Note("labels-as-features", f"{text} {advice}", columns=names)


def split_names(frame: Any) -> tuple[Any, list[TableColumn], RowNames | None]:
    """A DataFrame without the columns that name or number its rows, its other columns, and those names."""
    frame = frame.infer_objects()
    index, id_column, columns = split_columns(_columns_of(frame))
    if id_column is None:
        names = choose([index_names(frame.index), names_among(index)])
    else:
        names = RowNames.given(frame.iloc[:, id_column.slot], len(frame))
    if len(columns) < frame.shape[1]:
        frame = frame.iloc[:, [column.slot for column in columns]]
    return frame, columns, names


def split_frame(frame: Any, what: str) -> tuple[np.ndarray, RowNames | None, list[Note]]:
    """The numbers of a DataFrame, the names of its rows, and notes."""
    frame, columns, names = split_names(frame)
    if len(columns) == 1 and len(frame) and np.ndim(frame.iloc[0, 0]):
        return frame.iloc[:, 0].to_numpy(), names, []
    for column, dtype in zip(columns, frame.dtypes, strict=True):
        if len(frame) and dtype.kind not in "fiubc":
            raise InputError(
                f"{what} has a column {column.name!r} of type {dtype} (its first value is "
                f"{column.values[0]!r}). Drop it, or name it 'id' if it identifies the rows."
            )
    ids, labels = suspect_columns(columns)
    for column in ids:
        if _LIKE_AN_ID.fullmatch(column.name):
            raise InputError(
                f"{what} has a column {column.name!r} of distinct whole numbers, which looks like "
                "ids. Name it 'id' or drop it; if it is a feature, pass frame.to_numpy()."
            )
    notes = [suspect_note(ids + labels, "If they are not features, drop them.")] if ids or labels else []
    if all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in frame.dtypes):
        return frame.to_numpy(), names, notes
    return frame.to_numpy(dtype=np.float64, na_value=np.nan), names, notes


def _columns_of(frame: Any) -> list[TableColumn]:
    from pandas.api.types import infer_dtype

    types = set(frame.dtypes)
    if len(types) == 1 and all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in types):
        matrix = frame.to_numpy()  # far quicker for a wide frame than a Series per column
        return [TableColumn(str(name), matrix[:, slot], slot=slot) for slot, name in enumerate(frame.columns)]
    columns = []
    for slot, (name, series) in enumerate(frame.items()):
        if series.dtype.kind in "fiub":
            columns.append(TableColumn(str(name), series.to_numpy(np.float64, na_value=np.nan), slot=slot))
        else:
            problem = None if infer_dtype(series) in _NAMING_TYPES else "It holds neither numbers nor names."
            columns.append(TableColumn(str(name), series.tolist(), problem, slot))
    return columns
