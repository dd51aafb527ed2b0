"""The singular values of a layer with and without centring.

A covariance matrix would be quicker still, but loses every singular value under 1e-8 of the largest.
"""

from typing import NamedTuple

import numpy as np

from repscope._compute import memory
from repscope.geometry._cloud import Cloud, triangle


class Singular(NamedTuple):
    """In the units of the layer's centred rows."""

    centred: np.ndarray
    uncentred: np.ndarray
    fourth: float  # the sum of the centred rows' lengths to the fourth power


def singular_values(layer: Cloud) -> Singular:
    n, d = layer.n, layer.d
    memory.require(8 * min(n, 20 * d) * d + 16 * min(n, d) ** 2, "The spectrum", "Use fewer columns.")
    core, mean, squares = _wide_core(layer) if n < d else _tall_core(layer)
    centred, uncentred = map(np.linalg.svdvals, (core, np.vstack([np.sqrt(n) * mean, core])))
    return Singular(
        above_rounding(centred[: min(n - 1, d)], max(n, d)),
        above_rounding(uncentred[: min(n, d)], max(n, d)),
        float(squares @ squares),
    )


def above_rounding(values: np.ndarray, longest_side: int) -> np.ndarray:
    """The singular values that float64 can tell from zero."""
    return values[values > values[0] * longest_side * 2.0**-52]


def _tall_core(layer: Cloud) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A matrix with the scatter of the centred rows; the mean row; each row's square length."""
    core, squares = np.empty((0, layer.d)), np.empty(layer.n)
    for place, block in layer.blocks(least=8 * layer.d):
        squares[place] = np.einsum("ij,ij->i", block, block)
        core = triangle(np.vstack([core, block]))
    return core, layer.mean, squares


def _wide_core(layer: Cloud) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same, in coordinates of the n + 1 dimensions that the rows and their mean span."""
    rows = np.empty((layer.n + 1, layer.d))
    rows[-1] = layer.mean
    for place, block in layer.blocks(least=1):
        rows[place] = block
    core = triangle(rows.T).T
    mean = core[-1].copy()
    core[-1] = 0
    return core, mean, np.einsum("ij,ij->i", core, core)[:-1]
