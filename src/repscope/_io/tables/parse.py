"""A sheet of text as typed columns, a row at a time, so that the text is never all in memory."""

import math
from array import array
from collections.abc import Iterator

import numpy as np

from repscope._base import InputError
from repscope._compute import memory
from repscope._data.foreign.tables import Column, is_id
from repscope._data.snapshot import MAPPABLE
from repscope._io.tables.layout import find_layout
from repscope._io.tables.numbers import Numbers, looks_numeric, parse_list
from repscope._io.tables.table import Row, Sheet, Table, shown

_TEXT_BYTES = 64  # the least that Python takes to keep a cell of text
_LEAST_ROW_BYTES = 32  # a row's line number and its checks outweigh a few numbers


def data_rows(sheet: Sheet, first: int, span: int, header: Row | None, how: list[str]) -> Iterator[Row]:
    """The rows from line `first`, each with at least `span` cells, without empty rows and footnotes."""
    empty = gap = 0
    footnotes: list[Row] = []
    names = (
        header.cells[:span] if header and span > 1 and not all(map(looks_numeric, header.cells[:2])) else None
    )
    for row in sheet.rows():
        if row.line < first:
            continue
        extent, place = row.extent, f"{sheet.unit.capitalize()} {row.line:,}"
        if not extent:
            gap += 1
            continue
        apart = bool(gap or footnotes) or row.cells[0].startswith("#")
        if apart and span > 1 and extent == 1 and not looks_numeric(row.cells[0]):
            footnotes += [] if row.cells[0].startswith("#") else [row]
            continue
        if footnotes:
            raise InputError(
                f"{sheet.unit.capitalize()} {footnotes[0].line:,} has only {shown(footnotes[0].cells[0])}, "
                "and more data follows. Keep one table per file or sheet."
            )
        if (count := max(extent, min(len(row.cells), span))) != span:
            raise InputError(
                f"{place} has {count:,} cell{'s' * (count > 1)}, ending with "
                f"{shown(row.cells[extent - 1])}, but the table has {span:,} columns. If the file is not cut "
                "short, correct that row; a cell that holds the separator needs quotes."
            )
        if row.cells[:span] == names:
            raise InputError(f"{place} repeats the header, as when files are joined. Remove it.")
        empty, gap = empty + gap, 0
        yield row
    if empty:
        how.append(f"Empty rows passed over: {empty:,}.")
    if footnotes:
        how.append(f"Not data: the text from {sheet.unit} {footnotes[0].line:,} on.")


def parse(sheet: Sheet) -> Table:
    layout = find_layout(sheet)
    header, span, how = layout.header, len(layout.kinds), list(sheet.how)
    how.append(f"The header is {sheet.unit} {header.line:,}." if header else "There is no header.")
    how += [f"Title rows passed over: {layout.titles}."] * bool(layout.titles)
    names = [cell.strip() for cell in header.cells] + [""] * span if header else [""] * span
    kinds = ["text" if is_id(name) else kind for name, kind in zip(names, layout.kinds, strict=False)]
    columns = [Column(name, []) for name in names[:span]]
    numeric = [place for place, kind in enumerate(kinds) if kind in ("number", "empty")]
    others = [(place, kind) for place, kind in enumerate(kinds) if kind in ("text", "list")]
    listed = sum(
        layout.body[0].cells[p].count(" ")
        for p, kind in others
        if kind == "list" and p < layout.body[0].extent
    )
    row_bytes = 8 * (len(numeric) + 2 * listed) + _TEXT_BYTES * len(others)
    memory.require(sheet.length * max(row_bytes, _LEAST_ROW_BYTES), "Reading this table", MAPPABLE)
    sample = (row.cells[place] for row in layout.body for place in numeric if place < len(row.cells))
    reader, values, lines = Numbers(sheet.separator, sample), array("d"), array("q")
    written: set[int] = set()
    run = slice(numeric[0], numeric[-1] + 1) if numeric and numeric[-1] - numeric[0] < len(numeric) else None

    def complain(row: Row, place: int, reason: object) -> None:
        column = repr(names[place]) if names[place] else place + 1
        columns[place].problem = columns[place].problem or (
            f"{sheet.unit.capitalize()} {row.line:,}, column {column}: {shown(row.cells[place])} {reason}."
        )

    for row in data_rows(sheet, layout.body[0].line, span, header, how):
        lines.append(row.line)
        numbers = reader.quick(row.cells[run] if run else [row.cells[place] for place in numeric])
        if numbers is None:
            numbers = [math.nan] * len(numeric)
            for slot, place in enumerate(numeric):
                try:
                    numbers[slot] = reader.read(row.cells[place])
                except ValueError as reason:
                    complain(row, place, reason)
                    written.add(place)
        values.fromlist(numbers)
        for place, kind in others:
            cells = columns[place].values
            try:
                cells.append(parse_list(row.cells[place]) if kind == "list" else row.cells[place].strip())
                if kind == "list" and len(cells[-1]) != len(cells[0]):
                    raise ValueError(
                        f"has {len(cells[-1]):,} values, not {len(cells[0]):,}. Give all one length"
                    )
            except ValueError as reason:
                complain(row, place, reason)

    matrix = np.frombuffer(values, np.float64).reshape(len(lines), len(numeric))
    for slot, place in enumerate(numeric):
        columns[place].values, columns[place].slot = matrix[:, slot], slot
    for place, kind in others:
        if kind == "list":
            column = columns[place]
            column.values = np.empty((len(lines), 0)) if column.problem else np.stack(column.values)
    # Margins, and the separator that some programs put at the end of each row.
    blank = {p for p in numeric if kinds[p] == "empty" and not names[p] and p not in written}
    blank = {p for p in blank if np.isnan(columns[p].values).all() and _is_blank(layout.body, p)}
    if header is None:
        for place, column in enumerate(columns):
            column.name = f"column{place + 1}"
    how += ["Numbers have decimal commas."] * (reader.mark == ",")
    kept = [column for place, column in enumerate(columns) if place not in blank]
    return Table(kept, lines, sheet.key, how, sheet.unit, header is not None, matrix)


def _is_blank(rows: list[Row], place: int) -> bool:
    return not any(cell.strip() for row in rows for cell in row.cells[place : place + 1])
