import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import repscope as rs
from repscope.theory import augmentation_graph

T = np.array([[0.6, 0.3, 0.05, 0.05], [0.3, 0.6, 0.05, 0.05], [0.05, 0.05, 0.6, 0.3], [0.05, 0.05, 0.3, 0.6]])


def test_the_known_graph():
    graph = augmentation_graph(T)
    assert graph.eigenvalues == approx([1, 0.64, 0.09, 0.09])
    assert [graph.optimum(k) for k in (1, 2, 3)] == approx([-1, -1.4096, -1.4177])
    probe = graph.probe([1, 1, -1, -1], 2)
    assert (probe.crossing, probe.error, probe.chance) == approx((0.18, 0, 0.5))
    assert graph.probe_bound([1, 1, -1, -1], 2) == approx(0.36 / 0.91)
    with pytest.warns(rs.DataWarning, match="not unique"):
        graph.features(3)


@given(st.integers(1, 7), st.integers(3, 9), st.integers(1, 5), st.integers(2, 3), st.integers(0, 2**32))
def test_loss_optimum_and_probe_follow_their_definitions(points, views, k, classes, seed):
    generator = np.random.default_rng(seed)
    table, p = generator.dirichlet(np.full(views, 0.4), points), generator.dirichlet(np.ones(points))
    graph, f, labels = (
        augmentation_graph(table, p),
        generator.normal(size=(views, k)),
        np.arange(views) % classes,
    )
    weights = table.T @ np.diag(p) @ table
    w, gram = weights.sum(axis=1), f @ f.T
    assert graph.loss(f) == approx(-2 * np.sum(weights * gram) + w @ gram**2 @ w)
    assert graph.loss(graph.features(k)) == approx(graph.optimum(k))
    assert graph.loss(graph.features(k) + 0.05 * f) >= graph.optimum(k)
    probe = graph.probe(labels, k)
    assert probe.crossing == approx(weights[labels[:, None] != labels].sum())
    assert probe.error <= probe.squared_loss + 1e-12 and probe.squared_loss <= probe.bound + 1e-12
    if classes == 2:
        design, target = np.sqrt(w)[:, None] * graph.features(k), np.sqrt(w) * (2 * labels - 1)
        assert probe.squared_loss == approx(
            np.sum((design @ np.linalg.lstsq(design, target)[0] - target) ** 2), abs=1e-9
        )


def test_the_shortfall_forgives_rotation_and_sees_scale_and_span():
    graph = augmentation_graph(T)
    best = graph.features(2) @ [[0.6, 0.8], [-0.8, 0.6]]
    assert graph.shortfall(best).excess == approx(0, abs=1e-12)
    scaled, constant = graph.shortfall(2 * best), graph.shortfall(np.ones((4, 2)))
    assert (scaled.excess, scaled.rescaled_excess, scaled.sin_theta) == approx((9 * 1.4096, 0, 0), abs=1e-9)
    assert (constant.rescaled_excess, constant.baseline_excess, constant.sin_theta) == approx(
        (0.4096, 0.4096, 1)
    )


def test_a_view_that_never_occurs_counts_for_nothing():
    with pytest.warns(rs.DataWarning, match="never occur"):
        graph = augmentation_graph(np.insert(T, 1, 0, axis=1))
    assert graph.eigenvalues == approx([1, 0.64, 0.09, 0.09]) and not graph.features(2)[1].any()


def test_a_disconnected_graph_gives_no_bound_until_k_covers_its_parts():
    graph = augmentation_graph(np.eye(3))
    assert [graph.probe_bound(["a", "a", "b"], k) for k in (2, 3)] == [np.inf, 0]


@pytest.mark.parametrize(
    ("table", "p", "message"),
    [
        (2 * T, None, "Row 0 of T sums to 2"),
        ([[2, -1]], None, "negative"),
        (T, [1] * 4, "p sums to 4"),
        (T, [1], "per row"),
    ],
)
def test_bad_input_is_refused(table, p, message):
    with pytest.raises(rs.InputError, match=message):
        augmentation_graph(table, p)
