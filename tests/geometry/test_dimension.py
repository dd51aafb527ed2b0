import numpy as np
import pytest
from pytest import approx
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import repscope as rs
from repscope.geometry import intrinsic_dimension

pytestmark = pytest.mark.usefixtures("one_blas_thread")
both_methods = pytest.mark.parametrize("method", ["twonn", "mle"])


def gaussian(d, n=2000):
    return np.random.default_rng(0).normal(size=(n, d))


def sphere(d, n=2000):
    points = gaussian(d + 1, n)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("points", "twonn", "mle"),
    [
        (sphere(2), (1.85, 2.15), (1.95, 2.05)),
        (sphere(5), (4.55, 5.3), (4.75, 5.05)),
        (gaussian(50), (30, 36), (26, 29)),
    ],
)
def test_known_dimensions(points, twonn, mle):
    assert twonn[0] < intrinsic_dimension(points).dimension < twonn[1]
    assert mle[0] < intrinsic_dimension(points, "mle").dimension < mle[1]


def test_dropping_the_largest_ratios_instead_of_censoring_them_would_read_high():
    r = KDTree(sphere(2)).query(sphere(2), 3)[0]
    t = np.sort(np.log(r[:, 2] / r[:, 1]))[:1800]
    assert 1799 / t.sum() == approx(2.7, abs=0.2) and intrinsic_dimension(sphere(2)).dimension < 2.15


def test_both_estimators_match_their_definitions():
    points = gaussian(4, 101)
    r = np.sort(cdist(points, points))[:, 1:]
    t = np.sort(np.log(r[:, 1] / r[:, 0]))
    assert intrinsic_dimension(points).dimension == approx(89 / (t[:90].sum() + 11 * t[89]))
    assert intrinsic_dimension(points, "mle").dimension == approx(1 / np.log(r[:, 19:20] / r[:, :19]).mean())


@both_methods
def test_duplicate_rows_change_nothing_and_are_counted(method):
    points = np.column_stack([sphere(2, 500), np.zeros(500)])
    repeated = np.vstack([points, points[:200] * [1, 1, 1, -1], points[:100]])
    with pytest.warns(rs.DataWarning, match="duplicate rows: 300"):
        result = intrinsic_dimension(repeated, method)
    assert (result.n, result.duplicates) == (500, 300)
    assert result.dimension == approx(intrinsic_dimension(points, method).dimension)


@both_methods
@pytest.mark.parametrize(("count", "gap"), [(100, 2e-5), (2000, 2e-5), (100, 1e-4)])
def test_near_duplicates_do_not_pull_the_estimate_down(method, count, gap):
    points = sphere(2)
    result = intrinsic_dimension(
        np.vstack([points, points[:count] + gap * np.sign(gaussian(3, count))]), method
    )
    assert result.dimension == approx(2, abs=0.15) and not result.at_least


def test_coarse_values_have_a_dimension_only_at_larger_scales():
    coarse = np.round(6 * gaussian(3))
    assert np.isnan(intrinsic_dimension(coarse).dimension)
    assert intrinsic_dimension(coarse, "gride", k=8).dimension == approx(3, abs=0.3)


def flat(dtype, n=200):
    return (gaussian(4, n) @ np.random.default_rng(1).normal(size=(4, 32))).astype(dtype)


def rounded_differently(points, seed):
    """Each value as it is, or one step of its type up or down."""
    steps = np.random.default_rng(seed).integers(-1, 2, points.shape)
    return np.nextafter(points, points + steps.astype(points.dtype))


FORMS = {
    "features": lambda x: x,
    "widened": lambda x: x.astype(np.float64),
    "rdm": lambda x: rs.RDM(cdist(x, x)),
    "kernel": lambda x: rs.Kernel(x @ x.T),
}


@both_methods
@pytest.mark.parametrize(("repeated", "copies"), [(1, 1), (50, 1), (200, 1), (10, 30)])
@pytest.mark.parametrize(
    ("dtype", "form"),
    [(np.float16, "features"), (np.float64, "features"), *((np.float32, form) for form in FORMS)],
)
def test_rows_that_repeat_but_for_rounding_are_duplicates(dtype, form, repeated, copies, method):
    points = flat(dtype)
    twins = [rounded_differently(points[:repeated], seed) for seed in range(copies)]
    result = intrinsic_dimension(FORMS[form](np.vstack([points, *twins])), method)
    assert (result.n, result.duplicates) == (200, repeated * copies)
    assert result.dimension == approx(intrinsic_dimension(points, method).dimension, rel=1e-3)


def test_large_constant_columns_do_not_hide_such_duplicates():
    points = flat(np.float16) / 100
    repeated = np.vstack([points, rounded_differently(points[:20], 0)])
    assert intrinsic_dimension(np.column_stack([repeated, np.full((220, 9), 100, np.float16)])).n == 200


@pytest.mark.parametrize(
    "points",
    [
        (gaussian(3) + 100).astype(np.float16),
        (gaussian(1, 300) @ gaussian(16, 1)).astype(np.float16),
        gaussian(1, 10_000).astype(np.float32),
        np.vstack([gaussian(3), gaussian(3) + 1e7]),
    ],
    ids=["coarse", "coarse line", "dense line", "distant clusters"],
)
def test_rows_that_are_merely_dense_are_all_kept(points):
    assert intrinsic_dimension(points).n == len(np.unique(points, axis=0))


def test_a_curved_surface_reads_under_its_gaussian_baseline_and_a_gaussian_does_not():
    assert intrinsic_dimension(sphere(2), "mle").gaussian_baseline == approx(3, abs=0.15)
    flat = intrinsic_dimension(gaussian(50), "mle")
    assert flat.at_least and "dimension at least" in flat.verdict
    assert flat.dimension == approx(flat.gaussian_baseline, rel=0.04)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_lattice_has_no_twonn_dimension(dtype):
    with pytest.warns(rs.DataWarning, match="lattice"):
        assert np.isnan(
            intrinsic_dimension((np.indices((20, 20)).reshape(2, -1).T / 7).astype(dtype)).dimension
        )


def test_many_rows_are_sampled_with_a_note():
    with pytest.warns(rs.DataWarning, match="1,000 random rows of the 2,000"):
        result = intrinsic_dimension(sphere(2), "mle", max_rows=1000)
    assert result.n == 1000 and result.dimension == approx(2, abs=0.1)


@both_methods
def test_too_few_distinct_rows_are_refused(method):
    with pytest.raises(rs.InputError, match="2 distinct rows"):
        intrinsic_dimension(np.tile(np.eye(2), (30, 1)), method)
