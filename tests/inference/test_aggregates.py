import itertools

import numpy as np
import pytest
import reference

import repscope as rs

XS, YS = np.reshape(reference.related(24, [4] * 6, seed=0, noise=2), (2, 3, 24, 4))
XS, YS = list(XS), list(YS)
ORDERS = np.array([np.random.default_rng(k).permutation(24) for k in range(39)])
PLAIN = {
    "max": np.max,
    "mean": np.mean,
    "row-max": lambda t: t.max(axis=1).mean(),
    "column-max": lambda t: t.max(axis=0).mean(),
    "top:k=2": lambda t: np.mean(sorted(t.ravel())[-2:]),
    "diagonal": lambda t: np.diag(t).mean(),
    "matched": lambda t: max(t[range(3), p].mean() for p in itertools.permutations(range(3))),
}


def tables(metric):
    score = reference.DEFINITIONS[metric]
    return np.array([[[score(x, y[p]) for y in YS] for x in XS] for p in [np.arange(24), *ORDERS]])


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize(("metric", "sign"), [("cka", 1), ("shape-distance", -1)])
def test_each_aggregate_is_taken_under_every_permutation(name, metric, sign):
    result = rs.compare(XS, YS, metric, permutations=ORDERS, aggregate=name)
    expected = [sign * PLAIN[name](sign * table) for table in tables(metric)]
    np.testing.assert_allclose([result.raw, *result.null], expected, atol=1e-6)


@pytest.mark.parametrize(("metric", "bound"), [("cka", 1), ("shape-distance", 0)])
def test_max_adjusted_and_family_wise_pvalues(metric, bound):
    scores = tables(metric)
    result = rs.compare(XS, YS, metric, permutations=ORDERS, aggregate="max-adjusted")
    adjusted = (scores - scores.mean(0)) / (bound - scores.mean(0))
    np.testing.assert_allclose([result.raw, *result.null], adjusted.max(axis=(1, 2)), atol=1e-6)
    assert result.best_layers == tuple(f"layer{i}" for i in np.unravel_index(adjusted[0].argmax(), (3, 3)))
    standard = (1 if bound else -1) * (scores - scores.mean(0)) / scores.std(0)
    expected = (standard.max(axis=(1, 2))[:, None, None] >= standard[0]).mean(axis=0)
    np.testing.assert_allclose(result.adjusted_pvalues, expected)


def test_a_cell_at_the_bound_under_every_permutation_counts_as_nothing():
    wide = np.random.default_rng(0).standard_normal((24, 50))
    result = rs.compare([wide, XS[0]], XS[0] + 0.1 * YS[0], "cca", aggregate="max-adjusted")
    assert (result.best_layers[0], result.pvalue) == ("layer1", 1 / 201)
    assert result.adjusted_pvalues.tolist() == [[1], [1 / 201]]


def test_a_function_is_calibrated_against_its_own_best_value():
    mean, total = (rs.compare(XS, XS, aggregate=how) for how in ("mean", np.sum))
    assert total.raw == pytest.approx(9 * mean.raw)
    assert total.calibrated == pytest.approx(mean.calibrated)
    spread = rs.compare(XS, XS, aggregate=np.std)  # 0 for a perfect table, which is therefore no bound
    assert spread.calibrated == pytest.approx(spread.raw - spread.threshold)


def test_the_diagonal_keeps_layer_numbers_when_a_layer_is_left_out():
    result = rs.compare([np.ones((24, 2)), *XS[1:]], YS, "cka", aggregate="diagonal")
    assert result.raw == pytest.approx(np.diag(tables("cka")[0])[1:].mean(), abs=1e-6)


@pytest.mark.parametrize(
    ("aggregate", "message"),
    [
        ("median", "must be one of"),
        ("top:5", "top:k=5"),
        ("top:k=7", "there are 6"),
        ("diagonal", "x has 3 and y has 2"),
        (lambda table: np.nan, "finite"),
        (lambda table: table, "one number"),
    ],
)
def test_refusals(aggregate, message):
    with pytest.raises(rs.InputError, match=message):
        rs.compare(XS, {"a": YS[0], "b": YS[1]}, aggregate=aggregate)
