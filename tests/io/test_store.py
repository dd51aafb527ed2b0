import json
import mmap
import os
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from safetensors.torch import load_file as load_tensors

import repscope as rs
from repscope._base import Note
from repscope._base.files import guarding, will_read
from repscope._compute import memory
from repscope._data import Stored, store
from repscope._data.snapshot import Snapshot

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "features-v1.safetensors"
TYPES = st.sampled_from(["f2", "f4", "f8", "i1", "i4", "i8", "u1", "?"])


@st.composite
def features(draw):
    n = draw(st.integers(1, 5))
    layer = arrays.arrays(TYPES, st.tuples(st.just(n), st.integers(1, 3)))
    layers = draw(st.dictionaries(st.text(max_size=6), layer, min_size=1, max_size=4))
    ids = draw(st.none() | st.lists(st.text(min_size=1).filter(str.strip), min_size=n, max_size=n))
    provenance = draw(st.dictionaries(st.text(), st.none() | st.integers() | st.text(), max_size=2))
    return rs.Features(layers, ids, provenance=provenance, notes=draw(st.lists(st.text(), max_size=2)))


@given(features())
def test_what_is_saved_comes_back_here_and_in_the_plain_library(scratch, before):
    before.save(path := scratch / "a.safetensors")
    after, plain, tensors = rs.load(path), load_file(path), load_tensors(path)
    assert (list(after), after.ids, after.notes) == (list(before), before.ids, before.notes)
    assert after.provenance == before.provenance
    assert plain.keys() == before.keys()
    for name, layer in before.items():
        for copy in (after[name], plain[name], tensors[name].numpy()):
            assert_array_equal(copy, layer, strict=True)


def test_a_file_of_format_1_opens():
    features = rs.load(VERSION_1)
    assert list(features) == ["block10", "block2", "judged", "gram"]
    assert_array_equal(features["block10"], np.arange(8, dtype="f2").reshape(4, 2), strict=True)
    assert features["block2"].tolist() == [[1.5], [2.5], [-3.5], [4.5]]
    assert isinstance(features["judged"], rs.RDM) and features["judged"].matrix[1].tolist() == [1, 0, 4, 5]
    assert isinstance(features["gram"], rs.Kernel)
    assert (features.ids, features.notes) == (("é", "b", "7", "a"), ("A note.",))
    assert features.provenance == {"model": "example", "layers": 2}


def test_a_newer_format_is_refused(tmp_path, x):
    save_file({"x": x}, tmp_path / "a.safetensors", {"repscope.format": "3"})
    with pytest.raises(rs.InputError, match=r"format 3.*Upgrade repscope"):
        rs.load(tmp_path / "a.safetensors")


def test_many_ids_move_out_of_the_header(tmp_path, monkeypatch, x):
    monkeypatch.setattr(store, "_INLINE_IDS", 10)
    rs.Features(x, range(12)).save(path := tmp_path / "a.safetensors")
    with safe_open(path, "numpy") as file:
        assert "repscope.ids" not in file.metadata()
        assert json.loads(file.get_tensor("repscope.ids").tobytes())[-1] == "11"
    assert (list(rs.load(path)), rs.load(path).ids) == (["layer0"], tuple(map(str, range(12))))


def test_widened_layers_keep_their_values_and_how_coarse_they_are(tmp_path, x):
    tokens = np.stack([x, x / 3], axis=1).astype(np.float16)
    layers = {"bf": torch.tensor(x, dtype=torch.bfloat16), "mean": tokens, "strided": x.astype(">f4")[:, ::2]}
    before = rs.Features(layers, pool="mean")
    before.save(tmp_path / "a.safetensors")
    after = rs.load(tmp_path / "a.safetensors")
    for name in before:
        assert_array_equal(after[name], before[name])
        assert after.stored[name].rounding == before.stored[name].rounding


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, x):
    def interrupted():
        raise KeyboardInterrupt

    rs.Features(x).save(path := tmp_path / "a.safetensors")
    with pytest.raises(KeyboardInterrupt):
        rs.Features([2 * x, Stored(x.shape, "float64", interrupted)]).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert_array_equal(rs.load(path)["layer0"], x)


