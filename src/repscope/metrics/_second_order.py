"""Agreement of the distances from each row to its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from repscope._base import UndefinedError
from repscope._base.progress import Advance
from repscope._compute.local_cosines import Surroundings, mean_cosines
from repscope._compute.pool import parallel_map, spans
from repscope._data.layer import Layer
from repscope.metrics._base import Batch, Footprint, Scorer, Workload
from repscope.metrics._neighbours import Neighbourhood

_DRAWS_AT_ONCE = 32
_SMALL_EDGES = 2**17  # fewer are scored on one thread
# As shares of an RDM's largest entry: the rounding that equal rows can leave above 0, and below it.
_ZERO, _NEGATIVE = 1e-13, -1e-6


@dataclass(frozen=True)
class SecondOrderCosine(Neighbourhood):
    """The mean cosine of each row's distances to its neighbours on either side (Klabunde et al. 2024)."""

    name = "second-order-cosine"
    use = "As mknn, when it matters how near the neighbours are; raw scores are high even by chance"
    _width_effect = "move"

    def prepare(self, layer: Layer) -> Surroundings:
        distances = layer.distances(self.distance)
        largest = distances.max()
        if distances.min() < _NEGATIVE * largest:
            raise UndefinedError(
                f"it has negative distances (down to {distances.min():.3g}), as cross-validated ones can be, "
                "and this metric needs real distances. Use rsa, mknn or imbalance."
            )
        matrix = np.empty(distances.shape, np.float32)
        np.divide(distances, largest or 1, out=matrix)
        if layer.kind != "features":
            matrix[matrix < _ZERO] = 0
        lists = layer.neighbours(self.k, self.distance).indices.astype(np.uint32)
        return Surroundings(matrix, lists, np.take_along_axis(matrix, lists, axis=1))

    def scorer(self, xs: Sequence[Surroundings], ys: Sequence[Surroundings], workload: Workload) -> Scorer:
        def score(orders: np.ndarray, advance: Advance) -> Batch:
            values = np.empty((len(orders), len(xs), len(ys)))

            def fill(task: tuple[int, int, slice]) -> None:
                a, b, draws = task
                values[draws, a, b] = mean_cosines(xs[a], ys[b], orders[draws])

            parts = spans(len(orders), _DRAWS_AT_ONCE)
            tasks = [(a, b, draws) for b in range(len(ys)) for a in range(len(xs)) for draws in parts]
            parallel_map(fill, tasks, values.size * workload.n * self.k < _SMALL_EDGES, advance)
            # Rounding the distances turns a vector by up to eps, which moves a cosine by that times the sine.
            sines = np.sqrt(2 * (1 - values[0]).clip(min=0))
            return Batch(values, np.finfo(np.float32).eps * sines + 1e-12)

        return score

    def footprint(self, n: int, width: int) -> Footprint:
        search = super().footprint(n, width)
        return Footprint(held=4 * n * n + 8 * n * self.k, working=search.working + 24 * n * (n + width))
