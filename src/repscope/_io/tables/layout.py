"""Where in a sheet the table starts, and whether it has a header."""

import re
from collections import Counter
from statistics import median_high

from repscope._base import InputError
from repscope._data.foreign.tables import is_id
from repscope._io.tables.numbers import (
    CellKind,
    has_codes,
    is_gap,
    is_integer,
    kind_of,
    looks_like_list,
    looks_numeric,
)
from repscope._io.tables.table import Row, Sheet, shown, usual_width

MADE_UP_NAME = re.compile(r"column\d+")  # of a column that has no header
_MAX_TITLES = 50
_USUAL_NAMES = re.compile(
    r"(?i)|x|y|ids?|(label|group|class|target|name|text|caption|block|run|session|subject|speaker)(e?s)?|category"
)


def find_layout(sheet: Sheet, as_text: bool) -> tuple[Row | None, list[Row], list[CellKind]]:
    """The header, the first rows of data, and the type of each column.

    In a table that is read `as_text`, a first row of 0, 1, 2 is labels, and a key shows that it has a header.
    """
    sample = _sample(sheet)
    key = sheet.key if as_text and not MADE_UP_NAME.fullmatch(sheet.key or "") else None
    usual = _UsualRows(sample, as_text, key)
    header, start = usual.find_header()
    if header is None and key:
        header = usual.aligned(sample[start])
    titles, body = sample[:start], sample[start + 1 if header else start :]
    if not body:
        raise InputError(f"It has no rows of data under the header {shown(sample[-1].cells)}. Save it again.")
    regular = [row for row in body if len(row.cells) == usual.width] or body
    span = max(row.extent for row in [*regular, header or regular[0]])
    if sheet.separator == "," and span == 2 and not as_text:
        _refuse_split_decimals(regular, header, titles)
    sheet.how.append(f"The header is {sheet.unit} {header.line:,}." if header else "There is no header.")
    if titles:
        sheet.how.append(f"Title rows passed over: {len(titles)}.")
    return header, body, _kinds(regular, span)


def _sample(sheet: Sheet) -> list[Row]:
    """The first rows that are not empty: fewer, the wider they are."""
    sample: list[Row] = []
    cells = 0
    for row in sheet.rows():
        if row.extent:
            sample.append(row)
            cells += len(row.cells)
        if len(sample) >= 200 or (cells > 20_000 and len(row.cells) * 8 <= cells):
            break
    if not sample:
        raise InputError("It has no rows, only empty lines or cells. Save it again.")
    return sample


def cells_at(rows: list[Row], place: int) -> list[str]:
    return [row.cells[place].strip() for row in rows if place < len(row.cells)]


def _kinds(rows: list[Row], span: int) -> list[CellKind]:
    kinds = [kind_of(cells_at(rows, place)) for place in range(span)]
    first = [cell for cell in cells_at(rows, 0) if not is_gap(cell)]
    if has_codes(first) and all(map(is_integer, first)):
        kinds[0] = "text"
    return kinds


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("# ", "% ", "//")) or row.cells[0] in ("#", "%")


