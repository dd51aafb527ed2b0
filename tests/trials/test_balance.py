"""Neither the numbers of trials nor the runs that they fall in pass for differences between items."""

import numpy as np
import pandas as pd
import pytest
from bounds import LEVEL, at_most
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

import repscope as rs

RARE = np.arange(18) < 6
UNEQUAL = np.repeat(np.arange(18), np.where(RARE, 4, 10))
EQUAL = np.tile(np.arange(18), 10)


def plain_means(trials, items):
    return np.array([trials[items == item].mean(axis=0) for item in np.unique(items)])


@pytest.mark.parametrize("noise", [None, "diag", "shrinkage"])
@pytest.mark.parametrize("unit", [1e-13, 1e13])
def test_counts_that_shape_the_distances_are_refused_and_each_way_on_works(noise, unit):
    trials = unit * np.random.default_rng(0).normal(size=(len(UNEQUAL), 80))
    with pytest.raises(rs.AmbiguousInput, match="from 4 to 10 trials") as refused:
        rs.from_trials(trials, UNEQUAL, noise=noise)
    runs = np.arange(len(UNEQUAL)) % 2
    for fix in refused.value.readings.values():
        assert rs.from_trials(trials, UNEQUAL, runs, noise=noise, **fix.options).n == 18


def test_unequal_counts_pass_where_the_signal_dwarfs_them():
    generator = np.random.default_rng(0)
    trials = 5 * generator.normal(size=(18, 80))[UNEQUAL] + generator.normal(size=(len(UNEQUAL), 80))
    found = rs.from_trials(trials, UNEQUAL)
    assert not found.notes
    assert_allclose(found["layer0"], plain_means(trials, UNEQUAL))
    with pytest.raises(rs.AmbiguousInput, match="layer 'before'"):
        rs.from_trials({"after": trials, "before": generator.normal(size=trials.shape)}, UNEQUAL)


def test_a_few_rejected_trials_pass_without_a_word():
    for seed in range(30):
        generator = np.random.default_rng(seed)
        kept = np.flatnonzero(generator.random(len(EQUAL)) > 0.05)
        trials = generator.normal(size=(len(kept), 300))
        found = rs.from_trials(trials, EQUAL[kept], kept // 36, order="sorted")
        assert not found.notes
        assert_allclose(found["layer0"], plain_means(trials, EQUAL[kept]))


def test_a_shortfall_that_subjects_share_is_refused_when_they_are_compared():
    generator, items = np.random.default_rng(0), np.repeat(np.arange(18), np.where(RARE, 9, 10))
    model = {"rare": rs.Features(rs.RDM(pdist(1.0 * RARE[:, None])), ids=range(18))}
    subjects = {name: rs.from_trials(generator.normal(size=(len(items), 200)), items) for name in "abcd"}
    with pytest.raises(rs.InputError, match="lack trials of the same items, most of all '0'"):
        rs.compare_subjects(model, subjects)


def test_trimming_takes_equally_many_trials_from_all_over_the_recording():
    items = np.array([0, 1, 0, 0, 0, 1, 0, 0])
    weights = rs.from_trials(np.eye(8), items, unequal="trim")["layer0"]
    assert (2 * weights).tolist() == [[0, 0, 1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, 1, 0, 0]]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["rejected", "trim", "crossnobis"])
def test_pure_noise_follows_no_model_and_has_no_ceiling(way):
    model = {"rare": rs.Features(rs.RDM(pdist(1.0 * RARE[:, None])), ids=range(18))}
    options = {"trim": {"unequal": "trim"}, "crossnobis": {"distance": "crossnobis"}}.get(way, {})

    def subject(generator):
        items = EQUAL[generator.random(len(EQUAL)) > 0.04] if way == "rejected" else UNEQUAL
        runs = np.arange(len(items)) % 2 if way == "crossnobis" else None
        return rs.from_trials(generator.normal(size=(len(items), 60)), items, runs, **options)

    rows, ceilings = [], []
    for generator in np.random.default_rng(0).spawn(25):
        subjects = {f"s{number}": subject(generator) for number in range(8)}
        result = rs.compare_subjects(model, subjects, permutations=39, interval=None)
        rows.append(result.to_frame().iloc[0])
        ceilings.append(result.ceiling[0][0])
    assert sum(row.pvalue <= LEVEL for row in rows) <= at_most(25, LEVEL)
    assert sum(row.pvalue_subjects <= LEVEL for row in rows) <= at_most(25, LEVEL)
    assert abs(np.mean(ceilings)) < 0.05


@pytest.mark.parametrize("unit", [1, 1e-13])
def test_offsets_of_runs_are_fitted_by_least_squares(unit):
    generator = np.random.default_rng(0)
    items = np.tile(np.arange(12), 4)
    runs = (items // 2 + np.arange(48) // 24) % 6  # each run has a third of the items
    trials = (generator.normal(size=(48, 7)) + 20 * generator.normal(size=(6, 7))[runs]) * unit
    fit = np.linalg.lstsq(np.c_[np.eye(12)[items], np.eye(6)[runs]], trials, rcond=None)[0]
    found = rs.from_trials(trials, items, runs)
    assert_allclose(pdist(found["layer0"]), pdist(fit[:12]), rtol=1e-4)
    assert_allclose(found["layer0"].mean(axis=0), trials.mean(axis=0))
    assert not found.notes


@pytest.mark.parametrize("noise", [0, 1])
def test_runs_that_hold_every_item_equally_leave_the_plain_means(noise):
    generator, runs = np.random.default_rng(0), np.arange(180) // 36
    changes = 50 * generator.normal(size=(5, 9))[runs] + generator.normal(size=(180, 9))
    trials = generator.normal(size=(18, 9))[EQUAL] + noise * changes
    assert_allclose(rs.from_trials(trials, EQUAL, runs)["layer0"], plain_means(trials, EQUAL), atol=1e-9)


def test_items_that_share_no_run_are_refused_only_if_their_runs_differ():
    generator, runs = np.random.default_rng(0), EQUAL // 6
    trials = generator.normal(size=(180, 30))
    assert_allclose(rs.from_trials(trials, EQUAL, runs)["layer0"], plain_means(trials, EQUAL))
    with pytest.raises(rs.AmbiguousInput, match="3 sets that share no run"):
        rs.from_trials(trials + generator.normal(size=(3, 30))[runs], EQUAL, runs)


def test_labels_among_the_channels_are_dropped_but_a_silent_neuron_is_not():
    runs, channels = np.arange(len(EQUAL)) // 18, np.random.default_rng(0).normal(size=(len(EQUAL), 6))
    channels[:, 0] = 0
    found = rs.from_trials(np.c_[30 * EQUAL, channels, runs], EQUAL, runs)
    assert_allclose(found["layer0"], plain_means(channels, EQUAL), atol=1e-12)
    assert [note.code for note in found.notes] == ["channels-dropped"]


def test_a_table_that_is_out_of_the_order_of_its_trials_is_not_applied_by_position(tmp_path):
    table = pd.DataFrame({"trial": np.arange(len(EQUAL)), "condition": EQUAL})
    trials = np.random.default_rng(0).normal(size=(len(EQUAL), 6))
    table.to_csv(tmp_path / "sorted.csv", index=False)
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "shuffled.csv", index=False)
    assert_allclose(
        rs.from_trials(trials, f"{tmp_path}/sorted.csv:condition")["layer0"], plain_means(trials, EQUAL)
    )
    with pytest.raises(rs.InputError, match="not in the order of 'trial'"):
        rs.from_trials(trials, f"{tmp_path}/shuffled.csv:condition")
