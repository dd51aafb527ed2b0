"""False positives stay within the binomial bound, and real signals are found."""

from itertools import product

import numpy as np
import pytest
import reference
from bounds import POOL, assert_level, at_least, at_most, pooled

import repscope as rs
from repscope.testing import clustered_rows, layer_stacks, signal_pair, time_series

pytestmark = pytest.mark.slow


def rejections(trials, test):
    return sum(test(seed).pvalue <= 0.05 for seed in range(trials))


def unrelated(kind, seed):
    """Two independent layers. Their columns are correlated, so that every metric is defined."""
    generator = np.random.default_rng(seed)
    if kind == "one-hot":
        return np.eye(4)[generator.integers(0, 4, (2, 48))]
    x, y = (reference.related(48, [70 if kind == "wide" else 6], generator, noise=0.5)[0] for _ in range(2))
    if kind == "sparse":  # a third of the rows are all zero, and the rest are coarse
        return (np.round(a).clip(min=0) * (generator.random((48, 1)) > 1 / 3) for a in (x, y))
    return x, y


def family(metric):
    if isinstance(rs.metrics.get(metric), rs.metrics.Bilinear):
        return "matrices"
    return "neighbours" if hasattr(rs.metrics.get(metric), "k") else "factors"


@pytest.mark.parametrize("engines", ["matrices", "neighbours", "factors"])
def test_unrelated_inputs_are_rejected_at_most_alpha_of_the_time(engines):
    def trial(metric, kind, seed):
        metric = {"cycle-knn": "cycle-knn:k=3"}.get(metric, metric)  # k = 10 saturates 48 rows
        try:
            result = rs.compare(*unrelated(kind, seed), metric, permutations=19, rng=seed, workers=1)
        except rs.InputError as error:  # coarse columns can come out uncorrelated; such a draw is no trial
            assert "cka-depcols is undefined" in str(error)
            return None
        return result.pvalue <= 0.05

    metrics = [name for name in (*rs.metrics.names(), "rsa:corr=kendall") if family(name) == engines]
    cases = list(product(metrics, ["plain", "wide", "one-hot", "sparse"]))
    found = pooled(cases, trial, 120 * len(cases))
    rejected = {case: [each for each in trials if each is not None] for case, trials in found.items()}
    assert min(map(len, rejected.values())) >= 100
    assert_level(rejected)


@pytest.mark.parametrize("metric", [*rs.metrics.names(), "rsa:corr=kendall"])
def test_a_real_signal_is_found(metric):
    assert (
        rejections(
            10, lambda seed: rs.compare(*reference.related(200, [8, 9], seed), metric, permutations=19)
        )
        == 10
    )


@pytest.mark.parametrize("metric", ["cka", "mknn:k=5"])
def test_the_level_is_neither_exceeded_nor_wasted(metric):
    pvalues = np.array(
        [rs.compare(*signal_pair(40, 8, rng=s), metric, permutations=39, rng=s).pvalue for s in range(POOL)]
    )
    for level in (0.05, 0.25, 0.5):
        assert np.sum(pvalues <= level) <= at_most(POOL, level)
    if metric == "cka":  # mknn takes few values, and its ties count against it
        assert np.sum(pvalues <= 0.05) >= at_least(POOL, 0.05)


def test_many_layers_hold_the_level_as_a_whole_and_cell_by_cell():
    def trial(metric, aggregate, seed):
        x, y = layer_stacks(24, 10, (6, 7), rng=seed)
        result = rs.compare(x, y, metric, permutations=39, aggregate=aggregate, rng=seed, workers=1)
        return result.pvalue <= 0.05, (result.adjusted_pvalues <= 0.05).any()

    found = pooled(product(["cka", "mknn:k=5"], ["max", "max-adjusted"]), trial)
    assert_level({case: [whole for whole, _ in trials] for case, trials in found.items()})
    assert_level({case: [cells for _, cells in trials] for case, trials in found.items()})


