""".h5 and .hdf5."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from repscope._base import InputError, Note
from repscope._base.files import will_read
from repscope._data.arrays import Index
from repscope._data.rows.names import RowNames, judge, names_rows
from repscope._data.snapshot import Snapshot
from repscope._io.choose import is_ids
from repscope._io.contents import Contents, Entry, Other, dtype_name, natural, numbers, require_room
from repscope._io.formats.hdf5_tools import read_anndata, read_rsatoolbox
from repscope._io.formats.netcdf import read_netcdf4
from repscope._io.paths import optional, refuse_many_arrays

h5py = optional("h5py")
_PACKED = "It links to other files, which cannot be followed through gzip. Unpack it first."


@contextmanager
def opened(source: Snapshot) -> Iterator[Any]:
    with source.open() as stream:
        try:
            file = h5py.File(stream.name if source.plain else stream, "r")
        except BlockingIOError:
            raise InputError("Another program has it open for writing. Close it there first.") from None
        with file:
            yield file


def read_netcdf_in_hdf5(source: Snapshot) -> Contents:
    return read_hdf5(source, netcdf=True)


def read_hdf5(source: Snapshot, netcdf: bool = False) -> Contents:
    with opened(source) as file:
        walk = _Walk(source)
        walk.run(file)
        contents = None
        if "rsatoolbox_version" in file.attrs:
            contents = read_rsatoolbox(file, walk.found, source.axes)
        elif "obs" in walk.groups and "_index" in file["obs"].attrs:
            contents = read_anndata(file, walk.found, walk.groups[::-1])
        elif netcdf or "_NCProperties" in file.attrs:
            contents = read_netcdf4(file, walk.found, source.axes)
    if contents is None:
        contents = Contents(aliases=walk.aliases)
        contents.add("", walk.found)
        contents.side_names = [partial(_attribute_names, *found) for found in walk.attributes]
        for alias, group in walk.group_aliases.items():
            contents.groups[alias] = [name for name in contents.entries if name.startswith(group)]
        _add_second_names(contents, walk.group_aliases)
    for name in walk.lost:
        if name in contents.skipped and not is_ids(name):  # lost ids are refused, where they are needed
            contents.notes.append(
                Note("array-lost", f"{name!r} is left out: it is {contents.skipped[name]}.")
            )
    return contents


def _add_second_names(contents: Contents, group_aliases: dict[str, str]) -> None:
    """The arrays of a group under its other names too, which a pattern may ask for."""
    entries = dict(contents.entries)
    for alias, group in group_aliases.items():
        if alias.startswith(group):  # a circle
            continue
        for name in contents.groups[alias]:
            second = f"{alias}/{name.removeprefix(group)}"
            entries[second] = entries[name]
            contents.aliases[second] = contents.aliases.get(name, name)
    if len(entries) > len(contents.entries):
        contents.entries = {name: entries[name] for name in natural(entries)}


@dataclass
class _Walk:
    """Every dataset of a file, through its links too. Each group is entered once, so circles end."""

    source: Snapshot
    found: dict[str, Entry | Other] = field(default_factory=dict)
    groups: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    group_aliases: dict[str, str] = field(default_factory=dict)
    lost: list[str] = field(default_factory=list)  # links whose data cannot be reached
    attributes: list[tuple[str, np.ndarray]] = field(default_factory=list)  # that may name rows

    def run(self, file: Any) -> None:
        seen = {hash(file.id): ""}  # an object has one hash under any name, while its file is open
        entered = []  # kept open, since a linked file gets a new identity each time that it is opened
        waiting = deque([(file, "", "")])
        while waiting:
            parent, key, name = waiting.popleft()
            node = self._follow(parent, key, name) if name else file
            if node is None:
                continue
            source = self.source
            if node.id.fileno != file.id.fileno:
                source = Snapshot(Path(node.file.filename))
                will_read(source.path)
            first = seen.setdefault(hash(node.id), name)
            self._note_attributes(node)
            if isinstance(node, h5py.Dataset):
                self._add_dataset(source, node, name, first)
            elif isinstance(node, h5py.Group) and first != name:
                self.group_aliases[name] = first and f"{first}/"
            elif isinstance(node, h5py.Group):
                entered.append(node)
                self.groups += [name] if name else []
                refuse_many_arrays(self.source, len(self.found) + len(waiting) + len(node))
                for child in sorted(node, reverse=True):
                    hard = node.get(child, getclass=True, getlink=True) is h5py.HardLink
                    place = (node, child, f"{name}/{child}" if name else child)
                    if hard:
                        waiting.appendleft(place)
                    else:  # last, so that what a link points to is first met under its own name
                        waiting.append(place)

    def _follow(self, parent: Any, key: str, name: str) -> Any:
        if not self.source.plain and isinstance(parent.get(key, getlink=True), h5py.ExternalLink):
            raise InputError(_PACKED)  # h5py would look for the other file's data in this one
        try:
            return parent[key]
        except (KeyError, RuntimeError, OSError):
            link = parent.get(key, getlink=True)
            if isinstance(link, h5py.HardLink):
                raise
            where = f" in {link.filename}" if isinstance(link, h5py.ExternalLink) else ""
            self.found[name] = Other(f"a link to {link.path!r}{where}, which cannot be found")
            self.lost.append(name)
            return None

    def _add_dataset(self, source: Snapshot, node: Any, name: str, first: str) -> None:
        self.found[name] = dataset(source, node)
        if first != name:
            self.aliases[name] = first
        if isinstance(self.found[name], Other) and (node.external or node.is_virtual):
            self.lost.append(name)

    def _note_attributes(self, node: Any) -> None:
        for key in node.attrs:
            if key == "pandas_type":
                raise InputError(
                    "It is a pandas store, whose arrays are not the table's columns in order. "
                    "Save the table with to_parquet or to_csv."
                )
            if names_rows(key):
                with suppress(OSError, TypeError):  # of a type that h5py cannot read
                    self.attributes.append((key, np.asarray(node.attrs[key])))


def _attribute_names(key: str, values: np.ndarray, n: int) -> RowNames | None:
    return judge(key, values, "nearby", f"the attribute {key!r}") if values.shape == (n,) else None


def dataset(source: Snapshot, node: Any, transposed: bool = False) -> Entry | Other:
    if node.shape is None:
        return Other("empty", is_single=True)
    if node.external:
        return Other("a link to raw data in other files. Copy the values into this one")
    if node.is_virtual and not source.plain:
        raise InputError(_PACKED)
    if node.is_virtual and node.size and (fault := _virtual_fault(node)):
        return Other(f"a virtual dataset {fault}")
    if node.dtype.hasobject and not h5py.check_string_dtype(node.dtype):
        return Other("references, or rows of different lengths")
    shape = node.shape[::-1] if transposed else node.shape
    return Entry(shape, dtype_name(node.dtype), partial(_fetch, source, node.name, transposed), copied=True)


def _virtual_fault(node: Any) -> str | None:
    """HDF5 reads the missing parts of a virtual dataset as zeros, without a word."""
    parts, here = node.virtual_sources(), Path(node.file.filename)
    if sum(part.vspace.get_select_npoints() for part in parts) < node.size:
        return "with rows that no file fills"
    for part in parts:
        path = here if part.file_name == "." else here.parent / part.file_name
        if Path(part.file_name).is_absolute() and not path.exists():
            path = here.parent / path.name  # as HDF5 does
        will_read(path)
        try:
            with h5py.File(path, "r") as file:
                if _is_unfinished(file[part.dset_name]):
                    return f"whose part in {part.file_name} was not written to its end"
        except (OSError, KeyError):
            return f"whose part {part.dset_name!r} in {part.file_name} cannot be found"
    return None


def _fetch(source: Snapshot, name: str, transposed: bool, index: Index) -> np.ndarray:
    with opened(source) as file:
        node = file[name]
        if transposed:
            index = (*index, *[slice(None)] * (node.ndim - len(index)))[::-1]
        require_room(np.broadcast_to(0, node.shape)[index].shape, node.dtype.itemsize, name)
        if _is_unfinished(node):
            raise InputError(
                f"The dataset {name!r} was not written to its end, and the rest would read as zeros. "
                "Run the program that writes it to completion."
            )
        _require_filters(node)
        if node.dtype == "S1" and node.ndim == 2:  # netCDF spells text out, a byte at a time
            return node[index]
        if h5py.check_string_dtype(node.dtype):
            return np.asarray(node.asstr("utf-8", "replace")[index], dtype=object)
        part = numbers(node[index], name)
    return part.T if transposed else part


def _require_filters(node: Any) -> None:
    properties = node.id.get_create_plist()
    for code, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            with suppress(InputError):
                optional("hdf5plugin")  # importing it registers its filters
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"The dataset {node.name!r} is compressed with the HDF5 plugin filter {code} "
                f"({name.decode('ascii', 'replace')[:40] or 'unnamed'}), which is not installed. "
                "Run: pip install hdf5plugin, or save it again with gzip."
            )


def _is_unfinished(node: Any) -> bool:
    if node.is_virtual:
        return False
    if node.chunks is None:
        return bool(node.size) and node.id.get_storage_size() == 0
    return bool(
        node.id.get_num_chunks() < math.prod(-(-a // b) for a, b in zip(node.shape, node.chunks, strict=True))
    )
