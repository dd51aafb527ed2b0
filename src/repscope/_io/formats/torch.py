""".pt and .pth, through torch's loader for weights, which builds tensors and plain containers only."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from repscope._compute import memory
from repscope._data.arrays import Index
from repscope._data.snapshot import MAPPABLE, Snapshot, refusal
from repscope._io.contents import Contents, Entry, numbers, require_room
from repscope._io.paths import optional


def read_torch(source: Snapshot) -> Contents:
    with source.open() as file:
        zipped = file.read(2) == b"PK"
        if zipped:  # importing torch takes seconds, and a cut file can be refused without it
            zipfile.ZipFile(file).close()
    mapped = zipped and source.plain and source.size > memory.SMALL
    if not mapped:
        memory.require(source.size, "Reading it", MAPPABLE)
    torch = optional("torch", "models")
    try:
        with warnings.catch_warnings(), ExitStack() as stack:
            warnings.simplefilter("ignore")  # about pickle protocols, which the user cannot act on
            given = source.path if source.plain else stack.enter_context(source.open())
            saved = torch.load(given, map_location="cpu", weights_only=True, mmap=mapped)
    except (pickle.UnpicklingError, RuntimeError) as error:
        # Torch has no type or field for a failed map, nor for the object that it refused.
        if "mmap" in str(error):
            memory.require(source.size, "Reading it", MAPPABLE)
        named = re.search(r"GLOBAL (\S+)|(TorchScript)", str(error))
        if not named and (protocol := _protocol(source, zipped)) > 3:
            raise refusal(
                source.path,
                f"was saved with pickle protocol {protocol}, which torch reads only by running "
                "code from the file. Save it again with torch.save's default, pickle_protocol=2.",
            ) from None
        if not named:
            raise ValueError("it is not what torch.save writes for tensors") from error
        raise refusal(
            source.path,
            f"holds a Python object ({named[1] or named[2]}), and objects are never unpickled. "
            "Save tensors only, in a list or dict; torch.as_tensor converts a NumPy array.",
        ) from None
    contents = Contents(ordered=True)
    contents.add("", _wrap(saved, source if mapped else None))
    feats = contents.entries.get("feats")
    # A pool asks for the middle axis to be tokens, unless the file is known to be platonic-rep's.
    if feats is not None and len(feats.shape) == 3 and (source.axes.pool is None or "num_params" in saved):
        contents.layers, contents.layer_axis = ["feats"], 1
        contents.how.append("'feats' is taken as (items, layers, width), as platonic-rep saves it.")
    return contents


def _protocol(source: Snapshot, zipped: bool) -> int:
    with source.open() as file:
        head = file.read(2)
        if zipped:
            with zipfile.ZipFile(file) as archive:
                name = next(name for name in archive.namelist() if name.endswith("data.pkl"))
                head = archive.open(name).read(2)
    return head[1] if head[:1] == b"\x80" else 0


def _wrap(value: Any, source: Snapshot | None) -> Any:
    if isinstance(value, Mapping):
        return {key: _wrap(item, source) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_wrap(item, source) for item in value]
    if hasattr(value, "is_sparse"):
        dtype = str(value.dtype).removeprefix("torch.")
        return Entry(
            tuple(value.shape), dtype, partial(_fetch, source, value.detach()), copied=dtype == "bfloat16"
        )
    return value


def _fetch(source: Snapshot | None, tensor: Any, index: Index) -> np.ndarray:
    if source is not None:
        with source.open():  # touching a map of a file that was since cut short would kill the process
            pass
    if str(tensor.layout) != "torch.strided":
        require_room(tuple(tensor.shape), tensor.element_size(), "sparse tensor")
        tensor = tensor.to_dense()
    return numbers(tensor[index], "tensor")
