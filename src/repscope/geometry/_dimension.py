"""The intrinsic dimension of a cloud of points, from the distances to their nearest neighbours."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from repscope._compute.search import nearest
from repscope._data import Stored, as_features
from repscope._errors import UndefinedError, one_of, whole_number
from repscope.geometry._cloud import Cloud, one_or_all
from repscope.geometry._neighbours import AmongFeatures, AmongPairs, Neighbourhood
from repscope.geometry._pairs import Pairs
from repscope.geometry._result import Result, figure
from repscope.geometry._sampling import ALPHA
from repscope.inference.streams import Streams

METHODS = {"twonn": "TwoNN", "mle": "maximum likelihood"}
MAX_ROWS = 10_000
_TIE = 1e-5  # log ratios under this are equal distances, rounded differently
_MOST_BY_CHANCE = 0.005  # the share of rows that may be left out as duplicates when they are not


@dataclass(frozen=True, eq=False, repr=False)
class IntrinsicDimension(Result):
    """The dimension of the surface that the rows lie on, at the scale of their nearest neighbours.

    Attributes:
        dimension: The estimate; NaN if the distances to neighbours tie, as on a lattice.
        gaussian_baseline: The estimate for as many Gaussian points with the same covariance. A
            dimension well under it is structure that the spectrum does not show. NaN for
            distances that no points in a Euclidean space have.
        method, k: The estimator, and the neighbours that it used.
        n: The distinct rows that were used.
        duplicates: The rows that repeat another, exactly or but for rounding, and were left out.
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
        x: An (n, d) array, an `RDM` of any distances or a `Kernel`; a list or dict of them, or `Features`.
        method: "twonn" (Facco et al. 2017), or "mle" (Levina and Bickel 2004).
        k: The neighbours for "mle".
        max_rows: The most rows to use, as the search costs their number squared; None for all.
        rng: An int, a Generator, or None.
    """
    k = 2 if one_of("method", method, METHODS) == "twonn" else whole_number("k", k, 2)
    most, streams = None if max_rows is None else whole_number("max_rows", max_rows, k + 1), Streams.of(rng)
    return one_or_all(
        as_features(x, "x"), lambda layer: measure_dimension(layer, streams, method, k, most), read=_read
    )


def _read(stored: Stored, name: str, what: str) -> Cloud | Pairs:
    """Distances stay distances, since the estimate needs no points."""
    return Cloud.read(stored, name, what) if stored.kind == "features" else Pairs.read(stored, what)


def measure_dimension(
    layer: Cloud | Pairs, streams: Streams, method: str = "twonn", k: int = 2, most: int | None = MAX_ROWS
) -> IntrinsicDimension:
    if isinstance(layer, Cloud) and layer.pairs is not None:
        layer = layer.pairs
    among = AmongPairs(layer) if isinstance(layer, Pairs) else AmongFeatures(layer)
    distinct, duplicates = _distinct_rows(among, most, streams)
    if len(distinct) <= k:
        raise UndefinedError(
            f"{layer.what} has {len(distinct)} distinct rows, but this estimate needs more than {k}."
        )
    rows, distances = _without_twins(among, distinct, method, k)
    n, notes = len(rows), []
    duplicates += len(distinct) - n
    if duplicates:
        notes.append(f"The intrinsic dimension leaves out duplicate rows: {duplicates:,} were found.")
    if n + duplicates < layer.n:
        notes.append(f"The intrinsic dimension is that of {n:,} random rows of the {layer.n:,} (max_rows).")
    dimension = _estimate(distances, method)
    notes += _doubts(distances, dimension)

    singular, baseline = among.singular_values(rows), math.nan
    if singular is None:
        notes.append("gaussian_baseline is undefined: no points in a Euclidean space have these distances.")
    else:
        gaussian = streams.child("gaussian").generator().standard_normal((n, len(singular)), np.float32)
        gaussian *= singular / singular[0]
        baseline = _estimate(nearest(gaussian, k)[1], method)
    return IntrinsicDimension(dimension, baseline, method, k, n, duplicates, notes=tuple(notes))


def _distinct_rows(among: Neighbourhood, most: int | None, streams: Streams) -> tuple[np.ndarray, int]:
    """Up to `most` distinct rows, taken in a random order; and how many repeats were passed over."""
    first: dict[Hashable, int] = {}
    duplicates = 0
    for row in streams.child("rows").generator().permutation(among.layer.n).tolist():
        if len(first) == most:
            break
        duplicates += first.setdefault(among.key(row), row) != row
    return np.sort(list(first.values())), duplicates


def _without_twins(
    among: Neighbourhood, rows: np.ndarray, method: str, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows less those that repeat another but for rounding, and their distances to k neighbours."""
    places, all_distances = among.nearest(rows, k)
    kept, distances, gaps = rows, all_distances, []
    # A row may have more copies than k, so merge nearest neighbours until none is a twin.
    while (twins := distances[:, 0] <= among.rounding(kept, kept[places[:, 0]])).any():
        gaps.append(distances[twins, 0])
        links = coo_array((np.ones(twins.sum()), (np.flatnonzero(twins), places[twins, 0])), (len(kept),) * 2)
        groups = connected_components(links, directed=False)[1]
        kept = kept[np.sort(np.unique(groups, return_index=True)[1])]
        if len(kept) <= k:
            return rows, all_distances
        places, distances = among.nearest(kept, k)
    if not gaps:
        return rows, all_distances

    # Dense rows of a coarse type are also within rounding of each other, and thinning them would raise the
    # estimate. In m dimensions, a share of about closeness**m of the rows has so near a neighbour by chance.
    closeness = np.median(np.concatenate(gaps)) / np.median(distances[:, 0])
    by_chance = closeness ** np.fmin(_estimate(distances, method), 2)  # capped, as thinning inflates m
    if by_chance <= min(_MOST_BY_CHANCE, ALPHA * (1 - len(kept) / len(rows))):
        return kept, distances
    return rows, all_distances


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
    if np.mean((first < 1e-4 * np.median(second)) | (first < 1e-3 * second)) > 0.01:
        notes.append(
            "Over 1% of the rows are near-duplicates of another, which pulls the intrinsic dimension down. "
            "Remove them."
        )
    return notes
