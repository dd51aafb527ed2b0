"""What a searchlight takes as subjects, what it refuses, and its command."""

import json
import tracemalloc
from pathlib import Path

import brains
import numpy as np
import pandas as pd
import pytest
from brains import as_trials, cube

import repscope as rs

nibabel = pytest.importorskip("nibabel")
GENERATOR = np.random.default_rng(0)
AFFINE, INSIDE = np.diag([3.0, 3, 3, 1]), GENERATOR.random((5, 4, 4)) < 0.8
MODEL, NAMES = GENERATOR.normal(size=(12, 3)), list("lkjihgfedcba")
MAPS = GENERATOR.normal(size=(6, 5, 4, 4, 12)) + GENERATOR.normal(size=(5, 4, 4, 3)) @ MODEL.T
ARRAYS = MAPS[:, INSIDE].swapaxes(1, 2)


def nifti(values, affine=AFFINE):
    return nibabel.Nifti1Image(np.asarray(values, np.float64), affine)


SPACE = rs.spaces.volume(nifti(INSIDE), 4.5)


def search(subjects, models=MODEL, **options):
    return rs.searchlight(models, subjects, SPACE, **{"permutations": 99, **options})


def test_a_subject_gives_the_same_in_every_form(tmp_path):
    nifti(MAPS[0]).to_filename(tmp_path / "betas.nii.gz")
    before, expected = ARRAYS[0].copy(), search(ARRAYS[0]).raw
    one_each = [nifti(MAPS[0, ..., item]) for item in range(12)]
    for subject in (nifti(MAPS[0]), tmp_path / "betas.nii.gz", one_each, {"ann": ARRAYS[0]}, [ARRAYS[0]]):
        assert np.array_equal(search(subject).raw, expected)
    by_id = search(rs.Features(ARRAYS[0, ::-1], NAMES[::-1]), rs.Features(MODEL, NAMES))
    assert by_id.raw == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(ARRAYS[0], before)


def test_trials_are_matched_to_the_model_whatever_their_order():
    plain = as_trials(ARRAYS)
    expected, order = search(plain).raw, GENERATOR.permutation(72)
    data, numbers, runs = plain.data[order], plain.items[order], plain.runs[order]
    names = np.array(NAMES)[numbers]
    for trials, model in (
        (rs.Trials(data, numbers, runs), MODEL),
        (rs.Trials(data, names, runs), rs.Features(MODEL, NAMES)),
        (rs.Trials(data, names, runs, order=NAMES), MODEL),
        (rs.Trials(list(map(nifti, MAPS)), plain.items), MODEL),
    ):
        assert search(trials, model).raw == pytest.approx(expected, abs=1e-4)
    with pytest.raises(rs.AmbiguousInput, match="order='sorted'"):
        search(rs.Trials(data, names, runs))


@pytest.mark.parametrize("outside", [np.nan, 0, 7])
def test_voxels_that_no_subject_has_are_left_out(outside):
    maps = MAPS.copy()
    maps[:, :3] = outside
    result, smaller = search(list(map(nifti, maps))), INSIDE & (np.arange(5) >= 3)[:, None, None]
    expected = rs.searchlight(MODEL, list(map(nifti, MAPS)), rs.spaces.volume(nifti(smaller), 4.5))
    assert result.raw[0, smaller[INSIDE]] == pytest.approx(expected.raw[0], abs=1e-5)
    assert np.isnan(result.to_image("raw").get_fdata()[:2]).all() and not result.significant[0, 0]
    assert "channels-dropped" in result.to_dict()["note_codes"]


@pytest.mark.parametrize(
    ("subjects", "second", "scope"),
    [
        (ARRAYS[0], None, "over items, in this one subject"),
        (list(ARRAYS[:4]), None, "over items, in these 4 subjects alone"),
        (list(ARRAYS[:5]), "subjects", "over items and subjects"),
        (as_trials(ARRAYS), "runs", "over items and runs, in this one subject"),
        (as_trials(ARRAYS[:5]), None, "over items, in this one subject"),
    ],
)
def test_the_verdict_says_what_was_tested(subjects, second, scope):
    result = search(subjects)
    assert result.settings["second_test"] == second and result.verdict.startswith(f"above chance, {scope}:")
    assert np.isnan(result.pvalue_subjects).all() == (second is None)


