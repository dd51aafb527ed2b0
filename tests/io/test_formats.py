import gzip
import itertools
import json
import pickle
import struct
import sys
import zlib
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import scipy.stats
import torch
from numpy.testing import assert_array_equal
from safetensors.torch import save_file
from scipy.spatial.distance import pdist, squareform

import repscope as rs
from repscope._io.labels import load_labels


def only(features):
    (layer,) = features.values()
    return layer


def test_every_format_gives_the_same_numbers(saved, x):
    features = rs.load(saved)
    assert_array_equal(only(features), x, strict=True)
    assert (features.ids, features.notes) == (None, ())
    assert_array_equal(only(pickle.loads(pickle.dumps(features))), x)


def test_every_format_gives_the_same_comparison(saved, x):
    y = np.tanh(x[:, :3])
    assert rs.compare(rs.load(saved), y).to_dict()["null"] == rs.compare(x, y).to_dict()["null"]


def test_layers_of_archives_and_folders_are_in_natural_order(tmp_path, x):
    arrays = {"layer10": x, "layer2": 2 * x, "layer1": 3 * x}
    np.savez(tmp_path / "a.npz", **arrays)
    (folder := tmp_path / "folder").mkdir()
    for name, array in arrays.items():
        np.save(folder / name, array)
    (folder / "README.txt").write_text("These are features.")
    (folder / "labels.csv").write_text("cat\ndog\n" * 6)
    (folder / "._layer1.npy").write_bytes(b"resource fork")
    (folder / "ids.txt").write_text("\n".join("abcdefghijkl"))
    for path in (tmp_path / "a.npz", folder):
        features = rs.load(path)
        assert list(features) == ["layer1", "layer2", "layer10"]
        assert_array_equal(features["layer2"], 2 * x)
    assert features.ids == tuple("abcdefghijkl")


def test_tables_in_a_folder_are_lined_up_by_id(tmp_path, x):
    table = pd.DataFrame(x, index=pd.Index(range(100, 112), name="id"))
    table.to_csv(tmp_path / "a.csv")
    table[::-1].to_csv(tmp_path / "b.csv")
    assert_array_equal(rs.load(tmp_path)["b"], x)
    table[1:].to_csv(tmp_path / "c.csv")
    with pytest.raises(rs.InputError, match=r"different ids, such as '100'"):
        rs.load(tmp_path)


def test_a_pattern_is_applied_before_other_arrays_are_read_or_must_fit(tmp_path, x):
    np.savez(tmp_path / "a.npz", layer1=x, layer2=x, weights=np.ones((3, 3, 3)))
    with pytest.raises(rs.InputError, match=r"'layer1' \(12, 5\).*'weights' \(3, 3, 3\).*a.npz:layer1"):
        rs.load(tmp_path / "a.npz")
    assert list(rs.load(tmp_path / "a.npz", layers="layer*")) == ["layer1", "layer2"]
    (folder := tmp_path / "folder").mkdir()
    np.save(folder / "good", x)
    (folder / "broken.npy").write_bytes(b"\x93NUMPY")
    (folder / "captions.csv").write_text("text\nA cat\n")
    assert list(rs.load(folder, layers="good")) == list(rs.load(f"{folder}:good")) == ["good"]
    with pytest.raises(rs.InputError, match=r"No layer matches 'god'.*nearest.*'good'"):
        rs.load(folder, layers="god")
    with pytest.raises(rs.InputError, match=r"broken\.npy"):
        rs.load(folder)
    with pytest.raises(rs.InputError, match="layers is 3"):
        rs.load(folder, layers=3)


