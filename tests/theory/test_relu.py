import itertools
import math

import numpy as np
import pytest
from pytest import approx

import repscope as rs
from repscope.theory import (
    relu_bump,
    relu_error_floor,
    relu_least_width,
    relu_lipschitz,
    relu_product,
    relu_square,
)


def forward(layers, points):
    for weights, bias in layers[:-1]:
        points = np.maximum(points @ weights.T + bias, 0)
    return (points @ layers[-1][0].T + layers[-1][1])[:, 0]


@pytest.mark.parametrize("m", [1, 2, 3, 6])
def test_the_square_has_exactly_its_error_and_size(m):
    network, x = relu_square(m), np.linspace(0, 1, 2 ** (m + 3) + 1)
    outputs = forward(network.layers, x[:, None])
    assert np.array_equal(network(x), outputs) and np.array_equal(network(x[:, None]), outputs)
    assert np.abs(outputs - x**2).max() == network.error_bound == 2.0 ** (-2 * m - 2)
    assert np.all((outputs - x**2)[4::8] == network.error_bound)
    assert (network.depth, network.width, network.parameters) == (m, 3, 12 * m - 2)
    assert 1 + np.count_nonzero(np.diff(outputs, 2)) == 2**m
    # Lowered by half its error, it is the best that 2^m pieces can do.
    assert np.abs(outputs - 2.0 ** (-2 * m - 3) - x**2).max() == relu_error_floor([2**m - 1])
    assert relu_error_floor([3] * m) <= network.error_bound


@pytest.mark.parametrize("m", [1, 4])
def test_the_product_attains_its_bound(m):
    network, (x, y) = relu_product(m), np.meshgrid(*[np.linspace(-1, 1, 129)] * 2)
    assert np.abs(network(x, y) - x * y).max() == network.error_bound == 2.0 ** (-2 * m - 2)
    assert forward(network.layers, np.column_stack([x.ravel(), y.ravel()])) == approx(network(x, y).ravel())
    assert (network.depth, network.width) == (m + 1, 6) and network([0.5, -0.5]) == -0.25


@pytest.mark.parametrize("d", [1, 2, 3, 5, 7])
def test_the_bump_is_the_hat_and_its_shifts_sum_to_one(d):
    network, u = relu_bump(d), np.random.default_rng(0).uniform(-0.7, 0.7, (200, d))
    hat = np.maximum(0, 1 - np.maximum(u, 0).max(axis=1) - np.maximum(-u, 0).max(axis=1))
    assert forward(network.layers, u) == approx(hat) and network(np.full((1, d), 9)) == 0
    assert (network.depth, network.width) == (math.ceil(math.log2(d)) + 2, 2 * d)
    assert sum(network(abs(u) - corner) for corner in itertools.product((0, 1), repeat=d)) == approx(1)


@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_the_lipschitz_bound_holds_and_is_attained(d):
    centre = np.full(d, 0.375)

    def distance(x):
        return 2 * np.linalg.norm(x - centre, axis=-1)

    network = relu_lipschitz(distance, d, 2, math.sqrt(d) / 4)
    points = np.vstack([centre, np.random.default_rng(0).random((200, d))])
    errors = np.abs(forward(network.layers, points) - distance(points))
    assert errors.max() == approx(errors[0]) == approx(network.error_bound) == math.sqrt(d) / 4
    assert network(points) == approx(forward(network.layers, points)) and network.width == 2 * d * 5**d


def test_f_may_take_one_point_or_many():
    points = np.random.default_rng(0).random((20, 2))
    for f in (lambda x: x[0] - x[1], lambda x: x[:, 0] - x[:, 1], lambda x: float(x @ [1, -1])):
        assert relu_lipschitz(f, 2, 1.5, 0.5)(points) == approx(points @ [1, -1])


@pytest.mark.parametrize(("error", "depth"), list(itertools.product([1e-2, 1 / 128, 1e-4, 1e-9], [1, 2, 5])))
def test_the_least_width_is_the_first_with_enough_pieces(error, depth):
    first = next(w for w in itertools.count(1) if (w + 1) ** depth >= (8 * error) ** -0.5)
    assert relu_least_width(error, depth) == first


def test_the_dict_rebuilds_the_weights():
    network = relu_product(2)
    for stored, (weights, bias) in zip(network.to_dict()["layers"], network.layers, strict=True):
        rebuilt = np.zeros(stored["shape"])
        rebuilt[stored["rows"], stored["columns"]] = stored["weights"]
        assert np.array_equal(rebuilt, weights) and stored["bias"] == list(bias)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: relu_square(2)([0.5, 1.5]), "holds 1.5"),
        (lambda: relu_square(2)(np.nan), "NaN"),
        (lambda: relu_product(2)(np.zeros((4, 3))), r"takes \(n, 2\)"),
        (lambda: relu_square(0), "at least 1"),
        (lambda: relu_lipschitz(np.sum, 10, 4, 0.01), "hats"),
        (lambda: relu_lipschitz(lambda x: 3 * x, 1, 1, 0.1), "slope 3"),
        (lambda: relu_lipschitz(lambda x: x, 2, 1, 0.5), "one number per point"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(rs.InputError, match=message):
        call()
