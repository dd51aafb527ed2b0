"""Rows of numbers that describe a table, and would swamp its features if taken for some."""

import re
from collections.abc import Sequence

import numpy as np

from repscope._base import AmbiguousInput, InputError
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


def refuse_numbered_header(matrix: np.ndarray, table: TypedTable) -> None:
    """pandas names columns 0, 1, 2. That row may be an item only where others hold the same numbers."""
    places = np.arange(matrix.shape[1])
    if table.matrix is None or [column.name for column in table.columns] != list(map(str, places)):
        return
    if np.all(np.trunc(matrix) == matrix) and np.all(np.sort(matrix) == places, axis=1).any():
        raise AmbiguousInput(
            f"The first row, 0 to {places[-1]}, may be a header or an item. Give the table a header of "
            "names: in its place if it is a header, and above it if it is an item.",
            {},
        )
