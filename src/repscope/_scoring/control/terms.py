"""The terms that are removed for a control, and the noise that their removal spreads between rows.

With M the projection off the terms, unrelated layers both have residuals near M S M, where S is the
covariance of their rows. So S is estimated, and M S M is taken off too.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from repscope._chance.orders import numbered

_SOLVED = 1e-6  # of the equations for the covariance, what may remain
_RIDGE = 1e-6  # settles the entries that the terms leave nothing of
_MOST_STEPS = 200
_CHUNK = 1024  # rows that are copied at once
LEAST_ROOM = 1e-3


class RowUnits:
    """Rows in independent units: each alone, or in groups. A matrix is given by its entries inside units."""

    def __init__(self, groups: np.ndarray | None, n: int) -> None:
        self.codes = numbered(groups) if groups is not None else np.arange(n)
        self.count = int(self.codes.max()) + 1
        sizes = np.bincount(self.codes)[self.codes]
        order = np.argsort(self.codes, kind="stable")
        by_size = (order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes))
        self._members = [
            part for rows in by_size for part in np.array_split(rows, min(len(rows), 1 + rows.size // _CHUNK))
        ]
        self.first = np.concatenate([rows.repeat(rows.shape[1], axis=1).ravel() for rows in self._members])
        self.second = np.concatenate([np.tile(rows, rows.shape[1]).ravel() for rows in self._members])
        self._mirror = np.empty_like(self.first)
        self._mirror[np.lexsort((self.first, self.second))] = np.lexsort((self.second, self.first))

    @property
    def are_rows(self) -> bool:
        return self.count == len(self.codes)

    def products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The entries of `left @ right.T`."""
        if self.are_rows:
            return np.vecdot(left, right)[self.first]
        return np.concatenate([(left[rows] @ right[rows].mT).ravel() for rows in self._members])

    def times(self, entries: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The matrix of these entries, times some columns."""
        entries = entries.astype(columns.dtype, copy=False)
        if self.are_rows:
            return self.diagonal(entries)[:, None] * columns
        result, start = np.empty_like(columns), 0
        for rows in self._members:
            count, size = rows.shape
            result[rows] = entries[start : start + count * size**2].reshape(count, size, size) @ columns[rows]
            start += count * size**2
        return result

    def symmetric(self, entries: np.ndarray) -> np.ndarray:
        return (entries + entries[self._mirror]) / 2

    def diagonal(self, entries: np.ndarray) -> np.ndarray:
        return np.bincount(self.first, entries * (self.first == self.second)).astype(entries.dtype)

    def norms(self, entries: np.ndarray) -> np.ndarray:
        """For each row, the norm of its unit's entries."""
        return np.sqrt(np.bincount(self.codes[self.first], entries**2))[self.codes]

    def demeaned(self, values: np.ndarray) -> np.ndarray:
        result = np.empty_like(values)
        for rows in self._members:
            result[rows] = values[rows] - values[rows].mean(axis=1, keepdims=True)
        return result


@dataclass(frozen=True, eq=False)
class Terms:
    """The map from all rows to their plain residuals.

    Attributes:
        basis: Orthonormal columns, with one row for each row.
        demeans: Whether the mean of each unit is removed too. The basis is then free of those means.
        rounding: That of the controls, by which they may miss a layer that they explain wholly.
    """

    basis: np.ndarray
    units: RowUnits
    demeans: bool = False
    rounding: float = 0.0

    @property
    def count(self) -> int:
        return self.basis.shape[1] + (self.units.count if self.demeans else 0)

    @cached_property
    def key(self) -> bytes:
        """Tells this map from others in a cache."""
        means = self.units.codes.tobytes() if self.demeans else b""
        return hashlib.sha256(self.basis.tobytes() + means).digest()

    @cached_property
    def room(self) -> np.ndarray:
        """The share of each row's noise that the basis leaves it."""
        return np.maximum(1 - np.vecdot(self.basis, self.basis), LEAST_ROOM)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """In the precision of `values`."""
        if self.demeans:
            values = self.units.demeaned(values)
        basis = self.basis.astype(values.dtype, copy=False)
        fitted = basis @ (basis.T @ values)
        return np.subtract(values, fitted, out=fitted)

    def spill(self, covariance: np.ndarray) -> np.ndarray:
        """The columns U for which M S M is S less `basis @ U.T` and less its transpose."""
        columns = self.units.times(covariance, self.basis)
        return columns - self.basis @ (self.basis.T @ columns) / 2

    def left_of(self, covariance: np.ndarray) -> np.ndarray:
        """The entries of M S M."""
        covariance = self.units.symmetric(covariance)  # or a solver would amplify what rounding leaves
        spill = self.spill(covariance)
        return covariance - self.units.products(self.basis, spill) - self.units.products(spill, self.basis)

    def covariance(self, residual: np.ndarray) -> np.ndarray:
        """The unbiased estimate of S: that for which M S M has the entries that the residuals have."""
        from scipy.sparse.linalg import LinearOperator, cg

        rooms = self.room[self.units.first] * self.room[self.units.second]
        shape = (len(residual), len(residual))
        equations = LinearOperator(
            shape, lambda entries: self.left_of(entries) + _RIDGE * entries, dtype=float
        )
        rough = LinearOperator(shape, lambda entries: entries / rooms, dtype=np.float64)
        return cg(equations, self.units.symmetric(residual), rtol=_SOLVED, maxiter=_MOST_STEPS, M=rough)[0]

    def rough_covariance(self, residual: np.ndarray) -> np.ndarray:
        """An estimate that is unbiased only if rows are alike, but steady where little of a row is left."""
        return residual / np.sqrt(self.room[self.units.first] * self.room[self.units.second])

    def weights(self, residual: np.ndarray) -> np.ndarray:
        """For each row, the factor that gives sign flips the spread that the removal took from them."""
        rough = self.rough_covariance(residual)
        before, after = self.units.norms(rough), self.units.norms(self.left_of(rough))
        return np.divide(before, after, out=np.ones_like(before), where=after > 0) ** 0.25
