import itertools
import json
import tracemalloc

import numpy as np
import pytest
from bounds import at_least, at_most
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.linalg import helmert
from scipy.stats import entropy

import repscope as rs
from repscope.geometry import class_mean_spectrum, jacobian_spectrum, spectrum

shapes = st.tuples(st.integers(2, 60), st.integers(1, 40), st.integers(0, 2**32))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def with_singular_values(values, n=20):
    return helmert(n)[: len(values)].T * values @ np.linalg.qr(normal(len(values), len(values)))[0]


def test_known_dimensions_of_singular_values_3_2_1():
    result = spectrum(with_singular_values([3, 2, 1]))
    assert result.eigenvalues == approx(np.array([9, 4, 1]) / 19)
    assert (result.participation_ratio, result.stable_rank) == approx((2, 14 / 9))
    assert (result.effective_rank, result.rankme) == approx((2.294401, 2.749459), abs=1e-6)
    assert result.low_rank_error(2) == approx(14**-0.5)
    assert [result.rank_for(tolerance) for tolerance in (1, 0.6, 14**-0.5, 0.26, 0)] == [0, 1, 2, 3, 3]
    assert result.ceiling == 3 and result.components_above_chance is None
    assert np.isnan(result.decay_exponent) and "decay_exponent is undefined" in result.notes[0]


@given(shapes, st.sampled_from([0, 1, 1e4]))
def test_both_spectra_match_a_plain_svd(shape, offset):
    n, d, seed = shape
    x = normal(n, d, seed=seed) * np.geomspace(1, 1e-6, d) + offset
    result, centred = spectrum(x), np.linalg.svd(x - x.mean(axis=0), compute_uv=False)[: n - 1]
    assert result.singular_values == approx(centred, rel=1e-9, abs=1e-11 * (1 + offset / 100))
    assert result.rankme == approx(np.exp(entropy(np.linalg.svd(x, compute_uv=False))), rel=1e-9)


@given(shapes)
def test_eckart_young_no_matrix_of_a_rank_beats_the_truncated_svd(shape):
    n, d, seed = shape
    x = normal(n, d, seed=seed)
    x -= x.mean(axis=0)
    result, rank = spectrum(x), 1 + seed % min(n - 1, d)
    best = np.linalg.svd(x)[2][:rank].T
    other = np.linalg.qr(best + 0.1 * normal(d, rank, seed=seed + 1))[0]
    least, rival = (np.linalg.norm(x - x @ u @ u.T) / np.linalg.norm(x) for u in (best, other))
    assert result.low_rank_error(rank) == approx(least, abs=1e-12)
    assert result.low_rank_error(rank) <= rival + 1e-12


@given(shapes)
def test_courant_fischer_no_subspace_beats_the_top_eigenvectors(shape):
    n, d, seed = shape
    x = normal(n, d, seed=seed)
    values, covariance = spectrum(x).eigenvalues, np.atleast_2d(np.cov(x.T))
    k = 1 + seed % len(values)
    top, other = np.linalg.eigh(covariance)[1][:, -k:], np.linalg.qr(normal(d, k, seed=seed + 1))[0]
    assert np.linalg.eigvalsh(top.T @ covariance @ top)[0] == approx(values[k - 1], abs=1e-10)
    assert np.linalg.eigvalsh(other.T @ covariance @ other)[0] <= values[k - 1] + 1e-10


def test_the_corrected_ratio_is_the_ratio_of_the_u_statistics():
    x = normal(7, 4) + 3
    quadruples = [(x[a] - x[b], x[c] - x[e]) for a, b, c, e in itertools.permutations(range(7), 4)]
    expected = sum((u @ u) * (v @ v) for u, v in quadruples) / sum((u @ v) ** 2 for u, v in quadruples)
    assert spectrum(x).participation_ratio_corrected == approx(expected)


@pytest.mark.parametrize("x", [normal(3, 5), np.eye(8)])
def test_the_corrected_ratio_is_nan_with_a_reason_where_undefined(x):
    with pytest.warns(rs.DataWarning, match="undefined"):
        assert np.isnan(spectrum(x).participation_ratio_corrected)


def test_a_thousand_dimensions_read_as_166_until_corrected():
    result = spectrum(normal(200, 1000))
    assert (
        result.at_least and "ratio at least 166" in result.verdict and not spectrum(normal(200, 9)).at_least
    )
    assert 164 < result.participation_ratio < 168 and 950 < result.participation_ratio_corrected < 1050
    assert result.decay_exponent == approx(0.2, abs=0.03)


@pytest.mark.parametrize("shape", [(200, 1000), (300, 300), (2000, 100)])
def test_the_white_noise_baseline_is_what_white_noise_reads(shape):
    result = spectrum(normal(*shape))
    for name, expected in result.white_noise.items():
        assert getattr(result, name) == approx(expected, rel=0.04, abs=0.015)


@pytest.mark.parametrize(("n", "d", "low", "high"), [(5000, 200, 0.96, 1.03), (200, 1000, 0.77, 0.89)])
def test_known_decay_exponents(n, d, low, high):
    result = spectrum(normal(n, d) / np.sqrt(np.arange(1, d + 1)))
    assert low < result.decay_exponent < high and result.decay_window == (10, 50) and result.decay_fit > 0.98


