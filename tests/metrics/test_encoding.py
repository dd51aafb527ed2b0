"""`predictivity` channel by channel."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from bounds import at_most
from reference import related
from scipy import linalg, stats
from sklearn.linear_model import Ridge
from studies import make_study

import repscope as rs
from repscope._questions.pair.result import comparison_from_dict
from repscope.study._finished import open_study

EQUAL_POOLS = ["predictivity:pool=mean", "predictivity:pool=correlation"]
POOLS = ["predictivity", *EQUAL_POOLS]
FEW = {"permutations": 4, "alpha": 0.4, "workers": 1}


@dataclass(frozen=True)
class FixedFolds(rs.metrics.Predictivity):
    def prepare(self, layer):
        layer.folds = lambda count: np.arange(layer.n) % count
        return super().prepare(layer)


def likeliest_penalty(x, channel):
    """Of Gaussian weights and noise, from the density of the channel's contrasts."""
    contrasts = linalg.null_space(np.ones((1, len(x)))).T
    a, b = contrasts @ x, contrasts @ channel

    def likelihood(penalty):
        shape = a @ a.T / penalty + np.eye(len(a))
        return -len(a) * np.log(b @ np.linalg.solve(shape, b)) - np.linalg.slogdet(shape)[1]

    return max(np.logspace(-6, 6, 25) * np.sum(a**2) / np.linalg.matrix_rank(a), key=likelihood)


def plain_scores(x, channel):
    tests = [np.arange(len(x)) % 5 == fold for fold in range(5)]
    predicted = np.empty(len(x))
    for test in tests:
        ridge = Ridge(likeliest_penalty(x[~test], channel[~test]), solver="svd")
        predicted[test] = ridge.fit(x[~test], channel[~test]).predict(x[test])
    return {
        "mean": 1 - np.mean((channel - predicted) ** 2) / channel.var(),
        "correlation": np.mean([stats.pearsonr(channel[test], predicted[test])[0] for test in tests]),
    }


@pytest.mark.parametrize("widths", [(6, 4), (70, 3)])
def test_each_channel_and_the_null_are_those_of_plain_ridge_regression(widths):
    x, y = related(32, widths, seed=0)
    x, y = np.c_[x, x[:, 0]], y * np.geomspace(1e-3, 1e3, widths[1]) + 5
    order = np.random.default_rng(0).permutation(32)
    paired, shuffled = ([plain_scores(x, channel) for channel in rows.T] for rows in (y, y[order]))
    for pool in ("mean", "correlation"):
        result = rs.compare(x, y, FixedFolds(pool=pool), permutations=order[None], alpha=0.5)
        np.testing.assert_allclose(result.channel_scores, [each[pool] for each in paired], atol=1e-7)
        assert result.raw == pytest.approx(np.mean([each[pool] for each in paired]), abs=1e-7)
        assert result.null[0] == pytest.approx(np.mean([each[pool] for each in shuffled]), abs=1e-7)


@pytest.mark.parametrize("width", [7, 90])
def test_the_default_pool_is_the_mean_of_its_channels_weighted_by_variance(width):
    x, y = related(50, [6, width], seed=1)
    y *= np.geomspace(1, 30, width)
    result = rs.compare(x, y, "predictivity", **FEW)
    assert result.metric == "predictivity"
    assert np.average(result.channel_scores, weights=y.var(axis=0)) == pytest.approx(result.raw, abs=1e-10)


@pytest.mark.parametrize("metric", EQUAL_POOLS)
def test_a_loud_channel_of_noise_moves_no_other_channel(metric):
    x, y = related(80, [30, 12], seed=2, noise=0.3)
    noise = np.random.default_rng(9).standard_normal(80)
    alone, quiet, loud = (
        rs.compare(x, side, metric, **FEW) for side in (y, np.c_[y, noise], np.c_[y, 1e9 * noise])
    )
    np.testing.assert_allclose(loud.channel_scores[:-1], alone.channel_scores, atol=1e-10)
    np.testing.assert_allclose([loud.raw, *loud.null], [quiet.raw, *quiet.null], atol=1e-10)
    assert not any("dominant" in note for note in loud.notes)
    assert rs.similarity(x, np.c_[y, 1e9 * noise], "predictivity") < 0.1 < 0.7 < loud.raw


