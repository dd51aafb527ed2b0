"""Volumes as trials."""

import json
import sys

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose

import repscope as rs
from repscope._io.formats import nifti as _nifti

AFFINE = np.array([[-2.1, 0, 0, 90.3], [0, 2.1, 0, -126.7], [0, 0, 3.3, -72.1], [0, 0, 0, 1]])
VOLUMES = np.random.default_rng(0).normal(100, 5, size=(3, 4, 5, 48))
ATLAS = np.random.default_rng(1).choice([0, 2, 10], size=(3, 4, 5))
ITEMS, RUNS = np.arange(48) % 4, np.arange(48) // 16


def image(values, affine=AFFINE):
    return nibabel.Nifti1Image(np.asarray(values, np.float64), affine)


def test_regions_are_layers_of_their_voxels_in_scaled_units(tmp_path, monkeypatch):
    monkeypatch.setattr(_nifti, "_BAND_ENTRIES", 7 * ATLAS.size)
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
            r"shape \(4, 3, 5\), but the volumes of trials have \(3, 4, 5\)",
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
