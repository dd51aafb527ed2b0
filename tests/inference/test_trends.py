import itertools
import math

import numpy as np
import pytest
from bounds import at_least, at_most
from scipy.stats import spearmanr

from repscope._chance.trends import rank_trend


def test_one_family_gives_spearmans_correlation_and_its_exact_pvalue():
    numbers, scores = [1, 2, 2, 5, 9, 30], [0.1, 0.3, 0.2, 0.2, 0.9, 0.4]
    trend, rho = rank_trend(numbers, scores, "aaaaaa"), spearmanr(numbers, scores).statistic
    null = np.array([spearmanr(numbers, order).statistic for order in itertools.permutations(scores)])
    assert trend.rho == pytest.approx(rho)
    assert trend.rho_within == pytest.approx(rho)
    assert trend.pvalue == pytest.approx(np.mean(np.abs(null) >= abs(rho) - 1e-12))


def test_a_perfect_trend_has_two_of_all_the_orders_within_families():
    trend = rank_trend([1, 2, 3, 4, 5, 6, 7], [7, 8, 9, 1, 2, 3, 4], "aaabbbb")
    assert trend.pvalue == trend.least_pvalue == pytest.approx(2 / (6 * 24))
    assert trend.rho_within == pytest.approx(1)
    assert trend.rho < 0  # the offset between the families points the other way


def test_random_orders_agree_with_the_exact_test():
    scores = [3, 1, 2, 6, 8, 4, 7, 5]  # 8! orders are more than are drawn
    ranks = np.arange(8) - 3.5
    null = np.abs(np.array(list(itertools.permutations(ranks))) @ ranks)
    exact = np.mean(null >= abs(ranks @ scores))
    count = round(10_000 * rank_trend(range(8), scores, [None] * 8).pvalue) - 1
    assert at_least(9_999, exact) <= count <= at_most(9_999, exact)


@pytest.mark.parametrize(("scores", "families"), [([1, 2, 3, 4], "abcd"), ([0, 0, 0, 0], "aaaa")])
def test_nothing_to_permute_or_nothing_that_varies_is_no_trend(scores, families):
    trend = rank_trend([1, 2, 3, 4], scores, families)
    assert trend.pvalue == 1
    assert math.isnan(trend.rho_within)


def simulate(trials, slope, families):
    """Two families of four, one larger than the other, each with an offset of its own."""
    rng, sizes = np.random.default_rng(0), np.arange(8)
    studies = (
        slope * sizes + np.repeat(2 * rng.normal(size=(trials, 2)), 4, axis=1) + rng.normal(size=(trials, 8))
    )
    return sum(
        rank_trend(sizes, scores, families, trial).pvalue <= 0.05 for trial, scores in enumerate(studies)
    )


def test_false_positives_stay_at_alpha_when_families_differ():
    assert simulate(2_000, 0, "aaaabbbb") <= at_most(2_000, 0.05)


def test_ignoring_families_would_not_hold_the_level():
    assert simulate(200, 0, "aaaaaaaa") > at_most(200, 0.05)


def test_a_real_trend_is_found():
    assert simulate(100, 2, "aaaabbbb") >= at_least(100, 0.9)
