import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import repscope as rs

X = np.arange(10.0).reshape(5, 2)
DISTANCES = np.abs(np.subtract.outer(X[:, 0] ** 2, X[:, 0] ** 2))


def features(ids=tuple("abcde")):
    layers = {"x": X, "rdm": rs.RDM(DISTANCES, squared=True), "kernel": rs.Kernel(X @ X.T)}
    return rs.Features(layers, ids, groups=list("ppqqr"), provenance={"model": "m"}, notes=["A note."])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([4, 0, 2], [4, 0, 2]),
        (np.array([-1, 1, 1]), [4, 1, 1]),
        (range(5), [0, 1, 2, 3, 4]),
        (slice(None, None, -2), [4, 2, 0]),
        ([True, False, np.True_, False, False], [0, 2]),
        (pd.Series([False, True, True, False, False], index=list("abcde")), [1, 2]),
        (np.array(["d", "a"]), [3, 0]),
        (pd.Index(["e", "b"]), [4, 1]),
    ],
)
def test_rows_keep_all_that_is_known_of_them(rows, expected):
    whole = features()
    part = whole.take(rows)
    assert part is not whole and (part.provenance, part.notes) == ({"model": "m"}, ("A note.",))
    assert part.ids == tuple("abcde"[row] for row in expected)
    assert part.groups == tuple("ppqqr"[row] for row in expected)
    assert_array_equal(part["x"], X[expected])
    assert part["rdm"].squared and isinstance(part["kernel"], rs.Kernel)
    assert_array_equal(part["rdm"].matrix, DISTANCES[expected][:, expected])
    assert_array_equal(part["kernel"].matrix, X[expected] @ X[expected].T)


def test_changing_the_positions_afterwards_changes_nothing():
    rows = np.array([3, 1])
    part = features().take(rows)
    rows[:] = 0
    assert_array_equal(part["x"], X[[3, 1]])


def test_whole_numbers_are_never_guessed_at():
    numbered = features([30, 2, 10, 1, 4])
    assert numbered.take([10, 2]).ids == ("10", "2")  # 10 is no position
    assert numbered.take([0, 3]).ids == ("30", "1")  # neither is an id
    assert numbered.take([4]).ids == ("4",)  # both readings agree
    for rows in ([1, 2], [0, 1]):  # the second may be ids of which one is missing
        with pytest.raises(rs.InputError, match="both a position and the id of another row"):
            numbered.take(rows)
    assert numbered.take([1, 2], by="position").ids == numbered.take(slice(1, 3)).ids == ("2", "10")
    assert numbered.take([1, 2.0], by="id").ids == numbered.take(["1", "2"]).ids == ("1", "2")


@pytest.mark.parametrize(
    ("ids", "rows", "message"),
    [
        (None, [], "empty"),
        (None, [5], "position 5, but there are 5 rows"),
        (None, [1.0], "holds 1.0"),
        (None, [0, True], "holds True"),
        (None, [[0, 1]], "more than one dimension"),
        (None, {0, 1}, "is a set"),
        (None, [True] * 4, "4 entries for 5 rows"),
        (None, [False] * 5, "False for every row"),
        (None, ["a"], "features have none"),
        (list("abcde"), "ab", "is a str"),
        (list("abcde"), ["a", 1], "holds 'a'"),
        (list("abcde"), ["a", "z"], "lack 1 of the 2 ids: 'z'"),
        (list("aacde"), ["a"], "'a' 2 times"),
        (list("abcde"), pd.Series([True] * 5, index=list("edcba")), "index is not the ids"),
    ],
)
def test_what_picks_no_certain_rows_is_refused(ids, rows, message):
    with pytest.raises(rs.InputError, match=message):
        features(ids).take(rows)
