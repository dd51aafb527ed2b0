"""The design in which only some rows, the queries, are scored, each among all rows: the gallery."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from repscope._base import Fix, InputError
from repscope._chance.designs import HALVES, Design
from repscope._chance.streams import Streams

FEWEST_QUERIES = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Queried(Design):
    """Queries change places among themselves, and the other rows among themselves.

    Those permutations are a group that the data had no part in choosing, so the test is exact.

    Attributes:
        queries: Their places among the design's rows, in random order.
    """

    queries: np.ndarray

    @classmethod
    def of(cls, design: Design, count: int | None) -> Design:
        """A free design with so many random queries, or as it is if those are all its rows."""
        if count is None or count >= design.n:
            return design
        queries = _turns(design)[:count].copy()
        return cls(**vars(design.with_draws(design.draws)), queries=queries)

    def _draws_in_words(self) -> str:
        return f"permutations among {len(self.queries):,} queries and among the other rows"

    def gallery(self, size: int) -> np.ndarray:
        """So many rows, with all the queries. A smaller gallery lies within a larger one."""
        if size < len(self.queries):
            raise InputError(
                f"A gallery holds its queries, so it needs at least the {len(self.queries):,} rows of "
                f"{Fix(queries=len(self.queries))}. Use larger sizes, or fewer queries."
            )
        return np.sort(_turns(self)[:size])

    def queries_among(self, places: np.ndarray) -> np.ndarray:
        """Where the queries lie among these ascending rows."""
        return np.searchsorted(places, self.queries[np.isin(self.queries, places)])

    def part(self, places: np.ndarray, streams: Streams, draws: int) -> Self:
        return replace(super().part(places, streams, draws), queries=self.queries_among(places))

    @property
    def unit_count(self) -> int:
        return len(self.queries)

    def _halves(self, generator: np.random.Generator) -> list[np.ndarray]:
        """Each has half of the queries, and half of the other rows."""
        kept = np.empty((HALVES, self.n), bool)
        for rows in (self.queries, np.delete(np.arange(self.n), self.queries)):
            for half in kept:
                half[rows] = generator.permutation(len(rows)) < len(rows) // 2
        return list(kept)

    def least_margin(self, level: float, excess: Any) -> Any:
        """As for any design, and also what rows of a kind that no query is could take from a score.

        A few shared neighbours must not bound the score lower than none at all would.
        """
        unseen, size = 1 - (1 - level) ** (1 / len(self.queries)), np.abs(excess)
        return np.maximum(super().least_margin(level, excess), np.maximum(unseen * size, unseen - size))

    def short_orders(self, others: int, size: int) -> Iterator[np.ndarray]:
        """The identity and then the draws, `size` at a time, for the queries and so many other rows alone.

        Those are numbered from 0, the queries first. One more number stands for all the remaining rows.
        """
        count, generator = len(self.queries), self.orders.streams.generator()

        def each_order() -> Iterator[np.ndarray]:
            yield np.arange(count + others + 1)
            for _ in range(self.draws):
                images = generator.choice(self.n - count, others, replace=False).clip(max=others)
                yield np.concatenate([generator.permutation(count), count + images, [count + others]])

        orders = each_order()
        while batch := list(islice(orders, size)):
            yield np.array(batch, np.int32)


def _turns(design: Design) -> np.ndarray:
    """The rows in the order in which they become queries, and then join a gallery."""
    return design.streams.child("queries").generator().permutation(design.n)
