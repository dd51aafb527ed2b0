"""The engine for metrics that are a function of the product of two prepared factors."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from repscope._base.progress import Advance, portion
from repscope._compute.pool import parallel_map, spans
from repscope._data.layer import Layer
from repscope.metrics._base import Batch, Footprint, Metric, Route, Scorer, Workload

_STACK_ENTRIES = 2**17  # of the permuted copies that are scored at once


class Factor(NamedTuple):
    """A layer as an (n, r) float64 matrix, with anything else that the metric keeps about it."""

    matrix: np.ndarray
    extra: Any = None


def unit_shape(layer: Layer) -> np.ndarray:
    """The centred rows at norm 1, rotated into n columns if they have more."""
    points = narrowed(layer.centred())
    return points / np.linalg.norm(points)


def narrowed(points: np.ndarray) -> np.ndarray:
    """Rows with more columns than there are rows, rotated into a lower triangle. Others as they are."""
    if points.shape[1] <= len(points):
        return points
    return np.ascontiguousarray(np.transpose(np.linalg.qr(points.T, mode="r")))


def squared_singular_values(products: np.ndarray) -> np.ndarray:
    """For each matrix of a stack, ascending, and to within 1e-16 of the largest: some may be negative."""
    if products.shape[1] > products.shape[2]:
        products = products.mT
    return np.linalg.eigvalsh(products @ products.mT)


class Factored(Metric):
    """A metric that prepares a `Factor`, and needs the rows of y's really permuted."""

    _preparing_share = 0.05
    accepts = frozenset({"features", "kernel"})
    _rounding: ClassVar[float] = 1e-12

    @abstractmethod
    def prepare(self, layer: Layer) -> Factor: ...

    @abstractmethod
    def score_rows(self, x: Factor, y: Factor, permuted: np.ndarray) -> np.ndarray:
        """One score for each of a stack (draws, n, r) of y's matrix with permuted rows.

        Or scores (draws, r) of channels that do not affect each other, whose mean is then the score.
        """

    def scorer(self, xs: Sequence[Factor], ys: Sequence[Factor], workload: Workload) -> Scorer:
        def score(orders: np.ndarray, advance: Advance) -> Batch:
            values, peaks = np.full((2, len(orders), len(xs), len(ys)), np.nan)

            def fill(task: tuple[slice, int]) -> None:
                draws, b = task
                permuted = ys[b].matrix.take(orders[draws], axis=0)
                for a, x in enumerate(xs):
                    scores = self.score_rows(x, ys[b], permuted)
                    if scores.ndim == 1:
                        values[draws, a, b] = scores
                    else:
                        values[draws, a, b], peaks[draws, a, b] = scores.mean(axis=1), scores.max(axis=1)

            sizes = [_STACK_ENTRIES // y.matrix.size for y in ys]
            tasks = [(draws, b) for b, size in enumerate(sizes) for draws in spans(len(orders), size)]
            parallel_map(fill, tasks, advance=advance)
            if np.isnan(peaks).all():
                return Batch(values, self._rounding)
            return Batch(values, self._rounding, peaks.max(axis=(1, 2)).tolist())

        return score

    def footprint(self, n: int, width: int) -> Footprint:
        rank = min(n, width)
        return Footprint(held=8 * rank * (n + width), working=32 * n * width + 48 * rank * rank)


class Subspace(Factored):
    """A metric that is a function of `x.matrix.T @ y.matrix`. Write `prepare` and `score`."""

    @abstractmethod
    def score(self, products: np.ndarray, x: Factor, y: Factor) -> np.ndarray:
        """One score for each product in a stack of shape (draws, columns of x, columns of y)."""

    def score_rows(self, x: Factor, y: Factor, permuted: np.ndarray) -> np.ndarray:
        return self.score(x.matrix.T @ permuted, x, y)


@dataclass(frozen=True)
class Shortcut(Route):
    """A quicker way to the scores of a built-in metric. It would ignore what a subclass of that overrides."""

    metric: Factored

    def footprint(self, n: int, width: int) -> Footprint:
        return self.metric.footprint(n, width)


def pair_scorer(
    score_pair: Callable[[Any, Any, np.ndarray], tuple[np.ndarray, float]],
    xs: Sequence[Any],
    ys: Sequence[Any],
) -> Scorer:
    """From a function of two layers, each with a `matrix`, and a few orders.

    That returns a score for each order, and the rounding of the first.
    """

    def score(orders: np.ndarray, advance: Advance) -> Batch:
        values, rounding = np.empty((len(orders), len(xs), len(ys))), np.empty((len(xs), len(ys)))

        def fill(task: tuple[int, int]) -> None:
            a, b = task
            parts = spans(len(orders), _STACK_ENTRIES // max(1, xs[a].matrix.size, ys[b].matrix.size))
            found = parallel_map(lambda part: score_pair(xs[a], ys[b], orders[part]), parts, advance=per_pair)
            values[:, a, b] = np.concatenate([scores for scores, _ in found])
            rounding[a, b] = found[0][1]

        per_pair = portion(advance, 1 / rounding.size)
        parallel_map(fill, [(a, b) for a in range(len(xs)) for b in range(len(ys))])
        return Batch(values, rounding)

    return score
