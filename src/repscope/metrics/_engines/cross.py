"""Linear CKA through `X.T @ Y[p]`, for when rows far outnumber columns. No n-by-n matrix exists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from repscope._base.progress import Advance
from repscope._compute import moments
from repscope._compute.bilinear import ROUNDING
from repscope._compute.columns import Columns, centre, row_terms
from repscope._compute.pool import parallel_map, spans
from repscope._compute.search import unit_scale
from repscope._data.layer import Layer
from repscope.metrics._base import Batch, Footprint, Route, Scorer, Workload

_FLOAT64_ENTRIES = 2**21  # smaller layers are quick in any precision


class _Linear(Protocol):
    unbiased: bool
    _cancels: bool

    def self_term(self, layer: Layer, squared_norm: float, biased: float) -> float: ...


class _Rows(NamedTuple):
    """Centred rows with a mean squared length of 1. A large layer is centred as it is read, not copied."""

    source: np.ndarray
    columns: Columns | None  # None once `source` is centred
    scale: float
    dtype: type[np.floating]

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        if isinstance(rows, np.ndarray) and self.source.flags.c_contiguous:
            values = self.source.take(rows, axis=0)  # quicker, but it copies any other array whole
        else:
            values = self.source[rows]
        return values if self.columns is None else centre(values, self.columns, self.scale, self.dtype)

    def squared_lengths(self) -> np.ndarray:
        if self.columns is None:
            return np.einsum("ij,ij->i", self.source, self.source)
        return row_terms(self.source, self.columns.unit, self.columns.mean)[1] * self.scale**2

    def batches(self) -> list[slice]:
        return spans(len(self.source), 1024)


class _Points(NamedTuple):
    rows: _Rows
    lengths: np.ndarray  # squared, less their mean of 1
    norm: float
    squared_norm: float  # of the Gram matrix


def is_cheaper(workload: Workload) -> bool:
    """Whether this route takes fewer operations than the bilinear engine."""
    widths = workload.widths_x + workload.widths_y
    preparing = workload.n**2 * (sum(widths) + 100 * len(widths))
    return through_cross(workload) < preparing + through_gram_null(workload)


def through_gram_null(workload: Workload) -> float:
    """In float32 operations. A gather from memory costs about as much as 24 of them."""
    cells = workload.layers[0] * workload.layers[1]
    return (workload.draws + 1) * workload.n**2 * max(1.5 * cells, 24)


def through_cross(workload: Workload) -> float:
    n, draws, (x, y) = workload.n, workload.draws + 1, (sum(workload.widths_x), sum(workload.widths_y))
    cells = workload.layers[0] * workload.layers[1]
    slow = 2 if n * max(*workload.widths_x, *workload.widths_y) <= _FLOAT64_ENTRIES else 1
    own = sum(width**2 for width in workload.widths_x + workload.widths_y)
    return slow * (n * own + draws * n * (2 * x * y + 100 * cells + 24 * y)) + 2e6 * sum(workload.layers)


def _cross(x: _Rows, y: _Rows, order: np.ndarray | None) -> float:
    """`|x.T @ y[order]|²`, a few rows at a time, with the running sum in float64. No order means y is x."""
    total = np.zeros((x.source.shape[1], y.source.shape[1]))
    for rows in x.batches():
        left = x.read(rows)
        total += left.T @ (left if order is None else y.read(order[rows]))
    return float(np.vdot(total, total))


def _u_centred(cross: np.ndarray | float, lengths: np.ndarray | float, n: int) -> np.ndarray | float:
    """The inner product of U-centred Gram matrices, from that of centred ones with trace n."""
    return cross - n / (n - 2) * lengths - n * n / (n - 1)


@dataclass(frozen=True)
class CrossProducts(Route):
    metric: _Linear
    _sided = False

    def prepare(self, layer: Layer) -> _Points:
        scale = unit_scale(layer.columns, layer.n)
        small = layer.n * layer.width <= _FLOAT64_ENTRIES
        dtypes: list[type[np.floating]] = [np.float32, np.float64]
        if small or self.metric._cancels:
            dtypes = [np.float64]
        for dtype in dtypes:
            rows = _Rows(layer.source(), layer.columns, scale, dtype)
            if small:
                rows = _Rows(rows.read(slice(None)), None, scale, dtype)
            squares = (
                np.einsum("ij,ij->i", *[rows.read(batch)] * 2, dtype=np.float64) for batch in rows.batches()
            )
            lengths = np.concatenate(list(squares)) - 1 if self.metric.unbiased else np.empty(0)
            biased = term = _cross(rows, rows, None)
            if self.metric.unbiased:
                term = float(_u_centred(biased, float(lengths @ lengths), layer.n))
            if term > 0.1 * biased:  # otherwise a few outlying rows cancel, and float32 is not enough
                break
        # Trace n makes the terms n² times those of a Gram matrix with trace 1.
        share = self.metric.self_term(layer, term / layer.n**2, biased / layer.n**2)
        return _Points(rows, lengths, layer.n * float(np.sqrt(share)), biased)

    def scorer(self, xs: Sequence[_Points], ys: Sequence[_Points], workload: Workload) -> Scorer:
        norms, n = np.outer([x.norm for x in xs], [y.norm for y in ys]), workload.n
        rough = any(side.rows.dtype is np.float32 for side in (*xs, *ys))

        def one(task: tuple[np.ndarray, _Points, _Points]) -> tuple[float, float]:
            order, x, y = task
            lengths = float(x.lengths @ y.lengths.take(order)) if self.metric.unbiased else 0.0
            return _cross(x.rows, y.rows, order), lengths

        def score(orders: np.ndarray, advance: Advance) -> Batch:
            tasks = [(order, x, y) for order in orders for x in xs for y in ys]
            small = n * max(workload.widths_x) * max(workload.widths_y) < 2**20
            terms = np.reshape(parallel_map(one, tasks, small, advance), (len(orders), *norms.shape, 2))
            cross = terms[..., 0]
            values = _u_centred(cross, terms[..., 1], n) if self.metric.unbiased else cross
            return Batch(values / norms, (ROUNDING if rough else 1e-12) * cross[0] / norms + 1e-15)

        return score

    def _moments(self, prepared: _Points) -> moments.Moments:
        rows, lengths, norm, squared_norm = prepared
        diagonal = lengths + 1 if self.metric.unbiased else rows.squared_lengths()
        sample = rows.read(moments.sampled_rows(len(diagonal))).astype(np.float32) / np.float32(np.sqrt(norm))
        return moments.of_centred_gram(
            diagonal / norm, squared_norm / norm**2, sample @ sample.T, whole=not self.metric.unbiased
        )

    def footprint(self, n: int, width: int) -> Footprint:
        size = 8 if n * width <= _FLOAT64_ENTRIES else 4
        return Footprint(held=n * (size * width + 8), working=16 * n + 24 * width * width + 2**24)