def test_peaks_are_the_tops_of_the_clusters_in_mm():
    maps = GENERATOR.normal(size=(12, 3, 3, 12))
    maps[[1, 9], 1, 1] += [[50], [5]] * MODEL[:, 0]
    affine = np.diag([2.0, 2, 2, 1])
    space = rs.spaces.volume(nifti(np.ones((12, 3, 3)), affine), 2)
    result = rs.searchlight(
        MODEL[:, 0], nifti(maps, affine), space, "rsa:corr=pearson,distance=sqeuclidean", alpha=0.01
    )
    peaks = result.peaks
    assert peaks["size"].tolist() == [7, 7] and peaks["z"].iloc[0] == result.z.max()
    assert np.abs(np.sort(peaks["x_mm"]) - [2, 18]).max() <= 2
    assert np.count_nonzero(result.to_image().get_fdata()) == 14


def other_mask(value):
    return [nifti(MAPS[0]), nifti(np.where(np.arange(5)[:, None, None, None] < 4, MAPS[1], value))]


def with_gap():
    values = ARRAYS[0].copy()
    values[3, 5] = np.nan
    return values


TRIALS = as_trials(ARRAYS)
REFUSALS = [
    (other_mask(0), {}, r"subject '2' has no data .* at channel \(4, .* masks differ"),
    (other_mask(np.nan), {}, "masks differ"),
    ([ARRAYS[0], ARRAYS[1, :, 1:]], {}, r"subject '2' has 12 rows of \d+ channels, but the space has"),
    ([nifti(MAPS[0]), nifti(MAPS[1], 2 * AFFINE)], {}, "has the affine .* but subject '2' has"),
    ([nifti(MAPS[0]), nifti(MAPS[1, 1:])], {}, r"subject '2' is NIfTI of shape \(4, 4, 4\)"),
    ([ARRAYS[0], ARRAYS[1, 1:]], {}, "subject '2' has 11 items, but subject '1' has 12"),
    (
        [TRIALS, rs.Trials(TRIALS.data**2, TRIALS.items + 1, TRIALS.runs)],
        {},
        "has the item '0', and subject '2'",
    ),
    (
        rs.Trials([*map(nifti, MAPS[2:]), other_mask(0)[1]], np.arange(60) % 12),
        {},
        "Some runs of .* masks differ",
    ),
    (nifti(MAPS[0] * (np.arange(12) != 4)), {}, "Map 4 of subject '1' .* 0 or NaN everywhere"),
    ([TRIALS, ARRAYS[0]], {}, "Only one of .* is Trials"),
    ([ARRAYS[0], ARRAYS[0]], {}, "hold the same numbers"),
    ({"ann_ses-1": ARRAYS[0], "ann_ses-2": ARRAYS[1]}, {}, "scans of one subject"),
    ({}, {}, "subjects is empty"),
    (MAPS[0], {}, "Wrap whole maps in an image"),
    (with_gap(), {}, "missing value .* at row 3, channel 5"),
    (0 * ARRAYS[0], {}, "No channel of subject '1' differs"),
    (rs.Trials(TRIALS.data, TRIALS.items), {}, "runs is missing"),
    (rs.Trials(TRIALS.data, TRIALS.items, TRIALS.runs, "shrinkage"), {}, "takes 'diag', residuals or none"),
    (ARRAYS[0], {"models": None}, "the subjects have none"),
    (as_trials(ARRAYS[:5]), {"models": None}, "needs 6 runs of one subject, or 5 subjects"),
    (TRIALS, {"models": None, "contrast": "house"}, "An item of contrast is 'house'"),
    (TRIALS, {"models": None, "contrast": {0: 1}}, "positive and negative weights"),
    (TRIALS, {"models": None, "control": np.arange(12)}, "control= is for the test of a model"),
    (TRIALS, {"contrast": 1}, "in place of models"),
    (ARRAYS[0], {"models": np.eye(12)}, "all its distances are equal"),
    (ARRAYS[0], {"models": rs.RDM(np.r_[np.nan, np.arange(1, 66)])}, "needs every pair"),
    (ARRAYS[0], {"metric": "mknn"}, "use compare_subjects"),
    (ARRAYS[0], {"metric": "rsa:distance=correlation"}, "give the model as an RDM"),
    (ARRAYS[0], {"interval": 0.9}, "does not take interval="),
    (ARRAYS[0], {"memory": "1MB", "permutations": 9999}, "Scoring a patch of centres needs"),
    (list(ARRAYS), {"covariate": list("aaabbb")}, "Two classes need 6 or more each"),
    (list(ARRAYS), {"covariate": list("aabbcc")}, "must be numbers or two classes"),
]


