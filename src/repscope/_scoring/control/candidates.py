"""The smooth functions of a control's coordinates, among which further terms are sought.

They come in families, each from its smoothest term to its roughest. The size of a column says how much of a
smooth effect is to be expected along it.
"""

from itertools import combinations_with_replacement

import numpy as np

from repscope._compute import memory
from repscope._compute.pool import spans
from repscope._compute.run import running

LEADING = 32  # the coordinates that get terms of their own
_WAVES = 256  # in all, if there are few coordinates
_FEWEST_WAVES = 24  # of each coordinate
_QUANTILES = 7  # through which ranks are smoothed
DIGITS = 9  # coordinates that differ only beyond these are the same
_LANDMARKS = 1024
_NEGLIGIBLE = 1e-9  # of the kernel's largest eigenvalue
_KERNEL_ROWS = 256  # that are interpolated at once
BYTES_PER_CANDIDATE = 12  # in each row: float32, whole and less the terms, and a little to work in


def require_room(needed: int) -> None:
    """Refuse a search that outgrows the budget. Fewer terms would fit, but the budget may change no score."""
    if needed > memory.SMALL:
        running().require(needed, "Finding the smooth effects of control", "rows")


def families_of(points: np.ndarray, classes: np.ndarray, linear: int) -> list[np.ndarray]:
    """For coordinates, of which the first `linear` are removed anyway, and the indicators of classes.

    The first family depends on all of them.
    """
    n, leading = len(points), points[:, :LEADING].round(DIGITS)
    leading = leading[:, np.ptp(leading, axis=0) > 0]
    count = min(n // 2, max(_FEWEST_WAVES, _WAVES // max(1, leading.shape[1])))
    if points.shape[1] + classes.shape[1] == 1:
        require_room(BYTES_PER_CANDIDATE * n * min(3 * _WAVES, 2 * len(np.unique(leading))))
        return [_waves(leading[:, 0], count), *_steps(leading[:, 0], 2 * _WAVES)]
    factors = np.hstack([leading, classes])[:, :LEADING].T
    width = _LANDMARKS + 2 * _WAVES + len(factors) * (count + len(factors)) + 2 * points.shape[1]
    require_room(BYTES_PER_CANDIDATE * n * width)
    squares = np.vecdot(points, points)
    families = [
        _of_kernel(np.hstack([_tamed(leading), points[:, LEADING:], classes])),
        *(_waves(column, count) for column in leading.T),
        *(step for column in leading.T for step in _steps(column, 2 * _WAVES // leading.shape[1])),
        *((first * second)[:, None] for first, second in combinations_with_replacement(factors, 2)),
        points[:, :linear] / np.sqrt(squares + squares.mean() / 4)[:, None],  # as rows at unit length have
        points[:, linear:],
    ]
    return [family.astype(np.float32, copy=False) for family in families if family.size]


def _waves(values: np.ndarray, count: int) -> np.ndarray:
    """Cosines of rising frequency, on a scale halfway between the values and their ranks."""
    from scipy.interpolate import PchipInterpolator

    distinct = np.unique(values)
    shares = np.linspace(0, 1, _QUANTILES)
    ranks = PchipInterpolator(np.quantile(distinct, shares), shares)(values)
    places = (ranks + (values - distinct[0]) / np.ptp(distinct)) / 2
    frequencies = np.arange(1, min(count + 1, len(distinct)))
    return (np.cos(np.outer(places, frequencies) * np.pi) / frequencies).astype(np.float32)


def _steps(values: np.ndarray, most: int) -> list[np.ndarray]:
    """A family of one term for each place at which the effect may jump."""
    starts = np.unique(values)[1:]
    return [(values >= start).astype(np.float32)[:, None] for start in starts[evenly_by(starts, most)]]


def _tamed(points: np.ndarray) -> np.ndarray:
    """At the same spread, but with outliers drawn in."""
    offsets = points - np.median(points, axis=0)
    tamed = np.arcsinh(offsets / np.abs(offsets).mean(axis=0))
    return tamed * points.std(axis=0) / tamed.std(axis=0)


def _of_kernel(points: np.ndarray) -> np.ndarray:
    """The principal components of a Matérn kernel. Beyond some rows it is interpolated from that many."""
    from scipy.spatial.distance import cdist

    points = points - points.mean(axis=0)
    squares = np.vecdot(points, points)

    def kernel(rows: np.ndarray) -> np.ndarray:
        distances = cdist(rows, landmarks) / np.sqrt(2 * squares.mean())
        return (1 + distances) * np.exp(-distances)

    landmarks = points[evenly_by(squares, _LANDMARKS)]
    values, vectors = np.linalg.eigh(kernel(landmarks))
    kept = np.flatnonzero(values > _NEGLIGIBLE * values[-1])[::-1]
    loadings = vectors[:, kept] / np.sqrt(values[kept])
    bands = spans(len(points), _KERNEL_ROWS)
    return np.vstack([(kernel(points[rows]) @ loadings).astype(np.float32) for rows in bands])


def evenly_by(values: np.ndarray, most: int) -> np.ndarray:
    """Rows from the whole range of the values, so that the order of the rows does not choose them."""
    places = np.linspace(0, len(values) - 1, min(most, len(values)))
    return np.argsort(values, kind="stable")[places.round().astype(int)]
