"""Names of rows become ids where tools put them. Those that disagree are refused."""

import h5py
import numpy as np
import pandas as pd
import pyarrow
import pytest
import scipy.io
import scipy.sparse
import torch
from numpy.testing import assert_array_equal
from scipy.spatial.distance import pdist, squareform

import repscope as rs
from repscope._data import align, label_codes
from repscope._io.labels import load_labels

NAMES = np.array([f"item{row:02}" for row in range(12)])
ORDER = np.array([7, 2, 11, 0, 5, 9, 1, 10, 4, 8, 3, 6])
ROWS = np.arange(12)


def matched(*sides):
    rows, notes = align(dict(zip("xyz", map(rs.Features, sides), strict=False)))
    return [list(side) for side in rows], " ".join(notes)


def check_matched(sides, rows, note):
    """`rows` is None for a refusal, after which the way on goes by position."""
    if rows is None:
        with pytest.raises(rs.AmbiguousInput, match="ids='position'"):
            matched(*sides)
        sides, rows, note = [rs.Features(side, ids="position") for side in sides], ROWS, ""
    found, notes = matched(*sides)
    assert found == [list(ROWS), list(rows)]
    assert note in notes if note else not notes


def rsatoolbox_rdms(x, names):
    rdms = pytest.importorskip("rsatoolbox.rdm")
    descriptors = {"kind": ["a", "b"] * (len(x) // 2), "conds": list(names)}
    return rdms.RDMs(pdist(x)[None], pattern_descriptors=descriptors)


def rsatoolbox_dataset(x, names):
    data = pytest.importorskip("rsatoolbox.data")
    descriptors = {"trial": list(range(len(x))), "object": tuple(names.tolist())}
    return data.Dataset(x, obs_descriptors=descriptors, channel_descriptors={"names": list("vwxyz")})


def assembly(x, names):
    """As Brain-Score keeps recordings: units first, and one time bin."""
    xarray = pytest.importorskip("xarray")
    coordinates = {
        "stimulus_id": ("presentation", names),
        "file": ("presentation", [f"{i}.png" for i in ROWS]),
    }
    return xarray.DataArray(x.T[:, :, None], coordinates, ("neuroid", "presentation", "time_bin"))


def annotated(x, names):
    anndata = pytest.importorskip("anndata")
    return anndata.AnnData(scipy.sparse.csr_matrix(x), obs=pd.DataFrame(index=pd.Index(names, dtype=object)))


OBJECTS = {
    "rsatoolbox RDMs": rsatoolbox_rdms,
    "rsatoolbox RDMs in rs.RDM": lambda x, names: rs.RDM(rsatoolbox_rdms(x, names)),
    "rsatoolbox Dataset": rsatoolbox_dataset,
    "assembly": assembly,
    "assembly with a MultiIndex": lambda x, names: assembly(x, names).set_index(
        presentation=["stimulus_id", "file"]
    ),
    "AnnData": annotated,
    "Arrow table": lambda x, names: pyarrow.table({"name": names, "embedding": list(x)}),
}


@pytest.mark.parametrize("kind", OBJECTS)
def test_objects_of_other_tools_are_matched_by_their_names(x, kind):
    given = OBJECTS[kind](x[ORDER], NAMES[ORDER])
    assert rs.Features(given).ids == tuple(NAMES[ORDER])
    assert rs.similarity(rs.Features(x, NAMES), given, "rsa") == pytest.approx(1)


def write_netcdf4(path, x, names):
    """What Brain-Score's `write_netcdf` gives for (neuroid, presentation), packed into integers."""
    with h5py.File(path, "w") as file:
        file.attrs["_NCProperties"] = np.bytes_("version=2")
        file["data"], file["stimulus_id"] = (64 * (x.T - 1)).astype("i2"), names.astype(object)
        file["data"].attrs.update(scale_factor=[1 / 64], add_offset=[1.0], _FillValue=np.int16([-9999]))
        for axis, dim in enumerate(("neuroid", "presentation")):
            scale = file.create_dataset(dim, (file["data"].shape[axis],), ">f4")
            scale.make_scale("This is a netCDF dimension but not a netCDF variable.")
            file["data"].dims[axis].attach_scale(scale)
        file["stimulus_id"].dims[0].attach_scale(scale)


def write_h5ad(path, x, names):
    with h5py.File(path, "w") as file:
        matrix = scipy.sparse.csc_matrix(x)
        for part in ("data", "indices", "indptr"):
            file[f"X/{part}"] = getattr(matrix, part)
        file["X"].attrs.update({"encoding-type": "csc_matrix", "shape": x.shape})
        file["obs/cell"], file["obsm/X_pca"] = names.astype(object), x[:, :2]
        file["obs/kind/codes"], file["obs/kind/categories"] = (x[:, 0] > 0).astype("i1"), ["low", "high"]
        file["obs"].attrs["_index"], file["obs/kind"].attrs["encoding-type"] = "cell", "categorical"


def write_projector(path, x, names):
    path.mkdir()
    np.savetxt(path / "tensors.tsv", x, delimiter="\t")
    (path / "metadata.tsv").write_text("name\tclass\n" + "".join(f"{name}\t1\n" for name in names))


def write_thingsvision(path, x, names):
    path.mkdir()
    np.save(path / "features.npy", x)
    (path / "file_names.txt").write_text(" \n".join(names) + "\n")


def write_with_xarray(engine):
    def write(path, x, names):
        pytest.importorskip(engine)
        assembly(x, names).to_netcdf(path, engine=engine)

    return write


def write_with_anndata(path, x, names):
    with pytest.importorskip("anndata").settings.override(allow_write_nullable_strings=True):
        annotated(x, names).write_h5ad(path)


FILES = {
    "rdms.h5": lambda path, x, names: rsatoolbox_rdms(x, names).save(str(path), "hdf5"),
    "dataset.h5": lambda path, x, names: rsatoolbox_dataset(x, names).save(str(path), "hdf5"),
    "net2brain.npz": lambda path, x, names: np.savez(path, rdm=pdist(x), stimuli_name=names, meta={}),
    "net2brain.pt": lambda path, x, names: torch.save(
        {"rdm": torch.tensor(pdist(x)), "stimuli_name": tuple(names.tolist()), "layer_name": "fc"}, path
    ),
    "laid-out.nc": write_netcdf4,
    "xarray-4.nc": write_with_xarray("h5netcdf"),
    "xarray-3.nc": write_with_xarray("scipy"),
    "laid-out.h5ad": write_h5ad,
    "anndata.h5ad": write_with_anndata,
    "a.npz": lambda path, x, names: np.savez(path, x=x, filenames=names, layer_names=NAMES),
    "a.mat": lambda path, x, names: scipy.io.savemat(path, {"x": x, "stimuli": names}),
    "a.feather": lambda path, x, names: pd.DataFrame(x, names).add_prefix("f").to_feather(path),
    "projector": write_projector,
    "thingsvision": write_thingsvision,
}


@pytest.mark.parametrize("name", FILES)
def test_files_of_other_tools_are_matched_by_their_names(tmp_path, x, name):
    FILES[name](tmp_path / name, x[ORDER], NAMES[ORDER])
    features = rs.load(tmp_path / name)
    assert (features.ids, features.notes) == (tuple(NAMES[ORDER]), ())
    assert rs.similarity(rs.Features(x, NAMES), features, "rsa").item() == pytest.approx(1)
    assert "matched by position" in matched(x, features)[1]


def test_netcdf_numbers_are_unpacked_and_fill_values_are_missing(tmp_path, x):
    write_netcdf4(tmp_path / "a.nc", x, NAMES)
    with h5py.File(tmp_path / "a.nc", "r+") as file:
        file["data"][3, 2] = -9999
    expected = x.copy()
    expected[2, 3] = np.nan
    assert_array_equal(rs.load(tmp_path / "a.nc")["data"], expected)


def test_the_time_bins_of_an_assembly_are_pooled_or_are_layers(x):
    bins = pytest.importorskip("xarray").concat([assembly(x, NAMES), assembly(3 * x, NAMES)], "time_bin")
    assert_array_equal(rs.Features(bins, pool="mean")["layer0"], 2 * x)
    layers = rs.Features(bins, layer_axis=2)
    assert_array_equal(layers["layer1"], 3 * x)
    assert layers.ids == tuple(NAMES)


def held_and_loaded(value, folder, **options):
    """An object of xarray or rsatoolbox as features, from memory and from its file."""
    path = folder / f"{len(list(folder.iterdir()))}.{'nc' if hasattr(value, 'dims') else 'h5'}"
    value.to_netcdf(path, engine="scipy") if hasattr(value, "dims") else value.save(str(path), "hdf5")
    return rs.Features(value, **options), rs.load(path, **options)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 0, 1), (1, 2, 0)])
