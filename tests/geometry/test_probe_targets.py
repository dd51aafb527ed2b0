"""The probe for continuous targets."""

import numpy as np
import pandas as pd
import pytest
from bounds import at_most
from pytest import approx
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import BayesianRidge, RidgeCV
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import repscope as rs
from repscope.geometry import probe_curve

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(400, 12)) * np.geomspace(8, 1, 12)
TARGETS = X[:, [0, 2, 5]] + GENERATOR.normal(size=(400, 3)) * [2, 3, 6]
TEST = np.arange(400) >= 250


def regress(x, targets, **options):
    return probe_curve(x, targets, continuous=True, **options)


@pytest.mark.parametrize(("peer", "gap"), [(BayesianRidge(), 0.005), (RidgeCV(np.logspace(0, 6, 25)), 0.02)])
def test_scores_match_scikit_learn(peer, gap):
    result = regress(X, TARGETS, ranks=[1, 4, 12], held_out=TEST)
    for rank, found in zip(result.ranks, result.target_scores, strict=True):
        pipeline = make_pipeline(PCA(rank), peer)
        expected = [pipeline.fit(X[~TEST], y[~TEST]).score(X[TEST], y[TEST]) for y in TARGETS.T]
        assert found == approx(expected, abs=gap)
    guess = DummyRegressor().fit(X[~TEST], TARGETS[~TEST]).predict(X[TEST])
    assert 1 - result.chance == approx(r2_score(TARGETS[TEST], guess))
    assert list(result.to_frame().score) == approx(result.target_scores.mean(axis=1))


def test_the_probe_works_from_the_rank_that_holds_the_target():
    x = X[:, :6] * [27, 9, 3, 1, 1, 1]
    result = regress(x, x[:, 2] + TARGETS[:, 0] - X[:, 0])
    assert result.sufficient_rank == 3 and "Rank 3 is enough: held-out R² 0.9" in repr(result)
    assert result.measure == "R²" and result.scores[1] < 0.05
    assert regress(X, X.sum(axis=1)).scores[-1] == approx(1)


def test_a_target_depends_on_neither_its_unit_nor_the_others_nor_the_kind_of_input():
    expected = regress(X, TARGETS).target_scores
    assert regress(X, TARGETS * [1e200, 1e-200, -1] + [0, 0, 1e6]).target_scores == approx(expected)
    for one in (TARGETS[:, 1], TARGETS[:, 1:2], list(TARGETS[:, 1])):
        assert regress(X, one).scores == approx(expected[:, 1])
    assert regress(rs.RDM(pdist(X)), TARGETS.tolist()).target_scores == approx(expected)


def test_targets_are_matched_by_id():
    ids = [f"item{row}" for row in range(400)]
    x, frame = rs.Features(X, ids), pd.DataFrame(TARGETS, pd.Index(ids, name="id"), list("abc"))[::-1]
    expected = regress(X, TARGETS).target_scores
    for given in (frame, frame.reset_index(), rs.Features(TARGETS[::-1], ids[::-1])):
        assert regress(x, given).target_scores == approx(expected)
    assert regress(x, frame.a).scores == approx(expected[:, 0])


def test_noise_is_not_decoded_when_the_rank_meets_the_rows_or_rows_repeat():
    groups, found, last = np.arange(240) // 8, 0, []
    for seed in range(60):
        noise = np.random.default_rng(seed).normal(size=(100, 51))
        last.append(regress(noise[:, 1:], noise[:, 0]).scores[-1])
        repeated = regress(noise[groups, 1:6], noise[groups, 0], groups=groups, rng=seed)
        found += repeated.sufficient_rank is not None
    assert -0.15 < np.mean(last) < 0 and found <= at_most(60, 0.02)


def test_the_standard_error_is_the_spread_over_held_out_samples():
    results = []
    for seed in range(150):
        x = np.vstack([X[:100, :2], np.random.default_rng(seed).normal(size=(200, 2)) * X[:, :2].std(axis=0)])
        noise = np.r_[TARGETS[:100, 1] - X[:100, 2], 3 * np.random.default_rng([seed, 1]).normal(size=200)]
        results.append(regress(x, x[:, 0] + 2 * noise, ranks=[2], held_out=np.arange(300) >= 100))
    spread = np.std([result.errors for result in results])
    assert np.mean([result.standard_errors for result in results]) == approx(spread, rel=0.2)


def test_numbers_are_never_silently_taken_for_the_wrong_kind():
    for measurements in (TARGETS[:, 0], TARGETS):
        with pytest.raises(rs.InputError, match="pass continuous=True"):
            probe_curve(X, measurements)
    for repeated in (np.arange(400) % 4 / 2, 20 + np.arange(400) % 40):
        with pytest.raises(rs.AmbiguousInput, match=r"continuous=True.*continuous=False"):
            probe_curve(X, repeated)
        meant = probe_curve(X, repeated, continuous=False)
        assert not meant.notes and meant.measure == "accuracy"
    assert not probe_curve(X, np.arange(400.0) % 40).notes


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        (["a", "b"] * 200, {}, "holds 'a'"),
        (np.r_[np.inf, TARGETS[1:, 0]], {}, "finite"),
        (np.r_[np.nan, TARGETS[1:, 0]], {}, "row 0"),
        (np.where(TARGETS[0, 1] == TARGETS, np.nan, TARGETS), {}, "row 0, column 1"),
        (TARGETS[1:], {}, "400 rows"),
        (np.c_[TARGETS, TARGETS[:, 0] * ~TEST], {"held_out": TEST}, "Column 3 .* constant in the 150"),
        (TARGETS, {"groups": TEST}, "one group to test on"),
    ],
)
def test_bad_targets_are_refused(targets, options, message):
    with pytest.raises(rs.InputError, match=message):
        regress(X, targets, **options)
