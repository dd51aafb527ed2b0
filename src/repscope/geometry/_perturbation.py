"""What moved between two matrices, beside what Weyl's and Davis and Kahan's theorems allow."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import InputError, Note, Undefined, whole_number
from repscope._compute import memory
from repscope._data import RDM, Kernel
from repscope._data.checks import one_matrix
from repscope._show.notebook import frame
from repscope._show.result import Drawn, Result, announced
from repscope._show.text import figure
from repscope.geometry._matrices import largest_sine, read_matrix

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout


@dataclass(frozen=True, eq=False, repr=False)
class Perturbation(Drawn, Result):
    """The change from a to b = a + E.

    The panels of `plot()` are the leading "values" within Weyl's band, and the "turn" beside its bound.

    Attributes:
        symmetric: Whether the values are eigenvalues. If not, they are singular values.
        rank: The dimension of the leading subspace that is followed.
        before, after: The values of a and of b, largest first.
        shifts: `after - before`.
        weyl_bound: The spectral norm of E, which no shift exceeds in size.
        gap: The distance from a's value number `rank` down to its next.
        sin_theta: The sine of the largest angle between the two leading subspaces. With singular
            values, the larger of those on the left and on the right. NaN if either matrix has no gap there.
        davis_kahan_bound: `2 * weyl_bound / gap`, which `sin_theta` never exceeds; 1 if vacuous.
        vacuous: Whether the change is half the gap or more, so that the bound rules nothing out.
    """

    symmetric: bool
    rank: int
    before: np.ndarray
    after: np.ndarray
    shifts: np.ndarray
    weyl_bound: float
    gap: float
    sin_theta: float
    davis_kahan_bound: float
    vacuous: bool

    def _verdict(self) -> str:
        allowed = (
            "the bound is vacuous, so any turn is possible"
            if self.vacuous
            else f"Davis–Kahan allows {figure(self.davis_kahan_bound)}"
        )
        turn = "has no angle" if math.isnan(self.sin_theta) else f"turned by sin θ = {figure(self.sin_theta)}"
        return (
            f"{'Eigenvalues' if self.symmetric else 'Singular values'} moved by at most "
            f"{figure(np.abs(self.shifts).max())}; Weyl allows {figure(self.weyl_bound)}. The "
            f"top-{self.rank} subspace {turn}; with a gap of "
            f"{figure(self.gap)}, {allowed}."
        )

    def to_frame(self) -> "DataFrame":
        """One row per eigenvalue or singular value."""
        columns = {"rank": np.arange(1, len(self.before) + 1), "before": self.before, "after": self.after}
        return frame(columns | {"shift": self.shifts, "weyl_bound": self.weyl_bound})

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope.geometry._figures import perturbation_layout

        meaning = "Eigenvalue" if self.symmetric else "Singular value"
        turn = self.rank, self.sin_theta, self.davis_kahan_bound
        return perturbation_layout(meaning, self.before, self.after, self.weyl_bound, *turn)


def perturbation(a: Any, b: Any, rank: int = 1) -> Perturbation:
    """Compare two matrices of one shape, such as a weight matrix before and after an update.

    Symmetric matrices are compared by eigenvalues and any others by singular values, for which both
    bounds hold too (Wedin). An `RDM` or a `Kernel` is taken as the matrix that it is. For activations,
    use `covariance_perturbation`.
    """
    (first, coarse), (second, other) = read_matrix(a, "a"), read_matrix(b, "b")
    if first.shape != second.shape:
        raise InputError(
            f"a has shape {first.shape} and b has shape {second.shape}, but they must be equal. To compare "
            "the activations of two checkpoints, use covariance_perturbation."
        )
    ids = [side.ids for side in (a, b) if isinstance(side, RDM | Kernel) and side.ids is not None]
    if len(ids) == 2 and list(ids[0]) != list(ids[1]):
        raise InputError("a and b label their items differently, or in another order. Sort both by label.")
    symmetric = _is_symmetric(first, coarse) and _is_symmetric(second, other)
    return announced(_compare(first, second, rank, symmetric))


def covariance_perturbation(x: Any, y: Any, rank: int = 1) -> Perturbation:
    """Compare the covariances of one layer's activations at two checkpoints.

    Column j must be the same unit in both, which is not so for two separately trained networks.
    """
    first, second = one_matrix(x, "x"), one_matrix(y, "y")
    if first.shape[1] != second.shape[1]:
        raise InputError(
            f"x has {first.shape[1]:,} columns and y has {second.shape[1]:,}, but they must be the same "
            "units. To compare different networks, use rs.compare."
        )
    memory.require(64 * first.shape[1] ** 2, "Comparing the covariances", "Use fewer columns.")
    # About a real row, a constant column is exactly 0 however large it is.
    first, second = first - first[0], second - second[0]
    if not 1e-140 < (size := max(np.abs(first).max(), np.abs(second).max())) < 1e140:
        raise InputError(
            f"The values vary by {size:.3g}, whose square float64 cannot hold. Rescale x and y alike."
        )
    a, b = (np.atleast_2d(np.cov(values, rowvar=False)) for values in (first, second))
    return announced(_compare(a, b, rank, symmetric=True))


def _is_symmetric(matrix: np.ndarray, rounding: float) -> bool:
    tolerance = min(8 * rounding, 1e-6) * np.abs(matrix).max()
    return matrix.shape[0] == matrix.shape[1] and bool(np.abs(matrix - matrix.T).max() <= tolerance)


def _decompose(matrix: np.ndarray, symmetric: bool) -> tuple[np.ndarray, list[np.ndarray]]:
    if symmetric:
        values, vectors = np.linalg.eigh(matrix)
        return values[::-1], [vectors[:, ::-1]]
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return values, [left, right.T]


def _compare(a: np.ndarray, b: np.ndarray, rank: int, symmetric: bool) -> Perturbation:
    rank, most = whole_number("rank", rank), min(*a.shape, max(a.shape) - 1)
    if rank > most:
        raise InputError(
            f"rank is {rank}, but for shape {a.shape} it can be at most {most}: the whole space cannot turn."
        )
    if symmetric:
        a, b = (a + a.T) / 2, (b + b.T) / 2
    (before, old), (after, new) = _decompose(a, symmetric), _decompose(b, symmetric)
    change = float(np.linalg.norm(b - a, 2))
    gap, gap_after = (_gap(values, rank, max(a.shape)) for values in (before, after))
    is_unique = min(gap, gap_after) > 0
    turn = max(largest_sine(u[:, :rank], v[:, :rank]) for u, v in zip(old, new, strict=True))
    vacuous = change >= gap / 2
    return Perturbation(
        symmetric=symmetric,
        rank=rank,
        before=before,
        after=after,
        shifts=after - before,
        weyl_bound=change,
        gap=gap,
        sin_theta=turn if is_unique else math.nan,
        davis_kahan_bound=1.0 if vacuous else 2 * change / gap,
        vacuous=vacuous,
        notes=tuple(_notes(symmetric, rank, is_unique)),
    )


def _gap(values: np.ndarray, rank: int, size: int) -> float:
    gap = float(values[rank - 1] - np.append(values, 0)[rank])
    return gap if gap > np.abs(values).max() * size * 2.0**-50 else 0.0


def _notes(symmetric: bool, rank: int, is_unique: bool) -> Iterator[Note]:
    if not symmetric:
        yield Note(
            "not-symmetric",
            "The matrices are not both symmetric, so singular values are compared: eigenvalues of such "
            "matrices can move far more than the entries do.",
        )
    if not is_unique:
        cause = f"There is no gap after rank {rank}, so no one subspace leads. Choose a rank with a gap."
        yield Undefined("sin_theta", cause)
