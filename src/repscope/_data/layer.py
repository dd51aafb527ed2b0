"""One checked layer, and what metrics compute from it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from repscope._base import InputError, UndefinedError, one_of
from repscope._compute import pairwise
from repscope._compute.cache import Cache, Content, Key
from repscope._compute.columns import Columns, as_floats, centre, column_stats, row_terms
from repscope._compute.pool import spans
from repscope._compute.search import Neighbours, search_distances, search_points, unit_scale
from repscope._compute.search_gallery import search_gallery
from repscope._data.arrays import Kind, Stored
from repscope._data.checks import MissingPairsError, check_layer, constant_columns, filled, vast_constants
from repscope._data.picked import picked
from repscope._data.precomputed import features_of, kernel_distances, squares_of
from repscope._data.scaling import unit_columns, unit_rows

Value = TypeVar("Value")

DISTANCES = ("euclidean", "sqeuclidean", "correlation", "cosine")
WHOLE_GRAM_ROWS = 4096  # up to here the search uses the Gram matrix, which is half the work and can be shared
_BAND_COLUMNS = 4096  # multiplied at a time, so that a very wide layer is never copied whole
_ENTRIES_AT_ONCE = 2**22
_PARALLEL = 1e-26  # a cosine distance under this is rounding alone
_FAINT = 1e-80  # of the largest value, which is at least 1e-60


class Address(NamedTuple):
    """Under what a layer's values are cached. `part` tells the layers of one model apart."""

    model: Hashable
    part: Hashable = None


class _Parent(NamedTuple):
    """The layer whose inner products hold those of a subset, and the subset's rows in it."""

    layer: "Layer"
    rows: np.ndarray


