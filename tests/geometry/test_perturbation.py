import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.linalg import subspace_angles

import repscope as rs
from repscope.geometry import covariance_perturbation, perturbation, stable_subspaces

SWAP = np.array([[0.0, 1], [1, 0]])


def test_the_2_by_2_case_with_a_gap():
    a = np.diag([3.0, 1])
    result = perturbation(a, a + 0.1 * SWAP)
    assert result.after == approx([2 + 1.01**0.5, 2 - 1.01**0.5]) and result.shifts == approx(
        result.after - [3, 1]
    )
    assert np.arcsin(result.sin_theta) == approx(0.0498343, abs=1e-7)
    assert (result.weyl_bound, result.gap, result.davis_kahan_bound) == approx((0.1, 2, 0.1))
    assert not result.vacuous and not result.notes


def test_the_2_by_2_case_without_a_gap():
    with pytest.warns(rs.DataWarning, match="no gap"):
        result = perturbation(np.eye(2), np.eye(2) + 0.1 * SWAP)
    assert result.after == approx([1.1, 0.9]) and np.isnan(result.sin_theta)
    assert (
        result.vacuous and result.davis_kahan_bound == 1 and result.gap == 0 and "vacuous" in result.verdict
    )


def test_a_tiny_angle_is_not_lost():
    assert perturbation(np.diag([3.0, 1]), np.diag([3.0, 1]) + 2e-9 * SWAP).sin_theta == approx(
        1e-9, rel=1e-6, abs=0
    )


def test_the_bound_needs_its_constant_2():
    """Closing the gap while turning the axes beats e/gap by far."""
    a = np.diag([1.0, 0])
    result = perturbation(a, a + np.array([[-0.48, 0.12], [0.12, 0.48]]))
    assert 1.25 * result.weyl_bound / result.gap < result.sin_theta <= result.davis_kahan_bound < 1
    crossed = perturbation(a, a + np.array([[-0.55, 0.01], [0.01, 0.55]]))
    assert crossed.vacuous and crossed.sin_theta > 1.75 * crossed.weyl_bound / crossed.gap


def test_non_symmetric_input_is_compared_by_singular_values():
    with pytest.warns(rs.DataWarning, match="singular values"):
        result = perturbation([[0, 1], [0, 0]], [[0, 1], [1e-4, 0]])
    assert not result.symmetric and result.shifts == approx([0, 1e-4]) and result.weyl_bound == approx(1e-4)


@settings(max_examples=300)
@given(st.integers(2, 8), st.integers(0, 3), st.floats(-4, 0.5), st.integers(0, 2**32))
def test_weyl_and_davis_kahan_hold(d, extra, power, seed):
    generator, rank = np.random.default_rng(seed), 1 + seed % (d - 1)
    a, change = generator.normal(size=(2, d + max(0, extra - 1), d))
    if extra == 0:
        a, change = a + a.T, change + change.T
    b = a + 10**power * change
    result = perturbation(a, b, rank)
    assert result.symmetric == (extra == 0) and result.weyl_bound == approx(np.linalg.norm(b - a, 2))
    assert np.abs(result.shifts).max() <= result.weyl_bound + 1e-12
    assert result.sin_theta <= result.davis_kahan_bound + 1e-12
    assert result.vacuous == (result.weyl_bound >= result.gap / 2)
    if extra == 0:
        angle = subspace_angles(*(np.linalg.eigh(m)[1][:, -rank:] for m in (a, b)))[0]
        assert result.sin_theta == approx(np.sin(angle), abs=1e-7)


def test_checkpoints_are_compared_by_their_covariances():
    x = np.random.default_rng(0).normal(size=(200, 4)) * [4, 2, 1, 1]
    result = covariance_perturbation(x, 1.1 * x[::-1] + 5, rank=2)
    assert result.shifts == approx(0.21 * np.linalg.eigvalsh(np.cov(x.T))[::-1]) and result.sin_theta < 1e-12
    with pytest.raises(rs.InputError, match="Rescale"):
        covariance_perturbation(x * 1e200, x)


@pytest.mark.parametrize(
    ("b", "rank", "message"),
    [
        (np.eye(3), 1, "must be equal"),
        (np.eye(2), 2, "at most 1"),
        (np.eye(2) * np.nan, 1, "NaN"),
        ([1, 2], 1, "matrix"),
    ],
)
def test_bad_input_is_refused(b, rank, message):
    with pytest.raises(rs.InputError, match=message):
        perturbation(np.eye(2), b, rank)


def test_only_subspaces_that_end_at_a_gap_are_stable():
    result = stable_subspaces(
        np.random.default_rng(0).normal(size=(2000, 10)) * np.sqrt([10, 5, 5] + [1] * 7)
    )
    assert list(result.ranks) == list(range(1, 10))
    assert (
        0.06 < result.sin_theta[0] < 0.11 and result.sin_theta[1] > 0.3 and 0.04 < result.sin_theta[2] < 0.07
    )
    assert result.stable == (1, 3) and result.blocks == ((1, 1), (2, 3))


def test_wide_noise_has_no_stable_subspace_and_a_planted_axis_is_one():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(40, 300))
    assert stable_subspaces(x, resamples=40).stable == ()
    assert stable_subspaces(
        x + 3 * np.outer(*map(generator.standard_normal, x.shape)), resamples=40
    ).stable == (1,)


def test_repeated_rows_are_resampled_as_one():
    x = np.random.default_rng(0).normal(size=(30, 8)).repeat(100, axis=0)
    rows, groups = (stable_subspaces(x, resamples=40, groups=g) for g in (np.arange(3000), None))
    assert rows.stable and not groups.stable
    with pytest.raises(rs.InputError, match="10 groups"):
        stable_subspaces(x, groups=np.arange(3000) // 300)


def test_no_rank_beyond_that_of_the_data_is_reported():
    x = np.random.default_rng(0).normal(size=(200, 2)) @ np.eye(2, 6)
    assert list(stable_subspaces(x, resamples=20).ranks) == [1, 2]