@pytest.mark.parametrize(("subjects", "options", "message"), REFUSALS, ids=range(len(REFUSALS)))
def test_bad_input_is_refused_with_its_cause(subjects, options, message):
    with pytest.raises(rs.InputError, match=message):
        search(subjects, **options)


def test_a_shared_order_of_rows_is_refused_and_one_of_noise_gets_no_pvalue():
    generator = np.random.default_rng(1)
    model, brain = (generator.normal(size=(100, width)).cumsum(axis=0) for width in (3, 27))
    with pytest.raises(rs.AmbiguousInput, match="Adjacent rows are alike"):
        rs.searchlight(model, brain, cube(3))
    assert not rs.searchlight(model, brain, cube(3), shuffle="shift").significant.any()
    results = [
        brains.outcome(brains.fixed_order_in_four_runs, seed, 5, permutations=99) for seed in range(10)
    ]
    assert any("go with it" in result.verdict for result in results)
    assert not any(result.significant.any() for result in results)


def test_a_model_of_one_item_against_the_rest_points_to_the_contrast():
    notes = search(TRIALS, np.arange(12) == 3).notes
    assert "contrast=" in next(note for note in notes if note.code == "cannot-reach-alpha")


def test_twenty_subjects_take_no_more_working_memory_than_two():
    data = np.random.default_rng(0).standard_normal((20, 6, 20, 12**3), np.float32)

    def peak(count):
        subjects = list(map(as_trials, data[:count]))
        tracemalloc.start()
        rs.searchlight(data[0, 0, :, :3], subjects, cube(12), permutations=99, workers=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2)
    assert peak(20) - peak(2) < data[2:].nbytes / 4


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nifti(INSIDE).to_filename("mask.nii")
    np.save("shape.npy", MODEL)
    pd.DataFrame({"trial_type": range(12)}).to_csv("events.tsv", sep="\t", index=False)
    for number, maps in enumerate(MAPS):
        nifti(maps).to_filename(f"sub-{number}.nii")
        nifti(maps).to_filename(f"sub-1_run-{number}.nii")
    return ["searchlight", "--mask", "mask.nii", "--radius", 4.5, "-K", 99]


def test_the_command_writes_what_python_gives(files, cli):
    subjects, outputs = [f"sub-{n}.nii" for n in range(6)], ["--plot", "map.png", "--report", "map.html"]
    run = cli(*files, "--model", "shape.npy", "--subject", *subjects, "-o", "maps", "--json", *outputs)
    expected = search(list(ARRAYS))
    assert run.code == 0 and json.loads(run.out)["pvalue_subjects"] == expected.pvalue_subjects.tolist()
    assert nibabel.load("maps/thresholded.nii.gz").get_fdata() == pytest.approx(
        expected.to_image().get_fdata()
    )
    assert pd.read_csv("maps/peaks.csv")["centre"].tolist() == expected.peaks["centre"].tolist()


def test_the_files_of_runs_are_one_subjects_trials(files, cli):
    runs = [f"sub-1_run-{n}.nii" for n in range(6)]
    run = cli(
        *files, "--subject", *runs, "--items", *["events.tsv"] * 6, "--contrast", 0, "--against", 1, "--json"
    )
    assert json.loads(run.out)["raw"] == search(TRIALS, None, contrast={0: 1, 1: -1}).raw.tolist()
    assert "If they are runs" in cli(*files, "--model", "shape.npy", "--subject", *runs).err
    once = cli(*files, "--subject", *runs, "--items", "events.tsv", "--contrast", 0, "--against", 1, "--json")
    assert once.out == run.out


