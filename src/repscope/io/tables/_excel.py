""".xlsx: one sheet, as cells of text."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import Any

from repscope._errors import InputError, listing
from repscope.io._source import Source, optional
from repscope.io.tables._table import Row, Sheet


def read_excel(source: Source, key: str | None) -> Sheet:
    """The key is SHEET, SHEET:COLUMN or COLUMN. A sheet's name cannot hold a colon."""
    with _workbook(source) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        name, _, rest = (key or "").partition(":")
        if name in sheets:
            key = rest or None
        else:
            used = [title for title, sheet in sheets.items() if _is_in_use(sheet)] or list(sheets)[:1]
            # A cover page, with a few lines of text, is no rival to a table.
            used = [title for title in used if len(used) > 1 and not _is_cover(sheets[title])] or used
            if len(used) > 1:
                raise InputError(
                    f"It has the sheets {listing(used)}. Pick one, as in {source.path}:{used[0]}"
                    f"{':' + key if key else ''}"
                )
            (name,) = used
        width = max((row.extent for row in islice(_cells(sheets[name], 0), 300)), default=0)
    return Sheet(partial(_rows, source, name, width), 0, key, [f"Sheet {name!r}."], unit="row")


@contextmanager
def _workbook(source: Source) -> Iterator[Any]:
    with source.open() as file:
        openpyxl = optional("openpyxl", "tables")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no values
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            yield book


def _is_in_use(sheet: Any) -> bool:
    return sheet.sheet_state == "visible" and any(row.extent for row in _cells(sheet, 0))


def _is_cover(sheet: Any) -> bool:
    rows = [row for row in islice(_cells(sheet, 0), 100) if row.extent]
    prose = len(rows) < 20 and all(row.filled == 1 and " " in "".join(row.cells) for row in rows)
    return (len(rows) < 4 and all(row.filled < 4 for row in rows)) or prose


def _rows(source: Source, name: str, width: int) -> Iterator[Row]:
    with _workbook(source) as book:
        yield from _cells(book[name], width)


def _cells(sheet: Any, width: int) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers record a wrong size, and rows beyond it would be lost
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if value is None else str(value) for value in values]
        yield Row(number, cells + [""] * (width - len(cells)))
