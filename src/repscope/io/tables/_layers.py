"""Which columns of a table are its features, and which its ids."""

import math
import re
from typing import Any

import numpy as np

from repscope._data.ids import id_text, is_missing
from repscope._errors import InputError, listing
from repscope.io._contents import Contents, Entry, matches
from repscope.io.tables._parse import parse
from repscope.io.tables._table import Column, Sheet, Table, is_id, shown

_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")
_INDEX = re.compile(r"(?i)index|level_0|idx|row|#|no\.?|nr\.?")
_NAMING = re.compile(
    r"(?i:(.*[\W_])?(ids?|index|idx|key|number)|item|subject|stimulus|image|trial|sample)|.*[a-z]I[dD]"
)
_LABELLING = re.compile(r"(?i)labels?|class|target|category|group|y|run|session|fold|split")
_SUMMARY = re.compile(r"(?i)(grand )?totals?|sum|mean|average|avg|summe|gesamt|mittelwert|moyenne")


def read_layers(found: Sheet | Table, rdm: bool) -> Contents:
    table = parse(found) if isinstance(found, Sheet) else found
    if not len(table.lines):
        raise InputError("It has no rows of data. Save it again.")
    columns, numbering = without_numbering(table)
    id_column = find_id_column(columns)
    contents = Contents(how=table.how, notes=table.notes)
    if id_column is not None:
        contents.ids = column_ids(id_column, table)
        table.how.append(
            f"Ids are the column {id_column.name!r}." if id_column.name else "Ids are the first column."
        )
    columns = [column for column in columns if column is not id_column]
    if table.key is not None:
        columns = _chosen(columns, table.key)
    lists = [column for column in columns if column.rank > 1]
    if lists and len(lists) < len(columns):
        table.how.append(f"Beside the lists, not used: {listing([c.name for c in columns if c.rank < 2])}.")
    for column in lists or columns:
        _refuse_unusable(column, table, columns)
    if not columns:
        raise InputError("It has no column of numbers. Give a table with one column per feature.")
    if lists:
        for column in lists:
            contents.add(column.name if table.headed else "layer0", column.values)
    else:
        matrix = _matrix(columns, table)
        if rdm:
            matrix = _square(matrix, [column.name for column in columns], numbering, table, contents)
        else:
            _check_features(matrix, columns, table, contents)
        contents.entries["layer0"] = Entry.of(matrix)
    contents.layers = list(contents.entries)
    return contents


def without_numbering(table: Table) -> tuple[list[Column], Column | None]:
    """Drop the row numbers that pandas and R write in front: they are neither features nor ids."""
    columns, dropped = list(table.columns), None
    while len(columns) > 1 and table.headed and _is_whole(first := columns[0]):
        if not _UNNAMED.fullmatch(first.name) and not (
            _INDEX.fullmatch(first.name) and _counts(first.values)
        ):
            break
        dropped = columns.pop(0)
        table.how.append("The first column only numbers the rows, and is left out.")
    return columns, dropped


def find_id_column(columns: list[Column]) -> Column | None:
    """The column named `id`, or else a first column of unique text."""
    named = [column for column in columns if is_id(column.name)]
    if len(named) > 1:
        raise InputError(f"It has {len(named)} columns named {named[0].name!r}. Rename all but one.")
    if named or len(columns) < 2 or columns[0].rank or columns[0].problem:
        return named[0] if named else None
    values = columns[0].values
    return (
        columns[0] if len(set(map(str, values))) == len(values) and not any(map(is_missing, values)) else None
    )


def column_ids(column: Column, table: Table) -> tuple[str, ...]:
    values = column.values.tolist() if column.rank else column.values
    for row, value in enumerate(values):
        if column.rank > 1 or isinstance(value, list) or is_missing(value):
            raise InputError(
                f"{table.where(row).capitalize()} has {shown(value)} for its id. Give every row one id."
            )
    ids = tuple(id_text(value).strip() for value in values)
    # pandas writes whole numbers as 7.0 once their column has had a gap.
    return tuple(item[:-2] for item in ids) if all(re.fullmatch(r"\d+\.0", item) for item in ids) else ids


def _is_whole(column: Column) -> bool:
    return column.rank == 1 and bool(
        np.all(np.isfinite(column.values) & (np.trunc(1.0 * column.values) == column.values))
    )


def _counts(values: np.ndarray) -> bool:
    """Whether these are 0 to n-1, or 1 to n, in any order."""
    ordered = np.sort(1.0 * values)
    return ordered[0] in (0, 1) and bool(np.all(np.diff(ordered) == 1))


def _chosen(columns: list[Column], key: str) -> list[Column]:
    names = [column.name for column in columns]
    for part in [key] if key in names else key.split(","):
        if not any(matches(name, part) for name in names):
            raise InputError(f"It has no column of features {part!r}. They are {listing(names, 20)}.")
    return [
        column for column in columns if (column.name == key if key in names else matches(column.name, key))
    ]