def test_labels_and_masks_are_not_layers_and_ids_are_ids(tmp_path, x):
    ids = [f"item{row}" for row in range(12)]
    path = tmp_path / "a.npz"
    np.savez(path, x=x, labels=np.arange(12) % 3, attention_mask=np.ones((12, 7), int), ids=ids, seed=3)
    features = rs.load(path)
    assert (list(features), features.ids) == (["x"], tuple(ids))
    assert "'attention_mask', 'labels'" in features.notes[0]
    assert rs.load(f"{path}:x").notes == ()
    assert rs.load(f"{path}:labels")["labels"].shape == (12, 1)
    labels = load_labels(f"{path}:labels")
    assert (labels.values, labels.ids) == ([0, 1, 2] * 4, tuple(ids))


def test_one_vector_per_item_is_not_taken_for_layers(tmp_path, x):
    for row, vector in enumerate(x):
        np.save(tmp_path / f"image{row}", vector)
    with pytest.raises(rs.InputError, match="stack='items'"):
        rs.load(tmp_path)


def test_ids_that_cannot_be_used_are_refused_and_not_ignored(tmp_path, x):
    np.savez(tmp_path / "a.npz", x=x, ids=np.array(list("abcdefghijkl"), dtype=object))
    with pytest.raises(rs.InputError, match=r"ids cannot be read.*astype\(str\)"):
        rs.load(tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", x=x, ids=np.arange(11))
    with pytest.raises(rs.InputError, match="11 ids, but 'x' has 12 rows"):
        rs.load(tmp_path / "a.npz")


def test_a_key_picks_an_array_or_a_group_with_its_own_ids(tmp_path, save, x):
    path = tmp_path / "12:30.h5" if sys.platform != "win32" else tmp_path / "a.h5"
    arrays = {"train/fc10": x, "train/fc9": x, "train/ids": np.arange(12), "test/fc9": x[:4]}
    save.hdf5(path, arrays | {"test/ids": ["é", "b", "c", "d"]})
    assert list(rs.load(f"{path}:train")) == ["train/fc9", "train/fc10"]
    assert rs.load(f"{path}:/test/fc9").ids == ("é", "b", "c", "d")
    for given in (path, f"{path}:validation"):
        with pytest.raises(rs.InputError, match=r"'test/fc9' \(4, 5\).*'train/fc9' \(12, 5\)"):
            rs.load(given)


def test_hdf5_links_are_followed_and_make_no_layer_twice(tmp_path, save, x):
    save.hdf5(tmp_path / "other.h5", {"deep/x": 2 * x, "deep/y": 3 * x, "names": list("abcdefghijkl")})
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["store/x"] = x
        file["best"], file["latest"] = h5py.SoftLink("/store/x"), h5py.SoftLink("/store")
        file["store/circle"] = h5py.SoftLink("/")
        file["far"], file["ids"] = (
            h5py.ExternalLink("other.h5", "deep"),
            h5py.ExternalLink("other.h5", "names"),
        )
    features = rs.load(path)
    assert (list(features), features.ids) == (["far/x", "far/y", "store/x"], tuple("abcdefghijkl"))
    assert_array_equal(list(features.values()), [2 * x, 3 * x, x])
    for key in ("best", "latest"):
        assert_array_equal(only(rs.load(f"{path}:{key}")), x)
    (tmp_path / "other.h5").unlink()
    with pytest.raises(rs.InputError, match=r"ids cannot be read.*'names' in other.h5"):
        rs.load(path)
    assert "'far' is left out" in rs.load(path, ids=range(12)).notes[0]


@pytest.mark.parametrize("inside", ["", "/x"])
def test_a_layer_is_found_under_each_name_that_hard_links_give_it(tmp_path, x, inside):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file[f"layer1{inside}"], file[f"layer12{inside}"] = x, 2 * x
        file["final"] = file["layer12"]
    for path, prefix in ((tmp_path / "a.h5", ""), (tmp_path, "a/")):
        assert len(rs.load(path)) == len(rs.load(path, layers="*")) == 2
        assert_array_equal(list(rs.load(path, layers=f"{prefix}layer*").values()), [x, 2 * x])
        for name in (f"{prefix}layer12{inside}", f"{prefix}final{inside}"):
            assert_array_equal(rs.load(path, layers=name)[name], 2 * x)


def test_links_in_a_circle_of_files_end_and_none_is_followed_through_gzip(tmp_path, x):
    for name, following in ("ab", "bc", "cb"):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["x"], file["next"] = x, h5py.ExternalLink(f"{following}.h5", "/")
    assert list(rs.load(tmp_path / "a.h5")) == ["next/next/x", "next/x", "x"]
    (tmp_path / "d.h5.gz").write_bytes(gzip.compress((tmp_path / "a.h5").read_bytes()))
    with pytest.raises(rs.InputError, match="Unpack it first"):
        rs.load(tmp_path / "d.h5.gz")


def test_a_damaged_table_in_a_folder_is_not_passed_over_as_a_list_of_names(tmp_path, x):
    np.save(tmp_path / "audio.npy", x[:3])
    (tmp_path / "words.csv").write_text("id,a,b\np,0.5,1\nq,oops,2\nr,1.5,3\n")
    with pytest.raises(rs.InputError, match="'oops'"):
        rs.load(tmp_path)


def test_a_virtual_dataset_is_read_only_if_all_its_parts_are_there(tmp_path, save, x):
    layout = h5py.VirtualLayout(x.shape, "f8")
    for start in (0, 6):
        save.hdf5(tmp_path / f"{start}.h5", {"x": x[start : start + 6]})
        layout[start : start + 6] = h5py.VirtualSource(f"{start}.h5", "x", (6, 5))
        with h5py.File(tmp_path / f"upto{start}.h5", "w") as file:
            file.create_virtual_dataset("x", layout)
    assert_array_equal(only(rs.load(tmp_path / "upto6.h5")), x)
    with pytest.raises(rs.InputError, match="rows that no file fills"):
        rs.load(tmp_path / "upto0.h5")
    (tmp_path / "6.h5").unlink()
    with pytest.raises(rs.InputError, match=r"in 6\.h5 cannot be found"):
        rs.load(tmp_path / "upto6.h5")


def test_a_folder_reads_packed_files_but_not_beside_their_unpacked_copies(tmp_path, x):
    for name in ("a.csv", "a.csv.gz", "b.csv.gz"):
        pd.DataFrame(x).to_csv(tmp_path / name)
    assert list(rs.load(tmp_path)) == ["a", "b"]


def test_a_feature_file_opens_under_a_name_of_another_format(tmp_path, x):
    for name in ("a.vec", "a.arrow", "a.nc", "a.safetensors.gz"):
        rs.Features(x).save(tmp_path / name)
        assert_array_equal(only(rs.load(tmp_path / name)), x)


@pytest.mark.parametrize("gap", ["", "NaN", "NA", "-"])
def test_an_rdm_may_leave_its_diagonal_empty(tmp_path, x, gap):
    square, names = squareform(pdist(x)), list("abcdefghijkl")
    table = pd.DataFrame(square, names, names).mask(np.eye(12, dtype=bool))
    for index, header, separator in itertools.product([True, False], [True, False], ",\t"):
        table.to_csv(tmp_path / "a.csv", na_rep=gap, index=index, header=header, sep=separator)
        assert_array_equal(only(rs.load(tmp_path / "a.csv", rdm=True)).matrix, square)
    np.save(tmp_path / "a.npy", table)
    assert_array_equal(only(rs.load(tmp_path / "a.npy", rdm=True)).matrix, square)
    for given in (table, table.where(np.tri(12, dtype=bool)).to_numpy()):
        assert_array_equal(rs.RDM(given).matrix, square)
    assert table.isna().sum().sum() == 12
    with pytest.raises(rs.InputError, match="Fill in the diagonal"):
        rs.Kernel(table)


def test_a_drive_letter_is_not_a_file():
    with pytest.raises(rs.InputError, match=r"'Q:\\\\data\\\\a.h5' does not exist"):
        rs.load(r"Q:\data\a.h5:features")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5", "a.mat", "a.safetensors", "a.pt"])
def test_stacked_layers_need_their_axis_named(tmp_path, save, x, name):
    stack, path = np.stack([x, 2 * x, x[::-1]], axis=1), tmp_path / name
    tensor = torch.tensor(stack, dtype=torch.bfloat16)
    {
        "a.npy": lambda: np.save(path, stack),
        "a.npz": lambda: np.savez_compressed(path, stack),
        "a.h5": lambda: save.hdf5(path, {"x": stack}),
        "a.mat": lambda: save.mat73(path, {"x": stack}),
        "a.safetensors": lambda: save_file({"x": tensor}, path),
        "a.pt": lambda: torch.save(tensor.requires_grad_(), path),
    }[name]()
    with pytest.raises(rs.InputError, match=r"\(12, 3, 5\).*layer_axis="):
        rs.load(path)
    assert_array_equal(only(rs.load(path, layer_axis=1, layers="layer2")), x[::-1])
    assert_array_equal(rs.load(path, layer_axis=-1)["layer4"], stack[:, :, 4])
    assert_array_equal(only(rs.load(path, pool="mean")), stack.mean(axis=1))


def test_torch_containers(tmp_path, x):
    tensor, path = torch.tensor(x), tmp_path / "a.pt"
    torch.save({"stem": tensor, "block": tensor, "ids": list("abcdefghijkl"), "epoch": 3}, path)
    assert (list(rs.load(path)), rs.load(path).ids) == (["stem", "block"], tuple("abcdefghijkl"))
    torch.save((tensor, tensor.to_sparse()), path)
    assert_array_equal(rs.load(path)["layer1"], x)
    torch.save(list(tensor), path)
    assert_array_equal(only(rs.load(path)), x)
    torch.save([{"id": row, "embedding": vector} for row, vector in enumerate(tensor)], path)
    assert_array_equal(rs.load(path)["embedding"], x)
    assert rs.load(path).ids == tuple(map(str, range(12)))


def test_platonic_features_load_with_no_flag(tmp_path, x):
    feats = torch.tensor(np.stack([x, 2 * x], axis=1), dtype=torch.bfloat16)
    extras = {"num_params": 5, "mask": torch.ones(12, 9), "loss": torch.ones(12)}
    torch.save({"feats": feats, **extras}, tmp_path / "a.pt")
    for pool in (None, "mean"):
        features = rs.load(tmp_path / "a.pt", pool=pool)
        assert (list(features), features.notes) == (["layer0", "layer1"], ())
    assert_array_equal(features["layer1"], 2 * x)
    assert features.stored["layer1"].dtype == "bfloat16"


def test_a_sparse_matrix_loads(tmp_path, x):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csr_array(x.clip(0)))
    scipy.io.savemat(tmp_path / "a.mat", {"x": scipy.sparse.csc_array(x.clip(0))})
    for name in ("a.npz", "a.mat"):
        assert_array_equal(only(rs.load(tmp_path / name)), x.clip(0))