class _UsualRows:
    """What the rows of data look like, against which the first rows are judged."""

    def __init__(self, sample: list[Row], as_text: bool, key: str | None) -> None:
        self.sample, self.as_text, self.key = sample, as_text, key
        self.width = usual_width(len(row.cells) for row in sample)
        self.regular = [row for row in sample if len(row.cells) == self.width]
        self.rows = self.regular[len(self.regular) // 2 :]
        self.span = max(row.extent for row in self.rows)
        self.full = median_high(row.filled for row in self.rows)
        self.kinds = _kinds(self.rows, self.span)
        self.valued = [place for place, kind in enumerate(self.kinds) if kind in ("number", "list")]
        self.first = next((place for place, kind in enumerate(self.kinds) if kind != "empty"), 0)

    def find_header(self) -> tuple[Row | None, int]:
        """The header, if there is one, and the number of titles above the table."""
        top = self.sample[:_MAX_TITLES]
        for place, row in enumerate(map(self.aligned, top)):
            if self._names_key(row, top[:place]):
                return row, place
        for place, row in enumerate(top):
            header, is_partial = self._as_header(row, numbered=True), self._is_partial(row)
            headers_below = (self._as_header(other) for other in top[place + 1 :])
            may_be_title = is_partial or (row.filled == 1 and not self.as_text)
            if header and not (may_be_title and next(headers_below, None)):
                return header, place
            has_values = any(_is_value(cell) or (cell and is_gap(cell)) for cell in self._values(row))
            is_data = has_values or not (is_partial or header)
            # Without a header below it, a short row of numbers is damaged data and no title.
            if is_data and not _is_comment(row) and not (is_partial and any(headers_below)):
                break
        return None, place

    def _is_partial(self, row: Row) -> bool:
        if self.as_text:  # where empty cells are common
            return row.filled < self.full and row.extent < max(2, self.width)
        return row.extent != self.span or row.filled < self.full - 1

    def _values(self, row: Row) -> list[str]:
        return [row.cells[place].strip() for place in self.valued if place < len(row.cells)]

    def _names_key(self, row: Row, above: list[Row]) -> bool:
        """Below a full row, the key is a value that happens to equal it."""
        if self.key is None or self.key.strip().lower() not in (cell.strip().lower() for cell in row.cells):
            return False
        return row.filled >= min(2, self.full - 1) and all(o.filled < max(2, row.filled) for o in above)

    def aligned(self, row: Row) -> Row:
        """The row as it would stand above the columns, if it were their names."""
        cells = list(row.cells)
        if cells[0] in ("#", "%") and len(cells) == self.width + 1:
            cells = cells[1:]
        elif _is_comment(row) and len(cells[0]) > 2:  # as np.savetxt writes its header
            cells[0] = cells[0][2:]
        names_differ = len(set(cells_at(self.regular, 0))) == len(self.regular) > 1
        if len(cells) == self.width - 1 and names_differ and self._has_row_names():
            cells.insert(0, "")  # R leaves out the corner above its row names
        return Row(row.line, cells)

    def _as_header(self, row: Row, numbered: bool = False) -> Row | None:
        """The row as names of the columns, if that is what it is."""
        header = self.aligned(row)
        if len(header.cells) < self.span:
            return None
        if self.as_text:
            return header if not self._is_partial(row) and self._names_labels(header) else None
        return header if self._names_numbers(header, numbered) else None

    def _names_labels(self, row: Row) -> bool:
        """A wrong answer here changes the number of labels by one, which is then refused."""
        if any(map(is_id, row.cells)):
            return True
        rest = [other for other in self.sample if other.line > row.line]
        for place, cell in enumerate(map(str.strip, row.cells[: row.extent])):
            below = Counter(cells_at(rest, place))
            if below and cell not in below:
                alike = min(below.values()) > 1 or all(map(looks_numeric, below))
                if _USUAL_NAMES.fullmatch(cell) or (alike and not looks_numeric(cell)):
                    return True
        return False

    def _names_numbers(self, row: Row, numbered: bool) -> bool:
        corner = not row.cells[self.first].strip()
        if not (2 * row.filled > self.full or (corner and row.extent == self.span)):
            return False
        values = self._values(row)
        numbers = [cell for cell in values if _is_value(cell)]
        words = [cell for cell in values if not _is_value(cell) and not is_gap(cell)]
        if len(words) > len(numbers) or not self.valued or any(map(is_id, row.cells)):
            return True
        if not numbers or (corner and None in map(_whole, numbers) and self.kinds[self.first] != "text"):
            return False
        return (corner and self._has_row_names()) or (
            numbered and self._counts(numbers, len(numbers) < len(values) or corner)
        )

    def _has_row_names(self) -> bool:
        cells = cells_at(self.rows, self.first)
        if self.kinds[self.first] == "text":
            return all(cells)
        numbers = [number for number in map(_whole, cells) if number is not None]
        if len(set(numbers)) < len(cells):
            return False
        return numbers == list(range(numbers[0], numbers[0] + len(cells))) or not self._all_integers()

    def _all_integers(self) -> bool:
        return all(_whole(cell) is not None for row in self.rows for cell in self._values(row))

    def _counts(self, cells: list[str], among_names: bool) -> bool:
        """Whether these are the column numbers that pandas writes, or plainly another program's."""
        if cells == [str(place) for place in range(len(cells))]:
            return len(cells) > 1 or not among_names
        counting = list(map(_whole, cells)) in (list(range(len(cells))), list(range(1, len(cells) + 1)))
        return counting and len(cells) >= 3 and not self._all_integers()


def _whole(cell: str) -> int | None:
    """The value of a whole number, in any spelling."""
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return int(value) if value.is_integer() else None


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or looks_like_list(cell)


def _refuse_split_decimals(rows: list[Row], header: Row | None, titles: list[Row]) -> None:
    """One column with decimal commas looks like two columns of whole numbers."""
    if header is not None and header.cells[0].strip():
        return
    if not all(is_integer(row.cells[0]) and row.cells[-1].isdigit() for row in rows):
        return
    signs = [row for row in rows if row.cells[0] == "-0" or re.match(r"0\d", row.cells[-1])]
    if signs or (titles and len(titles[-1].cells) == 1):
        row = (signs or rows)[0]
        raise InputError(
            f"Line {row.line:,} has {','.join(row.cells)!r}, which may be one number with a decimal comma or "
            "two whole numbers. Use decimal points, or give the table a header with two names."
        )
