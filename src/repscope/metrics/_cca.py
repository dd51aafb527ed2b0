"""Canonical correlation analysis and its variants."""

import math
from dataclasses import dataclass

import numpy as np

from repscope._base import InputError, whole_number
from repscope._data.layer import Layer
from repscope.metrics._base import EUCLIDEAN, Engine, Remark, Workload
from repscope.metrics._engines import complements as _complements
from repscope.metrics._engines.subspace import Factor, Subspace, narrowed, squared_singular_values

# With columns of unit length, a direction this weak is float32's rounding of collinear columns.
_NEGLIGIBLE = 1e-6
_PERFECT = 1e-11  # a squared correlation this close to 1 is 1, but for rounding


def _basis(layer: Layer) -> np.ndarray:
    """An orthonormal basis of the centred columns, whatever their units."""
    left, values, _ = np.linalg.svd(narrowed(layer.unit_columns()), full_matrices=False)
    return np.ascontiguousarray(left[:, values > _NEGLIGIBLE])


@dataclass(frozen=True)
class CCA(Subspace):
    """The mean canonical correlation, over the smaller of the two ranks (Hotelling 1936)."""

    name = "cca"
    worst = 0.0
    _sided = False
    invariant_to = frozenset({"linear", "shift"})
    use = "Is one a linear image of the other? Needs far more rows than columns"
    _width_effect = "move"
    _rounding = 1e-7  # roots of eigenvalues, which take a third of the time of singular values

    def engine(self, workload: Workload) -> Engine:
        if type(self) in (CCA, SVCCA) and _complements.is_cheaper(workload):
            return _complements.Complements(self)
        return self

    def prepare(self, layer: Layer) -> Factor:
        return Factor(_basis(layer))

    def score(self, products: np.ndarray, x: Factor, y: Factor) -> np.ndarray:
        return np.sqrt(squared_singular_values(products).clip(0, 1)).mean(axis=1)

    def remarks(self, layer: Layer, prepared: Factor) -> list[Remark]:
        rank = prepared.matrix.shape[1]
        text = (
            "its {:,.0f} directions are at least half as many as the rows, which makes canonical "
            "correlations high, up to 1, for any data. Keep fewer with svcca:components=, or use more rows."
        )
        return [Remark(text, rank, "high-rank")] if 2 * rank >= layer.n else []


@dataclass(frozen=True)
class SVCCA(CCA):
    """`CCA` of each side's leading principal components (Raghu et al. 2017).

    Args:
        variance: The share of the variance to keep. The default is 0.99.
        components: A number of components to keep, in place of `variance`.
    """

    variance: float | None = None
    components: int | None = None

    name = "svcca"
    _sided = False
    invariant_to = EUCLIDEAN
    use = "As cca, without the directions of little variance; components= suits wide layers"

    def __post_init__(self) -> None:
        if self.variance is not None and self.components is not None:
            raise InputError(
                f"svcca has variance={self.variance} and components={self.components}. Give only one."
            )
        if self.components is not None:
            whole_number("The components of svcca", self.components)
        if self.variance is not None and not (
            isinstance(self.variance, int | float) and 0 < self.variance <= 1
        ):
            raise InputError(
                f"The variance of svcca is {self.variance!r}, but must be above 0 and at most 1."
            )

    def prepare(self, layer: Layer) -> Factor:
        left, values, _ = np.linalg.svd(narrowed(layer.centred()), full_matrices=False)
        shares = np.cumsum(values**2) / np.sum(values**2)
        wanted = self.components or int(np.searchsorted(shares, (self.variance or 0.99) - 1e-14)) + 1
        return Factor(
            np.ascontiguousarray(left[:, : min(wanted, np.sum(values > _NEGLIGIBLE / 10 * values[0]))])
        )


@dataclass(frozen=True)
class PWCCA(CCA):
    """Canonical correlations, weighted by how much of x each accounts for (Morcos et al. 2018)."""

    name = "pwcca"
    symmetric = False
    invariant_to = frozenset({"scale", "shift", "unit-order"})
    accepts = frozenset({"features"})
    use = "As cca, with weight on the directions that x's units really use"
    _sided = False

    def _ignores_column_scale(self, side: str) -> bool:
        return side == "y"

    def prepare(self, layer: Layer) -> Factor:
        basis = _basis(layer)
        return Factor(basis, layer.centred().T @ basis)

    def score_rows(self, x: Factor, y: Factor, permuted: np.ndarray) -> np.ndarray:
        if type(self) is PWCCA and max(x.matrix.shape[1], y.matrix.shape[1]) >= len(x.matrix) - 1:
            return np.ones(len(permuted))  # one side spans every centred direction, so all correlations are 1
        return super().score_rows(x, y, permuted)

    def score(self, products: np.ndarray, x: Factor, y: Factor) -> np.ndarray:
        count = min(products.shape[1:])
        squares, directions = np.linalg.eigh(products @ products.mT)
        squares = squares[:, -count:].clip(0, 1)
        loadings = x.extra @ directions[..., -count:]
        weights = np.abs(loadings).sum(axis=1)
        for draw, shared in enumerate(np.sum(squares > 1 - _PERFECT, axis=1)):
            if shared > 1:
                weights[draw, -shared:] = _mean_weight(loadings[draw, :, -shared:])
        return (weights * np.sqrt(squares)).sum(axis=1) / weights.sum(axis=1)


def _mean_weight(loadings: np.ndarray) -> float:
    """The mean weight of all directions in a space, from the loadings of x's columns on any basis of it.

    Where several correlations are 1, as they must be once the two ranks sum to more than the rows, every
    basis of their space is canonical. Rounding would pick one, and with it the weights.
    """
    size = loadings.shape[1]
    mean_cosine = math.exp(math.lgamma(size / 2) - math.lgamma((size + 1) / 2)) / math.sqrt(math.pi)
    return mean_cosine * float(np.linalg.norm(loadings, axis=1).sum())
