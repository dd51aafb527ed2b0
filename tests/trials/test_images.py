"""Brain images as trials."""

import json
import sys

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2
from numpy.testing import assert_allclose

import repscope as rs
from repscope._io.formats import brain_regions

AFFINE = np.array([[-2.1, 0, 0, 90.3], [0, 2.1, 0, -126.7], [0, 0, 3.3, -72.1], [0, 0, 0, 1]])
VOLUMES = np.random.default_rng(0).normal(100, 5, size=(3, 4, 5, 48))
ATLAS = np.random.default_rng(1).choice([0, 2, 10], size=(3, 4, 5))
ITEMS, RUNS = np.arange(48) % 4, np.arange(48) // 16


def image(values, affine=AFFINE):
    return nibabel.Nifti1Image(np.asarray(values, np.float64), affine)


def test_regions_are_layers_of_their_voxels_in_scaled_units(tmp_path, monkeypatch):
    monkeypatch.setattr(brain_regions, "_BAND_ENTRIES", 7 * ATLAS.size)
    for name, values in (("bold.nii.gz", VOLUMES), ("atlas.nii", ATLAS)):
        image(values).to_filename(tmp_path / name, dtype=np.int16)  # with a slope and an intercept
    found = rs.from_trials(tmp_path / "bold.nii.gz", ITEMS, atlas=tmp_path / "atlas.nii")
    assert list(found) == ["2", "10"]
    assert_allclose(found["10"], rs.from_trials(VOLUMES[ATLAS == 10].T, ITEMS)["layer0"], atol=1e-3)


def test_a_mask_cuts_the_atlas_and_the_residuals():
    inside, residuals = (ATLAS != 2) & (np.arange(5) < 3), VOLUMES[..., ::-2] ** 2
    mask = image(np.where(inside, 255, np.nan))
    found = rs.from_trials(
        image(VOLUMES), ITEMS, RUNS, "crossnobis", image(residuals), mask=mask, atlas=image(ATLAS)
    )
    used = inside & (ATLAS == 10)
    expected = rs.from_trials(VOLUMES[used].T, ITEMS, RUNS, "crossnobis", residuals[used].T)
    assert list(found) == ["10"] and "left out: '2'" in found.notes[0]
    assert_allclose(found["10"], expected["layer0"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say which to use"),
        (
            {"mask": image(np.ones((4, 3, 5)))},
            r"shape \(4, 3, 5\), but trials is NIfTI of shape \(3, 4, 5\)",
        ),
        ({"mask": image(ATLAS > 0, AFFINE * [-1, 1, 1, 1])}, "has the affine"),
        ({"atlas": image(ATLAS, AFFINE + 0.5 * np.eye(4, k=3))}, "up to 0.5 mm apart"),
        ({"mask": ATLAS > 0}, "so that its grid can be checked"),
        ({"mask": image(ATLAS)}, "pass it as atlas="),
        ({"mask": image(0 * ATLAS)}, "0 everywhere"),
        ({"atlas": image(ATLAS / 4)}, "whole number"),
        ({"atlas": image(ATLAS), "mask": image(ATLAS == 0)}, "No region"),
        ({"mask": "absent.nii"}, "does not exist"),
    ],
)
def test_unfit_masks_are_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.from_trials(image(VOLUMES), ITEMS, **options)


def test_a_missing_value_is_named_by_its_voxel():
    volumes = VOLUMES.copy()
    volumes[2, 1, 3, 9] = np.nan
    with pytest.raises(rs.InputError, match=r"trial 9, voxel \(2, 1, 3\)"):
        rs.from_trials(image(volumes), ITEMS, mask=image(np.ones(ATLAS.shape)))


@pytest.mark.parametrize("name", ["bold.nii", "bold.nii.gz"])
def test_files_that_cannot_be_read_say_why(name, tmp_path, monkeypatch):
    path, mask = tmp_path / name, image(ATLAS > 0)
    image(VOLUMES).to_filename(path)
    with pytest.raises(rs.InputError, match="with repscope trials"):
        rs.load(path)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(rs.InputError, match="truncated or damaged"):
        rs.from_trials(path, ITEMS, mask=mask)
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(rs.InputError, match=r"\[brain\]"):
        rs.from_trials(path, ITEMS, mask=mask)


def test_two_commands_lead_from_haxbys_scans_to_a_comparison(cli, data, tmp_path):
    folder, out, model = (
        data / "brain" / "haxby_slice",
        tmp_path / "a.safetensors",
        tmp_path / "b.safetensors",
    )
    done = cli(
        *("trials", folder / "bold.nii.gz", "--mask", folder / "mask.nii.gz", "--drop", "rest"),
        *("--items", folder / "volumes.csv:condition", "--runs", folder / "volumes.csv:run"),
        *("--distance", "crossnobis", "--noise", "diag", "-o", out),
    )
    assert (done.code, done.err) == (0, "")
    blocks = np.load(data / "brain" / "haxby_blocks.npz")
    rs.from_trials(blocks["patterns"], blocks["condition"], blocks["run"], "crossnobis", order="sorted").save(
        model
    )
    results = json.loads(cli("compare", out, model, "--json").out)["results"]
    assert [result["metric"] for result in results] == ["cka-unbiased", "rsa"]
    assert all(result["pvalue"] <= 0.05 for result in results)  # the blocks were made from these scans


