"""The contents of a file, or of a folder of files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from repscope._data.features import MAX_LAYERS
from repscope._data.ids import as_ids, positions
from repscope._errors import InputError, listing
from repscope.io._choose import EXTRAS, candidates, find_ids, is_ids
from repscope.io._contents import Contents, Entry, Whole, matches, natural
from repscope.io._formats import BY_SUFFIX, FORMATS, identify
from repscope.io._source import Source, reading


def open_file(path: Path, key: str | None, rdm: bool, hold: bool = False) -> tuple[Contents, str | None]:
    """The contents, and the key if it is still to be applied: a table applies its own."""
    form = identify(path)
    with reading(path, form.name):
        source = Source(path)
        if form.table:
            from repscope.io.tables._layers import read_layers

            contents, key = read_layers(form.read(source, key), rdm), None
        else:
            if hold:
                source.hold()
            contents = form.read(source)
    contents.how.insert(0, f"Read as {form.name}.")
    return contents, key


def open_folder(folder: Path, pattern: str | Sequence[str] | None, rdm: bool) -> Contents:
    """One layer per file, or per array of a file that has several."""
    with reading(folder):
        files = [folder / name for name in natural(path.name for path in folder.iterdir())]
    files = [path for path in files if not path.name.startswith((".", "~$"))]
    known = [path for path in files if _holds_data(path)]
    if not known:
        raise InputError(
            f"{folder} holds no file of a format that repscope reads ({', '.join(BY_SUFFIX)}). "
            f"It holds {listing([path.name for path in files]) or 'nothing'}."
        )
    if pattern is None and len(known) > MAX_LAYERS:
        raise InputError(
            f"{folder} holds {len(known):,} files, one per layer, and the limit is {MAX_LAYERS:,}. "
            "If they are really items, stack them as the rows of one array."
        )
    contents = Contents(how=["Read as a folder: one layer per file, in natural order."])
    if others := [path.name for path in files if not _holds_data(path)]:
        contents.how.append(f"Not read: {listing(others)}.")
    owner: Path | None = None
    for path in sorted(known, key=lambda path: not is_ids(path.stem)):
        if is_ids(path.stem):
            contents.add(path.stem, np.array(_read_ids(path), dtype=object))
            continue
        try:
            wanted = pattern is None or matches(path.stem, pattern)
            labels = pattern is None and EXTRAS.fullmatch(path.stem)
            if (labels or not wanted) and FORMATS[BY_SUFFIX[path.suffix.lower()]].table:
                contents.skipped[path.stem] = "not selected"
                continue
            inner, _ = open_file(path, None, rdm)
            with reading(path):
                entries = candidates(inner, None)
                if not wanted and len(entries) == 1 and len(next(iter(entries.values())).shape) < 3:
                    contents.skipped[path.stem] = "not selected"
                    continue
                ids = find_ids(inner, list(entries), _rows(entries)) if _rows(entries) else None
        except InputError:
            if wanted:
                raise
            contents.skipped[path.stem] = "unreadable"
            continue
        if ids is not None:
            ids = as_ids(ids, len(ids), f"The ids of {path}")
            if owner is None:
                owner, contents.ids = path, ids
            elif ids != contents.ids:
                entries = _reordered(entries, ids, path, contents.ids or (), owner)
        for name, entry in entries.items():
            contents.add(path.stem if len(entries) == 1 else f"{path.stem}/{name}", entry)
        contents.notes += [note for note in inner.notes if note not in contents.notes]
    return contents


def _read_ids(path: Path) -> Sequence[object]:
    if identify(path).table:
        from repscope.io.tables._column import column_of

        return [value.strip() for value in column_of(path, None, ids_first=True).values]
    contents, _ = open_file(path, None, rdm=False)
    with reading(path):
        return [value for entry in contents.entries.values() for value in entry.read().ravel().tolist()]


def _holds_data(path: Path) -> bool:
    prose = path.stem.lower() in ("readme", "license", "licence")
    return path.suffix.lower() in BY_SUFFIX and not prose and not path.is_dir()


def _rows(entries: dict[str, Entry]) -> int:
    return next(iter(entries.values())).shape[0]


def _reordered(
    entries: dict[str, Entry], ids: tuple[str, ...], path: Path, order: Sequence[str], owner: Path
) -> dict[str, Entry]:
    """A file's layers with their rows in the order of the folder's first ids."""
    places = positions(ids, str(path))
    if len(order) != len(ids) or set(order) != set(ids):
        raise InputError(
            f"{path} and {owner.name} have different ids, such as "
            f"{listing(sorted(set(order) ^ set(ids)) or order, 3)}. "
            "All layers of a model need the same items."
        )
    rows = np.array([places[item] for item in order])
    return {name: replace(e, fetch=Whole(partial(_take, e, rows))) for name, e in entries.items()}


def _take(entry: Entry, rows: np.ndarray) -> np.ndarray:
    return entry.read()[rows if entry.kind == "features" else np.ix_(rows, rows)]
