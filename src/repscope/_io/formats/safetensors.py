""".safetensors: our own feature files, and plain ones.

The library checks the header. Tensors are then mapped one by one, because its NumPy side copies
them and has no bfloat16.
"""

import json
import math
import struct
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from safetensors import safe_open

from repscope._base import InputError, as_note, refuse_newer
from repscope._compute import memory
from repscope._data.arrays import Index, dtype_when_read
from repscope._data.rows.names import RowNames, Trust, names_rows, unreadable
from repscope._data.snapshot import Snapshot
from repscope._data.store import FORMAT, IDS_TENSOR, MAX_HEADER, PREFIX
from repscope._io.contents import Contents, Entry, Other, require_room
from repscope._io.paths import refuse_many_arrays

_TYPES = {"BOOL": "bool", "BF16": "bfloat16", "F16": "float16", "F32": "float32", "F64": "float64"}
_TYPES |= {
    f"{code}{bits}": f"{name}{bits}"
    for code, name in (("I", "int"), ("U", "uint"))
    for bits in (8, 16, 32, 64)
}


def read_safetensors(source: Snapshot) -> Contents:
    with source.open() as file:
        (length,) = struct.unpack("<Q", file.read(8))
        source.require(8 + length)
        header = json.loads(file.read(min(length, MAX_HEADER)))
    metadata = header.pop("__metadata__", None) or {}
    version = int(metadata.get(PREFIX + "format", 0))
    refuse_newer("It", version, FORMAT)
    refuse_many_arrays(source, len(header))
    source.require(8 + length + max((tensor["data_offsets"][1] for tensor in header.values()), default=0))
    # The library maps the whole file, which a cap on memory may forbid although each layer would fit.
    if source.plain and (source.size < memory.SMALL or source.size < memory.available()):
        with safe_open(source.path, "numpy"):
            pass
    found = {name: _entry(source, name, tensor, 8 + length) for name, tensor in header.items()}
    if version:
        return _ours(found, metadata, version)
    contents = Contents(how=["A plain file: layers are in natural order."], provenance=dict(metadata))
    contents.add("", found)
    for key, value in metadata.items():
        if names_rows(key) and value.startswith("["):
            contents.row_names = unreadable(f"the metadata {key!r}")
    return contents


def _entry(source: Snapshot, name: str, tensor: dict[str, Any], origin: int) -> Entry | Other:
    if tensor["dtype"] not in _TYPES:
        return Other(f"values of type {tensor['dtype']}. Save them as float16 or float32")
    shape, dtype = tuple(tensor["shape"]), _TYPES[tensor["dtype"]]
    start, end = tensor["data_offsets"]
    if end - start != math.prod(shape) * _on_disk(dtype).itemsize:
        raise ValueError(f"the tensor {name!r} has {end - start:,} bytes for the shape {shape}")
    return Entry(shape, dtype, partial(_fetch, source, name, origin + start, shape, dtype))


def _on_disk(dtype: str) -> np.dtype:
    return np.dtype("uint16" if dtype == "bfloat16" else dtype).newbyteorder("<")


def _fetch(
    source: Snapshot, name: str, offset: int, shape: tuple[int, ...], dtype: str, index: Index
) -> np.ndarray:
    part = source.map(offset, shape, _on_disk(dtype))[(*index, ...)]
    if dtype != "bfloat16":
        return part.astype(dtype, copy=False)
    require_room(part.shape, 4, name)
    wide = part.astype(np.uint32)
    wide <<= 16  # a bfloat16 is the upper half of a float32
    return wide.view(np.float32)


def _ids(text: str | bytes) -> RowNames:
    """As they were saved: a word vector's id may be a space."""
    ids = json.loads(text)
    plain = isinstance(ids, list) and all(isinstance(item, str) and item for item in ids)
    return RowNames(tuple(ids)) if plain else RowNames.given(ids, len(ids))


def _with_other_names(ids: RowNames | None, text: str) -> RowNames | None:
    found = [] if ids is None else [ids]
    for saved in json.loads(text):
        values = tuple(map(str, saved["values"]))
        found.append(RowNames(values, str(saved["source"]), Trust[saved["trust"].upper()]))
    if len({len(names.values) for names in found}) > 1:
        raise ValueError("the names of its rows differ in number")
    return replace(found[0], rivals=tuple(found[1:])) if found else None


def _groups(text: str, rows: set[int]) -> tuple[str, ...]:
    """From runs of one label. `rows` are the layers' numbers of rows, which bound what is made."""
    runs = json.loads(text)
    counts = [count for _, count in runs]
    if not all(type(count) is int and count > 0 for count in counts) or rows != {sum(counts)}:
        raise ValueError("its groups are not one for each row")
    return tuple(label for label, count in runs for _ in range(count))


def _ours(found: dict[str, Any], metadata: dict[str, str], version: int) -> Contents:
    texts = json.loads(metadata[PREFIX + "notes"])
    codes = json.loads(metadata.get(PREFIX + "note_codes", "null")) or ["given"] * len(texts)
    contents = Contents(
        provenance=dict(json.loads(metadata[PREFIX + "provenance"])),
        notes=[as_note(str(text), str(code)) for text, code in zip(texts, codes, strict=True)],
        how=[f"A repscope feature file, format {version}."],
        is_ours=True,
    )
    if IDS_TENSOR in found:
        contents.row_names = _ids(found.pop(IDS_TENSOR).read().tobytes())
    elif IDS_TENSOR in metadata:
        contents.row_names = _ids(metadata[IDS_TENSOR])
    contents.row_names = _with_other_names(contents.row_names, metadata.get(PREFIX + "row_names", "[]"))
    layers = json.loads(metadata[PREFIX + "layers"])
    if {layer["name"] for layer in layers} != found.keys():
        raise InputError(
            "Its tensors are not the layers that its metadata lists, so another program has changed it. "
            "Save it without the metadata, or again with Features.save."
        )
    for layer in layers:
        if layer["kind"] not in ("features", "rdm", "kernel"):
            raise ValueError(f"a layer is of the unknown kind {layer['kind']!r}")
        dtype_when_read(layer["dtype"])  # fails for an unknown one
        squared = layer.get("squared", False)
        if not isinstance(squared, bool) or (squared and layer["kind"] != "rdm"):
            raise ValueError(f"a layer of the kind {layer['kind']!r} has squared={squared!r}")
        contents.entries[layer["name"]] = replace(
            found[layer["name"]], kind=layer["kind"], dtype=layer["dtype"], squared=squared
        )
    contents.layers = list(contents.entries)
    if PREFIX + "groups" in metadata:
        rows = {entry.shape[0] for entry in contents.entries.values() if math.prod(entry.shape)}
        contents.row_groups = _groups(metadata[PREFIX + "groups"], rows)
    return contents
