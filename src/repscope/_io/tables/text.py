""".csv, .tsv and .txt: the encoding, the separator and the quoting."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import AnyStr

from repscope._base import InputError
from repscope._data.snapshot import Snapshot
from repscope._io.identify import split_name
from repscope._io.tables.limits import refuse_wide_line, within_limits
from repscope._io.tables.numbers import looks_like_list, looks_numeric
from repscope._io.tables.table import Row, Sheet, usual_width

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_HEAD_BYTES = 2**25  # which decide the encoding of a larger file
_SAMPLE, _SAMPLE_ROWS = 2**21, 60
_BARE_QUOTE = r'(?:(?:"(?:[^"]|"")*+"|[^"\t\r\n]*+)(?:[\t\r\n]|\Z))*+(?:"(?:[^"]|"")*+)?'


def read_text(source: Snapshot, key: str | None) -> Sheet:
    coding = encoding(source)
    head = first_lines(_table_lines(source, coding))
    text = "".join(head)
    if "\0" in text:
        raise InputError("It holds binary data, not text. Give it the ending of its real format.")
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None
    separator = declared[1] if declared else _separator(head, key, split_name(source.path)[1])
    quoted = separator != "\t" or _quotes_are_markup(head)
    padded = separator != "\t" and f'{separator} "' in text and f'{separator}"' not in text
    skipped = 1 if declared else 0

    def rows() -> Iterator[Row]:
        body = islice(_table_lines(source, coding), skipped, None)
        return split(body, separator, quoted, padded, first=1 + skipped)

    how = [f"Encoding {coding}; cells separated by {_SEPARATORS.get(separator, 'line')}."]
    return Sheet(rows, source.size * len(head) // max(1, len(text.encode(coding))), key, how, separator)


def encoding(source: Snapshot) -> str:
    from charset_normalizer import from_bytes

    with source.open() as file:
        head = file.read(_HEAD_BYTES)
    if len(head) < source.size:  # cut between two characters, whatever their encoding
        head = head[: next((end for end in range(len(head), 0, -4) if head[end - 1] < 0x80), None)]
    shown = json.detect_encoding(head)  # by a byte-order mark or by zero bytes; UTF-8 if there is neither
    possible = ["utf_8", "cp1252"] if shown == "utf-8" else [shown.removesuffix("-sig")]
    # Above this threshold lie the zero bytes of UTF-16, and below it any symbols that a table may hold.
    found = from_bytes(head, cp_isolation=possible, threshold=2.0)
    if not found:
        raise InputError("It is cut short, is not text, or mixes encodings. Save it again as UTF-8.")
    # Not `best()`, which takes some valid UTF-8 for cp1252.
    match = min(found, key=lambda match: match.encoding != "utf_8")
    return match.encoding.replace("_", "-")


def lines(source: Snapshot) -> Iterator[str]:
    return lines_in(source, encoding(source))


def lines_in(source: Snapshot, coding: str) -> Iterator[str]:
    with source.open() as file, io.TextIOWrapper(file, coding, newline="") as text:
        try:
            for line in within_limits(text):
                # Joined files repeat the byte-order mark, and DOS tools end a file with Ctrl-Z.
                yield line.lstrip("\ufeff").rstrip("\x1a")
        except UnicodeError as error:
            raise InputError(
                f"It is cut short, is not text, or mixes encodings: it cannot be read as {coding} ({error}). "
                "Save it again as UTF-8."
            ) from None


def first_lines(text: Iterable[AnyStr]) -> list[AnyStr]:
    """Enough lines to show how a file is laid out."""
    head, size = [], 0
    for line in text:
        head.append(line)
        size += len(line)
        if size > _SAMPLE and len(head) > 5:
            break
    return head


def _table_lines(source: Snapshot, coding: str) -> Iterator[str]:
    for number, line in enumerate(lines_in(source, coding), 1):
        refuse_wide_line(line, number)
        yield line


def split(text: Iterable[str], separator: str, quoted: bool, padded: bool, first: int = 1) -> Iterator[Row]:
    """Each row's cells, and the line that it starts on. With no separator, a line is one cell."""
    source, number = iter(text), first - 1
    for line in source:
        number = start = number + 1
        if not quoted or '"' not in line or (not separator and not line.startswith('"')):
            line = line.rstrip("\r\n")
            yield Row(start, line.split(separator.strip(" ") or None) if separator else [line])
            continue
        if separator == " ":
            line = line.strip()
        cells, more = _quoted_row(line, source, separator or "\0", padded or separator == " ", start)
        if more:
            _refuse_merged_rows(line, cells, separator, start, more)
        number += more
        yield Row(start, cells)


