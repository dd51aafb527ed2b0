"""Token ids and masks are no layers, in any format and under any name, and masks are used in pooling."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch
from numpy.testing import assert_allclose, assert_array_equal

import repscope as rs

rng = np.random.default_rng(0)
LENGTHS = np.r_[9, rng.integers(3, 10, 29)]
REAL = np.arange(9) < LENGTHS[:, None]
STATES = np.where(REAL[..., None], rng.normal(size=(30, 9, 4)), np.nan)
MEANS = np.nanmean(STATES, axis=1)
IDS = rng.integers(1, 30_000, REAL.shape)
TOKENIZED = {
    "a": np.where(REAL, IDS, 0),
    "b": REAL.astype(np.float32),
    "c": (REAL & (np.arange(9) > 1)).astype(int),  # token types
    "d": np.tile(np.arange(9), (30, 1)),  # positions
    "e": (~REAL | (np.arange(9) == 0)).astype(int),  # special tokens
}
MEASURED = {
    "spikes": rng.poisson(0.5, (30, 9)),
    "photons": rng.poisson(900, (30, 9)),
    "pixels": rng.integers(0, 256, (30, 9)),
    "deep": rng.integers(0, 2**16, (30, 9), np.uint16),
    "codes": rng.random((30, 9)) < 0.5,
    "onehot": np.eye(3, dtype=int)[np.arange(30) % 3],
}


def written(folder, form, arrays, save):
    path = folder / f"a.{form}"
    if form == "folder":
        path.mkdir()
        for name, array in arrays.items():
            np.save(path / name, array)
    elif form == "npz":
        np.savez(path, **arrays)
    elif form == "mat":
        scipy.io.savemat(path, {name: array.astype(float) for name, array in arrays.items()})
    elif form == "h5":
        save.hdf5(path, arrays)
    elif form == "parquet":
        pd.DataFrame({name: list(array) for name, array in arrays.items()}).to_parquet(path)
    else:
        rows = [{name: array[row].tolist() for name, array in arrays.items()} for row in range(30)]
        path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("form", ["npz", "folder", "h5", "mat", "parquet", "jsonl"])
def test_values_tell_what_describes_tokens_from_whole_measurements(tmp_path, save, form):
    tokenized, measured = dict(TOKENIZED), dict(MEASURED)
    if form in ("mat", "jsonl"):  # which lose the types
        del tokenized["d"], measured["deep"]
    path = written(tmp_path, form, {"emb": MEANS, **tokenized, **measured}, save)
    features = rs.load(path)
    assert set(features) == {"emb", *measured}
    assert [note.code for note in features.notes] == ["not-layers"]
    assert_array_equal(rs.load(f"{path}:a")["a"], TOKENIZED["a"])


def test_token_ids_that_nothing_shows_to_be_such_are_refused(tmp_path):
    path = tmp_path / "a.npz"
    for arrays in ({"x": IDS, "emb": MEANS}, {"input_ids": IDS, "attention_mask": REAL}):
        np.savez(path, **arrays)
        with pytest.raises(rs.AmbiguousInput, match="token ids"):
            rs.load(path)
        assert len(rs.load(path, layers="*")) == 2
    np.savez(path, x=IDS, states=np.nan_to_num(STATES))
    assert list(rs.load(path, pool="mean")) == ["states"]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    "marks",
    [
        {"m": REAL},
        {"key_padding_mask": ~REAL},
        {"mask": np.where(REAL, 0, -np.inf)},
        {"input_ids": np.where(REAL, IDS, 50_256)},
        {"attention_mask": REAL, "special_tokens_mask": TOKENIZED["e"], "token_type_ids": TOKENIZED["c"]},
    ],
)
def test_the_mean_leaves_out_the_padding_however_it_is_marked(tmp_path, save, marks, side):
    arrays = {name: array[:, ::side] for name, array in {"states": STATES, **marks}.items()}
    for form in ("npz", "folder"):
        for layers in (None, "states"):
            path = tmp_path / f"a.{form}"
            path = path if path.exists() else written(tmp_path, form, arrays, save)
            assert_allclose(list(rs.load(path, pool="mean", layers=layers).values()), [MEANS])


def test_each_batch_is_pooled_by_its_own_mask_and_so_is_each_item(tmp_path):
    (batches := tmp_path / "batches").mkdir()
    (items := tmp_path / "items").mkdir()
    for place, rows in enumerate(np.split(np.arange(30), 15)):
        longest = LENGTHS[rows].max()
        both = np.stack([STATES, 2 * STATES])[:, rows, :longest]
        tokens = {"attention_mask": REAL[rows, :longest], "input_ids": TOKENIZED["a"][rows, :longest]}
        np.savez(batches / f"batch{place}", states=both, **tokens)
    features = rs.load(batches, stack="batches", layer_axis=0, pool="mean")
    assert_allclose(list(features.values()), [MEANS, 2 * MEANS])
    for row in range(30):
        np.savez(items / f"sentence{row}", states=STATES[row], mask=REAL[row])
    assert_allclose(list(rs.load(items, stack="items", pool="mean").values()), [MEANS])


def test_tokens_of_another_length_in_each_batch_do_not_hide_the_batches(tmp_path):
    for place, rows in enumerate(np.split(np.arange(30), 3)):
        np.savez(tmp_path / f"batch{place}", emb=MEANS[rows], tokens=IDS[rows, place:])
    with pytest.raises(rs.AmbiguousInput, match="pieces of one layer"):
        rs.load(tmp_path)
    assert_array_equal(list(rs.load(tmp_path, stack="batches").values()), [MEANS])


def test_each_sequence_has_the_mask_of_its_name_or_is_refused(tmp_path):
    states = {"encoder_states": STATES, "decoder_states": STATES[::-1]}
    np.savez(path := tmp_path / "a.npz", **states, attention_mask=REAL, decoder_attention_mask=REAL[::-1])
    assert_allclose(list(rs.load(path, pool="mean").values()), [MEANS[::-1], MEANS])
    np.savez(path, states=STATES, mask1=REAL, mask2=REAL[::-1])
    with pytest.raises(rs.InputError, match="different padding"):
        rs.load(path, pool="mean")


def test_tokens_that_torch_saved_as_feats_are_pooled_by_their_mask(tmp_path):
    torch.save({"feats": torch.tensor(STATES), "mask": torch.tensor(REAL)}, tmp_path / "a.pt")
    assert_allclose(rs.load(tmp_path / "a.pt", pool="mean")["feats"], MEANS)


def test_heads_are_joined_where_another_layer_shows_the_tokens(tmp_path):
    heads = np.random.default_rng(1).normal(size=(30, 9, 2, 2))
    arrays = {"resid": np.nan_to_num(STATES), "z": heads}
    np.savez(path := tmp_path / "a.npz", **arrays)
    for features in (rs.load(path, pool="mean", layers="z"), rs.Features(arrays, pool="mean")):
        assert_allclose(features["z"], heads.mean(axis=1).reshape(30, 4))
    with pytest.raises(rs.InputError, match="channels, or tokens"):
        rs.Features({**arrays, "z": np.ones((30, 9, 5, 5))}, pool="mean")


def test_the_cache_files_of_a_dataset_are_not_read(tmp_path, x):
    pd.DataFrame({"emb": list(x)}).to_feather(tmp_path / "data-00000-of-00001.arrow")
    pd.DataFrame({"indices": range(12)}).to_feather(tmp_path / "cache-5f3a9c01d2e47b68.arrow")
    assert_array_equal(list(rs.load(tmp_path).values()), [x])


def test_a_mask_with_a_last_axis_of_one_is_used_and_offsets_are_no_layer(tmp_path):
    offsets = np.cumsum(IDS % 5, axis=1)[..., None] + [0, 3]
    np.savez(tmp_path / "masked.npz", hidden=STATES, attention_mask=1 * REAL[..., None])
    np.savez(tmp_path / "offsets.npz", hidden=np.nan_to_num(STATES), offset_mapping=offsets)
    assert_allclose(rs.load(tmp_path / "masked.npz", pool="mean")["hidden"], MEANS)
    assert list(rs.load(tmp_path / "offsets.npz", pool="mean")) == ["hidden"]


def test_what_the_values_of_a_table_show_it_to_be_is_not_read_as_features(tmp_path):
    def load(frame, **options):
        frame.to_csv(tmp_path / "table.csv", **options)
        return rs.load(tmp_path / "table.csv")

    ratings = pd.DataFrame(MEANS, columns=["valence", "arousal", "size", "age"])
    with pytest.raises(rs.AmbiguousInput, match="'picture' holds whole numbers"):
        load(pd.concat([pd.DataFrame({"picture": IDS[:, 0]}), ratings], axis=1), index=False)
    names = [f"item{row}" for row in range(30)]
    with pytest.raises(rs.AmbiguousInput, match="like an RDM"):
        load(pd.DataFrame(np.abs(MEANS[:, :1] - MEANS[:, 0]), names, names)[::-1])
    classes = np.eye(4, dtype=int)[np.arange(30) % 4]
    table = pd.DataFrame(classes, columns=["face", "house", "object", "word"])
    assert_array_equal(load(table, index=False)["layer0"], classes)
