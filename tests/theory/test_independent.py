"""Which factors ICA identifies, on mixtures whose factors are known."""

import numpy as np
import pytest
from bounds import assert_level, at_least, at_most, pooled
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.stats import norm

import repscope as rs
from repscope.theory import _independent, independent_factors

SOURCES = {
    "gaussian": lambda generator, n: generator.normal(size=n),
    "laplace": lambda generator, n: generator.laplace(size=n),
    "uniform": lambda generator, n: generator.uniform(size=n),
    "skewed": lambda generator, n: generator.exponential(size=n),
    "binary": lambda generator, n: generator.integers(2, size=n),
    "sparse": lambda generator, n: generator.normal(size=n) * (generator.random(n) < 0.1),
    "series": lambda generator, n: lfilter([1], [1, -0.95], generator.normal(size=n)),
}


def mixture(kinds, n, seed, columns=None):
    generator = np.random.default_rng(seed)
    truth = np.column_stack([SOURCES[kind](generator, n) for kind in kinds])
    return truth @ generator.normal(size=(len(kinds), columns or len(kinds))), truth


def matches(result, x, truth):
    """The true factors that the identified ones are, in order; -1 for one that is none."""
    count = truth.shape[1]
    table = np.abs(np.corrcoef(result.transform(x).T, truth.T)[:count, count:])[list(result.identified)]
    return sorted(np.where(table.max(axis=1) > 0.95, table.argmax(axis=1), -1).tolist())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kinds", "known"),
    [
        (("laplace", "uniform", "skewed"), [0, 1, 2]),
        (("binary", "binary", "sparse", "sparse"), [0, 1, 2, 3]),
        (("laplace", "uniform", "gaussian"), [0, 1, 2]),  # one Gaussian is what the others leave
        (("laplace", "uniform", "gaussian", "gaussian"), [0, 1]),
    ],
)
def test_the_factors_that_theory_says_are_identified_are(kinds, known):
    data = [mixture(kinds, 3000, seed) for seed in range(20)]
    right = sum(matches(independent_factors(x), x, truth) == known for x, truth in data)
    assert right >= at_least(20, 0.95)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "count", "n"), [("gaussian", 2, 100), ("gaussian", 4, 60), ("series", 2, 1500)]
)
def test_gaussian_data_has_no_identified_factor(kind, count, n):
    found = [any(independent_factors(mixture([kind] * count, n, seed)[0]).identified) for seed in range(60)]
    assert sum(found) <= at_most(60, 0.05)


@pytest.mark.slow
def test_the_test_of_an_axis_holds_its_level_after_a_search_of_the_training_half():
    turns = np.exp(1j * np.linspace(0, np.pi, 16, endpoint=False))

    def trial(n, variance, seed):
        x, stretches = np.random.default_rng(seed).normal(size=(n, 2)) @ [1, 1j], np.arange(n) * 40 // n
        shapes = np.log(np.cosh(np.outer(x[stretches % 2 == 0], turns).real)).mean(axis=0)
        best = x * turns[shapes.argmin()]
        return _independent._axis_pvalues(np.c_[best.real * variance**0.5, best.imag], stretches)[0] <= 0.05

    assert_level(pooled([(80, 1), (400, 1), (400, 1.1)], trial))


def test_the_shape_of_a_gaussian_does_not_follow_its_variance():
    y = norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    assert abs(_independent._shape(1.01 * y).mean() - _independent._shape(0.99 * y).mean()) < 1e-5


def test_factors_that_depend_on_each_other_are_not_identified():
    _, truth = mixture(("laplace", "laplace", "uniform"), 4000, 0)
    truth[:, :2] *= np.random.default_rng(1).choice([0.2, 1], size=(4000, 1))
    with pytest.warns(rs.DataWarning, match="2 of the 3 factors depend"):
        result = independent_factors(truth)
    assert matches(result, truth, truth) == [2] and (result.pvalues <= 0.05).all()


@pytest.mark.slow
def test_repeats_of_gaussian_items_are_no_evidence():
    rows = np.random.default_rng(0).permutation(1000) % 40
    results = [independent_factors(mixture(["gaussian"] * 2, 40, seed, 4)[0][rows]) for seed in range(20)]
    assert sum(result.pvalues.min() <= 0.05 for result in results) <= at_most(20, 0.05)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_units_offsets_and_spare_columns_do_not_matter(dtype):
    x, truth = mixture(("laplace", "uniform", "binary"), 3000, 0, columns=5)
    x = np.c_[(x + 100) * [1e-20, 1, 1, 1e20, 1], np.full(3000, 7)].astype(dtype)
    result = independent_factors(x)
    assert matches(result, x, truth) == [0, 1, 2]
    assert_allclose(np.cov(result.transform(x).T, ddof=0), np.eye(3), atol=1e-6)


def test_the_leading_components_of_noisy_data_are_unmixed():
    x, truth = mixture(("laplace", "uniform"), 1500, 0, columns=200)
    x += 0.1 * np.random.default_rng(1).normal(size=x.shape)
    with pytest.raises(rs.InputError, match="factors=150"):
        independent_factors(x)
    result = independent_factors(x, 2)
    assert matches(result, x, truth) == [0, 1]
    with pytest.raises(rs.InputError, match="200 columns"):
        result.transform(truth)
    with pytest.raises(rs.InputError, match="at least 40"):
        independent_factors(x[:39], 2)