STALLED_WRITER = """
import sys
from repscope._base.files import atomic
with atomic(sys.argv[1]) as scratch:
    scratch.write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.slow
def test_a_writer_that_is_killed_leaves_the_old_file_and_a_hidden_folder(tmp_path, x):
    rs.Features(x).save(path := tmp_path / "a.safetensors")
    command = [sys.executable, "-c", STALLED_WRITER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        writer.kill()
    (left,) = set(tmp_path.iterdir()) - {path}
    assert left.name.startswith(".") and left.suffix == ".partial"
    assert_array_equal(rs.load(tmp_path)["a"], x)


@pytest.fixture
def windows(monkeypatch):
    """No file is read once it is replaced, and none is replaced while any map lives. All files are large."""
    maps, replace = weakref.WeakSet(), os.replace

    class Map(mmap.mmap):
        def __init__(self, *arguments, **options):
            maps.add(self)

    def guarded_replace(source, target):
        if maps:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(mmap, "mmap", Map)
    monkeypatch.setattr(os, "replace", guarded_replace)
    monkeypatch.setattr(Snapshot, "hold", lambda source: None)
    monkeypatch.setattr(memory, "SMALL", 0)


def test_features_saved_over_their_own_file_go_on_working_on_windows(tmp_path, windows):
    values, path = np.arange(600_000, dtype="f4").reshape(1000, 600), tmp_path / "a.safetensors"
    rs.Features({"odd": values[:, :1] > 9, "wide": values, "last": -values}).save(path)
    features = rs.load(path, layers="odd,last")
    for _ in range(2):
        features.save(path)
        assert_array_equal(features["last"], -values, strict=True)
        assert_array_equal(features["odd"], values[:, :1] > 9, strict=True)
    assert list(tmp_path.iterdir()) == [path]


def test_a_replace_that_fails_keeps_the_finished_file_and_says_where(tmp_path, windows, x):
    rs.Features(np.ones((1000, 600))).save(path := tmp_path / "a.safetensors")
    in_use = rs.load(path)["layer0"]
    with pytest.raises(rs.InputError, match="Access is denied") as refusal:
        rs.Features(x).save(path)
    (kept,) = set(tmp_path.iterdir()) - {path}
    assert f"kept as {kept}" in str(refusal.value) and not kept.name.endswith(".partial")
    assert_array_equal(rs.load(kept)["layer0"], x)
    assert_array_equal(rs.load(path)["layer0"], in_use)


def test_what_cannot_be_saved_is_refused(tmp_path, x):
    for features, name, cause in [
        (rs.Features(x), "a.npz", "End the name with .safetensors"),
        (rs.Features({"__metadata__": x}), "a.safetensors", "reserves"),
        (rs.Features(x, provenance={"model": object()}), "a.safetensors", "not a JSON value"),
    ]:
        with pytest.raises(rs.InputError, match=cause):
            features.save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_names_that_cannot_match_rows_are_saved_as_they_are(tmp_path, x):
    before = rs.Features(pd.DataFrame(x, np.arange(12)[::-1]))
    before.save(tmp_path / "a.safetensors")
    after = rs.load(tmp_path / "a.safetensors")
    assert (after.row_names, after.ids, after.notes) == (before.row_names, None, ())


def test_notes_keep_their_codes_and_those_of_older_files_count_as_given(tmp_path, x):
    path = tmp_path / "a.safetensors"
    rs.Features(x, notes=[Note("uneven-runs", "Uneven."), "Mine."]).save(path)
    assert [(note.code, note) for note in rs.load(path).notes] == [
        ("uneven-runs", "Uneven."),
        ("given", "Mine."),
    ]
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    assert metadata["repscope.format"] == "1"
    del metadata["repscope.note_codes"]
    save_file({"layer0": x}, tmp_path / "old.safetensors", metadata)
    assert [note.code for note in rs.load(tmp_path / "old.safetensors").notes] == ["given", "given"]


def test_in_an_input_folder_only_an_earlier_feature_file_is_replaced(tmp_path, x):
    rs.Features(x).save(tmp_path / "earlier.safetensors")
    save_file({"weight": x}, tmp_path / "model.safetensors", {"format": "pt"})
    (tmp_path / "cut.safetensors").write_bytes(b"cut")
    with guarding():
        will_read(tmp_path)
        rs.Features(-x).save(tmp_path / "earlier.safetensors")
        for name in ("model", "cut"):
            with pytest.raises(rs.InputError, match="input folder"):
                rs.Features(-x).save(tmp_path / f"{name}.safetensors")
    assert_array_equal(rs.load(tmp_path / "earlier.safetensors")["layer0"], -x)
    assert_array_equal(load_file(tmp_path / "model.safetensors")["weight"], x)
