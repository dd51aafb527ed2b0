"""A search for some rows, a tile at a time, finds what a search for all rows does."""

import numpy as np
import pytest
import reference

from repscope._compute import search_gallery as module
from repscope._compute.columns import as_floats, column_stats
from repscope._compute.pool import threads
from repscope._compute.search import search_points, unit_scale

N, SEED = 700, 5
QUERIES = np.random.default_rng(0).permutation(N)[:300]
CASES = {
    "plain": lambda x: x,
    "far from the origin": lambda x: x + 1e5,
    "tiny": lambda x: x * 1e-150,
    "one-hot": lambda x: np.eye(x.shape[1])[x.argmax(axis=1)],
    "repeated": lambda x: x[np.arange(N) % 90],
    "zero rows": lambda x: x * (np.arange(N) % 7 > 0)[:, None],
    "a series": lambda x: x.cumsum(axis=0),
    "one long row": lambda x: x * np.where(np.arange(N) == 3, 1e6, 1)[:, None],
    "half precision, by columns": lambda x: np.asfortranarray(x, np.float16),
    "bytes": lambda x: (3 * x).astype(np.int8),
}


@pytest.fixture(autouse=True)
def several_tiles(monkeypatch):
    monkeypatch.setattr(module, "_TILE_ROWS", 150)


def points():
    return np.random.default_rng(1).standard_normal((N, 6))


@pytest.mark.parametrize("cosine", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_lists_and_ties_are_those_of_the_whole_search(case, cosine):
    x = CASES[case](points())
    columns = column_stats(x)
    whole = search_points(as_floats(x), columns, unit_scale(columns, N), 12, cosine, SEED)
    for workers in (1, 3):
        with threads(workers):
            found = module.search_gallery(x, QUERIES, columns, 12, cosine, SEED)
        np.testing.assert_array_equal(found.indices, whole.indices[QUERIES])
        np.testing.assert_array_equal(found.tied, whole.tied[QUERIES])


@pytest.mark.parametrize("k", [1, 200, N - 2])
@pytest.mark.parametrize("distance", ["cosine", "euclidean"])
def test_lists_of_any_length_are_those_of_sorted_distances(distance, k):
    x = points()
    found = module.search_gallery(x, QUERIES, column_stats(x), k, distance == "cosine", SEED)
    np.testing.assert_array_equal(found.indices, reference.neighbours(x, k, distance)[QUERIES])
