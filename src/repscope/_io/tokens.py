"""The mean over each item's tokens, as far as the other arrays of a file show which those are."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np

from repscope._base import InputError, listing
from repscope._data.arrays import Axes, without_axis
from repscope._data.features import has_heads, pooled, pooled_shape
from repscope._io.companions import PER_TOKEN, is_whole, real_tokens
from repscope._io.contents import Contents, Entry, Whole, group_of, holds_numbers, leaf
from repscope._io.paths import MAX_ARRAYS
from repscope._io.piece_axes import as_batch, as_item, item_shape


def pool_tokens(contents: Contents, names: list[str], axes: Axes, items: bool) -> list[str]:
    """Pool in place what has a mask or heads, or is one item, before pieces of unequal lengths are joined.

    Returns the names without those that describe the pooled tokens.
    """

    def layer_shape(entry: Entry) -> tuple[int, ...]:
        shape = item_shape(entry.shape) if items else entry.shape
        return shape if entry.layer_axis is None else without_axis(shape, 1)

    arranged = {
        name: as_item(entry, axes) if items else as_batch(entry, axes)
        for name, entry in contents.entries.items()
        if holds_numbers(entry) and entry.shape and 0 not in entry.shape and entry.kind == "features"
    }
    shapes = {name: layer_shape(entry) for name, entry in arranged.items()}
    in_group, beside = defaultdict(set), defaultdict(list)  # so that many pieces take linear time
    for name, given in shapes.items():
        shape = given[:2] if given[2:] == (1,) else given  # a mask may be saved ready to multiply
        in_group[group_of(name)].add(shape)
        is_likely = "float" not in arranged[name].dtype or "mask" in name.lower()
        for place in (None, group_of(name), leaf(name)) if is_likely else (None,):
            beside[shape, place].append(name)

    @cache
    def mask_in(name: str) -> np.ndarray | None:
        values = arranged[name].read()
        fits = values.size == math.prod(shapes[name]) and is_whole(values)
        return real_tokens(name, values.reshape(shapes[name][:2])) if fits else None

    masked = set()
    for name in (name for name in names if len(shapes.get(name, ())) > 2):
        entry, shape = arranged[name], shapes[name]
        places = (group_of(name) or None, leaf(name), None)
        near = next(filter(None, (beside[shape[:2], place] for place in places)), [])
        masks = {other: real for other in near if (real := mask_in(other)) is not None}
        if masks or has_heads(f"Layer {name!r}", shape, in_group[group_of(name)]):
            shape = (*shape[:2], math.prod(shape[2:]))
            masked.add(shape[:2])
        elif shape[0] > 1:
            continue
        result = (shape[0], *entry.shape[1 : 2 if entry.layer_axis else 1], pooled_shape(shape)[1])
        fetch = Whole(partial(_mean, entry, shape, _own_mask(name, masks) if masks else None, result))
        contents.entries[name] = replace(entry, shape=result, fetch=fetch)
        if masks:
            contents.how.append("Its means leave out the padding that it marks.")

    def describes_tokens(name: str) -> bool:
        shape = shapes.get(name, ())
        return shape[:2] in masked and math.prod(shape[2:]) <= PER_TOKEN and is_whole(arranged[name].read())

    return [name for name in names if not describes_tokens(name)]


def _own_mask(name: str, masks: dict[str, np.ndarray]) -> np.ndarray:
    """The one that is nearest by name, as the mask of the same batch, or of the decoder, is."""
    ours = _words(name)
    nearness = {
        other: (len(ours & theirs), "mask" in theirs, "attention" in theirs, -len(theirs))
        for other, theirs in zip(masks, map(_words, masks), strict=True)
    }
    best = max(nearness.values())
    first, *rivals = (other for other in masks if nearness[other] == best)
    if any(not np.array_equal(masks[first], masks[other]) for other in rivals):
        raise InputError(
            f"{listing([first, *rivals], 3)} mark different padding, and each fits {name!r}. Save its own "
            "mask in its group, or name that one attention_mask."
        )
    if len(empty := np.flatnonzero(~masks[first].any(axis=1))):
        raise InputError(f"By {first!r}, row {empty[0]} of {name!r} is all padding. Remove that item.")
    return masks[first]


@lru_cache(MAX_ARRAYS)
def _words(name: str) -> frozenset[str]:
    """A number belongs to the word before it, as in batch_3."""
    return frozenset(re.findall(r"[a-z]+(?:[-_.=]?\d+)?|\d+", name.lower()))


def _mean(
    entry: Entry, layer: tuple[int, ...], real: np.ndarray | None, result: tuple[int, ...]
) -> np.ndarray:
    rows = entry.read().reshape(layer[0], -1, *layer[1:])  # each item with its layers
    means = [pooled(row if real is None else row[:, real[place]]) for place, row in enumerate(rows)]
    return np.reshape(means, result)
