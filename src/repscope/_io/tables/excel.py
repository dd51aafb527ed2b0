""".xlsx: one sheet, as cells of text."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import Any

from repscope._base import InputError, listing
from repscope._compute import memory
from repscope._data.snapshot import MAPPABLE, Snapshot
from repscope._io.paths import optional
from repscope._io.tables.table import Row, Sheet

MAX_ROWS, MAX_COLUMNS = 2**20, 2**14  # Excel's own
_ROW = re.compile(rb"<(?:\w+:)?row[\s>/]")
_VALUE = re.compile(rb"</(?:\w+:)?(?:v|is)>")
_CELL = re.compile(rb"<(?:\w+:)?c[\s>/]")


def read_excel(source: Snapshot, key: str | None) -> Sheet:
    """The key is SHEET, SHEET:COLUMN or COLUMN. A sheet's name cannot hold a colon."""
    lengths = _count_rows(source)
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
        length = lengths.get(getattr(sheets[name], "_worksheet_path", ""), 0)
    return Sheet(partial(_rows, source, name, width), length, key, [f"Sheet {name!r}."], unit="row")


def _count_rows(source: Snapshot) -> dict[str, int]:
    """About how many rows each part has. openpyxl holds a whole row before anything can be checked."""
    lengths = {}
    with source.open() as file, zipfile.ZipFile(file) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        memory.require(4 * sum(part.file_size for part in parts), "Unpacking this workbook", MAPPABLE)
        for part in parts:
            rows = cells = values = 0
            with archive.open(part) as stream:
                while "worksheets/" in part.filename and (chunk := stream.read(2**16)):
                    marks = len(_ROW.findall(chunk))
                    rows += marks
                    values += len(_VALUE.findall(chunk))
                    cells = 0 if marks else cells + len(_CELL.findall(chunk))
                    _refuse_beyond_excel(rows, cells)
            lengths[part.filename] = min(rows, values)  # formatting alone can make a million rows
    return lengths


def _refuse_beyond_excel(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        found = f"{MAX_ROWS:,} rows" if rows > MAX_ROWS else f"{MAX_COLUMNS:,} columns"
        raise InputError(f"A sheet goes beyond Excel's limit of {found}. Save the table again, or as .npy.")


@contextmanager
def _workbook(source: Snapshot) -> Iterator[Any]:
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


def _rows(source: Snapshot, name: str, width: int) -> Iterator[Row]:
    with _workbook(source) as book:
        yield from _cells(book[name], width)


def _cells(sheet: Any, width: int) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers record a wrong size, and rows beyond it would be lost
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        _refuse_beyond_excel(number, len(values))
        cells = ["" if value is None else str(value) for value in values]
        yield Row(number, cells + [""] * (width - len(cells)) if cells else [])
