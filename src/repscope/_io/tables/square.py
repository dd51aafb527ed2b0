"""Tables of dissimilarities, whose columns are items too."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from repscope._data.foreign.tables import TableColumn
from repscope._data.rows.ids import id_text
from repscope._io.tables.numbers import looks_numeric
from repscope._io.tables.table import Row, Sheet, TypedTable


def with_triangle_marked(sheet: Sheet) -> Sheet:
    """The sheet with NaN in an empty triangle, whose empty row and column would be taken for margins."""
    first_line = _start_of_triangle(sheet)
    if first_line is None:
        return sheet

    def rows() -> Iterator[Row]:
        for row in sheet.rows():
            inside = row.line >= first_line and len(row.cells) > 1
            yield Row(row.line, [cell if cell.strip() else "NaN" for cell in row.cells]) if inside else row

    return replace(sheet, rows=rows)


def _start_of_triangle(sheet: Sheet) -> int | None:
    """The first line of a closing square in which the empty cells rise or fall by one from row to row."""
    last: deque[tuple[int, int]] = deque()  # the line and the empty cells of each row
    for row in sheet.rows():
        if len(row.cells) < 2:
            continue
        labelled = row.cells[0].strip() != "" and not looks_numeric(row.cells[0])
        size = len(row.cells) - labelled
        last.append((row.line, len(row.cells) - row.filled))
        while len(last) > len(row.cells):
            last.popleft()
    if not last:
        return None
    square = list(last)[-size:]
    empty = [count for _, count in square]
    steps = (list(range(size)), list(range(1, size + 1)))  # with and without a diagonal
    return square[0][0] if size > 2 and (empty in steps or empty[::-1] in steps) else None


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
        table.how.append("An empty diagonal is read as zeros, and an empty triangle as the other one.")
    return matrix, ids


def _is_numbered(names: list[str]) -> bool:
    """Whether these are names that a program made up, such as 0, 1, 2 or V1, V2, V3."""
    stem = names[0][:-1]
    return any(names == [f"{stem}{start + place}" for place in range(len(names))] for start in (0, 1))
