from functools import partial

import numpy as np
import pytest
from bounds import RISK
from scipy import stats

import repscope as rs
from repscope.testing import clustered_rows, layer_stacks, signal_pair, time_series

GENERATORS = {
    "signal_pair": partial(signal_pair, 4000),
    "layer_stacks": lambda d, **options: [side[-1] for side in layer_stacks(4000, d, 2, **options)],
    "clustered_rows": lambda d, **options: clustered_rows(2000, 2, d, **options)[:2],
    "time_series": partial(time_series, 4000, correlation=0.5),
}
# Five standard errors of a covariance of 4,000 rows, allowing for the dependence of the last two generators.
ERROR = 5 * np.sqrt(2 * 1.7 / 4000)
every_generator = pytest.mark.parametrize("generate", GENERATORS.values(), ids=GENERATORS)


def covariance(x, y):
    return x.T @ y / len(x)


@pytest.mark.parametrize(
    ("noise_type", "cdf"),
    [
        ("gaussian", stats.norm.cdf),
        ("student-t", stats.t(3, scale=3**-0.5).cdf),
        ("laplace", stats.laplace(scale=0.5**0.5).cdf),
        ("mixture", lambda v: 0.9 * stats.norm.cdf(v * 1.2**0.5) + 0.1 * stats.t.cdf(v * 1.2**0.5, 3)),
    ],
)
def test_noise_follows_its_distribution_at_unit_variance(noise_type, cdf):
    for side in signal_pair(2000, 100, noise_type=noise_type):
        assert stats.kstest(side.ravel(), cdf).pvalue > RISK


def test_the_mixture_has_heavier_tails_than_a_gaussian():
    x, _ = signal_pair(2000, 100, noise_type="mixture")
    rate = 0.1 * 2 * stats.t.sf(5 * 1.2**0.5, 3)
    assert stats.binomtest(int((np.abs(x) > 5).sum()), x.size, rate).pvalue > RISK


@every_generator
def test_without_a_signal_all_columns_are_uncorrelated(generate):
    both = np.hstack(generate((3, 4)))
    assert np.abs(covariance(both, both) - np.eye(7)).max() < ERROR


@every_generator
def test_the_signal_has_the_rank_and_the_share_asked_for(generate):
    x, y = generate((6, 4), strength=3.0, noise=2.0, rank=2)
    share = 9 / 13
    assert np.linalg.svd(covariance(x, y))[1] == pytest.approx([share, share, 0, 0], abs=ERROR)
    assert np.linalg.eigvalsh(covariance(x, x)) == pytest.approx([1 - share] * 4 + [1, 1], abs=ERROR)


@every_generator
def test_without_noise_the_sides_are_rotations_of_each_other(generate):
    x, y = (side[:50] for side in generate((6, 9), strength=1.0, noise=0.0, rank=3))
    assert x @ x.T == pytest.approx(y @ y.T)
    assert np.linalg.matrix_rank(x) == 3


@every_generator
def test_a_seed_repeats_and_a_generator_moves_on(generate):
    assert np.array_equal(generate(3, rng=5), generate(3, rng=5))
    assert not np.array_equal(generate(3, rng=5), generate(3, rng=6))
    generator = np.random.default_rng(0)
    assert not np.array_equal(generate(3, rng=generator), generate(3, rng=generator))


def test_only_the_last_layers_of_two_stacks_are_related():
    x, y = layer_stacks(4000, (2, 3), (3, 2), strength=3.0, rank=2)
    assert [layer.shape for layer in x + y] == [(4000, 2)] * 3 + [(4000, 3)] * 2
    related = [[np.abs(covariance(a, b)).max() > ERROR for b in y] for a in x]
    assert related == [[False, False], [False, False], [False, True]]
    assert np.abs(covariance(x[0], x[1])).max() < ERROR


@pytest.mark.parametrize("strength", [0.0, 2.0])
def test_rows_correlate_inside_a_cluster_and_not_across(strength):
    x, _, labels = clustered_rows(4000, 2, 2, correlation=0.7, strength=strength)
    assert np.array_equal(labels, np.arange(8000) // 2)
    assert covariance(x[0::2], x[1::2]) == pytest.approx(0.7 * np.eye(2), abs=ERROR)
    assert covariance(x[1:-1:2], x[2::2]) == pytest.approx(np.zeros((2, 2)), abs=ERROR)


def test_a_time_series_is_stationary_from_its_first_row():
    x, _ = time_series(5, 4000, correlation=0.8)
    lags = np.abs(np.subtract.outer(np.arange(5), np.arange(5)))
    assert covariance(x.T, x.T) == pytest.approx(0.8**lags, abs=ERROR)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: signal_pair(0, 3), "n is 0"),
        (lambda: signal_pair(9, 2.5), "d is 2.5"),
        (lambda: signal_pair(9, (2, 3, 4)), r"d is \(2, 3, 4\)"),
        (lambda: signal_pair(9, 3, strength=1.0), "rank is 5"),
        (lambda: signal_pair(9, 3, strength=-1), "strength is -1"),
        (lambda: signal_pair(9, 3, strength="high"), "strength is 'high'"),
        (lambda: signal_pair(9, 3, noise=np.nan), "noise is nan"),
        (lambda: signal_pair(9, 3, noise=0), "one above"),
        (lambda: signal_pair(9, 3, noise_type="laplacian"), "Did you mean 'laplace'"),
        (lambda: layer_stacks(9, 3, 0), "layers is 0"),
        (lambda: layer_stacks(9, 3, (2,)), r"layers is \(2,\)"),
        (lambda: clustered_rows(3, 3, 3, correlation=1), "correlation is 1"),
        (lambda: time_series(9, 3, correlation=None), "correlation is None"),
    ],
)
def test_bad_settings_are_refused_by_name(call, message):
    with pytest.raises(rs.InputError, match=message):
        call()
