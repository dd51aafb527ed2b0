"""From the options that say what counts as chance to the design for some rows."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, counted, fraction, one_of, whole_number
from repscope._chance.calibration import draws_needed, refuse_unreachable
from repscope._chance.designs import Design, FromMoments
from repscope._chance.grouped import Grouped
from repscope._chance.orders import Exchanges, Orders, as_given, distinct_count
from repscope._chance.queried import FEWEST_QUERIES, Queried
from repscope._chance.series import Series, shifts
from repscope._chance.streams import Streams

SHUFFLES = ("free", "within", "between", "both", "shift")
NULLS = ("permutations", "moments")
MAX_PERMUTATIONS = 1_000_000
FEWEST_MOMENT_ROWS = 50


@dataclass(frozen=True, eq=False)
class Chance:
    """These arguments of `rs.compare`, checked before any data is touched."""

    permutations: Any = 200
    alpha: float = 0.05
    groups: Any = None
    shuffle: str | None = None
    block: int | None = None
    null: str = "permutations"
    rng: Any = 0
    queries: int | None = None

    def __post_init__(self) -> None:
        fraction("alpha", self.alpha, 0.05)
        if self.queries is not None:
            whole_number("queries", self.queries, least=FEWEST_QUERIES)
            self._refuse_design_with_queries()
        # Whether a shuffle lacks its groups is known only with the features, which may store them.
        _check_name_of_shuffle(self.groups is not None, self.shuffle)
        if is_count(self.permutations):
            check_count(self.permutations)
        if self.block is not None:
            whole_number("block", self.block, least=8)
            self.refuse_array(f"{Fix(block=...)} draws its own inside each block")
        if one_of("null", self.null, NULLS) == "moments":
            self._refuse_design_by_moments()
        if isinstance(self.rng, numbers.Number | str):  # not a Generator, which checking would advance
            Streams.of(self.rng)

    @property
    def by_moments(self) -> bool:
        return self.null == "moments"

    @property
    def is_free(self) -> bool:
        return self.shuffle in (None, "free")

    @property
    def is_unnamed(self) -> bool:
        """Whether the user left the design to be found from the rows."""
        return self.shuffle is None and is_count(self.permutations)

    def refuse_array(self, why: str) -> None:
        """For work that needs permutations of other rows than those that the user had in mind."""
        if not is_count(self.permutations):
            raise InputError(f"permutations is an array, but {why}. Give a count.")

    def _refuse_design_by_moments(self) -> None:
        given = None if is_count(self.permutations) else "an array"
        shuffle = None if self.is_free else self.shuffle
        for name, value in {"shuffle": shuffle, "block": self.block, "permutations": given}.items():
            if value is not None:
                raise InputError(
                    f"{Fix(null='moments')} covers the free shuffling of all rows alone, but {name} is "
                    f"{value!r}. Leave out null, to use real permutations."
                )

    def _refuse_design_with_queries(self) -> None:
        self.refuse_array(f"{Fix(queries=...)} draws its own, which keep the queries among themselves")
        if self.by_moments:
            raise InputError(f"{Fix(queries=...)} and {Fix(null='moments')} share no metric. Leave one out.")
        if self.block is not None:
            raise InputError(
                f"{Fix(queries=...)} searches all the rows, and {Fix(block=...)} only those of a block. "
                "Leave one out."
            )
        if self.groups is not None or not self.is_free:
            given = Fix(groups=...) if self.is_free else Fix(shuffle=self.shuffle)
            raise InputError(
                f"{Fix(queries=...)} needs independent rows, and so cannot take {given}. Keep only rows that "
                f"are independent, such as one of each group; or use {Fix(block=...)} in its place."
            )

    def design(self, n: int, groups: np.ndarray | None, streams: Streams) -> Design:
        """The design for n rows in these groups, or a refusal if it could not reach alpha."""
        if self.by_moments:
            return self._from_moments(n, streams)
        design = make_design(n, self.permutations, self.alpha, streams, groups, self.shuffle)
        design = replace(design, block=self.block)
        if not design.is_blocked:
            return Queried.of(design, self.queries)
        if isinstance(design, Grouped):  # without groups, two blocks of four rows have 576 permutations
            count = sum(block.orders.exchanges.log_count() for block in design.blocks())
            _refuse_too_few(count, self.alpha, "Use a larger block, to hold many whole groups.")
        return design.with_draws(self.permutations)  # blocks draw anew, so none is exact

    def observed(self, n: int, groups: np.ndarray | None, streams: Streams) -> Design:
        """The design of a raw score, which only divides the rows."""
        check_shuffle(groups is not None, self.shuffle)
        orders = Orders(Exchanges(n, groups, between=self.shuffle in ("between", "both")))
        kind = Series if self.shuffle == "shift" else Design if groups is None else Grouped
        design = kind(
            orders=orders, streams=streams, shuffle=self.shuffle or "free", groups=groups, block=self.block
        )
        return Queried.of(design, self.queries)

    def _from_moments(self, n: int, streams: Streams) -> Design:
        refuse_unreachable(self.alpha, self.permutations)
        if n < FEWEST_MOMENT_ROWS:
            raise InputError(
                f"{Fix(null='moments')} needs at least {FEWEST_MOMENT_ROWS} rows, but there are {n}. Leave "
                "out null: real permutations of so few rows are quick."
            )
        return FromMoments(orders=Orders(Exchanges(n)), streams=streams, drawn=self.permutations)


def make_design(
    n: int,
    permutations: Any,
    alpha: float,
    streams: Streams,
    groups: np.ndarray | None = None,
    shuffle: str | None = None,
) -> Design:
    """A design of real permutations or shifts, without blocks."""
    check_shuffle(groups is not None, shuffle)
    if not is_count(permutations):
        return _given(n, permutations, alpha, streams, shuffle)
    draws = check_count(permutations)
    if shuffle == "shift":
        return shifts(n, draws, alpha, groups, streams)
    exchanges = Exchanges(n, groups, within=shuffle != "between", between=shuffle in ("between", "both"))
    fix = "Use more groups of equal size: only those can change places."
    if not exchanges.between:
        fix = "Use more rows." if groups is None else f"Use larger groups, or {Fix(shuffle='between')}."
    distinct = _refuse_too_few(exchanges.log_count(), alpha, fix)
    refuse_unreachable(alpha, draws)
    listed = exchanges.listed() if distinct <= draws + 1 else None
    orders = Orders(
        exchanges, draws if listed is None else len(listed), streams.child("permutations"), listed
    )
    if groups is None:
        return Design(orders=orders, streams=streams, exact=listed is not None)
    return Grouped(
        shuffle=str(shuffle), orders=orders, streams=streams, groups=groups, exact=listed is not None
    )


def _given(n: int, permutations: Any, alpha: float, streams: Streams, shuffle: str | None) -> Design:
    if shuffle is not None:
        raise InputError(
            f"permutations is an array, which leaves nothing for {Fix(shuffle=shuffle)} to decide. Drop one."
        )
    given = as_given(permutations, n)
    refuse_unreachable(alpha, len(given))
    return Design(shuffle="given", orders=Orders(Exchanges(n), len(given), given=given), streams=streams)


def is_count(permutations: Any) -> bool:
    """Whether this is meant as a count, and not as an array of permutations."""
    return isinstance(permutations, numbers.Number | str | None)


def check_count(permutations: Any) -> int:
    draws = whole_number("permutations", permutations)
    if draws > MAX_PERMUTATIONS:
        raise InputError(
            f"permutations is {draws:,}, and the limit is {MAX_PERMUTATIONS:,}. Use fewer: 200 settle the "
            "calibrated score, and 10,000 resolve p = 0.0001."
        )
    return draws


def check_shuffle(grouped: bool, shuffle: str | None) -> None:
    _check_name_of_shuffle(grouped, shuffle)
    if not grouped and shuffle not in (None, "free", "shift"):
        raise InputError(f"{Fix(shuffle=shuffle)} needs {Fix(groups=...)}, with one label per row.")


def _check_name_of_shuffle(grouped: bool, shuffle: str | None) -> None:
    if shuffle is not None:
        one_of("shuffle", shuffle, SHUFFLES)
    if grouped and shuffle == "free":
        raise InputError(f"{Fix(shuffle='free')} takes no account of {Fix(groups=...)}. Leave one out.")
    if grouped and shuffle is None:
        raise AmbiguousInput(
            "groups needs shuffle too, whether given or stored with the features, because there are "
            "different questions to ask.",
            {
                "agreement beyond the group label (class, topic, speaker)": Fix(shuffle="within"),
                "any agreement, when a group's rows are dependent (captions of one image)": Fix(
                    shuffle="between"
                ),
                "the same when the order inside a group means nothing": Fix(shuffle="both"),
                "groups that are time series (scanner runs)": Fix(shuffle="shift"),
            },
        )


def _refuse_too_few(log_count: float, alpha: float, fix: str) -> float:
    """The number of distinct permutations, if that is enough to reach alpha."""
    distinct = distinct_count(log_count)
    if 1 / distinct > alpha:
        raise InputError(
            f"This design has only {counted(int(distinct), 'distinct permutation')}, but alpha={alpha:g} "
            f"needs at least {draws_needed(alpha) + 1:,}. {fix}"
        )
    return distinct
