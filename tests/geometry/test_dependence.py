"""Stored groups and repeated items set the design. A series needs a named one, and sorted classes do not."""

import numpy as np
import pytest
from bounds import at_most
from pytest import approx
from scipy.signal import lfilter
from sklearn.datasets import load_digits, load_iris

import repscope as rs
from repscope.geometry import collapse, probe_curve, profile, recovery, spectrum

pytestmark = pytest.mark.usefixtures("one_blas_thread")
GROUPS = np.arange(180) // 6


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def series(n, d, seed=0):
    return lfilter([1], [1, -0.8], normal(n, d, seed=seed), axis=0)


def dependent(kind, seed):
    x = normal(30, 40, seed=seed)[GROUPS]
    return x if kind == "repeats" else rs.Features(x + 0.3 * normal(180, 40, seed=[seed, 1]), groups=GROUPS)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["repeats", "stored"])
def test_dependent_rows_show_nothing_that_is_not_there(kind):
    trials, found = 40, []
    for seed in range(trials):
        x, truth = dependent(kind, seed), normal(30, 2, seed=[seed, 2])[GROUPS]
        found.append(
            [
                collapse(x, GROUPS % 2, permutations=19, rng=seed).structured,
                probe_curve(x, GROUPS % 2, rng=seed).sufficient_rank is not None,
                recovery(x, truth, "affine", permutations=19, rng=seed).pvalue <= 0.05,
                spectrum(x, 19, rng=seed).components_above_chance > 0,
            ]
        )
    assert np.sum(found, axis=0).max() <= at_most(trials, 0.05)


@pytest.mark.parametrize("kind", ["repeats", "stored"])
def test_the_corrected_ratio_is_that_of_the_items(kind):
    assert spectrum(dependent(kind, 0)).participation_ratio_corrected == approx(40, rel=0.2)
    assert profile(dependent(kind, 0), shuffle="free").rows()[0]["participation_ratio_corrected"] < 25


def test_few_groups_give_no_correction():
    x = rs.Features(normal(180, 4), groups=GROUPS // 10)
    assert np.isnan(spectrum(x).participation_ratio_corrected) and "3 groups" in spectrum(x).verdict
    with pytest.raises(rs.InputError, match="3 groups"):
        spectrum(x, 19)


@pytest.mark.parametrize("groups", [GROUPS, np.repeat([0, 1, 2], [50, 60, 70])])
def test_stored_groups_that_cannot_move_a_label_are_refused_with_the_ways_on(groups):
    labels = np.arange(180) % 2
    x = rs.Features(normal(180, 4) + labels[:, None], groups=groups)
    with pytest.raises(rs.AmbiguousInput) as caught:
        collapse(x, labels)
    assert all(collapse(x, labels, **fix.options).structured for fix in caught.value.readings.values())


@pytest.mark.parametrize(
    "call",
    [
        lambda x: collapse(x, np.arange(300) // 100),
        lambda x: profile(x, np.arange(300) // 20 % 3),
        lambda x: probe_curve(x, np.arange(300) // 100),
        lambda x: probe_curve(x, series(300, 2, seed=1), continuous=True),
        lambda x: probe_curve(x, np.arange(300) // 30, continuous=True),
        lambda x: recovery(x, series(300, 5, seed=1)),
    ],
)
def test_two_series_need_a_design_and_one_does_not(call):
    with pytest.raises(rs.AmbiguousInput, match="time series"):
        call(series(300, 30))
    call(normal(300, 30))


def test_a_series_with_a_design_or_with_labels_in_no_order_is_answered():
    x, y = series(300, 200), series(300, 3, seed=1)
    assert probe_curve(x, y, continuous=True, held_out=np.arange(300) >= 150).sufficient_rank is None
    assert collapse(x, np.arange(300) // 100, shuffle="free", permutations=19).structured
    assert probe_curve(x, np.random.default_rng(0).integers(3, size=300)).sufficient_rank is None


def test_oscillations_are_series():
    h, z = (lfilter([1], [1, 0, 0.9], normal(500, 2, seed=seed), axis=0) for seed in (0, 1))
    with pytest.raises(rs.AmbiguousInput, match="shift"):
        recovery(h, z)


@pytest.mark.parametrize("load", [load_digits, load_iris])
def test_real_data_sorted_by_class_are_answered(load):
    x, labels = load(return_X_y=True)
    order = np.argsort(labels, kind="stable")
    assert collapse(x[order], labels[order], permutations=19).structured
    assert probe_curve(x[order], labels[order]).sufficient_rank


@pytest.mark.parametrize("size", [2, 3, 5, 50])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_sorted_classes_of_any_size_are_answered(size, noise):
    labels = np.arange(300) // size
    assert collapse(normal(150, 20)[labels] + noise * normal(300, 20), labels, permutations=19).structured
