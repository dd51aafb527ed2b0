"""Designs: which pairings of x's rows with y's count as chance, and how the rows may be divided.

`Design` itself shuffles rows freely. The other kinds are `FromMoments`, `Grouped`, `Series` and `Shifts`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from repscope._base import InputError, Note
from repscope._chance.orders import Exchanges, Orders, numbered
from repscope._chance.streams import Streams

HALVES = 40
HALF_DRAWS = 20  # enough for a chance level, whose error then only widens an interval a little
MANY_GROUPS = 8  # fewer groups than this are fixed classes or series, and not a sample
_UNUSED = Streams((0,))


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """The observed pairing, and then `draws` pairings that stand for chance.

    Attributes:
        orders: The permutations of the scored rows.
        streams: Those of the whole comparison, from which ties, folds, blocks and halves are drawn.
        shuffle: What results call the design: "free", "given", or the option `shuffle`.
        rows: The rows of x that are scored, ascending; None for all.
        groups: The group of each scored row.
        exact: Whether `orders` lists every distinct permutation.
        block: The rows per block that were asked for.
        has_interval: False if its units turned out not to be independent.
    """

    orders: Orders
    streams: Streams
    shuffle: str = "free"
    rows: np.ndarray | None = None
    groups: np.ndarray | None = None
    exact: bool = False
    block: int | None = None
    has_interval: bool = True

    @property
    def n(self) -> int:
        return self.orders.exchanges.n

    @property
    def is_free(self) -> bool:
        return self.shuffle == "free"

    @property
    def moves_groups(self) -> bool:
        return self.orders.exchanges.between

    @property
    def window_count(self) -> int:
        return 1

    @property
    def draws(self) -> int:
        return self.window_count * (self.orders.draws + 1) - 1

    @property
    def denominator(self) -> int:
        """What the count of scores that reach the observed one is divided by."""
        return self.draws + 1

    def windows(self) -> Iterator[np.ndarray | None]:
        """The rows of y that are scored under each of `orders`. The first are those of x."""
        yield self.rows

    def partners(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """A value for each row of y, as each draw pairs them with x. The observed pairing comes first."""
        for rows in self.windows():
            window = values if rows is None else values[rows]
            for (order,) in self.orders.batches(1):
                yield window[order]

    def describe(self) -> str:
        """The null in words, as in "200 permutations within 12 groups"."""
        count = f"all {self.draws:,} other" if self.exact else f"{self.draws:,}"
        blocks = f", in blocks of about {self.block:,} rows" if self.is_blocked else ""
        return f"{count} {self._draws_in_words()}{blocks}"

    def _draws_in_words(self) -> str:
        return "permutations" if self.is_free else "permutations that were given"

    def notes(self) -> list[Note]:
        """On rows that cannot move as the design means them to."""
        return []

    def part(self, places: np.ndarray, streams: Streams, draws: int) -> Self:
        """The same design on some of the scored rows, with new draws: as many as now, or fewer."""
        groups = None if self.groups is None else self.groups[places]
        exchanges = replace(self.orders.exchanges, n=len(places), groups=groups)
        rows = places if self.rows is None else self.rows[places]
        return replace(self, rows=rows, groups=groups, orders=Orders(exchanges, draws, streams), exact=False)

    def unshuffled(self) -> Self:
        """The same rows, groups and blocks, with the observed pairing alone."""
        return self.with_draws(0)

    def with_draws(self, draws: int) -> Self:
        """The same with this many new draws."""
        orders = Orders(self.orders.exchanges, draws, self.streams.child("permutations"))
        return replace(self, orders=orders, exact=False)

    def for_chance_level(self) -> Self:
        """The same, for a question that needs only the mean of the null."""
        return self

    def thinned(self) -> Self:
        """The same, such that the few draws of a half stand for all of them."""
        return self

    @property
    def block_count(self) -> int:
        return 1 if self.block is None else max(1, round(self.n / self.block))

    @property
    def is_blocked(self) -> bool:
        return self.block_count > 1

    def blocks(self) -> list[Self]:
        """The design on each of its random blocks, or itself if it has none."""
        if not self.is_blocked:
            return [self]
        return self._blocks(self.streams.child("blocks").generator())

    def _blocks(self, generator: np.random.Generator) -> list[Self]:
        return self._dealt(np.arange(self.n), generator.permutation(self.n))

    def _dealt(self, units: np.ndarray, turns: np.ndarray) -> list[Self]:
        """Blocks of similar size, filled with whole units in the order of `turns`."""
        sizes = np.bincount(units)
        block_of = np.empty(len(sizes), int)
        block_of[turns] = (sizes[turns].cumsum() - sizes[turns] / 2) * self.block_count // self.n
        dealt = numbered(block_of[units])
        members = np.split(np.argsort(dealt, kind="stable"), np.bincount(dealt).cumsum()[:-1])
        unblocked, streams = replace(self, block=None), self.streams.child("blocks")
        return [unblocked.part(rows, streams.child(place), self.draws) for place, rows in enumerate(members)]

    def folds(self, count: int) -> np.ndarray:
        """A cross-validation fold for each scored row. Groups stay whole."""
        codes = numbered(self.groups, self.n)
        if codes.max() == 0:
            return self._folds_of_rows(count)
        return (self.streams.child("folds").generator().permutation(codes.max() + 1) % count)[codes]

    def _folds_of_rows(self, count: int) -> np.ndarray:
        return self.streams.child("folds").generator().permutation(self.n) % count

    def units(self) -> np.ndarray:
        """For each scored row, the unit that it is part of. Units were sampled independently."""
        return np.arange(self.n)

    @property
    def unit_count(self) -> int:
        return int(self.units().max()) + 1

    @property
    def can_halve(self) -> bool:
        return self.unit_count >= 4 and self.n >= 8

    def halves(self, draws: int = 0, *, and_rest: bool = False) -> "Halves":
        """`HALVES` random halves under `draws` of their own; `and_rest`, then the rows that each leaves."""
        if not self.can_halve:
            raise InputError(
                "An interval needs at least 8 rows and 4 independent units to take halves of, but there are "
                f"{self.n} rows in {self.unit_count} units. Use more rows or groups."
            )
        kept = self._halves(self.streams.child("halves").generator())
        return Halves(self, kept + [~rows for rows in kept] if and_rest else kept, draws)

    def _halves(self, generator: np.random.Generator) -> list[np.ndarray]:
        units, count = self.units(), self.unit_count
        return [(generator.permutation(count) < count // 2)[units] for _ in range(HALVES)]

    def margin(self, scores: Any, level: float, excess: Any) -> Any:
        """Half the width of an interval, from one score, or one array of scores, for each half.

        The deviation of half-sample scores is the standard error at n. `excess` is the score less chance.
        """
        from scipy.special import stdtrit

        freedom = min(self.unit_count, HALVES) - 1
        margin = stdtrit(freedom, (1 + level) / 2) * np.std(scores, axis=0, ddof=1)
        return np.maximum(margin, self.least_margin(level, excess)) * (1 if self.has_interval else np.nan)

    def least_margin(self, level: float, excess: Any) -> Any:
        """What items of a kind that the sample happens to lack could take from a score that far above chance.

        At 95% their share is up to 3/n, and a pair of rows is spoilt by either one.
        """
        return (1 - (1 - level) ** (2 / self.n)) * np.abs(excess)


@dataclass(frozen=True, eq=False, kw_only=True)
class FromMoments(Design):
    """Free shuffling, whose tables are drawn from the moments of all permutations. `orders` has no draws.

    Attributes:
        drawn: The number of those tables.
        chance_only: Whether only their mean is wanted.
    """

    drawn: int
    chance_only: bool = False

    @property
    def draws(self) -> int:
        return self.drawn

    def _draws_in_words(self) -> str:
        return "draws from an approximate law with the moments of all permutations"

    def part(self, places: np.ndarray, streams: Streams, draws: int) -> Self:
        return super().part(places, streams, 0).with_draws(draws).for_chance_level()

    def with_draws(self, draws: int) -> Self:
        return replace(self, drawn=draws)

    def for_chance_level(self) -> Self:
        return replace(self, chance_only=True)


@dataclass(frozen=True, eq=False)
class Halves:
    """Half-samples without replacement. A bootstrap's repeated rows would become each other's neighbours.

    Attributes:
        kept: For each half, which of the design's rows it holds.
    """

    design: Design
    kept: list[np.ndarray]
    draws: int

    def __len__(self) -> int:
        return len(self.kept)

    def __iter__(self) -> Iterator[Design]:
        streams = self.design.streams.child("halves")
        for number, kept in enumerate(self.kept):
            yield self.design.part(np.flatnonzero(kept), streams.child(number), self.draws)


def observed_only(n: int, streams: Streams = _UNUSED, block: int | None = None) -> Design:
    """The design of a raw score."""
    return Design(orders=Orders(Exchanges(n)), streams=streams, block=block)
