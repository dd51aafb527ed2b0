import pickle
import tracemalloc

import h5py
import numpy as np
import pytest
import torch

import repscope as rs
from repscope._compute import memory
from repscope._data import Stored

SHAPE = (9000, 1000)  # 36 MB as float32: above the size at which a file is read at once


def peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def large():
    return np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors", "a.pt"])
def test_a_large_file_is_not_copied_into_memory(tmp_path, large, name):
    path = tmp_path / name
    {
        "a.npy": lambda: np.save(path, large),
        "a.npz": lambda: np.savez(path, layer=large),
        "a.safetensors": lambda: rs.Features(large).save(path),
        "a.pt": lambda: torch.save(torch.from_numpy(large), path),
    }[name]()
    assert peak(lambda: [layer[-1].sum() for layer in rs.load(path).values()]) < large.nbytes / 4
    assert np.array_equal(*rs.load(path).values(), large)


def test_saving_holds_one_layer_at_a_time(tmp_path):
    layer = Stored((1000, 500), "float32", lambda: np.ones((1000, 500), np.float32))
    features = rs.Features([layer] * 10)
    assert peak(lambda: features.save(tmp_path / "a.safetensors")) < 2 * layer.nbytes


def test_a_large_file_can_be_saved_over_while_it_is_read(tmp_path, large):
    path = tmp_path / "a.safetensors"
    rs.Features({"a": large[:, :3], "b": large}).save(path)
    features = rs.load(path)
    assert np.array_equal(pickle.loads(pickle.dumps(features))["a"], large[:, :3])
    features.select("b").save(path)
    assert np.array_equal(rs.load(path)["b"], large)
    assert np.array_equal(features["a"], large[:, :3])


def test_a_file_that_is_rewritten_in_place_never_gives_the_new_numbers(tmp_path, large, x):
    path = tmp_path / "a.npy"
    np.save(path, large)
    lazy = rs.load(path)
    np.save(path, x)
    small = rs.load(path)
    np.save(path, 2 * x)
    assert np.array_equal(small["layer0"], x)
    with pytest.raises(rs.InputError, match="has changed since it was loaded"):
        lazy["layer0"]


def test_sizes_are_refused_from_the_header(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (10**7, 10**6), "f4", chunks=(100, 100))
    with pytest.raises(rs.InputError, match=r"needs 40\.0 TB of memory.*\.safetensors"):
        rs.load(tmp_path / "a.h5")
    with open(tmp_path / "a.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**7, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(rs.InputError, match="truncated: it has 128 bytes"):
        rs.load(tmp_path / "a.npy")


def test_a_compressed_array_or_table_too_large_for_the_free_memory_is_refused(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", large=np.zeros(SHAPE, np.float32), small=np.eye(9000, 2))
    (tmp_path / "a.csv").write_text(("1," * 99 + "1\n") * 50_000)
    monkeypatch.setattr(memory, "available", lambda: 10**7)
    with pytest.raises(rs.InputError, match=r"'large' of shape \(9000, 1000\) needs 36\.0 MB"):
        rs.load(tmp_path / "a.npz")
    assert rs.load(tmp_path / "a.npz", layers="small").n == 9000
    with pytest.raises(rs.InputError, match=r"needs 40\.0 MB"):
        rs.load(tmp_path / "a.csv")
