"""Matrices that are not features, and the angles between subspaces."""

from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._data.arrays import as_stored, refuse_non_finite


def read_matrix(value: Any, what: str) -> tuple[np.ndarray, float]:
    """A finite float64 copy of a matrix, which may be constant; and the rounding of its type."""
    stored = as_stored(value, what)
    if len(stored.shape) != 2 or 0 in stored.shape:
        raise InputError(f"{what} has shape {stored.shape}, but must be a matrix with rows and columns.")
    matrix = np.array(stored.read(), dtype=np.float64)
    refuse_non_finite(matrix, what)
    return matrix, stored.rounding


def read_vector(value: Any, what: str, length: int, each: str) -> np.ndarray:
    """A finite float64 copy of a list of `length` numbers, one for `each` of something."""
    vector = np.array(as_stored(value, what).read(), dtype=np.float64)
    if vector.shape not in ((length,), (length, 1)):
        raise InputError(f"{what} has shape {vector.shape}, but must be ({length},): one number per {each}.")
    refuse_non_finite(vector.reshape(-1, 1), what)
    return vector.ravel()


def centred_like(x: Any, mean: np.ndarray) -> np.ndarray:
    """New rows, less the mean row of a fit."""
    values, _ = read_matrix(x, "x")
    if values.shape[1] != len(mean):
        raise InputError(f"x has shape {values.shape}, but needs the {len(mean)} columns of the fit.")
    return values - mean


def near_one(matrix: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The matrix, or with `axis=0` each column, in the unit in which its largest value is near 1.

    Its squares then neither overflow nor vanish. The unit is a power of two, so nothing is rounded.
    """
    return np.ldexp(matrix, -unit_exponents(matrix, axis))


def unit_exponents(matrix: np.ndarray, axis: int | None = None) -> np.ndarray:
    return np.frexp(np.abs(matrix).max(axis=axis))[1]


def largest_sine(u: np.ndarray, v: np.ndarray) -> float:
    """The sine of the largest principal angle between the spans of two orthonormal bases."""
    # From the residual, not from the cosines, whose arccos turns an angle of 1e-9 into 0.
    residual = v - u @ (u.T @ v)
    return float(min(1.0, np.sqrt(max(0.0, np.linalg.eigvalsh(residual.T @ residual)[-1]))))
