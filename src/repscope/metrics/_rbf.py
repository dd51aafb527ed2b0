"""Centred kernel alignment with a Gaussian kernel."""

from dataclasses import dataclass

import numpy as np

from repscope._base import InputError, UndefinedError, positive
from repscope._compute import pairwise
from repscope._compute.cache import Content
from repscope._data.layer import Layer
from repscope._data.precomputed import none_negative
from repscope.metrics._base import EUCLIDEAN, Remark
from repscope.metrics._cka import AS_EUCLIDEAN
from repscope.metrics._engines.bilinear import Bilinear


@dataclass(frozen=True)
class RBFCKA(Bilinear):
    """CKA of the kernels `exp(-distance² / 2σ²)` (Kornblith et al. 2019).

    Args:
        median: σ as a multiple of each layer's median distance. The default is 1.
        sigma: A fixed σ, in place of `median`.
        unbiased: Use the unbiased HSIC, which ignores the diagonal. Choose it for a small σ.
    """

    median: float | None = None
    sigma: float | None = None
    unbiased: bool = False

    name = "cka-rbf"
    _sided = False
    use = "Between local and global structure, as the bandwidth goes from small to large"

    def __post_init__(self) -> None:
        if self.median is not None and self.sigma is not None:
            raise InputError(
                f"cka-rbf has median={self.median} and sigma={self.sigma}. Give only one of them."
            )
        for key in ("median", "sigma"):
            if getattr(self, key) is not None:
                positive(f"The {key} of cka-rbf", getattr(self, key))
        if not isinstance(self.unbiased, bool):
            raise InputError(f"The unbiased of cka-rbf is {self.unbiased!r}, but must be true or false.")

    @property
    def worst(self) -> float:  # type: ignore[override]
        return -1.0 if self.unbiased else 0.0

    @property
    def invariant_to(self) -> frozenset[str]:  # type: ignore[override]
        return EUCLIDEAN if self.sigma is None else EUCLIDEAN - {"scale"}

    @property
    def _width_effect(self) -> str | None:
        return None if self.unbiased else "lower"

    def matrix(self, layer: Layer) -> np.ndarray:
        squares = layer.distances("sqeuclidean")
        if layer.squared:
            squares = none_negative(squares)
        if self.sigma is not None:
            holds_squares = layer.kind == "kernel" or layer.squared
            width = np.float64(self.sigma) * (np.sqrt(layer.unit) if holds_squares else layer.unit)
        elif (middle := layer.cached(Content.DISTANCES, "median", lambda: _median(squares))) > 0:
            width = (self.median or 1.0) * np.sqrt(middle)
        else:
            raise UndefinedError(
                "most of its rows are identical, so the median distance is 0. Fix the bandwidth with "
                "sigma=, as in cka-rbf:sigma=1."
            )
        with np.errstate(over="ignore"):  # an infinite exponent is a kernel entry of exactly 0
            kernel = squares / width / (-2 * width)
        if self.unbiased:  # a common factor does not matter, so let the closest pair be 1 and not underflow
            np.fill_diagonal(kernel, -np.inf)
            if not np.isfinite(closest := kernel.max()):
                raise UndefinedError("its kernel is 0 for every pair of rows. Use a larger bandwidth.")
            kernel -= closest
        # Centring removes the 1, and expm1 keeps the digits of a kernel that is nearly all ones.
        np.expm1(kernel, out=kernel)
        if not self.unbiased:
            return pairwise.double_centre(kernel)
        centred = pairwise.u_centre(kernel)
        return centred if pairwise.norm(centred) > 1e-10 * pairwise.norm(kernel) else 0 * centred

    def remarks(self, layer: Layer, prepared: np.ndarray) -> list[Remark]:
        return [AS_EUCLIDEAN] if layer.kind == "rdm" and not layer.squared else []


def _median(squares: np.ndarray) -> float:
    """The median of all n² entries, from one triangle: n zeros, and then each pair twice."""
    from scipy.spatial.distance import squareform

    n, pairs = len(squares), squareform(squares, checks=False)
    low, high = (((n * n - 1) // 2 - n) // 2, (n * n // 2 - n) // 2)
    pairs.partition(high)
    return float(pairs[high] + (pairs[high] if low == high else pairs[:high].max())) / 2
