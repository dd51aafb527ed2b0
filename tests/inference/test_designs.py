import itertools
from collections import Counter

import numpy as np
import pytest
from bounds import at_least, at_most

import repscope as rs
from repscope._chance.chance import Chance, make_design
from repscope._chance.orders import Exchanges
from repscope._chance.streams import Streams

GROUPS = np.array([7, 2, 7, 5, 2, 9, 4])  # sizes 2, 2, 1, 1, 1, and not contiguous
STREAMS = Streams.of(0)


def allowed(shuffle):
    """By brute force: each group lands on one group (itself, for within), in order for between."""

    def keeps(order):
        for group in set(GROUPS):
            rows = np.array(order)[group == GROUPS]
            target = np.flatnonzero((group if shuffle == "within" else GROUPS[rows[0]]) == GROUPS)
            if list(rows if shuffle == "between" else sorted(rows)) != list(target):
                return False
        return True

    return {order for order in itertools.permutations(range(len(GROUPS))) if keeps(order)}


def all_orders(design, size=1000):
    return np.concatenate(list(design.orders.batches(size)))


@pytest.mark.parametrize("shuffle", ["within", "between", "both"])
def test_a_small_design_lists_each_permutation_once_and_draws_them_uniformly(shuffle):
    expected = allowed(shuffle)
    design = make_design(7, 200, 0.25, STREAMS, GROUPS, shuffle)
    orders = all_orders(design)
    assert design.exact
    assert list(orders[0]) == list(range(7))
    assert sorted(map(tuple, orders)) == sorted(expected)

    trials = 100 * len(expected)
    counts = Counter(map(tuple, design.orders.exchanges.draw(np.random.default_rng(0), trials)))
    assert set(counts) == expected
    assert at_least(trials, 1 / len(expected)) <= min(counts.values())
    assert max(counts.values()) <= at_most(trials, 1 / len(expected))


@pytest.mark.parametrize("shuffle", [None, "within", "between", "both"])
def test_draws_do_not_depend_on_the_batch_size(shuffle):
    design = make_design(60, 30, 0.05, STREAMS, shuffle and np.arange(60) % 12, shuffle)
    assert len(all_orders(design)) == 31
    for size in (1, 7):
        np.testing.assert_array_equal(all_orders(design, size), all_orders(design))


def test_enumeration_starts_exactly_where_the_permutations_suffice():
    assert [make_design(5, k, 0.05, STREAMS).exact for k in (118, 119, 500)] == [False, True, True]
    assert make_design(5, 500, 0.05, STREAMS).draws == 119
    assert Exchanges(10**6).log_count() > 1e7


def test_shift_slides_a_window_inside_each_group_and_never_wraps():
    groups = np.tile([0, 1], 12)  # two interleaved series of 12
    design = make_design(24, 200, 0.25, STREAMS, groups, "shift")
    windows = list(design.windows())
    assert (design.max_shift, design.draws, design.denominator) == (3, 6, 4)
    np.testing.assert_array_equal(design.rows, np.arange(6, 18))
    assert [set(window - design.rows) for window in windows] == [{2 * s} for s in (0, -3, -2, -1, 1, 2, 3)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": np.arange(40) // 10}, r"(?s)within.*between.*both"),
        ({"shuffle": "within"}, "needs groups"),
        ({"groups": np.arange(40) // 14, "shuffle": "between"}, "only 2 distinct permutations.*at least 20"),
        ({"groups": np.arange(40), "shuffle": "within"}, "only 1 distinct"),
        ({"shuffle": "shift"}, "only 10 rows.*76 rows"),
        ({"shuffle": "rotate"}, "must be one of"),
        ({"permutations": 10}, "at least 19"),
        ({"permutations": 10**9}, "limit is 1,000,000"),
        ({"permutations": 200.5}, "whole number"),
        ({"permutations": np.zeros((19, 40), int)}, "Line 0.*lacks 1"),
        ({"permutations": np.zeros((19, 39), int)}, r"shape \(K, 40\)"),
        ({"permutations": np.tile(np.arange(40), (19, 1)), "shuffle": "shift"}, "Drop one"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(rs.InputError, match=message):
        make_design(40, **{"permutations": 200, "alpha": 0.05, "streams": STREAMS, **arguments})


@pytest.mark.parametrize("shuffle", [None, "within", "between"])
def test_blocks_partition_the_rows_and_keep_what_the_design_needs(shuffle):
    groups = np.random.default_rng(0).permutation(500) // 5
    parts = Chance(19, shuffle=shuffle, block=100).design(500, shuffle and groups, STREAMS).blocks()
    assert sorted(np.concatenate([part.rows for part in parts])) == list(range(500))
    assert [part.n for part in parts] == [100] * 5
    if shuffle:
        assert all(set(np.unique(groups[part.rows], return_counts=True)[1]) == {5} for part in parts)


def test_halves_take_whole_groups_or_stretches_or_half_of_each_class():
    rows = np.arange(240)
    for half in make_design(240, 99, 0.05, STREAMS, rows // 6, "both").halves():
        assert list(np.unique(half.rows // 6, return_counts=True)[1]) == [6] * 20
    for half in make_design(240, 99, 0.05, STREAMS, rows % 3, "within").halves():
        assert list(np.bincount(half.rows % 3)) == [40] * 3
    for half in make_design(240, 120, 0.05, STREAMS, None, "shift").halves():
        assert list(np.unique(half.rows // 10, return_counts=True)[1]) == [10] * 6
