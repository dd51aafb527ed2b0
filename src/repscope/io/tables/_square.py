"""Tables of dissimilarities, whose columns are items too."""

import math
from collections.abc import Sequence

import numpy as np

from repscope._data.ids import id_text
from repscope._data.tables import Column
from repscope.io.tables._table import Table


def as_square(
    matrix: np.ndarray, names: list[str], index: list[Column], ids: Sequence[str] | None, table: Table
) -> tuple[np.ndarray, Sequence[str] | None]:
    """A table of dissimilarities, with its columns in the order of its rows, and its labels as ids."""
    rows, width = matrix.shape
    if table.headed and names == [str(place) for place in range(width)] and ids is None:
        pairs = math.isqrt(8 * rows + 9) ** 2 == 8 * rows + 9
        if not index and (rows == width - 1 or (width == 1 and pairs)):
            table.how.append("That header is the first row of distances.")
            return np.vstack([np.arange(width), matrix]), None
    if not table.headed and rows == width + 1 and width > 1:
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
