import numpy as np
import pytest
from bounds import at_least
from pytest import approx
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline

import repscope as rs
from repscope.geometry import probe_curve


def test_the_probe_works_from_the_rank_that_holds_the_label():
    x = np.random.default_rng(0).normal(size=(2000, 10)) * ([16, 8, 4, 2] + [1] * 6)
    result = probe_curve(x, x[:, 2] > 0)
    assert list(result.ranks) == list(range(1, 11)) and (result.n_train, result.n_test) == (1000, 1000)
    assert result.errors[:2] == approx(0.5, abs=0.06) and result.errors[2] < 0.04
    assert result.chance == approx(0.5, abs=0.04) and result.sufficient_rank >= 3


def test_errors_match_a_scikit_learn_pipeline():
    x, labels = load_digits(return_X_y=True)
    test = np.arange(len(x)) >= 1000
    result = probe_curve(x, labels, ranks=[2, 10, 30], held_out=test)
    for rank, error in zip(result.ranks, result.errors, strict=True):
        peer = make_pipeline(PCA(rank), RidgeClassifierCV(np.geomspace(1, 1e5, 20))).fit(
            x[~test], labels[~test]
        )
        assert error == approx(1 - peer.score(x[test], labels[test]), abs=0.01)


def test_wide_noise_is_not_decoded():
    result = probe_curve(np.random.default_rng(0).normal(size=(200, 1000)), np.arange(200) % 4)
    assert result.ranks[-1] == 99 and result.chance == 0.75 and result.sufficient_rank is None
    assert result.errors.min() >= at_least(100, 0.75) / 100


def test_groups_stop_the_leak_from_repeated_items():
    groups = np.arange(400) // 4
    x, labels = np.random.default_rng(0).normal(size=(100, 150))[groups], groups % 2
    assert probe_curve(x, labels, groups=np.arange(400)).errors[-1] < 0.3
    assert probe_curve(x, labels).errors[-1] >= at_least(50, 0.5) / 50
    assert probe_curve(x, labels, groups=groups).errors[-1] >= at_least(50, 0.5) / 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"held_out": [0, 1]}, "True or False"),
        ({"held_out": [True] * 20}, "each side"),
        ({"ranks": [0]}, "at least 1"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        probe_curve(np.eye(20), np.arange(20) % 2, **options)