def test_chance_over_all_permutations_equals_the_closed_forms():
    x, y = reference.related(6, [3, 9], seed=0)
    cka, unbiased, mknn = rs.compare(x, y, ["cka", "cka-unbiased", "mknn:k=2"], permutations=1000)
    ratio = [np.trace(reference.gram(a)) ** 2 / np.sum(reference.gram(a) ** 2) for a in (x, y)]
    means = [np.mean([r.raw, *r.null]) for r in (cka, unbiased, mknn)]
    assert len(cka.null) == 719
    assert means == pytest.approx([np.sqrt(ratio[0] * ratio[1]) / 5, 0, 2 / 5], abs=1e-6)


METRICS, WIDTHS, SHUFFLES = ["cka", "mknn"], [4, 200], ["between", "both", "within"]
both_metrics = pytest.mark.parametrize("metric", METRICS)
both_widths = pytest.mark.parametrize("d", WIDTHS)


def significant(test):
    return lambda *arguments: test(*arguments).pvalue <= 0.05


def clustered(metric, d, shuffle, seed, strength=0.0):
    x, y, groups = clustered_rows(12, 8, d, correlation=0.7, strength=strength, rng=seed)
    design = {"groups": None if shuffle == "free" else groups, "shuffle": shuffle}
    return rs.compare(x, y, metric, permutations=39, rng=seed, workers=1, **design)


def test_designs_hold_the_level_on_clustered_rows():
    assert_level(pooled(product(METRICS, WIDTHS, SHUFFLES), significant(clustered)))


@both_metrics
@both_widths
def test_clustered_rows_break_free_permutation_and_their_designs_find_a_signal(metric, d):
    assert rejections(20, lambda seed: clustered(metric, d, "free", seed)) >= at_least(20, 0.9)
    for shuffle in SHUFFLES:
        found = [clustered(metric, d, shuffle, seed, np.sqrt(d)).pvalue <= 0.05 for seed in range(20)]
        assert sum(found) >= at_least(20, 0.9)


def series(metric, d, seed, shuffle="shift", strength=0.0):
    x, y = time_series(120, d, strength=strength, rng=seed)
    return rs.compare(x, y, metric, permutations=39, shuffle=shuffle, rng=seed, workers=1)


def test_the_shift_test_holds_the_level():
    assert_level(pooled(product(METRICS, WIDTHS), significant(series)))


@both_metrics
@both_widths
def test_time_series_break_free_permutation_and_the_shift_test_finds_a_signal(metric, d):
    assert rejections(20, lambda seed: series(metric, d, seed, shuffle="free")) >= at_least(20, 0.9)
    assert rejections(15, lambda seed: series(metric, d, seed, strength=np.sqrt(d))) >= at_least(15, 0.9)


def test_models_that_share_only_their_classes_agree_freely_but_not_within_classes():
    def trial(metric, shuffle, seed):
        generator, classes = np.random.default_rng(seed), np.arange(80) % 4
        x, y = (
            generator.standard_normal((4, 10))[classes] + generator.standard_normal((80, 10))
            for _ in range(2)
        )
        options = {"groups": None if shuffle == "free" else classes, "shuffle": shuffle}
        return rs.compare(x, y, metric, permutations=39, rng=seed, workers=1, **options).pvalue <= 0.05

    assert all(trial(metric, "free", seed) for metric in METRICS for seed in range(20))
    assert_level(pooled(product(METRICS, ["within"]), trial))


def test_blocks_hold_the_level_and_find_a_signal():
    def trial(metric, grouped, seed, strength=0.0):
        x, y, groups = clustered_rows(32, 3, 4, correlation=0.8 * grouped, strength=strength, rng=seed)
        options = {"groups": groups, "shuffle": "between"} if grouped else {}
        return (
            rs.compare(x, y, metric, permutations=19, block=32, rng=seed, workers=1, **options).pvalue <= 0.05
        )

    cases = list(product(["cka", "mknn:k=3", "cca"], [False, True]))
    assert_level(pooled(cases, trial))
    assert all(trial(*case, seed, strength=3) for case in cases for seed in range(10))
