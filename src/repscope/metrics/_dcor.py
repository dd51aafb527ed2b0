"""Distance correlation."""

from dataclasses import dataclass

import numpy as np

from repscope._compute.pairwise import double_centre
from repscope._data.layer import Layer
from repscope._data.precomputed import none_negative
from repscope.metrics._base import EUCLIDEAN
from repscope.metrics._engines.bilinear import Bilinear


@dataclass(frozen=True)
class DistanceCorrelation(Bilinear):
    """Distance correlation (Székely et al. 2007): zero in the limit only under independence."""

    name = "dcor"
    worst = 0.0
    _sided = False
    invariant_to = EUCLIDEAN
    use = "Any kind of dependence, with no parameter to choose"
    _width_effect = "lower"

    def matrix(self, layer: Layer) -> np.ndarray:
        distances = layer.distances()
        return double_centre(np.sqrt(none_negative(distances)) if layer.squared else distances)

    def finish(self, cosines: np.ndarray) -> np.ndarray:
        return np.sqrt(cosines.clip(min=0))
