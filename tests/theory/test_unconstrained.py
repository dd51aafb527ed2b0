import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import repscope as rs
from repscope.theory import unconstrained_features

penalty = st.floats(-3, 0).map(lambda power: 10**power)


@pytest.mark.parametrize(
    ("dim", "lb", "optimum"), [(8, 0.005, 0.046556055), (2, 0.005, 0.156244667), (8, 1, 0.060745553)]
)
def test_known_optima_are_reached_by_the_fit(dim, lb, optimum):
    model = unconstrained_features(4, 10, dim, (0.005, 0.005, lb))
    assert model.optimum == approx(optimum, abs=1e-9)
    assert model.loss(*model.fit()) == approx(model.optimum, abs=1e-12)


@given(
    st.integers(2, 5), st.integers(1, 4), st.integers(1, 6), st.tuples(penalty, penalty, penalty | st.just(0))
)
def test_the_closed_form_and_the_fit_agree(classes, per_class, dim, penalties):
    model = unconstrained_features(classes, per_class, dim, penalties)
    assert model.loss(*model.solution()) == approx(model.optimum, abs=1e-14)
    assert model.loss(*model.fit()) == approx(model.optimum, abs=1e-10)


def test_the_fit_collapses():
    model = unconstrained_features(4, 10, 8, (0.005, 0.002, 0.005))
    W, H, b = model.fit()
    result = rs.geometry.collapse(H.T, model.labels, W, b)
    assert max(result.nc1, result.nc2, result.nc3, result.nc4, result.cdnv) < 1e-5 and result.collapsed
    assert H.T.ravel() == approx(np.sqrt(0.005 / (10 * 0.002)) * W[model.labels].ravel(), abs=1e-5)


def test_the_origin_is_a_strict_saddle_and_the_solution_is_not():
    model = unconstrained_features(4, 10, 8)
    assert model.loss(*model.saddle()) == approx(0.375621891, abs=1e-9)
    assert model.least_curvature(*model.saddle()) == approx(-0.0740569, abs=1e-7)
    W, H, b = model.solution()
    kinds = [model.check(*point).kind for point in (model.saddle(), (W, H, b), (W, H, b + 1))]
    assert kinds == ["strict saddle", "global minimum", "not critical"]


def test_a_model_too_large_for_a_dense_hessian():
    model = unconstrained_features(5, 40, 10, (0.004, 0.0001, 0.005))
    assert model.least_curvature(*model.saddle()) == approx(0.00205 - np.sqrt(0.00195**2 + 40 / 200**2))
    assert model.least_curvature(*model.solution()) == approx(0, abs=1e-8)


def test_gradient_and_curvature_match_finite_differences():
    model, flat = unconstrained_features(3, 2, 2, (0.1, 0.2, 0.3)), np.random.default_rng(0).normal(size=21)

    def point(v):
        return v[:6].reshape(3, 2), v[6:18].reshape(2, 6), v[18:]

    def gradient(v):
        return np.concatenate([part.ravel() for part in model.gradient(*point(v))])

    steps = 1e-5 * np.eye(21)
    slopes = [(model.loss(*point(flat + step)) - model.loss(*point(flat - step))) / 2e-5 for step in steps]
    hessian = [(gradient(flat + step) - gradient(flat - step)) / 2e-5 for step in steps]
    assert gradient(flat) == approx(slopes, abs=1e-8)
    assert model.least_curvature(*point(flat)) == approx(np.linalg.eigvalsh(hessian)[0], abs=1e-7)


def test_strong_penalties_leave_nothing():
    with pytest.warns(rs.DataWarning, match="W = H = 0"):
        model = unconstrained_features(4, 10, 8, (0.5, 0.5, 0.5))
    assert model.check(*model.saddle()).kind == "global minimum"


def test_bad_input_is_refused():
    with pytest.raises(rs.InputError, match="penalty on H"):
        unconstrained_features(4, 10, 8, (0.1, 0, 0.1))
    model = unconstrained_features(4, 10, 8)
    W, H, b = model.solution()
    with pytest.raises(rs.InputError, match="one column per sample"):
        model.loss(W, H.T, b)
