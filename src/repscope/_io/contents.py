"""What a reader finds in a file, before anything is chosen from it or read."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from repscope._base import InputError, Note
from repscope._compute import memory
from repscope._data.arrays import Index, Kind, as_array
from repscope._data.rows.names import RowNames, is_naming
from repscope._data.snapshot import MAPPABLE

FindNames = Callable[[int], RowNames | None]  # from the number of rows, known once the options are applied
Pattern = str | Sequence[str] | None
NOT_SELECTED = "not selected"


@dataclass(frozen=True)
class Entry:
    """An array in a file. `fetch` reads a part of it. `dtype` is as in `Stored`, or "text"."""

    shape: tuple[int, ...]
    dtype: str
    fetch: Callable[[Index], np.ndarray]
    kind: Kind = "features"
    copied: bool = False  # whether reading takes memory, being neither mapped nor there already
    layer_axis: int | None = None  # where the user's `layer_axis` is now, if the axes were moved
    layer_names: Sequence[str] | None = None  # along the axis that counts layers
    squared: bool = False  # as in `Stored`
    sparse: Callable[[], Any] | None = None  # as in `Stored`
    header: tuple[str, ...] = ()  # as in `Stored`

    @classmethod
    def of(cls, array: np.ndarray) -> "Entry":
        return cls(array.shape, dtype_name(array.dtype), array.__getitem__)

    def read(self) -> np.ndarray:
        return self.fetch(())


@dataclass
class Whole:
    """Fetches from a format that can only be read whole, and keeps the array if it is taken in parts."""

    read: Callable[[], np.ndarray]
    kept: np.ndarray | None = None

    def __call__(self, index: Index) -> np.ndarray:
        if not index:
            return self.read()
        if self.kept is None:
            self.kept = self.read()
        return self.kept[index]


@dataclass
class Contents:
    """The arrays of a file by name, with "/" between the levels of a nested one."""

    entries: dict[str, Entry] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # what is not an array, and what it is
    groups: dict[str, list[str]] = field(default_factory=dict)  # keys that stand for several entries
    layers: list[str] | None = None  # the entries that are layers, where the format says so
    layer_axis: int | None = None
    aliases: dict[str, str] = field(default_factory=dict)  # entries that are links to another entry
    places: set[str] = field(default_factory=set)  # names that were made up for the places in a list
    row_names: RowNames | None = None  # of the rows of every entry
    row_groups: tuple[str, ...] | None = None  # the stored group of each row of every entry
    groups_by_id: list[tuple[str, str]] = field(default_factory=list)  # those of the files of a folder
    names: dict[str, FindNames] = field(default_factory=dict)  # of the rows of single entries
    side_names: list[FindNames] = field(default_factory=list)  # kept outside the entries
    unreadable: set[str] = field(default_factory=set)  # the skipped that may hold a value per row
    labelled: bool = False  # whether the format itself says what describes the rows
    is_folder: bool = False
    is_ours: bool = False  # whether it is a feature file, which holds layers and nothing else
    are_items: bool = False  # whether each row was an array of its own, with a name
    provenance: dict[str, Any] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    how: list[str] = field(default_factory=list)  # for `repscope inspect`
    ordered: bool = False  # whether a dict's own order is that of its layers

    def add(self, name: str, value: Any) -> None:
        """Take in an entry, an array, or any nest of dicts and lists of them."""
        if isinstance(value, Mapping):
            keys = {str(key): key for key in value}
            numbered = len({re.sub(r"\d+", "", key) for key in keys}) == 1
            for key in keys if self.ordered and not numbered else natural(keys):
                self.add(f"{name}/{key}" if name else key, value[keys[key]])
        elif isinstance(value, list | tuple) and value:
            self._add_list(name, value)
        elif isinstance(value, Entry | np.ndarray):
            entry = value if isinstance(value, Entry) else Entry.of(value)
            if (name or "layer0") in self.entries:
                raise InputError(f"Two arrays are named {name!r}. Rename one.")
            self.entries[name or "layer0"] = entry
        elif isinstance(value, Other):
            self.skipped[name or "its content"] = value.what
            if not value.is_single:
                self.unreadable.add(name)
        elif isinstance(value, str | int) and leaf(name).lower() == "id":
            self.add(name, np.array(value))
        else:
            self.skipped[name or "its content"] = repr(value)[:40]

    def _add_list(self, name: str, items: Sequence[Any]) -> None:
        first = items[0]
        if all(isinstance(item, Mapping) and item.keys() == first.keys() for item in items):
            if _are_batches(items):
                self.add(name, {f"batch{place}": item for place, item in enumerate(items)})
            else:
                self.add(name, {key: [item[key] for item in items] for key in first})
        elif all(isinstance(item, str) for item in items):
            self.add(name, np.array(items, dtype=object))
        elif all(_is_row(item) for item in items):
            rows = [item.read() if isinstance(item, Entry) else item for item in items]
            if len({np.shape(row) for row in rows}) > 1:
                self.skipped[name or "its content"] = "a list of rows of different lengths"
            else:
                dtype = first.dtype if isinstance(first, Entry) else None
                array = np.array(rows)
                self.add(name, Entry(array.shape, dtype or dtype_name(array.dtype), array.__getitem__))
        else:
            by_place = {f"layer{place}": item for place, item in enumerate(items)}
            self.places.update(f"{name}/{place}" if name else place for place in by_place)
            self.add(name, by_place)


@dataclass(frozen=True)
class Other:
    """Stands in a nest for something that is not read."""

    what: str
    is_single: bool = False  # whether it is known to be one value, or none


def _are_batches(records: Sequence[Mapping[Any, Any]]) -> bool:
    """Whether each record has matrices with ids or labels of their own, as a data loader's batches do."""

    def listed(value: Any) -> Any:
        return value.read().tolist() if isinstance(value, Entry) and len(value.shape) == 1 else value

    first = records[0]
    rows = {value.shape[0] for value in first.values() if isinstance(value, Entry) and len(value.shape) > 1}
    keys = [
        key for key in first if is_naming(str(key)) or str(key) in ("label", "labels", "targets", "index")
    ]
    return any(
        isinstance(own := listed(first[key]), list | tuple)
        and len(own) in rows
        and own != listed(records[-1][key])
        for key in keys
    )


