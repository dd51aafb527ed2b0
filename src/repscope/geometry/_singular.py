"""The singular values of a layer with and without centring, for the price of one SVD.

A covariance matrix would be quicker still, but loses every singular value under 1e-8 of the largest.
"""

import ctypes
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy
from numba.extending import get_cython_function_address
from scipy.linalg import blas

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
    centred, uncentred = _with_and_without(core, np.sqrt(n) * mean)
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
        step = max(8 * layer.d, 2**15 // layer.d)
        for start in range(0, len(block), step):
            rows = block[start : start + step]
            stack = np.empty((len(core) + len(rows), layer.d), order="F")
            stack[: len(core)], stack[len(core) :] = core, rows
            core = triangle(stack) if len(stack) > 1.3 * layer.d else stack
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


def _with_and_without(core: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The singular values of `core`, which is overwritten, and those of `core` with `row` added.

    Once `row` is reflected onto the first axis, which bidiagonalisation never moves, the same
    bidiagonal serves both: the added row only puts one more entry before it.
    """
    core, length = np.asfortranarray(core), float(np.linalg.norm(row))
    if length > 0:
        mirror = row / length
        mirror[0] += np.copysign(1, mirror[0])
        along = blas.dgemv(1.0, core, mirror)
        core = blas.dger(-2 / (mirror @ mirror), along, mirror, a=core, overwrite_a=True)
    height, width = core.shape
    diagonal, above, left, right = np.zeros((4, width))
    work = np.empty(64 * (height + width))
    _lapack("dgebrd", height, width, core, height, diagonal, above, left, right, work, len(work))
    longer, beside = np.append(length, above), np.append(diagonal, 0.0)
    _lapack("dlasq1", width, diagonal, above, work)
    _lapack("dlasq1", width + 1, longer, beside, work)
    return diagonal, longer


def _lapack(name: str, *arguments: int | np.ndarray) -> None:
    """Call a routine that SciPy exports to compiled code but does not wrap for Python."""
    integer = _lapack_integer()
    status = np.zeros(1, integer)
    arrays = [np.array([value], integer) if isinstance(value, int) else value for value in arguments]
    _routine(name, len(arrays) + 1)(*(array.ctypes.data for array in (*arrays, status)))
    if status[0]:
        raise np.linalg.LinAlgError(f"LAPACK's {name} failed with status {status[0]}.")


@cache
def _lapack_integer() -> type[np.signedinteger]:
    """The integers that those routines take. From 1.18 on, SciPy can be built with 64-bit ones."""
    build = scipy.show_config(mode="dicts").get("Build Dependencies", {}).get("blas", {})
    return np.int64 if build.get("cython blas ilp64") else np.intc


@cache
def _routine(name: str, count: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(address)