def _refuse_unusable(column: Column, table: Table, columns: list[Column]) -> None:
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


def _matrix(columns: list[Column], table: Table) -> np.ndarray:
    slots: list[Any] = [column.slot for column in columns]
    if table.matrix is not None and slots == list(range(slots[0], slots[0] + len(slots))):
        return table.matrix[:, slots[0] : slots[-1] + 1]
    return np.stack([column.values for column in columns], axis=1)


def _check_features(matrix: np.ndarray, columns: list[Column], table: Table, contents: Contents) -> None:
    """Refuse the rows and columns that describe a table, and would swamp the features if taken for some."""
    named = contents.ids is not None and _SUMMARY.fullmatch(contents.ids[-1].strip(":"))
    with np.errstate(all="ignore"):
        for word, summary in (("sum", np.sum), ("mean", np.mean)) if len(matrix) > 4 else ():
            expected = summary(matrix[:-1], axis=0, dtype=np.float64)
            # Unnamed, it proves little: the last of rows that were centred, or all alike, is near their mean.
            exact = word == "sum" and len(columns) > 2 and np.all(expected != 0)
            if (named or exact) and np.allclose(
                matrix[-1], expected, 1e-3 if named else 1e-9, 0.006 if named else 0
            ):
                raise InputError(
                    f"{table.where(-1).capitalize()} is the {word} of the rows above it, and not an item. Remove it."
                )
    whole = [column for column in columns if _is_whole(column)]
    if table.headed and len(whole) == len(columns) and table.matrix is not None:
        if [column.name for column in table.columns] == [str(place) for place in range(len(columns))]:
            table.notes.append(
                f"The first row, 0 to {len(columns) - 1}, was taken as a header. If it is an item, add a header."
            )
    if table.key is not None or len(columns) < 2 or len(matrix) < 4:
        return
    mixed = len(whole) < len(columns)
    for column in whole:
        unique = len(np.unique(column.values)) == len(matrix)
        counting = column is columns[0] and (mixed or len(matrix) > 8) and _counts(column.values)
        if counting or (unique and _NAMING.fullmatch(column.name)):
            raise InputError(
                f"The column {column.name!r} holds a different whole number on each row ({table.where(0)} has "
                f"{int(column.values[0])}), like ids. Name it 'id' in a header, or remove it. If it is a "
                "feature, read all the columns with FILE:*"
            )
    doubtful = [
        column.name
        for column in whole
        if _LABELLING.fullmatch(column.name)
        or _NAMING.fullmatch(column.name)
        or (mixed and len(whole) == 1 and np.ptp(1.0 * column.values))
    ]
    if doubtful:
        table.notes.append(
            f"Used as features, although they hold whole numbers like labels or ids: {listing(doubtful)}. "
            "To choose the columns, use FILE:COLUMNS."
        )


def _square(
    matrix: np.ndarray, names: list[str], numbering: Column | None, table: Table, contents: Contents
) -> np.ndarray:
    """A table of dissimilarities, with its columns in the order of its rows, and its labels as ids."""
    rows, width = matrix.shape
    if table.headed and names == [str(place) for place in range(width)] and contents.ids is None:
        pairs = math.isqrt(8 * rows + 9) ** 2 == 8 * rows + 9
        if numbering is None and (rows == width - 1 or (width == 1 and pairs)):
            table.how.append("That header is the first row of distances.")
            return np.vstack([np.arange(width), matrix])
    if not table.headed and rows == width + 1 and width > 1:
        names, matrix, rows = [id_text(value) for value in matrix[0]], matrix[1:], width
        contents.ids = None if contents.ids is None else contents.ids[1:]
    elif not table.headed:
        names = []
    if rows != width:
        return matrix
    labels = contents.ids if numbering is None else [id_text(value) for value in numbering.values]
    if labels is not None and len(set(names)) == width and set(labels) == set(names):
        places = {name: place for place, name in enumerate(names)}
        names, matrix = list(labels), matrix[:, [places[label] for label in labels]]
    if contents.ids is None and len(set(names)) == width and not _is_numbered(names):
        contents.ids = names
        table.how.append("Ids are the names of the columns.")
    gaps, upper = np.isnan(matrix), np.triu(np.ones((rows, rows), dtype=bool), 1)
    if gaps[upper].all() or gaps[upper.T].all():
        matrix = np.where(gaps, matrix.T, matrix)
        if gaps.diagonal().all():
            np.fill_diagonal(matrix, 0)
        table.how.append("One triangle is empty, and is filled from the other.")
    return matrix


def _is_numbered(names: list[str]) -> bool:
    """Whether these are names that a program made up, such as 0, 1, 2 or V1, V2, V3."""
    stem = names[0][:-1]
    return any(names == [f"{stem}{start + place}" for place in range(len(names))] for start in (0, 1))
