"""The quicker engines of `predictivity`, Procrustes and CCA give what the plain ones give."""

import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
import reference
from reference import related

import repscope as rs
from repscope.metrics._base import Workload
from repscope.metrics._engines import ridge_forms as _ridge_forms

N = 70
ORDERS = np.array([np.random.default_rng(k).permutation(N) for k in range(3)])
GIVEN = {"permutations": ORDERS, "alpha": 0.25}


@dataclass(frozen=True)
class Regressions(rs.metrics.Predictivity):
    """A subclass never takes a shortcut."""


@pytest.fixture
def regressed(monkeypatch):
    """Take the shortcut at any size, and list the draws that it hands back to a regression."""
    calls, plain = [], _ridge_forms._regressed
    monkeypatch.setattr(_ridge_forms, "is_cheaper", lambda workload, folds: True)
    monkeypatch.setattr(_ridge_forms, "_regressed", lambda *task: calls.append(task[-1]) or plain(*task))
    return calls


def with_spectrum(layer, values):
    left, _, right = np.linalg.svd(layer - layer.mean(axis=0), full_matrices=False)
    return left * values @ right


def awkward(kind, widths):
    x, y = related(N, widths, seed=0)
    if kind == "steep":
        x, y = (with_spectrum(side, np.logspace(0, -9, min(side.shape))) for side in (x, y))
    elif kind == "low rank":
        x, y = (with_spectrum(side, np.arange(min(side.shape)) < 4) for side in (x, y))
    elif kind == "low rank in float32":
        x, y = (side.astype(np.float32).astype(float) for side in awkward("low rank", widths))
    elif kind == "huge row":
        x[3], y[3] = 1e6 * x[3], 1e6 * y[3]
    elif kind == "huge column":
        x[:, 0], y[:, 0] = 1e5 * x[:, 0], 1e5 * y[:, 0]
    elif kind == "repeated rows":
        x, y = x[np.arange(N) // 2], y[np.arange(N) % 20]
    elif kind == "exact":
        y = x @ np.random.default_rng(0).standard_normal(widths)
    return x, y


KINDS = [
    "plain",
    "steep",
    "low rank",
    "low rank in float32",
    "huge row",
    "huge column",
    "repeated rows",
    "exact",
]
WIDTHS = [(33, 40), (56, 100), (100, 40)]


def scores_of(result):
    return [result.raw, *result.null]


@pytest.mark.parametrize(
    ("metric", "engine"),
    [
        ("predictivity", "RidgeForms"),
        ("procrustes", "NuclearNorms"),
        ("shape-distance", "NuclearNorms"),
        ("cca", "Complements"),
        ("svcca", "Complements"),
    ],
)
def test_wide_layers_take_the_shortcut_and_long_thin_ones_do_not(metric, engine):
    chosen = rs.metrics.get(metric)
    assert type(chosen.engine(Workload(1024, (768,), (2048,), 200, False))).__name__ == engine
    assert chosen.engine(Workload(100_000, (20,), (20,), 200, False)) is chosen


@pytest.mark.parametrize("widths", WIDTHS)
@pytest.mark.parametrize("kind", KINDS)
def test_predictivity_from_products_is_that_of_regressions(regressed, kind, widths):
    x, y = awkward(kind, widths)
    quick, plain = (rs.compare(x, y, metric, **GIVEN) for metric in ("predictivity", Regressions()))
    np.testing.assert_allclose(scores_of(quick), scores_of(plain), rtol=1e-12, atol=1e-10)
    if kind == "plain":
        assert regressed == []


@pytest.mark.parametrize(
    "options",
    [
        {"groups": np.arange(N) % 3, "shuffle": "within"},
        {"groups": np.arange(N).clip(min=45) // 5, "shuffle": "both"},  # one fold holds most rows
        {"block": 35},
        {"control": np.sin(np.arange(N))},
    ],
    ids=["within", "uneven", "block", "control"],
)
def test_predictivity_from_products_keeps_to_the_design(regressed, options):
    x, y, z = related(N, [8, 5, 90], seed=1)
    xs, ys = [x, np.arange(N)[:, None] == N // 2], [y, rs.Kernel(z @ z.T)]  # one x is constant in a fold
    quick, plain = (
        rs.compare(xs, ys, metric, permutations=4, alpha=0.4, **options)
        for metric in ("predictivity", Regressions())
    )
    np.testing.assert_allclose(
        [quick.scores, quick.chance_scores], [plain.scores, plain.chance_scores], atol=1e-10
    )


@pytest.mark.parametrize("widths", WIDTHS)
@pytest.mark.parametrize("kind", KINDS)
def test_procrustes_from_eigenvalues_is_that_of_singular_values(kind, widths):
    x, y = awkward(kind, widths)
    expected = np.array([reference.procrustes(x, y[order]) for order in [np.arange(N), *ORDERS]])
    cosines, angles = rs.compare(x, y, ["procrustes", "shape-distance"], **GIVEN)
    np.testing.assert_allclose(scores_of(cosines), expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(scores_of(angles), np.arccos(expected.clip(max=1)), rtol=0, atol=1e-6)


@pytest.mark.parametrize("kind", ["plain", "steep", "low rank"])
@pytest.mark.parametrize("noise", [0, 1e-5, 1e-3])
def test_a_small_shape_distance_keeps_its_digits(kind, noise):
    x = awkward(kind, (60, 60))[0]
    y = x[:, ::-1] + noise * x.std() * np.random.default_rng(0).standard_normal(x.shape)
    expected = np.arccos(reference.procrustes(x, y)) if noise else 0
    assert rs.similarity(x, y, "shape-distance") == pytest.approx(expected, abs=1e-6 if noise else 0)


def test_a_triangle_of_several_bands_is_multiplied_whole():
    x, y = related(300, [40, 310], seed=2)
    for pair in ((x, y), (y, x)):
        assert rs.similarity(*pair, "procrustes") == pytest.approx(reference.procrustes(x, y), abs=1e-10)


@pytest.mark.parametrize(
    "widths", [(5, 40), (40, 5), (34, 35), (30, 60), (60, 50), (68, 68), (69, 9), (20, 100)]
)
@pytest.mark.parametrize("kind", ["plain", "low rank", "huge row", "huge column", "repeated rows", "exact"])
def test_canonical_correlations_from_complements_are_those_of_the_bases(kind, widths):
    class Bases(rs.metrics.CCA):
        pass

    x, y = awkward(kind, widths)
    quick, plain = (rs.compare(x, y, metric, **GIVEN) for metric in ("cca", Bases()))
    np.testing.assert_allclose(scores_of(quick), scores_of(plain), rtol=0, atol=1e-7)
    assert quick.notes == plain.notes


@pytest.mark.parametrize("metric", ["cca", "svcca", "pwcca"])
@pytest.mark.parametrize("widths", [(10, 50), (10, 100), (100, 10)])
def test_the_cca_family_on_wide_layers_matches_its_definitions(metric, widths):
    x, y = related(N, widths, seed=3)
    assert rs.similarity(x, y, metric) == pytest.approx(reference.DEFINITIONS[metric](x, y), abs=1e-6)


@pytest.mark.parametrize("metric", ["predictivity", "procrustes", "shape-distance", "cca", "svcca"])
@pytest.mark.parametrize("kind", ["plain", "steep", "low rank", "exact"])
def test_orders_that_only_exchange_equal_rows_tie_with_the_observed_one(regressed, metric, kind):
    x, y = awkward(kind, (56, 100))
    y[1:20:2] = y[0:20:2]
    if kind == "exact":
        x[1:20:2] = x[0:20:2]
    orders = np.tile(np.arange(N), (11, 1))
    for pair in range(10):  # the last order stays the identity
        orders[pair, : 2 * pair + 2] ^= 1
    assert rs.compare(x, y, metric, permutations=orders, alpha=0.1).pvalue == 1


@pytest.mark.parametrize(("metric", "budget"), [("predictivity", 40e6), ("procrustes", 2e6), ("cca", 2e6)])
def test_a_budget_is_kept_and_neither_it_nor_the_threads_change_a_bit(regressed, metric, budget):
    layers = related(130, [70] * 2 + [80] * 10, seed=4)
    options = {"metric": metric, "permutations": 3, "alpha": 0.25}
    whole = rs.compare(layers[:2], layers[2:], workers=1, **options)
    tracemalloc.start()
    chunked = rs.compare(layers[:2], layers[2:], workers=2, memory=budget, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget
    assert chunked.to_dict() == whole.to_dict()


def test_predictivity_falls_back_on_regressions_where_the_products_do_not_fit(regressed):
    x, y = related(N, [40, 50], seed=5)
    lean, plain = rs.compare(x, y, ["predictivity", Regressions()], memory="3MB", **GIVEN)
    assert scores_of(lean) == scores_of(plain)
