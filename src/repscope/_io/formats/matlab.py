""".mat, of both kinds. Structs become dicts and cells become lists, in MATLAB's own order."""

import io
import math
import struct
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from repscope._compute import memory
from repscope._data.arrays import Index
from repscope._data.snapshot import MAPPABLE, Snapshot
from repscope._io.contents import Contents, Entry, Other, Whole, native, numbers, require_room
from repscope._io.paths import refuse_many_arrays

_NUMERIC = {"double": "float64", "single": "float32", "logical": "bool", "sparse": "float64"}
_NUMERIC |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_HEADER = 128  # bytes, from version 5 on
_DESCRIPTION = 4096  # bytes at the start of a variable that hold its name, shape and class
_COMPRESSED, _OPAQUE = 15, 17  # the type of a data element, and the class of an object
_OBJECT = Other("a MATLAB object, such as a table or string. Convert it with table2array or cellstr")


def read_matlab(source: Snapshot) -> Contents:
    with source.open() as file:
        head = file.read(520)
    new = b"\x89HDF" in (head[:4], head[512:516]) or head.startswith(b"MATLAB 7.3")
    variables = _variables_hdf5(source) if new else _variables(source, head)
    contents = Contents()
    if new:
        contents.how.append("Version 7.3, whose arrays are stored transposed and are turned back.")
    counts: Counter[str] = Counter()
    for variable, value in variables.items():
        if rdms := _rdm_records(value):
            contents.groups[variable] = [_add_rdm(contents, variable, record, counts) for record in rdms]
    if contents.groups:
        contents.layers = list(contents.entries)
        contents.how.append("Each struct with a field 'RDM' is one RDM, named by its field 'name'.")
    contents.add("", {name: value for name, value in variables.items() if name not in contents.groups})
    return contents


def _rdm_records(value: Any) -> list[dict[str, Any]]:
    """The structs of the RSA toolbox, with the fields RDM and name."""
    if isinstance(value, list):
        return [record for item in value for record in _rdm_records(item)]
    return [value] if isinstance(value, dict) and isinstance(value.get("RDM"), Entry) else []


def _add_rdm(contents: Contents, variable: str, record: dict[str, Any], counts: Counter[str]) -> str:
    given = record.get("name")
    name = stem = given.strip() if isinstance(given, str) and given.strip() else variable
    while name in contents.entries:
        counts[stem] += 1
        name = f"{stem} ({counts[stem] + 1})"
    contents.entries[name] = replace(record["RDM"], kind="rdm")
    return name


def _squeezed(entry: Entry | Other) -> Entry | Other:
    """MATLAB has no vectors or scalars, only matrices with sides of 1."""
    if isinstance(entry, Other) or len(entry.shape) != 2 or 1 not in entry.shape:
        return entry
    shape = tuple(side for side in entry.shape if side != 1)
    return replace(entry, shape=shape, fetch=partial(_reshaped, entry, shape))


def _reshaped(entry: Entry, shape: tuple[int, ...], index: Index) -> np.ndarray:
    return entry.read().reshape(shape)[(*index, ...)]


def _text(rows: list[str]) -> str | list[str]:
    return "".join(rows) if len(rows) < 2 else [row.rstrip() for row in rows]


def _variables(source: Snapshot, head: bytes) -> dict[str, Any]:
    from scipy.io import whosmat

    with source.open() as file:
        version_4 = 0 in head[:4]
        spans = _spans(source, file, head, version_4)
        file.seek(0)
        listed = whosmat(file) if version_4 else [_described(file, head[:_HEADER], span) for span in spans]
    found: dict[str, Any] = {}
    for (name, shape, kind), span in zip(listed, spans, strict=True):
        load = partial(_load, source, b"" if version_4 else head[:_HEADER], span, name)
        if name.startswith("__"):
            continue
        if kind in _NUMERIC:
            read = partial(_variable, load, name, shape, _NUMERIC[kind])
            found[name] = _squeezed(Entry(shape, _NUMERIC[kind], Whole(read), copied=True))
        elif kind in ("struct", "cell", "char"):
            memory.require(len(span), f"The {kind} {name!r}", MAPPABLE)
            found[name] = _convert(load())
        else:
            found[name] = _OBJECT
    return found


def _described(file: BinaryIO, header: bytes, span: range) -> tuple[str, tuple[int, ...], str]:
    """As `whosmat` lists one variable. That fails on an object, which has a name in place of a shape."""
    from scipy.io import whosmat

    file.seek(span.start)
    start = plain = file.read(min(len(span), _DESCRIPTION))
    order = "<" if header.endswith(b"IM") else ">"
    if struct.unpack_from(order + "I", start)[0] == _COMPRESSED:
        plain = zlib.decompressobj().decompress(start[8:], _DESCRIPTION)
    flags, tag, size = struct.unpack_from(order + "I4xII", plain, 16)
    if flags & 0xFF != _OPAQUE:
        return whosmat(io.BytesIO(header + start))[0]
    short = tag >> 16  # the length of a name of up to four bytes, which then lies inside its tag
    return (plain[28 : 28 + short] if short else plain[32 : 32 + size]).decode("latin1"), (), "object"


