"""The options of a comparison, checked before any data is touched."""

import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from repscope._base import InputError, fraction, one_of, whole_number
from repscope._chance.aggregates import Aggregate
from repscope._chance.designs import check_count, check_shuffle
from repscope._chance.streams import Streams
from repscope._compute import memory as memory_sizes
from repscope._data import preprocess as preprocessing

NULLS = ("permutations", "moments")
_FREE_SHARE = 0.8  # of the free memory, the most that one call takes


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """The keyword arguments of `rs.compare`, with the same defaults."""

    permutations: Any = 200
    alpha: float = 0.05
    aggregate: Any = "max"
    preprocess: str | None = None
    groups: Any = None
    shuffle: str | None = None
    interval: float | None = None
    block: int | None = None
    control: Any = None
    control_rank: int | None = None
    null: str = "permutations"
    rng: Any = 0
    workers: int | None = None
    memory: int | str | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        fraction("alpha", self.alpha, 0.05)
        Aggregate.of(self.aggregate)
        # Whether a shuffle lacks its groups is known only with the features, which may store them.
        check_shuffle(self.groups is not None or self.shuffle is not None, self.shuffle)
        counted = isinstance(self.permutations, numbers.Number | str | None)
        if counted:
            check_count(self.permutations)
        if self.preprocess is not None:
            one_of("preprocess", self.preprocess, preprocessing.NAMES)
        if self.interval is not None:
            fraction("interval", self.interval, 0.95)
        if self.block is not None:
            whole_number("block", self.block, least=8)
            if not counted:
                raise InputError(
                    "permutations is an array, but block= draws its own inside each block. Give a count."
                )
        if self.control_rank is not None:
            whole_number("control_rank", self.control_rank)
        if self.control is not None:
            self._refuse_design_under_control(counted)
        if one_of("null", self.null, NULLS) == "moments":
            self._refuse_design_by_moments(counted)
        if self.workers is not None:
            whole_number("workers", self.workers)
        if self.memory is not None:
            memory_sizes.parse_size(self.memory)
        if isinstance(self.rng, numbers.Number | str):  # not a Generator, which checking would advance
            Streams.of(self.rng)

    @classmethod
    def of(
        cls,
        function: str,
        given: Mapping[str, Any],
        refused: Collection[str] = (),
        own: Collection[str] = (),
        **fixed: Any,
    ) -> "Options":
        """From the keyword arguments of a function that takes all but the `refused` ones, and its `own`."""
        allowed = [*own, *(field.name for field in fields(cls) if field.name not in refused)]
        for name in given:
            if name in refused:
                raise InputError(f"{function} does not take {name}=. Its options are: {', '.join(allowed)}.")
            one_of(f"An option of {function}", name, allowed)
        return cls(**{**given, **fixed})

    def _refuse_design_under_control(self, counted: bool) -> None:
        if not counted:
            raise InputError(
                "permutations is an array, but control= draws its own, of the rows that it keeps. Give a "
                "count."
            )
        if self.shuffle not in (None, "within"):
            raise InputError(
                f"control= is not known to be valid with shuffle={self.shuffle!r}: removing a control mixes "
                "the rows, and these are dependent. Average each group into one row, or leave out control."
            )

    def _refuse_design_by_moments(self, counted: bool) -> None:
        others = {
            "shuffle": self.shuffle,
            "block": self.block,
            "permutations": None if counted else "an array",
        }
        for name, value in others.items():
            if value is not None:
                raise InputError(
                    f"null='moments' covers the free shuffling of all rows alone, but {name} is {value!r}. "
                    "Leave out null, to use real permutations."
                )

    def budget(self) -> int:
        """The bytes that the work may take beyond its inputs."""
        free = int(_FREE_SHARE * memory_sizes.available())
        return free if self.memory is None else min(free, memory_sizes.parse_size(self.memory))
