import bz2
import gzip
import lzma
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
from repscope._base.files import guarding, will_write
from repscope._io.identify import BY_SUFFIX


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
    cause = "compressed with gzip" if saved.suffix == ".gz" else cause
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
    for module in ("torch", "openpyxl", "pyarrow", "pyarrow.parquet"):
        monkeypatch.setitem(sys.modules, module, None)
    extras = {".pt": "models", ".pth": "models"}
    extras |= dict.fromkeys((".xlsx", ".parquet", ".feather", ".arrow"), "tables")
    extra = extras.get(saved.suffixes[0])
    if extra is None:
        np.testing.assert_array_equal(read_all(saved), [x])
    else:
        with pytest.raises(rs.InputError, match=re.escape(f'pip install ".[{extra}]"')):
            rs.load(saved)


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_torch_file_of_a_later_pickle_protocol_is_not_called_damaged(tmp_path, x, protocol):
    torch.save(torch.tensor(x), tmp_path / "a.pt", pickle_protocol=protocol)
    with pytest.raises(rs.InputError, match=f"pickle protocol {protocol}.*pickle_protocol=2"):
        rs.load(tmp_path / "a.pt")


def test_a_missing_hdf5_filter_is_named(tmp_path, x):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        options = {"chunks": x.shape, "compression": 499, "allow_unknown_filter": True}
        file.create_dataset("x", x.shape, "f8", **options).id.write_direct_chunk((0, 0), x.tobytes())
    with pytest.raises(rs.InputError, match=r"plugin filter 499.*pip install hdf5plugin"):
        rs.load(tmp_path / "a.h5")


@pytest.mark.parametrize(
    "error", ["ImportError('no HDF5 library')", "ValueError('numpy.dtype size changed')"]
)
def test_a_broken_h5py_is_blamed_and_not_the_file(tmp_path, monkeypatch, save, x, error):
    save.mat73(tmp_path / "a.mat", {"x": x})
    save.hdf5(tmp_path / "a.h5", {"x": x})
    (tmp_path / "h5py.py").write_text(f"raise {error}")
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("h5py", "repscope._io.formats.hdf5"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    for name in ("a.mat", "a.h5"):
        with pytest.raises(rs.InputError, match=r"package h5py, which cannot be imported.*--upgrade h5py"):
            rs.load(tmp_path / name)


def test_other_compressions_and_binary_word_vectors_are_named(tmp_path):
    for name, content, cause in [
        ("a.csv.bz2", bz2.compress(b"1,2"), "bzip2"),
        ("a.csv.xz", lzma.compress(b"1,2"), "xz"),
        ("a.csv.gz", gzip.compress(gzip.compress(b"1,2")), "gzip"),
        ("a.bin", b"1 1\nthe " + np.float32(0.5).tobytes(), "word2vec's binary format"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(rs.InputError, match=cause):
            rs.load(tmp_path / name)


def test_an_empty_column_is_named_and_no_row_is_blamed(x):
    gaps = x.copy()
    gaps[:, [2, 4]] = gaps[0, 0] = np.nan
    with pytest.raises(
        rs.InputError, match=r"in column 2 \(counting from 0\), nor in 1 more. Remove such col"
    ):
        rs.compare(gaps, x)
    with pytest.raises(rs.InputError, match="only missing values"):
        rs.compare(x, x * np.nan)


def test_models_are_not_taken_for_layers(x):
    model = rs.Features([x, x])
    for side, key in [({"a": model, "b": model}, "'a'"), ([model], "0"), ({"a": {"fc": x}}, "'a'")]:
        with pytest.raises(rs.InputError, match=rf"whole models.*models\[{key}\].*rs.compare_models"):
            rs.compare(side, x)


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


def test_a_refusal_names_its_file_once_even_if_that_name_is_one_of_its_words(tmp_path, monkeypatch, x):
    monkeypatch.chdir(tmp_path)
    os.mkdir("layer")
    np.save("layer/a.npy", np.stack([x, x]))
    with pytest.raises(rs.AmbiguousInput, match=r"^layer: The array") as refusal:
        rs.load("layer")
    assert {"pool": "mean"} in [fix.options for fix in refusal.value.readings.values()]
    (tmp_path / "layer" / "b.npy").touch()
    with pytest.raises(rs.InputError, match=r"^layer.b\.npy is empty"):
        rs.load("layer")


def test_every_file_that_is_read_is_kept_from_being_replaced(tmp_path, save, x):
    for name in ("linked.h5", "part.h5"):
        save.hdf5(tmp_path / name, {"x": x})
    layout = h5py.VirtualLayout(x.shape, x.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "x", x.shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["linked"] = h5py.ExternalLink("linked.h5", "x")
        file.create_virtual_dataset("virtual", layout)
    np.save(tmp_path / "ids.npy", np.arange(12))
    with guarding():
        rs.load(tmp_path / "a.h5", ids=tmp_path / "ids.npy")
        for path in tmp_path.iterdir():
            with pytest.raises(rs.InputError, match="would replace the input"):
                will_write(path)
