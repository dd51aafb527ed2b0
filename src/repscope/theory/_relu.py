"""Explicit ReLU networks, after Yarotsky (2017): a square, a product, a bump and any Lipschitz function."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from repscope._base import InputError, positive, whole_number
from repscope._data.arrays import as_array
from repscope._show.result import announced
from repscope.theory._network import ReluNetwork

Layers = list[tuple[Any, Any]]
MAX_UNITS = 2_000_000


def relu_square(m: int) -> ReluNetwork:
    """x² on [0, 1], to exactly 2^(−2m−2), with m layers of 3 units."""
    layers = _square(m)
    return announced(ReluNetwork.of(layers, "x² on [0, 1]", _squared, (0, 1), 0.25 ** (m + 1)))


def relu_product(m: int) -> ReluNetwork:
    """xy on [−1, 1]², to 2^(−2m−2), as the difference of the squares of |x + y|/2 and |x − y|/2."""
    (first, offsets), *middle, (last, _) = _square(m)
    layers: Layers = [
        (np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]]) / 2, np.zeros(4)),
        (np.kron(np.eye(2), first @ np.ones((1, 2))), np.tile(offsets, 2)),
        *((np.kron(np.eye(2), weights), np.tile(bias, 2)) for weights, bias in middle),
        (np.hstack([last, -last]), [0]),
    ]
    return announced(ReluNetwork.of(layers, "xy on [−1, 1]²", _product, (-1, 1), 0.25 ** (m + 1)))


def relu_bump(d: int) -> ReluNetwork:
    """Exactly the hat relu(1 − max relu(u) − max relu(−u)), whose shifts by whole numbers sum to 1."""
    layers = [*_hat(whole_number("d", d)), ([[1]], [0])]
    return ReluNetwork.of(layers, f"the {d}-dimensional hat", _hat_values, None, 0.0)


def relu_lipschitz(f: Callable[[np.ndarray], Any], d: int, lipschitz: float, error: float) -> ReluNetwork:
    """A function on [0, 1]^d to within `error`, as a sum of hats on a grid.

    Args:
        f: Takes (n, d) points and returns n values, or takes one point and returns one value.
        d: The number of inputs. The size of the network is exponential in it.
        lipschitz: A constant L with |f(x) − f(y)| ≤ L‖x − y‖. The error bound rests on it.
        error: The largest error to allow anywhere.
    """
    d, slope, error = whole_number("d", d), positive("lipschitz", lipschitz), positive("error", error)
    if not callable(f):
        raise InputError(f"f is a {type(f).__name__}, but must be a function of points in [0, 1]^{d}.")
    reach = slope * math.sqrt(d) / 2
    steps = max(1, math.ceil(min(reach / error, 1e300)))
    if (digits := d * math.log10(steps + 1)) + math.log10(2 * d) > math.log10(MAX_UNITS):
        raise InputError(
            f"error={error:g} in {d} dimensions needs about 10^{digits:.1f} hats of {2 * d} units, and the "
            f"limit is {MAX_UNITS:,} units. Allow a larger error, or use fewer dimensions."
        )
    grid = np.indices((steps + 1,) * d).reshape(d, -1).T
    values = _evaluate(f, grid / steps)
    table = values.reshape((steps + 1,) * d)
    rise = max(np.abs(np.diff(table, axis=axis)).max() for axis in range(d))
    if rise > slope / steps + 1e-6 * (slope / steps + np.abs(values).max()):
        raise InputError(
            f"lipschitz is {slope:g}, but f has slope {rise * steps:.6g} between two grid points, so the "
            "error bound would be false. Pass a constant of at least that."
        )
    (first, _), *rest = _hat(d)
    copies = sparse.eye_array(len(grid))
    layers: Layers = [
        (sparse.kron(np.ones((len(grid), 1)), steps * first, "csr"), -(first @ grid.T).T.ravel()),
        *((sparse.kron(copies, weights, "csr"), np.tile(bias, len(grid))) for weights, bias in rest),
        (values[None], [0]),
    ]
    target = f"a {slope:g}-Lipschitz function on [0, 1]^{d}"
    return ReluNetwork.of(layers, target, partial(_evaluate, f), (0, 1), reach / steps)


def _square(m: int) -> Layers:
    """Each layer holds relu(g), relu(g − 1/2) and the sum so far, where g is the last tooth."""
    if whole_number("m", m) > 500:
        raise InputError(f"m is {m}, but must be at most 500. By m = 26 the error is under float64's.")
    tooth, total, bias = np.array([2.0, -4, 0]), np.array([0.0, 0, 1]), np.array([0, -0.5, 0])
    sums = [total - tooth * 0.25**step for step in range(1, m + 1)]
    middle = [(np.array([tooth, tooth, row]), bias) for row in sums[:-1]]
    return [(np.ones((3, 1)), bias), *middle, (sums[-1][None], [0])]


def _hat(d: int) -> Layers:
    """The hat's hidden layers: a tournament among the positive parts, and one among the negative."""
    identity = sparse.eye_array(d)
    layers: Layers = [(sparse.csr_array(sparse.vstack([identity, -identity])), np.zeros(2 * d))]
    leaders = sparse.csr_array(identity)  # each row reads one of the values still in play off the units
    while (count := leaders.shape[0]) > 1:
        # max(a, b) = relu(a − b) + relu(b), as b is never negative. An odd one out is passed on.
        starts, places = np.arange(0, count - 1, 2), np.arange(count)
        partners = sparse.csr_array((np.ones(len(starts)), (starts, starts + 1)), shape=(count, count))
        matches = (sparse.eye_array(count) - partners) @ leaders
        layers.append((sparse.block_diag([matches, matches], "csr"), np.zeros(2 * count)))
        leaders = sparse.csr_array((np.ones(count), (places // 2, places)))
    return [*layers, (-sparse.hstack([leaders, leaders], "csr"), np.ones(1))]


def _squared(points: np.ndarray) -> np.ndarray:
    return points[:, 0] ** 2


def _product(points: np.ndarray) -> np.ndarray:
    return points[:, 0] * points[:, 1]


def _hat_values(points: np.ndarray) -> np.ndarray:
    return np.maximum(0, 1 - points.max(axis=1, initial=0) + points.min(axis=1, initial=0))


def _evaluate(f: Callable[[np.ndarray], Any], points: np.ndarray) -> np.ndarray:
    # There are always more points than coordinates, so a function of one point cannot pass for the other.
    try:
        values = as_array(f(points.copy()), "The value of f")
    except (TypeError, ValueError, IndexError):
        values = np.empty(0)
    if values.shape not in ((len(points),), (len(points), 1)):
        values = as_array([f(point) for point in points.copy()], "The value of f")
    if values.size != len(points):
        raise InputError(f"f gives values of shape {values.shape[1:]}, but must give one number per point.")
    values = values.astype(np.float64).ravel()
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        raise InputError(f"f is {values[bad[0]]} at {points[bad[0]].tolist()}, but must be finite.")
    return values
