"""The intrinsic dimension of a cloud of points, from the distances to their nearest neighbours."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import exprel

from repscope._base import Note, Undefined, UndefinedError, one_of, whole_number
from repscope._chance.streams import Streams
from repscope._compute.search import nearest
from repscope._data import Stored, as_features
from repscope.geometry._cloud import Cloud
from repscope.geometry._dimension_result import METHODS, DimensionCurve, IntrinsicDimension, is_unfilled
from repscope.geometry._layers import one_or_all
from repscope.geometry._neighbours import Among, AmongFeatures, AmongPairs
from repscope.geometry._pairs import Pairs
from repscope.geometry._sampling import ALPHA

MAX_ROWS = 10_000
_TIE = 1e-5  # log ratios under this are equal distances, rounded differently
_MOST_TIED, _MOST_NEAR = 0.05, 0.01  # the shares of rows with tied neighbours, and with a near-duplicate
_NEAR = 0.01  # of the distance to the second neighbour
_MOST_BY_CHANCE = 0.005  # the share of rows that may be left out as duplicates when they are not


def intrinsic_dimension(
    x: Any, method: str = "twonn", *, k: int = 20, max_rows: int | None = MAX_ROWS, rng: Any = 0
) -> Any:
    """Estimate it as an `IntrinsicDimension`, or a dict of them for several layers.

    Args:
        x: An (n, d) array, an `RDM` of any distances or a `Kernel`; a list or dict of them, or `Features`.
        method: "twonn" (Facco et al. 2017), "mle" (Levina and Bickel 2004), or "gride" (Denti et al. 2022),
            which gives the dimension against scale as a `DimensionCurve`.
        k: The neighbours for "mle". For "gride", the largest scale, which takes 2k neighbours.
        max_rows: The most rows to use, as the search costs their number squared; None for all.
        rng: An int, a Generator, or None.
    """
    one_of("method", method, METHODS)
    k = 2 if method == "twonn" else whole_number("k", k, 2 if method == "mle" else 1)
    most = None if max_rows is None else whole_number("max_rows", max_rows, _neighbours_for(method, k) + 1)
    streams = Streams.of(rng)
    features = as_features(x, "x")
    return one_or_all(features, lambda layer: measure_dimension(layer, streams, method, k, most), read=_read)


def _neighbours_for(method: str, k: int) -> int:
    return 2 * k if method == "gride" else k


def _read(stored: Stored, name: str, what: str) -> Cloud | Pairs:
    """Distances stay distances, since the estimate needs no points."""
    if stored.kind == "features":
        return Cloud.read(stored, name, what)
    return Pairs.read(stored, what).as_metric()


def measure_dimension(
    layer: Cloud | Pairs, streams: Streams, method: str = "twonn", k: int = 2, most: int | None = MAX_ROWS
) -> IntrinsicDimension:
    if isinstance(layer, Cloud) and layer.pairs is not None:
        layer = layer.pairs
    among = AmongPairs(layer) if isinstance(layer, Pairs) else AmongFeatures(layer)
    distinct, duplicates = _distinct_rows(among, most, streams)
    count = _neighbours_for(method, k)
    if len(distinct) <= count:
        fix = " Use a smaller k." if count > 2 else ""
        raise UndefinedError(
            f"{layer.what} has {len(distinct)} distinct rows, but this estimate needs more than {count}.{fix}"
        )
    rows, distances = _without_twins(among, distinct, method, count)
    n, notes = len(rows), []
    duplicates += len(distinct) - n
    if duplicates:
        text = f"The intrinsic dimension leaves out duplicate rows: {duplicates:,} were found."
        notes.append(Note("duplicates-left-out", text, rows=duplicates))
    if n + duplicates < layer.n:
        text = f"The intrinsic dimension is that of {n:,} random rows of the {layer.n:,} (max_rows)."
        notes.append(Note("dimension-of-a-sample", text, rows=n))
    dimension = math.nan if _near_duplicates(distances).any() else _sound_estimate(distances, method)
    if math.isnan(dimension):
        why = "distances to neighbours tie, as on a lattice or with coarsely rounded values"
        if _near_duplicates(distances).any():
            why = "many rows nearly repeat another, and cannot be told from those that are close by chance"
        notes.append(Undefined("dimension", f"The intrinsic dimension is undefined: {why}."))

    singular = among.singular_values(rows)
    if singular is None:
        cause = "gaussian_baseline is undefined: no points in a Euclidean space have these distances."
        notes.append(Undefined("gaussian_baseline", cause))
        of_gaussian = distances[:0]  # no rows, whose estimate is NaN
    else:
        gaussian = streams.child("gaussian").generator().standard_normal((n, len(singular)), np.float32)
        gaussian *= singular / singular[0]
        of_gaussian = nearest(gaussian, count)[1]
    baseline = _estimate(of_gaussian, method)
    at_least = is_unfilled(dimension, n)
    result = IntrinsicDimension(dimension, baseline, method, k, n, duplicates, at_least, notes=tuple(notes))
    if method != "gride":
        return result
    return _with_curve(result, distances, of_gaussian, unit=layer.size if isinstance(layer, Pairs) else 1.0)


def _with_curve(
    largest: IntrinsicDimension, distances: np.ndarray, of_gaussian: np.ndarray, unit: float
) -> DimensionCurve:
    """GRIDE's result at its largest scale, with all the smaller ones."""
    ks = np.unique([*2 ** np.arange(largest.k.bit_length()), largest.k])
    dimensions = np.array([_sound_estimate(distances[:, : 2 * k], "gride") for k in ks])
    fields = dict(vars(largest))
    if np.isnan(dimensions).any() and not math.isnan(largest.dimension):
        cause = "The intrinsic dimension is undefined at some scales, where distances to neighbours tie."
        fields["notes"] = (*largest.notes, Undefined("dimensions", cause))
    return DimensionCurve(
        **fields,
        ks=ks,
        scales=np.array([unit * distances[:, [k - 1, 2 * k - 1]].mean() for k in ks]),
        dimensions=dimensions,
        gaussian_baselines=np.array([_estimate(of_gaussian[:, : 2 * k], "gride") for k in ks]),
    )


