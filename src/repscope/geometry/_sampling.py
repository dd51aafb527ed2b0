"""Which rows to shuffle, and which to hold out."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, whole_number
from repscope._chance.calibration import refuse_unreachable
from repscope._chance.chance import check_count, check_shuffle, make_design
from repscope._chance.designs import Design, observed_only
from repscope._chance.orders import numbered
from repscope._chance.streams import Streams
from repscope._data.arrays import as_array
from repscope.geometry._dependence import AS_FREE, STORED, Units

ALPHA = 0.05  # the level behind every verdict; the p-values are there for any other
_PROBED_DRAWS = 20


def draw_count(permutations: Any) -> int:
    """0 for no test, or enough permutations to pass one."""
    draws = whole_number("permutations", permutations, 0)
    if draws:
        refuse_unreachable(ALPHA, check_count(draws))
    return draws


def design_of(units: Units, n: int, draws: int, streams: Streams) -> Design:
    """Where groups that nobody named cannot move whole, the refusal names the other designs."""
    try:
        return make_design(n, draws, ALPHA, streams, units.groups, units.shuffle)
    except InputError as error:
        if not units.found:
            raise
        raise _immovable(units, str(error)) from None


def _immovable(units: Units, cause: str) -> AmbiguousInput:
    within = {"agreement beyond the groups": Fix(shuffle="within")} if units.found == STORED else {}
    return AmbiguousInput(
        f"The rows are {units.found} that cannot be shuffled whole. {cause}", within | AS_FREE
    )


def label_shuffles(classes: np.ndarray, permutations: Any, units: Units, streams: Streams) -> Design:
    """How labels are shuffled. Without permutations, the design still has the groups and the streams."""
    groups, shuffle = units.groups, units.shuffle
    if shuffle == "shift":
        raise InputError(
            f"Labels cannot be shifted in time. Pass each stretch as a group, and {Fix(shuffle='between')}."
        )
    check_shuffle(groups is not None, shuffle)
    if not draw_count(permutations):
        return replace(observed_only(len(classes), streams), groups=groups)
    design = design_of(units, len(classes), permutations, streams)
    if groups is None or any(
        (moved != classes).any() for moved in islice(design.partners(classes), _PROBED_DRAWS)
    ):
        return design
    cause = f"With these groups, {Fix(shuffle=shuffle)} would never move a label."
    if units.found:
        raise _immovable(units, cause)
    raise InputError(f"{cause} Use {Fix(shuffle='between' if shuffle == 'within' else 'within')}.")


def split_rows(classes: np.ndarray, groups: np.ndarray | None, streams: Streams) -> np.ndarray:
    """True for a random half of the rows of each class, or for the rows of a random half of the groups."""
    groups = np.arange(len(classes)) if groups is None else numbered(groups)
    if groups.max() == 0:
        raise InputError("groups has only one group, so none can be held out. Give at least 2.")
    kinds = np.zeros(groups.max() + 1, np.int64)
    kinds[groups] = classes
    if not np.array_equal(kinds[groups], classes):  # groups that span classes cannot be dealt by class
        kinds[:] = 0
    order = streams.child("split").generator().permutation(len(kinds))
    held_out = np.zeros(len(kinds), bool)
    held_out[order[np.argsort(kinds[order], kind="stable")][1::2]] = True
    return held_out[groups]


def held_out_mask(value: Any, n: int) -> np.ndarray:
    """A user's own split."""
    mask = as_array(value, "held_out")
    if mask.shape != (n,) or mask.dtype != bool:
        raise InputError(
            f"held_out has shape {mask.shape} and type {mask.dtype}, but must be True or False for each of "
            f"the {n:,} rows."
        )
    if not 2 <= mask.sum() <= n - 2:
        raise InputError(f"held_out is True for {mask.sum():,} of {n:,} rows, but each side needs 2 or more.")
    return mask