def test_layer_axis_counts_the_stored_dimensions(tmp_path, x, order):
    dims = ("presentation", "neuroid", "roi")
    coordinates = {"stimulus_id": ("presentation", NAMES), "roi": ["v1", "it"]}
    array = pytest.importorskip("xarray").DataArray(np.stack([x, 3 * x], 2), coordinates, dims)
    array = array.transpose(*(dims[axis] for axis in order))
    for features in held_and_loaded(array, tmp_path, layer_axis=order.index(2)):
        assert (list(features), features.ids) == (["layer0", "layer1"], tuple(NAMES))
        assert_array_equal(list(features.values()), [x, 3 * x])


def test_condensed_rdms_in_netcdf_are_named_by_their_coordinate(tmp_path, x):
    names = list("abcdefghijkl")  # as many as there are items
    pairs = np.outer(ROWS + 1, pdist(x))
    array = pytest.importorskip("xarray").DataArray(pairs, {"roi": names}, ("roi", "pair"))
    array.to_netcdf(tmp_path / "a.nc", engine="scipy")
    features = rs.load(tmp_path / "a.nc", rdm=True, layer_axis=0)
    assert (list(features), features.ids) == (names, None)
    assert_array_equal(features["b"].matrix, squareform(2 * pdist(x)))


@pytest.mark.parametrize("tool", ["rsatoolbox", "xarray"])
def test_the_mean_of_a_time_course_is_over_its_times(tmp_path, x, tool):
    values = np.stack([x, 3 * x], 2)
    if tool == "xarray":
        course = pytest.importorskip("xarray").DataArray(values, dims=("trial", "channel", "time"))
    else:
        course = pytest.importorskip("rsatoolbox.data").TemporalDataset(values)
    for options, expected in [
        ({"pool": "mean"}, [2 * x]),
        ({"pool": "flatten"}, [values.reshape(12, -1)]),
        ({"pool": "mean", "layer_axis": 2}, [x, 3 * x]),
    ]:
        for features in held_and_loaded(course, tmp_path, **options):
            assert_array_equal(list(features.values()), expected)


