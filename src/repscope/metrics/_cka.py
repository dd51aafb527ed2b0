"""Centred kernel alignment with the linear kernel, in its three estimators."""

from dataclasses import dataclass

import numpy as np

from repscope._base import UndefinedError
from repscope._compute import pairwise
from repscope._data.layer import Layer
from repscope.metrics._base import EUCLIDEAN, Engine, Footprint, Remark, Workload
from repscope.metrics._engines import cross as _cross
from repscope.metrics._engines.bilinear import Bilinear

AS_EUCLIDEAN = Remark(
    "the RDM's entries are read as Euclidean distances. rsa makes no such assumption.",
    code="rdm-as-euclidean",
)


@dataclass(frozen=True)
class CKA(Bilinear):
    """Linear CKA (Kornblith et al. 2019), which equals the RV coefficient."""

    name = "cka"
    worst = 0.0
    invariant_to = EUCLIDEAN
    use = "The published CKA; its chance level grows with width"
    unbiased = False
    _cancels = False  # whether the self term is always a small difference, for which float32 is not enough
    _sided = False

    def matrix(self, layer: Layer) -> np.ndarray:
        return layer.rough_gram()

    def self_term(self, layer: Layer, squared_norm: float, biased: float) -> float:
        """The layer's term in the denominator, from squared norms of its Gram matrix at trace 1."""
        return squared_norm

    def engine(self, workload: Workload) -> Engine:
        lean = self._lean_engine(workload)
        return lean if lean is not None and _cross.is_cheaper(workload) else self

    def _lean_engine(self, workload: Workload) -> Engine | None:
        if workload.precomputed or type(self) not in (CKA, UnbiasedCKA, DependentColumnsCKA):
            return None  # the other route needs features, and would ignore what a subclass overrides
        return _cross.CrossProducts(self)

    @property
    def _has_zero_chance(self) -> bool:
        return type(self) in (UnbiasedCKA, DependentColumnsCKA)

    @property
    def _width_effect(self) -> str | None:
        return None if self.unbiased else "lower"

    def remarks(self, layer: Layer, prepared: np.ndarray) -> list[Remark]:
        return [AS_EUCLIDEAN] if layer.kind == "rdm" and not layer.squared else []

    def footprint(self, n: int, width: int) -> Footprint:
        return Footprint(
            held=6 * n * n, working=(24 if self.unbiased or width > 4096 else 8) * n * n + 12 * n * width
        )


@dataclass(frozen=True)
class UnbiasedCKA(CKA):
    """Linear CKA from the unbiased HSIC (Song et al. 2012), whose mean under shuffling is 0."""

    name = "cka-unbiased"
    worst = -1.0
    use = "The usual global view; led by the directions of largest variance"
    unbiased = True
    _sided = False

    def matrix(self, layer: Layer) -> np.ndarray:
        return pairwise.u_centre(layer.gram())

    def prepare(self, layer: Layer) -> np.ndarray:
        sources = [layer.gram] if self._cancels else [layer.rough_gram, layer.gram]
        for source in sources:
            gram = source()
            matrix, whole = pairwise.u_centre(gram), pairwise.norm(gram)
            length = pairwise.norm(matrix)
            if length > 0.03 * whole:  # otherwise the centring has cancelled float32's digits
                break
        # Cross-validated distances can give a trace of any sign, and only its size is wanted.
        trace = abs(float(np.trace(gram, dtype=np.float64))) or whole
        return self._scaled(
            matrix, trace * np.sqrt(self.self_term(layer, (length / trace) ** 2, (whole / trace) ** 2))
        )

    def self_term(self, layer: Layer, squared_norm: float, biased: float) -> float:
        if squared_norm <= 1e-13 * biased:
            raise UndefinedError(
                "its unbiased self term is 0, as when all pairs of rows are equally alike or a single row "
                "differs from the rest. Use cka."
            )
        return squared_norm


@dataclass(frozen=True)
class DependentColumnsCKA(UnbiasedCKA):
    """CKA corrected for having sampled the columns as well as the rows (Chun et al. 2025)."""

    name = "cka-depcols"
    _cancels = True
    _sided = False
    bound = None
    worst = None  # type: ignore[assignment]
    invariant_to = frozenset({"scale", "shift", "unit-order"})
    accepts = frozenset({"features"})
    use = "Columns are a small sample of a correlated population, such as recorded neurons"

    def self_term(self, layer: Layer, squared_norm: float, biased: float) -> float:
        n, squares = layer.n, layer.centred()
        squares *= squares
        squares /= layer.columns.scatter.sum()
        second, fourth = squares.sum(axis=0), np.einsum("ij,ij->j", squares, squares)
        own = float(np.sum(second**2 * (1 + 1 / ((n - 1) * (n - 2))) - n / (n - 2) * fourth))
        if layer.width < 2 or squared_norm - own <= 1e-10 * biased:
            raise UndefinedError(
                "its corrected self term is not positive, as happens when the columns are uncorrelated. "
                "Use cka-unbiased."
            )
        return (squared_norm - own) * layer.width / (layer.width - 1)
