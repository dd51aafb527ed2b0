"""The columns of a table as labels, exactly as they are written, or as variables."""

from collections import Counter
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from repscope._base import InputError, listing
from repscope._base.files import PathLike
from repscope._data import Labels
from repscope._data.foreign.tables import TableColumn, is_id, names_of_labels, split_columns, without_names
from repscope._data.rows.ids import Category, id_text, is_missing, unboxed
from repscope._data.rows.names import RowNames, may_number
from repscope._data.snapshot import reading
from repscope._io.identify import identify, source_of
from repscope._io.paths import split_key
from repscope._io.tables.layout import MADE_UP_NAME
from repscope._io.tables.numbers import Numbers, has_codes, kind_of
from repscope._io.tables.parse import as_table
from repscope._io.tables.table import TypedTable, bad_cell


class TextTable:
    """A table whose cells are kept as they are written. `columns` are without an unnamed index."""

    def __init__(self, table: TypedTable) -> None:
        self.table = table
        # Only these first columns can number or name the rows, so the others need no type.
        count = len(list(takewhile(lambda column: may_number(column.name), table.columns))) + 1
        typed = [replace(self.typed(column), problem=None) for column in table.columns[:count]]
        written = dict(zip(typed + table.columns[count:], table.columns, strict=True))
        index, id_column, rest = split_columns(list(written), picked=table.key is not None)
        self.id_column = written[id_column] if id_column else None
        self.columns = [written[column] for column in written if column.name or column not in index]
        self._beside_ids = {written[column] for column in rest}

    def typed(self, column: TableColumn) -> TableColumn:
        """Numbers where the cells are numbers, and text otherwise."""
        if column.rank > 1 or is_id(column.name) or any(isinstance(v, Category) for v in column.values):
            return column
        cells = [cell.strip() for cell in _texts(column)]
        if has_codes(cells) or kind_of(cells) != "number":
            return TableColumn(column.name, cells)
        reader, values = Numbers(self.table.separator, cells), []
        for row, cell in enumerate(cells):
            try:
                values.append(reader.read(cell))
            except ValueError as reason:
                return TableColumn(
                    column.name, cells, bad_cell(self.table.where(row), column.name, cell, reason)
                )
        return TableColumn(column.name, np.array(values))

    def chosen(self) -> list[TableColumn]:
        """The columns that the key names, or all; without ids and row numbers, if that leaves any."""
        picked = self.table.picked(self.columns)
        chosen = [column for column in picked if column in self._beside_ids] or picked
        if self.table.key is None:
            chosen = without_names(chosen)
        name, count = Counter(column.name for column in chosen).most_common(1)[0]
        if count > 1:
            raise InputError(f"It has {count} columns named {name!r}. Rename all but one.")
        return chosen

    def pick(self) -> TableColumn:
        """The column that the key names, or the only one beside the ids."""
        *others, last = self.chosen()
        if others:
            names = listing([column.name for column in self.columns], 20)
            raise InputError(f"It has the columns {names}. Pick one, as in FILE:{last.name}")
        return last

    def labels(self, chosen: TableColumn) -> Labels:
        if chosen.rank > 1:
            raise InputError(f"The column {chosen.name!r} holds lists, but must hold one value per row.")
        names = self.names([chosen])
        return Labels(_texts(chosen), names.values if names and self.id_column else None, names)

    def names(self, used: list[TableColumn]) -> RowNames | None:
        """What names the rows, beside the columns in use."""
        ids = RowNames(self.table.ids_in(self.id_column)) if self.id_column else None
        others = [column for column in self.table.columns if column is not self.id_column]
        return names_of_labels(ids, others, used, picked=self.table.key is not None or len(used) == 1)


def read_texts(path: Path, key: str | None) -> TextTable:
    form = identify(path)
    with reading(path, form.name):
        if not form.table:
            raise InputError(f"It is {form.name}, but must be a table, such as a .csv file.")
        return TextTable(as_table(form.read(source_of(path, form), key), as_text=True))


def read_column(path: PathLike, column: str | None) -> Labels:
    """The cells of one column, with the table's ids if it has any. An empty cell gives "".

    With no name, the table must have just one column beside its ids.
    """
    file, sheet = split_key(path)
    return column_of(file, ":".join(filter(None, [sheet, column])) or None)


def column_of(path: Path, key: str | None, ids_first: bool = False) -> Labels:
    found = read_texts(path, key)
    with reading(path):
        return found.labels(found.id_column if ids_first and found.id_column else found.pick())


def variables_of(path: Path, key: str | None) -> dict[str, Labels]:
    """The columns that `key` names, or all. Empty if the table holds a matrix of features instead."""
    found = read_texts(path, key)
    with reading(path):
        columns = found.chosen()
        unnamed = len(columns) > 1 and all(MADE_UP_NAME.fullmatch(column.name) for column in columns)
        if unnamed or any(column.rank > 1 for column in columns):
            return {}
        names, typed = found.names(columns), list(map(found.typed, columns))
        if problems := [column.problem for column in typed if column.problem]:
            raise InputError(problems[0])
    return {column.name: Labels(unboxed(column.values), row_names=names) for column in typed}


def _texts(column: TableColumn) -> list[str]:
    return [v if isinstance(v, str) else "" if is_missing(v) else id_text(v) for v in unboxed(column.values)]