def test_matlab_structs_and_cells_read_alike_in_both_versions(tmp_path, save, x):
    ids = [f"é{row}" for row in range(12)]
    save.mat73(tmp_path / "new.mat", {"net": {"acts": [x, x[:, :2]], "ids": ids}})
    cells = np.empty(2, object)
    cells[:] = [x, x[:, :2]]
    scipy.io.savemat(tmp_path / "old.mat", {"net": {"acts": cells, "ids": np.array(ids, object)}})
    for name in ("new.mat", "old.mat"):
        features = rs.load(f"{tmp_path / name}:net.acts")
        assert (list(features), features.ids) == (["net/acts/layer0", "net/acts/layer1"], tuple(ids))
        assert_array_equal(features["net/acts/layer1"], x[:, :2])


def test_a_file_written_by_matlab_itself_in_hdf5():
    path = Path(scipy.io.matlab.__file__).parent / "tests" / "data" / "testhdf5_7.4_GLNX86.mat"
    if not path.exists():
        pytest.skip("this SciPy was installed without its test data")
    np.testing.assert_allclose(only(rs.load(path)).ravel(), np.arange(9) * np.pi / 4)


def test_rdm_structs_are_named_rdms_in_version_7_3(tmp_path, save, x):
    records = [{"RDM": pdist(x), "name": "V1: left"}, {"RDM": squareform(pdist(2 * x)), "name": "V1: left"}]
    save.mat73(tmp_path / "a.mat", {"RDMs": records, "other": x})
    for key in ("", ":RDMs"):
        assert list(rs.load(f"{tmp_path / 'a.mat'}{key}")) == ["V1: left", "V1: left (2)"]
    assert_array_equal(only(rs.load(f"{tmp_path / 'a.mat'}:V1: left")).matrix, squareform(pdist(x)))


