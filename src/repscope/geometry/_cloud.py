"""A checked layer, read in centred float64 blocks so that it is never copied whole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from repscope._base import InputError
from repscope._compute import memory
from repscope._compute.columns import Columns, centre
from repscope._compute.pool import spans
from repscope._data import Stored
from repscope._data.checks import check_layer, check_values
from repscope.geometry._pairs import Pairs

BLOCK = 2**19  # values in a block: 4 MB, which stays in cache between its uses
DWARFED = 1e-50  # variation this far under the largest value cannot be squared in one unit with it


@dataclass(frozen=True, eq=False)
class Cloud:
    """Finite features that vary. Centred rows come scaled to a mean square length near 1."""

    values: np.ndarray
    columns: Columns
    rounding: float
    name: str
    what: str  # what a message calls it
    pairs: Pairs | None = None  # the RDM or kernel that the values stand for; their axes then mean nothing
    offset: np.ndarray | None = None  # what was taken off every row of the user's values

    @classmethod
    def read(cls, stored: Stored, name: str, what: str) -> "Cloud":
        if stored.shape[0] < 2:
            raise InputError(f"{what} has shape {stored.shape}, but needs at least 2 rows, one per item.")
        if stored.kind == "features":
            return cls(*check_layer(stored, what), stored.rounding, name, what)._without_huge_constants()
        pairs = Pairs.read(stored, what)
        points = check_values(pairs.points() * pairs.size, stored.rounding, what)
        return cls(*points, stored.rounding, name, what, pairs)

    def of(self, values: np.ndarray) -> "Cloud":
        """A layer made from this one: some of its rows, or its rows in other coordinates."""
        values, columns = check_values(values, self.rounding, self.what)
        return replace(self, values=values, columns=columns)._without_huge_constants()

    def _without_huge_constants(self) -> "Cloud":
        """This cloud, moved if constant columns are so large that the squares of the others would vanish."""
        low, high = self.columns.low, self.columns.high
        if (high / 2 - low / 2).max() >= DWARFED * max(-low.min(), high.max()):
            return self
        memory.require(8 * self.values.size, f"{self.what} as float64", "Drop its constant columns.")
        offset = low if self.offset is None else self.offset + low
        return replace(self, offset=offset).of(self.values - low)

    @property
    def n(self) -> int:
        return self.values.shape[0]

    @property
    def d(self) -> int:
        return self.values.shape[1]

    @cached_property
    def scale(self) -> float:
        # A power of two, so that scaling rounds nothing.
        return 2.0 ** -math.frexp(math.sqrt(self.columns.scatter.sum() / self.n))[1]

    @property
    def size(self) -> float:
        """What a centred value is multiplied by to be in the user's units again."""
        return 1 / self.scale / self.columns.unit

    @property
    def mean(self) -> np.ndarray:
        """The mean row, in the units of the centred rows."""
        return self.columns.mean * self.scale

    @property
    def grain(self) -> float:
        """About how far rounding to the source's type moved a typical value, in centred units."""
        squares = self.columns.scatter / self.n + self.columns.mean**2
        varying = self.columns.high > self.columns.low  # rounding adds no noise to a constant
        return self.rounding / 2 * math.sqrt(np.median(squares[varying])) * self.scale

    def centred(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        values = self.values[rows]
        memory.require(8 * values.size, f"{self.what} as float64", "Use fewer rows or columns.")
        return centre(values, self.columns, self.scale, np.float64)

    def blocks(self, rows: np.ndarray | None = None, least: int = 256) -> Iterator[tuple[slice, np.ndarray]]:
        """The centred rows, or those in `rows`, a few at a time, each block with its place among them."""
        for place in spans(self.n if rows is None else len(rows), max(least, BLOCK // self.d)):
            yield place, self.centred(place if rows is None else rows[place])

    def scatter(self, rows: np.ndarray | None = None, weights: np.ndarray | None = None) -> np.ndarray:
        """The (d, d) sum of outer products of the centred rows, with one weight for each if given."""
        memory.require(32 * self.d**2, f"The covariance of {self.what}", "Use fewer columns.")
        total = np.zeros((self.d, self.d))
        for place, block in self.blocks(rows, least=2048):
            if weights is not None:
                block *= np.sqrt(weights[place])[:, None]
            total += block.T @ block
        return total

    def narrowed(self) -> "Cloud":
        """The same cloud of points in at most n columns. Only its origin, axes and scale are lost."""
        if self.d <= self.n:
            return self
        return replace(self, offset=None).of(triangle(self.centred().T).T)


def triangle(matrix: np.ndarray) -> np.ndarray:
    """R of the QR factorisation of a matrix, which is overwritten if it is in Fortran order."""
    factored, _, _ = lapack.dgeqrt(min(32, *matrix.shape), matrix, overwrite_a=True)
    return np.triu(factored[: matrix.shape[1]])
