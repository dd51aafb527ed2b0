"""Sequences of known causal factors, with interventions, under a linear or a nonlinear mixture."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.stats import ortho_group

from repscope._base import InputError, fraction, one_of, whole_number
from repscope._chance.streams import Streams

MIXINGS = ("linear", "nonlinear")
WARPS = 2
TWIST = 0.6  # radians per unit of distance from the origin
BEND = 0.5  # slopes run from 1 - BEND to 1 + BEND, so under 1 the bend is invertible


class Intervened(NamedTuple):
    """Observations, the targets of each step, and the true factors."""

    x: np.ndarray
    targets: np.ndarray
    factors: np.ndarray


def intervened_sequence(
    steps: int,
    sizes: Any = (1, 1, 1, 1),
    dim: int = 10,
    *,
    rate: float = 0.3,
    mixing: str = "linear",
    rng: Any = 0,
) -> Intervened:
    """A sequence with known factors, which are Gaussian at each step so that ICA cannot find them.

    The factors follow z ← 0.9 Q z + noise for a random rotation Q. At each step, each target redraws
    its `sizes[j]` factors with chance `rate`. The observations are `dim` random linear mixtures.

    With `mixing="nonlinear"` the factors and targets are the same, and the observations are a smooth
    one-to-one function of them: twisted and bent twice, then laid on a curved surface in `dim` columns.
    """
    owners, streams = owners_of(sizes), Streams.of(rng)
    generator = streams.child("sequence").generator()
    steps, dim = whole_number("steps", steps, 2), whole_number("dim", dim, len(owners))
    one_of("mixing", mixing, MIXINGS)
    turn = 0.9 * block_diag(ortho_group.rvs(len(owners), random_state=generator))
    targets = generator.random((steps, owners[-1] + 1)) < fraction("rate", rate, 0.3)
    factors, redrawn = generator.normal(size=(steps, len(owners))), targets[:, owners]
    for t in range(1, steps):
        factors[t] = np.where(redrawn[t], factors[t], turn @ factors[t - 1] + math.sqrt(0.19) * factors[t])
    if mixing == "nonlinear":
        return Intervened(_warped(factors, dim, streams.child("mixture").generator()), targets, factors)
    return Intervened(factors @ generator.normal(size=(len(owners), dim)), targets, factors)


def owners_of(sizes: Any, count: int | None = None) -> np.ndarray:
    """The target that each dimension of the factors belongs to."""
    if sizes is None and count is not None:
        return np.arange(count)
    if np.ndim(sizes) != 1 or not len(sizes) or len(sizes) != (count or len(sizes)):
        raise InputError(f"sizes is {sizes!r}, but must give the dimensions of each target, as in (1, 2, 1).")
    return np.repeat(np.arange(len(sizes)), [whole_number("A size", size) for size in sizes])


def _warped(factors: np.ndarray, dim: int, generator: np.random.Generator) -> np.ndarray:
    """No step here is a layer of the network that learns to undo it, or the inverse of one."""
    points, k = factors, factors.shape[1]
    for _ in range(WARPS):
        points = _bent(_twisted(points @ block_diag(ortho_group.rvs(k, random_state=generator))))
    basis = np.linalg.qr(generator.normal(size=(dim, k)))[0]
    return _bent(points @ (basis.T * math.sqrt(dim / k)))


def _twisted(points: np.ndarray) -> np.ndarray:
    """Each pair of columns, turned by an angle that grows with its radius. A Gaussian stays Gaussian."""
    pairs = points.shape[1] // 2
    plane = points[:, :pairs] + 1j * points[:, pairs : 2 * pairs]
    plane *= np.exp(1j * TWIST * np.abs(plane))
    return np.column_stack([plane.real, plane.imag, points[:, 2 * pairs :]])


def _bent(points: np.ndarray) -> np.ndarray:
    return points + BEND * (np.hypot(1, points) - 1)
