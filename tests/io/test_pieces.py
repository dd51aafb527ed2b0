"""Pieces of a layer are not taken for layers, nor an RDM for features."""

import h5py
import numpy as np
import pandas as pd
import pyarrow
import pytest
import scipy.io
import scipy.stats
import torch
from numpy.testing import assert_array_equal
from scipy.spatial.distance import pdist, squareform

import repscope as rs
from repscope._data import label_codes
from repscope._io.labels import load_labels

NAMES = [f"image_{row}" for row in range(12)]
JOB = "3f2a9c1e-77aa-4b0c-9d11-0123456789ab-c000.snappy"


def save_batches(folder, names, x):
    for name, rows in zip(names, np.array_split(x, len(names)), strict=True):
        np.save(folder / f"{name}.npy", rows)


@pytest.mark.parametrize(
    "names",
    [
        ["features_0-4", "features_4-8", "features_8-12"],
        ["fc_0_3", "fc_4_7", "fc_8_11"],
        ["0-3", "3-6", "6-8", "8-10", "10-13"],
        ["data-00000-of-00002", "data-00001-of-00002"],
    ],
)
def test_batches_whose_names_prove_it_are_stacked(tmp_path, x, names):
    save_batches(tmp_path, names, x)
    for options in ({}, {"layers": "*[0-9]"}):
        features = rs.load(tmp_path, **options)
        assert_array_equal(list(features.values()), [x])
        assert features.notes == ()


@pytest.mark.parametrize(
    "names",
    [
        [f"batch_{place}" for place in range(6)],
        ["emb_shard1", "emb_shard2"],
        ["part.0", "part.1"],
        [f"part-00000-{JOB}", f"part-00001-{JOB}"],
        ["chunk0", "chunk4", "chunk8"],
        ["a", "b", "c", "d", "e"],  # of different lengths
        ["features_01", "features_02"],
        ["img_emb_0", "img_emb_1"],
        ["0", "1", "2"],
        ["feats_rank0", "feats_rank1"],
        ["x_test", "x_train"],
    ],
)
def test_what_may_be_batches_is_refused_and_can_be_stacked(tmp_path, cli, x, names):
    save_batches(tmp_path, names, x)
    found = cli("inspect", tmp_path)
    assert found.code == 2
    assert "--stack batches" in found.err
    assert_array_equal(list(rs.load(tmp_path, stack="batches").values()), [x])
    assert "12 rows, 1 layer" in cli("inspect", tmp_path, "--stack", "batches").out
    if 12 % len(names) == 0:
        layers = rs.load(tmp_path, layers="*")
        assert (len(layers), layers.notes) == (len(names), ())


@pytest.mark.parametrize(
    "names",
    [
        ["layer0", "layer1"],
        ["features.0", "features.3"],
        ["batch_norm1", "batch_norm2"],
        ["conv1_2", "conv2_3"],
        ["layer1_out0", "layer2_out0"],
        ["step_0-100", "step_100-200"],
        ["sub-01", "sub-02"],
    ],
)
def test_layers_are_left_alone(tmp_path, x, names):
    save_batches(tmp_path, names, x)
    features = rs.load(tmp_path)
    assert (list(features), features.notes) == (names, ())


def test_a_missing_batch_is_never_silent(tmp_path, x):
    for place, (names, cause) in enumerate(
        [(["f_0-4", "f_4-8", "f_12-16"], "ends at 8"), (["d-0-of-3", "d-1-of-3"], "pieces of one layer")]
    ):
        (folder := tmp_path / str(place)).mkdir()
        save_batches(folder, names, x)
        with pytest.raises(rs.InputError, match=cause):
            rs.load(folder)
    save_batches(tmp_path, ["batch0", "batch1", "batch3"], x)
    for path, cause in ((folder, "Only 2 batches"), (tmp_path, "between 'batch1' and 'batch3'")):
        with pytest.raises(rs.AmbiguousInput, match=cause) as refusal:
            rs.load(path, stack="batches")
        (fix,) = refusal.value.readings.values()
        assert_array_equal(list(rs.load(path, **fix.options).values()), [x])


def test_what_is_named_like_pieces_is_layers_if_it_is_listed_or_has_the_same_ids(tmp_path, x):
    for fold in range(3):
        np.save(tmp_path / f"fold{fold}", x)
    assert list(rs.load(tmp_path, layers=["fold0", "fold2"])) == ["fold0", "fold2"]
    (folder := tmp_path / "named").mkdir()
    for fold in range(3):
        rs.Features(x, NAMES).save(folder / f"fold{fold}.safetensors")
    assert len(rs.load(folder)) == 3


