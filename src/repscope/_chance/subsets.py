"""Subsets of rows that respect a design: blocks, half-samples, smaller samples and folds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._chance.designs import Design, refuse_too_few, stranded_rows
from repscope._chance.orders import numbered
from repscope._chance.streams import Streams

HALVES = 40
STRETCHES = 12  # of a time series, resampled whole
_MANY_GROUPS = 8  # fewer groups than this, under "within", are fixed classes and not a sample
_NOTABLY_STAYING = 0.25  # the share of a half's rows that a shuffle of its groups leaves in place, for a note
_STRANDED_SHARE = 0.02  # of the rows, the most that random blocks may part from all groups of their size


def _places_in_group(codes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Number the rows of each group from 0, in a random order."""
    order, sizes = np.lexsort((generator.random(len(codes)), codes)), np.bincount(codes)
    places = np.empty(len(codes), int)
    places[order] = np.arange(len(codes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return places


def _deal(units: np.ndarray, turns: np.ndarray, parts: int) -> list[np.ndarray]:
    """The rows of parts of similar size, filled with whole units in the order of `turns`."""
    sizes = np.bincount(units)
    part_of = np.empty(len(sizes), int)
    part_of[turns] = (sizes[turns].cumsum() - sizes[turns] / 2) * parts // len(units)
    dealt = numbered(part_of[units])
    return np.split(np.argsort(dealt, kind="stable"), np.bincount(dealt).cumsum()[:-1])


def in_blocks(design: Design, size: int, draws: int, alpha: float) -> Design:
    """The design with `block=size`, or a refusal if its blocks could not reach alpha."""
    design = replace(design, block=size)
    if not design.is_blocked or design.shuffle == "shift":
        return design
    if design.groups is not None:  # without groups, two blocks of four rows already have 576 permutations
        count = sum(block.orders.exchanges.log_count() for block in blocks(design))
        refuse_too_few(count, alpha, design.shuffle, "Use a larger block, to hold many whole groups.")
    return design.part(np.arange(design.n), design.streams, draws)  # blocks draw anew, so none is exact


def blocks(design: Design) -> list[Design]:
    """The design on each of its random blocks."""
    assert design.block is not None
    streams = design.streams.child("blocks")
    generator, units = streams.generator(), np.arange(design.n)
    if design.groups is not None and design.shuffle != "shift":
        units = numbered(design.groups)
    if design.shuffle == "within":  # pieces of a group: large enough to shuffle, small enough to mix
        units = numbered(units * design.n + _places_in_group(units, generator) // max(2, design.block // 8))
    unblocked = replace(design, block=None)

    def dealt(turns: np.ndarray) -> list[Design]:
        members = _deal(units, turns, design.block_count)
        return [
            unblocked.part(rows, streams.child(place), design.draws) for place, rows in enumerate(members)
        ]

    turns = generator.permutation(int(units.max()) + 1)
    parts = dealt(turns)
    if design.orders.exchanges.between:
        # A group can change places only with one of its size, so those must not end up in other blocks.
        parted = stranded_rows(parts) - stranded_rows([design])
        if parted > _STRANDED_SHARE * design.n:
            return dealt(turns[np.argsort(np.bincount(units)[turns], kind="stable")])
    return parts


def _units(design: Design) -> np.ndarray | None:
    """What was sampled independently, for each row; None if rows were, inside fixed groups."""
    codes = None if design.groups is None else numbered(design.groups)
    many = codes is not None and codes.max() + 1 >= _MANY_GROUPS
    if in_stretches(design):
        moments = np.arange(design.n) if codes is None else np.argsort(np.argsort(codes, kind="stable"))
        return moments * STRETCHES // design.n
    if codes is None:
        return np.arange(design.n)
    return codes if many or design.shuffle != "within" else None


def in_stretches(design: Design) -> bool:
    """Whether half-samples take stretches of a time series, and so treat those as independent."""
    many = design.groups is not None and len(np.unique(design.groups)) >= _MANY_GROUPS
    return design.shuffle == "shift" and not many


@dataclass(frozen=True, eq=False)
class Halves:
    """Half-samples without replacement. A bootstrap's repeated rows would become each other's neighbours.

    Attributes:
        kept: For each half, which of the design's rows it holds.
        draws: The permutations of each half.
    """

    design: Design
    kept: list[np.ndarray]
    draws: int

    def firsts(self) -> Iterator[Design]:
        return (self._part(kept, number) for number, kept in enumerate(self.kept))

    def seconds(self) -> Iterator[Design]:
        """The rows that each half leaves."""
        return (self._part(~kept, HALVES + number) for number, kept in enumerate(self.kept))

    def notes(self) -> list[str]:
        """A note if a score on the halves is adjusted by a chance level that holds real agreement."""
        if not self.design.orders.exchanges.between:
            return []
        # Of the groups of one size, a shuffle leaves one in place on average.
        sizes = [half.orders.exchanges.sizes for half in self.firsts()]
        staying = float(np.mean([np.unique(each).sum() / each.sum() for each in sizes]))
        if staying < _NOTABLY_STAYING:
            return []
        return [
            f"Layers are chosen and scored on halves of the groups, where few groups share a size, so a "
            f"shuffle leaves {staying:.0%} of the rows in place. Their agreement counts as chance, which "
            "lowers both scores and their difference. Use more groups, or one layer on each side."
        ]

    def _part(self, kept: np.ndarray, number: int) -> Design:
        streams = self.design.streams.child("halves").child(number)
        return self.design.part(np.flatnonzero(kept), streams, self.draws)


def can_halve(design: Design) -> bool:
    return unit_count(design) >= 4 and design.n >= 8


def halves(design: Design, draws: int = 0) -> Halves:
    units, count = _units(design), unit_count(design)
    if not can_halve(design):
        raise InputError(
            f"An interval needs at least 8 rows and 4 independent units to take halves of, but there are "
            f"{design.n} rows in {count} units. Use more rows or groups."
        )
    generator, kept = design.streams.child("halves").generator(), []
    for number in range(HALVES):
        if units is None:
            codes = numbered(design.groups)
            kept.append(_places_in_group(codes, generator) < (np.bincount(codes)[codes] + number % 2) // 2)
        else:
            kept.append((generator.permutation(count) < count // 2)[units])
    return Halves(design, kept, draws)


def unit_count(design: Design) -> int:
    units = _units(design)
    return design.n if units is None else int(units.max()) + 1


def margin(scores: Any, design: Design, level: float) -> Any:
    """Half the width of an interval, from one score, or one array of scores, for each half of the design.

    The deviation of half-sample scores is the standard error at n.
    """
    from scipy.special import stdtrit

    freedom = min(unit_count(design), HALVES) - 1
    return stdtrit(freedom, (1 + level) / 2) * np.std(scores, axis=0, ddof=1)


def sample(n: int, size: int, groups: np.ndarray | None, shuffle: str | None, streams: Streams) -> np.ndarray:
    """About `size` of n rows. With the same streams, a smaller sample lies inside a larger one."""
    generator = streams.generator()
    codes = numbered(groups, n)
    sizes = np.bincount(codes)
    if shuffle == "shift":  # the start of each series
        moments = np.argsort(np.argsort(codes, kind="stable")) - (sizes.cumsum() - sizes)[codes]
        return np.flatnonzero(moments * n < size * sizes[codes])
    if groups is None or _are_classes(sizes, shuffle):
        return np.flatnonzero(_places_in_group(codes, generator) * n < size * sizes[codes])
    turns = generator.permutation(len(sizes))
    return np.flatnonzero(np.isin(codes, turns[sizes[turns].cumsum() - sizes[turns] / 2 <= size]))


def disjoint_samples(
    n: int, size: int, groups: np.ndarray | None, shuffle: str | None, streams: Streams
) -> list[np.ndarray]:
    """As many samples of `size` rows as n rows hold, or about that size where groups are kept whole."""
    generator, count = streams.generator(), n // size
    codes = numbered(groups, n)
    sizes = np.bincount(codes)
    if groups is None or _are_classes(sizes, shuffle):
        shares = (_places_in_group(codes, generator) + generator.random(len(sizes))[codes]) / sizes[codes]
        sample_of = np.argsort(np.argsort(shares, kind="stable")) // size
    else:
        turns, middles = generator.permutation(len(sizes)), np.empty(len(sizes))
        middles[turns] = sizes[turns].cumsum() - sizes[turns] / 2
        sample_of = middles[codes] // size
    return [np.flatnonzero(sample_of == place) for place in np.unique(sample_of) if place < count]


def _are_classes(sizes: np.ndarray, shuffle: str | None) -> bool:
    """Whether the groups are a few classes, of which a sample takes a share of each."""
    return shuffle == "within" and len(sizes) <= sizes.mean()


def folds(design: Design, streams: Streams, count: int) -> np.ndarray:
    """A cross-validation fold for each scored row: whole groups, or stretches of a single time series."""
    codes = None if design.groups is None else numbered(design.groups)
    if codes is None or codes.max() == 0:
        if design.shuffle == "shift":
            return np.arange(design.n) * count // design.n
        codes = np.arange(design.n)
    return (streams.generator().permutation(codes.max() + 1) % count)[codes]
