"""Which columns of a table name, number or label its rows. One rule serves files and DataFrames."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from repscope._base import AmbiguousInput, Aside, InputError, Note, listing
from repscope._data.rows.ids import is_missing
from repscope._data.rows.names import (
    INDEX,
    ITEM_NUMBER,
    PANDAS_INDEX,
    ROW_NUMBER,
    UNNAMED_INDEX,
    RowNames,
    Trust,
    choose,
    column_names,
    index_names,
    is_naming,
    judge,
    may_number,
    unreadable,
)

_LIKE_A_LABEL = re.compile(
    r"(?i)(.*[\W_])?(index|idx|key|number)|labels?|class|target|category|group|run|session|fold|split"
    r"|subject|trial|sample"
)
_MANY = 20  # rows. So many counts or ratings are seldom all different
_NAMING_TYPES = ("string", "categorical", "datetime64", "datetime", "date")  # as pandas infers them


@dataclass(eq=False)
class TableColumn:
    """`values` is a vector of numbers, a matrix for a column of lists, or a list for anything else."""

    name: str
    values: Any
    problem: str | None = None  # why it cannot be used, if it is asked for. Of lists, the first is then kept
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
    return len(set(map(str, column.values))) == len(column.values)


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
    return columns[0] if _is_distinct(columns[0]) and not any(map(is_missing, columns[0].values)) else None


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


def names_of_labels(
    own: RowNames | None, columns: list[TableColumn], used: Collection[TableColumn], picked: bool = True
) -> RowNames | None:
    """The names of the rows in a table of labels. Any other column may hold them, and is a rival.

    Those that are `used` as labels count too, unless the user `picked` them.
    """
    unused = [column for column in columns if column not in used]
    own = choose([own, names_among([each for each in unused if each.is_index or may_number(each.name)])])
    found = [
        _as_names(each, each is columns[0] and each not in used) for each in (unused if picked else columns)
    ]
    rivals = sorted(filter(None, found), key=lambda names: (-names.trust, not names.of_stimuli))
    return replace(own or unreadable("the columns"), rivals=tuple(rivals)) if rivals else own


def _as_names(column: TableColumn, leads: bool = False) -> RowNames | None:
    is_fit = column.rank < 2 and not column.problem and len(column.values)
    return column_names(column.name, column.values, leads) if is_fit else None


def without_names(columns: list[TableColumn]) -> list[TableColumn]:
    """The variables of a table that was given whole: all but the columns that can only name its rows."""
    return [each for each in columns if getattr(_as_names(each), "trust", None) != Trust.FOUND] or columns


def features_among(columns: list[TableColumn], way_on: str) -> tuple[list[TableColumn], list[Note]]:
    """Without the columns whose names and values both set them apart as labels; and a note on those."""
    if len(columns) < 2 or (n := len(columns[0].values)) < 4:
        return columns, []
    labels = [column for column in columns if _is_named_label(column)]
    if _are_numbered(numbers := [column for column in columns if column.rank and column not in labels]):
        texts = [column for column in columns if not (column.rank or column.problem or column in labels)]
        labels += [column for column in texts if not _are_numbered([numbers[0], column])]
    kept = [column for column in columns if column not in labels] or columns
    whole = [column for column in kept if is_whole(column) and column.values.min() < column.values.max()]
    leads, is_mixed = len(kept) > 1 and whole[:1] == kept[:1], len(whole) < len(kept)
    if leads and (
        ((is_mixed or n > 8) and _counts(kept[0])) or (is_mixed and n > _MANY and _is_distinct(kept[0]))
    ):
        doubtful = kept[:1]
    elif len(whole) == 1 and sum(map(is_whole, kept)) == 1 and _are_numbered(set(kept) - set(whole)):
        doubtful = whole
    else:  # counts of words may have a column for the word "class"
        doubtful = [
            each for each in labels if each.rank and len(whole) == len(kept) and not _are_numbered(kept)
        ]
    if doubtful:
        raise AmbiguousInput(
            f"The column {doubtful[0].name!r} holds whole numbers ({int(doubtful[0].values[0])} first), and "
            f"may be a feature, or ids or labels. If it is ids, name it 'id'. {way_on}",
            {},
        )
    names = [column.name for column in labels]
    text = f"Left out of the features, as labels or ids: {listing(names)}."
    return kept, [Aside("label-columns", text, columns=names)] if len(kept) < len(columns) else []


def _is_named_label(column: TableColumn) -> bool:
    may_be_ids = ITEM_NUMBER.fullmatch(column.name) and len(set(map(str, column.values))) > 2
    if may_be_ids or _LIKE_A_LABEL.fullmatch(column.name):
        return is_whole(column) or not (column.rank or column.problem)
    return not column.rank and is_naming(column.name) and _is_distinct(column)


def _are_numbered(columns: Collection[TableColumn]) -> bool:
    """Whether their names differ only in a number, as those of a model's features do."""
    return len(columns) > 1 and len({re.sub(r"\d+", "", column.name) for column in columns}) == 1


def _split_names(frame: Any) -> tuple[list[TableColumn], list[TableColumn], RowNames | None]:
    """A DataFrame's columns that number its rows, those that neither number nor name them, and its names."""
    index, id_column, columns = split_columns(_columns_of(frame))
    if id_column is None:
        return index, columns, choose([index_names(frame.index), names_among(index)])
    return index, columns, RowNames.given(frame.iloc[:, id_column.slot], len(frame))


def split_labels(frame: Any) -> tuple[Any, RowNames | None]:
    """A DataFrame of labels or variables without the columns that name its rows, and those names."""
    frame = frame.infer_objects()
    index, columns, names = _split_names(frame)
    used = without_names(columns)
    names = names_of_labels(names, index + columns, used, picked=len(columns) == 1)
    return frame.iloc[:, [column.slot for column in used]] if used else frame, names


def split_frame(frame: Any, what: str) -> tuple[np.ndarray, RowNames | None, list[Note], tuple[str, ...]]:
    """The numbers of a DataFrame, the names of its rows, notes, and the names of the numbers' columns."""
    frame = frame.infer_objects()
    _, others, names = _split_names(frame)
    columns, notes = features_among(others, "Drop it if it is labels, or pass frame.to_numpy() to keep it.")
    if len(columns) < frame.shape[1]:
        frame = frame.iloc[:, [column.slot for column in columns]]
        names = choose([names, names_among(sorted(set(others) - set(columns), key=others.index))])
    if len(columns) == 1 and len(frame) and np.ndim(frame.iloc[0, 0]):
        return frame.iloc[:, 0].to_numpy(), names, notes, ()
    for column, dtype in zip(columns, frame.dtypes, strict=True):
        if len(frame) and dtype.kind not in "fiubc":
            raise InputError(
                f"{what} has a column {column.name!r} of type {dtype} (its first value is "
                f"{column.values[0]!r}). Drop it, or name it 'id' if it identifies the rows."
            )
    header = tuple(column.name for column in columns)
    if all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in frame.dtypes):
        return frame.to_numpy(), names, notes, header
    return frame.to_numpy(dtype=np.float64, na_value=np.nan), names, notes, header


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
