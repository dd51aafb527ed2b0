"""Subsets of rows that respect a design: blocks, half-samples, smaller samples and folds."""

import numpy as np

from repscope._errors import InputError
from repscope.inference.designs import Design
from repscope.inference.orders import numbered
from repscope.inference.streams import Streams

HALVES = 40
_STRETCHES = 12  # of a time series, resampled whole
_MANY_GROUPS = 8  # fewer groups than this, under "within", are fixed classes and not a sample


def _places_in_group(codes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Number the rows of each group from 0, in a random order."""
    order, sizes = np.lexsort((generator.random(len(codes)), codes)), np.bincount(codes)
    places = np.empty(len(codes), int)
    places[order] = np.arange(len(codes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return places


def _deal(units: np.ndarray, parts: int, generator: np.random.Generator) -> np.ndarray:
    """A part for each row, such that parts are of similar size and no unit is split."""
    sizes = np.bincount(units)
    turns = generator.permutation(len(sizes))
    part_of = np.empty(len(sizes), int)
    part_of[turns] = (sizes[turns].cumsum() - sizes[turns] / 2) * parts // len(units)
    return part_of[units]


def blocks(design: Design, size: int, streams: Streams) -> list[Design]:
    """The design on each of some random blocks of about `size` rows."""
    generator, units = streams.generator(), np.arange(design.n)
    if design.groups is not None and design.shuffle != "shift":
        units = numbered(design.groups)
        if design.shuffle == "within":  # pieces of a group: large enough to shuffle, small enough to mix
            units = numbered(units * design.n + _places_in_group(units, generator) // max(2, size // 8))
    dealt = numbered(_deal(units, max(1, round(design.n / size)), generator))
    members = np.split(np.argsort(dealt, kind="stable"), np.bincount(dealt).cumsum()[:-1])
    return [design.part(rows, streams.child(number), design.draws) for number, rows in enumerate(members)]


def _units(design: Design) -> np.ndarray | None:
    """What was sampled independently, for each row; None if rows were, inside fixed groups."""
    codes = None if design.groups is None else numbered(design.groups)
    many = codes is not None and codes.max() + 1 >= _MANY_GROUPS
    if design.shuffle == "shift" and not many:
        moments = np.arange(design.n) if codes is None else np.argsort(np.argsort(codes, kind="stable"))
        return moments * _STRETCHES // design.n
    if codes is None:
        return np.arange(design.n)
    return codes if many or design.shuffle != "within" else None


def halves(design: Design, streams: Streams, draws: int = 0) -> tuple[list[Design], int]:
    """Half-samples without replacement, and the degrees of freedom of their spread.

    A bootstrap would repeat rows, and the repeats would become each other's neighbours.
    """
    units, generator = _units(design), streams.generator()
    count = design.n if units is None else int(units.max()) + 1
    if count < 4 or design.n < 8:
        raise InputError(
            f"An interval needs at least 8 rows and 4 independent units to take halves of, but there are "
            f"{design.n} rows in {count} units. Use more rows or groups."
        )
    parts = []
    for number in range(HALVES):
        if units is None:
            assert design.groups is not None
            codes = numbered(design.groups)
            kept = _places_in_group(codes, generator) < (np.bincount(codes)[codes] + number % 2) // 2
        else:
            kept = (generator.permutation(count) < count // 2)[units]
        parts.append(design.part(np.flatnonzero(kept), streams.child(number), draws))
    return parts, min(count, HALVES) - 1


def margin(scores: np.ndarray, freedom: int, level: float) -> float:
    """Half the width of an interval. The deviation of half-sample scores is the standard error at n."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2) * np.std(scores, ddof=1))


def sample(n: int, size: int, groups: np.ndarray | None, shuffle: str | None, streams: Streams) -> np.ndarray:
    """About `size` of n rows. With the same streams, a smaller sample lies inside a larger one."""
    generator = streams.generator()
    codes = numbered(groups, n)
    sizes = np.bincount(codes)
    if shuffle == "shift":  # the start of each series
        moments = np.argsort(np.argsort(codes, kind="stable")) - (sizes.cumsum() - sizes)[codes]
        return np.flatnonzero(moments * n < size * sizes[codes])
    if groups is None or (shuffle == "within" and len(sizes) <= sizes.mean()):  # a few classes: thin each
        return np.flatnonzero(_places_in_group(codes, generator) * n < size * sizes[codes])
    turns = generator.permutation(len(sizes))
    return np.flatnonzero(np.isin(codes, turns[sizes[turns].cumsum() - sizes[turns] / 2 <= size]))


def folds(design: Design, streams: Streams, count: int) -> np.ndarray:
    """A cross-validation fold for each scored row: whole groups, or stretches of a single time series."""
    codes = None if design.groups is None else numbered(design.groups)
    if codes is None or codes.max() == 0:
        if design.shuffle == "shift":
            return np.arange(design.n) * count // design.n
        codes = np.arange(design.n)
    return (streams.generator().permutation(codes.max() + 1) % count)[codes]