def test_more_channels_than_rows_stay_channels():
    x, y = related(20, [4, 50], seed=12)
    wide, few = (rs.compare(x, side, "predictivity:pool=mean", **FEW) for side in (y, y[:, ::-7]))
    np.testing.assert_allclose(wide.channel_scores[::-7], few.channel_scores, atol=1e-10)


def test_no_channel_is_overfitted_when_x_has_as_many_columns_as_there_are_training_rows():
    generator = np.random.default_rng(3)
    x, y = generator.standard_normal((100, 80)), generator.standard_normal((100, 300))
    # Noise is best predicted by its mean, at an R² near 0. Generalised cross-validation gives about -0.35.
    assert rs.similarity(x, y, "predictivity:pool=mean") > -0.1


@pytest.mark.parametrize(
    ("rows", "width", "channels"), [(100, 79, 1), (100, 82, 1), (100, 79, 2), (30, 23, 1)]
)
def test_few_targets_are_not_overfitted_by_the_default_pool_either(rows, width, channels):
    for seed in range(20):
        generator = np.random.default_rng(seed)
        factors = generator.normal(size=(rows, 3))
        x = factors @ generator.normal(size=(3, width)) + generator.normal(size=(rows, width))
        y = factors.sum(axis=1, keepdims=True) / 3 + generator.normal(size=(rows, channels)) / 3
        assert rs.similarity(x, y, "predictivity") > rs.similarity(x, y, "predictivity:pool=mean") - 0.3


def test_a_loud_channel_that_decides_the_test_beyond_a_control_is_named():
    generator = np.random.default_rng(0)
    x, control = generator.normal(size=(150, 10)), generator.normal(size=150)
    y = x @ generator.normal(size=(10, 20)) + generator.normal(size=(150, 20))
    y[:, 0] = 1e4 * generator.normal(size=150)
    result = rs.compare(x, y, EQUAL_POOLS[1], control=control, permutations=19)
    codes = [note.code for note in result.notes]
    assert "dominant-column" in codes and "cannot-reach-alpha" not in codes
    assert "channels     19 of 20 pass" in str(rs.compare(x, y, EQUAL_POOLS[1], permutations=99, alpha=0.01))


def test_the_chance_level_of_the_correlation_is_zero():
    x, y = related(30, [4, 10], seed=4)
    null = rs.compare(x, y, "predictivity:pool=correlation", permutations=2000).null
    assert abs(null.mean()) < stats.norm.isf(1e-4 / 2) * stats.sem(null)


@pytest.mark.parametrize("metric", EQUAL_POOLS)
def test_unrelated_layers_are_rejected_at_most_alpha_of_the_time(metric):
    def rejects(seed):
        x, y = np.random.default_rng(seed).standard_t(3, (2, 2, 24, 5))
        return (
            rs.compare(list(x), list(y), metric, permutations=9, alpha=0.2, rng=seed, workers=1).pvalue <= 0.2
        )

    assert sum(map(rejects, range(100))) <= at_most(100, 0.2)


@pytest.mark.parametrize("metric", POOLS)
def test_constant_channels_keep_their_place_and_have_no_score(metric):
    x, y = related(40, [5, 4], seed=5)
    padded = np.c_[np.zeros(40), y[:, :2], np.full(40, 1e200), y[:, 2:], 0.1 + np.arange(40) % 2 * 2e-17]
    result, plain = (rs.compare(x, side, metric, **FEW) for side in (padded, y))
    assert np.flatnonzero(np.isnan(result.channel_scores)).tolist() == [0, 3, 6]
    np.testing.assert_allclose(result.channel_scores[[1, 2, 4, 5]], plain.channel_scores, atol=1e-10)
    assert result.raw == pytest.approx(plain.raw, abs=1e-10)
    assert any("3 constant channels" in note for note in result.notes) == (metric in EQUAL_POOLS)

    values = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert values["channel_scores"][0] is None
    np.testing.assert_array_equal(comparison_from_dict(values).channel_scores, result.channel_scores)


def test_a_fold_without_variation_has_correlation_zero_and_not_that_of_rounding():
    x, y = related(40, [5, 2], seed=6)
    spike = 0.1 + (np.arange(40) == 7)  # where it is tested, nothing was there to learn
    result = rs.compare(x, np.c_[y, spike], "predictivity:pool=correlation", **FEW)
    assert result.channel_scores[2] == 0
    assert any("within a fold, where their correlation counts as 0: 1." in note for note in result.notes)

    by_fold = np.random.default_rng(0).standard_normal((5, 60))[np.arange(40) % 5]
    assert rs.similarity(by_fold, y, FixedFolds(pool="correlation")) == 0


