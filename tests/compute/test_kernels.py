"""Each kernel against its NumPy twin."""

import numpy as np
import pytest
import reference
from bounds import at_least, at_most
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist, squareform

from repscope._base.progress import silent
from repscope._compute import bilinear, graph, pairwise
from repscope._compute.columns import centre, column_stats
from repscope._compute.ranks import concordance, rank, spread
from repscope._compute.search import nearest, search_distances, search_points, unit_scale


@pytest.fixture(autouse=True)
def route(request, monkeypatch):
    """These inputs are small, and would otherwise never reach the compiled kernels."""
    if getattr(request, "param", "compiled") == "compiled":
        monkeypatch.setattr("repscope._compute.jit.SMALL_ENTRIES", 0)
        monkeypatch.setattr("repscope._compute.search._SORTED_ROWS", 0)


on_both_routes = pytest.mark.parametrize("route", ["compiled", "numpy"], indirect=True)


def orders_of(n, count, generator):
    return np.array([generator.permutation(n) for _ in range(count)], np.int32)


def check_inner_products(n, layers, seed=0):
    generator = np.random.default_rng(seed)
    xs, ys = (generator.standard_normal((count, n, n), np.float32) / n for count in layers)
    xs, ys, orders = xs + xs.mT, ys + ys.mT, orders_of(n, 3, generator)
    expected = [
        xs.reshape(len(xs), -1).astype(float) @ ys[:, p][:, :, p].reshape(len(ys), -1).T for p in orders
    ]
    np.testing.assert_allclose(bilinear.InnerProducts(xs, ys, layers)(orders), expected, atol=3e-7)


@given(st.integers(4, 40), st.integers(1, 40), st.integers(1, 40))
def test_inner_products_for_any_numbers_of_layers(n, a, b):
    check_inner_products(n, (a, b))


@pytest.mark.parametrize("width", [4, 8, 16])
@pytest.mark.parametrize("rows", range(1, 14))
def test_every_tile_including_those_of_other_processors(monkeypatch, width, rows):
    monkeypatch.setattr(bilinear, "rows_that_fit", lambda width: rows)
    monkeypatch.setattr(bilinear, "_streams_y", lambda layers: False)
    check_inner_products(9, (width, rows))


@pytest.mark.parametrize(("n", "layers"), [(7, (1, 1)), (2100, (1, 1)), (530, (3, 7)), (257, (18, 2))])
def test_inner_products_of_rows_longer_than_a_segment(n, layers):
    check_inner_products(n, layers)


@on_both_routes
@pytest.mark.parametrize("n", [4, 61, 223])
def test_inner_products_of_one_small_pair(n):
    check_inner_products(n, (1, 1))


@pytest.mark.parametrize("layers", [1, 2])
def test_long_sums_of_equal_terms_stay_within_the_declared_rounding(layers):
    n = 1500
    for value in np.linspace(1, 2, 7) / n:
        matrices = [np.full((n, n), value, np.float32)] * layers
        total = bilinear.InnerProducts(matrices, matrices, (layers, layers))(
            np.arange(n, dtype=np.int32)[None]
        )
        assert total[0, 0, 0] == pytest.approx(float(matrices[0][0, 0]) ** 2 * n * n, rel=bilinear.ROUNDING)


@on_both_routes
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int64, ">f4"])
def test_survey_and_centre(dtype):
    x = (np.random.default_rng(0).standard_normal((50, 7)) * 9 + 1000).astype(dtype)
    columns, wide = column_stats(x), x.astype(float)
    np.testing.assert_array_equal([columns.low, columns.high], [wide.min(0), wide.max(0)])
    np.testing.assert_allclose([columns.mean, columns.scatter], [wide.mean(0), 50 * wide.var(0)], rtol=1e-12)
    np.testing.assert_allclose(centre(x, columns, 2.0, np.float64), 2 * (wide - wide.mean(0)), atol=1e-10)


