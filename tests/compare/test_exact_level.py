"""The level, exactly: every pairing that the design allows takes its turn as the observed one."""

import itertools

import numpy as np
import pytest

import repscope as rs

ALPHA = 0.25
PAIRS = np.arange(6) // 2


def pairings(n, groups=None, shuffle=None):
    """The whole permutation group of a design, by brute force."""
    for order in map(np.array, itertools.permutations(range(n))):
        if shuffle == "within" and np.any(groups[order] != groups):
            continue
        blocks = order.reshape(-1, 2) if shuffle in ("between", "both") else np.zeros((1, 2), int)
        if np.any(blocks[:, 0] // 2 != blocks[:, 1] // 2):
            continue
        if shuffle != "between" or np.all(blocks[:, 0] < blocks[:, 1]):
            yield order


def assert_exact(metric, n, distinct=True, **options):
    generator = np.random.default_rng(n)
    x, y = (list(generator.normal(size=(2, n, 3))) for _ in "xy")
    orders = list(pairings(n, options.get("groups"), options.get("shuffle")))
    results = [
        rs.compare(x, [layer[order] for layer in y], metric, alpha=ALPHA, **options) for order in orders
    ]
    pvalues = np.array([result.pvalue for result in results])
    assert all(result.settings["exact"] for result in results)
    for level in np.unique(pvalues):
        assert np.mean(pvalues <= level) <= level + 1e-12
    assert [result.calibrated > 0 for result in results] == list(pvalues <= ALPHA)
    cells = np.array([result.adjusted_pvalues.min() for result in results])
    assert np.mean(cells <= ALPHA) <= ALPHA
    if distinct:  # no level is wasted
        assert np.mean(pvalues <= ALPHA) == int(ALPHA * len(orders)) / len(orders)


@pytest.mark.parametrize("metric", ["cka", "cka-unbiased", "rsa:corr=pearson", "shape-distance", "mknn:k=2"])
def test_free_shuffling(metric):
    assert_exact(metric, 5, distinct=not metric.startswith("mknn"))


@pytest.mark.parametrize("shuffle", ["within", "between", "both"])
def test_grouped_designs(shuffle):
    assert_exact("cka-unbiased", 6, groups=PAIRS, shuffle=shuffle)


@pytest.mark.parametrize("aggregate", ["mean", "row-max", "top:k=2", "diagonal", "matched", "max-adjusted"])
def test_aggregates(aggregate):
    assert_exact("cka", 6, groups=PAIRS, shuffle="both", aggregate=aggregate)
