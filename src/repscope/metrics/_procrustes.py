"""How well one layer can be rotated onto the other."""

from dataclasses import dataclass

import numpy as np

from repscope._data.layer import Layer
from repscope.metrics._base import EUCLIDEAN, Engine, Workload
from repscope.metrics._engines import nuclear as _nuclear
from repscope.metrics._engines.subspace import Factor, Subspace, unit_shape


@dataclass(frozen=True)
class Procrustes(Subspace):
    """The nuclear norm of X'Y over the two Frobenius norms (Ding et al. 2021)."""

    name = "procrustes"
    worst = 0.0
    _sided = False
    invariant_to = EUCLIDEAN
    use = "The same shape up to a rotation; hears weak directions more than cka does"
    _width_effect = "move"

    def engine(self, workload: Workload) -> Engine:
        if type(self) in (Procrustes, ShapeDistance) and _nuclear.is_cheaper(workload):
            return _nuclear.NuclearNorms(self, self._finish)
        return self

    def prepare(self, layer: Layer) -> Factor:
        return Factor(unit_shape(layer))

    def score(self, products: np.ndarray, x: Factor, y: Factor) -> np.ndarray:
        return self._finish(np.linalg.svd(products, compute_uv=False).sum(axis=1))

    def _finish(self, cosines: np.ndarray) -> np.ndarray:
        return cosines


@dataclass(frozen=True)
class ShapeDistance(Procrustes):
    """The arccosine of `Procrustes`, which obeys the triangle inequality (Williams et al. 2021)."""

    name = "shape-distance"
    lower_is_closer = True
    bound = 0.0
    worst = np.pi / 2
    use = "A true distance, for clustering or embedding many models"
    _sided = False

    def _finish(self, cosines: np.ndarray) -> np.ndarray:
        # Near 1 the arccosine would turn rounding of 1e-16 into a distance of 1e-8.
        return np.arccos(np.where(cosines > 1 - 1e-13, 1, cosines))
