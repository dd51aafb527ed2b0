""".npy and .npz."""

import math
import struct
import zipfile
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from repscope._data.arrays import Index
from repscope._data.snapshot import Snapshot, reading, refusal
from repscope._io.contents import Contents, Entry, Other, Whole, dtype_name, native, require_room
from repscope._io.paths import refuse_many_arrays

_PICKLED = "Python objects, which are never unpickled. Save a plain array, as with np.stack or .astype(str)"


def read_npy(source: Snapshot) -> Contents:
    with source.open() as file:
        shape, fortran, dtype = _header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise refusal(source.path, f"holds {_PICKLED}.")
    end = offset + math.prod(shape) * dtype.itemsize
    source.require(end)
    with source.open() as file:
        file.seek(end)
        if file.read(6) == npy.MAGIC_PREFIX:
            raise refusal(
                source.path,
                "holds several arrays, saved one after another. Join them with "
                "np.concatenate if they are batches, or save them with np.savez if they are layers.",
            )
    fetch = partial(_mapped, source, offset, shape, dtype, fortran)
    return Contents({"layer0": Entry(shape, dtype_name(dtype), fetch)})


def read_npz(source: Snapshot) -> Contents:
    found: dict[str, Entry | Other] = {}
    with source.open() as file, zipfile.ZipFile(file) as archive:
        refuse_many_arrays(source, len(archive.infolist()))
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            if name == member.filename or name.startswith("__MACOSX/"):
                continue
            with archive.open(member) as stream:
                shape, fortran, dtype = _header(stream)
                start = stream.tell()
            if dtype.hasobject:
                found[name] = Other(_PICKLED, is_single=not shape)
                continue
            size = math.prod(shape) * dtype.itemsize
            if start + size > member.file_size:
                raise ValueError(f"the array {name!r} is shorter than its shape {shape}")
            # Small members go through zipfile, which verifies their checksum.
            if member.compress_type == zipfile.ZIP_STORED and size > 2**25:
                fetch = partial(_mapped, source, _data_offset(file, member) + start, shape, dtype, fortran)
                found[name] = Entry(shape, dtype_name(dtype), fetch)
            else:
                whole = Whole(partial(_unzipped, source, member, shape, dtype))
                found[name] = Entry(shape, dtype_name(dtype), whole, copied=True)
    if found.keys() >= {"format", "shape", "data"} and found.keys() & {"indptr", "row", "coords", "offsets"}:
        return _sparse(source, found["data"])
    contents = Contents()
    contents.add("", found)
    return contents


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    version = npy.read_magic(file)
    return (npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0)(file)


def _mapped(
    source: Snapshot, offset: int, shape: tuple[int, ...], dtype: np.dtype, fortran: bool, index: Index
) -> np.ndarray:
    return native(source.map(offset, shape, dtype, fortran)[(*index, ...)])


def _data_offset(file: IO[bytes], member: zipfile.ZipInfo) -> int:
    file.seek(member.header_offset + 26)
    return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))


def _unzipped(
    source: Snapshot, member: zipfile.ZipInfo, shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    with source.open() as file:
        require_room(shape, dtype.itemsize, member.filename.removesuffix(".npy"))
        file.seek(_data_offset(file, member))
        # A ZipFile would read the whole directory again for each member.
        stream = zipfile.ZipExtFile(file, "r", member)
        return native(npy.read_array(stream, allow_pickle=False))


def _sparse(source: Snapshot, data: Entry | Other) -> Contents:
    """What scipy.sparse.save_npz writes."""
    assert isinstance(data, Entry)
    with source.open() as file, np.load(file, allow_pickle=False) as archive:
        shape = tuple(archive["shape"].tolist())
    dense = Whole(partial(_densified, source, shape, data.dtype))
    entry = Entry(shape, data.dtype, dense, copied=True, sparse=partial(_as_csr, source))
    return Contents({"layer0": entry}, how=["A SciPy sparse matrix."])


def _densified(source: Snapshot, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    with reading(source.path):
        require_room(shape, np.dtype(dtype).itemsize, "layer0")
        return _as_csr(source).toarray()


def _as_csr(source: Snapshot) -> Any:
    from scipy.sparse import load_npz

    with source.open() as file:
        matrix = load_npz(file).tocsr()
        matrix.check_format()
        return matrix
