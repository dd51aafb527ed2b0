"""The permutations of a test: drawn lazily, listed in full, or given."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._chance.streams import Streams
from repscope._data.arrays import as_array


def numbered(groups: np.ndarray | None, n: int = 0) -> np.ndarray:
    """Groups renumbered from 0 without gaps. With none, n rows are all in group 0."""
    return np.zeros(n, int) if groups is None else np.unique(groups, return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class Exchanges:
    """What the null hypothesis lets move: rows inside groups, groups of equal size, or both."""

    n: int
    groups: np.ndarray | None = None
    within: bool = True
    between: bool = False

    @cached_property
    def _codes(self) -> np.ndarray:
        return numbered(self.groups, self.n)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self._codes)

    @cached_property
    def _layout(self) -> np.ndarray:
        """The rows by the size of their group, then by group, then in their own order."""
        return np.lexsort((self._codes, self.sizes[self._codes]))

    def log_count(self) -> float:
        """The logarithm of the number of distinct permutations, the identity included."""
        sizes, counts = (part.tolist() for part in np.unique(self.sizes, return_counts=True))
        inside = sum(count * math.lgamma(size + 1) for size, count in zip(sizes, counts, strict=True))
        among = sum(math.lgamma(count + 1) for count in counts)
        return float(self.within * inside + self.between * among)

    def stranded_rows(self) -> int:
        """How many rows the design cannot move as it means to: out of their group, or else inside it."""
        if self.between:
            return int(self.sizes[np.bincount(self.sizes)[self.sizes] == 1].sum())
        return int(np.sum(self.sizes == 1))

    def draw(self, generator: np.random.Generator, count: int) -> np.ndarray:
        """Uniform draws. They use the stream one after another, so batches of any size give the same."""
        if self.groups is None:
            orders = np.tile(np.arange(self.n), (count, 1))  # NumPy shuffles its own integer size fastest
            return generator.permuted(orders, axis=1, out=orders).astype(np.int32)
        codes, groups = self._codes, len(self.sizes)
        keys = generator.random((count, groups + self.n * self.within))
        turns = np.lexsort((keys[:, :groups] * self.between, np.broadcast_to(self.sizes, (count, groups))))
        places = np.argsort(turns, axis=1)[:, codes]
        # A fraction orders the rows inside each group; halved, it cannot round up into the next group.
        inner = keys[:, groups:] if self.within else np.arange(self.n) / self.n
        orders = np.empty((count, self.n), np.int32)
        orders[:, self._layout] = np.argsort(places + inner / 2, axis=1)
        return orders

    def listed(self) -> np.ndarray:
        """Every permutation but the identity, once each."""
        sizes = np.sort(self.sizes)
        members = [rows.tolist() for rows in np.split(self._layout, sizes.cumsum()[:-1])]
        classes = [np.flatnonzero(sizes == size).tolist() for size in np.unique(sizes)]
        among = [list(itertools.permutations(alike)) if self.between else [tuple(alike)] for alike in classes]
        inside = [list(itertools.permutations(rows)) if self.within else [tuple(rows)] for rows in members]
        draws = [
            [row for alike in turns for group in alike for row in arranged[group]]
            for turns in itertools.product(*among)
            for arranged in itertools.product(*inside)
        ]
        orders = np.empty((len(draws) - 1, self.n), np.int32)
        orders[:, self._layout] = np.array(draws, np.int32)[1:]
        return orders


@dataclass(frozen=True, eq=False)
class Orders:
    """The identity and then `draws` permutations, made again on each pass so that none is kept."""

    exchanges: Exchanges
    draws: int = 0
    streams: Streams = Streams((0,))  # noqa: RUF009  (frozen, so safe to share)
    given: np.ndarray | None = None

    def batches(self, size: int) -> Iterator[np.ndarray]:
        """int32 arrays of shape (at most `size`, n). Draw k pairs `x[i]` with `y[orders[k, i]]`."""
        generator = self.streams.generator() if self.draws and self.given is None else None
        for start in range(-1, self.draws, size):
            low, high = max(0, start), min(start + size, self.draws)
            parts = [np.arange(self.exchanges.n, dtype=np.int32)[None]] if start < 0 else []
            if self.given is not None:
                parts.append(self.given[low:high])
            elif generator is not None and high > low:
                parts.append(self.exchanges.draw(generator, high - low))
            yield np.ascontiguousarray(np.concatenate(parts), dtype=np.int32)


def distinct_count(log_count: float) -> float:
    """The count as a whole number while that is exact, and infinity beyond any number of draws."""
    return round(math.exp(log_count)) if log_count < 25 else math.inf


def as_given(permutations: Any, n: int) -> np.ndarray:
    """A user's own (K, n) array, checked."""
    orders = as_array(permutations, "permutations")
    if orders.ndim != 2 or orders.shape[1] != n or orders.dtype.kind not in "iu":
        raise InputError(
            f"permutations has shape {orders.shape} and type {orders.dtype}, but must be a count, or an "
            f"integer array of shape (K, {n}) with one permutation of the rows in each line."
        )
    for k, order in enumerate(orders):
        if not np.array_equal(np.sort(order), np.arange(n)):
            raise InputError(
                f"Line {k} of permutations is not a permutation: it must hold each of 0 to {n - 1} exactly "
                f"once, but lacks {np.setdiff1d(np.arange(n), order)[0]}."
            )
    return orders


def places_in_group(codes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Number the rows of each group from 0, in a random order."""
    order, sizes = np.lexsort((generator.random(len(codes)), codes)), np.bincount(codes)
    places = np.empty(len(codes), int)
    places[order] = np.arange(len(codes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return places
