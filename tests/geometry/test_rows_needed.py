"""The rows needed for a subspace, tried on fresh samples of that size."""

import math

import numpy as np
import pytest
from bounds import at_least, at_most
from pytest import approx
from scipy.linalg import subspace_angles
from scipy.spatial.distance import pdist

import repscope as rs
from repscope.geometry import rows_needed

DRAWS = {
    "normal": lambda generator, shape: generator.normal(size=shape),
    "heavy": lambda generator, shape: generator.standard_t(5, size=shape),
    "sparse": lambda generator, shape: generator.normal(size=shape) * (generator.random(shape) < 0.1),
}


def sample(generator, n, variances, kind="normal"):
    return DRAWS[kind](generator, (n, len(variances))) * np.sqrt(variances)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "variances", "rank", "n", "sine"),
    [
        ("normal", [4, 1], 1, 200, 0.1),
        ("normal", [9, 1, 1], 1, 3000, 0.5),  # far fewer rows would do
        ("heavy", [9, 6, 1, 1, 1, 1], 2, 500, 0.3),
        ("sparse", [9, 1, 1], 1, 1000, 0.3),
        ("normal", [100] + [1] * 39, 1, 35, 0.3),
    ],
)
def test_the_rows_are_enough_95_times_in_100_and_not_vastly_more(kind, variances, rank, n, sine):
    generator, turns = np.random.default_rng(0), []
    for _ in range(60):
        rows = rows_needed(sample(generator, n, variances, kind), rank, sine, resamples=40).rows
        if rows < math.inf:
            fresh = sample(generator, min(rows, 50_000), variances, kind)  # fewer are no easier
            axes = np.linalg.eigh(np.cov(fresh.T))[1][:, -rank:]
            turns.append(np.sin(subspace_angles(axes, np.eye(len(axes))[:, :rank]).max()))
    assert len(turns) >= at_least(60, 0.95)
    assert np.sum(np.greater(turns, sine)) <= at_most(len(turns), 0.05)
    assert max(turns) > sine / 30


@pytest.mark.slow
@pytest.mark.parametrize(("variances", "rank"), [([1, 1], 1), ([50, 1, 1, 0.1], 2)])
def test_equal_eigenvalues_show_no_gap(variances, rank):
    generator = np.random.default_rng(1)
    results = [rows_needed(sample(generator, 200, variances), rank, resamples=60) for _ in range(150)]
    without = [result for result in results if result.rows == math.inf]
    assert len(results) - len(without) <= at_most(150, 0.05)
    assert "no gap" in without[0].verdict and without[0].to_dict()["rows"] is None


def test_the_error_is_that_of_real_samples_and_the_gap_is_bounded_below():
    generator, variances = np.random.default_rng(2), np.array([0.6, 0.2, 0.1, 0.1])
    covariances = (np.cov(sample(generator, 2000, variances).T) for _ in range(300))
    errors = [np.linalg.norm(covariance - np.diag(variances), 2) for covariance in covariances]
    result = rows_needed(sample(generator, 2000, variances))
    assert result.error == approx(np.quantile(errors, 0.95), rel=0.2)
    assert 0.3 < result.least_gap < 0.4 and result.gap == approx(0.4, abs=0.04)


def test_a_small_gap_shows_under_a_large_eigenvalue_and_none_beyond_the_rank():
    x = sample(np.random.default_rng(3), 500, [1000, 4, 1, 0, 0])
    assert [rows_needed(x, rank).rows < math.inf for rank in (1, 2, 3, 4)] == [True, True, True, False]


def test_units_origin_and_form_change_nothing_and_repeats_add_nothing():
    x = sample(np.random.default_rng(4), 150, [9, 1, 1, 1])
    rows = rows_needed(x).rows
    layers = rows_needed({"moved": 1e80 * (x + 1000), "distances": rs.RDM(pdist(x))})
    assert [result.rows for result in layers.values()] == approx([rows, rows], abs=1)
    assert rows_needed(np.repeat(x, 4, axis=0)).rows == approx(4 * rows, rel=0.3)
    assert rows_needed(x, sine=0.01).rows == approx(rows * (101 / 11) ** 2, rel=0.1)


@pytest.mark.parametrize(
    ("n", "options", "words"),
    [(50, {"rank": 3}, "rank must be less"), (50, {"sine": 1}, "between 0 and 1"), (10, {}, "at least 20")],
)
def test_bad_input_is_refused(n, options, words):
    with pytest.raises(rs.InputError, match=words):
        rows_needed(sample(np.random.default_rng(5), n, [3, 2, 1]), **options)
