"""Neighbourhoods against their definitions, and images that come back as they went in."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

import repscope as rs

nibabel = pytest.importorskip("nibabel")
AFFINE = np.array([[-2, 0.2, 0, 30], [0, 3, 0, -20], [0, 0.1, 2.5, 5], [0, 0, 0, 1]])
GENERATOR = np.random.default_rng(0)
INSIDE = GENERATOR.random((6, 5, 4)) < 0.7
MODEL = GENERATOR.normal(size=(12, 3))
FLAT = GENERATOR.uniform(0, 30, (300, 2))
MESH = np.column_stack([FLAT, 4 * np.sin(FLAT[:, 0] / 2)]).astype(np.float32), Delaunay(FLAT).simplices


def nifti(values):
    return nibabel.Nifti1Image(np.asarray(values, np.float32), AFFINE)


def reloaded(image):
    return type(image).from_bytes(image.to_bytes())


def mesh_file(path, side, count=300):
    flat = FLAT[:count]
    arrays = [(MESH[0][:count], "pointset"), (Delaunay(flat).simplices, "triangle")]
    arrays = [nibabel.gifti.GiftiDataArray(values, intent) for values, intent in arrays]
    arrays[0].meta["AnatomicalStructurePrimary"] = side
    nibabel.GiftiImage(darrays=arrays).to_filename(path)
    return path


def test_a_sphere_holds_the_masks_voxels_within_the_radius_in_mm():
    mask = nifti(INSIDE)
    mask.set_sform(AFFINE, "mni")
    space, points = rs.spaces.volume(mask, 5.1), nibabel.affines.apply_affine(AFFINE, np.argwhere(INSIDE))
    assert np.array_equal(space.neighbours.toarray(), cdist(points, points) <= 5.1)
    image = reloaded(space.to_image(np.arange(space.centres)))
    assert np.array_equal(image.get_fdata()[INSIDE], np.arange(space.centres))
    assert np.isnan(image.get_fdata()[~INSIDE]).all() and image.shape == INSIDE.shape
    assert image.affine == pytest.approx(AFFINE) and image.header["sform_code"] == 4


def test_the_pvalues_of_an_encoding_model_become_an_image():
    generator, space = np.random.default_rng(1), rs.spaces.volume(nifti(INSIDE), 5)
    model, maps = generator.normal(size=(60, 3)), generator.normal(size=(*INSIDE.shape, 60))
    voxel = tuple(np.argwhere(INSIDE)[7])
    maps[voxel] += 3 * model[:, 0]
    result = rs.compare(model, maps[INSIDE].T, "predictivity:pool=correlation", permutations=99)
    image = space.to_image(result.channel_pvalues).get_fdata()
    assert image[voxel] == pytest.approx(0.01) and np.nanmedian(image) > 0.5
    with pytest.raises(rs.InputError, match="pool=correlation"):
        space.to_image(rs.compare(model, maps[INSIDE].T, "predictivity", permutations=19).channel_pvalues)


def test_a_disc_follows_the_meshs_edges(tmp_path):
    lengths, apart = np.zeros((300, 300)), cdist(MESH[0], MESH[0])
    for first, second in ((0, 1), (1, 2), (0, 2)):
        ends = MESH[1][:, first], MESH[1][:, second]
        lengths[ends] = apart[ends]
    expected = floyd_warshall(lengths, directed=False) <= 6
    assert not np.array_equal(expected, apart <= 6)
    nibabel.freesurfer.write_geometry(tmp_path / "lh.white", *MESH)
    for mesh in (MESH, tmp_path / "lh.white", mesh_file(tmp_path / "left.surf.gii", "CortexLeft")):
        assert np.array_equal(rs.spaces.surface(mesh, 6).neighbours.toarray(), expected)

    used = FLAT[:, 0] > 10
    mask = nibabel.GiftiImage(darrays=[nibabel.gifti.GiftiDataArray(used.astype(np.float32))])
    space, data = rs.spaces.surface(tmp_path / "left.surf.gii", 6, mask), GENERATOR.normal(size=(12, 300))
    assert np.array_equal(space.neighbours.toarray(), expected[used][:, used])
    subject = nibabel.GiftiImage(
        darrays=[nibabel.gifti.GiftiDataArray(row) for row in data.astype(np.float32)]
    )
    image = reloaded(rs.searchlight(MODEL, subject, space).to_image("raw"))
    assert image.agg_data()[used] == pytest.approx(
        rs.searchlight(MODEL, data[:, used], space).raw[0], abs=1e-3
    )
    assert image.meta["AnatomicalStructurePrimary"] == "CortexLeft"


def test_cifti_gets_discs_on_each_surface_and_spheres_in_its_voxels(tmp_path):
    models = nibabel.cifti2.BrainModelAxis
    axis = models.from_surface(np.arange(50, 300), 300, "CortexLeft")
    axis += models.from_surface(np.arange(200), 200, "CortexRight")
    axis += models.from_mask(INSIDE, "thalamus_left", AFFINE)
    data = GENERATOR.normal(size=(12, len(axis))).astype(np.float32)
    subject = nibabel.Cifti2Image(data, (nibabel.cifti2.ScalarAxis(list("abcdefghijkl")), axis))
    left, right = (
        mesh_file(tmp_path / "l.surf.gii", "CortexLeft"),
        mesh_file(tmp_path / "r.surf.gii", "CortexRight", 200),
    )
    space = rs.spaces.surface([right, left], 6, subject)
    members = space.neighbours.toarray()
    assert np.array_equal(members[:250, :250], rs.spaces.surface(left, 6).neighbours.toarray()[50:, 50:])
    assert np.array_equal(members[450:, 450:], rs.spaces.volume(nifti(INSIDE), 6).neighbours.toarray())
    assert not members[:250, 250:].any()
    result = rs.searchlight({"first": MODEL, "second": MODEL**2}, subject, space)
    image = reloaded(result.to_image("raw"))
    assert image.header.get_axis(1) == axis and list(image.header.get_axis(0).name) == ["first", "second"]
    assert image.get_fdata() == pytest.approx(rs.searchlight({"a": MODEL, "b": MODEL**2}, data, space).raw)
    assert result.plot() is not None
    by_name = rs.searchlight(rs.Features(MODEL[::-1], list("lkjihgfedcba")), subject, space)
    assert by_name.raw[0] == pytest.approx(result.raw[0], abs=1e-5)
    with pytest.raises(rs.InputError, match=r"of \[300, 200\] vertices, but the meshes have \[300\]"):
        rs.spaces.surface(left, 6, subject)


def test_parcels_are_the_regions_of_an_atlas_or_of_labels():
    atlas = INSIDE * GENERATOR.choice([2, 10, 7], INSIDE.shape)
    space, data = rs.spaces.parcels(nifti(atlas)), GENERATOR.normal(size=(*INSIDE.shape, 12))
    result = rs.searchlight(MODEL, nifti(data), space)
    expected = [rs.similarity(MODEL, data[atlas == number].T, "rsa") for number in (2, 7, 10)]
    assert space.names == ("2", "7", "10") and result.raw[0] == pytest.approx(expected, abs=1e-5)
    assert result.to_image("raw").get_fdata()[atlas == 7] == pytest.approx(expected[1], abs=1e-5)
    assert np.array_equal(space.to_image(atlas[INSIDE], 0).get_fdata(), atlas)
    by_labels = rs.searchlight(MODEL, data.reshape(-1, 12).T, rs.spaces.parcels(atlas.ravel()))
    assert by_labels.raw[0] == pytest.approx(expected, abs=1e-5)


class Epochs:
    def __init__(self, data, names, times):
        self.data, self.ch_names, self.times = data, names, times

    def get_data(self):
        return self.data


def test_the_names_of_parcels_are_not_sought_in_a_tables_header():
    values, space = np.random.default_rng(1).normal(size=(12, 6)), rs.spaces.parcels(np.repeat([1, 2], 3))
    expected = [rs.similarity(MODEL, part, "rsa") for part in (values[:, :3], values[:, 3:])]
    assert rs.searchlight(MODEL, pd.DataFrame(values), space).raw[0] == pytest.approx(expected, abs=1e-5)


def test_sensors_have_patches_over_windows_of_time():
    positions, times = {"a": (0, 0), "b": (1, 0), "c": (5, 0)}, np.arange(6) / 100
    space, data = rs.spaces.sensors(positions, 1, times, window=0.02), GENERATOR.normal(size=(12, 3, 6))
    result = rs.searchlight(MODEL, data, space)
    expected = rs.similarity(MODEL, data[:, :2, 2:5].reshape(12, -1), "rsa")
    assert result.raw.reshape(3, 6)[1, 3] == pytest.approx(expected, abs=1e-5)
    assert result.to_frame().loc[9, ["name", "time"]].tolist() == ["b", 0.03]
    reordered = rs.searchlight(MODEL, Epochs(data[:, ::-1], list("cba"), times), space)
    assert np.array_equal(reordered.raw, result.raw)
    with pytest.raises(rs.InputError, match="no good channel for the sensors 'c'"):
        rs.searchlight(MODEL, Epochs(data[:, :2], list("ab"), times), space)


def test_a_table_of_sensors_is_read_by_its_columns_and_names_those_of_a_subject(tmp_path):
    table = pd.DataFrame(
        {"name": list("abc"), "type": "EEG", "X": [0, 1, 5], "Y": 0.0, "impedance": [0, 9, 0]}
    )
    table.to_csv(tmp_path / "electrodes.tsv", sep="\t", index=False)
    data = pd.DataFrame(GENERATOR.normal(size=(12, 3)), columns=list("cba"))
    for positions in (table, tmp_path / "electrodes.tsv"):
        result = rs.searchlight(MODEL, data, rs.spaces.sensors(positions, 1))
        assert result.raw[0, 0] == pytest.approx(rs.similarity(MODEL, data[["a", "b"]], "rsa"), abs=1e-5)


def test_sensors_go_by_position_only_where_a_side_does_not_name_them(tmp_path):
    values, places = np.random.default_rng(1).normal(size=(12, 3)), pd.DataFrame({"x": [0, 1, 5], "y": 0})

    def first_score(positions, columns):
        positions.to_csv(tmp_path / "sensors.csv", index=False)
        space = rs.spaces.sensors(tmp_path / "sensors.csv", 1)
        return rs.searchlight(MODEL, pd.DataFrame(values, columns=columns), space).raw[0, 0]

    named, numbered = places.assign(name=list("abc")), places.assign(name=[7, 8, 9])
    in_order, reversed_ = (rs.similarity(MODEL, part, "rsa") for part in (values[:, :2], values[:, 1:]))
    assert first_score(places, list("cba")) == pytest.approx(in_order, abs=1e-5)
    assert first_score(named, ["ch1", "ch2", "ch3"]) == pytest.approx(in_order, abs=1e-5)
    assert first_score(numbered, [9, 8, 7]) == pytest.approx(reversed_, abs=1e-5)
    with pytest.raises(rs.InputError, match=r"its channels are 'EEG c'.*Name them alike"):
        first_score(named, ["EEG c", "EEG b", "EEG a"])


@pytest.mark.parametrize("form", ["with ids", "in capitals", "a file", "some rows", "the command"])
def test_a_subjects_header_names_its_sensors_in_every_form(form, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"name": list("abc"), "x": [0, 1, 5], "y": 0}).to_csv("sensors.csv", index=False)
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(12, 3)), columns=list("cba"))
    data.to_csv("subject.csv", index=False)
    if form == "the command":
        np.save("model.npy", MODEL)
        where = ["--sensors", "sensors.csv", "--radius", "1"]
        cli("searchlight", "--subject", "subject.csv", "--model", "model.npy", *where, "-o", "maps")
        raw = pd.read_csv("maps/centres.csv").raw[0]
    else:
        subject = {
            "with ids": data.assign(id=[f"item{row}" for row in range(12)]),
            "in capitals": data.rename(columns=str.upper),
            "a file": rs.load("subject.csv"),
            "some rows": rs.Features(pd.concat([data, data + 1], ignore_index=True)).take(range(12)),
        }[form]
        raw = rs.searchlight(MODEL, subject, rs.spaces.sensors("sensors.csv", 1)).raw[0, 0]
    assert raw == pytest.approx(rs.similarity(MODEL, data[["a", "b"]], "rsa"), abs=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rs.spaces.volume(nifti(0 * INSIDE), 5), "mask is 0 everywhere"),
        (lambda: rs.spaces.volume(nifti(INSIDE), 1.5), r"radius is 1.5, .* one voxel to the next \(2\)"),
        (lambda: rs.spaces.volume(nifti(INSIDE), -1), "radius is -1"),
        (lambda: rs.spaces.volume(INSIDE, 5), "must be a brain image"),
        (lambda: rs.spaces.volume(nifti(GENERATOR.random(INSIDE.shape)), 5), "Threshold it"),
        (lambda: rs.spaces.surface(MESH, 0.001), "one vertex to the next"),
        (lambda: rs.spaces.surface((MESH[0], MESH[1] + 1), 5), "count vertices from 0"),
        (lambda: rs.spaces.surface(MESH[0], 5), "must hold coordinates and faces"),
        (lambda: rs.spaces.sensors(FLAT, 3, np.arange(9) / 100, 20), "unit of the times"),
        (lambda: rs.spaces.sensors(FLAT, 3, [0, 2, 1]), "rising numbers"),
        (lambda: rs.spaces.sensors(FLAT, 3, window=2), "there are no times"),
        (lambda: rs.spaces.sensors(pd.DataFrame({"y": [0, 1], "z": 0}), 1), "numbers in x and y"),
        (
            lambda: rs.spaces.sensors(pd.DataFrame({"name": "a", "x": [0, 1], "y": 0}), 1),
            "'a' more than once",
        ),
        (lambda: rs.spaces.sensors(FLAT, 300), "would hold every sensor"),
        (lambda: rs.spaces.parcels(np.zeros(4)), "0 labels other than 0"),
        (lambda: rs.spaces.Space(csr_array([[1, 0.5]])), "takes no weights"),
        (lambda: rs.spaces.Space(np.ones((2, 3)), np.ones((3, 3))), r"call for \(2, 2\)"),
        (lambda: rs.spaces.Space(np.ones((2, 3))).to_image([1, 2]), "not made from a brain image"),
        (lambda: rs.spaces.volume(nifti(INSIDE), 5).to_image([1, 2]), "needs one for each"),
    ],
)
def test_a_bad_space_is_refused_with_its_cause(make, message):
    with pytest.raises(rs.InputError, match=message):
        make()
