"""The family-wise p-values of `predictivity`'s channels."""

import json
import tracemalloc

import numpy as np
import pytest
from bounds import assert_level, pooled
from reference import related
from scipy.signal import lfilter

import repscope as rs
from repscope._questions.pair.result import comparison_from_dict

MEAN, CORRELATION = EQUAL_POOLS = ["predictivity:pool=mean", "predictivity:pool=correlation"]
FEW = {"permutations": 4, "alpha": 0.4, "workers": 1}
PLANTED = 3  # the first channels, which x predicts


def recording(x, noise, generator):
    """The noise with a signal in its first channels, and each channel in a unit of its own."""
    y = noise.copy()
    y[:, :PLANTED] += 3 * x @ np.linalg.qr(generator.standard_normal((x.shape[1], PLANTED)))[0]
    return y * np.geomspace(1e-3, 1e3, y.shape[1])


def smooth(noise):
    return lfilter([0.45], [1, -0.9], noise, axis=-2)


@pytest.mark.parametrize("metric", EQUAL_POOLS)
def test_each_channel_is_set_against_the_best_channel_of_any_pair_in_each_draw(metric):
    generator = np.random.default_rng(0)
    xs, ys = generator.standard_normal((2, 30, 4)), generator.standard_normal((2, 30, 9))
    ys[1] += np.linspace(0, 1.5, 9) * xs[1, :, :1]
    orders = np.array([generator.permutation(30) for _ in range(9)])

    def best_channel(order):
        channels = (channel[order, None] for y in ys for channel in y.T)
        return max(rs.similarity(list(xs), channel, metric).max() for channel in channels)

    null = np.array([best_channel(order) for order in orders])
    result = rs.compare(list(xs), list(ys), metric, permutations=orders, alpha=0.1)
    expected = (1 + (null[:, None] >= result.channel_scores).sum(axis=0)) / 10
    np.testing.assert_array_equal(result.channel_pvalues, expected)
    assert len(set(expected)) > 2


@pytest.mark.slow
def test_a_channel_of_noise_passes_at_most_alpha_of_the_time_beside_channels_with_a_signal():
    groups = np.arange(40) // 2

    def errs(metric, design, seed):
        generator = np.random.default_rng(seed)
        xs = generator.standard_normal((2, 40, 3))
        noise = generator.standard_t(np.geomspace(30, 1.5, 12), (40, 12))
        options = {"shuffle": design}
        if design == "between":  # each side has effects of the groups of its own
            xs += 2 * generator.standard_normal((2, 20, 3))[:, groups]
            noise += np.linspace(0, 4, 12) * generator.standard_normal((20, 12))[groups]
            options["groups"] = groups
        elif design == "within":  # both have the same
            effects = generator.standard_normal((5, 1))[groups // 4]
            xs, noise = xs + effects, noise + np.linspace(0, 4, 12) * effects
            options["groups"] = groups // 4
        y = recording(xs[0], noise, generator)
        result = rs.compare(list(xs), y, f"{metric},folds=2", permutations=19, rng=seed, workers=1, **options)
        return result.channel_pvalues[PLANTED:].min() <= 0.05

    cases = [(metric, design) for metric in EQUAL_POOLS for design in ("free", "between", "within")]
    assert_level(pooled(cases, errs))


@pytest.mark.parametrize("metric", EQUAL_POOLS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"groups": np.arange(160) % 8, "shuffle": "within"},
        {"groups": np.arange(160) // 4, "shuffle": "between"},
        {"shuffle": "shift"},
        {"block": 80},
    ],
    ids=lambda options: "-".join(options),
)
def test_quiet_channels_with_a_signal_are_found_in_the_best_layer(metric, options):
    generator = np.random.default_rng(1)
    xs = generator.standard_normal((2, 160, 4))
    y = recording(xs[1], generator.standard_normal((160, 6)), generator)
    pvalues = rs.compare(list(xs), y, metric, permutations=39, **options).channel_pvalues
    assert pvalues[:PLANTED].max() <= 0.05 < np.median(pvalues[PLANTED:])


def test_beyond_a_control_the_channels_have_scores_and_no_pvalues():
    x, y, z = related(60, [3, 5, 1], seed=2)
    result = rs.compare(x, y, CORRELATION, control=z, **FEW)
    assert np.isfinite(result.channel_scores).all() and np.isnan(result.channel_pvalues).all()
    assert "the control may act on their variance" in result.verdict


def test_the_channels_of_a_time_series_need_a_design():
    generator = np.random.default_rng(3)
    x, noise = smooth(generator.standard_normal((2, 400, 8)))
    y = recording(x, noise, generator) / np.geomspace(1e-3, 1e3, 8)
    unnamed, shifted = (rs.compare(x, y, MEAN, permutations=39, shuffle=name) for name in (None, "shift"))
    assert unnamed.pvalue <= 0.05 and np.isnan(unnamed.channel_pvalues).all()
    assert "shuffle='shift'" in unnamed.verdict.replace('"', "'")
    assert shifted.channel_pvalues[:PLANTED].max() <= 0.05


def test_constant_channels_keep_their_place_also_in_json():
    x, y = related(40, [5, 4], seed=5)
    result, plain = (rs.compare(x, side, MEAN, **FEW) for side in (np.insert(y, 2, 7.0, axis=1), y))
    np.testing.assert_array_equal(result.channel_pvalues, np.insert(plain.channel_pvalues, 2, np.nan))

    values = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    np.testing.assert_array_equal(comparison_from_dict(values).channel_pvalues, result.channel_pvalues)
    del values["channel_pvalues"]  # as an earlier release stored it
    assert comparison_from_dict(values).channel_pvalues is None


@pytest.mark.parametrize("metric", EQUAL_POOLS)
def test_orders_that_only_exchange_equal_rows_tie_with_the_best_channel(metric):
    x, y = related(40, [5, 600], seed=6)
    y[1::2] = y[::2]
    orders = np.tile(np.arange(40) ^ 1, (4, 1))
    assert rs.compare(x, y, metric, permutations=orders, alpha=0.2).channel_pvalues.min() == 1


@pytest.mark.parametrize("metric", ["predictivity", "procrustes"])
def test_channels_that_are_not_scored_apart_have_no_pvalues(metric):
    assert rs.compare(*related(30, [4, 5], seed=7), metric, **FEW).channel_pvalues is None


def test_many_channels_fit_in_six_copies_of_y_however_many_draws_there_are():
    x, y = related(40, [4, 10_000], seed=8)
    rs.compare(x, y, CORRELATION, **FEW)  # so that imports and compilation do not count
    tracemalloc.start()
    result = rs.compare(x, y, CORRELATION, permutations=39, workers=1, memory=6 * y.nbytes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * y.nbytes
    last = rs.compare(x, y[:, -3:], CORRELATION, **FEW)
    np.testing.assert_allclose(result.channel_scores[-3:], last.channel_scores, atol=1e-10)
