import gzip
import os
import pickle
import re
import sys

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import repscope as rs
from repscope.io._formats import BY_SUFFIX


def read_all(path):
    return list(rs.load(path).values())


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_a_truncated_file_is_refused_by_name(saved, scratch, x, thousandths):
    content, path = saved.read_bytes(), scratch / saved.name
    path.write_bytes(content[: len(content) * thousandths // 1000])
    try:
        layers = read_all(path)
    except rs.InputError as error:
        assert saved.name in str(error)
    else:
        # Text that is cut at the end of a line, or inside its last number, is a shorter valid file.
        assert saved.suffix in (".csv", ".tsv", ".txt", ".jsonl") or saved.name == "v5.mat"
        if len(layers[0]) > 2:
            np.testing.assert_array_equal(layers[0][:-1], x[: len(layers[0]) - 1])


@pytest.mark.parametrize("suffix", BY_SUFFIX)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html>Sign in</html>", "web page"),
        (pickle.dumps([1.0]), "pickle"),
        (gzip.compress(b"1,2\n"), "gzip"),
    ],
    ids=["empty", "lfs", "html", "pickle", "gzip"],
)
def test_a_file_that_is_not_data_is_named_with_the_cause(tmp_path, suffix, content, cause):
    (path := tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(rs.InputError, match=f"{re.escape(str(path))} is .*{cause}"):
        rs.load(path)


def test_a_mislabelled_file_is_refused_with_what_it_is(saved, tmp_path):
    path = tmp_path / ("a.npz" if saved.suffix == ".npy" else "a.npy")
    path.write_bytes(saved.read_bytes())
    cause = "damaged" if saved.name == "v4.mat" else "is named as a NumPy"  # version 4 has no signature
    with pytest.raises(rs.InputError, match=cause):
        rs.load(path)


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pt"])
def test_nothing_is_unpickled(tmp_path, name):
    value = MakesFolder(tmp_path / "ran")
    if name == "a.pt":
        torch.save({"x": value}, tmp_path / name)
    else:
        (np.save if name == "a.npy" else np.savez)(tmp_path / name, np.array([value]))
    with pytest.raises(rs.InputError, match="never unpickled"):
        rs.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_missing_library_gives_the_install_command(saved, monkeypatch, x):
    for module in ("torch", "openpyxl", "pyarrow.parquet"):
        monkeypatch.setitem(sys.modules, module, None)
    extra = {".pt": "models", ".pth": "models", ".xlsx": "tables", ".parquet": "tables"}.get(saved.suffix)
    if extra is None:
        np.testing.assert_array_equal(read_all(saved), [x])
    else:
        with pytest.raises(rs.InputError, match=re.escape(f'pip install ".[{extra}]"')):
            rs.load(saved)


def test_batches_saved_one_after_another_are_not_cut_to_the_first(tmp_path, x):
    with open(tmp_path / "a.npy", "wb") as file:
        np.save(file, x)
        np.save(file, x)
    with pytest.raises(rs.InputError, match="several arrays"):
        rs.load(tmp_path / "a.npy")


def test_a_half_written_dataset_is_not_read_as_zeros(tmp_path, x):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", x.shape, "f8", chunks=(4, 5))[:8] = x[:8]
    with pytest.raises(rs.InputError, match="not written to its end"):
        rs.load(tmp_path / "a.h5")


def test_complex_numbers_are_refused(tmp_path, x):
    np.savez(tmp_path / "a.npz", real=x, spectrum=x * 1j)
    with pytest.raises(rs.InputError, match="'spectrum' is complex"):
        rs.load(tmp_path / "a.npz")


def test_paths_that_hold_nothing(tmp_path, x):
    for path, cause in [
        (tmp_path, "holds no file"),
        (tmp_path / "a.npy", "does not exist"),
        (x, "rs.Features"),
    ]:
        with pytest.raises(rs.InputError, match=cause):
            rs.load(path)
