"""What `from_trials` takes, in which order it gives the items, and what it refuses."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import repscope as rs

ITEMS = np.tile(["dog", "cat", "rest", "cup", "ant"], 12)
RUNS = np.arange(60) // 20
TRIALS = np.random.default_rng(0).normal(size=(60, 6))
EPOCHS = np.random.default_rng(1).normal(size=(60, 6, 3))
TRIALS.flags.writeable = EPOCHS.flags.writeable = False


def changed(values, index, value):
    values = values.copy()
    values[index] = value
    return values


def rdm(trials, noise=None, **options):
    return rs.from_trials(trials, ITEMS, RUNS, "crossnobis", noise, **options)


def test_items_come_as_they_first_appear_or_as_stated(tmp_path):
    (tmp_path / "order.txt").write_text("cup\nant\ndog\ncat\n")
    for order, ids in [
        (None, ("dog", "cat", "cup", "ant")),
        ("sorted", ("ant", "cat", "cup", "dog")),
        (np.array(["cat", "ant", "dog", "cup"]), ("cat", "ant", "dog", "cup")),
        (tmp_path / "order.txt", ("cup", "ant", "dog", "cat")),
    ]:
        found = rs.from_trials(TRIALS, ITEMS, drop="rest", order=order)
        assert found.ids == ids
        assert_allclose(found["layer0"], [TRIALS[item == ITEMS].mean(axis=0) for item in ids])


def test_numbers_sort_by_value_even_as_text():
    found = rs.from_trials(TRIALS[:5], ["10", 2, "-1.5", "2", 10.0], order="sorted")
    assert found.ids == ("-1.5", "2", "10")


def test_drop_and_order_are_read_as_the_items_are():
    found = rs.from_trials(TRIALS[:4], ["0,5", "n/a", "2.0", "1"], drop=["n/a", "1.0"], order=["2,0", "0,5"])
    assert found.ids == ("2", "0.5")
    assert rs.from_trials(TRIALS[:3], pd.Categorical(["EU", "NA", "SA"]), drop="NA").ids == ("EU", "SA")


def test_subjects_in_different_orders_line_up_and_a_model_without_ids_is_noted():
    first = rdm(TRIALS)
    second = rs.from_trials(TRIALS[::-1], ITEMS[::-1], RUNS[::-1], "crossnobis")
    assert first.ids != second.ids
    assert rs.similarity(first, second, "rsa") == pytest.approx(1)
    assert rs.similarity(first["layer0"], second["layer0"], "rsa") == pytest.approx(1)
    model = rs.RDM(second["layer0"].matrix)
    assert any(
        "by position" in note and "'dog', 'cat'" in note for note in rs.compare(first, model, "rsa").notes
    )
    assert rs.similarity(rdm(TRIALS, order=second.ids), model, "rsa") == pytest.approx(1)


def test_labels_with_ids_are_matched_to_trials_with_ids():
    names = [f"t{row}" for row in range(60)]
    items = pd.Series(ITEMS, names).iloc[::-1]
    found = rs.from_trials(rs.Features(TRIALS, names), items)
    assert_array_equal(found["layer0"], rs.from_trials(TRIALS, ITEMS)["layer0"])
    assert "by position" in rs.from_trials(TRIALS, items).notes[0]


def test_dropped_items_may_hold_anything():
    is_rest = ITEMS == "rest"
    trials, runs = changed(TRIALS, is_rest, np.nan), np.where(is_rest, np.nan, RUNS)
    found = rs.from_trials(trials, ITEMS, runs, "crossnobis", "diag", drop=["rest"])
    expected = rs.from_trials(TRIALS[~is_rest], ITEMS[~is_rest], RUNS[~is_rest], "crossnobis", "diag")
    assert_array_equal(found["layer0"], expected["layer0"])


@pytest.mark.parametrize("blank", ["", None, np.nan])
def test_trials_without_a_label_are_refused_unless_dropped(blank):
    items = [blank if item == "rest" else item for item in ITEMS]
    with pytest.raises(rs.InputError, match="no value at row 2"):
        rs.from_trials(TRIALS, items)
    expected = rs.from_trials(TRIALS, ITEMS, drop="rest")
    assert_array_equal(rs.from_trials(TRIALS, items, drop="")["layer0"], expected["layer0"])


def test_a_trial_that_fails_in_one_layer_leaves_all():
    layers = {"V1": TRIALS, "IT": changed(TRIALS, (7, 2), np.nan), "outside": np.full((60, 2), np.nan)}
    found = rdm(layers, drop_nan=True)
    expected = rs.from_trials(*(np.delete(each, 7, axis=0) for each in (TRIALS, ITEMS, RUNS)), "crossnobis")
    assert list(found) == ["V1", "IT"] and found.provenance["trials"] == 59
    assert_array_equal(found["V1"], expected["layer0"])
    assert "1 (at row 7)" in found.notes[0] and "left out: 'outside'" in found.notes[-1]


def test_times_name_the_layers_and_may_share_residuals():
    times = np.arange(1, 4) * 0.1
    for noise, last in [("diag", "diag"), (TRIALS, TRIALS), (EPOCHS[::2], EPOCHS[::2, :, 2])]:
        found = rdm(EPOCHS, noise, times=times)
        assert list(found) == ["0.1", "0.2", "0.3"]
        assert_allclose(found["0.3"], rdm(EPOCHS[..., 2], last)["layer0"])


def test_residuals_go_to_regions_by_name():
    found = rdm({"a": TRIALS, "b": EPOCHS[..., 0]}, {"b": EPOCHS[..., 1], "a": EPOCHS[..., 2]})
    assert_allclose(found["a"], rdm(TRIALS, EPOCHS[..., 2])["layer0"])


TYPES = ["eeg", "stim", "eeg", "eog", "eeg", "eeg"]


def imitated_epochs(types=TYPES, values=EPOCHS):
    return SimpleNamespace(
        get_data=lambda: values,
        times=np.array([-0.1, 1e-17, 0.1]),
        ch_names=list("abcdef"),
        info={"bads": ["c"]},
        get_channel_types=lambda: types,
    )


def real_epochs(types=TYPES, values=EPOCHS):
    mne = pytest.importorskip("mne")
    info = mne.create_info(list("abcdef"), 10, types)
    info["bads"] = ["c"]
    return mne.EpochsArray(values.copy(), info, tmin=-0.1, verbose="error")


@pytest.mark.parametrize("make", [imitated_epochs, real_epochs])
def test_epochs_give_their_good_brain_channels(make):
    found = rdm(make())
    assert list(found) == ["-0.1", "0", "0.1"] and "3 of 6 ('b', 'c', 'd')" in found.notes[0]
    assert_allclose(found["0"], rdm(EPOCHS[:, [0, 4, 5], 1])["layer0"])
    mixed = make([*TYPES[:5], "mag"])
    with pytest.raises(rs.AmbiguousInput, match=r"'eeg', 'mag'.*noise='diag'"):
        rdm(mixed)
    assert len(rdm(mixed, "diag").notes) == 1
    with pytest.raises(rs.InputError, match=r"layer '0' has a missing value .* trial 3, channel 'e'"):
        rdm(make(values=changed(EPOCHS, (3, 4, 1), np.nan)))
    with pytest.raises(rs.InputError, match="no good channel"):
        rdm(make(["misc"] * 6))
    with pytest.raises(rs.InputError, match="same good channels"):
        rdm(make(), make(["stim", "eeg", *TYPES[2:]]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"runs": None}, "runs is missing"),
        ({"distance": "euclidean"}, "one of: crossnobis"),
        ({"items": ITEMS[1:]}, r"\(59,\) but the features have 60 rows"),
        ({"items": ["cat"] * 60}, "only item is 'cat'"),
        ({"runs": changed(RUNS, ITEMS == "cup", 0)}, "'dog' and 'cup' are together in one run"),
        ({"trials": changed(TRIALS, (8, 4), np.nan), "drop": "rest"}, "at trial 8, channel 4"),
        ({"trials": changed(TRIALS, (8, 4), np.inf)}, "an infinity"),
        ({"trials": changed(TRIALS, ITEMS == "cup", np.nan), "drop_nan": True}, "Every trial of .*'cup'"),
        ({"trials": TRIALS * np.nan}, "No channel of trials is left"),
        ({"trials": TRIALS * 1e200}, "Rescale"),
        ({"trials": EPOCHS}, r"times=range\(3\)"),
        ({"trials": EPOCHS.swapaxes(1, 2), "times": range(3)}, r"must be \(trials, channels, times\)"),
        ({"trials": EPOCHS, "times": [1, 1, 2]}, "times has repeats"),
        ({"trials": SimpleNamespace(get_data=lambda: TRIALS, times=[0])}, "must be epochs"),
        ({"trials": rs.Kernel(np.eye(60))}, "precomputed kernel"),
        ({"drop": "Rest"}, "drop has 'Rest', which no trial has"),
        ({"drop": set(ITEMS)}, "no trial is left"),
        ({"order": ["dog", "cat"]}, "order lacks 'ant', 'cup', 'rest'"),
        ({"order": [*ITEMS[:5], "cow"]}, "order has 'cow'"),
        ({"order": ITEMS[:6]}, "each item once"),
        ({"order": "sort"}, "must be 'sorted' or"),
        ({"unequal": "drop"}, "one of: trim, keep"),
        ({"noise": "shrink"}, "must be 'diag', 'shrinkage' or"),
        ({"noise": True}, "noise is a bool"),
        ({"noise": np.cov(TRIALS.T)}, "like a covariance"),
        ({"noise": TRIALS[:, :5]}, "trials has 6 channels"),
        ({"noise": TRIALS[:3]}, "too few degrees of freedom"),
        ({"noise": changed(TRIALS, (2, 1), np.nan)}, "noise has a missing value .* row 2, channel 1"),
        ({"noise": np.outer([1, -1] * 10, np.ones(6))}, "cannot be inverted"),
        ({"trials": {"a": TRIALS, "b": TRIALS}, "noise": TRIALS}, "only if they are times"),
        ({"mask": "mask.nii"}, "trials is none"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(rs.InputError, match=message):
        rs.from_trials(
            **{"trials": TRIALS, "items": ITEMS, "runs": RUNS, "distance": "crossnobis", **changes}
        )


def test_the_command_gives_what_the_function_gives(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    epochs = changed(EPOCHS, (5, 0, 0), np.nan)
    np.savez("eeg.npz", epochs=epochs, ms=[-50, 0, 50], residuals=TRIALS)
    pd.DataFrame({"condition": ITEMS, "run": RUNS}).to_csv("events.csv", index=False)
    common = "trials eeg.npz:epochs --items events.csv:condition --runs events.csv:run --times eeg.npz:ms"
    options = "--distance crossnobis --noise eeg.npz:residuals --drop rest --order sorted -o out.safetensors"
    refused = cli(*f"{common} {options}".split())
    assert refused.code == 2 and "--drop-nan" in refused.err and not (tmp_path / "out.safetensors").exists()

    done = cli(*f"{common} {options} --drop-nan".split())
    expected = rdm(epochs, TRIALS, times=[-50, 0, 50], drop="rest", drop_nan=True, order="sorted")
    found = rs.load("out.safetensors")
    assert done.code == 0 and "'ant', 'cat', 'cup', 'dog'" in done.out and "at row 5" in done.err
    assert (list(found), found.ids, found.notes) == (list(expected), expected.ids, expected.notes)
    assert found["50"].squared
    assert_allclose(found["50"], expected["50"])
    assert cli(*f"{common} --drop-nan --noise -o out.safetensors".split()).code == 2
    assert "diag, shrinkage or a file" in cli(*f"{common} --noise shrink -o out.safetensors".split()).err


def test_the_command_does_not_write_over_the_trials(cli, tmp_path):
    path = tmp_path / "trials.safetensors"
    rs.Features(TRIALS).save(path)
    np.save(tmp_path / "items.npy", ITEMS)
    assert "replace the input" in cli("trials", path, "--items", tmp_path / "items.npy", "-o", path).err
    assert rs.load(path).n == 60


def test_the_residuals_of_all_runs_are_used():
    for trials, times, last in [(TRIALS, None, "layer0"), (EPOCHS, range(3), "2")]:
        found = rdm(trials, np.split(TRIALS**3, [10, 45]), times=times)
        assert_array_equal(found[last], rdm(trials, TRIALS**3, times=times)[last])
    with pytest.raises(rs.InputError, match="list of 3, but trials has 2 layers"):
        rdm([TRIALS, TRIALS], np.split(TRIALS, 3))
    with pytest.raises(rs.InputError, match="runs of noise have rows of the shapes"):
        rdm(TRIALS, [TRIALS, TRIALS[:, :2]])


def test_labels_follow_the_epochs_that_are_rejected_on_loading():
    kept = np.delete(np.arange(60), [3, 41])
    epochs = SimpleNamespace(times=range(3), selection=100 + np.arange(60))

    def get_data():
        epochs.selection = 100 + kept
        return EPOCHS[kept]

    epochs.get_data = get_data
    expected = rs.from_trials(EPOCHS[kept], ITEMS[kept], RUNS[kept], "crossnobis", times=range(3))
    assert_array_equal(rdm(epochs)["1"], expected["1"])
