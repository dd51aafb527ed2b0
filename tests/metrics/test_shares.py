"""k as a share of the rows."""

import numpy as np
import pytest
from reference import related

import repscope as rs
from repscope._data import layer as layer_module

WITH_K = [name for name in rs.metrics.names() if hasattr(rs.metrics.get(name), "k")]
X, Y = related(200, [6, 7], seed=0)


@pytest.mark.parametrize("name", WITH_K)
def test_a_share_is_the_nearest_count(name):
    share, count = (rs.compare(X, Y, f"{name}:k={k}", permutations=19) for k in (0.034, 7))
    np.testing.assert_array_equal([share.raw, *share.null], [count.raw, *count.null])
    assert (share.metric, share.settings["neighbours"]) == (f"{name}:k=0.034", 7)
    assert "7 for each row" in repr(share)


def test_it_is_a_share_of_the_rows_that_are_scored():
    curve = rs.sample_curve(X, Y, "mknn:k=0.05", [40, 200], permutations=19)
    counts = [
        rs.sample_curve(X, Y, f"mknn:k={k}", [n], permutations=19).raw[0] for k, n in ((2, 40), (10, 200))
    ]
    assert curve.raw.tolist() == counts
    assert rs.similarity(X, Y, "mknn:k=0.1", block=50) == rs.similarity(X, Y, "mknn:k=5", block=50)


def test_items_and_planning_take_a_share():
    share, count = (rs.compare_items(X, Y, f"jaccard:k={k}").scores for k in (0.05, 10))
    np.testing.assert_array_equal(share, count)
    assert rs.expected_chance("mknn:k=0.01", 1000, 64) == pytest.approx(10 / 999)
    rs.testing.check_metric("mknn:k=0.1")


def test_shares_and_counts_share_one_search(monkeypatch):
    search, lengths = layer_module.search_points, []
    monkeypatch.setattr(
        layer_module, "search_points", lambda *given: lengths.append(given[3]) or search(*given)
    )
    rs.compare(X, Y, ["mknn:k=0.02", "mknn:k=10", "jaccard:k=0.1"], permutations=19)
    assert lengths == [20, 20]


@pytest.mark.parametrize(
    ("k", "words"),
    [
        (0.002, "less than one neighbour"),
        (0.999, "every row would be"),
        *((k, "a share") for k in (1.0, -0.1, "nan")),
    ],
)
def test_a_share_that_gives_no_neighbourhood_is_refused(k, words):
    with pytest.raises(rs.InputError, match=words):
        rs.compare(X, Y, f"mknn:k={k}")