@dataclass(eq=False, repr=False, kw_only=True)  # not frozen, as a user's metric may set `folds`
class Layer:
    """One layer as a metric sees it: finite, not constant, with rows in the order of the comparison.

    Returned arrays may be shared with other metrics, and are then read-only.

    Attributes:
        side: "x" or "y".
        seed: Orders tied neighbours.
        folds: Given a number of folds, the fold of each row, with dependent rows kept together.
        dropped: The columns that were set to 0, being constants too large to compute beside.
        queries: The only rows whose neighbours are wanted, if not all.
        is_gallery: Whether it may be too large to copy, so that even a subset is read in parts.
        missing: The (n, n) pairs that an RDM lacks, if any. Its values then hold their mean in those places.
    """

    stored: Stored
    columns: Columns
    cache: Cache = field(default_factory=Cache)
    address: Address = field(default_factory=lambda: Address(object()))
    side: str = "x"
    seed: int = 0
    folds: Callable[[int], np.ndarray] | None = None
    dropped: tuple[int, ...] = ()
    queries: np.ndarray | None = None
    is_gallery: bool = False
    missing: np.ndarray | None = None
    parent: _Parent | None = None
    cut_from: int = 0  # for a subset, the rows of the whole
    are_conditions: bool = (
        False  # whether the rows are means of trials, which were not recorded in this order
    )

    @classmethod
    def checked(cls, stored: Stored, what: str, rows: np.ndarray | None = None) -> "Layer":
        """Read a layer and check it. `rows` are the numbers that its rows had in the user's array.

        Raises:
            UndefinedError: If it is constant.
        """
        try:
            columns = check_layer(stored, what, rows).columns
        except MissingPairsError:
            whole = cls.checked(stored.then(filled, stored.shape), what, rows)
            return replace(whole, missing=np.isnan(stored.read()))
        vast = vast_constants(columns) if stored.kind == "features" else np.empty(0, int)
        if len(vast):
            stored = stored.then(partial(_with_zeros, vast), stored.shape)
            columns = column_stats(stored.read())
        return cls(stored=stored, columns=columns, dropped=tuple(vast.tolist()))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape (n, width), which is (n, n) for an RDM or a kernel."""
        return self.stored.shape

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.stored.shape[0]

    @property
    def width(self) -> int:
        """The number of columns, which is n for an RDM or a kernel."""
        return self.stored.shape[1]

    @property
    def kind(self) -> Kind:
        """One of "features", "rdm" and "kernel"."""
        return self.stored.kind

    @property
    def squared(self) -> bool:
        """Whether this is an RDM of squared distances, some of which may be negative."""
        return self.stored.squared

    @property
    def unit(self) -> float:
        """1, except for values beyond 1e±60, which are multiplied by this power of two."""
        return self.columns.unit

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
        return ~constant_columns(self.columns, self.stored.rounding)

    def unit_columns(self) -> np.ndarray:
        """The varying columns, centred and scaled to length 1, whatever the unit of each."""
        if self.kind == "kernel":
            return unit_columns(self.centred())
        return unit_columns(np.ascontiguousarray(self.values()[:, self.varying_columns()]))

    def gram(self) -> np.ndarray:
        """The (n, n) inner products of the centred rows, in float64."""
        if self.kind == "features":
            return self._centred_products(np.float64)
        if self.kind == "kernel":
            return pairwise.double_centre(self._matrix())
        return pairwise.double_centre(self.distances("sqeuclidean") / -2)

    def rough_gram(self) -> np.ndarray:
        """`gram()` up to a positive factor and to float32's precision, in half the time."""
        return self._centred_products(np.float32) if self.kind == "features" else self.gram()

    def distances(self, distance: str = "euclidean") -> np.ndarray:
        """The (n, n) "euclidean", "sqeuclidean", "correlation" or "cosine" distances, in float64.

        An RDM gives its own entries, or for "sqeuclidean" their squares. One that is `squared` always
        gives its own.
        """
        one_of("distance", distance, DISTANCES)
        if self.kind == "rdm" and distance == "sqeuclidean" and not self.squared:
            return squares_of(self._matrix())
        if self.kind == "rdm":
            return self._matrix()
        if distance == "euclidean":
            return np.sqrt(self.distances("sqeuclidean"))
        return self.cached(Content.DISTANCES, distance, lambda: self._distances(distance))

    def zero_rows(self, distance: str = "cosine") -> np.ndarray:
        """The rows that have no direction, and so have cosine (or correlation) 0 with every row."""
        if self.kind == "rdm" or distance not in ("cosine", "correlation"):
            return np.zeros(self.n, bool)
        source = self.source()
        if self.kind == "kernel":
            return source.diagonal() <= 0
        if distance == "correlation":
            return source.min(axis=1) == source.max(axis=1)
        # Few rows are 0 in the column that varies most, unless the layer is sparse.
        rows = np.flatnonzero(source[:, self.columns.scatter.argmax()] == 0)
        zero = np.zeros(self.n, bool)
        for part in self.parts(len(rows)):
            zero[rows[part]] = ~source[rows[part]].any(axis=1)
        return zero

    def neighbours(self, k: int, distance: str = "cosine") -> Neighbours:
        """Each row's k nearest other rows by "cosine" or "euclidean" distance, with ties in random order."""
        queries = None if self.queries is None else self.queries.tobytes()
        lists = self.cache.get(
            self._key(Content.NEIGHBOURS, (distance, self.seed, queries)),
            lambda: self._search(k, distance),
            usable=lambda kept: kept.indices.shape[1] >= k,  # a longer list begins with the shorter one
        )
        return Neighbours(*(np.ascontiguousarray(part[:, :k]) for part in lists))

    # What scoring calls.

    def cached(self, content: Content, detail: Hashable, compute: Callable[[], Value]) -> Value:
        """What `compute` returns, reused if the cache holds it for this layer, `content` and `detail`."""
        return self.cache.get(self._key(content, detail), compute)

    def source(self) -> np.ndarray:
        """The values as they were given, read-only and of any type."""
        return self.cached(Content.VALUES, "source", lambda: self.stored.read().view())

    def parts(self, count: int) -> list[slice]:
        """So many rows, in parts that are small enough to copy."""
        return spans(count, _ENTRIES_AT_ONCE // self.width)

    def held(self) -> "Layer":
        """This layer with its values read once, for taking many subsets."""
        return replace(self, stored=self.stored.holding(self.source()))

    def subset(self, rows: np.ndarray, share: bool = True) -> "Layer":
        """Some rows as a layer of their own. With `share`, their inner products are cut from this one's."""
        if self.kind != "features":
            values = self.source()[np.ix_(rows, rows)]
            if self.missing is not None:
                values[self.missing[np.ix_(rows, rows)]] = np.nan
            stored = self.stored.holding(values)
        elif self.is_gallery:
            stored = picked(self.stored, rows)
        else:
            stored = self.stored.holding(self.source()[rows])
        try:
            part = replace(Layer.checked(stored, "A subset"), is_gallery=self.is_gallery)
        except UndefinedError:
            raise UndefinedError(f"it is constant on a subset of {len(rows):,} rows.") from None
        parent = _Parent(self, rows) if share and self._can_share_with(part) else None
        return replace(part, parent=parent, cut_from=self.n, are_conditions=self.are_conditions)

    def distances_of(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distances of a few pairs of rows, without the matrix of all. They serve notes, not scores."""
        source = self.source()
        if self.squared:
            return np.sqrt(source[first, second].clip(min=0) * self.unit)
        if self.kind == "rdm":
            return source[first, second] * self.unit
        if self.kind == "kernel":
            squares = source[first, first] + source[second, second] - 2 * source[first, second]
            return np.sqrt(squares.clip(min=0) * self.unit)
        rows, places = np.unique([first, second], return_inverse=True)
        scales = np.full(len(rows), self.unit)
        return np.sqrt(pairwise.listed_distances(source[rows], places[0], places[1], scales))

    def products_of(self, rows: np.ndarray, partners: Sequence[np.ndarray]) -> np.ndarray:
        """Inner products, up to a factor, of some centred rows with each list of partners."""
        if self.kind != "features":
            return self.gram()[rows, partners]
        own = self.centred_rows(rows)
        return np.array([np.vecdot(own, self.centred_rows(others)) for others in partners], np.float64)

    def products_of_steps(self, rows: np.ndarray) -> np.ndarray:
        """The Gram matrix, up to a factor, of the changes from each of these rows to the next."""
        if self.kind == "features":
            return pairwise.gram(self.centred_rows(rows + 1) - self.centred_rows(rows))
        gram = self.gram()
        steps = gram[rows + 1] - gram[rows]
        return steps[:, rows + 1] - steps[:, rows]

    def centred_rows(self, rows: np.ndarray) -> np.ndarray:
        """Some rows of the features less their means, up to a factor, in float32."""
        return centre(self.source()[rows], self.columns, unit_scale(self.columns, self.n), np.float32)

    def row_codes(self) -> np.ndarray:
        """A number for each row, the same only for equal rows."""

        def number() -> np.ndarray:
            spread = np.sqrt(self.columns.scatter / self.n)
            landmark = self.columns.mean + spread * np.random.default_rng(0).standard_normal(self.width)
            return np.unique(row_terms(self.source(), self.unit, landmark)[1], return_inverse=True)[1]

        return self.cached(Content.FACTS, "row codes", number)

    def equals(self, other: "Layer") -> bool:
        """Whether the two hold the same numbers. Values are read only if the columns' ranges agree."""
        if (self.kind, self.squared, self.shape) != (other.kind, other.squared, other.shape):
            return False
        if not np.array_equal(self.columns[:2], other.columns[:2]):
            return False
        first, second = self.source(), other.source()
        return all(np.array_equal(first[rows], second[rows]) for rows in self.parts(self.n))

    def _key(self, content: Content, detail: Hashable) -> Key:
        return Key(content, self.address.model, (self.address.part, detail))

    def _need_features(self) -> None:
        if self.kind != "features":
            raise InputError(
                f"This metric asked for the features, but was given a precomputed {self.kind} matrix."
            )

    def _can_share_with(self, part: "Layer") -> bool:
        if self.kind != "features" or part.unit != self.unit or part.dropped:
            return False
        if self.n > WHOLE_GRAM_ROWS // 2:  # the whole matrix would outweigh the part
            return False
        # Products about this layer's mean lose digits if the part lies far from it.
        offset = float(np.sum((part.columns.mean - self.columns.mean) ** 2)) * part.n
        return offset < part.columns.scatter.sum()

    def _matrix(self) -> np.ndarray:
        return np.asarray(self.source(), dtype=np.float64) * self.unit

    def _floats(self) -> np.ndarray:
        return self.cached(Content.VALUES, "floats", lambda: as_floats(self.source()))

    def _origin(self) -> tuple[Columns, float]:
        """The columns about whose means `_products` are taken, and the scale of those in float32."""
        whole = self if self.parent is None else self.parent.layer
        return whole.columns, unit_scale(whole.columns, whole.n)

    def _centred_products(self, dtype: type[np.floating]) -> np.ndarray:
        products = self._products(dtype)
        return products if self.parent is None else pairwise.double_centre(products)

    def _products(self, dtype: type[np.floating]) -> np.ndarray:
        return self.cached(Content.PRODUCTS, dtype.__name__, lambda: self._multiply(dtype))

    def _multiply(self, dtype: type[np.floating]) -> np.ndarray:
        if self.parent is not None:
            whole, rows = self.parent
            return whole._products(dtype).take(rows, axis=0).take(rows, axis=1)
        scale = unit_scale(self.columns, self.n) if dtype is np.float32 else 1.0
        grams = (
            pairwise.gram(centre(self.source()[:, band], self.columns.of(band), scale, dtype))
            for band in spans(self.width, max(_BAND_COLUMNS, self.n))
        )
        total = next(grams)
        for part in grams:
            total = np.add(total, part, dtype=np.float64)
        return total.astype(dtype, copy=False)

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
        halved[halved < _PARALLEL] = 0
        halved[zero] = halved[:, zero] = 1
        np.fill_diagonal(halved, 0)
        return halved

    def _has_faint_rows(self) -> bool:
        """Whether some rows are not 0, yet so short beside the others that their squares underflow."""
        if self.source().dtype.itemsize < 8:
            return False
        faint = _FAINT * self.columns.sizes().max()
        source = self.source()
        rows = np.flatnonzero(np.abs(source[:, self.columns.scatter.argmax()]) < faint)
        sizes = (np.abs(source[rows[part]]).max(axis=1) for part in self.parts(len(rows)))
        return any(np.any((largest > 0) & (largest < faint)) for largest in sizes)

    def _search(self, k: int, distance: str) -> Neighbours:
        if self.kind == "features" and distance == "cosine" and self._has_faint_rows():
            rescaled = Stored.of(unit_rows(self.values()))
            columns = column_stats(rescaled.read())
            layer = Layer(stored=rescaled, columns=columns, seed=self.seed, queries=self.queries)
            return layer._search(k, distance)
        if self.kind == "features" and self.queries is not None:
            return search_gallery(
                self.source(), self.queries, self.columns, k, distance == "cosine", self.seed
            )
        if self.kind == "features":
            products = self._products(np.float32) if self.n <= WHOLE_GRAM_ROWS else None
            origin, scale = self._origin()
            return search_points(
                self._floats(), origin, scale, k, distance == "cosine", self.seed, products, self.cut_from
            )
        distances = self.distances(distance)
        found = search_distances(distances, k, self.seed)
        found = found._replace(cosines=1 - np.take_along_axis(distances, found.indices, axis=1))
        return found if self.queries is None else Neighbours(*(part[self.queries] for part in found))


def _with_zeros(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    values = np.array(values, order="C")
    values[:, columns] = 0
    return values