@pytest.mark.parametrize("layout", ["files", "layer files", "folders", "groups", "keys", "records"])
def test_batches_of_several_layers_keep_their_layers_and_ids(tmp_path, save, x, layout):
    batches = [
        {"early": x[rows], "late": 2 * x[rows], "ids": 7 * rows} for rows in np.split(np.arange(12), 3)
    ]
    cells = [(place, name, array) for place, batch in enumerate(batches) for name, array in batch.items()]
    path = tmp_path
    if layout == "files":
        for place, batch in enumerate(batches):
            np.savez(tmp_path / f"batch{place}", **batch)
    elif layout in ("layer files", "folders"):
        for place, name, array in cells:
            file = tmp_path / f"{name}{'/' if layout == 'folders' else '_'}batch{place}"
            file.parent.mkdir(exist_ok=True)
            np.save(file, array)
    elif layout == "groups":
        save.hdf5(path := tmp_path / "a.h5", {f"batch_{place}/{name}": a for place, name, a in cells})
    elif layout == "keys":
        np.savez(path := tmp_path / "a.npz", **{f"{name}_chunk{place}": a for place, name, a in cells})
    else:
        torch.save(
            [{k: torch.tensor(a) for k, a in batch.items()} for batch in batches], path := tmp_path / "a.pt"
        )
    with pytest.raises(rs.InputError, match="stack='batches'"):
        rs.load(path)
    for options in ({}, {"layers": "late"}):
        features = rs.load(path, stack="batches", **options)
        assert list(features) == (["late"] if options else ["early", "late"])
        assert features.ids == tuple(str(7 * row) for row in range(12))
        assert_array_equal(features["late"], 2 * x)


def test_partitions_of_a_table_are_stacked_with_their_ids(tmp_path, x):
    table = pd.DataFrame(x).add_prefix("f").assign(id=NAMES, split=["a", "b", "b"] * 4)
    table.to_parquet(tmp_path, partition_cols=["split"])
    features = rs.load(tmp_path)
    assert_array_equal(features["layer0"], x[[NAMES.index(name) for name in features.ids]])
    assert (features.n, features.notes) == (12, ())


def test_partitions_without_ids_are_stacked_if_they_keep_their_order(tmp_path, x):
    datasets = pytest.importorskip("pyarrow.dataset")
    table = pyarrow.table({"early": list(x), "late": list(2 * x), "split": ["a", "b"] * 6})
    options = {"format": "parquet", "max_rows_per_file": 3, "max_rows_per_group": 3, "use_threads": False}
    datasets.write_dataset(table, tmp_path / "parts", **options)
    assert_array_equal(list(rs.load(tmp_path / "parts").values()), [x, 2 * x])
    datasets.write_dataset(
        table, tmp_path / "split", partitioning=["split"], partitioning_flavor="hive", **options
    )
    with pytest.raises(rs.AmbiguousInput, match="order is lost"):
        rs.load(tmp_path / "split")
    assert_array_equal(rs.load(tmp_path / "split", stack="batches")["early"], np.vstack([x[::2], x[1::2]]))


def test_shards_with_other_columns_are_not_stacked(tmp_path, x):
    table = pd.DataFrame(x).add_prefix("f")
    table[:6].to_csv(tmp_path / "part0.csv")
    table[6:].iloc[:, ::-1].to_csv(tmp_path / "part1.csv")
    with pytest.raises(rs.InputError, match="different columns"):
        rs.load(tmp_path, stack="batches")


@pytest.mark.parametrize("layout", ["a file per item", "a file per layer"])
def test_both_layouts_of_net2brain_are_stacked_and_named(tmp_path, x, layout):
    maps = {"stem": x[:, None, :, None, None] * np.ones((2, 2)), "head": 2 * x[:, None, :, None, None]}
    maps["head"] = maps["head"] * np.ones((2, 2))  # so that no shape tells layers from items
    if layout == "a file per item":
        for row, name in enumerate(NAMES):
            np.savez(tmp_path / name, **{layer: values[row] for layer, values in maps.items()})
    else:
        for layer, values in maps.items():
            np.savez_compressed(tmp_path / f"consolidated_{layer}", **dict(zip(NAMES, values, strict=True)))
    features = rs.load(tmp_path, pool="mean")
    assert features.ids == tuple(NAMES)
    assert_array_equal(list(features.values()), [2 * x, x])


