"""The engine for metrics that are a function of the product of two prepared factors."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from repscope._compute.pool import parallel_map, spans
from repscope._data.layer import Layer
from repscope._progress import Advance
from repscope.metrics._base import Footprint, Metric, Scorer, Scores, Workload


class Factor(NamedTuple):
    """A layer as an (n, r) float64 matrix, with anything else that the metric keeps about it."""

    matrix: np.ndarray
    extra: Any = None


def unit_shape(layer: Layer) -> np.ndarray:
    """The centred rows at norm 1, rotated into n columns if they have more."""
    points = layer.centred()
    if points.shape[1] > layer.n:
        points = np.ascontiguousarray(np.transpose(np.linalg.qr(points.T, mode="r")))
    return points / np.linalg.norm(points)


class Factored(Metric):
    """A metric that prepares a `Factor`, and needs the rows of y's really permuted."""

    accepts = frozenset({"features", "kernel"})
    _rounding: ClassVar[float] = 1e-12

    @abstractmethod
    def prepare(self, layer: Layer) -> Factor: ...

    @abstractmethod
    def score_rows(self, x: Factor, y: Factor, permuted: np.ndarray) -> np.ndarray:
        """One score for each of a stack (draws, n, r) of y's matrix with permuted rows."""

    def scorer(self, xs: Sequence[Factor], ys: Sequence[Factor], workload: Workload) -> Scorer:
        def score(orders: np.ndarray, advance: Advance) -> Scores:
            values = np.empty((len(orders), len(xs), len(ys)))

            def fill(task: tuple[slice, int]) -> None:
                draws, b = task
                permuted = ys[b].matrix.take(orders[draws], axis=0)
                for a, x in enumerate(xs):
                    values[draws, a, b] = self.score_rows(x, ys[b], permuted)

            tasks = [
                (draws, b) for b, y in enumerate(ys) for draws in spans(len(orders), 2**17 // y.matrix.size)
            ]
            parallel_map(fill, tasks, advance=advance)
            return Scores(values, self._rounding)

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
