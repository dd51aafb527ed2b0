"""Designs: which pairings of x's rows with y's count as chance."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repscope._base import InputError, one_of, whole_number
from repscope._chance.calibration import draws_needed, refuse_unreachable
from repscope._chance.orders import Exchanges, Orders, as_given, distinct_count, numbered
from repscope._chance.streams import Streams

SHUFFLES = ("within", "between", "both", "shift")
MAX_PERMUTATIONS = 1_000_000
FEWEST_MOMENT_ROWS = 50
_NOTABLE_SHARE = 0.25  # of the rows, for a note that they cannot move
_UNUSED = Streams((0,))


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """The observed pairing, and then `draws` pairings that stand for chance.

    Attributes:
        shuffle: "free", "given", or one of `SHUFFLES`.
        rows: The rows of x that are scored, ascending; None for all.
        groups: The group of each scored row.
        orders: The permutations of the scored rows. Under "shift", the identity alone.
        streams: Those of the whole comparison, from which ties, folds, blocks and halves are drawn.
        max_shift: Under "shift", how far y's window slides each way.
        shift_step: The rows in one step of that slide.
        timeline: Under "shift", all rows, group by group, in time order.
        exact: Whether `orders` lists every distinct permutation.
        block: The rows per block that were asked for.
        drawn: The tables that are drawn from the moments of the null, where `orders` has no draws.
        chance_only: Whether only the mean of those is wanted.
    """

    shuffle: str
    orders: Orders
    streams: Streams
    rows: np.ndarray | None = None
    groups: np.ndarray | None = None
    max_shift: int = 0
    shift_step: int = 1
    timeline: np.ndarray | None = None
    exact: bool = False
    block: int | None = None
    drawn: int = 0
    chance_only: bool = False

    @property
    def n(self) -> int:
        return self.orders.exchanges.n

    @property
    def draws(self) -> int:
        return self.orders.draws + self.drawn + 2 * self.max_shift

    @property
    def denominator(self) -> int:
        """What the count of scores that reach the observed one is divided by."""
        return self.orders.draws + self.drawn + self.max_shift + 1

    @property
    def block_count(self) -> int:
        return 1 if self.block is None else max(1, round(self.n / self.block))

    @property
    def is_blocked(self) -> bool:
        return self.block_count > 1

    def windows(self) -> Iterator[np.ndarray | None]:
        """The rows of y to score under `orders`: first `rows`, and then each shifted window."""
        yield self.rows
        if self.timeline is not None:
            moments = np.argsort(self.timeline)[self.rows]
            for shift in (*range(-self.max_shift, 0), *range(1, self.max_shift + 1)):
                yield self.timeline[moments + shift * self.shift_step]

    def part(self, places: np.ndarray, streams: Streams, draws: int) -> "Design":
        """The same design on some of the scored rows, with new draws: as many as now, or fewer."""
        groups = None if self.groups is None else self.groups[places]
        exchanges = replace(self.orders.exchanges, n=len(places), groups=groups)
        rows = places if self.rows is None else self.rows[places]
        if self.drawn:  # halves need their chance level alone
            orders = Orders(exchanges, 0, streams)
            return replace(self, rows=rows, orders=orders, drawn=draws, chance_only=True)
        orders = Orders(exchanges, 0 if self.shuffle == "shift" else draws, streams)
        max_shift = min(self.max_shift, draws // 2)
        return replace(self, rows=rows, groups=groups, orders=orders, max_shift=max_shift, exact=False)

    def unshuffled(self) -> "Design":
        """The same rows, groups and blocks, with the observed pairing alone."""
        return replace(self, orders=Orders(self.orders.exchanges), max_shift=0, exact=False, drawn=0)

    def with_shifts_spread(self, draws: int) -> "Design":
        """At most `draws` shifts over the same range. Near ones alone would inflate a chance level."""
        step = max(1, self.max_shift // (draws // 2))
        return replace(self, max_shift=min(self.max_shift, draws // 2), shift_step=step)

    def describe(self) -> str:
        """The null in words, as in "200 permutations within 12 groups"."""
        if self.drawn:
            return f"{self.drawn:,} draws from an approximate law with the moments of all permutations"
        blocks = f", in blocks of about {self.block:,} rows" if self.is_blocked else ""
        groups = len(self.orders.exchanges.sizes)
        if self.shuffle == "shift":
            inside = "" if self.groups is None else f" inside each of {groups:,} groups"
            return f"{self.draws:,} shifts in time{inside}{blocks}"
        count = f"all {self.draws:,} other" if self.exact else f"{self.draws:,}"
        ways = {"free": "", "given": " that were given", "both": f" within and between {groups:,} groups"}
        how = ways.get(self.shuffle, f" {self.shuffle} {groups:,} groups")
        return f"{count} permutations{how}{blocks}"

    def notes(self, blocks: "list[Design] | None" = None) -> list[str]:
        """A note if many rows cannot move as the design means them to, inside `blocks` if given."""
        if self.groups is None or self.shuffle == "shift":
            return []
        stranded = stranded_rows(blocks or [self])
        if stranded < _NOTABLE_SHARE * self.n:
            return []
        where = " in their block" if blocks else ""
        why = {
            "within": "never move, being alone in their group",
            "between": f"never move, being in a group whose size no other group{where} has",
            "both": f"never leave their group, whose size no other group{where} has",
        }
        fix = " Use a larger block." if blocks and stranded > stranded_rows([self]) else ""
        return [
            f"{stranded:,} of {self.n:,} rows {why[self.shuffle]}. The test stays valid, but agreement "
            f"among those rows counts as chance.{fix}"
        ]


def stranded_rows(designs: list[Design]) -> int:
    return sum(design.orders.exchanges.stranded_rows() for design in designs)


def observed_only(n: int, streams: Streams = _UNUSED, block: int | None = None) -> Design:
    """The design of a raw score."""
    return Design(shuffle="free", orders=Orders(Exchanges(n)), streams=streams, block=block)


def by_moments(n: int, draws: int, alpha: float, streams: Streams) -> Design:
    refuse_unreachable(alpha, draws)
    if n < FEWEST_MOMENT_ROWS:
        raise InputError(
            f"null='moments' needs at least {FEWEST_MOMENT_ROWS} rows, but there are {n}. Leave out null: "
            "real permutations of so few rows are quick."
        )
    return Design(shuffle="free", orders=Orders(Exchanges(n)), streams=streams, drawn=draws)


def make_design(
    n: int,
    permutations: Any,
    alpha: float,
    streams: Streams,
    groups: np.ndarray | None = None,
    shuffle: str | None = None,
) -> Design:
    """The design that these options ask for, or a refusal if it could not reach `alpha`."""
    check_shuffle(groups is not None, shuffle)
    if not isinstance(permutations, numbers.Number | str | None):
        if shuffle is not None:
            raise InputError(
                f"permutations is an array, which leaves nothing for shuffle={shuffle!r} to decide. Drop one."
            )
        given = as_given(permutations, n)
        refuse_unreachable(alpha, len(given))
        return Design(shuffle="given", orders=Orders(Exchanges(n), len(given), given=given), streams=streams)
    draws = check_count(permutations)
    if shuffle == "shift":
        return _shifts(n, draws, alpha, groups, streams)
    exchanges = Exchanges(n, groups, within=shuffle != "between", between=shuffle in ("between", "both"))
    distinct = refuse_too_few(exchanges.log_count(), alpha, shuffle or "free")
    refuse_unreachable(alpha, draws)
    listed = exchanges.listed() if distinct <= draws + 1 else None
    orders = Orders(
        exchanges, draws if listed is None else len(listed), streams.child("permutations"), listed
    )
    return Design(
        shuffle=shuffle or "free", orders=orders, streams=streams, groups=groups, exact=listed is not None
    )


def check_count(permutations: Any) -> int:
    draws = whole_number("permutations", permutations)
    if draws > MAX_PERMUTATIONS:
        raise InputError(
            f"permutations is {draws:,}, and the limit is {MAX_PERMUTATIONS:,}. Use fewer: 200 settle the "
            "calibrated score, and 10,000 resolve p = 0.0001."
        )
    return draws


def check_shuffle(grouped: bool, shuffle: str | None) -> None:
    if shuffle is not None:
        one_of("shuffle", shuffle, SHUFFLES)
    if grouped and shuffle is None:
        raise InputError(
            "groups needs shuffle= (--shuffle), whether given or stored with the features, because "
            "there are different questions to ask:\n"
            "  within   do they agree beyond the group label (class, topic, speaker)?\n"
            "  between  do they agree at all, when a group's rows are dependent (captions of one image)?\n"
            "  both     as between, when the order inside a group means nothing\n"
            "  shift    do they agree, when each group is a time series (a scanner run)?"
        )
    if not grouped and shuffle not in (None, "shift"):
        raise InputError(f"shuffle={shuffle!r} needs groups= (--groups), with one label per row.")


def refuse_too_few(log_count: float, alpha: float, shuffle: str, fix: str = "") -> float:
    """The number of distinct permutations, if that is enough to reach alpha."""
    distinct = distinct_count(log_count)
    if 1 / distinct > alpha:
        fixes = {"free": "Use more rows.", "within": "Use larger groups, or shuffle='between'."}
        fix = fix or fixes.get(shuffle, "Use more groups of equal size: only those can change places.")
        raise InputError(
            f"This design has only {distinct:,} distinct permutation{'s' * (distinct > 1)}, but "
            f"alpha={alpha:g} needs at least {draws_needed(alpha) + 1:,}. {fix}"
        )
    return distinct


def _shifts(n: int, draws: int, alpha: float, groups: np.ndarray | None, streams: Streams) -> Design:
    """Harris's (2020) test. Rotating the series instead would be invalid: the seam gives it away."""
    codes = numbered(groups, n)
    timeline, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    max_shift, needed = min(draws // 2, int(sizes.min()) // 4), draws_needed(alpha)
    if max_shift < needed:
        where = "" if groups is None else " in the smallest group"
        raise InputError(
            f"shuffle='shift' can slide only {max_shift} rows each way with {draws:,} permutations and "
            f"{sizes.min():,} rows{where}, but alpha={alpha:g} needs {needed}: at least {2 * needed} "
            f"permutations and {4 * needed} rows{where}."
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
    return Design(
        shuffle="shift",
        orders=Orders(Exchanges(len(rows), groups)),
        streams=streams,
        rows=rows,
        groups=groups,
        max_shift=max_shift,
        timeline=timeline,
    )