@pytest.mark.parametrize(
    "form", ["sub-0{s}_contrast-{name}_stat-effect.nii", "sub-0{s}/stats/{name}.nii", "{owner}/{name}.nii"]
)
def test_one_file_for_each_item_is_matched_by_the_names_of_subjects_and_items(files, cli, form):
    paths = []
    for subject, item in np.ndindex(5, 12):
        paths.append(Path(form.format(s=subject, owner="vwxyz"[subject], name=NAMES[item])))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        nifti(MAPS[subject, ..., item]).to_filename(paths[-1])
    pd.DataFrame(MODEL, pd.Index(NAMES, name="id"), list("abc")).to_csv("shape.csv")
    found = json.loads(cli(*files, "--model", "shape.csv", "--subject", *sorted(paths), "--json").out)
    assert found["scores"] == pytest.approx(search(list(ARRAYS[:5])).scores, abs=1e-5) and not found["notes"]
    paths[-1] = paths[-1].rename(
        paths[-1].with_name(paths[-1].name.replace("a.", "z.").replace("-a_", "-z_"))
    )
    with pytest.raises(rs.InputError, match="has the item 'a', and"):
        search(paths)


def test_numbered_files_in_the_order_of_the_alphabet_are_refused(tmp_path):
    paths = [tmp_path / f"pe{item + 1}.nii" for item in range(12)]
    for item, path in enumerate(paths):
        nifti(MAPS[0, ..., item]).to_filename(path)
    assert np.array_equal(search(paths).raw, search(ARRAYS[0]).raw)
    with pytest.raises(rs.InputError, match="sorted as text"):
        search(sorted(paths))


@pytest.mark.parametrize("column", ["participant_id", "Subject"])
@pytest.mark.parametrize("spelling", ["sub-{:02}", "{}"])
def test_a_table_of_participants_is_matched_by_the_subjects_in_the_paths(files, cli, column, spelling):
    maps, ages = np.concatenate([MAPS, MAPS[:2] ** 2]), [31, 19, 22, 60, 25, 23, 27, 20]
    for number, each in enumerate(maps, start=1):
        nifti(each).to_filename(f"sub-{number:02}_task-x_betas.nii")
    table = pd.DataFrame({"age": ages, column: [spelling.format(number) for number in range(1, 9)]})
    table[::-1].to_csv("participants.tsv", sep="\t", index=False)
    subjects, expected = sorted(Path().glob("*betas.nii")), search(list(map(nifti, maps)), covariate=ages)
    run = cli(
        *files,
        "--model",
        "shape.npy",
        "--subject",
        *subjects,
        "--covariate",
        "participants.tsv:age",
        "--json",
    )
    assert json.loads(run.out)["slope"] == expected.slope.tolist()
    assert np.array_equal(search(subjects, covariate="participants.tsv:age").slope, expected.slope)
    assert "model, covariate" in str(expected) and expected.plot(panel="model, covariate")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "sub-0.nii"], "would replace the input"),
        (["-o", "map.func.gii"], "whose name ends in .nii.gz"),
        (["-o", "map.img"], "whose name ends in .nii.gz"),
        (["--atlas", "mask.nii"], "The space is given by --atlas --mask --radius"),
        (["--drop", "rest"], "--drop is for trials"),
        (["--against", "face"], "needs other items as --contrast"),
    ],
)
def test_the_command_refuses(files, cli, words, message):
    run = cli(*files, "--model", "shape.npy", "--subject", "sub-0.nii", *words)
    assert run.code == 2 and message in run.err


def test_one_command_finds_houses_in_both_hemispheres(data, cli, tmp_path):
    folder = data / "brain" / "haxby_slice"
    run = cli(
        *(
            "searchlight",
            "--subject",
            folder / "bold.nii.gz",
            "--mask",
            folder / "mask.nii.gz",
            "--radius",
            8,
        ),
        *("--items", f"{folder}/volumes.csv:condition", "--runs", f"{folder}/volumes.csv:run"),
        *("--drop", "rest", "--contrast", "house", "-o", tmp_path / "houses.nii.gz", "--json"),
    )
    first, second, *_ = json.loads(run.out)["peaks"]
    assert first["x_mm"] > 15 and second["x_mm"] < -15
    assert 100 < np.count_nonzero(nibabel.load(tmp_path / "houses.nii.gz").get_fdata()) < 200
