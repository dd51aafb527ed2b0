"""The chance of any false centre. benchmarks/map_levels.py measures the same nulls on a larger grid."""

from itertools import permutations, product

import brains
import numpy as np
import pytest
from bounds import assert_level, at_most, pooled

import repscope as rs

SIDE = 3


def is_false(null, correction, seed):
    return brains.is_false(brains.outcome(null, seed, SIDE, permutations=19, correction=correction))


@pytest.mark.slow
def test_the_family_wise_error_holds_on_every_null():
    assert_level(pooled(product(brains.NULLS, ("max", "tfce")), is_false))


@pytest.mark.slow
def test_a_fixed_order_of_trials_fools_the_test_over_items_alone():
    results = [
        brains.outcome(brains.fixed_order, seed, 4, permutations=19, shuffle="free") for seed in range(100)
    ]
    assert sum((result.pvalue_items <= 0.05).any() for result in results) > at_most(100, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("correction", ["max", "tfce"])
def test_over_all_orders_of_five_items_at_most_alpha_pass(correction):
    generator = np.random.default_rng(0)
    model, brain = list(generator.normal(size=(2, 5, 2))), generator.normal(size=(5, 27))
    results = [
        rs.searchlight({"m": model}, brain[list(order)], brains.cube(3), correction=correction)
        for order in permutations(range(5))
    ]
    assert 0 < sum(result.significant.any() for result in results) <= 0.05 * 120
