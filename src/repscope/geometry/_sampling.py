"""Which rows to shuffle, and which to hold out."""

from dataclasses import replace
from typing import Any

import numpy as np

from repscope._base import Fix, InputError, whole_number
from repscope._chance.calibration import refuse_unreachable
from repscope._chance.chance import check_count, check_shuffle, make_design
from repscope._chance.designs import Design, observed_only
from repscope._chance.orders import numbered
from repscope._chance.streams import Streams
from repscope._data import Features, label_codes
from repscope._data.arrays import as_array

ALPHA = 0.05  # the level behind every verdict; the p-values are there for any other


def draw_count(permutations: Any) -> int:
    """0 for no test, or enough permutations to pass one."""
    draws = whole_number("permutations", permutations, 0)
    if draws:
        refuse_unreachable(ALPHA, check_count(draws))
    return draws


def label_shuffles(
    classes: np.ndarray, permutations: Any, groups: np.ndarray | None, shuffle: str | None, streams: Streams
) -> Design:
    """How labels are shuffled. Without permutations, the design still has the groups and the streams."""
    if shuffle == "shift":
        raise InputError(
            f"Labels cannot be shifted in time. Pass each stretch as a group, and {Fix(shuffle='between')}."
        )
    check_shuffle(groups is not None, shuffle)
    if not draw_count(permutations):
        return replace(observed_only(len(classes), streams), groups=groups)
    design = make_design(len(classes), permutations, ALPHA, streams, groups, shuffle)
    if shuffle == "within" and groups is not None and _class_of_each(groups, classes) is not None:
        raise InputError(
            f"Each group holds a single class, so {Fix(shuffle='within')} would never move a label. Use "
            f"{Fix(shuffle='between')}."
        )
    return design


def group_codes(groups: Any, features: Features) -> np.ndarray | None:
    """Of the groups given, or else of those that the features store."""
    if groups is None:
        groups = features.groups
    return None if groups is None else label_codes(groups, "groups", features)[0]


def _class_of_each(groups: np.ndarray, classes: np.ndarray) -> np.ndarray | None:
    """The one class of each group, or None if some group spans classes."""
    kinds = np.zeros(groups.max() + 1, np.int64)
    kinds[groups] = classes
    return kinds if np.array_equal(kinds[groups], classes) else None


def split_rows(classes: np.ndarray, groups: np.ndarray | None, streams: Streams) -> np.ndarray:
    """True for a random half of the rows of each class, or for the rows of a random half of the groups."""
    groups = np.arange(len(classes)) if groups is None else numbered(groups)
    if groups.max() == 0:
        raise InputError("groups has only one group, so none can be held out. Give at least 2.")
    kinds = _class_of_each(groups, classes)
    if kinds is None:  # groups that span classes cannot be dealt by class
        kinds = np.zeros(groups.max() + 1, np.int64)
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
