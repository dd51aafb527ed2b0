"""Rows and columns of numbers that describe a table, and would swamp its features if taken for some."""

import re
from collections.abc import Sequence

import numpy as np

from repscope._base import InputError, Note
from repscope._data.foreign.tables import TableColumn, is_whole, suspect_columns, suspect_note
from repscope._io.tables.table import TypedTable

_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|mean|average|avg|summe|gesamt|mittelwert|moyenne):?")


def refuse_summary_row(matrix: np.ndarray, ids: Sequence[str] | None, table: TypedTable) -> None:
    if len(matrix) < 5:
        return
    with np.errstate(all="ignore"):
        total = matrix[:-1].sum(axis=0, dtype=np.float64)
        if ids is not None and _SUMMARY.fullmatch(ids[-1]):  # "mean" may be a stimulus, so check the numbers
            summaries = {"sum": total, "mean": total / (len(matrix) - 1)}
            found = [word for word, row in summaries.items() if np.allclose(matrix[-1], row, 1e-3, 0.006)]
        else:
            found = (
                ["sum"] if len(total) > 2 and total.all() and np.allclose(matrix[-1], total, 1e-9, 0) else []
            )
    if found:
        raise InputError(
            f"{table.where(-1).capitalize()} is the {found[0]} of the rows above it, not an item. Remove it."
        )


def refuse_axis_row(matrix: np.ndarray, table: TypedTable) -> None:
    """A header of numbers, such as times or wavelengths, reads as an item that rises unlike any other."""
    if table.headed or table.key is not None or len(matrix) < 5 or matrix.shape[1] < 3:
        return
    top = matrix[:50]
    with np.errstate(all="ignore"):
        steps, whole = np.diff(top, axis=1), np.trunc(top) == top
        even = np.isclose(steps, steps[:, :1], rtol=1e-6, atol=0).all(axis=1) & (top.shape[1] > 4)
        odd = (whole[0].all() and whole[1:].mean() < 0.05) or (even[0] and not even[1:].any())
    if odd and np.all(steps[0] > 0):
        raise InputError(
            f"{table.where(0).capitalize()} rises like a header ({', '.join(f'{v:g}' for v in top[0, :3])}), "
            "but holds only numbers. If it is a header, remove it. If it is an item, read the table as FILE:*"
        )


def check_columns(columns: list[TableColumn], table: TypedTable) -> None:
    """Refuse a column of ids by another name, and note one that may hold labels."""
    numbered = [column.name for column in table.columns] == [str(place) for place in range(len(columns))]
    if numbered and table.matrix is not None and all(map(is_whole, columns)):
        text = (
            f"The first row, 0 to {len(columns) - 1}, was taken as a header. If it is an item, add a header."
        )
        table.notes.append(Note("numbered-header", text))
    if table.key is not None:
        return
    ids, labels = suspect_columns(columns)
    if ids:
        raise InputError(
            f"The column {ids[0].name!r} holds a different whole number on each row ({table.where(0)} "
            f"has {int(ids[0].values[0])}), like ids. Name it 'id' in a header, or remove it. If it is a "
            "feature, read all the columns with FILE:*"
        )
    if labels:
        table.notes.append(suspect_note(labels, "To choose the columns, use FILE:COLUMNS."))
