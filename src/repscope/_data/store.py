"""Writing our feature file: safetensors, with what else `Features` holds in its metadata.

The safetensors library writes only from arrays that are all in memory, so the bytes are laid out here.
"""

import json
import os
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from repscope._base import InputError, Note
from repscope._base.files import PathLike, atomic
from repscope._base.json_values import plain
from repscope._data.arrays import Stored
from repscope._data.rows.names import RowNames
from repscope._data.snapshot import Snapshot

FORMAT = 2  # the newest that is read
_UNSQUARED_FORMAT = 1  # written whenever it suffices, so that earlier releases open the file
PREFIX = "repscope."
IDS_TENSOR = PREFIX + "ids"
MAX_HEADER = 100_000_000  # the safetensors library refuses a longer one

_INLINE_IDS = 2**23  # bytes of ids above which they move from the header to a tensor
_CHUNK = 2**24
_OTHER_FORMATS = ".npy .npz .pt .pth .h5 .hdf5 .mat .csv .tsv .txt .xlsx .parquet .jsonl .json .pkl"


class Metadata(NamedTuple):
    """What a feature file holds beside its layers."""

    row_names: RowNames | None
    groups: Sequence[str] | None
    provenance: Mapping[str, Any]
    notes: Sequence[Note]


def is_feature_file(path: Path) -> bool:
    """Whether repscope wrote this file. A model's weights are safetensors too."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return PREFIX + "format" in (file.metadata() or {})
    except (SafetensorError, OSError):
        return False


def check_name(path: PathLike) -> None:
    if (suffix := Path(path).suffix.lower()) in _OTHER_FORMATS.split():
        raise InputError(
            f"Cannot write {path}: features are saved as safetensors, not as {suffix}. "
            "End the name with .safetensors."
        )


def save(path: PathLike, layers: Mapping[str, Stored], about: Metadata) -> dict[str, Stored]:
    """Write the layers one at a time, so that lazy ones are never all in memory.

    Returns the layers that came from the file that was replaced, now reading from the new one.
    """
    check_name(path)
    for name in ("__metadata__", IDS_TENSOR):
        if name in layers:
            raise InputError(f"A layer is named {name!r}, which the file format reserves. Rename it.")
    readers = {name: layer.read for name, layer in layers.items()}
    metadata = _metadata(layers, about)
    if about.row_names is not None and about.row_names.ids is not None:
        ids = json.dumps(about.row_names.ids, separators=(",", ":"))
        if len(ids) <= _INLINE_IDS:
            metadata[IDS_TENSOR] = ids
        else:
            readers[IDS_TENSOR] = lambda: np.frombuffer(ids.encode(), np.uint8)

    # A lazy layer's type is known only once it is read, so the header gets room now and is written last.
    widest = {"dtype": "BOOL", "shape": [2**63] * 2, "data_offsets": [2**63] * 2}
    room = -(-len(_header(metadata, dict.fromkeys(readers, widest))) // 64) * 64 + 56
    if room > MAX_HEADER:
        raise InputError(
            f"Cannot write {path}: the provenance, notes, groups and index take {room:,} bytes, and the "
            f"format allows {MAX_HEADER:,}. Keep large values in a file of their own."
        )
    target = Path(os.path.realpath(Path(path).expanduser()))
    with atomic(path, ours=is_feature_file) as scratch:
        with open(scratch, "wb") as file:
            file.seek(8 + room)
            entries = _write_all(readers, file)
            file.seek(0)
            file.write(struct.pack("<Q", room) + _header(metadata, entries).ljust(room))
        source = Snapshot(target, written_as=scratch)
    # Windows cannot keep a replaced file open, so the layers that came from it move to the new one.
    moved = [name for name, layer in layers.items() if layer.file == target]
    if moved:
        source.hold()
    return {name: replace(layers[name], read=_reader(source, entries[name], 8 + room)) for name in moved}


def _write_all(readers: dict[str, Callable[[], np.ndarray]], file: BinaryIO) -> dict[str, Any]:
    origin, entries, uneven = file.tell(), {}, {}
    for name, read in readers.items():
        array = read()
        if array.nbytes % 8:
            uneven[name] = array.itemsize
        else:
            entries[name] = _write(array, file, origin)
        del array
    # The format allows no gaps, so only this order keeps every tensor aligned for memory mapping.
    for name in sorted(uneven, key=lambda name: -uneven[name]):
        entries[name] = _write(readers[name](), file, origin)
    return entries


def _reader(source: Snapshot, entry: dict[str, Any], origin: int) -> Callable[[], np.ndarray]:
    code = entry["dtype"]
    dtype = np.dtype("?" if code == "BOOL" else f"<{code[0].lower()}{int(code[1:]) // 8}")
    return partial(source.map, origin + entry["data_offsets"][0], tuple(entry["shape"]), dtype)


def _metadata(layers: Mapping[str, Stored], about: Metadata) -> dict[str, str]:
    facts = [_layer_facts(name, layer) for name, layer in layers.items()]
    version = FORMAT if any(layer.squared for layer in layers.values()) else _UNSQUARED_FORMAT
    notes, others = about.notes, _other_names(about.row_names)
    content = {"format": version, "layers": facts, "provenance": about.provenance, "notes": notes}
    if notes:
        content["note_codes"] = [note.code for note in notes]
    if others:
        content["row_names"] = others
    if about.groups is not None:
        # No new format: a release that ignores these refuses the designs that would use them.
        content["groups"] = [[label, sum(1 for _ in run)] for label, run in groupby(about.groups)]
    try:
        json.dumps(list(layers), ensure_ascii=False).encode()
        return {PREFIX + key: json.dumps(plain(value), default=_path_text) for key, value in content.items()}
    except (TypeError, UnicodeError) as error:
        raise InputError(
            f"The layer names or provenance cannot be saved: {error}. Use text, numbers, lists and dicts."
        ) from error


def _layer_facts(name: str, layer: Stored) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": name, "kind": layer.kind, "dtype": layer.dtype}
    if layer.squared:
        facts["squared"] = True
    return facts


def _other_names(names: RowNames | None) -> list[dict[str, Any]]:
    """What names the rows but is not their ids, best first. The rivals are left out if they are long."""
    if names is None:
        return []
    first, *rivals = (
        {"source": each.source, "trust": each.trust.name.lower(), "values": each.values}
        for each in (names, *names.rivals)
    )
    rivals = rivals if len(json.dumps(rivals)) <= _INLINE_IDS else []
    return rivals if names.ids is not None else [first, *rivals]


def _path_text(value: Any) -> str:
    if not isinstance(value, Path):
        raise TypeError(f"{value!r} is not a JSON value")
    return str(value)


def _header(metadata: dict[str, str], entries: dict[str, Any]) -> bytes:
    return json.dumps({"__metadata__": metadata, **entries}, separators=(",", ":")).encode()


def _write(array: np.ndarray, file: BinaryIO, origin: int) -> dict[str, Any]:
    """Append one tensor, and return its entry in the header."""
    kind, size = array.dtype.kind, min(array.itemsize, 8)
    start, step = file.tell() - origin, max(1, _CHUNK // array[:1].nbytes)
    for row in range(0, len(array), step):
        file.write(np.ascontiguousarray(array[row : row + step], dtype=f"<{kind}{size}").data)
    return {
        "dtype": "BOOL" if kind == "b" else f"{kind.upper()}{8 * size}",
        "shape": list(array.shape),
        "data_offsets": [start, file.tell() - origin],
    }