def test_rdms_saved_by_rsatoolbox(tmp_path, x):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["rsatoolbox_version"] = "0.3.2"
        file["dissimilarities"], file["rdm_descriptors/name"] = [pdist(x), 2 * pdist(x)], [b"V1", b"IT"]
    assert_array_equal(rs.load(tmp_path / "a.h5")["IT"].matrix, 2 * squareform(pdist(x)))


def held_and_saved(value, path, **options):
    value.to_netcdf(path, engine="scipy") if hasattr(value, "dims") else value.save(str(path), "hdf5")
    return rs.Features(value, **options), rs.load(path, **options)


def test_the_squares_and_times_of_rsatoolbox_are_believed(tmp_path, x):
    toolbox = pytest.importorskip("rsatoolbox")
    rows = {"item": np.arange(12)}
    squares = toolbox.rdm.calc_rdm(toolbox.data.Dataset(x, obs_descriptors=rows))
    roots = toolbox.rdm.sqrt_transform(squares.copy())
    times = {"time": np.array([-0.1, 0.1 + 0.2])}
    course = toolbox.data.TemporalDataset(np.stack([x, x], 2), obs_descriptors=rows, time_descriptors=times)
    movie = toolbox.rdm.calc_rdm_movie(course, descriptor="item")
    for place, rdms in enumerate((squares, roots, movie)):
        for features in held_and_saved(rdms, tmp_path / f"{place}.h5"):
            assert np.asarray(rs.similarity(features, x, "cka")) == pytest.approx(1, abs=1e-5)
            assert list(features) == (["-0.1", "0.3"] if rdms is movie else ["layer0"])
    array = pytest.importorskip("xarray").DataArray(course.measurements, times, ("item", "unit", "time"))
    for value, name in ((course, "a.h5"), (array, "a.nc")):
        for features in held_and_saved(value, tmp_path / name, layer_axis=2):
            assert list(features) == ["-0.1", "0.3"]


