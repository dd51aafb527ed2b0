"""Which columns of a table are its features."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from repscope._base import InputError, listing
from repscope._data.foreign.tables import TableColumn, features_among, names_among, split_columns
from repscope._data.rows.ids import is_missing
from repscope._data.rows.names import RowNames
from repscope._io.contents import Contents, Entry
from repscope._io.tables.parse import as_table
from repscope._io.tables.square import as_square, with_gaps_marked
from repscope._io.tables.suspects import refuse_axis_row, refuse_numbered_header, refuse_summary_row
from repscope._io.tables.table import Sheet, TypedTable, shown


def read_layers(found: Sheet | TypedTable, rdm: bool) -> Contents:
    if rdm and isinstance(found, Sheet):
        found = with_gaps_marked(found)
    table = as_table(found)
    index, id_column, columns = split_columns(table.columns, picked=table.key is not None)
    if index:
        table.how.append("The first column numbers the rows, and is no feature.")
    ids: Sequence[str] | None = table.words if id_column is None else table.ids_in(id_column)
    source = f"the column {id_column.name!r}" if id_column and id_column.name else "the first column"
    if table.key is None:
        columns = [column for column in columns if not column.is_index]
    columns = table.picked(columns, "column of features")
    contents = Contents(how=table.how)
    lists = [column for column in columns if column.rank > 1]
    if lists and len(lists) < len(columns):
        table.how.append(f"Beside the lists, not used: {listing([c.name for c in columns if c.rank < 2])}.")
    if table.key is None and lists:
        contents.skipped = {each.name: "lists of unequal lengths" for each in _unpadded_tokens(lists)}
        lists = [column for column in lists if column.name not in contents.skipped]
    elif table.key is None and not rdm:
        columns, notes = features_among(columns, "Pick the features with FILE:COLUMNS, or all with FILE:*")
        contents.notes += notes
    for column in lists or columns:
        _refuse_unusable(column, table, columns)
    if not columns:
        raise InputError("It has no column of numbers. Give a table with one column per feature.")
    if lists:
        for column in lists:
            contents.add(column.name if table.headed else "layer0", column.values)
    else:
        by_name = {column.name: column for column in columns}
        if not rdm and ids is not None and sorted(ids) == sorted(by_name):  # so that an RDM shows as one
            columns = [by_name[item] for item in ids]
        matrix = _matrix(columns, table)
        layer_names = None
        if rdm:
            source = source if ids is not None else "the names of the columns"
            matrix, ids = as_square(matrix, [column.name for column in columns], index, ids, table)
            if len(matrix) != matrix.shape[1]:  # the labels of condensed RDMs name pairs, or whole RDMs
                layer_names, ids = ids if len(matrix) < matrix.shape[1] else None, None
        else:
            refuse_summary_row(matrix, ids, table)
            refuse_axis_row(matrix, table)
            refuse_numbered_header(matrix, table)
        header = tuple(column.name for column in columns) if table.headed else ()
        contents.entries["layer0"] = replace(Entry.of(matrix), layer_names=layer_names, header=header)
    if ids is not None:
        contents.row_names = RowNames(tuple(ids), source)
    elif not rdm or len(table.lines) == len(columns):  # the rows of a condensed RDM are pairs
        used = set(lists or columns)
        contents.row_names = names_among([column for column in table.columns if column not in used])
    contents.layers = list(contents.entries)
    return contents


def _unpadded_tokens(lists: list[TableColumn]) -> list[TableColumn]:
    """Beside lists of one length, those of whole numbers that have several."""
    broken = [column for column in lists if column.problem]
    return [each for each in broken if len(broken) < len(lists) and np.all(each.values % 1 == 0)]


def _refuse_unusable(column: TableColumn, table: TypedTable, columns: list[TableColumn]) -> None:
    if column.problem:
        raise InputError(column.problem)
    if column.rank:
        return
    found = f"The column {column.name!r} holds text ({table.where(0)} has {shown(column.values[0])})"
    if column is table.columns[0] and len(columns) > 1:
        seen: dict[str, int] = {}
        for row, value in enumerate(column.values):
            if is_missing(value) or seen.setdefault(str(value), row) != row:
                fault = "has none" if is_missing(value) else f"repeats {shown(value)}"
                found += f", but not ids: {table.where(row)} {fault}"
                break
    usable = [column.name for column in columns if column.rank]
    if not usable:
        raise InputError(
            f"{found}, and no column holds numbers. Features are made from text or files by: repscope extract"
        )
    stem = re.sub(r"\d+$", "", usable[0])
    pattern = f"{stem}*" if stem and all(name.startswith(stem) for name in usable) else ",".join(usable[:3])
    raise InputError(
        f"{found}. Remove it, name it 'id' if it identifies the rows, or pick the features with "
        f"FILE:COLUMNS, such as FILE:{pattern}"
    )


def _matrix(columns: list[TableColumn], table: TypedTable) -> np.ndarray:
    slots: list[Any] = [column.slot for column in columns]
    if table.matrix is not None and slots == list(range(slots[0], slots[0] + len(slots))):
        return table.matrix[:, slots[0] : slots[-1] + 1]
    return np.stack([column.values for column in columns], axis=1)
