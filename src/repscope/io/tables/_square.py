"""Tables of dissimilarities, whose columns are items too."""

import math

import numpy as np

from repscope._data.ids import id_text
from repscope.io._contents import Contents
from repscope.io.tables._table import Column, Table


def as_square(
    matrix: np.ndarray, names: list[str], numbering: Column | None, table: Table, contents: Contents
) -> np.ndarray:
    """A table of dissimilarities, with its columns in the order of its rows, and its labels as ids."""
    rows, width = matrix.shape
    if table.headed and names == [str(place) for place in range(width)] and contents.ids is None:
        pairs = math.isqrt(8 * rows + 9) ** 2 == 8 * rows + 9
        if numbering is None and (rows == width - 1 or (width == 1 and pairs)):
            table.how.append("That header is the first row of distances.")
            return np.vstack([np.arange(width), matrix])
    if not table.headed and rows == width + 1 and width > 1:
        names, matrix, rows = [id_text(value) for value in matrix[0]], matrix[1:], width
        contents.ids = None if contents.ids is None else contents.ids[1:]
    elif not table.headed:
        names = []
    if rows != width:
        return matrix
    labels = contents.ids if numbering is None else [id_text(value) for value in numbering.values]
    if labels is not None and len(set(names)) == width and set(labels) == set(names):
        places = {name: place for place, name in enumerate(names)}
        names, matrix = list(labels), matrix[:, [places[label] for label in labels]]
    if contents.ids is None and len(set(names)) == width and not _is_numbered(names):
        contents.ids = names
        table.how.append("Ids are the names of the columns.")
    gaps, upper = np.isnan(matrix), np.triu(np.ones((rows, rows), dtype=bool), 1)
    if gaps[upper].all() or gaps[upper.T].all():
        matrix = np.where(gaps, matrix.T, matrix)
        if gaps.diagonal().all():
            np.fill_diagonal(matrix, 0)
        table.how.append("One triangle is empty, and is filled from the other.")
    return matrix


def _is_numbered(names: list[str]) -> bool:
    """Whether these are names that a program made up, such as 0, 1, 2 or V1, V2, V3."""
    stem = names[0][:-1]
    return any(names == [f"{stem}{start + place}" for place in range(len(names))] for start in (0, 1))