def _refuse_merged_rows(line: str, cells: list[str], separator: str, start: int, more: int) -> None:
    """A name that starts with a quote and a later one that ends with one make a valid cell of many rows."""
    own = line.strip().split(separator.strip(" ") or None) if separator else []
    numbers = len(cells) - 1
    if len(own) == len(cells) > 1 and all(map(_is_plain, own[-numbers:] + cells[-numbers:])):
        raise InputError(
            f"Line {start:,} opens a quote that line {start + more:,} closes, but each looks like a row. "
            'Put a name that holds a quote in quotes and double those inside it (""), or save with tabs.'
        )


def _is_plain(cell: str) -> bool:
    return looks_numeric(cell) and "\n" not in cell


def _quoted_row(
    line: str, rest: Iterator[str], separator: str, padded: bool, at: int
) -> tuple[list[str], int]:
    reader = csv.reader(chain([line], rest), delimiter=separator, strict=True, skipinitialspace=padded)
    # The limit is global, and a column of lists passes its default. It is put back at once.
    limit = csv.field_size_limit(2**27)
    try:
        return next(reader), reader.line_num - 1
    except csv.Error as error:
        if separator == "\0" and reader.line_num == 1:
            return [line.rstrip("\r\n")], 0
        raise InputError(
            f"Line {at:,} has a quote that is not closed where its cell ends ({error}). Put the whole cell "
            'in quotes and double those inside it (""), or save the table with tabs.'
        ) from None
    finally:
        csv.field_size_limit(limit)


def _quotes_are_markup(head: list[str]) -> bool:
    """Between tabs, quotes are often just part of the text. They are markup only if all are used as such."""
    if not re.fullmatch(_BARE_QUOTE, "".join(head)):
        return False
    unclosed = any(line.count('"') % 2 for line in head)
    return not unclosed or len({line.count("\t") for line in head if line.strip()}) > 1


def _separator(head: list[str], key: str | None, suffix: str) -> str:
    """The one that gives rows of one length, made of numbers, under a header with the column asked for."""
    filled = [line for line in head if line.strip()]
    sample, best, best_score, best_numeric = filled[:_SAMPLE_ROWS], "", 0.0, 0.0
    for separator in _SEPARATORS:
        if separator == " " and best == "\t" and _only_tabs(sample):
            break  # splitting at any run of white space would close up the empty cells
        rows = _first_rows(filled, separator)
        width = usual_width(len(row) for row in rows if len(row) > 1)
        if not width:
            continue
        cells = [cell.strip(' "') for row in rows if len(row) == width for cell in row[:20]]
        numeric = sum(_is_number(cell) or looks_like_list(cell) for cell in cells) / len(cells)
        even = sum(len(row) == width for row in rows) / len(rows)
        named = any(key == cell.strip() for row in rows[:20] if len(row) > 1 for cell in row)
        # R's write.table puts no name above its row numbers.
        named |= rows[0] == [key] and all(re.match(rf'"\d+"[{separator}]', line) for line in sample[1:])
        # Spaces are inside many cells, so they separate only where nothing else gives numbers.
        least = max(0.95, best_numeric + 0.1) if best else 0 if named and suffix == ".txt" else 0.4
        if separator == " " and numeric < least:
            continue
        score = even + numeric + 2 * named
        if score > best_score + 0.02 and (named or even >= 0.5 or numeric >= 0.5):
            best, best_score, best_numeric = separator, score, numeric
            if any("\n" in cell and looks_like_list(cell) for cell in cells):
                break  # NumPy wraps a long list into lines, which look like rows with spaces between
    if best_score < 2 and sample and sample[0].strip().strip('"') == key:
        return ""
    return best


def _first_rows(head: list[str], separator: str) -> list[list[str]]:
    """A quoted cell may take many lines, so the head may end inside one."""
    rows: list[Row] = []
    quoted = separator != "\t" or _quotes_are_markup(head)
    try:
        rows.extend(islice(split(head, separator, quoted, True), _SAMPLE_ROWS))
    except InputError:
        if not any(looks_like_list(cell) for row in rows for cell in row.cells):
            rows = list(split(head[:_SAMPLE_ROWS], separator, False, False))
    return [row.cells for row in rows]


def _is_number(cell: str) -> bool:
    """Stricter than `looks_numeric`, which would pass a whole row such as "1, 2, 3"."""
    return looks_numeric(cell) and not re.search(r",.*,|,$| (?!\d{3}\b)", cell)


def _only_tabs(sample: list[str]) -> bool:
    """Whether all lines have as many tabs, and none has a space between two numbers."""
    even = len({line.count("\t") for line in sample}) == 1
    return even and not any(re.search(r"\d +[-+.\d]", line) for line in sample)
