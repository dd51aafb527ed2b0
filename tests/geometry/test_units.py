"""A column in a tiny unit, or a large constant one, changes nothing that does not depend on it."""

import numpy as np
import pytest
from pytest import approx

from repscope import geometry, theory

pytestmark = pytest.mark.usefixtures("one_blas_thread")

LABELS = np.arange(120) % 3
X = np.random.default_rng(0).normal(size=(120, 16)) + np.eye(3, 16)[LABELS]
TINY = np.array([1e-170, 1, 1])


@pytest.mark.parametrize("unit", [1e-170, 1e-160, 1e200])
def test_parallel_analysis_sees_a_column_in_any_unit(unit):
    x = np.column_stack([X[:, 0] + 0.1 * X[:, 1], X[:, 0], X[:, 5]]) * [unit, 1, 1]
    assert geometry.spectrum(x, 99).components_above_chance == 1


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("group", ["permutation", "monotone", "linear", "affine", "blocks"])
def test_recovery_sees_a_column_in_any_unit(group, side):
    sides = [X[:, :3] + 0.1 * X[:, 3:6], X[:, :3]]
    expected = geometry.recovery(*sides, group, permutations=19)
    sides[side] = sides[side] * TINY
    found = geometry.recovery(*sides, group, permutations=19)
    assert found.scores == approx(expected.scores) and found.scores.min() > 0.95
    assert (found.chance, found.rotation_baseline) == approx((expected.chance, expected.rotation_baseline))


def test_a_rotation_refuses_units_that_cannot_be_squared_together():
    with pytest.raises(ValueError, match="varies by only"):
        geometry.recovery(X[:, :3], X[:, :3] * TINY, "orthogonal")


@pytest.mark.parametrize(("constant", "unit"), [(1e300, 1), (1, 1e-170), (1e40, 1)])
@pytest.mark.parametrize(
    "measure",
    [
        lambda x: geometry.spectrum(x).participation_ratio_corrected,
        lambda x: geometry.spectrum(x).decay_exponent,
        lambda x: geometry.class_mean_spectrum(x, LABELS).participation_ratio,
        lambda x: geometry.intrinsic_dimension(x).dimension,
        lambda x: geometry.stable_subspaces(x, max_rank=3, resamples=20).sin_theta,
        lambda x: geometry.probe_curve(x, LABELS).errors,
        lambda x: geometry.collapse(x, LABELS, permutations=19, held_out=np.arange(120) < 60).chance["cdnv"],
        lambda x: geometry.recovery(x, X[:, :2], "affine", permutations=0).score,
    ],
)
def test_a_constant_column_that_dwarfs_the_rest_is_passed_over(measure, constant, unit):
    assert measure(np.column_stack([X * unit, np.full(120, constant)])) == approx(measure(X))


def test_what_depends_on_the_origin_still_sees_that_column():
    x, weights = np.column_stack([X, np.full(120, 2.0**900)]), np.eye(3, 16)
    assert geometry.spectrum(x).rankme == 1
    expected = geometry.collapse(X, LABELS, weights, [2, 0, 0], permutations=0)
    found = geometry.collapse(x, LABELS, np.column_stack([weights, [2.0**-899, 0, 0]]), permutations=0)
    assert (found.nc3, found.nc4) == approx((expected.nc3, expected.nc4))


def test_tiny_weights_have_a_direction():
    plain, tiny = (geometry.collapse(X, LABELS, np.eye(3, 16) * unit, permutations=0) for unit in (1, 1e-170))
    assert tiny.nc3 == approx(plain.nc3)


@pytest.mark.parametrize("constant", [0.1, 1e300])
def test_a_covariance_has_no_share_of_a_constant_column(constant):
    before, after = (np.column_stack([x * 1e-20, np.full(60, constant)]) for x in (X[:60], X[60:]))
    expected = geometry.covariance_perturbation(X[:60], X[60:])
    assert geometry.covariance_perturbation(before, after).sin_theta == approx(expected.sin_theta)


def test_large_constants_in_half_precision_are_no_floor_of_noise():
    x = (X / np.arange(1, 17) / 100).astype(np.float16)
    padded = np.column_stack([x, np.full((120, 15), 100, np.float16), np.ones(120, np.float16)])
    assert geometry.spectrum(padded).decay_exponent == approx(geometry.spectrum(x).decay_exponent)


@pytest.mark.parametrize("units", [TINY, 1e-170, 1e170])
def test_temporal_factors_in_any_units(units):
    x, targets, _ = theory.intervened_sequence(400, (1, 1, 1), 3)
    plain, scaled = (theory.temporal_factors(x * unit, targets, permutations=0) for unit in (1, units))
    assert scaled.ratios == approx(plain.ratios)
    assert np.abs(scaled.transform(x * units)) == approx(np.abs(plain.transform(x)), abs=1e-6)


def test_the_span_and_best_scale_of_contrastive_features_in_any_units():
    graph = theory.augmentation_graph(np.random.default_rng(0).dirichlet(np.ones(8), 6))
    assert graph.shortfall(graph.features(3) * TINY).sin_theta == approx(0, abs=1e-9)
    assert graph.shortfall(graph.features(3) * 1e-170).rescaled_excess == approx(0, abs=1e-9)
