"""Under a control, false positives stay at the level and real signals are found."""

import numpy as np
import pytest
from bounds import assert_level, at_least, at_most, pooled
from controlled import CASES, WIDE, draw, in_groups, outcome
from scipy.spatial.distance import pdist

import repscope as rs

pytestmark = pytest.mark.slow

DESIGNS = [("between", True), ("between", False), ("within", False)]
QUICK = {"permutations": 39, "workers": 1}


def test_the_level_holds_whatever_the_control_does_and_few_are_refused():
    def trial(case, seed):
        drawn = draw(CASES[case], seed) if case in CASES else in_groups(*case, seed)
        return outcome(drawn, "cka-unbiased", seed)

    outcomes = pooled([(case,) for case in (*CASES, *DESIGNS)], trial)
    assert_level({case: [each == "rejected" for each in own] for case, own in outcomes.items()})
    for case, own in outcomes.items():
        assert own.count("refused") <= at_most(len(own), 0.03), case


@pytest.mark.parametrize("metric", ["mknn", "rsa", "cka", "shape-distance"])
@pytest.mark.parametrize("case", ["a wave", "on the variance", "12 columns, heavy tails", "an RDM"])
def test_other_metrics_hold_the_level_too(case, metric):
    outcomes = [outcome(draw(CASES[case], seed), metric, seed) for seed in range(15)]
    assert outcomes.count("rejected") <= at_most(15, 0.05)


@pytest.mark.parametrize("metric", ["cka-unbiased", "mknn"])
def test_a_signal_beyond_the_control_is_found(metric):
    drawn = [draw(case, seed, signal=0.7) for seed, case in enumerate(CASES.values())]
    drawn += [in_groups(*design, seed, signal=0.7) for seed, design in enumerate(DESIGNS)]
    outcomes = [outcome(each, metric, 0) for each in drawn]
    assert outcomes.count("rejected") >= at_least(len(drawn), 0.97)


def test_a_linear_control_costs_little_more_power_than_its_rows():
    def found(seed, signal=0.15):
        x, y, options = draw(CASES["a line"], seed, signal)
        z = np.c_[np.ones(len(x)), options["control"]]
        # With the true effect known, the plain test on rows that are free of it.
        free = np.linalg.svd(z)[0][:, 2:].T
        return [
            outcome(each, "cka-unbiased", seed) == "rejected"
            for each in ((x, y, options), (free @ x, free @ y, {}))
        ]

    ours, best = np.sum([found(seed) for seed in range(150)], axis=0)
    assert 30 < best < 145 and ours >= at_least(150, 0.9 * best / 150)


def test_a_wide_control_is_refused_where_what_is_left_of_it_decides():
    outcomes = [outcome(draw(WIDE, seed), "cka-unbiased", seed) for seed in range(10)]
    assert outcomes == ["refused"] * 10
    x, y, options = draw(WIDE, 0)
    with pytest.raises(rs.AmbiguousInput) as refusal:
        rs.compare(x, y, "mknn", **options)
    (way,) = refusal.value.readings.values()
    narrower = rs.compare(x, y, **options, **way.options)
    assert narrower.pvalue <= 0.05 and "the linear effect of" in narrower.verdict
    x, y = np.random.default_rng(0).standard_normal((2, 120, 5))
    assert rs.compare(x, x + y, **options).pvalue <= 0.05  # it explains neither side


@pytest.mark.parametrize("metric", ["cka-unbiased", "rsa"])
def test_neither_rival_is_closer_where_both_share_only_the_control(metric):
    def is_clear(seed):
        x, y, options = draw(CASES["on the variance"], seed)
        other = np.random.default_rng([1, seed]).standard_normal(y.shape)
        low, high = rs.difference(x, y, other, metric, rng=seed, **options, **QUICK).interval
        return low > 0 or high < 0

    assert sum(map(is_clear, range(10))) <= at_most(10, 0.05)


def test_a_noisy_copy_of_the_true_model_gets_no_unique_part():
    def passes(seed):
        generator = np.random.default_rng(seed)
        true = generator.standard_normal((60, 4))
        models = {"true": true, "copy": true + 0.7 * generator.standard_normal(true.shape)}
        brains = true @ generator.standard_normal((8, 4, 50)) + 2 * generator.standard_normal((8, 60, 50))
        subjects = {f"s{number}": rs.RDM(pdist(brain, "correlation")) for number, brain in enumerate(brains)}
        result = rs.compare_subjects(models, subjects, unique=True, interval=None, rng=seed, permutations=99)
        return result.to_frame()[["unique_pvalue", "unique_pvalue_subjects"]].to_numpy() <= 0.05

    true, copy = np.sum([passes(seed) for seed in range(20)], axis=0)
    assert true.min() >= at_least(20, 0.95) and copy.max() <= at_most(20, 0.05)


def test_the_level_holds_with_real_features_as_the_noise(data):
    folder = data / "coco1000" / "features"
    pools = (
        rs.load(folder / "dinov2-small.safetensors")["layer12"],
        rs.load(folder / "gpt2.safetensors")["layer1"],
    )

    def trial(seed):
        generator = np.random.default_rng(seed)
        z, rows = generator.standard_normal((120, 5)), generator.permutation(1000)[:240].reshape(2, 120)
        x, y = (
            pool[own] + z @ generator.standard_normal((5, pool.shape[1]))
            for pool, own in zip(pools, rows, strict=True)
        )
        return outcome((x, y, {"control": z}), "cka-unbiased", seed) == "rejected"

    assert sum(map(trial, range(150))) <= at_most(150, 0.05)


def test_intervals_under_a_control_cover_the_mean_score():
    def result(seed):
        generator = np.random.default_rng(seed)
        z, shared, *noise = generator.standard_normal((4, 100, 6))
        x, y = (3 * z + shared + each for each in noise)
        return rs.compare(x, y, control=z, interval=0.95, permutations=1, alpha=0.5, rng=seed, workers=1)

    results = [result(seed) for seed in range(100)]
    mean = np.mean([each.raw for each in results])
    assert sum(each.interval[0] <= mean <= each.interval[1] for each in results) >= at_least(100, 0.95)
