"""Every metric against its plain float64 definition and against peers."""

import numpy as np
import pytest
import reference
from reference import DEFINITIONS, related
from scipy.spatial.distance import pdist

import repscope as rs


def test_every_metric_has_a_definition_to_be_tested_against():
    assert {name.split(":")[0] for name in DEFINITIONS} | {"predictivity"} == set(rs.metrics.names())


@pytest.mark.parametrize("metric", DEFINITIONS)
def test_the_whole_result_matches_a_plain_loop_over_the_same_permutations(metric):
    layers = related(30, [6, 9, 5, 8], seed=1, noise=0.7)
    xs, ys = layers[:2], layers[2:]
    orders = np.array([np.random.default_rng(k).permutation(30) for k in range(19)])
    tables = np.array(
        [[[DEFINITIONS[metric](x, y[p]) for y in ys] for x in xs] for p in [np.arange(30), *orders]]
    )
    declared = rs.metrics.get(metric)
    sign = -1 if declared.lower_is_closer else 1
    best = (sign * tables).max(axis=(1, 2))
    p, threshold, calibrated = reference.rule(best[0], best[1:], 0.1, declared.bound)

    result = rs.compare(xs, ys, metric, permutations=orders, alpha=0.1)
    np.testing.assert_allclose(result.scores, tables[0], atol=1e-6)
    np.testing.assert_allclose(result.chance_scores, tables[1:].mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(result.null, sign * best[1:], atol=1e-6)
    assert result.pvalue == p
    assert (result.threshold, result.calibrated) == pytest.approx((sign * threshold, calibrated), abs=1e-5)


@pytest.mark.parametrize("metric", [name for name in DEFINITIONS if "cca" not in name])
def test_more_columns_than_rows(metric):
    x, y = related(25, [60, 90], seed=2)
    assert rs.similarity(x, y, metric) == pytest.approx(DEFINITIONS[metric](x, y), abs=1e-6)


@pytest.mark.parametrize(
    "metric", ["rsa", "rsa:corr=kendall", "rsa:corr=kendall-a", "dcor", "cka", "cka-rbf"]
)
def test_tied_distances_stay_tied(metric):
    x, y = (np.round(layer / 2) for layer in related(45, [3, 4], seed=3))
    assert rs.similarity(x * 0.1 + 7, y / 3, metric) == pytest.approx(DEFINITIONS[metric](x, y), abs=1e-6)


@pytest.mark.parametrize("metric", ["cka", "cka-unbiased", "cka-depcols"])
@pytest.mark.parametrize("outlier", [1, 1e3])
@pytest.mark.parametrize("large", [False, True])
def test_the_route_without_an_n_by_n_matrix_gives_the_same(monkeypatch, metric, outlier, large):
    if large:  # as for a layer that is centred in float32 as it is read
        monkeypatch.setattr(rs.metrics._engines.cross, "_FLOAT64_ENTRIES", 0)
    x, y = related(1200, [4, 5], seed=4)
    x[0] *= outlier
    workload = rs.metrics._base.Workload(1200, (4,), (5,), 3, False)
    assert type(rs.metrics.get(metric).engine(workload)).__name__ == "CrossProducts"
    orders = np.array([np.random.default_rng(k).permutation(1200) for k in range(3)])
    result = rs.compare(x, y, metric, permutations=orders, alpha=0.25)
    expected = [DEFINITIONS[metric](x, y[p]) for p in [np.arange(1200), *orders]]
    np.testing.assert_allclose([result.raw, *result.null], expected, atol=1e-6 if large else 1e-8)


@pytest.mark.parametrize(
    "metric", ["cka-unbiased", "cka-rbf", "rsa", "mknn", "cknna", "mknn:k=3,distance=euclidean"]
)
def test_one_huge_row_does_not_cost_the_others_their_digits(metric):
    x, y = related(60, [70, 80], seed=5)
    x[7] *= 1e5
    assert rs.similarity(x, y, metric) == pytest.approx(DEFINITIONS[metric](x, y), abs=1e-5)


@pytest.mark.parametrize("metric", ["cka", "rsa", "mknn"])
def test_more_columns_than_are_centred_at_once(metric):
    x, y = related(20, [9000, 5], seed=2)
    assert rs.similarity(x, y, metric) == pytest.approx(DEFINITIONS[metric](x, y), abs=1e-6)


class FixedFolds(rs.metrics.Predictivity):
    def prepare(self, layer):
        layer.folds = lambda count: np.arange(layer.n) % count
        return super().prepare(layer)


@pytest.mark.parametrize("widths", [(6, 4), (70, 50)])
def test_predictivity_is_ridge_regression_with_a_penalty_chosen_inside_each_fold(widths):
    x, y = related(40, widths, seed=6)
    expected = reference.predictivity(x, y, np.arange(40) % 5)
    assert rs.similarity(x, y, FixedFolds()) == pytest.approx(expected, abs=1e-6)


def test_predictivity_does_not_train_on_the_group_that_it_tests():
    x, y, groups = rs.testing.clustered_rows(15, 6, 40, correlation=0.95)
    assert (
        rs.compare(x, y, "predictivity", shuffle="free", permutations=19).raw > 0.5
    )  # it recognises the group
    assert rs.compare(x, y, "predictivity", permutations=19, groups=groups, shuffle="between").raw < 0.05


@pytest.mark.parametrize(
    ("corr", "method"),
    [
        ("pearson", "corr"),
        ("spearman", "spearman"),
        ("cosine", "cosine"),
        ("kendall", "tau-b"),
        ("kendall-a", "tau-a"),
        ("rho-a", "rho-a"),
        ("whitened-cosine", "cosine_cov"),
        ("whitened-pearson", "corr_cov"),
    ],
)
def test_rsa_agrees_with_rsatoolbox_on_a_model_rdm_with_ties(corr, method):
    rdm = pytest.importorskip("rsatoolbox.rdm")
    x, y = related(20, [5, 2], seed=7)
    brain, model = pdist(x) - 2, pdist(y > 0, "hamming")  # cross-validated distances can be negative
    expected = rdm.compare(rdm.RDMs(brain), rdm.RDMs(model), method)[0, 0]
    assert rs.similarity(rs.RDM(brain), rs.RDM(model), f"rsa:corr={corr}") == pytest.approx(
        expected, abs=1e-6
    )