def test_unsigned_bytes_of_netcdf_are_read_as_xarray_reads_them(tmp_path):
    with scipy.io.netcdf_file(path := tmp_path / "a.nc", "w") as file:
        file.createDimension("item", 64)
        file.createDimension("unit", 4)
        counts = file.createVariable("counts", "b", ("item", "unit"))
        counts[:] = np.arange(-128, 128).reshape(64, 4)
        counts._Unsigned, counts._FillValue, counts.scale_factor = "true", np.int8(-1), 0.5
    expected = pytest.importorskip("xarray").load_dataarray(path, engine="scipy")
    assert_array_equal(only(rs.load(path)), expected)


@pytest.mark.parametrize(("name", "packed"), [(b"ids", False), (b"words", True)])
def test_a_matlab_object_is_named_and_hides_no_matrix(tmp_path, x, name, packed):
    label = struct.pack("<HH4s", 1, 3, name) if len(name) < 5 else struct.pack("<II8s", 1, 5, name)
    body = struct.pack("<4I", 6, 8, 17, 0) + label + struct.pack("<HH4sII8s", 1, 4, b"MCOS", 1, 6, b"string")
    variable = struct.pack("<II", 14, len(body)) + body
    if packed:
        variable = struct.pack("<II", 15, len(deflated := zlib.compress(variable))) + deflated
    scipy.io.savemat(path := tmp_path / "a.mat", {"x": x}, do_compression=packed)
    content = path.read_bytes()
    path.write_bytes(content[:128] + variable + content[128:])
    assert_array_equal(only(rs.load(path, ids=range(12))), x)
    with pytest.raises(rs.InputError, match="MATLAB object"):
        rs.load(f"{path}:{name.decode()}")