@pytest.mark.parametrize("metric", EQUAL_POOLS)
@pytest.mark.parametrize(
    "options",
    [
        {"groups": np.arange(90) % 6, "shuffle": "within"},
        {"groups": np.arange(90) // 3, "shuffle": "between"},
        {"shuffle": "shift"},
        {"shuffle": "shift", "block": 40},
        {"block": 30, "rng": None},
        {"control": np.sin(np.arange(90))},
        {"preprocess": "platonic", "aggregate": "max-adjusted"},
        {"interval": 0.9},
    ],
    ids=lambda options: "-".join(options),
)
def test_the_channels_are_those_of_the_best_pair_under_every_option(metric, options):
    *xs, y = related(90, [3, 8, 6], seed=7)
    noise = np.random.default_rng(1).standard_normal((90, 9))
    ys = {"constant": np.ones((90, 2)), "noise": noise, "signal": y}
    result = rs.compare([np.ones((90, 2)), *xs], ys, metric, **FEW, **options)
    assert result.best_layers[1] == "signal"
    best = result.scores[result.layers[0].index(result.best_layers[0]), 2]
    assert result.channel_scores.shape == (6,)
    assert result.channel_scores.mean() == pytest.approx(best, abs=1e-10)


def test_a_channel_that_the_control_explains_has_no_score():
    x, y, z = related(60, [5, 4, 1], seed=8)
    scores = rs.compare(x, np.c_[3 * z, y], "predictivity:pool=mean", control=z, **FEW).channel_scores
    assert np.isnan(scores).tolist() == [True, False, False, False, False]


def test_a_channel_that_is_constant_in_some_blocks_is_scored_on_the_others():
    x, y = related(90, [5, 3], seed=9)
    result = rs.compare(x, np.c_[y, np.arange(90) == 0], "predictivity:pool=mean", block=30, **FEW)
    alone = rs.compare(x, y, "predictivity:pool=mean", block=30, **FEW)
    np.testing.assert_allclose(result.channel_scores[:3], alone.channel_scores, atol=1e-10)
    assert result.channel_scores[3] < -1 / 30  # an unforeseen spike; a third of it would be above this


def test_a_memory_budget_changes_no_bit():
    layers = related(100, [20] * 2 + [500] * 8, seed=10)
    whole, chunked = (
        rs.compare(layers[:2], layers[2:], "predictivity:pool=mean", memory=memory, **FEW)
        for memory in (None, "5MB")
    )
    assert chunked.to_dict() == whole.to_dict()


def test_a_study_stores_the_channels(tmp_path):
    study = make_study(tmp_path, left=1, right=1, metrics=["predictivity:pool=correlation"], permutations=19)
    rs.run_study(study, tmp_path / "out")
    (stored,) = open_study(tmp_path / "out").results.values()
    x, y = (rs.load(tmp_path / f"{name}.safetensors") for name in ("a0", "b0"))
    direct = rs.compare(x, y, "predictivity:pool=correlation", permutations=19)
    np.testing.assert_array_equal(stored.channel_scores, direct.channel_scores)


@pytest.mark.parametrize("metric", EQUAL_POOLS)
def test_the_equal_pools_keep_their_contract(metric):
    rs.testing.check_metric(metric)


def test_without_channels_there_are_no_channel_scores():
    x, y = related(30, [4, 5], seed=11)
    assert rs.compare(x, y, "procrustes", **FEW).to_dict()["channel_scores"] is None
    assert rs.compare(x, rs.Kernel(y @ y.T), "predictivity", **FEW).channel_scores is None
    with pytest.raises(rs.InputError, match="y is a kernel"):
        rs.compare(x, rs.Kernel(y @ y.T), "predictivity:pool=mean")


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("predictivity:pool=pearson", "variance, mean, correlation"),
        ("predictivity:pool=correlation,folds=12", "tests 2 of the 30 rows.*fewer folds"),
    ],
)
def test_a_pool_that_cannot_be_computed_is_refused(metric, message):
    with pytest.raises(rs.InputError, match=message):
        rs.compare(*related(30, [4, 5], seed=0), metric)
