"""The intrinsic dimension of a cloud of points, from the distances to their nearest neighbours."""

import math
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np

from repscope._compute.search import nearest
from repscope._data import as_features
from repscope._errors import UndefinedError, one_of, whole_number
from repscope.geometry._cloud import Cloud, one_or_all
from repscope.geometry._result import Result, figure
from repscope.geometry._singular import singular_values
from repscope.inference.streams import Streams

METHODS = {"twonn": "TwoNN", "mle": "maximum likelihood"}
MAX_ROWS = 10_000
_TIE = 1e-5  # log ratios under this are equal distances, rounded differently


@dataclass(frozen=True, eq=False, repr=False)
class IntrinsicDimension(Result):
    """The dimension of the surface that the rows lie on, at the scale of their nearest neighbours.

    Attributes:
        dimension: The estimate; NaN if the distances to neighbours tie, as on a lattice.
        gaussian_baseline: The estimate for as many Gaussian points with the same covariance. A
            dimension well under it is structure that the spectrum does not show.
        method, k: The estimator, and the neighbours that it used.
        n: The distinct rows that were used.
        duplicates: The repeated rows that were met, and left out.
    """

    dimension: float
    gaussian_baseline: float
    method: str
    k: int
    n: int
    duplicates: int

    @property
    def verdict(self) -> str:
        return (
            f"Intrinsic dimension {figure(self.dimension)} by {METHODS[self.method]} on {self.n:,} rows. "
            f"Gaussian points with the same covariance read {figure(self.gaussian_baseline)}."
        )


def intrinsic_dimension(
    x: Any, method: str = "twonn", *, k: int = 20, max_rows: int | None = MAX_ROWS, rng: Any = 0
) -> Any:
    """Estimate it as an `IntrinsicDimension`, or a dict of them for several layers.

    Args:
        x: An (n, d) array, a list or dict of them, or `Features`.
        method: "twonn" (Facco et al. 2017), or "mle" (Levina and Bickel 2004).
        k: The neighbours for "mle".
        max_rows: The most rows to use, as the search costs their number squared; None for all.
        rng: An int, a Generator, or None.
    """
    k = 2 if one_of("method", method, METHODS) == "twonn" else whole_number("k", k, 2)
    most, streams = None if max_rows is None else whole_number("max_rows", max_rows, k + 1), Streams.of(rng)
    return one_or_all(as_features(x, "x"), lambda layer: measure_dimension(layer, streams, method, k, most))


def measure_dimension(
    layer: Cloud, streams: Streams, method: str = "twonn", k: int = 2, most: int | None = MAX_ROWS
) -> IntrinsicDimension:
    rows, duplicates = _distinct_rows(layer.values, most, streams)
    n, notes = len(rows), []
    if n <= k:
        raise UndefinedError(f"{layer.what} has {n} distinct rows, but this estimate needs more than {k}.")
    if duplicates:
        notes.append(f"The intrinsic dimension leaves out duplicate rows: {duplicates:,} were found.")
    if n + duplicates < layer.n:
        notes.append(f"The intrinsic dimension is that of {n:,} random rows of the {layer.n:,} (max_rows).")
    points = layer.values if n == layer.n else layer.values[rows]
    distances = nearest(points, k)[1]
    dimension = _estimate(distances, method)
    notes += _doubts(distances, dimension)

    singular = singular_values(layer.of(points)).centred
    gaussian = streams.child("gaussian").generator().standard_normal((n, len(singular)), np.float32)
    gaussian *= singular / singular[0]
    baseline = _estimate(nearest(gaussian, k)[1], method)
    return IntrinsicDimension(dimension, baseline, method, k, n, duplicates, notes=tuple(notes))


def _distinct_rows(values: np.ndarray, most: int | None, streams: Streams) -> tuple[np.ndarray, int]:
    """Up to `most` distinct rows, taken in a random order; and how many repeats were passed over."""
    first: dict[bytes, int] = {}
    duplicates = 0
    for row in streams.child("rows").generator().permutation(len(values)).tolist():
        if len(first) == most:
            break
        # Adding 0 turns -0.0 into 0.0, which is the same point in other bytes.
        digest = blake2b((values[row] + 0).tobytes(), digest_size=16).digest()
        duplicates += first.setdefault(digest, row) != row
    return np.sort(list(first.values())), duplicates


def _estimate(distances: np.ndarray, method: str) -> float:
    # Rows can be distinct, yet closer than a square in float64 can hold.
    distances = distances[distances[:, 0] > 0]
    if len(distances) < 3:
        return math.nan
    logs = np.log(distances[:, -1:] / distances[:, :-1])
    if method == "mle":
        mean = logs.mean()
    else:  # the largest tenth of the ratios are censored, not dropped, which would bias the estimate up
        ratios, kept = np.sort(logs[:, 0]), 9 * len(logs) // 10
        mean = np.minimum(ratios, ratios[kept - 1]).sum() / (kept - 1)
    return float(1 / mean) if mean > _TIE else math.nan


def _doubts(distances: np.ndarray, dimension: float) -> list[str]:
    notes, first, second = [], distances[:, 0], distances[:, 1]
    if math.isnan(dimension):
        notes.append("The intrinsic dimension is undefined: distances to neighbours tie, as on a lattice.")
    elif np.sum(second <= first * (1 + _TIE / 10)) > max(2, 0.05 * len(first)):
        notes.append(
            "Many rows have two neighbours at the same distance, as on a lattice or with coarsely rounded "
            "values, so the intrinsic dimension is unreliable."
        )
    elif dimension > math.log2(len(first)):
        notes.append(
            f"{len(first):,} rows cannot fill so many dimensions, so the intrinsic dimension reads low. Take "
            "it as a lower bound, and compare it only at equal n."
        )
    if np.mean(first < 1e-4 * np.median(second)) > 0.01:
        notes.append(
            "Over 1% of the rows are near-duplicates of another, which pulls the intrinsic dimension down. "
            "Remove them."
        )
    return notes
