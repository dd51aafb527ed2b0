""".h5 and .hdf5."""

from functools import partial
from typing import Any

import h5py
import numpy as np

from repscope._errors import InputError
from repscope.io._contents import Contents, Entry, Index, Other, dtype_name, numbers, require_room
from repscope.io._source import Source


def read_hdf5(source: Source) -> Contents:
    found: dict[str, Any] = {}

    def visit(name: str, node: Any) -> None:
        if "pandas_type" in node.attrs:
            raise InputError(
                "It is a pandas store, whose arrays are not the table's columns in order. "
                "Save the table with to_parquet or to_csv."
            )
        if isinstance(node, h5py.Dataset):
            found[name] = dataset(source, node)

    with source.open() as stream, h5py.File(stream, "r") as file:
        if stream.seek(0) == 0 and stream.read(6) == b"MATLAB":
            from repscope.io._matlab import read_matlab

            return read_matlab(source)
        file.visititems(visit)
    contents = Contents()
    contents.add("", found)
    return contents


def dataset(source: Source, node: Any, transposed: bool = False) -> Entry | Other:
    if node.shape is None:
        return Other("empty")
    if node.external or node.is_virtual:
        return Other("a link to data in other files. Copy the values into this one")
    if node.dtype.hasobject and not h5py.check_string_dtype(node.dtype):
        return Other("references, or rows of different lengths")
    if node.size and node.id.get_storage_size() == 0:
        return Other("a dataset that was created but never written")
    shape = node.shape[::-1] if transposed else node.shape
    return Entry(shape, dtype_name(node.dtype), partial(_fetch, source, node.name, transposed))


def _fetch(source: Source, name: str, transposed: bool, index: Index) -> np.ndarray:
    with source.open() as stream, h5py.File(stream, "r") as file:
        node = file[name]
        if transposed:
            index = (*index, *[slice(None)] * (node.ndim - len(index)))[::-1]
        require_room(np.broadcast_to(0, node.shape)[index].shape, node.dtype.itemsize, name)
        if h5py.check_string_dtype(node.dtype):
            return np.asarray(node.asstr("utf-8", "replace")[index], dtype=object)
        part = numbers(node[index], name)
    return part.T if transposed else part
