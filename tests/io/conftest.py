import gzip
import json
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pyarrow
import pytest
import scipy.io
from safetensors.numpy import save_file

import repscope as rs

MATLAB_HEADER = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM"


def save_mat73(path, variables):
    """Lay variables out as MATLAB's -v7.3 does. A list of dicts is an array of structs."""

    def put(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, item in value.items():
                put(node, field, item)
        elif isinstance(value, list) and isinstance(value[0], dict):
            node, kind = group.create_group(name), "struct"
            for field in value[0]:
                node[field] = references([record[field] for record in value])
        elif isinstance(value, list):
            node, kind = group.create_dataset(name, data=references(value)), "cell"
        elif isinstance(value, str):
            codes = np.frombuffer(value.encode("utf-16-le"), "<u2")
            node, kind = group.create_dataset(name, data=codes[:, None]), "char"
        else:
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    def references(values):
        heap = file.require_group("#refs#")
        return np.array([[put(heap, str(len(heap)), value).ref] for value in values], h5py.ref_dtype)

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with open(path, "r+b") as file:
        file.write(MATLAB_HEADER)


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array


def save_torch(path, value, **options):
    import torch

    torch.save(torch.from_numpy(value), path, **options)


def frame(x):
    return pd.DataFrame(x).add_prefix("f")


def gzipped(write):
    def write_and_pack(path, x):
        write(plain := path.with_suffix(""), x)
        path.write_bytes(gzip.compress(plain.read_bytes()))

    return write_and_pack


def save_arrow_stream(path, x):
    table = pyarrow.table({"embedding": list(x)})
    with pyarrow.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=4)


def save_classic_netcdf(path, x):
    with scipy.io.netcdf_file(path, "w") as file:
        file.createDimension("item", len(x))
        file.createDimension("unit", x.shape[1])
        file.createVariable("x", "d", ("item", "unit"))[:] = x


WRITERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "big-endian.npy": lambda path, x: np.save(path, x.astype(">f8")),
    "a.npz": np.savez,
    "compressed.npz": np.savez_compressed,
    "plain.safetensors": lambda path, x: save_file({"x": x}, path),
    "ours.safetensors": lambda path, x: rs.Features(x).save(path),
    "a.pt": save_torch,
    "legacy.pth": lambda path, x: save_torch(path, x, _use_new_zipfile_serialization=False),
    "a.h5": lambda path, x: save_hdf5(path, {"group/x": x}),
    "v4.mat": lambda path, x: scipy.io.savemat(path, {"x": x}, format="4"),
    "v5.mat": lambda path, x: scipy.io.savemat(path, {"x": x, "lr": 0.1, "title": "run"}),
    "v7.mat": lambda path, x: scipy.io.savemat(path, {"x": x}, do_compression=True),
    "v73.mat": lambda path, x: save_mat73(path, {"x": x}),
    "a.parquet": lambda path, x: frame(x).to_parquet(path),
    "lists.parquet": lambda path, x: pd.DataFrame({"embedding": list(x)}).to_parquet(path),
    "a.xlsx": lambda path, x: frame(x).to_excel(path),
    "a.csv": lambda path, x: pd.DataFrame(x).to_csv(path),
    "a.tsv": lambda path, x: frame(x).to_csv(path, sep="\t", index=False),
    "a.txt": np.savetxt,
    "a.jsonl": lambda path, x: path.write_text("\n".join(json.dumps({"v": row}) for row in x.tolist())),
    "a.feather": lambda path, x: frame(x).to_feather(path),
    "stream.arrow": save_arrow_stream,
    "classic.nc": save_classic_netcdf,
}
for packed in ("a.csv", "a.jsonl", "fortran.npy", "a.npz", "a.h5", "a.pt", "ours.safetensors", "v7.mat"):
    WRITERS[f"{packed}.gz"] = gzipped(WRITERS[packed])


@pytest.fixture(scope="session")
def x():
    # Sixty-fourths are exact in every type and in few digits.
    return np.random.default_rng(0).integers(-127, 128, size=(12, 5)) / 64


@pytest.fixture(scope="session", params=WRITERS)
def saved(request, tmp_path_factory, x):
    """`x` in each format."""
    path = tmp_path_factory.mktemp("saved") / request.param
    WRITERS[request.param](path, x)
    return path


@pytest.fixture
def save():
    return SimpleNamespace(mat73=save_mat73, hdf5=save_hdf5)


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """A folder for property-based tests, whose examples share their fixtures."""
    return tmp_path_factory.mktemp("scratch")
