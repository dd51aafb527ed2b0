""".h5 and .hdf5."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import h5py
import numpy as np

from repscope._errors import InputError
from repscope.io._contents import Contents, Entry, Index, Other, dtype_name, numbers, require_room
from repscope.io._source import Source


@contextmanager
def opened(source: Source) -> Iterator[Any]:
    with source.open() as stream:
        try:
            file = h5py.File(stream.name, "r")
        except BlockingIOError:
            raise InputError("Another program has it open for writing. Close it there first.") from None
        with file:
            yield file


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

    with opened(source) as file:
        file.visititems(visit)
        if "rsatoolbox_version" in file.attrs and "dissimilarities" in found:
            return _rsatoolbox(found)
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
    shape = node.shape[::-1] if transposed else node.shape
    return Entry(shape, dtype_name(node.dtype), partial(_fetch, source, node.name, transposed), copied=True)


def _fetch(source: Source, name: str, transposed: bool, index: Index) -> np.ndarray:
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
        if h5py.check_string_dtype(node.dtype):
            return np.asarray(node.asstr("utf-8", "replace")[index], dtype=object)
        part = numbers(node[index], name)
    return part.T if transposed else part


def _is_unfinished(node: Any) -> bool:
    if node.chunks is None:
        return bool(node.size) and node.id.get_storage_size() == 0
    return bool(
        node.id.get_num_chunks() < math.prod(-(-a // b) for a, b in zip(node.shape, node.chunks, strict=True))
    )


def _rsatoolbox(found: dict[str, Any]) -> Contents:
    """What rsatoolbox's RDMs.save writes: one condensed RDM per row."""
    stack, named = found["dissimilarities"].read(), found.get("rdm_descriptors/name")
    names = [str(name) for name in named.read().ravel()] if isinstance(named, Entry) else []
    if len(set(names)) != len(stack):
        names = [f"layer{place}" for place in range(len(stack))]
    entries = {name: replace(Entry.of(row), kind="rdm") for name, row in zip(names, stack, strict=True)}
    return Contents(entries, layers=names, how=["RDMs saved by rsatoolbox."])