def test_an_item_that_lacks_a_layer_is_refused(tmp_path, x):
    for row, name in enumerate(NAMES):
        np.savez(tmp_path / name, **dict.fromkeys(["early", "late"][: 2 if row else 1], x[row : row + 1]))
    with pytest.raises(rs.InputError, match="not all hold the same"):
        rs.load(tmp_path)


def test_items_without_an_axis_for_them_are_stacked_on_request(tmp_path, x):
    (folder := tmp_path / "tokens").mkdir()
    for name, row in zip(NAMES, x, strict=True):
        np.save(folder / name, np.stack([row - 1, row, row + 1, row]))
    words = [*NAMES[:-1], "mask"]
    scipy.io.savemat(tmp_path / "a.mat", dict(zip(words, x, strict=True)))
    for path, ids in ((folder, NAMES), (tmp_path / "a.mat", words)):
        with pytest.raises(rs.InputError, match="stack='items'"):
            rs.load(path, pool="mean")
        features = rs.load(path, stack="items", pool="mean")
        assert features.ids == tuple(ids)
        assert_array_equal(features["layer0"], x)
    np.save(folder / NAMES[3], x)
    np.save(folder / NAMES[4], x[4:5])
    expected = np.vstack([x[:3], x.mean(axis=0), x[4:]])
    assert_array_equal(rs.load(folder, stack="items", pool="mean")["layer0"], expected)
    with pytest.raises(rs.InputError, match=r"'image_3' has shape \(12, 5\).*pool='mean'"):
        rs.load(folder, stack="items", pool="flatten")


def stacked(path, stack, unclear_layers):
    """Unclear layers must be refused first, and then be chosen by one of the readings on offer."""
    if unclear_layers is None:
        return rs.load(path, stack=stack)
    with pytest.raises(rs.AmbiguousInput, match="two levels") as refusal:
        rs.load(path, stack=stack)
    options = {"stack": stack, "layers": ",".join(unclear_layers)}
    assert options in [fix.options for fix in refusal.value.readings.values()]
    return rs.load(path, **options)


