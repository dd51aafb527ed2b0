"""Where in a sheet of numbers the table starts, and whether it has a header."""

import re
from collections import Counter
from dataclasses import dataclass
from statistics import median_high

from repscope._base import InputError
from repscope._data.foreign.tables import is_id
from repscope._io.tables.numbers import is_gap, is_integer, looks_like_list, looks_numeric
from repscope._io.tables.table import Row, Sheet, shown

MAX_TITLES = 50


@dataclass
class Layout:
    header: Row | None
    body: list[Row]  # the first rows of data
    kinds: list[str]  # of each column: "number", "list", "text" or "empty"
    titles: int


def sample_rows(sheet: Sheet) -> list[Row]:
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


def usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width] * width, width))


def find_layout(sheet: Sheet) -> Layout:
    sample = sample_rows(sheet)
    width = usual_width(sample)
    regular = [row for row in sample if len(row.cells) == width]
    later = regular[len(regular) // 2 :]
    shape = _Shape(later, width)
    top = sample[:MAX_TITLES]
    header, start = None, 0
    for place, row in enumerate(top):
        start, names = place, shape.as_header(row)
        following = shape.as_header(top[place + 1], numbered=False) if place + 1 < len(top) else None
        if names and not (following and (row.filled == 1 or shape.is_partial(row))):
            header, start = names, place + 1
            break
        # Without a header below it, a short row of numbers is damaged data and no title.
        titled = shape.is_partial(row) and any(shape.as_header(r, numbered=False) for r in top[place + 1 :])
        if shape.has_values(row) and not titled and not _is_comment(row):
            break
    body = sample[start:]
    if not body:
        raise InputError(f"It has no rows of data under the header {shown(sample[-1].cells)}. Save it again.")
    regular = [row for row in body if len(row.cells) == width] or body
    span = max(row.extent for row in [*regular, *([header] if header else [])])
    titles = sample[: start - bool(header)]
    if sheet.separator == "," and span == 2:
        _refuse_split_decimals(regular, header, titles)
    return Layout(header, body, [_kind(regular, place) for place in range(span)], len(titles))


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("# ", "% ", "//")) or row.cells[0] in ("#", "%")


def _kind(rows: list[Row], place: int) -> str:
    cells = [row.cells[place] for row in rows if place < len(row.cells) and not is_gap(row.cells[place])]
    if not cells:
        return "empty"
    if place == 0 and all(map(is_integer, cells)) and any(re.match(r"\s*0\d", cell) for cell in cells):
        return "text"  # 007 is a name
    # By majority, so that one slip in a column of numbers is refused instead of making it text.
    if 2 * sum(map(looks_numeric, cells)) >= len(cells):
        return "number"
    return "list" if 2 * sum(map(looks_like_list, cells)) >= len(cells) else "text"


class _Shape:
    """What the rows of data look like, against which the first rows are judged."""

    def __init__(self, rows: list[Row], width: int) -> None:
        self.rows, self.width = rows, width
        self.span = max(row.extent for row in rows)
        self.full = median_high(row.filled for row in rows)
        self.kinds = [_kind(rows, place) for place in range(self.span)]
        self.valued = [place for place, kind in enumerate(self.kinds) if kind in ("number", "list")]
        self.first = next((place for place, kind in enumerate(self.kinds) if kind != "empty"), 0)

    def _values(self, row: Row) -> list[str]:
        return [row.cells[place].strip() for place in self.valued if place < len(row.cells)]

    def has_values(self, row: Row) -> bool:
        cells = self._values(row)
        return any(_is_value(cell) or (cell != "" and is_gap(cell)) for cell in cells)

    def is_partial(self, row: Row) -> bool:
        return row.extent != self.span or row.filled < self.full - 1

    def as_header(self, row: Row, numbered: bool = True) -> Row | None:
        """The row as names of the columns, if that is what it is."""
        cells = list(row.cells)
        if cells[0] in ("#", "%") and len(cells) == self.width + 1:
            cells = cells[1:]
        elif _is_comment(row) and len(cells[0]) > 2:  # as np.savetxt writes its header
            cells[0] = cells[0][2:]
        if len(cells) == self.width - 1 and self._has_row_names():  # R leaves out the corner
            cells.insert(0, "")
        row = Row(row.line, cells)
        corner = self.first < len(cells) and not cells[self.first].strip()
        if len(cells) < self.span or not (2 * row.filled > self.full or (corner and row.extent == self.span)):
            return None
        values = self._values(row)
        numbers = [cell for cell in values if _is_value(cell)]
        words = [cell for cell in values if not _is_value(cell) and not is_gap(cell)]
        if len(words) > len(numbers) or not self.valued or any(map(is_id, cells)):
            return row
        if not numbers or (corner and None in map(_whole, numbers) and self.kinds[self.first] != "text"):
            return None
        if corner and self._has_row_names():
            return row
        return row if numbered and self._counts(numbers, bool(words) or corner) else None

    def _has_row_names(self) -> bool:
        cells = [row.cells[self.first] for row in self.rows]
        if self.kinds[self.first] == "text":
            return all(cell.strip() for cell in cells)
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
