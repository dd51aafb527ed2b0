"""The columns that name or number a table's rows."""

import re

import numpy as np

from repscope._data.ids import id_text, is_missing
from repscope._errors import InputError
from repscope.io.tables._table import Column, Table, is_id, shown

_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")
_INDEX = re.compile(r"(?i)index|level_0|idx|row|#|no\.?|nr\.?")


def without_numbering(table: Table) -> tuple[list[Column], Column | None]:
    """Drop the row numbers that pandas and R write in front: they are neither features nor ids."""
    columns, dropped = list(table.columns), None
    while len(columns) > 1 and table.headed and is_whole(first := columns[0]):
        if not _UNNAMED.fullmatch(first.name) and not (_INDEX.fullmatch(first.name) and counts(first.values)):
            break
        dropped = columns.pop(0)
        table.how.append("The first column only numbers the rows, and is left out.")
    return columns, dropped


def find_id_column(columns: list[Column]) -> Column | None:
    """The column named `id`, or else a first column of unique text."""
    named = [column for column in columns if is_id(column.name)]
    if len(named) > 1:
        raise InputError(f"It has {len(named)} columns named {named[0].name!r}. Rename all but one.")
    if named or len(columns) < 2 or columns[0].rank or columns[0].problem:
        return named[0] if named else None
    values = columns[0].values
    return (
        columns[0] if len(set(map(str, values))) == len(values) and not any(map(is_missing, values)) else None
    )


def column_ids(column: Column, table: Table) -> tuple[str, ...]:
    values = column.values.tolist() if column.rank else column.values
    for row, value in enumerate(values):
        if column.rank > 1 or isinstance(value, list) or is_missing(value):
            raise InputError(
                f"{table.where(row).capitalize()} has {shown(value)} for its id. Give every row one id."
            )
    ids = tuple(id_text(value).strip() for value in values)
    # pandas writes whole numbers as 7.0 once their column has had a gap.
    return tuple(item[:-2] for item in ids) if all(re.fullmatch(r"\d+\.0", item) for item in ids) else ids


def is_whole(column: Column) -> bool:
    return column.rank == 1 and bool(
        np.all(np.isfinite(column.values) & (np.trunc(1.0 * column.values) == column.values))
    )


def counts(values: np.ndarray) -> bool:
    """Whether these are 0 to n-1, or 1 to n, in any order."""
    ordered = np.sort(1.0 * values)
    return ordered[0] in (0, 1) and bool(np.all(np.diff(ordered) == 1))
