"""The mean over each item's tokens, as far as the other arrays of a file show which those are."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial

import numpy as np

from repscope._base import InputError, listing
from repscope._data.arrays import Axes, without_axis
from repscope._data.features import has_heads
from repscope._io.companions import PER_TOKEN, is_whole, real_tokens
from repscope._io.contents import Contents, Entry, Whole, group_of, holds_numbers
from repscope._io.piece_axes import as_batch, as_item, item_shape

_WORD = re.compile(r"[a-z]+(?:[-_.=]?\d+)?|\d+")


def pool_tokens(contents: Contents, names: list[str], axes: Axes, items: bool) -> list[str]:
    """Pool these entries in place, before batches of unequal lengths are joined, and return those to keep."""

    def layer_shape(entry: Entry) -> tuple[int, ...]:
        shape = item_shape(entry.shape) if items else entry.shape
        return shape if entry.layer_axis is None else without_axis(shape, 1)

    arranged = {
        name: as_item(entry, Axes(axes.layer_axis)) if items else as_batch(entry, axes)
        for name, entry in contents.entries.items()
        if holds_numbers(entry) and entry.shape and 0 not in entry.shape and entry.kind == "features"
    }
    shapes = {name: layer_shape(entry) for name, entry in arranged.items()}
    distinct, by_axes = set(shapes.values()), defaultdict(list)
    for name, shape in shapes.items():
        if len(shape) == 2:
            by_axes[shape].append(name)

    @cache
    def mask_in(name: str) -> np.ndarray | None:
        values = arranged[name].read()
        fits = values.size == math.prod(shapes[name]) and is_whole(values)
        return real_tokens(name, values.reshape(shapes[name])) if fits else None

    masked = set()
    for name in (name for name in names if math.prod(shapes.get(name, ())[2:]) > 1):
        entry, shape = arranged[name], shapes[name]
        masks = {other: real for other in by_axes[shape[:2]] if (real := mask_in(other)) is not None}
        if masks or has_heads(f"Layer {name!r}", shape, distinct):
            real = _own_mask(name, masks, contents) if masks else np.ones(shape[:2], bool)
            pooled = (shape[0], *entry.shape[1 : 2 if entry.layer_axis else 1], math.prod(shape[2:]))
            fetch = Whole(partial(_mean, entry, real, pooled))
            contents.entries[name] = replace(entry, shape=pooled, fetch=fetch)
            masked.add(shape[:2])

    def describes_tokens(name: str) -> bool:
        shape = shapes.get(name, ())
        return shape[:2] in masked and math.prod(shape[2:]) <= PER_TOKEN and is_whole(arranged[name].read())

    return [name for name in names if not describes_tokens(name)]


def _own_mask(name: str, masks: dict[str, np.ndarray], contents: Contents) -> np.ndarray:
    """The one that is nearest by name, as the mask of the same batch, or of the decoder, is."""

    def nearness(other: str) -> tuple[int, ...]:
        ours, theirs = (set(_WORD.findall(each.lower())) for each in (name, other))
        in_group = group_of(other) == group_of(name)
        return in_group, len(ours & theirs), "mask" in theirs, "attention" in theirs, -len(theirs)

    best = max(map(nearness, masks))
    first, *rivals = (other for other in masks if nearness(other) == best)
    if any(not np.array_equal(masks[first], masks[other]) for other in rivals):
        raise InputError(
            f"{listing([first, *rivals], 3)} mark different padding, and each fits {name!r}. Save its own "
            "mask in its group, or name that one attention_mask."
        )
    if len(empty := np.flatnonzero(~masks[first].any(axis=1))):
        raise InputError(f"By {first!r}, row {empty[0]} of {name!r} is all padding. Remove that item.")
    contents.how.append("The means leave out the padding that it marks.")
    return masks[first]


def _mean(entry: Entry, real: np.ndarray, pooled: tuple[int, ...]) -> np.ndarray:
    rows = entry.read().reshape(len(real), -1, real.shape[1], pooled[-1])  # items, layers, tokens, width
    means = [row[:, own].mean(axis=1, dtype=np.float64) for row, own in zip(rows, real, strict=True)]
    return np.reshape(means, pooled)
