"""Under a control, false positives stay at the level and real signals are found. The usual ways fail."""

from itertools import product

import numpy as np
import pytest
from bounds import assert_level, at_least, at_most, pooled
from scipy.spatial.distance import pdist
from simulations import (
    CONTROL_CASES,
    QUICK,
    SIGNAL_CASE,
    confounded,
    controlled,
    partial_gram,
    plain_residuals,
    through_the_control,
)

import repscope as rs

pytestmark = pytest.mark.slow

METRICS = ["cka", "mknn"]


def rejections(method, case, metric, trials, signal=0.0):
    return sum(method(*confounded(case, seed, signal), metric, seed).pvalue <= 0.05 for seed in range(trials))


def test_the_level_holds_when_both_sides_are_linear_in_the_controls():
    def trial(name, metric, seed):
        return controlled(*confounded(CONTROL_CASES[name], seed), metric, seed).pvalue <= 0.05

    assert_level(pooled(product(CONTROL_CASES, METRICS), trial))


@pytest.mark.parametrize("name", list(CONTROL_CASES)[1:])
def test_plain_residuals_break_the_level_on_wide_layers(name):
    assert rejections(plain_residuals, CONTROL_CASES[name], "cka", 20) >= at_least(20, 0.95)


def test_plain_residuals_break_the_level_of_neighbours_and_pass_only_on_narrow_layers():
    assert rejections(plain_residuals, CONTROL_CASES["50 controls, 200 columns"], "mknn", 20) >= at_least(
        20, 0.95
    )
    assert rejections(plain_residuals, CONTROL_CASES["3 controls, 5 columns"], "cka", 200) <= at_most(
        200, 0.05
    )


@pytest.mark.parametrize("name", CONTROL_CASES)
def test_the_partial_correlation_of_gram_matrices_breaks_the_level(name):
    assert rejections(partial_gram, CONTROL_CASES[name], "cka", 120) > at_most(120, 0.05)


@pytest.mark.parametrize("metric", METRICS)
def test_a_signal_beyond_the_controls_is_found(metric):
    assert rejections(controlled, SIGNAL_CASE, metric, 20, signal=0.5) >= at_least(20, 0.95)


def test_the_level_holds_within_groups_in_blocks_over_layers_and_on_heavy_tails_at_unit_length():
    groups = np.arange(100) % 5

    def trial(way, metric, seed):
        x, y, z = confounded((16, 20, "heavy" if way == "unit" else "gaussian"), seed)
        options = {}
        if way == "within":
            generator = np.random.default_rng([1, seed])
            x, y = (side + 3 * generator.standard_normal((5, 20))[groups] for side in (x, y))
            options = {"groups": groups, "shuffle": "within"}
        elif way == "blocks":
            options = {"block": 40}
        elif way == "layers":
            x, y = np.split(x, 2, axis=1), np.split(y, 4, axis=1)
        else:  # rows of unit length are no longer linear in z, so here the sides are their noise alone
            x, y, _ = confounded((0, 20, "heavy"), seed + 10**6)
            options = {"preprocess": "unit"}
        return controlled(x, y, z, metric, seed, **options).pvalue <= 0.05

    assert_level(pooled(product(["within", "blocks", "layers", "unit"], METRICS), trial))


@pytest.mark.parametrize("metric", METRICS)
def test_the_level_holds_with_real_features_as_the_noise(data, metric):
    folder = data / "coco1000" / "features"
    pools = (
        rs.load(folder / "dinov2-small.safetensors")["layer12"],
        rs.load(folder / "gpt2.safetensors")["layer1"],
    )

    def trial(seed):
        generator = np.random.default_rng(seed)
        z, rows = generator.standard_normal((120, 20)), generator.permutation(1000)[:240].reshape(2, 120)
        x, y = (
            pool[own] + z @ generator.standard_normal((20, pool.shape[1]))
            for pool, own in zip(pools, rows, strict=True)
        )
        return controlled(x, y, z, metric, seed).pvalue <= 0.05

    assert sum(map(trial, range(150))) <= at_most(150, 0.05)