def save_items(folder, names, x):
    for name, row in zip(names, x, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{name}.npy", row)


@pytest.mark.parametrize("spelling", ["{}", "pictures/{}.jpg"])
def test_ids_that_are_the_names_of_the_items_order_them_and_rename_none(tmp_path, x, spelling):
    save_items(tmp_path, NAMES, x)
    rows = np.argsort(NAMES)  # image_10 before image_2
    ids = [spelling.format(NAMES[row]) for row in rows]
    given = rs.load(tmp_path, stack="items", ids=ids)
    (tmp_path / "ids.txt").write_text("\n".join(ids))
    for features in (given, rs.load(tmp_path, stack="items")):
        assert features.ids == tuple(ids)
        assert_array_equal(features["layer0"], x[rows])


def test_other_ids_go_to_the_items_in_turn_unless_they_clash_with_their_names(tmp_path, x):
    save_items(named := tmp_path / "named", NAMES, x)
    save_items(numbered := tmp_path / "numbered", list(map(str, range(12))), x)
    for folder, ids in ((named, list("lkjihgfedcba")), (numbered, range(12, 0, -1))):
        assert_array_equal(rs.load(folder, stack="items", ids=ids)["layer0"], x)
    for folder, ids in ((named, [*NAMES[1:], "new"]), (numbered, range(11, -1, -1))):
        with pytest.raises(rs.InputError, match="another item has that name"):
            rs.load(folder, stack="items", ids=ids)


@pytest.mark.parametrize("form", ["npz", "pt", "mat", "h5"])
def test_an_item_is_named_by_the_id_inside_it(tmp_path, save, x, form):
    ids, path = NAMES[::-1], tmp_path
    for place, (name, row) in enumerate(zip(ids, x, strict=True)):
        file = tmp_path / f"{place}.{form}"
        if form == "npz":
            np.savez(file, x=row, id=name)
        elif form == "pt":
            torch.save({"x": torch.tensor(row), "id": name}, file)
        elif form == "mat":
            scipy.io.savemat(file, {"x": row, "id": name})
        else:
            with h5py.File(path := tmp_path / "a.h5", "a") as store:
                store[f"{place}/x"], store[f"{place}/id"] = row, name
    features = rs.load(path, stack="items")
    assert (features.ids, features.notes) == (tuple(ids), ())
    assert_array_equal(list(features.values()), [x])
    assert_array_equal(list(rs.load(path, stack="items", ids=NAMES).values()), [x[::-1]])


@pytest.mark.parametrize("axis", [0, 1, 2, -3])
@pytest.mark.parametrize("names", [["batch0", "batch1", "batch2"], ["f_0-5", "f_5-10", "f_10-12"]])
def test_the_layer_axis_of_batches_is_not_the_one_that_is_joined(tmp_path, x, axis, names):
    for name, rows in zip(names, np.split(np.arange(12), [5, 10]), strict=True):
        np.savez(tmp_path / name, x=np.stack([x[rows], 2 * x[rows]], axis), ids=7 * rows)
    features = rs.load(tmp_path, stack="batches" if "batch0" in names else None, layer_axis=axis)
    assert_array_equal(list(features.values()), [x, 2 * x])
    assert features.ids == tuple(str(7 * row) for row in range(12))


def test_the_layer_axis_of_items_is_one_of_their_own(tmp_path, x):
    both = np.stack([x, 2 * x], axis=1)
    save_items(plain := tmp_path / "plain", NAMES, both)
    # As torch.stack gives the hidden states of one sentence: layers, 1, tokens, width.
    ragged = [np.repeat(item[:, None, None], 1 + row % 3, axis=2) for row, item in enumerate(both)]
    save_items(tokens := tmp_path / "tokens", NAMES, ragged)
    for folder, axis in ((plain, 0), (plain, -2), (tokens, 0)):
        features = rs.load(folder, stack="items", layer_axis=axis, pool="mean")
        assert_array_equal(list(features.values()), [x, 2 * x])
    with pytest.raises(rs.InputError, match="axis of length 2 in the stack, use layer_axis=-2"):
        rs.load(plain, stack="items", layer_axis=1)


@pytest.mark.parametrize(
    ("layers", "cuts", "unclear"),
    [
        (("conv", "fc"), [4, 8], False),
        (("layer0", "layer1"), [4, 8], False),
        (("early", "late"), [5, 10], False),  # the short batch shows it
        (("early", "late"), [4, 8], True),
    ],
)
def test_lists_of_batches_under_the_names_of_layers(tmp_path, x, layers, cuts, unclear):
    hooked = {name: list(torch.tensor(k * x).tensor_split(cuts)) for k, name in enumerate(layers, 1)}
    torch.save({"acts": hooked}, tmp_path / "a.pt")
    (folder := tmp_path / "each").mkdir()
    for name, batches in hooked.items():
        torch.save(batches, folder / f"{name}.pt")
    for path in (tmp_path / "a.pt", folder):
        features = stacked(path, "batches", layers if unclear else None)
        assert tuple(features) == layers
        assert_array_equal(list(features.values()), [x, 2 * x])


@pytest.mark.parametrize("layout", ["{layer}/{item}", "{item}/{layer}", "net/{layer}/{item}"])
@pytest.mark.parametrize(
    ("layers", "items", "sure"),
    [
        (["conv1", "conv2", "fc6", "pool"], ["ant", "block", "cup"], True),
        (["a", "b", "c", "d"], NAMES[:3], True),
        (["early", "late"], ["ant", "bee", "cup"], False),
    ],
)
def test_items_are_found_at_either_level(tmp_path, save, x, layout, layers, items, sure):
    arrays = {
        layout.format(layer=layer, item=item): k * x[row]
        for k, layer in enumerate(layers, 1)
        for row, item in enumerate(items)
    }
    save_items(tmp_path / "folder", list(arrays), arrays.values())
    save.hdf5(tmp_path / "a.h5", arrays)
    for path in (tmp_path / "folder", tmp_path / "a.h5"):
        features = stacked(path, "items", layers if not sure and layout.endswith("{item}") else None)
        assert (list(features), features.ids) == (layers, tuple(items))
        assert_array_equal(features[layers[1]], 2 * x[:3])


def test_folders_of_different_items_are_classes_of_one_layer(tmp_path, x):
    names = [f"{('ant', 'pool', 'wasp')[row // 4]}/{name}" for row, name in enumerate(NAMES)]
    save_items(tmp_path, names, x)
    features = rs.load(tmp_path, stack="items")
    assert features.ids == tuple(names)
    assert_array_equal(list(features.values()), [x])


def test_a_layer_in_the_name_of_each_item_is_found(tmp_path, x):
    save_items(tmp_path, [f"{name}_{layer}" for layer in ("conv", "fc") for name in NAMES], [*x, *(2 * x)])
    assert_array_equal(rs.load(tmp_path, stack="items")["fc"], 2 * x)


@pytest.mark.parametrize("name", ["rank{}_batch{}", "gpu{}/batch{}", "fold{}_batch{}"])
def test_the_batches_of_several_workers_are_one_layer_and_other_splits_are_refused(tmp_path, x, name):
    save_items(tmp_path, [name.format(a, b) for a in range(2) for b in range(3)], np.split(x, 6))
    if "fold" in name:
        with pytest.raises(rs.AmbiguousInput, match="named like pieces too"):
            rs.load(tmp_path, stack="batches")
    features = rs.load(tmp_path, stack="batches", layers="*" if "fold" in name else None)
    assert_array_equal(list(features.values()), np.split(x, 2) if "fold" in name else [x])


def test_a_link_to_a_batch_is_not_stacked_again(tmp_path, x):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["batch0"], file["batch1"], file["latest"] = x[:6], x[6:], h5py.SoftLink("/batch1")
    assert_array_equal(list(rs.load(tmp_path / "a.h5", stack="batches").values()), [x])


def test_labels_are_read_from_a_folder_of_batches(tmp_path, x):
    kinds = np.array(list("aaaaabbbbccc"))
    for place, rows in enumerate(np.split(np.arange(12)[::-1], 12)):
        np.savez(tmp_path / f"batch{place}", x=x[rows], ids=np.array(NAMES)[rows], label=kinds[rows])
    codes, labels = label_codes(load_labels(f"{tmp_path}:label"), "groups", rs.Features(x, NAMES))
    assert [labels[code] for code in codes] == list(kinds)
    with pytest.raises(rs.InputError, match=r"is a folder.*FOLDER:KEY"):
        load_labels(tmp_path)
    np.savez(tmp_path / "batch3", x=x[:1], label=kinds[:1])
    with pytest.raises(rs.InputError, match=r"batch3\.npz has no ids"):
        load_labels(f"{tmp_path}:label")
    np.save(tmp_path / "label.npy", kinds)
    assert load_labels(f"{tmp_path}:label").values == list(kinds)


def test_the_layers_of_one_input_are_not_items(tmp_path, x):
    np.savez(tmp_path / "a.npz", layer1=x[:1], layer2=x[1:2])
    rs.Features({"early": x[:1], "late": x[1:2]}).save(tmp_path / "a.safetensors")
    assert rs.load(tmp_path / "a.npz").n == rs.load(tmp_path / "a.safetensors").n == 1


def test_a_condensed_rdm_under_the_key_rdm_is_an_rdm(tmp_path, x):
    for name, values in (("a.npz", x), ("b.npz", x[:, :2])):
        np.savez(tmp_path / name, rdm=pdist(values))
    result = rs.compare(rs.load(tmp_path / "a.npz"), rs.load(tmp_path / "b.npz"), "rsa")
    expected = scipy.stats.spearmanr(pdist(x), pdist(x[:, :2])).statistic
    assert (result.n, result.raw) == (12, pytest.approx(expected, abs=1e-6))
    np.savez(tmp_path / "both.npz", rdm=pdist(x), x=x)
    assert list(rs.load(tmp_path / "both.npz")) == ["x"]


def test_what_has_the_name_and_shape_of_rdms_is_refused_until_it_is_said(tmp_path, x):
    np.save(path := tmp_path / "subject_rdms.npy", np.outer([1, 2, 3, 4], pdist(x)))
    with pytest.raises(rs.AmbiguousInput, match=r"rdm=True with layer_axis=.*rdm=False"):
        rs.load(path)
    assert (rs.load(path, rdm=False).n, rs.load(path, rdm=True, layer_axis=0).n) == (4, 12)


def test_a_condensed_rdm_read_as_features_is_never_silent(tmp_path, cli, x):
    pairs = pdist(x)
    with pytest.raises(rs.InputError, match=r"condensed RDM"):
        rs.compare(x, pairs, "rsa")
    for name, write in (("a.npy", np.save), ("a.txt", np.savetxt)):
        write(tmp_path / name, pairs)
        report = cli("inspect", tmp_path / name).out
        assert "--rdm" in report and "No problems" not in report
    # A rating for each of 66 items with features, and one that is as often negative as not.
    for first, second in ((pairs, np.outer(pairs, x[0])), (pairs - pairs.mean(),) * 2):
        assert not any("RDM" in note for note in rs.compare(first, second).notes)


def test_features_in_memory_are_said_to_be_rdms_or_not(x):
    square = squareform(pdist(x))
    with pytest.raises(rs.AmbiguousInput, match="like an RDM"):
        rs.Features(square)
    assert_array_equal(rs.Features(square, rdm=False)["layer0"], square)
    for layers, axis in (({"a": pdist(x), "b": pdist(x)}, None), (np.stack([square] * 2), 0)):
        rdms = rs.Features(layers, layer_axis=axis, rdm=True).values()
        assert_array_equal([rdm.matrix for rdm in rdms], [square] * 2)