MASK = image(ATLAS > 0)
MAPS = VOLUMES.reshape(60, 48).T.astype(np.float32)
NUMBERS = ATLAS.ravel()
LEFT = cifti2.BrainModelAxis.from_surface(np.arange(5, 45), 50, "CortexLeft")
DEEP = cifti2.BrainModelAxis.from_mask(np.ones((2, 2, 5)), "ThalamusLeft", AFFINE)


def means(maps):
    return np.array([maps[item::4].mean(axis=0) for item in range(4)])


def saved(content, path):
    path.parent.mkdir(exist_ok=True)
    content.to_filename(path)
    return path


def cifti(maps, places=LEFT + DEEP, names=None):
    rows = cifti2.SeriesAxis(0, 1, len(maps))
    if names:
        rows = cifti2.LabelAxis(["atlas"], {key: (name, (0, 0, 0, 1)) for key, name in names.items()})
    return cifti2.Cifti2Image(np.asarray(maps, np.float32), (rows, places))


def gifti(maps, side="CortexLeft", intent="none"):
    arrays = [nibabel.gifti.GiftiDataArray(np.asarray(each, np.float32), intent) for each in maps]
    return nibabel.GiftiImage(
        darrays=arrays, meta=nibabel.gifti.GiftiMetaData(AnatomicalStructurePrimary=side)
    )


@pytest.mark.parametrize(
    "parts",
    [
        [VOLUMES[:, :, :, None]],
        [VOLUMES[..., None]],
        list(np.moveaxis(VOLUMES, 3, 0)),
        np.split(VOLUMES[:, :, :, None], [1, 20], axis=4),
    ],
    ids=["afni", "trailing axis", "by trial", "by run"],
)
def test_volumes_are_read_however_they_are_stored(parts, tmp_path, monkeypatch):
    monkeypatch.setattr(brain_regions, "_BAND_ENTRIES", 7 * ATLAS.size)
    files = [saved(image(part), tmp_path / f"beta_{place}.nii.gz") for place, part in enumerate(parts)]
    for given in (files, pd.Series(files), list(map(image, parts))):
        found = rs.from_trials(given, ITEMS, mask=MASK)
        assert_allclose(found["layer0"], means(VOLUMES[ATLAS > 0].T))
        assert not found.notes


def test_cifti_regions_are_found_by_vertex_and_carry_their_names(tmp_path):
    scans = saved(cifti(MAPS), tmp_path / "betas.dtseries.nii")
    assert_allclose(rs.from_trials(scans, ITEMS)["layer0"], means(MAPS), rtol=1e-6)
    whole_surface = cifti2.BrainModelAxis.from_surface(np.arange(50), 50, "CortexLeft")
    atlas = cifti([NUMBERS[:50]], whole_surface, {0: "???", 2: "V1", 10: "MT"})
    found = rs.from_trials(scans, ITEMS, atlas=saved(atlas, tmp_path / "atlas.dlabel.nii"))
    assert list(found) == ["V1", "MT"]
    assert_allclose(found["MT"], means(MAPS[:, :40][:, NUMBERS[5:45] == 10]), rtol=1e-6)


def test_gifti_regions_carry_their_names(tmp_path):
    atlas = gifti([NUMBERS], intent="label")
    for key, name in {2: "V1", 10: "MT"}.items():
        atlas.labeltable.labels.append(nibabel.gifti.GiftiLabel(key))
        atlas.labeltable.labels[-1].label = name
    atlas = saved(atlas, tmp_path / "atlas.label.gii")
    for maps in (MAPS, [MAPS.T]):  # an array for each trial, or one for all
        found = rs.from_trials(saved(gifti(maps), tmp_path / "betas.func.gii"), ITEMS, atlas=atlas)
        assert list(found) == ["V1", "MT"]
        assert_allclose(found["V1"], means(MAPS[:, NUMBERS == 2]), rtol=1e-6)


def test_regions_take_their_names_from_a_dict_or_a_table(tmp_path):
    (tmp_path / "dseg.tsv").write_text("index\tname\tcolor\n10\tMT\t#ff0000\n7\tV4\tn/a\n2\tV1\t#00ff00\n")
    for names in ({10: "MT", "2": "V1"}, tmp_path / "dseg.tsv"):
        found = rs.from_trials(image(VOLUMES), ITEMS, atlas=image(ATLAS), region_names=names)
        assert list(found) == ["V1", "MT"]
        assert_allclose(found["MT"], means(VOLUMES[ATLAS == 10].T))
    found = rs.from_trials(image(VOLUMES), ITEMS, atlas=image(ATLAS), region_names={2: "V1", 10: "V1"})
    assert list(found) == ["V1_2", "V1_10"]


FINER = cifti2.BrainModelAxis.from_surface(np.arange(5, 45), 99, "CortexLeft")


