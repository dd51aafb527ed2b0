import numpy as np
import pytest
from bounds import at_least, at_most
from pytest import approx
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import repscope as rs
from repscope._compute.pool import threads
from repscope._data import as_features
from repscope.geometry import collapse
from repscope.geometry._classes import Classes
from repscope.geometry._cloud import Cloud
from repscope.geometry._collapse_scores import NAMES, Relabelled

FIVE = np.arange(100) % 5


def noise(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def by_definition(x, labels, weights, bias):
    classes = np.unique(labels)
    count, means = len(classes), np.array([x[labels == c].mean(axis=0) for c in classes])
    within, m = [np.cov(x[labels == c].T, ddof=0) for c in classes], means - means.mean(axis=0)

    def apart(a, b):
        return np.linalg.norm(a / np.linalg.norm(a) - b / np.linalg.norm(b))

    pairs = [(a, b) for a in range(count) for b in range(a)]
    nearest = ((x[:, None] - means) ** 2).sum(axis=2).argmin(axis=1)
    return [
        np.trace(np.mean(within, axis=0) @ np.linalg.pinv(m.T @ m / count, rtol=1e-10)) / count,
        apart(m @ m.T, np.eye(count) - 1 / count),
        apart(weights, m),
        np.mean((x @ weights.T + bias).argmax(axis=1) != nearest),
        np.mean([np.trace(within[a] + within[b]) / (2 * np.sum((m[a] - m[b]) ** 2)) for a, b in pairs]),
    ]


@pytest.mark.parametrize("counts", [(12, 12, 12, 12), (30, 5, 9, 4), (300, 200, 50, 50)])
@pytest.mark.parametrize("d", [2, 7, 90])
def test_the_measures_and_their_null_match_the_definitions(counts, d):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(4), counts))
    x, weights, bias = (
        3 * noise(len(labels), d) + noise(4, d, 1)[labels] + 2,
        noise(4, d, 2),
        noise(4, 1, 3)[:, 0],
    )
    result = collapse(x, labels, weights, bias, permutations=0)
    assert [getattr(result, name) for name in NAMES] == approx(by_definition(x, labels, weights, bias))

    features, shuffled = as_features(x, "x"), np.array([labels, labels[::-1], np.roll(labels, 1)])
    null = Relabelled(Cloud.read(features.stored["layer0"], "x", "x"), Classes.read(labels, features), True)
    covariance = np.cov(x.T, ddof=0)
    ridge = covariance + np.trace(covariance) / min(x.shape) * np.eye(d)
    for row, scores in zip(shuffled, null.scores(shuffled), strict=True):
        means = np.array([x[row == c].mean(axis=0) for c in range(4)])
        refitted = np.linalg.solve(ridge, (means - means.mean(axis=0)).T).T
        assert scores == approx(by_definition(x, row, refitted, -refitted @ means.mean(axis=0)), rel=1e-5)


def test_known_values_of_noisy_one_hot_features():
    labels = np.arange(5000) % 5
    result = collapse(
        np.eye(5, 20)[labels] + 0.1 * noise(5000, 20), labels, np.eye(5, 20) - 0.2 * (np.arange(20) < 5)
    )
    assert 0.038 < result.nc1 < 0.042 and result.nc2 < 0.02 and result.cdnv == approx(0.1, abs=0.005)
    assert result.nc3 < 0.02 and result.nc4 == 0 and result.held_out_accuracy == 1
    assert result.pvalues == approx(dict.fromkeys(NAMES, 1 / 201)) and result.collapsed and not result.notes


def test_known_values_of_narrow_noise():
    result = collapse(noise(100, 20), FIVE)
    assert 2.8 < result.nc1 < 7 and 0.2 < result.nc2 < 0.7 and 6 < result.cdnv < 16
    assert np.isnan([result.nc3, result.nc4, result.pvalues["nc3"]]).all() and "weights" in result.notes[-1]


def test_wide_noise_looks_collapsed_and_is_not_called_so():
    with pytest.warns(rs.DataWarning, match="even noise"):
        result = collapse(noise(100, 2000), FIVE)
    assert 0.031 < result.nc1 < 0.045 and 0.01 < result.nc2 < 0.08 and 9 < result.cdnv < 10.1
    assert result.chance["nc1"] == approx(4 * 19 / 2000, rel=0.1)
    assert result.accuracy == 1 and result.held_out_accuracy <= at_most(100, 0.2) / 100
    assert result.collapsed is False and "collapse" not in result.verdict


def test_every_test_holds_its_level_on_wide_noise_with_a_classifier_that_memorised_it():
    trials, labels = 300, np.arange(30) % 3
    rejected = dict.fromkeys(NAMES, 0)
    for seed in range(trials):
        x = noise(30, 100, seed)
        weights = (np.linalg.pinv(x - x.mean(axis=0)) @ np.eye(3)[labels]).T
        for name, p in collapse(x, labels, weights, permutations=19, rng=seed).pvalues.items():
            rejected[name] += p <= 0.05
    assert max(rejected.values()) <= at_most(trials, 0.05)
    assert min(rejected["nc1"], rejected["nc2"], rejected["cdnv"]) >= at_least(trials, 0.05)


