"""Rows or columns at length 1, whatever their units."""

import numpy as np

_SAFE = (1e-100, 1e100)  # magnitudes whose squares, and sums of those, float64 holds in full


def unit_rows(values: np.ndarray) -> np.ndarray:
    """Scale float64 rows to length 1, in place. A zero row stays zero."""
    with np.errstate(over="ignore"):
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
    unsafe = np.flatnonzero((lengths < _SAFE[0]) | (lengths > _SAFE[1]))
    if len(unsafe):
        values[unsafe] = _near_one(values[unsafe], axis=1)
        lengths[unsafe] = np.linalg.norm(values[unsafe], axis=1)
    values /= np.where(lengths > 0, lengths, 1)[:, None]
    return values


def unit_columns(values: np.ndarray) -> np.ndarray:
    """Centre float64 columns that vary, and scale them to length 1, in place."""
    _near_one(values, axis=0)
    values -= values[0].copy()  # exact where a column is a large offset and little else
    values -= values.mean(axis=0)
    values /= np.sqrt(np.einsum("ij,ij->j", values, values))
    return values


def _near_one(values: np.ndarray, axis: int) -> np.ndarray:
    """Scale each row or column, in place, by the power of two that brings its largest magnitude near 1."""
    largest = np.maximum(values.max(axis=axis, keepdims=True), -values.min(axis=axis, keepdims=True))
    exponents = np.frexp(largest)[1].clip(min=-1000)  # the inverse of a smaller power overflows
    values *= np.ldexp(1.0, -exponents)
    return values
