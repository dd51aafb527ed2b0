"""A layer's Gram matrix, stripped of the control's terms and of the noise of each unit of rows.

Its entries inside units are 0, and the others have a mean of 0 if the terms hold the control's effect.
With no term but the constant, this is the matrix of unbiased CKA.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from repscope._compute.pairwise import norm
from repscope._data.layer import Layer
from repscope._scoring.control.terms import RowUnits, Terms

Rows = slice | np.ndarray


class Gram(NamedTuple):
    """The inner products of some rows, up to a factor: as float32 `points`, or else as their `matrix`."""

    points: np.ndarray | None = None
    matrix: np.ndarray = np.empty((0, 0), np.float32)

    @classmethod
    def of(cls, layer: Layer, rows: np.ndarray | None = None) -> Self:
        rows = np.arange(layer.n) if rows is None else rows
        if layer.kind == "features":
            return cls(points=layer.centred_rows(rows))
        whole = layer.gram()
        return cls(matrix=(whole[np.ix_(rows, rows)] / norm(whole)).astype(np.float32))

    def tile(self, rows: Rows, columns: Rows) -> np.ndarray:
        if self.points is None:
            return self.matrix[rows][:, columns].copy()
        return self.points[rows] @ self.points[columns].T

    def inside(self, units: RowUnits) -> np.ndarray:
        if self.points is None:
            return self.matrix[units.first, units.second].astype(np.float64)
        return units.products(self.points, self.points).astype(np.float64)

    def factors(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays whose product `left.T @ right` is the Gram matrix along these columns."""
        if self.points is None:
            return columns, self.matrix @ columns
        loadings = self.points.T @ columns
        return loadings, loadings


class Matrix(NamedTuple):
    """A stripped matrix, of which any tile can be made. It is never held whole."""

    gram: Gram
    basis: np.ndarray
    spill: np.ndarray
    units: np.ndarray

    def tile(self, rows: Rows, columns: Rows) -> np.ndarray:
        tile = self.gram.tile(rows, columns)
        left = np.hstack([self.basis[rows], self.spill[rows]])
        tile += left @ np.hstack([self.spill[columns], self.basis[columns]]).T
        tile[self.units[rows, None] == self.units[columns]] = 0
        return tile


@dataclass(eq=False, repr=False, kw_only=True)
class Stripped(Layer):
    """A layer of plain residuals, with what strips its Gram matrix.

    Attributes:
        lengths: The squared length of each row, on the scale of `Gram.of`.
        spill, weights: As `terms` gives them.
        leftover: The share of the stripped matrix's norm that may still be the control's.
    """

    terms: Terms
    lengths: np.ndarray
    spill: np.ndarray
    weights: np.ndarray
    leftover: float = 0.0

    @classmethod
    def of(cls, layer: Layer, terms: Terms, residual: np.ndarray, covariance: np.ndarray) -> Self:
        """From its Gram matrix inside units, and the covariance of its rows that `terms` finds from that."""
        return cls(
            **vars(layer),
            terms=terms,
            lengths=terms.units.diagonal(residual),
            spill=terms.spill(covariance).astype(np.float32),
            weights=terms.weights(residual).astype(np.float32),
        )

    def matrix(self, gram: Gram, rows: Rows = slice(None)) -> Matrix:
        """`gram` is of these rows."""
        basis = self.terms.basis[rows].astype(np.float32)
        return Matrix(gram, basis, self.spill[rows], self.terms.units.codes[rows])