def _spans(source: Snapshot, file: BinaryIO, head: bytes, version_4: bool) -> list[range]:
    """The bytes of each variable. SciPy lists the variables of a cut file as if nothing were missing."""
    spans, start = [], 0 if version_4 else _HEADER
    while start < source.size:
        source.require(start + (20 if version_4 else 8))
        file.seek(start)
        if version_4:
            size = _size_in_version_4(file.read(20))
        else:
            size = 8 + struct.unpack("<II" if head[126:128] == b"IM" else ">II", file.read(8))[1]
        spans.append(range(start, start + size))
        start += size
        refuse_many_arrays(source, len(spans))
    source.require(start)
    return spans


def _size_in_version_4(header: bytes) -> int:
    order = "<" if struct.unpack("<I", header[:4])[0] < 5000 else ">"
    kind, rows, columns, imaginary, name = struct.unpack(order + "5I", header)
    itemsize = (8, 4, 4, 2, 2, 1)[kind // 10 % 10]
    parts = 2 if imaginary and kind % 10 != 2 else 1  # a sparse matrix has its imaginary part as a column
    return 20 + name + rows * columns * itemsize * parts


def _load(source: Snapshot, header: bytes, span: range, name: str) -> Any:
    """SciPy finds a variable by passing all those before it, so a small one is given a file of its own."""
    from scipy.io import loadmat

    with source.open() as file:
        if len(span) > memory.SMALL:
            return loadmat(file, variable_names=[name])[name]
        file.seek(span.start)
        return loadmat(io.BytesIO(header + file.read(len(span))))[name]


def _variable(load: Callable[[], Any], name: str, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    require_room(shape, np.dtype(dtype).itemsize, name)
    return numbers(load(), name).astype(dtype, copy=False)


def _convert(value: Any) -> Any:
    if hasattr(value, "toarray"):
        require_room(value.shape, value.dtype.itemsize, "sparse matrix")
        value = value.toarray()
    if type(value) is not np.ndarray:
        return _OBJECT
    items = value.ravel(order="F")
    if value.dtype.names:
        records = [{name: _convert(item[name]) for name in value.dtype.names} for item in items]
        return records[0] if len(records) == 1 else records
    if value.dtype.kind == "O":
        return [_convert(item) for item in items]
    if value.dtype.kind == "U":
        return _text(items.tolist())
    return _squeezed(Entry.of(native(value)))


def _variables_hdf5(source: Snapshot) -> dict[str, Any]:
    from repscope._io.formats.hdf5 import opened

    with opened(source) as file:
        refuse_many_arrays(source, len(file))
        return {name: _convert_node(source, file[name]) for name in file if not name.startswith("#")}


def _convert_node(source: Snapshot, node: Any) -> Any:
    from repscope._io.formats.hdf5 import dataset, h5py

    kind = node.attrs.get("MATLAB_class", "")
    kind = kind.decode() if isinstance(kind, bytes) else str(kind)
    if node.attrs.get("MATLAB_empty"):
        return Other("empty", is_single=True)
    if kind not in (*_NUMERIC, "", "struct", "cell", "char"):
        return _OBJECT
    if "MATLAB_sparse" in node.attrs:
        return _sparse_node(node)
    if isinstance(node, h5py.Group):
        fields = {name: _convert_node(source, node[name]) for name in node}
        # In an array of structs each field is a list of references that has no class of its own.
        if fields and all(
            isinstance(fields[f], list) and "MATLAB_class" not in node[f].attrs for f in fields
        ):
            return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]
        return fields
    if h5py.check_ref_dtype(node.dtype):
        return [_convert_node(source, node.file[reference]) for reference in node[()].ravel()]
    if kind == "char":
        rows = np.atleast_2d(node[()].T).astype("<u2")
        return _text([row.tobytes().decode("utf-16-le", "replace") for row in rows])
    return _squeezed(dataset(source, node, transposed=True))


def _sparse_node(node: Any) -> Any:
    from scipy.sparse import csc_array

    shape = (int(np.ravel(node.attrs["MATLAB_sparse"])[0]), math.prod(node["jc"].shape) - 1)
    if "data" not in node:
        return _convert(csc_array(shape))
    matrix = csc_array(tuple(node[part][()].ravel() for part in ("data", "ir", "jc")), shape=shape)
    matrix.check_format()
    return _convert(matrix)
