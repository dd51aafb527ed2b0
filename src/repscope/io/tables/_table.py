"""The two forms of a table: cells of text, and columns with a type."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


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
class Column:
    """`values` is a vector of numbers, a matrix for a column of lists, or a list for anything else."""

    name: str
    values: Any
    problem: str | None = None  # why it cannot be used, which matters only if it is
    slot: int | None = None  # its place in the table's matrix

    @property
    def rank(self) -> int:
        """0 for text, 1 for numbers, 2 or more for lists."""
        return getattr(self.values, "ndim", 0)


@dataclass
class Table:
    columns: list[Column]
    lines: Sequence[int]
    key: str | None
    how: list[str]
    unit: str = "line"
    headed: bool = True
    matrix: np.ndarray | None = None  # all columns of numbers, so that using them takes no copy
    notes: list[str] = field(default_factory=list)

    def where(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]:,}"


def is_id(name: str) -> bool:
    return name.strip().lower() == "id"


def shown(cell: Any) -> str:
    """A cell for a message."""
    text = repr(cell)
    return text if len(text) <= 50 else text[:46] + "..." + text[-1]
