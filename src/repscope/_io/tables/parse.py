"""A sheet of text as typed columns, a row at a time, so that the text is never all in memory."""

import math
from array import array
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from repscope._base import InputError, counted
from repscope._compute import memory
from repscope._data.foreign.tables import TableColumn, is_id
from repscope._data.rows.ids import is_missing
from repscope._data.snapshot import MAPPABLE
from repscope._io.tables.layout import cells_at, find_layout
from repscope._io.tables.numbers import Numbers, looks_numeric, parse_list
from repscope._io.tables.table import Row, Sheet, TypedTable, bad_cell, shown

_TEXT_BYTES = 64  # the least that Python takes to keep a cell of text
_LEAST_ROW_BYTES = 32  # a row's line number and its checks outweigh a few numbers


def _data_rows(sheet: Sheet, first: int, span: int, header: Row | None) -> Iterator[Row]:
    """The rows from line `first`, each with at least `span` cells, without empty rows and footnotes."""
    empty = gap = 0
    footnotes: list[Row] = []
    names = header.cells[:span] if header else []
    has_names = span > 1 and not all(map(looks_numeric, names[:2]))
    unit = sheet.unit.capitalize()
    for row in sheet.rows():
        if row.line < first:
            continue
        extent = row.extent
        if not extent:
            gap += 1
            continue
        apart = bool(gap or footnotes) or row.cells[0].startswith("#")
        if apart and span > 1 and extent == 1 and not looks_numeric(row.cells[0]):
            footnotes += [] if row.cells[0].startswith("#") else [row]
            continue
        if footnotes:
            raise InputError(
                f"{unit} {footnotes[0].line:,} has only {shown(footnotes[0].cells[0])}, "
                "and more data follows. Keep one table per file or sheet."
            )
        if (count := max(extent, min(len(row.cells), span))) != span:
            raise InputError(
                f"{unit} {row.line:,} has {counted(count, 'cell')}, ending with "
                f"{shown(row.cells[extent - 1])}, but the table has {span:,} columns. If the file is not cut "
                "short, correct that row; a cell that holds the separator needs quotes."
            )
        if has_names and row.cells[:span] == names:
            raise InputError(f"{unit} {row.line:,} repeats the header, as when files are joined. Remove it.")
        empty, gap = empty + gap, 0
        yield row
    if empty:
        sheet.how.append(f"Empty rows passed over: {empty:,}.")
    if footnotes:
        sheet.how.append(f"Not data: the text from {sheet.unit} {footnotes[0].line:,} on.")


def as_table(found: Sheet | TypedTable, as_text: bool = False) -> TypedTable:
    """What any reader gave, as columns. With `as_text`, a sheet's cells stay exactly as they are written."""
    table = _parse(found, as_text) if isinstance(found, Sheet) else found
    if not len(table.lines):
        raise InputError("It has no rows of data. Save it again.")
    return table


def _parse(sheet: Sheet, as_text: bool) -> TypedTable:
    header, sample, kinds = find_layout(sheet, as_text)
    span = len(kinds)
    names = [cell.strip() for cell in header.cells] + [""] * span if header else [""] * span
    kinds = ["text" if as_text or is_id(name) else kind for name, kind in zip(names, kinds, strict=False)]
    columns = [TableColumn(names[place] if header else f"column{place + 1}", []) for place in range(span)]
    numeric = [place for place, kind in enumerate(kinds) if kind in ("number", "empty")]
    texts = [place for place, kind in enumerate(kinds) if kind == "text"]
    lists = [place for place, kind in enumerate(kinds) if kind == "list"]
    listed = sum(cells_at(sample, place)[0].count(" ") for place in lists)
    row_bytes = 8 * (len(numeric) + 2 * listed) + _TEXT_BYTES * (span - len(numeric))
    memory.require(sheet.length * max(row_bytes, _LEAST_ROW_BYTES), "Reading this table", MAPPABLE)
    reader = Numbers(sheet.separator, (cell for place in numeric for cell in cells_at(sample, place)))
    values, lines = array("d"), array("q")
    run = slice(numeric[0], numeric[-1] + 1) if numeric and numeric[-1] - numeric[0] < len(numeric) else None

    def read(convert: Callable[[str], Any], row: Row, place: int) -> Any:
        try:
            return convert(row.cells[place])
        except ValueError as reason:
            where, name = f"{sheet.unit} {row.line:,}", names[place] or place + 1
            columns[place].problem = columns[place].problem or bad_cell(where, name, row.cells[place], reason)
            return math.nan

    for row in _data_rows(sheet, sample[0].line, span, header):
        lines.append(row.line)
        numbers = reader.quick(row.cells[run] if run else [row.cells[place] for place in numeric])
        values.fromlist(numbers or [read(reader.read, row, place) for place in numeric])
        for place in texts:
            columns[place].values.append(row.cells[place] if as_text else row.cells[place].strip())
        for place in lists:
            earlier = columns[place].values
            earlier.append(
                read(partial(parse_list, length=np.size(earlier[0]) if earlier else None), row, place)
            )

    matrix = np.frombuffer(values, np.float64).reshape(len(lines), len(numeric))
    for slot, place in enumerate(numeric):
        columns[place].values, columns[place].slot = matrix[:, slot], slot
    for column in (columns[place] for place in lists):
        column.values = np.atleast_2d(column.values[0]) if column.problem else np.stack(column.values)
    if reader.mark == ",":
        sheet.how.append("Numbers have decimal commas.")

    def is_used(place: int) -> bool:
        """Margins are not, nor what follows the separator that some programs put at the end of each row."""
        if names[place] or columns[place].problem or any(cells_at(sample, place)):
            return True
        return not all(map(is_missing, columns[place].values))

    used = [columns[place] for place in range(span) if is_used(place)]
    return TypedTable(
        used, lines, sheet.key, sheet.how, sheet.unit, header is not None, matrix, separator=sheet.separator
    )
