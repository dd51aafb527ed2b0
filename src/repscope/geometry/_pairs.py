"""An RDM or a kernel, as distances and as the points that have them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from repscope._base import Aside, Note, UndefinedError
from repscope._compute import memory
from repscope._compute.pairwise import double_centre
from repscope._data import Features, Stored
from repscope._data.checks import check_layer
from repscope._data.precomputed import features_of, kernel_distances

KINDS = {"rdm": "RDM", "kernel": "kernel"}
_SLACK, _MOST_BROKEN = 1e-3, 0.01  # of the largest distance, for rounding; and of the triangles


@dataclass(frozen=True, eq=False)
class Pairs:
    """A checked matrix, scaled so that its largest entry is 1."""

    matrix: np.ndarray
    kind: str  # "RDM" or "kernel"
    size: float  # what a length is multiplied by to be in the user's units again
    what: str
    was_squared: bool = False

    @classmethod
    def read(cls, stored: Stored, what: str) -> "Pairs":
        memory.require(56 * math.prod(stored.shape), f"The geometry of {what}", "Use fewer items.")
        matrix = np.asarray(check_layer(stored, what).values, np.float64)
        if stored.kind == "rdm" and matrix.min() < 0:
            raise UndefinedError(
                f"{what} is an RDM with negative entries (down to {matrix.min():.3g}), but geometry needs "
                "distances. Pass Euclidean ones, or the features."
            )
        if stored.squared:
            matrix = np.sqrt(matrix)
        largest = float(np.abs(matrix).max())
        size = largest if stored.kind == "rdm" else math.sqrt(largest)
        return cls(matrix / largest, KINDS[stored.kind], size, what, was_squared=stored.squared)

    @property
    def n(self) -> int:
        return len(self.matrix)

    @cached_property
    def distances(self) -> np.ndarray:
        return self.matrix if self.kind == "RDM" else np.sqrt(kernel_distances(self.matrix, "euclidean"))

    def as_metric(self) -> "Pairs":
        """Itself, unless some row's two nearest are farther apart than by way of that row."""
        nearest = np.argsort(self.distances, axis=1)[:, 1:3]
        detours = np.take_along_axis(self.distances, nearest, axis=1).sum(axis=1)
        is_longer = self.distances[nearest[:, 0], nearest[:, -1]] > detours + _SLACK
        if self.kind == "RDM" and is_longer.mean() > _MOST_BROKEN:
            raise UndefinedError(f"{self.what} breaks the triangle inequality of distances.{self._hint}")
        return self

    @property
    def _hint(self) -> str:
        squared = " If its entries are squares, as 1 - correlation is, pass their square roots."
        return squared if self.kind == "RDM" and not self.was_squared else ""

    def among(self, rows: np.ndarray) -> "Pairs":
        return replace(self, matrix=self.matrix[np.ix_(rows, rows)])

    def points(self) -> np.ndarray:
        """Centred points with these distances, in as few columns as hold them (classical scaling)."""
        try:
            return features_of(double_centre(self.matrix**2 / -2 if self.kind == "RDM" else self.matrix))
        except UndefinedError:
            raise UndefinedError(
                f"{self.what} is not the {self.kind} of any points in a Euclidean space, so only "
                f"intrinsic_dimension can measure it.{self._hint}"
            ) from None

    def uncentred_singular_values(self) -> np.ndarray | None:
        """Those of the points about their own origin, or None where the matrix does not tell it."""
        if self.kind == "RDM":
            return None
        try:
            return np.linalg.norm(features_of(self.matrix), axis=0)
        except UndefinedError:  # it holds inner products only once it is centred
            return None


def input_notes(features: Features) -> list[Note]:
    """The features' own notes, and how an RDM among them is read."""
    notes = list(features.notes)
    if any(stored.kind == "rdm" and not stored.squared for stored in features.stored.values()):
        notes.append(Aside("rdm-as-distances", "An RDM's entries are distances, unless it is squared."))
    return notes