@pytest.mark.parametrize(
    ("trials", "options", "message"),
    [
        ([image(VOLUMES), image(VOLUMES, 2 * AFFINE)], {"mask": MASK}, "image 2 of trials has the affine"),
        ([image(VOLUMES), VOLUMES], {"mask": MASK}, "image 2 of trials is a ndarray"),
        (image(VOLUMES.reshape(3, 4, 5, 2, 24)), {"mask": MASK}, "three axes and one of trials"),
        (image(VOLUMES), {"mask": image(VOLUMES)}, "48 maps, but must have one"),
        (image(VOLUMES), {"mask": MASK, "noise": image(VOLUMES, 2 * AFFINE)}, "noise has the affine"),
        (image(VOLUMES), {"mask": MASK, "region_names": {}}, "Give one with atlas="),
        (image(VOLUMES), {"atlas": image(ATLAS), "region_names": {2: "V1"}}, "no name for the regions '10'"),
        (image(VOLUMES), {"atlas": image(ATLAS), "region_names": ["V1", "MT"]}, "which number has which"),
        (MAPS, {"noise": cifti(MAPS)}, "noise is a brain image"),
        (cifti(MAPS), {"mask": MASK}, "mask is NIfTI .* but trials is CIFTI"),
        (cifti(MAPS), {"atlas": cifti([NUMBERS], FINER + DEEP)}, "covers other vertices"),
        ([cifti(MAPS), cifti(MAPS, DEEP + LEFT)], {}, "covers other vertices"),
        (cifti2.Cifti2Image(np.eye(40, dtype="f4"), (LEFT, LEFT)), {}, "no series of maps"),
        (gifti(MAPS), {"atlas": gifti([NUMBERS], "CortexRight")}, "other hemisphere"),
        (gifti(MAPS), {"atlas": gifti([NUMBERS[:50]])}, r"GIFTI of shape \(50,\)"),
        (gifti([MAPS.T[:, :3]], intent="pointset"), {}, "no values on a surface"),
    ],
)
def test_images_that_do_not_fit_are_refused(trials, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.from_trials(trials, ITEMS, **options)


def test_a_table_is_matched_to_the_files_that_it_names(tmp_path):
    files = sorted(saved(image(VOLUMES[..., row]), tmp_path / f"beta_{row}.nii") for row in range(48))
    table = pd.DataFrame({"shown": ITEMS, "estimate": [f"beta_{row}.nii" for row in range(48)]})
    table.to_csv(tmp_path / "named.csv", index=False)
    found = rs.from_trials(files, f"{tmp_path}/named.csv:shown", mask=MASK, order="sorted")
    assert_allclose(found["layer0"], means(VOLUMES[ATLAS > 0].T))
    halves = [tmp_path / "odd.csv", tmp_path / "even.csv"]
    table[1::2].to_csv(halves[0], index=False)
    table[::2].to_csv(halves[1], index=False)
    joined = rs.from_trials(files, [f"{half}:shown" for half in halves], mask=MASK, order="sorted")
    assert_allclose(joined["layer0"], found["layer0"])
    table[["shown"]].to_csv(tmp_path / "plain.csv", index=False)
    with pytest.raises(rs.InputError, match="sorted as text"):
        rs.from_trials(files, f"{tmp_path}/plain.csv:shown", mask=MASK)


def test_the_command_takes_the_images_and_events_of_each_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels, residuals = np.array(["face", "n/a", "tool", "house"])[ITEMS], VOLUMES[..., ::-1] ** 2
    for run in range(3):
        rows = run == RUNS
        image(VOLUMES[..., rows]).to_filename(f"sub-1_run-0{run}_betas.nii")
        image(residuals[..., rows]).to_filename(f"sub-1_run-0{run}_errors.nii")
        events = pd.DataFrame({"onset": 2.5 * np.arange(16), "duration": "n/a", "trial_type": labels[rows]})
        events.to_csv(f"sub-1_run-{run}_events.tsv", sep="\t", index=False)
    image(ATLAS).to_filename("dseg.nii")
    (tmp_path / "dseg.tsv").write_text("index\tname\n2\tV1\n10\tMT\n")
    betas, errors, tables = (sorted(tmp_path.glob(f"*_{kind}.*")) for kind in ("betas", "errors", "events"))
    options = [
        "--atlas",
        "dseg.nii",
        "--region-names",
        "dseg.tsv",
        "--distance",
        "crossnobis",
        "-o",
        "out.safetensors",
    ]

    done = cli("trials", *betas, "--items", *tables, "--noise", *errors, "--drop", "n/a", *options)
    assert (done.code, done.err) == (0, "")
    found, used = rs.load("out.safetensors"), ATLAS == 10
    expected = rs.from_trials(VOLUMES[used].T, ITEMS, RUNS, "crossnobis", residuals[used].T, drop=1)
    assert found.ids == ("face", "tool", "house")
    assert_allclose(found["MT"], expected["layer0"])
    assert "no value at row 1" in cli("trials", *betas, "--items", *tables, *options).err
    assert "does not belong to" in cli("trials", *betas, "--items", *tables[::-1], *options).err
