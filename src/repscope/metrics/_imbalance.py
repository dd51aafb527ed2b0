"""Information imbalance: do the neighbours in x tell where a row lies in y?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope._base.progress import Advance
from repscope._compute.pool import parallel_map, spans
from repscope._compute.ranks import row_ranks
from repscope._data.layer import Layer
from repscope.metrics._base import Batch, Footprint, Remark, Scorer, Workload, zero_row_remarks
from repscope.metrics._neighbours import Neighbourhood

_EDGES_AT_ONCE = 2**16
_ROUNDING = 1e-14  # the sums of ranks are exact


@dataclass(frozen=True)
class Imbalance(Neighbourhood):
    """2/n times the mean rank in y of each row's nearest neighbours in x (Glielmo et al. 2022).

    Chance is 1. The least score is (k + 1)/n, so the bound of 0 is reached only in the limit of many rows.
    """

    k: Any = 1
    distance: str = "euclidean"

    name = "imbalance"
    lower_is_closer = True
    bound = 0.0
    worst = 2.0
    symmetric = False
    use = "Does x hold what y holds? Low one way and high the other means that x holds more"
    _always_shown = ()

    def prepare(self, layer: Layer) -> np.ndarray:
        """The neighbour lists of x, or the ranks of y."""
        if layer.side == "x":
            return layer.neighbours(self.k, self.distance).indices
        return row_ranks(layer.distances(self.distance))

    def remarks(self, layer: Layer, prepared: np.ndarray) -> list[Remark]:
        if layer.side == "x":
            return super().remarks(layer, prepared)
        return zero_row_remarks(layer, self.distance)

    def scorer(self, xs: Sequence[np.ndarray], ys: Sequence[np.ndarray], workload: Workload) -> Scorer:
        n, edges = workload.n, workload.n * self.k

        def score(orders: np.ndarray, advance: Advance) -> Batch:
            totals = np.empty((len(orders), len(xs), len(ys)))

            def fill(task: tuple[slice, int]) -> None:
                draws, a = task
                partners = orders[draws].astype(np.intp)
                places = n * partners[:, :, None] + partners.take(xs[a], axis=1)
                for b, ranks in enumerate(ys):
                    totals[draws, a, b] = ranks.take(places).sum(axis=(1, 2), dtype=np.float64)

            parts = spans(len(orders), _EDGES_AT_ONCE // edges)
            tasks = [(draws, a) for draws in parts for a in range(len(xs))]
            parallel_map(fill, tasks, totals.size * edges < _EDGES_AT_ONCE, advance)
            return Batch(2 * totals / (n * edges), _ROUNDING)

        return score

    def footprint(self, n: int, width: int) -> Footprint:
        ranking = 24 * n * (n + width)
        return Footprint(held=4 * n * n, working=max(ranking, super().footprint(n, width).working))