def described(tool, x, descriptors):
    if tool == "rsatoolbox":
        return pytest.importorskip("rsatoolbox.data").Dataset(x, obs_descriptors=descriptors)
    coordinates = {name: ("row", values) for name, values in descriptors.items()}
    return pytest.importorskip("xarray").DataArray(x, coordinates, ("row", "unit"))


@pytest.mark.parametrize("tool", ["rsatoolbox", "xarray"])
@pytest.mark.parametrize(
    ("winner", "values", "loser"),
    [
        ("stimulus", NAMES, "presentation_id"),
        ("stimulus", 100 + 3 * ROWS, "event_id"),
        ("stimulus", ROWS, "trial_id"),
        ("thing", NAMES, "trial_name"),
    ],
)
def test_the_stimulus_comes_before_the_trial(tmp_path, x, tool, winner, values, loser):
    trials = np.array([f"t{row}" for row in ROWS])
    first = held_and_loaded(described(tool, x, {loser: trials, winner: values}), tmp_path)
    second = held_and_loaded(described(tool, x[ORDER], {winner: values[ORDER], loser: trials}), tmp_path)
    first[0].save(tmp_path / "a.safetensors")
    for a in (*first, rs.load(tmp_path / "a.safetensors")):
        for b in second:
            assert matched(a, b)[0] == [list(ROWS), list(np.argsort(ORDER))]


