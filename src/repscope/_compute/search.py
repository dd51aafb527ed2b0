"""Exact nearest neighbours with fair ties, in O(n k) memory.

Float32 inner products rank the candidates, each within a known margin. Only where margins overlap
is the float64 distance computed, and only where those agree too is the order drawn at random.
"""

from collections.abc import Callable

import numpy as np

from repscope._base.progress import advance
from repscope._compute.columns import Columns, as_floats, centre, column_stats, row_terms
from repscope._compute.jit import readonly
from repscope._compute.pairwise import TIE, listed_distances
from repscope._compute.pool import parallel_map, spans
from repscope._compute.search_insertion import select_by_insertion
from repscope._compute.search_sorting import select_by_sorting
from repscope._compute.search_space import COSINE, EUCLIDEAN, GIVEN, MARGIN, KeyTerms, Neighbours

_ROUNDING = 2e-7  # bounds the error of a number up to 1 that is rounded to float32
_SORTED_ROWS = 2048  # with more, the kernel's quicker scan repays its compilation


def _search(
    products: Callable[[slice], np.ndarray],
    points: np.ndarray,
    space: KeyTerms,
    k: int,
    seed: int,
    cut_from: int = 0,
) -> Neighbours:
    n = len(points)
    out = Neighbours(
        indices=np.empty((n, k), np.int32), cosines=np.zeros((n, k)), tied=np.empty((n, k), np.bool_)
    )
    blocks = spans(n, min(512, max(32, 2**25 // n)))

    def select(rows: slice) -> None:
        arguments = (readonly(products(rows)), rows.start, points, space, seed, out)
        if max(n, cut_from) > _SORTED_ROWS or not select_by_sorting(*arguments):
            select_by_insertion(*arguments)

    parallel_map(select, blocks, advance=advance)
    return out


def search_points(
    points: np.ndarray,
    columns: Columns,
    scale: float,
    k: int,
    cosine: bool,
    seed: int,
    products: np.ndarray | None = None,
    cut_from: int = 0,
) -> Neighbours:
    """Neighbours among float `points`. `products`, if given, is the Gram matrix of their `centre`.

    `cut_from` counts the rows of which these are a part: the many blocks of a long layer are not small work.
    """
    if products is None:
        centred = centre(points, columns, scale, np.float32)
    return _search(
        lambda rows: centred[rows] @ centred.T if products is None else products[rows],
        points,
        space_of(points, columns, scale, cosine),
        k,
        seed,
        cut_from,
    )


def space_of(points: np.ndarray, columns: Columns, scale: float, cosine: bool) -> KeyTerms:
    """How the inner products of the `centre` of these rows rank them."""
    whole, squares, along = row_terms(points, columns.unit, columns.mean) * scale**2
    lengths = np.sqrt(squares)
    if cosine:  # x_i · x_j = c_i · c_j + c_i · mean + c_j · mean + |mean|², with c the centred rows
        mean_square = float(np.sum((columns.mean * scale) ** 2))
        norms = np.sqrt(whole)
        weight = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        return KeyTerms(
            shift=along + mean_square,
            weight=weight,
            offset=along * weight,
            reach=MARGIN * lengths + 1e-13 * np.sqrt(mean_square),
            length=lengths * weight,
            blur=1e-14 * mean_square * weight,
            slack=1e-13 * norms,
            scale=weight * (columns.unit * scale),
            floor=1e-26,
            mode=COSINE,
        )
    blur = 4 * TIE * squares
    return KeyTerms(
        shift=np.zeros(len(points)),
        weight=np.ones(len(points)),
        offset=-squares / 2,
        reach=MARGIN * lengths,
        length=lengths,
        blur=blur,
        slack=blur,
        scale=np.full(len(points), columns.unit, np.float64),
        floor=0.0,
        mode=EUCLIDEAN,
    )


def search_distances(distances: np.ndarray, k: int, seed: int) -> Neighbours:
    """Neighbours by a given float64 matrix."""
    largest, zeros = float(np.abs(distances).max()) or 1.0, np.zeros(len(distances))
    space = KeyTerms(
        shift=zeros,
        weight=np.ones(len(distances)),
        offset=zeros,
        reach=zeros,
        length=zeros,
        blur=zeros,
        slack=np.full(len(distances), _ROUNDING),
        scale=zeros,
        floor=0.0,
        mode=GIVEN,
    )
    return _search(
        lambda rows: (distances[rows] / -largest).astype(np.float32), as_floats(distances), space, k, seed
    )


def unit_scale(columns: Columns, n: int) -> float:
    """The factor that gives centred rows a mean squared length of 1, safely inside float32's range."""
    total = float(columns.scatter.sum())
    return float(np.sqrt(n / total)) if total > 0 else 1.0


def nearest(points: np.ndarray, k: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each finite row's k nearest other rows (k < n), nearest first, and their Euclidean distances."""
    points = as_floats(points)
    columns = column_stats(points)
    indices = search_points(points, columns, unit_scale(columns, len(points)), k, False, seed).indices
    rows = np.repeat(np.arange(len(points)), k)
    squares = listed_distances(points, rows, indices.ravel(), np.full(len(points), columns.unit))
    return indices, np.sqrt(squares).reshape(indices.shape) / columns.unit
