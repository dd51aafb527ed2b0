"""Tables of dissimilarities, whose columns are items too."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from repscope._data.foreign.tables import TableColumn
from repscope._data.matrices import is_condensed
from repscope._data.rows.ids import id_text
from repscope._io.tables.numbers import is_gap, looks_numeric
from repscope._io.tables.table import Row, Sheet, TypedTable


def with_gaps_marked(sheet: Sheet) -> Sheet:
    """The sheet with NaN in the empty cells of its RDMs, which would else be taken for margins and titles."""
    lines = _lines_of_square(sheet) or _lines_of_condensed(sheet)
    if not lines:
        return sheet

    def rows() -> Iterator[Row]:
        for row in sheet.rows():
            cells = [cell if cell.strip() else "NaN" for cell in row.cells or [""]]
            yield Row(row.line, cells) if row.line in lines else row

    return replace(sheet, rows=rows)


def _is_label(cell: str) -> bool:
    return not is_gap(cell.strip()) and not looks_numeric(cell)


def _lines_of_square(sheet: Sheet) -> set[int]:
    """Those of a closing square in which a whole triangle is empty, or the same pairs in both."""
    last: deque[tuple[int, np.ndarray]] = deque()  # the line and the empty cells of each row
    for row in sheet.rows():
        if len(row.cells) < 2:
            continue
        size = len(row.cells) - _is_label(row.cells[0])
        last.append((row.line, np.array([not cell.strip() for cell in row.cells])))
        while len(last) > len(row.cells):
            last.popleft()
    if not last:
        return set()
    for side in (size, size - 1):  # the first column may number the rows
        square = list(last)[-side:]
        if side < 3 or len(square) < side or len({len(cells) for _, cells in square}) > 1:
            continue
        empty, below = np.array([cells[-side:] for _, cells in square]), np.tri(side, k=-1, dtype=bool)
        lower, upper = empty[below], empty.T[below]
        may_be_header = not empty[0, 1:].any()
        if lower.all() or upper.all() or (lower.any() and np.array_equal(lower, upper) and not may_be_header):
            return {line for line, _ in square}
    return set()


def _lines_of_condensed(sheet: Sheet) -> set[int]:
    """Those of RDMs in rows or in columns, if their empty cells make up the number of pairs."""
    rows = [(row.line, len(row.cells), row.filled, row.cells[:2]) for row in sheet.rows()]
    if not rows:
        return set()
    _, width, _, start = max(rows[::-1], key=lambda row: row[1])
    form = list(map(_is_label, start))
    if is_condensed(width - any(form)) and len(rows) < width - 1:
        return {line for line, _, filled, cells in rows if filled and list(map(_is_label, cells)) == form}
    has_header = any(map(_is_label, rows[0][3])) or rows[0][3] == ["0", "1"][:width]
    body = rows[has_header:]
    is_empty = [not filled for _, _, filled, _ in body]
    has_gap = is_empty != sorted(is_empty)  # empty lines at the end alone may be a margin
    return {line for line, *_ in body} if has_gap and is_condensed(len(body)) else set()


def as_square(
    matrix: np.ndarray,
    names: list[str],
    index: list[TableColumn],
    ids: Sequence[str] | None,
    table: TypedTable,
) -> tuple[np.ndarray, Sequence[str] | None]:
    """A table of dissimilarities, with its columns in the order of its rows, and its labels as ids."""
    rows, width = matrix.shape
    if table.headed and names == [str(place) for place in range(width)] and ids is None:
        pairs = math.isqrt(8 * rows + 9) ** 2 == 8 * rows + 9
        if not index and (rows == width - 1 or (width == 1 and pairs)):
            table.how.append("That header is the first row of distances.")
            return np.vstack([np.arange(width), matrix]), None
    if not table.headed and 1 < rows < width - 1 and np.array_equal(matrix[0], np.arange(width)):
        table.how.append("The first row numbers the pairs.")
        return matrix[1:], None
    # A labelled upper triangle that lost its empty column starts with distances, and not with names.
    is_triangle = (
        ids is not None and np.isnan(matrix[-1]).all() and bool(np.any(np.trunc(matrix[0]) != matrix[0]))
    )
    if not table.headed and rows == width + 1 and width > 1 and not is_triangle:
        names, matrix, rows = [id_text(value) for value in matrix[0]], matrix[1:], width
        ids = None if ids is None else ids[1:]
    elif not table.headed:
        names = []
    if rows != width:
        return matrix, ids
    labels = ids if not index else [id_text(value) for value in index[-1].values]
    if labels is not None and len(set(names)) == width and set(labels) == set(names):
        places = {name: place for place, name in enumerate(names)}
        names, matrix = list(labels), matrix[:, [places[label] for label in labels]]
    if ids is None and len(set(names)) == width and not _is_numbered(names):
        ids = names
    if np.isnan(matrix).any():
        table.how.append("Empty cells are missing pairs, unless they are the diagonal or a whole triangle.")
    return matrix, ids


def _is_numbered(names: list[str]) -> bool:
    """Whether these are names that a program made up, such as 0, 1, 2 or V1, V2, V3."""
    stem = names[0][:-1]
    return any(names == [f"{stem}{start + place}" for place in range(len(names))] for start in (0, 1))