def _distinct_rows(among: Among, most: int | None, streams: Streams) -> tuple[np.ndarray, int]:
    """Up to `most` distinct rows, taken in a random order; and how many repeats were passed over."""
    first: dict[Hashable, int] = {}
    duplicates = 0
    for row in streams.child("rows").generator().permutation(among.layer.n).tolist():
        if len(first) == most:
            break
        duplicates += first.setdefault(among.key(row), row) != row
    return np.sort(list(first.values())), duplicates


def _without_twins(among: Among, rows: np.ndarray, method: str, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows less those that repeat another, or nearly so, and their distances to k neighbours."""
    places, all_distances = among.nearest(rows, k)
    kept, distances, gaps = rows, all_distances, []
    # A row may have more copies than k, so merge nearest neighbours until none is a twin.
    while (
        twins := _near_duplicates(distances) | (distances[:, 0] <= among.rounding(kept, kept[places[:, 0]]))
    ).any():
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
    if method == "gride":
        k = distances.shape[1] // 2
        return _gride(logs[:, k - 1], k)
    if method == "mle":
        mean = logs.mean()
    else:  # the largest tenth of the ratios are censored, not dropped, which would bias the estimate up
        ratios, kept = np.sort(logs[:, 0]), 9 * len(logs) // 10
        mean = np.minimum(ratios, ratios[kept - 1]).sum() / (kept - 1)
    return float(1 / mean) if mean > _TIE else math.nan


def _gride(logs: np.ndarray, k: int) -> float:
    """Where the likelihood peaks, given each row's log ratio of its 2k-th to its k-th distance."""
    n, total = len(logs), logs.sum()
    if total <= n * _TIE:
        return math.nan

    def slope(d: float) -> float:
        # 1 / exprel(-t) is t / (1 - exp(-t)), and stays finite where two distances tie.
        return float((n - 1 + (k - 1) * np.sum(1 / exprel(-d * logs))) / d - (2 * k - 1) * total)

    # That term lies between t and t + 1, which puts the root well inside these ends.
    return float(brentq(slope, (n - 1) / (2 * k * total), 2 * n / total))


def _sound_estimate(distances: np.ndarray, method: str) -> float:
    """NaN if the distances that it compares often tie, as the estimators take them to be continuous."""
    k = distances.shape[1] // 2 if method == "gride" else 1
    tied = np.sum(distances[:, 2 * k - 1] <= distances[:, k - 1] * (1 + _TIE / 10))
    return math.nan if tied > max(2, _MOST_TIED * len(distances)) else _estimate(distances, method)


def _near_duplicates(distances: np.ndarray) -> np.ndarray:
    """The rows whose nearest is far nearer than their second, if chance does not explain so many."""
    first, second = distances[:, 0], distances[:, 1]
    near = (first < _NEAR**2 * np.median(second)) | (first < _NEAR * second)
    # In m dimensions chance gives a share of _NEAR**m, and such rows come in pairs.
    expected = len(near) * _NEAR ** max(1, np.fmin(_estimate(distances[:, :2], "twonn"), 2))
    return near & (near.sum() > max(_MOST_NEAR * len(near), expected + 8 * math.sqrt(expected)))
