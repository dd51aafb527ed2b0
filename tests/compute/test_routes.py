"""Small work is left to NumPy. It starts quickly, and gives what the compiled kernels give."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import repscope as rs
from repscope._compute import bilinear, jit, pairwise, search, search_sorting
from repscope._compute.columns import as_floats, centre, column_stats, row_terms
from repscope._data.arrays import Stored
from repscope._data.layer import Layer

pytestmark = pytest.mark.filterwarnings("ignore::repscope.DataWarning")

COMMAND = """
import sys
from repscope._cli import main
try:
    main(sys.argv[1:])
finally:
    print(sorted({"numba", "llvmlite", "pandas", "scipy.linalg"} & set(sys.modules)))
"""
LATE_IMPORT = """
from repscope._compute.pool import parallel_map
def threads_of_each_blas(_):
    import scipy.linalg, threadpoolctl
    return [found["num_threads"] for found in threadpoolctl.threadpool_info() if found["user_api"] == "blas"]
print(parallel_map(threads_of_each_blas, [0])[0])
"""


def printed(script, *arguments, **environment):
    environment = os.environ | {"PYTHONPATH": str(Path(rs.__file__).parents[1])} | environment
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture
def both(monkeypatch):
    """What a call gives as it is, and what it gives when all work goes to the kernels."""

    def run(call):
        plain = call()
        with monkeypatch.context() as forced:
            forced.setattr(jit, "SMALL_ENTRIES", 0)
            forced.setattr(search, "_SORTED_ROWS", 0)
            return plain, call()

    return run


@pytest.fixture
def sorted_blocks(monkeypatch):
    """For each block of rows that was offered to sorting, whether sorting settled it."""
    outcomes = []

    def select(*arguments):
        outcomes.append(search_sorting.select_by_sorting(*arguments))
        return outcomes[-1]

    monkeypatch.setattr(search, "select_by_sorting", select)
    return outcomes


def test_a_small_comparison_compiles_nothing_and_imports_nothing_slow(tmp_path):
    files = [tmp_path / "x.npy", tmp_path / "y.npy"]
    for path, values in zip(files, np.random.default_rng(0).standard_normal((2, 200, 50)), strict=True):
        np.save(path, values)
    *summary, modules = printed(COMMAND, "compare", *files)
    assert [line.split(":")[0] for line in summary if line.startswith(("cka", "mknn"))] == [
        "cka-unbiased",
        "mknn",
    ]
    assert modules == "[]"


def test_the_blas_of_scipy_is_held_even_if_work_is_the_first_to_import_it():
    (counts,) = printed(LATE_IMPORT, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")
    assert set(json.loads(counts)) <= {1}


@pytest.mark.parametrize(
    ("dtype", "size"),
    [(np.float32, 1e30), (np.float64, 1), (np.float64, 1e200), (np.float64, 1e-200), (np.int16, 9)],
)
def test_passes_over_a_layer_agree(both, dtype, size):
    x = ((np.random.default_rng(0).standard_normal((40, 7)) + 100) * size).astype(dtype)

    def passes():
        columns = column_stats(x)
        scale, rows = search.unit_scale(columns, len(x)), np.arange(len(x))
        centred = centre(x, columns, scale, np.float32)
        exact = [*columns, centred, pairwise.scaled_to_float32(centred, 1e-18)]
        distances = pairwise.listed_distances(x, rows, rows[::-1], np.full(len(x), columns.unit))
        return exact, [row_terms(x, columns.unit, columns.mean), pairwise.norm(centred), distances]

    plain, compiled = both(passes)
    np.testing.assert_equal(plain[0], compiled[0])
    for found, expected in zip(plain[1], compiled[1], strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-11)


@pytest.mark.filterwarnings("error")
def test_missing_and_infinite_values_show_alike_and_without_a_warning(both):
    x = np.ones((5, 4))
    x[2, 0], x[3, 1], x[:, 2] = np.nan, np.inf, np.nan
    np.testing.assert_equal(*both(lambda: list(column_stats(x))))


@pytest.mark.parametrize(("n", "width"), [(37, 13), (2**12 + 3, 2**10)])  # the second ends in a tiny batch
def test_equal_rows_get_one_code_wherever_they_lie(n, width):
    codes = np.arange(n) % 3
    x = np.random.default_rng(0).standard_normal((3, width), np.float32)[codes]
    found = Layer.checked(Stored.of(x), "x").row_codes()
    np.testing.assert_array_equal(found, found[codes])
    assert found.max() == 2


def awkward_points(kind, n):
    generator = np.random.default_rng(n)
    x = generator.standard_normal((n, 9))
    return {
        "plain": x,
        "binary": (x > 0) * 1.0,
        "repeated": x[generator.integers(0, n // 3, n)],
        "parallel": x[generator.integers(0, n // 3, n)] * generator.integers(1, 5, (n, 1)),
        "zero rows": x * (np.arange(n) % 40 > 1)[:, None],
        "far from 0": x + 1e4,
        "a dominant column": x + 300 * np.eye(9)[0],
        "unequal lengths": x * generator.lognormal(0, 1.5, (n, 1)),
        "a clump": np.where(np.arange(n)[:, None] < 20, x[0] + 1e-5 * x, x),
    }[kind]


def neighbours(x, k, how):
    if how == "given":
        return search.search_distances(cdist(x, x), k, seed=5)
    columns = column_stats(x)
    return search.search_points(
        as_floats(x), columns, search.unit_scale(columns, len(x)), k, how == "cosine", 5
    )


@pytest.mark.parametrize("how", ["cosine", "euclidean", "given"])
@pytest.mark.parametrize(("n", "k"), [(12, 11), (150, 1), (150, 40), (600, 5)])
@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "binary",
        "repeated",
        "parallel",
        "zero rows",
        "far from 0",
        "a dominant column",
        "unequal lengths",
        "a clump",
    ],
)
def test_sorting_finds_the_neighbours_and_ties_that_insertion_finds(both, sorted_blocks, kind, n, k, how):
    x = awkward_points(kind, n)
    plain, compiled = both(lambda: neighbours(x, k, how))
    assert sorted_blocks and all(sorted_blocks)
    np.testing.assert_array_equal(plain.indices, compiled.indices)
    np.testing.assert_array_equal(plain.tied, compiled.tied)
    np.testing.assert_allclose(plain.cosines, compiled.cosines, atol=1e-8)


def test_blocks_of_a_long_layer_go_to_the_kernel(sorted_blocks):
    x = awkward_points("plain", 2304)
    rs.similarity(x, x, "mknn", block=256)
    assert sorted_blocks == []


def test_distances_of_nearly_parallel_rows_agree_far_within_the_width_of_a_tie(both):
    x, rows = awkward_points("plain", 50) + 1e7, np.arange(50)
    scales = 1 / np.linalg.norm(x, axis=1)
    plain, compiled = both(lambda: pairwise.listed_distances(x, rows, rows[::-1], scales))
    np.testing.assert_allclose(plain, compiled, rtol=pairwise.TIE / 1000)


def test_ties_that_chain_and_ties_in_great_numbers_are_left_to_insertion(both, sorted_blocks):
    chained = 1 + 0.7 * pairwise.TIE * np.add.outer(np.arange(20), np.arange(20))
    for distances in (chained, np.ones((200, 200))):
        np.testing.assert_equal(
            *both(lambda given=distances: tuple(search.search_distances(given, 3, seed=0)))
        )
    assert sorted_blocks == [False, False]


@pytest.mark.parametrize(
    ("metric", "rounding"), [("cka", 1e-6), ("cka-unbiased", 1e-6), ("mknn", 0), ("jaccard:k=70", 1e-14)]
)
def test_a_small_comparison_has_one_null_on_both_routes(both, metric, rounding):
    x, y = awkward_points("binary", 223), awkward_points("repeated", 223)
    plain, compiled = both(lambda: rs.compare(x, y, metric, permutations=230))
    np.testing.assert_allclose(
        [plain.raw, *plain.null], [compiled.raw, *compiled.null], rtol=0, atol=rounding
    )


@pytest.mark.parametrize("metric", ["cka", "cka-unbiased", "rsa"])
@pytest.mark.parametrize("side", [1, -1])
def test_draws_that_only_exchange_equal_rows_tie_with_the_observed_score(metric, side):
    generator, classes = np.random.default_rng(0), np.arange(222) // 74
    steps = generator.standard_normal((3, 5))[classes]
    noisy = steps + generator.standard_normal(steps.shape)
    orders = np.array([np.lexsort((generator.random(222), classes)) for _ in range(50)])
    result = rs.compare(*(steps, noisy)[::side], metric, permutations=orders)
    assert result.pvalue == 1


def test_the_bits_of_a_small_pair_do_not_depend_on_the_batches_of_draws():
    generator = np.random.default_rng(0)
    x, y = (matrix + matrix.T for matrix in generator.standard_normal((2, 61, 61), np.float32))
    orders = np.array([generator.permutation(61) for _ in range(30)], np.int32)
    products = bilinear.InnerProducts([x], [y], (1, 1))
    np.testing.assert_array_equal(products(orders), [products(order[None])[0] for order in orders])


@pytest.mark.parametrize("shape", [(1024, 1), (5003, 3), (2000, 500)])
def test_the_range_of_each_column_of_a_long_layer(shape):
    x = np.random.default_rng(0).standard_normal(shape)
    x[-1, 0] = 99
    np.testing.assert_array_equal(column_stats(x)[:2], [x.min(axis=0), x.max(axis=0)])
