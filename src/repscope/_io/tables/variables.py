"""The columns of a table as variables: numbers where they are numbers, and text otherwise."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from repscope._base import InputError
from repscope._data import Labels
from repscope._data.controls import refuse_ids_as_variable
from repscope._data.features import matching_names
from repscope._data.foreign.tables import Column
from repscope._data.snapshot import reading
from repscope._io.tables.column import TextTable, read_texts
from repscope._io.tables.numbers import Numbers, is_gap, looks_numeric
from repscope._io.tables.table import shown


def variables_of(path: Path, key: str | None) -> dict[str, Labels]:
    """The columns that `key` names, or all. Empty if the table holds a matrix of features instead."""
    with reading(path):
        found = read_texts(path, key)
        columns = _chosen(found)
        unnamed = len(columns) > 1 and all(re.fullmatch(r"column\d+", column.name) for column in columns)
        if unnamed or any(column.rank > 1 for column in columns):
            return {}
        names = [column.name for column in columns]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"It has more than one column named {repeated[0]!r}. Rename all but one.")
        labels = {column.name: found.labels(column) for column in columns}
        variables = {name: replace(each, values=_typed(each, name, found)) for name, each in labels.items()}
        if found.table.key is None:
            for name, variable in variables.items():
                refuse_ids_as_variable(name, variable.values)
        return variables


def _chosen(found: TextTable) -> list[Column]:
    key, others = found.table.key, found.others()
    if key is None:
        return others
    if not re.search(r"[,*?]", key) or any(column.name == key for column in found.columns):
        return [found.pick()]
    names = matching_names([column.name for column in others], key)
    return [column for column in others if column.name in names]


def _typed(labels: Labels, name: str, found: TextTable) -> list[Any]:
    cells = [cell.strip() for cell in labels.values]
    filled = [cell for cell in cells if not is_gap(cell)]
    is_codes = any(re.fullmatch(r"0\d+", cell) for cell in filled)
    if is_codes or 2 * sum(map(looks_numeric, filled)) <= len(filled):
        return cells
    reader, values = Numbers(found.separator, filled), []
    for row, cell in enumerate(cells):
        try:
            values.append(reader.read(cell))
        except ValueError as error:
            where = found.table.where(row).capitalize()
            raise InputError(f"{where} has {shown(cell)} in the column {name!r}, which {error}.") from None
    return values
