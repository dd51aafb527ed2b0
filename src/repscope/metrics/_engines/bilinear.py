"""The engine for metrics that are a cosine between two symmetric matrices."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from repscope._base import InputError, UndefinedError
from repscope._base.progress import Advance
from repscope._compute import moments, pairwise
from repscope._compute.bilinear import ROUNDING, InnerProducts
from repscope._data.layer import Layer
from repscope.metrics._base import Batch, Footprint, Metric, Scorer, Workload


class Bilinear(Metric):
    """A metric that is the cosine between one symmetric (n, n) matrix per layer.

    Write `matrix`, and `finish` if the score is an increasing function of the cosine.
    """

    accepts = frozenset({"features", "kernel", "rdm"})

    @abstractmethod
    def matrix(self, layer: Layer) -> np.ndarray:
        """The layer's symmetric matrix, centred as the metric needs. Its scale does not matter."""

    def finish(self, cosines: np.ndarray) -> np.ndarray:
        """The score for each cosine, as an increasing function of it. By default the cosine itself."""
        return cosines

    def prepare(self, layer: Layer) -> np.ndarray:
        matrix = np.asarray(self.matrix(layer))
        if matrix.shape != (layer.n, layer.n):
            raise InputError(
                f"{self.name}.matrix returned shape {matrix.shape}, but must return {(layer.n,) * 2}."
            )
        prepared = self._scaled(matrix, pairwise.norm(matrix))
        edge = max(1, layer.n // 8)  # only one triangle is read, so asymmetry would otherwise pass unseen
        if np.abs(prepared[::edge] - prepared[:, ::edge].T).max() > 1e-4 * np.abs(prepared[::edge]).max():
            raise InputError(
                f"{self.name}.matrix returned a matrix that is not symmetric. Return (m + m.T) / 2."
            )
        return prepared

    def _scaled(self, matrix: np.ndarray, length: float) -> np.ndarray:
        if not np.isfinite(length):
            raise InputError(f"{self.name}.matrix returned NaN or infinity. It must be finite.")
        if length == 0:
            raise UndefinedError(
                "all its pairs of rows are equally alike, which leaves no structure to compare."
            )
        return pairwise.scaled_to_float32(matrix, 1 / length)

    def scorer(self, xs: Sequence[np.ndarray], ys: Sequence[np.ndarray], workload: Workload) -> Scorer:
        unfinished = self._cosines(xs, ys, workload)

        def score(orders: np.ndarray, advance: Advance) -> Batch:
            cosines, rounding, _ = unfinished(orders, advance)
            return Batch(self.finish(cosines), self.finish(cosines[0] + rounding) - self.finish(cosines[0]))

        return score

    def _cosines(self, xs: Sequence[np.ndarray], ys: Sequence[np.ndarray], workload: Workload) -> Scorer:
        products, n = InnerProducts(xs, ys, workload.layers), workload.n
        traces = [[np.trace(matrix, dtype=np.float64) for matrix in side] for side in (xs, ys)]
        diagonal = np.outer(traces[0], traces[1]) / n

        def score(orders: np.ndarray, advance: Advance) -> Batch:
            cosines = products(orders, advance)
            # Only the long sums off the diagonal can round the same way many times over.
            rounding = ROUNDING * np.abs(cosines[0] - diagonal) + 1e-6 / np.sqrt(n) + 1e-7 * np.abs(diagonal)
            return Batch(cosines, rounding)

        return score

    def _moments(self, prepared: np.ndarray) -> moments.Moments:
        return moments.of_matrix(prepared)

    def footprint(self, n: int, width: int) -> Footprint:
        return Footprint(held=6 * n * n, working=36 * n * n + 24 * n * width)
