"""One column of a table as text, exactly as it is written."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from repscope._base import InputError, listing
from repscope._base.files import PathLike
from repscope._data import Labels
from repscope._data.foreign.tables import Column, find_id_column, is_id, names_among
from repscope._data.rows.ids import id_text, is_missing
from repscope._data.rows.names import may_number
from repscope._data.snapshot import reading
from repscope._io.identify import identify, source_of
from repscope._io.paths import split_key
from repscope._io.tables.layout import MAX_TITLES, sample_rows, usual_width
from repscope._io.tables.numbers import is_integer, looks_numeric
from repscope._io.tables.parse import data_rows
from repscope._io.tables.table import Row, Sheet, Table

_USUAL_NAMES = re.compile(
    r"(?i)|x|y|ids?|(label|group|class|target|name|text|caption|block|run|session|subject|speaker)(e?s)?|category"
)


def read_column(path: PathLike, column: str | None) -> Labels:
    """The cells of one column, with the table's ids if it has any. An empty cell gives "".

    With no name, the table must have just one column beside its ids.
    """
    file, sheet = split_key(path)
    return column_of(file, ":".join(filter(None, [sheet, column])) or None)


@dataclass(frozen=True, eq=False)
class TextTable:
    """A table whose cells are kept as they are written. `columns` are without a leading index."""

    table: Table
    columns: list[Column]
    id_column: Column | None
    separator: str | None

    def others(self) -> list[Column]:
        """The columns beside the ids."""
        return [column for column in self.columns if column is not self.id_column] or self.columns

    def pick(self) -> Column:
        """The column that the table's key names, or the only one beside the ids."""
        return _pick(self.columns, self.id_column, self.table.key)

    def labels(self, chosen: Column) -> Labels:
        if chosen.rank > 1:
            raise InputError(f"The column {chosen.name!r} holds lists, but must hold one value per row.")
        if self.id_column is not None:
            return Labels(_texts(chosen), self.table.ids_in(self.id_column))
        others = [column for column in self.table.columns if column is not chosen]
        return Labels(
            _texts(chosen), None, names_among([c for c in others if c.is_index or may_number(c.name)])
        )


def column_of(path: Path, key: str | None, ids_first: bool = False) -> Labels:
    found = read_texts(path, key)
    with reading(path):
        return found.labels(found.id_column if ids_first and found.id_column else found.pick())


def read_texts(path: Path, key: str | None) -> TextTable:
    form = identify(path)
    with reading(path, form.name):
        if not form.table:
            raise InputError(f"It is {form.name}, but must be a table, such as a .csv file.")
        found = form.read(source_of(path, form), key)
        table = _as_text(found) if isinstance(found, Sheet) else found
        if not len(table.lines):
            raise InputError("It has no rows under its header. Save it again.")
        columns = list(table.columns)
        if len(columns) > 1 and columns[0].name in ("", "Unnamed: 0") and _all(is_integer, columns[0]):
            del columns[0]
        id_column = find_id_column(columns)
        if id_column is not None and not is_id(id_column.name) and _is_numbers(id_column):
            id_column = None
        return TextTable(table, columns, id_column, found.separator if isinstance(found, Sheet) else None)


def _texts(column: Column) -> list[str]:
    values = column.values.tolist() if column.rank else column.values
    return [v if isinstance(v, str) else "" if is_missing(v) else id_text(v) for v in values]


def _all(test: Callable[[str], bool], column: Column) -> bool:
    return column.rank < 2 and all(map(test, _texts(column)))


def _is_numbers(column: Column) -> bool:
    return _all(looks_numeric, column) and not any(re.match(r"0\d", text) for text in _texts(column))


def _pick(columns: list[Column], id_column: Column | None, name: str | None) -> Column:
    names = [column.name for column in columns]
    if name is None:
        found = [column for column in columns if column is not id_column] or columns
        if len(found) > 1:
            raise InputError(
                f"It has the columns {listing(names, 20)}. Pick one, as in FILE:{found[-1].name}"
            )
        return found[0]
    found = [column for column in columns if column.name == name]
    found = found or [column for column in columns if column.name.lower() == name.strip().lower()]
    if len(found) > 1:
        raise InputError(f"It has {len(found)} columns named {name!r}. Rename all but one.")
    if not found:
        raise InputError(f"It has no column {name!r}. Its columns are {listing(names, 20)}.")
    return found[0]


def _as_text(sheet: Sheet) -> Table:
    sample = sample_rows(sheet)
    width = usual_width(sample)
    header, first = _header(sample, width, sheet.key)
    if header is not None and len(header.cells) == width - 1 and _has_row_names(sample, first, width):
        header = Row(header.line, ["", *header.cells])
    span = header.extent if header else max(row.extent for row in sample if len(row.cells) == width)
    rows = list(data_rows(sheet, first, span, header, []))
    names = [cell.strip() for cell in header.cells] if header else [f"column{p + 1}" for p in range(span)]
    columns = [Column(names[place], [row.cells[place] for row in rows]) for place in range(span)]
    used = [column for column in columns if (header and column.name) or any(map(str.strip, column.values))]
    return Table(used, [row.line for row in rows], sheet.key, [], sheet.unit)


def _has_row_names(sample: list[Row], first: int, width: int) -> bool:
    """Whether the rows are R's, which are one cell longer than the header."""
    body = [row for row in sample if row.line >= first]
    return all(row.extent == width for row in body) and len({row.cells[0] for row in body}) == len(body) > 1


def _header(sample: list[Row], width: int, name: str | None) -> tuple[Row | None, int]:
    """The header, if there is one, and the line after it."""
    full = max(Counter(row.filled for row in sample[len(sample) // 2 :]).most_common(1)[0][0], 1)
    top = sample[:MAX_TITLES]
    if name is not None:
        naming = [row for row in top if name.strip().lower() in [cell.strip().lower() for cell in row.cells]]
        naming = [row for row in naming if row.filled >= min(2, full - 1)]
        # Below a full row, the name is a value that happens to equal it.
        if naming and not any(row.filled >= max(2, naming[0].filled) for row in top[: top.index(naming[0])]):
            return naming[0], naming[0].line + 1
    start = next((p for p, row in enumerate(top) if row.filled >= full or row.extent >= max(2, width)), 0)
    first, rest = sample[start], sample[start + 1 :]
    if (name is not None and not re.fullmatch(r"column\d+", name)) or _looks_like_names(first, rest):
        return first, first.line + 1
    return None, first.line


def _looks_like_names(first: Row, rest: list[Row]) -> bool:
    """A wrong answer here changes the number of labels by one, which is then refused."""
    if any(map(is_id, first.cells)):
        return True
    for place, cell in enumerate(map(str.strip, first.cells[: first.extent])):
        below = Counter(row.cells[place].strip() for row in rest if place < len(row.cells))
        if below and cell not in below:
            numbers = all(map(looks_numeric, below))
            if _USUAL_NAMES.fullmatch(cell) or (
                not looks_numeric(cell) and (numbers or min(below.values()) > 1)
            ):
                return True
    return False