def test_an_rdm_as_a_control_holds_the_level_if_the_model_is_the_control_plus_something_unrelated():
    def trial(seed, bend=lambda distances: distances):
        generator = np.random.default_rng(seed)
        control, *own = (pdist(points) for points in generator.standard_normal((3, 30, 4)))
        x, y = (rs.RDM(bend(control) + each) for each in own)
        return rs.compare(x, y, "rsa:corr=pearson", control=rs.RDM(control), rng=seed, **QUICK).pvalue <= 0.05

    assert_level(pooled([()], trial))
    assert sum(trial(seed, bend=np.square) for seed in range(40)) > at_most(40, 0.05)  # as its note warns


@pytest.mark.parametrize(
    ("way", "metric", "options"),
    [
        ("clusters", "mknn", {}),
        ("clusters", "mknn", {"block": 100}),
        ("clusters", "mknn", {"groups": np.arange(200) % 2, "shuffle": "within"}),
        ("a wave", "cka", {}),
        ("a wave", "shape-distance", {}),
        ("a line", "rsa", {"preprocess": "unit"}),
    ],
)
def test_agreement_that_still_runs_through_the_control_is_noted(way, metric, options):
    results = []
    for seed in range(20):
        x, y, z = through_the_control(way, seed)
        results.append(rs.compare(x, y, metric, control=z, rng=seed, **QUICK, **options))
    wrong = [result for result in results if result.pvalue <= 0.05]
    assert len(wrong) > at_most(20, 0.05)
    assert sum("still agree" not in " ".join(result.notes) for result in wrong) <= at_most(20, 0.05)


def test_the_note_reaches_a_difference_and_its_advice_holds_the_level():
    x, y, z = through_the_control("clusters", 0)
    result = rs.difference(
        x, y, np.random.default_rng(1).standard_normal(y.shape), "mknn", control=z, **QUICK
    )
    assert [note[:8] for note in result.notes if "still agree" in note] == ["x and y1"]

    def trial(way, metric, seed):
        x, y, z = through_the_control(way, seed)
        control = np.sin(6 * np.pi * z) if way == "a wave" else z
        return rs.compare(x, y, metric, control=control, rng=seed, **QUICK).pvalue <= 0.05

    for way, metric in (("clusters", "cka"), ("a wave", "cka"), ("a line", "rsa")):
        assert sum(trial(way, metric, seed) for seed in range(40)) <= at_most(40, 0.05)


@pytest.mark.parametrize("metric", METRICS)
def test_agreement_beyond_the_control_seldom_gets_that_note(metric):
    results = [controlled(*confounded((2, 20, "gaussian"), seed, 0.5), metric, seed) for seed in range(40)]
    assert all(result.pvalue <= 0.05 for result in results)
    assert sum("still agree" in " ".join(result.notes) for result in results) <= at_most(40, 0.01)


def test_intervals_under_a_control_cover_the_mean_score():
    def result(seed):
        generator = np.random.default_rng(seed)
        z, shared, *noise = generator.standard_normal((4, 100, 6))
        x, y = (3 * z + shared + each for each in noise)
        return rs.compare(x, y, control=z, interval=0.95, permutations=1, alpha=0.5, rng=seed, workers=1)

    results = [result(seed) for seed in range(100)]
    mean = np.mean([each.raw for each in results])
    assert sum(each.interval[0] <= mean <= each.interval[1] for each in results) >= at_least(100, 0.95)


@pytest.mark.parametrize("metric", ["cka", "dcor", "cka-rbf", "rsa:corr=cosine", "rsa:corr=whitened-cosine"])
def test_an_offset_that_unrelated_matrices_share_is_no_agreement_beyond_an_rdm(metric):
    def rejects(seed):
        generator = np.random.default_rng(seed)
        x, y, z = (generator.standard_normal((40, width)) for width in (50, 60, 4))
        return rs.compare(x, y, metric, control=rs.RDM(pdist(z)), rng=seed, **QUICK).pvalue <= 0.05

    assert sum(map(rejects, range(100))) <= at_most(100, 0.05)
