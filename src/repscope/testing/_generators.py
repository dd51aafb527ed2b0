"""Pairs of synthetic representations that share a known amount of signal.

In all of them `strength=0` makes x and y independent, and `d` is one width or a pair of widths.
"""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from repscope._base import InputError, one_of, whole_number
from repscope._chance.streams import Streams
from repscope._questions.pair.planning import one_or_two

Widths = int | tuple[int, int]
NOISE_TYPES = ("gaussian", "student-t", "laplace", "mixture")


def _noise(kind: str, shape: tuple[int, int], generator: np.random.Generator) -> np.ndarray:
    """Independent entries of unit variance."""
    if kind == "laplace":
        return generator.laplace(scale=np.sqrt(0.5), size=shape)
    if kind == "student-t":
        return generator.standard_t(3, shape) / np.sqrt(3)
    values = generator.standard_normal(shape)
    if kind == "mixture":
        heavy = generator.random(shape) < 0.1
        values[heavy] = generator.standard_t(3, int(heavy.sum()))
        values /= np.sqrt(0.9 + 0.1 * 3)
    return values


def _mix(
    draw: Callable[[int], np.ndarray],
    latent: np.ndarray,
    d: Widths,
    strength: float,
    noise: float,
    generator: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """`s Z A + sqrt(1 - s²) N` for each side, with its own N from `draw` and its own orthonormal A."""
    usable = all(
        isinstance(value, numbers.Real) and 0 <= float(value) < np.inf for value in (strength, noise)
    )
    if not (usable and strength + noise > 0):
        raise InputError(
            f"strength is {strength!r} and noise is {noise!r}: both must be at least 0, and one above."
        )
    share, rank, sides = strength / np.hypot(strength, noise), latent.shape[1], []
    for width in one_or_two("d", d):
        values = draw(width)
        if strength > 0:
            if rank > width:
                raise InputError(f"rank is {rank}, but cannot exceed the width, {width}.")
            directions = np.linalg.qr(generator.standard_normal((width, rank)))[0].T
            values = share * latent @ directions + np.sqrt(1 - share**2) * values
        sides.append(values)
    return sides[0], sides[1]


def signal_pair(
    n: int,
    d: Widths,
    *,
    strength: float = 0.0,
    noise: float = 1.0,
    rank: int = 5,
    noise_type: str = "gaussian",
    rng: Any = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The signal model of Gröger et al. (2026): independent rows that share `rank` Gaussian factors.

    Each side is `s Z A + sqrt(1 - s²) N`, with `s = strength / sqrt(strength² + noise²)`. N has unit
    variance and is "gaussian", "student-t" (3 degrees of freedom), "laplace", or "mixture" (Gaussian,
    with 10% of the entries Student-t).
    """
    one_of("noise_type", noise_type, NOISE_TYPES)
    generator = Streams.of(rng).generator()
    latent = generator.standard_normal((whole_number("n", n), whole_number("rank", rank)))
    return _mix(
        lambda width: _noise(noise_type, (n, width), generator), latent, d, strength, noise, generator
    )


def layer_stacks(
    n: int,
    d: Widths,
    layers: Widths,
    *,
    strength: float = 0.0,
    noise: float = 1.0,
    rank: int = 5,
    rng: Any = 0,
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Two lists of layers, all independent except that the two last layers are a `signal_pair`."""
    generator = Streams.of(rng).generator()
    lasts = signal_pair(n, d, strength=strength, noise=noise, rank=rank, rng=generator)
    x, y = (
        [*generator.standard_normal((depth - 1, *last.shape)), last]
        for last, depth in zip(lasts, one_or_two("layers", layers), strict=True)
    )
    return x, y


def _check_correlation(correlation: float) -> None:
    if not (isinstance(correlation, numbers.Real) and 0 <= float(correlation) < 1):
        raise InputError(f"correlation is {correlation!r}, but must be at least 0 and below 1.")


def clustered_rows(
    groups: int,
    size: int,
    d: Widths,
    *,
    correlation: float = 0.5,
    strength: float = 0.0,
    noise: float = 1.0,
    rank: int = 2,
    rng: Any = 0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x, y and the group of each row. Rows of one group have this `correlation`, in signal and in noise."""
    _check_correlation(correlation)
    generator = Streams.of(rng).generator()
    labels = np.repeat(np.arange(whole_number("groups", groups)), whole_number("size", size))

    def draw(width: int) -> np.ndarray:
        centres, own = (
            generator.standard_normal((groups, width)),
            generator.standard_normal((len(labels), width)),
        )
        return np.sqrt(correlation) * centres[labels] + np.sqrt(1 - correlation) * own

    return *_mix(draw, draw(whole_number("rank", rank)), d, strength, noise, generator), labels


def time_series(
    n: int,
    d: Widths,
    *,
    correlation: float = 0.8,
    strength: float = 0.0,
    noise: float = 1.0,
    rank: int = 2,
    rng: Any = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Stationary AR(1) rows: each has this `correlation` with the one before, in signal and in noise."""
    from scipy.signal import lfilter

    _check_correlation(correlation)
    generator = Streams.of(rng).generator()

    def draw(width: int) -> np.ndarray:
        steps = generator.standard_normal((whole_number("n", n), width))
        steps[1:] *= np.sqrt(1 - correlation**2)
        return lfilter([1], [1, -correlation], steps, axis=0)

    return _mix(draw, draw(whole_number("rank", rank)), d, strength, noise, generator)
