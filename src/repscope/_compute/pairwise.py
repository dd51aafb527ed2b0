"""n-by-n matrices of one layer: inner products, distances, centring and scaling."""

import numpy as np

from repscope._compute.columns import as_floats, row_terms
from repscope._compute.jit import is_small, kernel, readonly, summing_kernel, unfused_summing_kernel
from repscope._compute.pool import parallel_map, spans

_TILE = 1024
_NEGLIGIBLE = 1e-18  # products of smaller float32 numbers are denormal, and slow
TIE = 1e-11  # distances are computed to 12 digits, so those that agree to 11 are the same


def gram(points: np.ndarray) -> np.ndarray:
    """`points @ points.T` in fixed tiles, which idle threads can share without changing a bit."""
    if len(points) < 2 * _TILE:
        return points @ points.T
    out, tiles = np.empty((len(points),) * 2, points.dtype), spans(len(points), _TILE)

    def fill(pair: tuple[slice, slice]) -> None:
        rows, columns = pair
        np.matmul(points[rows], points[columns].T, out=out[rows, columns])
        if rows != columns:
            for band in spans(rows.stop - rows.start, 64):  # a band's transpose stays in cache
                out[columns, rows][:, band] = out[rows, columns][band].T

    parallel_map(fill, [(rows, columns) for i, rows in enumerate(tiles) for columns in tiles[: i + 1]])
    return out


@unfused_summing_kernel  # for nearly equal rows, the rounding of the products decides which distances tie
def squared_distance(points: np.ndarray, i: int, j: int, scale_i: float, scale_j: float) -> float:
    """`|scale_i points[i] - scale_j points[j]|²` in float64, free of the cancellation of inner products."""
    a, b, total = points[i], points[j], 0.0
    for c in range(len(a)):
        step = np.float64(a[c]) * scale_i - np.float64(b[c]) * scale_j
        total += step * step
    return total


@unfused_summing_kernel
def _listed_distances(
    points: np.ndarray, first: np.ndarray, second: np.ndarray, scales: np.ndarray, out: np.ndarray
) -> None:
    for pair in range(len(first)):  # calling `squared_distance` would double the time to compile
        i, j, total = first[pair], second[pair], 0.0
        for c in range(points.shape[1]):
            step = points[i, c] * scales[i] - points[j, c] * scales[j]
            total += step * step
        out[pair] = total


def listed_distances(
    points: np.ndarray, first: np.ndarray, second: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """The squared distance of each listed pair of rows, with each row times its float64 scale."""
    points = as_floats(points)
    if is_small(len(first) * points.shape[1]):
        with np.errstate(all="ignore"):
            steps = points[first] * scales[first, None] - points[second] * scales[second, None]
            return np.einsum("ij,ij->i", steps, steps)
    out = np.empty(len(first))
    _listed_distances(points, first.astype(np.int64), second.astype(np.int64), scales, out)
    return out


@kernel
def _squared_distances(products: np.ndarray, points: np.ndarray, unit: float) -> np.ndarray:
    n = len(products)
    out, norms = np.empty((n, n)), np.diag(products).copy()
    for i in range(n):
        for j in range(n):
            out[i, j] = (norms[i] + norms[j]) - 2 * products[i, j]
        for j in range(i):
            if out[i, j] < 1e-3 * (norms[i] + norms[j]):
                out[i, j] = out[j, i] = squared_distance(points, i, j, unit, unit)
    return out


def squared_distances(products: np.ndarray, points: np.ndarray, unit: float = 1.0) -> np.ndarray:
    """From the float64 inner products of `points * unit`, about any origin, to 12 digits.

    Close pairs, where the products cancel, are computed from the points: equal rows give exactly 0.
    """
    return _squared_distances(readonly(products), readonly(points), unit)


@summing_kernel
def _row_sums(matrix: np.ndarray, diagonal: bool) -> np.ndarray:
    sums = np.empty(len(matrix))
    for i in range(len(matrix)):
        row, left, right = matrix[i], 0.0, 0.0
        for value in row[:i]:
            left += value
        for value in row[i + 1 :]:
            right += value
        sums[i] = left + right + (row[i] if diagonal else 0.0)
    return sums


@kernel
def _subtract(matrix: np.ndarray, effects: np.ndarray) -> np.ndarray:
    out = np.empty(matrix.shape)
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            out[i, j] = matrix[i, j] - (effects[i] + effects[j])
    return out


def double_centre(matrix: np.ndarray) -> np.ndarray:
    """A symmetric matrix less its row and column means, in float64."""
    matrix = as_floats(np.asarray(matrix))
    means = _row_sums(matrix, True) / len(matrix)
    return _subtract(matrix, means - means.mean() / 2)


def u_centre(matrix: np.ndarray) -> np.ndarray:
    """The centring that ignores the diagonal, and whose inner products are the unbiased HSIC."""
    matrix, n = as_floats(np.asarray(matrix)), len(matrix)
    small = is_small(matrix.size)
    sums = matrix.sum(1, np.float64, where=~np.eye(n, dtype=bool)) if small else _row_sums(matrix, False)
    offsets = (sums - sums.sum() / (2 * (n - 1))) / (n - 2)
    out = matrix - (offsets[:, None] + offsets) if small else _subtract(matrix, offsets)
    np.fill_diagonal(out, 0)
    return out


def norm(matrix: np.ndarray) -> float:
    """The Frobenius norm, summed in float64."""
    if is_small(matrix.size):
        values = as_floats(matrix).astype(np.float64, copy=False)
        return float(np.sqrt(np.einsum("ij,ij", values, values)))
    return float(np.sqrt(row_terms(matrix, 1.0, np.zeros(matrix.shape[1]))[0].sum()))


@kernel
def _scale(values: np.ndarray, factor: float, out: np.ndarray) -> None:
    for i in range(len(values)):
        value = values[i] * factor
        out[i] = value if abs(value) > _NEGLIGIBLE else 0.0


def scaled_to_float32(matrix: np.ndarray, factor: float) -> np.ndarray:
    if is_small(matrix.size):
        with np.errstate(all="ignore"):
            values = np.multiply(as_floats(matrix), factor, dtype=np.float64)
            values[~(np.abs(values) > _NEGLIGIBLE)] = 0
            return values.astype(np.float32)
    out = np.empty(matrix.shape, np.float32)
    _scale(as_floats(matrix).reshape(-1), factor, out.reshape(-1))
    return out
