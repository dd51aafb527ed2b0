"""The contents of a folder: those of its files, under the files' names."""

import re
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from repscope._base import AmbiguousInput, InputError, distinct, listing
from repscope._data.arrays import Axes
from repscope._data.features import MAX_LAYERS
from repscope._data.rows.names import RowNames, is_naming, judge, unreadable
from repscope._data.snapshot import reading
from repscope._io.choose import candidates, is_ids
from repscope._io.companions import DESCRIBING
from repscope._io.contents import NOT_SELECTED, Contents, Entry, Pattern, is_vector, matches, natural
from repscope._io.identify import BY_SUFFIX, FORMATS, holds_data, listed, split_name
from repscope._io.labels import is_list_of_names, read_ids
from repscope._io.opening import open_file
from repscope._io.pieces import AS_PIECES, PARTITION
from repscope._io.row_names import find_names

_OF_EVERY_ROW = re.compile(r"(?i)metadata|(file|image|stim[a-z]*)?_?(names|paths)")


def open_folder(folder: Path, pattern: Pattern, rdm: bool, stack: str | None, axes: Axes) -> Contents:
    """One entry per file, or per array of a file that has several."""
    contents = Contents(how=["Read as a folder, with its files in natural order."], is_folder=True)
    files = _data_files(folder, contents, stack)
    if stack is not None and pattern is not None and not any(matches(stem, pattern) for stem, _ in files):
        pattern = None  # it names the layers that stacking makes
    if pattern is None and stack is None and sum(not is_ids(stem) for stem, _ in files) > MAX_LAYERS:
        found = f"{folder} holds {len(files):,} files, and the limit is {MAX_LAYERS:,} layers."
        raise AmbiguousInput(found, AS_PIECES)
    for stem, path in files:
        if is_ids(stem):
            contents.add(stem, np.array(read_ids(path), dtype=object))
        else:
            _add_file(contents, stem, path, pattern, rdm, axes)
    contents.notes = list(distinct(contents.notes))
    return contents


def is_one_table(folder: Path) -> bool:
    """Whether its files are partitions, as pyarrow, Spark and Dask name them."""
    files = _files_in(folder, nested=any("=" in path.name for path in listed(folder)))
    is_numbered_by_hand = all(re.fullmatch(r"part.0*[1-9]\d*", stem) for stem, _ in files)  # tools start at 0
    return not is_numbered_by_hand and all(_is_table(path) and PARTITION.match(stem) for stem, path in files)


def _is_table(path: Path) -> bool:
    return FORMATS[BY_SUFFIX[split_name(path)[1]]].table


def _files_in(folder: Path, nested: bool) -> list[tuple[str, Path]]:
    """Each file with its name as an entry. With `nested`, those of the folders inside if it has none."""
    files = [(split_name(path)[0], path) for path in listed(folder) if holds_data(path)]
    if files or not nested:
        return files
    inside = natural(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    visible = [name for name in inside if not any(part[0] in "._" for part in name.split("/"))]
    return [(_nested_stem(Path(name)), folder / name) for name in visible if holds_data(folder / name)]


def _data_files(folder: Path, contents: Contents, stack: str | None) -> list[tuple[str, Path]]:
    paths, files = listed(folder), _files_in(folder, nested=stack is not None)
    if not files:
        found = (
            f"{folder} holds no file of a format that repscope reads ({', '.join(BY_SUFFIX)}). "
            f"It holds {listing([path.name for path in paths]) or 'nothing'}."
        )
        if any(map(Path.is_dir, paths)):
            raise AmbiguousInput(f"{found} Give one of the folders inside, or stack their files.", AS_PIECES)
        raise InputError(found)
    read = {folder / path.relative_to(folder).parts[0] for _, path in files}
    if others := [path.name for path in paths if path not in read]:
        contents.how.append(f"Not read: {listing(others)}.")
    return files


def _nested_stem(path: Path) -> str:
    """A partition's folder, such as split=train, is part of a piece's name, and no level of its own."""
    folders = "".join(part + ("," if "=" in part else "/") for part in path.parts[:-1])
    return folders + split_name(path)[0]


def _add_file(contents: Contents, stem: str, path: Path, pattern: Pattern, rdm: bool, axes: Axes) -> None:
    wanted = pattern is None or matches(stem, pattern)
    labels = DESCRIBING.fullmatch(stem) or stem.lower() == "metadata"
    naming = is_naming(stem.rstrip("0123456789-_"))
    if _is_table(path) and (
        not wanted or (labels and pattern is None) or (naming and is_list_of_names(path))
    ):
        if labels or naming:
            contents.side_names.append(partial(_side_names, path))
        contents.skipped[stem] = NOT_SELECTED
        return
    try:
        inner, _ = open_file(path, None, rdm, axes=axes)
        only = next(iter(inner.entries.values())) if len(inner.entries) == 1 else None
        if only is not None and is_vector(only) and (only.dtype == "text" or (naming and not wanted)):
            contents.add(stem, only)
            return
        with reading(path):
            entries = candidates(inner, None, pattern, prefix=f"{stem}/")
    except InputError:
        if wanted:
            raise
        contents.skipped[stem] = "unreadable"
        contents.unreadable.add(stem)
        return
    may_mask = axes.pool == "mean" and not is_vector(next(iter(entries.values())))
    if not wanted and not may_mask and len(entries) == 1 and len(next(iter(entries.values())).shape) < 3:
        contents.skipped[stem] = NOT_SELECTED
    else:
        _add_arrays(contents, stem, path, inner, entries)


def _add_arrays(
    contents: Contents, stem: str, path: Path, inner: Contents, entries: dict[str, Entry]
) -> None:
    matrices = [name for name, entry in entries.items() if not is_vector(entry)] or list(entries)

    @cache
    def all_names(n: int) -> dict[str, RowNames | None]:
        with reading(path):
            return find_names(inner, matrices, n)

    def names_of(name: str, n: int) -> RowNames | None:
        return all_names(n)[name if name in matrices else matrices[0]]

    for name, entry in entries.items():
        full = stem if len(entries) == 1 else f"{stem}/{name}"
        contents.add(full, entry)
        contents.names[full] = partial(names_of, name)
    contents.places.update(f"{stem}/{name}" for name in inner.places)
    if inner.row_groups and inner.row_names and inner.row_names.ids:
        contents.groups_by_id += zip(inner.row_names.ids, inner.row_groups, strict=True)
    contents.notes += inner.notes


def _side_names(path: Path, n: int) -> RowNames | None:
    """A table beside the layers, such as TensorBoard's metadata.tsv or thingsvision's file_names.txt."""
    stem, source = split_name(path)[0], f"the file {path.name}"
    try:
        values = read_ids(path, n=n)
    except InputError:
        count = n
        with suppress(InputError):
            count = len(read_ids(path))
        if count != n and _OF_EVERY_ROW.fullmatch(stem):
            raise
        return None if DESCRIBING.fullmatch(stem) and not is_naming(stem) else unreadable(source)
    return judge(stem, values, "descriptor" if stem.lower() == "metadata" else "nearby", source)
