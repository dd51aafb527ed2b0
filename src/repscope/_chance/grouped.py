"""The designs that shuffle rows within their groups, whole groups, or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from repscope._base import Note
from repscope._chance.designs import HALVES, MANY_GROUPS, Design
from repscope._chance.orders import numbered, places_in_group

_NOTABLE_SHARE = 0.25  # of the rows, for a note that they do not move
_STRANDED_SHARE = 0.02  # of the rows, the most that random blocks may part from all groups of their size


@dataclass(frozen=True, eq=False, kw_only=True)
class Grouped(Design):
    """`shuffle` is "within", "between" or "both"."""

    @property
    def _has_classes(self) -> bool:
        """Whether the groups are a few fixed classes, inside which the rows were sampled."""
        return not self.moves_groups and len(self.orders.exchanges.sizes) < MANY_GROUPS

    def _draws_in_words(self) -> str:
        how = "within and between" if self.shuffle == "both" else self.shuffle
        return f"permutations {how} {len(self.orders.exchanges.sizes):,} groups"

    def notes(self) -> list[Note]:
        stranded = _stranded_rows(self.blocks())
        if stranded < _NOTABLE_SHARE * self.n:
            return []
        where = " in their block" if self.is_blocked else ""
        why = {
            "within": "never move, being alone in their group",
            "between": f"never move, being in a group whose size no other group{where} has",
            "both": f"never leave their group, whose size no other group{where} has",
        }
        fix = " Use a larger block." if stranded > _stranded_rows([self]) else ""
        text = (
            f"{stranded:,} of {self.n:,} rows {why[self.shuffle]}. The test stays valid, but agreement "
            f"among those rows counts as chance.{fix}"
        )
        return [Note("rows-never-move", text, rows=stranded)]

    def _blocks(self, generator: np.random.Generator) -> list[Self]:
        assert self.block is not None
        units = numbered(self.groups)
        if not self.moves_groups:  # pieces of a group: large enough to shuffle, small enough to mix
            units = numbered(units * self.n + places_in_group(units, generator) // max(2, self.block // 8))
        turns = generator.permutation(int(units.max()) + 1)
        blocks = self._dealt(units, turns)
        # A group can change places only with one of its size, so those must not end up in other blocks.
        parted = _stranded_rows(blocks) - _stranded_rows([self])
        if self.moves_groups and parted > _STRANDED_SHARE * self.n:
            return self._dealt(units, turns[np.argsort(np.bincount(units)[turns], kind="stable")])
        return blocks

    def units(self) -> np.ndarray:
        return np.arange(self.n) if self._has_classes else numbered(self.groups)

    def _halves(self, generator: np.random.Generator) -> list[np.ndarray]:
        if not self._has_classes:
            return super()._halves(generator)
        codes = numbered(self.groups)
        sizes = np.bincount(codes)[codes]
        return [places_in_group(codes, generator) < (sizes + number % 2) // 2 for number in range(HALVES)]


def _stranded_rows(designs: Sequence[Design]) -> int:
    return sum(design.orders.exchanges.stranded_rows() for design in designs)
