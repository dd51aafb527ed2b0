"""The designs for time series."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from repscope._base import Fix, InputError
from repscope._chance.calibration import draws_needed
from repscope._chance.designs import HALF_DRAWS, MANY_GROUPS, Design
from repscope._chance.orders import Exchanges, Orders, numbered
from repscope._chance.streams import Streams

STRETCHES = 12  # of a time series, resampled whole


@dataclass(frozen=True, eq=False, kw_only=True)
class Series(Design):
    """Rows in time order, whose folds and halves are made of stretches of time."""

    def _folds_of_rows(self, count: int) -> np.ndarray:
        return np.arange(self.n) * count // self.n

    @property
    def in_stretches(self) -> bool:
        """Whether halves take stretches of time as independent, since there are few whole series."""
        return len(self.orders.exchanges.sizes) < MANY_GROUPS

    def units(self) -> np.ndarray:
        codes = numbered(self.groups, self.n)
        if not self.in_stretches:
            return codes
        return np.argsort(np.argsort(codes, kind="stable")) * STRETCHES // self.n


@dataclass(frozen=True, eq=False, kw_only=True)
class Shifts(Series):
    """Harris's (2020) test, which slides a window of y against the middle of x. `orders` has no draws.

    Rotating the series instead would be invalid: the seam gives it away.

    Attributes:
        timeline: All rows, group by group, in time order.
        max_shift: How many steps y's window slides each way.
        step: The rows in one step.
    """

    timeline: np.ndarray
    max_shift: int
    step: int = 1
    shuffle: str = "shift"

    @property
    def window_count(self) -> int:
        return 2 * self.max_shift + 1

    @property
    def denominator(self) -> int:
        return self.max_shift + 1

    def windows(self) -> Iterator[np.ndarray | None]:
        yield self.rows
        moments = np.argsort(self.timeline)[self.rows]
        for shift in (*range(-self.max_shift, 0), *range(1, self.max_shift + 1)):
            yield self.timeline[moments + shift * self.step]

    def _draws_in_words(self) -> str:
        inside = "" if self.groups is None else f" inside each of {len(self.orders.exchanges.sizes):,} groups"
        return f"shifts in time{inside}"

    def part(self, places: np.ndarray, streams: Streams, draws: int) -> Self:
        return super().part(places, streams, 0).with_draws(draws)

    def with_draws(self, draws: int) -> Self:
        return replace(self, max_shift=min(self.max_shift, draws // 2))

    def thinned(self) -> Self:
        """Fewer shifts over the same range. Near ones alone would inflate a chance level."""
        return replace(self.with_draws(HALF_DRAWS), step=max(1, self.max_shift // (HALF_DRAWS // 2)))


def shifts(n: int, draws: int, alpha: float, groups: np.ndarray | None, streams: Streams) -> Shifts:
    codes = numbered(groups, n)
    timeline, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    max_shift, needed = min(draws // 2, int(sizes.min()) // 4), draws_needed(alpha)
    if max_shift < needed:
        where = "" if groups is None else " in the smallest group"
        raise InputError(
            f"{Fix(shuffle='shift')} can slide only {max_shift} rows each way with {draws:,} "
            f"permutations and {sizes.min():,} rows{where}, but alpha={alpha:g} needs {needed}: "
            f"at least {2 * needed} permutations and {4 * needed} rows{where}."
        )
    ends = sizes.cumsum()
    rows = np.sort(
        np.concatenate(
            [
                timeline[end - size + max_shift : end - max_shift]
                for size, end in zip(sizes, ends, strict=True)
            ]
        )
    )
    groups = None if groups is None else groups[rows]
    return Shifts(
        orders=Orders(Exchanges(len(rows), groups)),
        streams=streams,
        rows=rows,
        groups=groups,
        max_shift=max_shift,
        timeline=timeline,
    )
