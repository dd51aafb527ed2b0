"""Agreement unit by unit."""

from dataclasses import dataclass

import numpy as np

from repscope._data.layer import Layer
from repscope.metrics._base import Footprint, Remark
from repscope.metrics._engines.subspace import Factor, Subspace


@dataclass(frozen=True)
class Matching(Subspace):
    """The mean correlation of the best one-to-one pairing of units (Li et al. 2016)."""

    name = "matching"
    worst = -1.0
    _sided = False
    invariant_to = frozenset({"scale", "shift", "unit-order"})
    accepts = frozenset({"features"})
    use = "A score for a pairing of units. A shared space raises it too: compare_units tests that"
    _width_effect = "move"

    def _ignores_column_scale(self, side: str) -> bool:
        return True

    def prepare(self, layer: Layer) -> Factor:
        return Factor(layer.unit_columns())

    def score(self, products: np.ndarray, x: Factor, y: Factor) -> np.ndarray:
        from scipy.optimize import linear_sum_assignment

        return np.array([table[linear_sum_assignment(table, maximize=True)].mean() for table in products])

    def remarks(self, layer: Layer, prepared: Factor) -> list[Remark]:
        dead = layer.width - prepared.matrix.shape[1]
        return (
            [Remark("{:,.0f} constant units have no correlation, and are left out.", dead, "constant-units")]
            if dead
            else []
        )

    def footprint(self, n: int, width: int) -> Footprint:
        return Footprint(held=8 * n * width, working=24 * n * width + 16 * width * width)
