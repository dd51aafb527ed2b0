"""Rows of squared distances as vectors whose inner products are scores. All work on many RDMs at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from repscope._compute import memory
from repscope._compute.neighbourhoods import rank_rows
from repscope._compute.pool import spans
from repscope._data.matrices import items_of
from repscope._scoring.control.terms import Terms

RowMap = Callable[[np.ndarray], np.ndarray]  # linear, and applied to each column

_NOTHING_LEFT = 1e-5  # of a vector's length, which is what float32 leaves of it
_SQUARE_ENTRIES = 2**19  # of the matrices that are transformed at once
_RIDGE = 1e-6


def untied_length(pairs: int) -> float:
    """That of centred ranks without ties."""
    return float(np.sqrt((pairs**3 - pairs) / 12))


def lengths_of(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))[:, None]


def _factors(vectors: np.ndarray, before: np.ndarray) -> np.ndarray:
    """What brings each to length 1, or to 0 if only rounding is left of the length that it had."""
    lengths = lengths_of(vectors)
    return 1 / np.where(lengths > _NOTHING_LEFT * before, lengths, np.inf)


@dataclass(frozen=True, eq=False)
class Correlating:
    """For `rsa`.

    Attributes:
        controls: Orthonormal vectors to take out, for a partial correlation.
        residuals: The map from rows to their residuals, if those are scored.
    """

    corr: str
    controls: np.ndarray | None = None
    residuals: RowMap | None = None

    def __call__(self, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The vectors for the observed score, and for the null. `distances` is overwritten."""
        vectors = distances if self.residuals is None else _of_residuals(distances, self.residuals)
        if self.corr in ("rho-a", "spearman"):
            rank_rows(vectors)
        if self.corr == "rho-a" and self.controls is None:
            vectors /= untied_length(vectors.shape[1])
            return vectors, vectors
        before = lengths_of(vectors)
        if self.corr == "pearson":
            vectors -= vectors.mean(axis=1, keepdims=True)
        if self.controls is not None:
            vectors -= vectors @ self.controls.T @ self.controls
        vectors *= _factors(vectors, before)
        return vectors, vectors


@dataclass(frozen=True, eq=False)
class Stripping:
    """For `cka-unbiased`: the matrices of `control.stripped`, whose equations are solved once for all."""

    terms: Terms
    is_flipped: bool

    @cached_property
    def _leaves(self) -> np.ndarray:
        """The matrix of `Terms.left_of`."""
        basis, units = self.terms.basis, self.terms.units
        memory.require(32 * len(units.first) ** 2, "A control in such large groups", "Use smaller groups.")
        rest = np.eye(len(basis)) - basis @ basis.T
        return rest[np.ix_(units.first, units.first)] * rest[np.ix_(units.second, units.second)]

    @cached_property
    def _solves(self) -> np.ndarray:
        return np.linalg.inv(self._leaves + _RIDGE * np.eye(len(self._leaves)))

    def __call__(self, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The vectors for the observed score, and for the null. `distances` is overwritten."""
        units, n = self.terms.units, len(self.terms.basis)
        first, second = np.triu_indices(n, 1)
        weighted = np.empty_like(distances) if self.is_flipped else distances
        for span in spans(len(distances), _SQUARE_ENTRIES // n**2):
            before = lengths_of(distances[span])
            grams = _on_both_sides(_squares(distances[span]) / -2, self.terms.apply)
            inside, covariances = grams[units.first, units.second], np.zeros_like(grams)
            covariances[units.first, units.second] = self._solves @ inside
            grams -= _on_both_sides(covariances, replace(self.terms, demeans=False).apply)
            grams[units.first, units.second] = 0
            vectors = grams[first, second].T
            distances[span] = vectors * _factors(vectors, before)
            if self.is_flipped:
                weights = self._weights(inside)
                weighted[span] = distances[span] * (weights[first] * weights[second]).T
        return distances, weighted

    def _weights(self, inside: np.ndarray) -> np.ndarray:
        """`Terms.weights` of each column."""
        units, room = self.terms.units, self.terms.room
        rough = inside / np.sqrt(room[units.first] * room[units.second])[:, None]
        same_unit = units.codes[:, None] == units.codes[units.first]
        before, after = same_unit @ rough**2, same_unit @ (self._leaves @ rough) ** 2
        return np.divide(before, after, out=np.ones_like(before), where=after > 0) ** (1 / 8)


def _squares(distances: np.ndarray) -> np.ndarray:
    """(items, items, RDMs)."""
    n = items_of(distances.shape[1])
    squares, (first, second) = np.zeros((n, n, len(distances))), np.triu_indices(n, 1)
    squares[first, second] = squares[second, first] = distances.T
    return squares


def _on_both_sides(squares: np.ndarray, row_map: RowMap) -> np.ndarray:
    for _ in range(2):
        mapped = row_map(squares.reshape(len(squares), -1))
        squares = mapped.reshape(-1, *squares.shape[1:]).swapaxes(0, 1)
    return squares


def _of_residuals(distances: np.ndarray, residuals: RowMap) -> np.ndarray:
    parts = []
    for span in spans(len(distances), _SQUARE_ENTRIES // (2 * distances.shape[1])):
        grams = _on_both_sides(_squares(distances[span]) / -2, residuals)
        first, second = np.triu_indices(len(grams), 1)
        parts.append((grams[first, first] + grams[second, second] - 2 * grams[first, second]).T)
    return np.ascontiguousarray(np.concatenate(parts, dtype=np.float32))
