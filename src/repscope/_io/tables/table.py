"""The two forms of a table: cells of text, and columns with a type."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from repscope._base import InputError, listing
from repscope._data.foreign.tables import TableColumn
from repscope._data.rows.ids import id_text, is_missing
from repscope._io.contents import matches


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def extent(self) -> int:
        """The number of cells up to the last that holds anything."""
        end = len(self.cells)
        while end and not self.cells[end - 1].strip():
            end -= 1
        return end


@dataclass
class Sheet:
    """Rows of text, empty ones included, which can be gone through several times."""

    rows: Callable[[], Iterator[Row]]
    length: int  # about how many rows there are
    key: str | None  # the columns that were asked for
    how: list[str]
    separator: str | None = None
    unit: str = "line"


@dataclass
class TypedTable:
    columns: list[TableColumn]
    lines: Sequence[int]
    key: str | None
    how: list[str]
    unit: str = "line"
    headed: bool = True
    matrix: np.ndarray | None = None  # all columns of numbers, so that using them takes no copy
    separator: str | None = None  # which says what a comma in a number may mean
    words: tuple[str, ...] | None = None  # the ids of word vectors, which are not a column

    def where(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]:,}"

    def picked(self, columns: list[TableColumn], what: str = "column") -> list[TableColumn]:
        """Those that the key names, or its names and patterns between commas, in any letter case."""
        if self.key is None:
            return columns
        chosen: set[TableColumn] = set()
        is_one_name = any(column.name.lower() == self.key.strip().lower() for column in columns)
        for part in [self.key] if is_one_name else self.key.split(","):
            exact = [column for column in columns if column.name == part.strip()]
            found = exact or [column for column in columns if matches(column.name, [part])]
            if not (found := found or [each for each in columns if matches(each.name.lower(), part.lower())]):
                names = listing([column.name for column in columns], 20)
                raise InputError(f"It has no {what} {part!r}. Its columns are {names}.")
            chosen.update(found)
        return [column for column in columns if column in chosen]

    def ids_in(self, column: TableColumn) -> tuple[str, ...]:
        values = column.values.tolist() if column.rank else column.values
        for row, value in enumerate(values):
            if column.rank > 1 or isinstance(value, list) or is_missing(value):
                raise InputError(
                    f"{self.where(row).capitalize()} has {shown(value)} for its id. Give every row one id."
                )
        ids = tuple(id_text(value).strip() for value in values)
        # pandas writes whole numbers as 7.0 once their column has had a gap.
        return tuple(item[:-2] for item in ids) if all(re.fullmatch(r"\d+\.0", item) for item in ids) else ids


def usual_width(widths: Iterable[int]) -> int:
    """The length of the rows that hold most of the cells, or 0 if there are none."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width] * width, width), default=0)


def bad_cell(where: str, column: str | int, cell: str, reason: ValueError) -> str:
    return f"{where.capitalize()}, column {column!r}: {shown(cell)} {reason}."


def shown(cell: Any) -> str:
    """A cell for a message."""
    text = repr(cell)
    return text if len(text) <= 50 else text[:46] + "..." + text[-1]
