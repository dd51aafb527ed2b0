"""One label or id per row, from a table's column or a file's vector."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from repscope._base import InputError, listing
from repscope._base.files import PathLike
from repscope._data import Labels
from repscope._data.rows.ids import Category, id_text
from repscope._data.rows.labels import one_spelling
from repscope._data.rows.names import BY_POSITION, RowNames, Trust
from repscope._data.snapshot import reading
from repscope._io.choose import by_key, inventory, is_ids
from repscope._io.contents import Contents, is_vector
from repscope._io.identify import FORMATS, holds_data, identify, listed, source_of, split_name
from repscope._io.opening import open_file
from repscope._io.paths import split_key
from repscope._io.row_names import find_names
from repscope._io.tables.column import column_of
from repscope._io.tables.numbers import looks_numeric
from repscope._io.tables.text import lines


def load_labels(given: PathLike) -> Labels:
    """The labels in "FILE[:COLUMN]" or "FOLDER:KEY", with their rows' ids if the file has any."""
    path, key = split_key(given)
    return _in_folder(path, key) if path.is_dir() else _in_file(path, key)


def _in_folder(folder: Path, key: str | None) -> Labels:
    """Those of the file that the key names, or else those of each batch, one after another."""
    files = [path for path in listed(folder) if holds_data(path)]
    if named := [path for path in files if split_name(path)[0] == key]:
        return _in_file(named[0], None)
    if key is None or not files:
        raise InputError(
            f"{folder} is a folder. Give the file in it that holds the labels, or FOLDER:KEY if each of its "
            "files is a batch of rows with labels under that key."
        )
    batches = [_in_file(path, key) for path in files]
    values = [value for batch in batches for value in batch.values]
    ids = [batch.ids if batch.row_names is None else batch.row_names.ids for batch in batches]
    if not any(ids):
        return Labels(values)
    if None in ids:
        raise InputError(f"{files[ids.index(None)]} has no ids, but other batches do. Save ids with each.")
    return Labels(values, tuple(item for own in ids for item in own or ()))


def _in_file(path: Path, key: str | None) -> Labels:
    if identify(path).table:
        found = column_of(path, key)
        # "cat " is a slip of the hand, not a class of its own.
        values = [value if isinstance(value, Category) else value.strip() for value in found.values]
        return replace(found, values=one_spelling(values))
    contents, _ = open_file(path)
    with reading(path):
        name, values = _vector(contents, key, ids_first=False)
        names = find_names(contents, [name], len(values))[name]
    return Labels(values, names.values if names and names.trust == Trust.GIVEN else None, names)


def _vector(contents: Contents, key: str | None, ids_first: bool) -> tuple[str, list[Any]]:
    entries = by_key(contents, key)
    vectors = [name for name, entry in entries.items() if is_vector(entry)]
    vectors = [name for name in vectors if is_ids(name) == ids_first] or vectors
    if len(vectors) != 1:
        what = "Ids" if ids_first else "Labels"
        raise InputError(f"{what} must be one vector. {inventory(contents)} Pick one with FILE:KEY.")
    values = entries[vectors[0]].read().ravel().tolist()
    return vectors[0], [v.decode("utf-8", "replace") if isinstance(v, bytes) else v for v in values]


def given_ids(given: Any, n: int) -> RowNames:
    """The ids of n rows, from a list or from "FILE[:COLUMN]"."""
    if not isinstance(given, str | os.PathLike) or given == BY_POSITION:
        return RowNames.given(given, n)
    path, key = split_key(given)
    values = read_ids(path, key, n)
    if all(isinstance(value, str) and value for value in values):  # a word may be a space
        return RowNames(tuple(map(id_text, values)), f"the ids in {path.name}")
    return RowNames.given(values, n, str(path))


def read_ids(path: Path, key: str | None = None, n: int | None = None) -> Sequence[Any]:
    """A list with one name on each line, a table's ids or column, or a vector. `n` is how many are needed."""
    form = identify(path)
    with reading(path, form.name):
        values: Sequence[Any] | None = None
        if form is FORMATS["text"] and key is None and n is not None:
            values = _one_on_each_line(path, n)
        if values is None and form.table:
            values = [value.strip() for value in column_of(path, key, ids_first=key is None).values]
        elif values is None:
            values = _vector(open_file(path)[0], key, ids_first=True)[1]
        if n is not None and len(values) != n:
            raise InputError(
                f"It has {len(values):,} ids ({listing(values, 3)}), but the features have {n:,} rows. Give "
                "one id per row, with no header above a plain list; in a table, pick it with FILE:COLUMN."
            )
    return values


def is_list_of_names(path: Path) -> bool:
    """Whether this is text with no column of numbers at its end, and so not even a damaged layer."""
    if identify(path) is not FORMATS["text"]:
        return False
    with reading(path):
        source = source_of(path, FORMATS["text"])
        head = [line.strip() for line in islice(lines(source), 50)]
    return not any(looks_numeric(re.split(r"[\s,;|]", line)[-1]) for line in head)


def _one_on_each_line(path: Path, n: int) -> list[str] | None:
    """A vocabulary has no header and no quoting, so each line is one id."""
    if split_name(path)[1] == ".csv":
        return None
    source = source_of(path, FORMATS["text"])
    found = [line.rstrip("\r\n") for line in islice(lines(source), n + 2)]
    found = [line.strip(" ") or line for line in found]
    while found and not found[-1]:
        found.pop()
    quoted = all(len(line) > 2 and line[0] == line[-1] == '"' for line in found)
    table = any("\t" in line for line in found)
    return found if len(found) == n and not quoted and not table else None
