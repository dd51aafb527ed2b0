"""The cosine of each row with its partner, once one layer is rotated onto the other."""

from dataclasses import dataclass

import numpy as np

from repscope._data.layer import Layer
from repscope._data.precomputed import features_of
from repscope._data.scaling import unit_rows
from repscope.metrics._base import Footprint, Remark, zero_row_remarks
from repscope.metrics._engines.subspace import Factor, Factored, narrowed

_NEGLIGIBLE = 1e-14  # a singular value of X'Y, for layers of norm 1


@dataclass(frozen=True)
class AlignedCosine(Factored):
    """The mean cosine of paired rows after the best rotation, without centring (Klabunde et al. 2024)."""

    name = "aligned-cosine"
    worst = -1.0
    _sided = False
    invariant_to = frozenset({"rotation", "scale"})
    use = "As procrustes, with every row counting equally and the origin kept"
    _width_effect = "move"
    _rounding = 1e-9  # singular vectors are less exact than singular values

    def prepare(self, layer: Layer) -> Factor:
        """The rows' directions, and their lengths as one more column, so that both are permuted together."""
        if layer.kind == "kernel":
            points = features_of(np.asarray(layer.source(), np.float64) * layer.unit)
            points[layer.zero_rows()] = 0
        else:
            points = narrowed(layer.values() * layer.unit)
        directions = unit_rows(points.copy())
        lengths = np.einsum("ij,ij->i", points, directions)
        return Factor(np.column_stack([directions, lengths / np.linalg.norm(lengths)]))

    def score_rows(self, x: Factor, y: Factor, permuted: np.ndarray) -> np.ndarray:
        first, second = x.matrix[:, :-1], permuted[..., :-1]
        weights = x.matrix[:, -1:] * permuted[..., -1:]
        left, values, right = np.linalg.svd(first.T @ (weights * second), full_matrices=False)
        # Where a singular value is 0, either sign of its vectors fits as well. The mean of the two is 0.
        rotations = (left * (values > _NEGLIGIBLE)[:, None, :]) @ right
        return np.sum(rotations * (first.T @ second), axis=(1, 2)) / len(first)

    def remarks(self, layer: Layer, prepared: Factor) -> list[Remark]:
        return zero_row_remarks(layer, "cosine")

    def footprint(self, n: int, width: int) -> Footprint:
        rank = min(n, width)
        return Footprint(held=8 * n * (rank + 1), working=32 * n * width + 64 * rank * rank)