def test_rounding_noise_gets_no_decay_exponent():
    assert np.isnan(spectrum((normal(300, 4) @ normal(4, 80)).astype(np.float32)).decay_exponent)


def test_the_cka_chance_level_is_the_mean_over_all_pairings():
    x, y = normal(6, 3), normal(6, 9, seed=1)
    k, m = ((v - v.mean(axis=0)) @ (v - v.mean(axis=0)).T for v in (x, y))
    mean = np.mean([np.vdot(k, m[np.ix_(p, p)]) for p in itertools.permutations(range(6))])
    expected = mean / np.linalg.norm(k) / np.linalg.norm(m)
    assert np.sqrt(spectrum(x).cka_chance * spectrum(y).cka_chance) == approx(expected)


@pytest.mark.parametrize(("spreads", "found"), [((4, 3, 2), {3}), ((30, 3, 2), {1, 2})])
def test_parallel_analysis_finds_planted_components_unless_one_masks_them(spreads, found):
    x = normal(300, 50) + normal(300, 3, seed=1) * spreads @ np.linalg.qr(normal(50, 3, seed=2))[0].T
    assert spectrum(np.column_stack([x, np.ones(300)]), 99).components_above_chance in found


def test_parallel_analysis_holds_its_level_on_noise_of_unequal_variances():
    counts = [
        spectrum(normal(60, 12, seed=seed) * np.arange(1, 13), 19, rng=seed).components_above_chance
        for seed in range(300)
    ]
    assert at_least(300, 0.05) <= np.count_nonzero(counts) <= at_most(300, 0.05)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_units_change_no_dimension(scale):
    x = normal(40, 6) + 1
    plain, scaled = spectrum(x), spectrum(x * scale)
    assert scaled.singular_values / scale == approx(plain.singular_values)
    for name in ("participation_ratio", "participation_ratio_corrected", "rankme"):
        assert getattr(scaled, name) == approx(getattr(plain, name))


def test_tall_float32_features_are_right_and_never_copied_whole():
    x = np.random.default_rng(0).standard_normal((100_000, 64), np.float32) + np.float32(100)
    spectrum(x[:2000])  # large enough to compile the kernels, whose memory is not the features'
    tracemalloc.start()
    result = spectrum(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes
    assert result.eigenvalues == approx(np.linalg.eigvalsh(np.cov(x.T))[::-1], rel=1e-10)


def test_class_means_are_centred_without_weights():
    labels = np.repeat(np.arange(4), [100, 10, 10, 1])
    result = class_mean_spectrum(np.eye(4)[labels], labels)
    assert result.eigenvalues == approx([0.25] * 3) and result.ceiling == 3


def test_a_jacobian_is_not_centred():
    assert jacobian_spectrum(np.diag([3, 2, 1])).eigenvalues == approx([9, 4, 1])
    assert jacobian_spectrum(np.ones((1, 4))).singular_values == approx([2])
    with pytest.raises(rs.InputError, match="all zeros"):
        jacobian_spectrum(np.zeros((2, 2)))


def test_several_layers_give_a_dict_without_the_constant_one():
    with pytest.warns(rs.DataWarning, match="'flat' is constant.*left out"):
        results = spectrum({"a": normal(90, 4), "flat": np.ones((90, 2)), "b": normal(90, 6)})
    assert {name: result.d for name, result in results.items()} == {"a": 4, "b": 6}


def test_a_result_is_frozen_strict_json_and_leaves_the_input_alone():
    x = np.asfortranarray(normal(30, 4))
    result = spectrum(x)
    assert np.array_equal(x, normal(30, 4)) and not result.eigenvalues.flags.writeable
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["decay_exponent"] is None
    with pytest.raises(AttributeError):
        result.rankme = 1


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((9, 3)), {}, "constant"),
        ([[1, 2], [3, np.nan]], {}, "row 1, column 1"),
        (normal(1, 3), {}, "at least 2 rows"),
        (rs.Kernel(np.eye(5)), {"permutations": 19}, "precomputed"),
        (normal(9, 3), {"permutations": 5}, "at least 19"),
        (normal(9, 3), {"window": (4, 5)}, "at least 6"),
    ],
)
def test_bad_input_is_refused(x, options, message):
    with pytest.raises(rs.InputError, match=message):
        spectrum(x, **options)


def test_a_dead_layer_is_not_blamed_on_its_rows():
    x = np.zeros((300, 20))
    x[11] = normal(1, 20)
    assert "one row holds all the variance" in spectrum(x).verdict and "more rows" not in repr(spectrum(x))


@pytest.mark.parametrize("form", [np.asarray, lambda x: rs.Kernel(x @ x.T)])
def test_rows_that_shrink_to_a_point_are_called_so(form):
    x = 3 + 0.003 * normal(200, 16)
    radius = np.linalg.norm(x - x.mean(axis=0)) / np.linalg.norm(x)
    assert spectrum(form(x)).relative_radius == approx(radius, rel=1e-3)
    assert "nearly a single point" in rs.geometry.profile(form(x)).verdict
    assert "single point" not in spectrum(form(x - 3)).verdict