@on_both_routes
def test_pairwise_matrices():
    x = np.random.default_rng(0).standard_normal((30, 4))
    x[1], x[2] = x[0], x[0] + 1e-7
    squares = pairwise.squared_distances(x @ x.T, x)
    np.testing.assert_allclose(squares, cdist(x, x, "sqeuclidean"), rtol=1e-11, atol=0)
    np.testing.assert_allclose(pairwise.double_centre(squares), reference.double_centre(squares), atol=1e-12)
    u = pairwise.u_centre(squares)
    assert pairwise.norm(u) ** 2 / (30 * 27) == pytest.approx(reference.hsic(squares, squares))


def test_a_tiled_gram_matrix():
    x = np.random.default_rng(0).standard_normal((2200, 3))
    np.testing.assert_allclose(pairwise.gram(x), x @ x.T, atol=1e-12)


def search(x, k, cosine, seed=0):
    columns = column_stats(x)
    return search_points(x, columns, unit_scale(columns, len(x)), k, cosine, seed)


@on_both_routes
@given(st.integers(5, 150), st.integers(2, 40), st.booleans(), st.sampled_from([0, 1e3]), st.data())
def test_search_finds_the_float64_neighbours_in_order(n, d, cosine, offset, data):
    k, generator = data.draw(st.integers(1, n - 1)), np.random.default_rng(n)
    x = generator.standard_normal((n, d)) * generator.lognormal(0, 2, (n, 1)) + offset
    x[: n // 2] = x[0] + 1e-5 * generator.standard_normal((n // 2, d))  # a clump that float32 cannot resolve
    points = x / np.linalg.norm(x, axis=1, keepdims=True) if cosine else x
    distances = cdist(points, points) + np.diag(np.full(n, np.inf))
    found = search(x, k, cosine)
    np.testing.assert_allclose(
        np.take_along_axis(distances, found.indices, 1), np.sort(distances)[:, :k], rtol=1e-9, atol=2e-13
    )
    assert all(len(set(row)) == k for row in found.indices.tolist())
    if cosine:
        np.testing.assert_allclose(
            found.cosines, np.take_along_axis(points @ points.T, found.indices, 1), atol=2e-6
        )


@on_both_routes
def test_nearest_gives_distances_and_spans_several_blocks():
    x = np.random.default_rng(0).standard_normal((700, 3))
    indices, distances = nearest(x, 4)
    np.testing.assert_array_equal(indices, reference.neighbours(x, 4, "euclidean"))
    np.testing.assert_allclose(distances, np.take_along_axis(cdist(x, x), indices, 1))


@on_both_routes
@pytest.mark.parametrize("how", ["cosine", "euclidean", "given"])
def test_each_tied_candidate_is_equally_likely_at_each_place(how):
    x, trials = (
        np.vstack([np.eye(6) * 0.3, np.full((1, 6), -9.0)]),
        600,
    )  # row 0 is equally far from rows 1 to 5
    found = [
        search_distances(cdist(x, x), 2, seed) if how == "given" else search(x, 2, how == "cosine", seed)
        for seed in range(trials)
    ]
    assert all(one.tied[0].all() for one in found)
    for place in (0, 1):
        counts = np.bincount([one.indices[0, place] for one in found], minlength=6)[1:]
        assert at_least(trials, 0.2) <= counts.min() <= counts.max() <= at_most(trials, 0.2)


@on_both_routes
def test_a_longer_list_begins_with_the_shorter_one_even_among_ties():
    x = np.random.default_rng(0).integers(0, 2, (90, 4)).astype(float)
    np.testing.assert_array_equal(search(x, 30, True).indices[:, :5], search(x, 5, True).indices)


@on_both_routes
def test_a_zero_row_has_cosine_zero_with_every_row():
    x = np.array([[1.0, 0], [1, 1], [0, 0], [-1, 0.1], [0, 0]])
    found = search(x, 4, True)
    assert (found.indices[0, 0], set(found.indices[0, 1:3]), found.indices[0, 3]) == (1, {2, 4}, 3)
    assert found.tied[2, :3].all()
    np.testing.assert_allclose(found.cosines[2], 0, atol=1e-7)


@pytest.mark.parametrize(
    ("n", "k", "layers", "lane"), [(12, 5, (3, 70), np.uint8), (270, 260, (1, 9), np.uint32)]
)
def test_overlaps(n, k, layers, lane):
    generator = np.random.default_rng(0)
    xs, ys = ([orders_of(n, n, generator)[:, :k] for _ in range(count)] for count in layers)
    orders, credit = orders_of(n, 2, generator), generator.random(k + 1)
    found = graph.sweep(
        graph.overlaps, (graph.merge(xs), graph.merge(ys), credit, np.empty(0, lane)), 1, orders, silent
    )
    expected = [
        [[sum(credit[np.isin(p[x[i]], y[p[i]]).sum()] for i in range(n)) for y in ys] for x in xs]
        for p in orders
    ]
    np.testing.assert_allclose(found[..., 0], expected)


@given(st.integers(4, 9), st.integers(1, 4), st.booleans(), st.integers(0, 99))
def test_alignments_equal_the_full_recurrence(n, spare, edit, seed):
    generator, k = np.random.default_rng(seed), max(1, n - spare)
    xs, ys = ([orders_of(n, n, generator)[:, :k] for _ in range(2)] for _ in range(2))
    (p,) = orders = orders_of(n, 1, generator)
    found = graph.sweep(graph.alignments, (graph.merge(xs), graph.merge(ys), edit), 1, orders, silent)
    score = reference.edit if edit else reference.lcs
    expected = [[sum(k * score(p[x[i]], y[p[i]]) for i in range(n)) for y in ys] for x in xs]
    np.testing.assert_allclose(found[0, ..., 0], expected, atol=1e-9)


def test_masked_moments():
    generator, n = np.random.default_rng(0), 15
    points = generator.standard_normal((4, n, 3))
    lists = [reference.neighbours(x, 6).astype(np.int32) for x in points]
    values = [np.take_along_axis(x @ x.T, near, 1) for x, near in zip(points, lists, strict=True)]
    weights = [np.stack([v, v * graph.is_mutual(near)], -1) for v, near in zip(values, lists, strict=True)]
    dense = np.zeros((4, n, n))
    np.put_along_axis(dense, np.array(lists), np.array(values), axis=2)
    x, y = graph.merge(lists[:2], weights[:2]), graph.merge(lists[2:], weights[2:])
    (p,) = orders = orders_of(n, 1, generator)
    found = graph.sweep(graph.masked_moments, (x, y, graph.reverse(x), graph.reverse(y)), 4, orders, silent)[
        0
    ]
    for a, b in np.ndindex(2, 2):
        permuted = dense[2 + b][p][:, p]
        first, second = dense[a] * (permuted != 0), permuted * (dense[a] != 0)
        product = first @ second
        np.testing.assert_allclose(found[a, b], [product.trace(), first.sum(), second.sum(), product.sum()])


@given(st.integers(4, 40), st.sampled_from([2, 16, 17, 10**6]), st.sampled_from([3, 256, 10**6]))
def test_ranks_and_concordance(n, levels_x, levels_y):
    generator = np.random.default_rng(n)
    x, y = (generator.integers(0, levels, n * (n - 1) // 2).astype(float) for levels in (levels_x, levels_y))
    by_x, by_y, order = rank(x), rank(y), generator.permutation(n).astype(np.uint32)
    dense = spread(by_y, np.arange(len(by_y.bounds) - 1, dtype=np.uint32))
    np.testing.assert_array_equal(dense + 1, stats.rankdata(y, "dense"))
    first, second = (rows.astype(np.uint32)[by_x.order] for rows in np.triu_indices(n, 1))
    permuted = squareform(squareform(y)[order][:, order])
    expected = np.sum(np.sign(x[:, None] - x) * np.sign(permuted[:, None] - permuted)) / 2
    assert concordance(first, second, by_x.bounds, squareform(dense), len(by_y.bounds) - 1, order) == expected