def _is_row(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return bool(item) and isinstance(item[0], int | float)
    return isinstance(item, int | float) or (isinstance(item, Entry | np.ndarray) and len(item.shape) < 2)


def dtype_name(dtype: np.dtype) -> str:
    return "text" if dtype.kind in "USO" else dtype.name


def is_vector(entry: Entry) -> bool:
    return bool(entry.shape) and entry.shape[1:] in ((), (1,))


def holds_numbers(entry: Entry) -> bool:
    return entry.dtype.startswith(("float", "bfloat", "int", "uint", "bool"))


def require_room(shape: tuple[int, ...], itemsize: int, name: str) -> None:
    """Refuse an array that must be copied into memory and cannot fit there."""
    memory.require(math.prod(shape) * itemsize, f"The array {name!r} of shape {shape}", MAPPABLE)


def numbers(value: Any, name: str) -> np.ndarray:
    """A library's array as real numbers in this machine's byte order."""
    return native(as_array(value, f"The array {name!r}"))


def native(array: np.ndarray) -> np.ndarray:
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def natural(names: Iterable[str]) -> list[str]:
    """Sorted as people count: layer2 before layer10."""
    from natsort import natsorted, ns

    return natsorted(names, alg=ns.IGNORECASE | ns.PRESORT)


def leaf(name: str) -> str:
    return name.rpartition("/")[2]


def group_of(name: str) -> str:
    """The levels above the last, with their closing slash."""
    return name.removesuffix(leaf(name))


def matches(name: str, pattern: str | Sequence[str]) -> bool:
    """Whether `Features.select` would take this name."""
    patterns = [pattern] if isinstance(pattern, str) else [str(given) for given in pattern]
    parts = [part.strip() for given in patterns for part in given.split(",")]
    return name in patterns or name in parts or any(fnmatchcase(name, part) for part in parts)
