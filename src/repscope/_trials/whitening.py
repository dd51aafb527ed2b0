"""Patterns in units of their noise. No matrix is larger than the residuals themselves."""

from typing import NamedTuple

import numpy as np

from repscope._base import Fix, InputError
from repscope._compute.pool import spans

_MEANS_ROUNDING = 1e-13  # of a channel's size: what taking a mean off equal values can leave
_LEAST_EIGENVALUE = 1e-8  # of a correlation matrix that can be inverted
_BAND_ENTRIES = 2**22


class NoiseRows(NamedTuple):
    """Rows of noise about their means, in float64 that may be overwritten."""

    values: np.ndarray
    freedom: int  # the rows, less the means that were taken off
    rounding: np.ndarray | float = 0.0  # in each channel, if they were not computed from the trials


def whiten(
    patterns: np.ndarray, residuals: NoiseRows, shrink: bool, rounding: np.ndarray, what: str
) -> np.ndarray:
    """Patterns whose inner products are x′Wy, without the channels whose noise is only rounding.

    W is the inverse of the variances, or with `shrink`, of the covariance shrunk towards them.
    """
    noise = residuals.values
    lengths = np.sqrt(np.einsum("ij,ij->j", noise, noise))
    deviations = lengths / np.sqrt(residuals.freedom)
    floor = np.maximum(rounding + residuals.rounding, _MEANS_ROUNDING * np.abs(patterns).max(axis=0))
    noisy = deviations > floor
    patterns = patterns[:, noisy]
    patterns /= deviations[noisy]
    if not shrink or noisy.sum() < 2:
        return patterns
    if not noisy.all():
        noise = noise[:, noisy]
    noise /= lengths[noisy]
    return _decorrelated(patterns, noise, residuals.freedom, what)


def _decorrelated(patterns: np.ndarray, noise: np.ndarray, freedom: int, what: str) -> np.ndarray:
    """`patterns` times the inverse root of λI + (1 − λ)R, where R is `noise.T @ noise`."""
    wide = noise.shape[1] > len(noise)
    products = noise @ noise.T if wide else noise.T @ noise  # both have R's eigenvalues, apart from zeros
    share = _shrinkage(noise, float(np.vdot(products, products)), freedom)
    values, vectors = np.linalg.eigh(products)
    shrunk = share + (1 - share) * values.clip(min=0)
    if (share if wide else shrunk[0]) < _LEAST_EIGENVALUE:
        raise InputError(
            f"The noise covariance of {what} cannot be inverted, as its channels are copies of each other "
            f"or the residuals are too few. Use {Fix(noise='diag')}."
        )
    roots = np.sqrt(shrunk)
    if not wide:
        return (patterns @ vectors / roots) @ vectors.T
    # Outside the span of the noise the factor is 1/√λ. Inside it, the correction is (1/root − 1/√λ) over the
    # eigenvalue, in a form that holds for an eigenvalue of 0 too.
    outside = np.sqrt(share)
    correction = -(1 - share) / (outside * roots * (outside + roots))
    inside = ((patterns @ noise.T @ vectors) * correction) @ vectors.T @ noise
    patterns /= outside
    patterns += inside
    return patterns


def _shrinkage(noise: np.ndarray, squared_norm: float, freedom: int) -> float:
    """λ of Schäfer and Strimmer (2005), scaled as in rsatoolbox, for columns of length 1.

    It is the sampling variance of the correlations over their squares, both summed over pairs of channels.
    """
    n, width = noise.shape
    squares = squared_norm - width
    if squares <= _LEAST_EIGENVALUE:
        return 1.0
    fourth = 0.0
    for rows in spans(n, _BAND_ENTRIES // width):
        energy = noise[rows] ** 2
        fourth += float(np.sum(energy.sum(axis=1) ** 2) - np.vdot(energy, energy))
    return float(np.clip(n * ((n - 1) * fourth / squares - 1) / freedom**2, 0, 1))