def test_an_unrelated_classifier_gets_no_credit_from_the_refitted_one():
    assert collapse(np.eye(5)[FIVE] + 0.1 * noise(100, 5), FIVE, noise(5, 5, 1)).pvalues["nc3"] > 0.5


def test_groups_stop_repeated_items_from_passing_for_classes():
    groups, trials, free, grouped = np.arange(96) // 8, 40, 0, 0
    for seed in range(trials):
        x = noise(12, 6, seed)[groups] + 0.3 * noise(96, 6, seed + trials)
        free += collapse(x, groups % 2, permutations=19, shuffle="free", rng=seed).structured
        grouped += collapse(
            x, groups % 2, permutations=19, groups=groups, shuffle="between", rng=seed
        ).structured
    assert grouped <= at_most(trials, 0.05) < free


def test_memorised_rows_collapse_and_unseen_ones_do_not():
    unseen = np.arange(100) >= 50
    x = np.where(unseen[:, None], noise(100, 5), np.eye(5)[FIVE] + 0.01 * noise(100, 5))
    with pytest.warns(rs.DataWarning, match="does not generalise"):
        result = collapse(x, FIVE, held_out=unseen)
    assert result.collapsed and not result.unseen.collapsed
    assert result.to_dict()["unseen"]["nc1"] == collapse(x[50:], FIVE[50:]).nc1


def test_an_imbalanced_simplex_is_still_a_simplex():
    labels = np.repeat(np.arange(4), [100, 10, 10, 10])
    with pytest.warns(rs.DataWarning, match="imbalanced"):
        result = collapse(np.eye(4)[labels], labels)
    assert [result.nc1, result.nc2, result.cdnv, result.norm_spread, result.angle_error] == approx(
        [0] * 5, abs=1e-12
    )
    weighted = np.eye(4) - np.eye(4)[labels].mean(axis=0)  # what centring on the mean row would report
    gram, simplex = weighted @ weighted.T, (np.eye(4) - 0.25) / 3**0.5
    assert np.linalg.norm(gram / np.linalg.norm(gram) - simplex) == approx(0.878, abs=1e-3)


def test_a_regular_polygon_meets_the_floor_of_nc2():
    angles = 2 * np.pi * FIVE / 5
    with pytest.warns(rs.DataWarning, match="cannot form a simplex"):
        result = collapse(np.column_stack([np.cos(angles), np.sin(angles)]), FIVE)
    assert result.nc2 == approx(result.nc2_floor) == np.sqrt(2 - 2 * np.sqrt(2 / 4))


def test_float32_with_an_offset_gains_no_spurious_direction():
    x = np.eye(5, 20)[FIVE] + 0.1 * noise(100, 20)
    assert collapse((x + 100).astype(np.float32), FIVE).nc1 == approx(collapse(x, FIVE).nc1, rel=1e-4)


def test_equal_means_are_undefined_with_a_reason():
    with pytest.warns(rs.DataWarning, match="same mean"):
        result = collapse(np.tile([[0.1, 1], [0.7, 2], [0.7, 2], [0.1, 1]], (5, 1)), np.arange(20) % 2)
    assert (
        np.isnan(result.nc1)
        and result.cdnv == np.inf
        and result.pvalues["cdnv"] == 1
        and not result.collapsed
    )


@pytest.mark.parametrize(("model", "names"), [(RidgeClassifier(), "cab"), (LogisticRegression(), "ba")])
def test_scikit_learn_classifiers_line_up_with_text_labels(model, names):
    codes = np.arange(60) % len(names)
    x, labels = np.eye(3)[codes] + 0.05 * noise(60, 3), np.array(list(names))[codes]
    result = collapse(x, labels, model.fit(x, labels).coef_, model.intercept_)
    assert result.classes == tuple(sorted(names)) and result.nc3 < 0.1 and result.nc4 == 0


def test_threads_do_not_change_the_null():
    nulls = []
    for workers in (1, 3):
        with threads(workers):
            nulls.append(collapse(noise(500, 40), np.arange(500) % 7).null["nc1"])
    assert np.array_equal(*nulls) and len(nulls[0]) == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": FIVE[:99]}, "one label per row"),
        ({"labels": FIVE * 0}, "only the class"),
        ({"labels": np.arange(100)}, "fewer than 2 rows"),
        ({"weights": noise(7, 5)}, "weights.T"),
        ({"bias": np.zeros(5)}, "without weights"),
        ({"weights": noise(5, 7), "bias": [1]}, "one number per"),
        ({"groups": FIVE}, "needs shuffle"),
        ({"groups": FIVE, "shuffle": "within"}, "never move a label"),
        ({"shuffle": "shift"}, "cannot be shifted"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        collapse(**{"x": noise(100, 7), "labels": FIVE, **options})
