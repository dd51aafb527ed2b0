"""One checked layer, and what metrics compute from it. Each result is computed once and shared."""

import copy
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from repscope._compute import pairwise
from repscope._compute.columns import Columns, as_floats, centre, row_terms, survey
from repscope._compute.pool import spans
from repscope._compute.search import Neighbours, search_distances, search_points, unit_scale
from repscope._data.arrays import Kind, Stored
from repscope._data.checks import constant_columns, is_constant
from repscope._data.precomputed import features_of, kernel_distances, squares_of
from repscope._data.preprocess import unit_rows
from repscope._errors import InputError, UndefinedError, one_of

Value = TypeVar("Value")

DISTANCES = ("euclidean", "sqeuclidean", "correlation", "cosine")
WHOLE_GRAM_ROWS = 4096  # up to here the search uses the Gram matrix, which is half the work and can be shared


@dataclass
class Shelf:
    """An allowance of bytes for results that outlive the step that made them."""

    room: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def take(self, size: int) -> bool:
        with self._lock:
            fits = size <= self.room
            self.room -= size * fits
            return fits


def size_of(value: Any) -> int:
    """The bytes of the arrays in a value or in a tuple of values."""
    if isinstance(value, tuple | list):
        return sum(map(size_of, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


class Layer:
    """One layer as a metric sees it: finite, not constant, with rows in the order of the comparison.

    Returned arrays may be shared with other metrics, and are then read-only.

    Attributes:
        n: The number of rows.
        kind: "features", or "rdm" or "kernel" for a precomputed matrix.
        side: "x" or "y".
        folds: Given a number of folds, the fold of each row, with dependent rows kept together.
        unit: 1, except for values beyond 1e±60, which are multiplied by this power of two.
    """

    def __init__(self, stored: Stored, columns: Columns, shelf: Shelf) -> None:
        self.shape = self.n, self.width = stored.shape
        self.kind: Kind = stored.kind
        self.unit = columns.unit
        self.columns = columns
        self.side, self.seed = "x", 0
        self.folds: Callable[[int], np.ndarray] = lambda count: np.arange(self.n) % count
        self._stored, self._shelf = stored, shelf
        self._kept: dict[Hashable, Any] = {}
        self._scratch: dict[Hashable, Any] = {}
        self._origin, self._scale = columns, unit_scale(columns, self.n)  # of the inner products
        self._parent: tuple[Layer, np.ndarray] | None = None

    # What metrics call.

    def values(self) -> np.ndarray:
        """The (n, d) features as a new float64 array."""
        self._need_features()
        return np.array(self.source(), dtype=np.float64, order="C")

    def centred(self) -> np.ndarray:
        """The features less their column means, in new float64. For a kernel, features that give it."""
        if self.kind == "kernel":
            return features_of(self.gram())
        self._need_features()
        return centre(self.source(), self.columns, 1.0, np.float64)

    def varying_columns(self) -> np.ndarray:
        """Which columns of `centred()` vary by more than rounding."""
        self._need_features()
        return ~constant_columns(self.columns, self._stored.rounding)

    def gram(self) -> np.ndarray:
        """The (n, n) inner products of the centred rows, in float64."""
        if self.kind == "features":
            products = self._products(np.float64)
            return products if self._parent is None else pairwise.double_centre(products)
        if self.kind == "kernel":
            return pairwise.double_centre(self._matrix())
        return pairwise.double_centre(self.distances("sqeuclidean") / -2)

    def rough_gram(self) -> np.ndarray:
        """`gram()` up to a positive factor and to float32's precision, in half the time."""
        if self.kind != "features":
            return self.gram()
        products = self._products(np.float32)
        return products if self._parent is None else pairwise.double_centre(products)

    def distances(self, distance: str = "euclidean") -> np.ndarray:
        """The (n, n) "euclidean", "sqeuclidean", "correlation" or "cosine" distances, in float64.

        An RDM gives its own entries, or for "sqeuclidean" their squares.
        """
        one_of("distance", distance, DISTANCES)
        if self.kind == "rdm":
            return squares_of(self._matrix()) if distance == "sqeuclidean" else self._matrix()
        if distance == "euclidean":
            return np.sqrt(self.distances("sqeuclidean"))
        return self.memo(("distances", distance), lambda: self._distances(distance))

    def zero_rows(self, distance: str = "cosine") -> np.ndarray:
        """The rows that have no direction, and so have cosine (or correlation) 0 with every row."""
        if self.kind == "rdm" or distance not in ("cosine", "correlation"):
            return np.zeros(self.n, bool)
        source = self.source()
        if self.kind == "kernel":
            return source.diagonal() <= 0
        if distance == "correlation":
            return source.min(axis=1) == source.max(axis=1)
        rows = np.flatnonzero(
            source[:, self.columns.scatter.argmax()] == 0
        )  # few, unless the layer is sparse
        zero = np.zeros(self.n, bool)
        zero[rows] = ~source[rows].any(axis=1)
        return zero

    def neighbours(self, k: int, distance: str = "cosine") -> Neighbours:
        """Each row's k nearest other rows by "cosine" or "euclidean" distance, with ties in random order."""
        found = {**self._kept, **self._scratch}
        deeper = [
            key[3] for key in found if isinstance(key, tuple) and key[:3] == ("near", distance, self.seed)
        ]
        depth = max([k, *deeper])  # a longer list begins with the shorter one
        lists = self.memo(("near", distance, self.seed, depth), lambda: self._search(depth, distance))
        return Neighbours(*(np.ascontiguousarray(part[:, :k]) for part in lists))

    # What the workflow calls.

    def memo(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        for store in (self._kept, self._scratch):
            if key in store:
                return store[key]
        value = self._scratch[key] = compute()
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        return value

    def seen_with(self, side: str, seed: int, folds: Callable[[int], np.ndarray]) -> "Layer":
        """This layer for one step of work. What the step computes is dropped with it, unless shelved."""
        view = copy.copy(self)
        view.side, view.seed, view.folds, view._scratch = side, seed, folds, {}
        return view

    def shelve(self, kinds: tuple[str, ...]) -> None:
        """Keep what was computed of these kinds for later steps, as far as there is room."""
        for key, value in self._scratch.items():
            if isinstance(key, tuple) and key[0] in kinds and self._shelf.take(size_of(value)):
                self._kept[key] = value

    def shelved_bytes(self) -> int:
        return size_of(list(self._kept.values()))

    def subset(self, rows: np.ndarray, share: bool = True) -> "Layer":
        """Some rows as a layer of their own. With `share`, their inner products are cut from this one's."""
        source = self.source()
        values = source[rows] if self.kind == "features" else source[np.ix_(rows, rows)]
        columns = survey(values, self.unit)
        if is_constant(columns, self._stored.rounding):
            raise UndefinedError(f"it is constant on a subset of {len(rows):,} rows.")
        part = Layer(Stored.of(values, self._stored.dtype, self.kind), columns, Shelf())
        offset = float(np.sum((columns.mean - self._origin.mean) ** 2)) * len(rows)
        share = share and self.n <= WHOLE_GRAM_ROWS // 2  # beyond that the whole matrix outweighs the part
        # Products about this layer's mean lose digits if the subset lies far from it.
        if share and self.kind == "features" and columns.unit == self.unit and offset < columns.scatter.sum():
            part._parent, part._origin, part._scale = (self, rows), self._origin, self._scale
        return part

    def held(self) -> "Layer":
        """This layer with its values read once, for taking many subsets."""
        view = copy.copy(self)
        view._stored, view._scratch = Stored.of(self.source(), self._stored.dtype, self.kind), {}
        return view

    def distances_of(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distances of a few pairs of rows, without the matrix of all."""
        source = self.source()
        if self.kind == "rdm":
            return source[first, second]
        if self.kind == "kernel":
            return np.sqrt(
                (source[first, first] + source[second, second] - 2 * source[first, second]).clip(min=0)
            )
        rows, places = np.unique([first, second], return_inverse=True)
        return np.sqrt(pairwise.listed_distances(as_floats(source[rows]), places[0], places[1], self.unit))

    def row_codes(self) -> np.ndarray:
        """A number for each row, the same only for equal rows."""
        spread = np.sqrt(self.columns.scatter / self.n)
        landmark = self.columns.mean + spread * np.random.default_rng(0).standard_normal(self.width)
        source, batches = self.source(), spans(self.n, 2**22 // self.width)
        marks = np.concatenate(
            [row_terms(as_floats(source[rows]), self.unit, landmark)[1] for rows in batches]
        )
        return np.unique(marks, return_inverse=True)[1]

    def _need_features(self) -> None:
        if self.kind != "features":
            raise InputError(
                f"This metric asked for the features, but was given a precomputed {self.kind} matrix."
            )

    def source(self) -> np.ndarray:
        """The values as they were given, read-only and of any type."""
        return self.memo("source", lambda: self._stored.read().view())

    def _matrix(self) -> np.ndarray:
        return np.asarray(self.source(), dtype=np.float64) * self.unit

    def _floats(self) -> np.ndarray:
        return self.memo("floats", lambda: as_floats(self.source()))

    def _products(self, dtype: type[np.floating]) -> np.ndarray:
        def compute() -> np.ndarray:
            if self._parent is not None:
                parent, rows = self._parent
                whole = parent.seen_with(parent.side, 0, parent.folds)
                products = whole._products(dtype).take(rows, axis=0).take(rows, axis=1)
                whole.shelve(("products",))
                return products
            scale = self._scale if dtype is np.float32 else 1.0
            # A band of columns at a time, so that a very wide layer is never copied whole.
            grams = (
                pairwise.gram(centre(self.source()[:, band], self._origin.of(band), scale, dtype))
                for band in spans(self.width, max(4096, self.n))
            )
            total = next(grams)
            for part in grams:
                total = np.add(total, part, dtype=np.float64)
            return total.astype(dtype, copy=False)

        return self.memo(("products", dtype.__name__), compute)

    def _distances(self, distance: str) -> np.ndarray:
        if self.kind == "kernel":
            return kernel_distances(self._matrix(), distance)
        if distance == "sqeuclidean":
            return pairwise.squared_distances(self._products(np.float64), self._floats(), self.unit)
        points, zero = self.values() * self.unit, self.zero_rows(distance)
        if distance == "correlation":
            points -= points.mean(axis=1, keepdims=True)
            points[zero] = 0
        points = unit_rows(points)
        halved = pairwise.squared_distances(pairwise.gram(points - points.mean(axis=0)), points) / 2
        halved[halved < 1e-26] = 0  # parallel rows differ by rounding alone
        halved[zero] = halved[:, zero] = 1
        np.fill_diagonal(halved, 0)
        return halved

    def _search(self, k: int, distance: str) -> Neighbours:
        if self.kind == "features":
            products = self._products(np.float32) if self.n <= WHOLE_GRAM_ROWS else None
            return search_points(
                self._floats(), self._origin, self._scale, k, distance == "cosine", self.seed, products
            )
        distances = self.distances(distance)
        found = search_distances(distances, k, self.seed)
        return found._replace(cosines=1 - np.take_along_axis(distances, found.indices, axis=1))