@pytest.mark.parametrize("tool", ["rsatoolbox", "xarray"])
@pytest.mark.parametrize(("one", "other"), [("stimulus", "name"), ("a", "b")])
def test_two_names_that_pair_the_rows_differently_are_refused(tmp_path, x, tool, one, other):
    words = np.array([f"t{row}" for row in ROWS])
    agreeing = described(tool, x[ORDER], {one: NAMES[ORDER], other: words[ORDER]})
    for first in held_and_loaded(described(tool, x, {one: NAMES, other: words}), tmp_path):
        assert matched(first, agreeing) == ([list(ROWS), list(np.argsort(ORDER))], "")
        with pytest.raises(rs.AmbiguousInput, match=f"by '{one}' of x.*another by '{other}' of x"):
            matched(first, described(tool, x[ORDER], {one: NAMES[ORDER], other: words}))


def test_trials_that_show_different_repeated_stimuli_are_refused(x):
    a, b = (
        described("xarray", x, {"trial_id": NAMES, "stimulus": NAMES[rows // 2]}) for rows in (ROWS, ORDER)
    )
    with pytest.raises(rs.AmbiguousInput, match="another by 'stimulus' of x"):
        matched(a, b)


def test_an_index_that_can_match_rows_still_does_after_saving(tmp_path, x):
    rs.Features(pd.DataFrame(x[ORDER], 100 + 3 * ORDER)).save(tmp_path / "a.safetensors")
    saved = rs.load(tmp_path / "a.safetensors")
    assert (saved.ids, saved.notes) == (None, ())
    assert matched(rs.Features(x, 100 + 3 * ROWS), saved)[0][1] == list(np.argsort(ORDER))
    assert "by position" in matched(rs.Features(x, NAMES), saved)[1]


def test_the_input_that_lacks_ids_is_named_with_a_fix_of_its_own(x):
    a, b, z = rs.Features(x, ROWS), rs.Features(x[ORDER] ** 2, ORDER), ROWS % 2 == 0
    shuffled = pd.Series(z).iloc[ORDER]
    for control, fix in [
        (z, "control has none.*an 'id' column"),
        (shuffled, r'the index of control, with rename_axis\("id"\)'),
        (shuffled.to_frame("z"), "name the index of control 'z'"),
    ]:
        with pytest.raises(rs.InputError, match=fix) as refusal:
            rs.compare(a, b, control=control)
        assert "--ids" not in str(refusal.value)
    expected = rs.compare(x, x**2, control=z).raw
    assert rs.compare(a, b, control=shuffled.rename_axis("id")).raw == pytest.approx(expected)
    named = rs.Features(x, NAMES)
    (note,) = align({"x": named, "y": named, "control": rs.Features(z)})[1]
    assert "give ids to control: an 'id' column" in note and "--ids" not in note
    assert "to y, with ids= or in its file" in matched(named, x)[1]
    with pytest.raises(rs.InputError, match="model 'c' has none"):
        rs.compare_models({"a": a, "b": b, "c": x})


def test_a_transpose_is_advised_in_words_where_the_label_is_no_variable(x):
    with pytest.raises(rs.InputError, match=r"items of model 'b' are its columns, pass its transpose\.$"):
        rs.compare_models({"a": x, "b": x.T})


def test_a_named_index_of_numbers_in_a_text_table_gives_the_ids(tmp_path, x):
    frame = pd.DataFrame(x, pd.Index(3 * ORDER, name="stim")).add_prefix("f")
    frame.to_csv(tmp_path / "a.csv")
    assert_array_equal(rs.load(tmp_path / "a.csv")["layer0"], x)
    assert rs.load(tmp_path / "a.csv").ids == rs.Features(frame).ids
    frame.rename_axis("id").to_csv(tmp_path / "b.csv")
    assert (
        rs.load(tmp_path / "b.csv").ids == rs.load(f"{tmp_path / 'a.csv'}:f*").ids == rs.Features(frame).ids
    )


def test_embeddings_and_labels_of_an_h5ad_file_keep_its_names(tmp_path, x):
    write_h5ad(path := tmp_path / "a.h5ad", x[ORDER], NAMES[ORDER])
    assert rs.load(f"{path}:obsm/X_pca").ids == tuple(NAMES[ORDER])
    codes, labels = label_codes(load_labels(f"{path}:obs/kind"), "groups", rs.Features(x, NAMES))
    assert [labels[code] == "high" for code in codes] == list(x[:, 0] > 0)


def test_several_rdms_of_rsatoolbox_are_named_layers(x):
    rdms = pytest.importorskip("rsatoolbox.rdm").RDMs(
        np.stack([pdist(x), pdist(x[:, :2])]), rdm_descriptors={"name": ["V1", "IT"]}
    )
    assert_array_equal(rs.Features(rdms)["IT"].matrix, squareform(pdist(x[:, :2])))
    assert rs.similarity(rdms, x, "rsa").shape == (2, 1)
    rdms.reorder(ORDER)  # which shuffles the counter that rsatoolbox calls `index`
    check_matched([rdms, rs.Features(x, ROWS)], None, "")
    assert "'index' of x" in matched(rdms, x)[1]


def through(form, folder):
    """A DataFrame as it is, or as it comes back from a file."""

    def convert(frame):
        if form == "frame":
            return frame
        path = folder / f"{len(list(folder.iterdir()))}.{form.removeprefix('read_')}"
        getattr(frame, f"to_{path.suffix[1:]}")(path)
        return pd.read_csv(path) if form == "read_csv" else rs.load(path)

    return convert


@pytest.mark.parametrize("form", ["frame", "csv", "read_csv", "parquet", "feather"])
@pytest.mark.parametrize(
    ("first", "second", "rows", "note"),
    [
        (1000 + 7 * ROWS, 1000 + 7 * ORDER, np.argsort(ORDER), "matched by the index of x"),
        (1000 + 7 * ROWS, 1000 + 7 * ROWS, ROWS, ""),
        (ROWS, ROWS + 1, ROWS, ""),
        (ROWS, ORDER, ROWS, "by position"),
        (ORDER[::-1], ORDER, None, ""),
        (ORDER + 1, ORDER[::-1] + 1, None, ""),
        (2 * ROWS, 3 * ROWS, None, ""),
        (ROWS % 6, ORDER % 6, None, ""),
        (ORDER, ORDER, ROWS, ""),
    ],
)
def test_an_unnamed_index_moves_rows_only_if_it_is_the_same_and_no_counter(
    tmp_path, x, form, first, second, rows, note
):
    frames = [pd.DataFrame(x, index).add_prefix("f") for index in (first, second)]
    sides = [rs.Features(through(form, tmp_path)(frame)) for frame in frames]
    assert_array_equal(sides[1]["layer0"], x)
    check_matched(sides, rows, note)


@pytest.mark.parametrize("name", ["row", "Row", "#", "No.", "idx", "index", "level_0", "...1", "row_nr"])
@pytest.mark.parametrize("numbers", [ROWS, ORDER + 1])
def test_a_column_of_row_numbers_is_left_out_of_files_and_dataframes_alike(tmp_path, x, name, numbers):
    frame = pd.DataFrame(x).add_prefix("f")
    frame.insert(0, name, numbers)
    frame.to_csv(tmp_path / "a.csv", index=False)
    for features in (rs.Features(frame), rs.load(tmp_path / "a.csv")):
        assert_array_equal(features["layer0"], x)
        assert features.ids is None
        assert bool(matched(features, x)[1]) == (numbers is not ROWS)


def test_an_index_of_times_is_no_feature_and_hides_no_second_header(tmp_path, x):
    pd.DataFrame(x, ROWS / 2).add_prefix("f").to_csv(tmp_path / "a.csv")
    assert_array_equal(rs.load(tmp_path / "a.csv")["layer0"], x)
    pd.DataFrame(x[:, :4], columns=pd.MultiIndex.from_product([["a", "b"], [1, 2]])).to_csv(
        tmp_path / "a.csv"
    )
    with pytest.raises(rs.InputError, match="missing value"):
        rs.compare(*[rs.load(tmp_path / "a.csv")] * 2)


def test_whole_numbers_like_ids_or_labels_are_never_silent_in_a_dataframe(x):
    frame = pd.DataFrame(x).add_prefix("f")
    features = rs.Features(frame.assign(image_id=7.0 * ORDER, label=ROWS % 3))
    assert_array_equal(features["layer0"], x)
    assert features.ids == tuple(map(str, 7 * ORDER)) and "'label'" in features.notes[0]
    with pytest.raises(rs.AmbiguousInput, match=r"'t' holds whole numbers.*to_numpy"):
        rs.Features(pd.concat([pd.Series(ROWS, name="t"), frame], axis=1))


@pytest.mark.parametrize(
    ("key", "first", "second", "rows", "note"),
    [
        ("conds", ROWS, ORDER, np.argsort(ORDER), "taken as ids"),
        ("conds", ROWS, ROWS + 1, ROWS, ""),
        ("conds", ORDER, ORDER + 1, None, ""),
        ("trial", ROWS + 100, ORDER + 100, ROWS, "'trial' of y"),
        ("onset", 4 * ROWS, 4 * ORDER, ROWS, ""),
        ("image_ids", 9 * ROWS, 9 * ORDER, np.argsort(ORDER), ""),
        ("captions", NAMES, NAMES[ORDER], np.argsort(ORDER), "taken as ids"),
        ("names", NAMES, np.char.add(NAMES[ORDER], ".png"), np.argsort(ORDER), ""),
        ("names", NAMES, np.char.add("other", NAMES), None, ""),
        ("names", NAMES, [name.replace("m0", "m") for name in NAMES], ROWS, "by position"),
        ("names", NAMES[ROWS // 2], NAMES[ORDER // 2], None, ""),
        ("names", NAMES[ROWS // 2], NAMES[ROWS // 2], ROWS, ""),
        ("names", NAMES.astype(object), NAMES.astype(object), ROWS, "not read"),
    ],
)
def test_rows_stay_in_place_only_if_no_names_say_otherwise(tmp_path, x, key, first, second, rows, note):
    for name, values in (("a.npz", first), ("b.npz", second)):
        np.savez(tmp_path / name, x=x, **{key: values})
    check_matched([rs.load(tmp_path / "a.npz"), rs.load(tmp_path / "b.npz")], rows, note)


def test_names_drop_rows_but_counters_do_not(x):
    few = ORDER[:8]
    found, notes = matched(rsatoolbox_rdms(x, NAMES), rsatoolbox_rdms(x[few], NAMES[few]))
    assert found == [sorted(few), list(np.argsort(few))] and "4 of x" in notes
    for first, second in [
        (rsatoolbox_rdms(x, ROWS), rsatoolbox_rdms(x[:8], ROWS[:8])),
        (pd.DataFrame(x, 2 * ROWS), pd.DataFrame(x, 2 * ROWS).iloc[few]),
    ]:
        with pytest.raises(rs.InputError, match=r"12 rows.*cannot be matched by"):
            matched(first, second)
    with pytest.raises(rs.InputError, match="its rows cannot be placed"):
        matched(rsatoolbox_rdms(x, NAMES), rsatoolbox_rdms(x, NAMES[ORDER]), x)


def test_the_names_of_other_arrays_are_not_borrowed(tmp_path, x):
    np.savez(tmp_path / "a.npz", train_x=x, train_names=NAMES, test_x=x, test_names=NAMES[ORDER])
    assert rs.load(f"{tmp_path / 'a.npz'}:test_x").ids == tuple(NAMES[ORDER])
    assert rs.load(f"{tmp_path / 'a.npz'}:train_x").ids == tuple(NAMES)


def test_names_in_unused_columns_and_in_attributes_are_found(tmp_path, x):
    table = pd.DataFrame(x).add_prefix("f").assign(stimulus=NAMES, kind="a")
    table.to_csv(tmp_path / "a.csv", index=False)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file.attrs["stimuli"] = x, NAMES.astype("S")
    assert rs.load(f"{tmp_path / 'a.csv'}:f*").ids == rs.load(tmp_path / "a.h5").ids == tuple(NAMES)


def test_layers_with_names_of_their_own_are_lined_up(tmp_path, save, x):
    (folder := tmp_path / "rdms").mkdir()
    for name, rows in (("a", ROWS), ("b", ORDER)):
        np.savez(folder / name, rdm=pdist(x[rows]), stimuli_name=NAMES[rows])
    assert_array_equal(rs.load(folder)["b"].matrix, squareform(pdist(x)))
    save.hdf5(tmp_path / "a.h5", {"a/x": x, "a/ids": ROWS, "b/x": x[ORDER], "b/ids": ORDER})
    assert_array_equal(rs.load(tmp_path / "a.h5")["b/x"], x)
    frame = pd.DataFrame(x, 5 * ROWS)
    with pytest.raises(rs.InputError, match="different ids or orders"):
        rs.Features([frame, frame.iloc[ORDER]])
    with pytest.raises(rs.InputError, match="number their rows differently"):
        rs.Features([frame, pd.DataFrame(x, ORDER)])
    assert rs.Features([frame, pd.DataFrame(x, ORDER)], ids="position").ids is None


def test_what_was_passed_over_is_still_said_after_selecting_and_saving(tmp_path, x):
    features = rs.Features({"a": pd.DataFrame(x, ORDER), "b": x}).select("a")
    features.save(tmp_path / "a.safetensors")
    for side in (features, rs.load(tmp_path / "a.safetensors")):
        assert any("by position" in note and "the index" in note for note in rs.compare(side, x).notes)


def test_labels_follow_rows_that_were_matched_by_an_index(x):
    frame, ids = pd.DataFrame(x, 5 * ORDER), [str(5 * row) for row in ROWS]
    by_id = dict(zip(ids, NAMES, strict=True))
    for labels, other_side in [(by_id, ids), (by_id, None), (pd.Series(NAMES, 5 * ROWS), None)]:
        assert label_codes(labels, "groups", rs.Features(frame), ids=other_side)[1] == list(NAMES[ORDER])
    shuffled = pd.Series(NAMES, ORDER)
    assert label_codes(shuffled, "groups", rs.Features(x))[1] == list(NAMES)
    with pytest.raises(rs.AmbiguousInput, match="the index of groups"):
        label_codes(shuffled, "groups", rs.Features(x, ROWS))


def test_ids_come_from_a_second_file(tmp_path, cli, x):
    words = ["id", '"', "#", "a, b", "1990", "NA", "\xa0", "the end", "x;y", "é", "'", "label"]
    np.savetxt(vectors := tmp_path / "tensors.tsv", x, delimiter="\t")
    (tmp_path / "metadata.tsv").write_text("\n".join(words) + "\n", encoding="utf-8")
    assert "metadata.tsv" in matched(rs.load(vectors), x)[1]
    assert rs.load(vectors, ids=tmp_path / "metadata.tsv").ids == tuple(words)
    pd.DataFrame({"kind": "a", "file": NAMES}).to_csv(tmp_path / "t.csv")
    pd.DataFrame({"name": NAMES}).to_csv(tmp_path / "headed.txt", index=False)
    np.save(tmp_path / "n.npy", NAMES)
    for given in (f"{tmp_path / 't.csv'}:file", tmp_path / "headed.txt", tmp_path / "n.npy", NAMES):
        assert rs.load(vectors, ids=given).ids == tuple(NAMES)
    assert "Ids start with 'item00'" in cli("inspect", vectors, "--ids", tmp_path / "n.npy").out
    for count in (11, 13):
        (tmp_path / "few.txt").write_text("\n".join(f"w{row}" for row in range(count)))
        with pytest.raises(rs.InputError, match=rf"few.txt: It has {count} ids.*12 rows"):
            rs.load(vectors, ids=tmp_path / "few.txt")
