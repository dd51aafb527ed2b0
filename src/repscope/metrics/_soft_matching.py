"""Agreement unit by unit, between layers of any two widths."""

from dataclasses import dataclass

import numpy as np

from repscope._compute.transport import least_mean_cost, load_solver
from repscope.metrics._base import Engine, Footprint, Workload
from repscope.metrics._engines.subspace import Factor
from repscope.metrics._matching import Matching

_BYTES_PER_PAIR = 64  # of units: their correlation, cost and share of the plan, and the solver's arc


@dataclass(frozen=True)
class SoftMatching(Matching):
    """The mean correlation of units under the best transport between them (Khosla and Williams 2024)."""

    name = "soft-matching"
    _sided = False
    use = "As matching, with every unit of the wider layer counting"
    _rounding = 1e-9

    def engine(self, workload: Workload) -> Engine:
        load_solver()  # before any work is done, and before threads could import SciPy's parts at once
        return self

    def score(self, products: np.ndarray, x: Factor, y: Factor) -> np.ndarray:
        if products.shape[1] == products.shape[2]:  # a best plan is then a pairing, which is quicker to find
            return super().score(products, x, y)
        return np.array([1 - least_mean_cost((1 - table).clip(min=0)) for table in products])

    def footprint(self, n: int, width: int) -> Footprint:
        return Footprint(held=8 * n * width, working=24 * n * width + _BYTES_PER_PAIR * width * width)