def test_a_folder_whose_list_of_names_has_another_length_is_refused(tmp_path, x):
    np.save(tmp_path / "features", x)
    (tmp_path / "file_names.txt").write_text("\n".join(f"{name}.jpg" for name in "abcdefghijklmn"))
    with pytest.raises(rs.InputError, match=r"14 ids.*12 rows"):
        rs.load(tmp_path)


def test_the_rdm_option_takes_square_condensed_and_stacked_arrays(tmp_path, x):
    square = squareform(pdist(x))
    np.savez(tmp_path / "a.npz", square=square, condensed=pdist(x))
    np.save(tmp_path / "rows.npy", [pdist(x)] * 2)
    np.save(tmp_path / "squares.npy", [square] * 2)
    for name in ("a.npz", "rows.npy", "squares.npy"):
        layers = list(rs.load(tmp_path / name, rdm=True, layer_axis=0).values())
        assert_array_equal([layer.matrix for layer in layers], [square] * 2)
    with pytest.raises(rs.AmbiguousInput, match="like an RDM"):
        rs.load(f"{tmp_path / 'a.npz'}:square")
    np.save(tmp_path / "x.npy", x)
    with pytest.raises(rs.InputError, match=r"\(12, 5\), but an RDM is square"):
        rs.load(tmp_path / "x.npy", rdm=True)
    square[2, 3] = square[3, 2] = np.inf
    np.save(tmp_path / "gap.npy", square)
    with pytest.raises(rs.InputError, match=r"gap.npy.*missing the pair \(2, 3\)"):
        only(rs.load(tmp_path / "gap.npy", rdm=True))


@pytest.mark.parametrize(
    ("name", "count", "last"),
    [
        ("92_modelRDMs", 8, "RADON"),
        ("92_brainRDMs", 8, "hIT | TI | Session: 2"),
        ("92_behavRDMs", 16, "simJudge | subject16"),
        ("Kriegeskorte_Neuron2008_supplementalData", 2, "hITvisStim_316vx"),
    ],
)
def test_the_92_image_files_load_as_named_rdms(data, name, count, last):
    features = rs.load(data / "rsa92" / f"{name}.mat")
    assert (features.n, len(features), list(features)[-1]) == (92, count, last)
    assert all(isinstance(layer, rs.RDM) for layer in features.values())


def test_monkey_against_human_it_runs_from_the_mat_file(data, cli):
    path = data / "rsa92" / "Kriegeskorte_Neuron2008_supplementalData.mat"
    tables = [np.loadtxt(data / "rsa92" / f"{name}_it.csv", delimiter=",") for name in ("monkey", "human")]
    expected = scipy.stats.spearmanr(*map(squareform, tables)).statistic
    for sides in ([f"{path}:mIT*", f"{path}:hIT*"], [path, path, "--layers-a", "mIT*", "--layers-b", "hIT*"]):
        (result,) = json.loads(cli("compare", *sides, "-m", "rsa", "--json").out)["results"]
        assert result["raw"] == pytest.approx(expected, abs=1e-5)
        assert result["pvalue"] == 1 / 201
