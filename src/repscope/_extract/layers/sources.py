"""Which input a layer's positions come from, and so which mask applies to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice
from typing import Any

import torch

from repscope._base import Note, listing
from repscope._extract.inputs import Entry, Feed, Feeder
from repscope._extract.layers import probes
from repscope._extract.layers.pooling import Reading
from repscope._extract.layers.survey import Survey
from repscope._extract.models import Key, TorchNetwork

Shapes = dict[Key, tuple[int, ...]]

_MOST_TRIALS = 16  # for each input
_SHORTEST = 2  # a single position would broadcast against an input that was not cut


@dataclass
class _Trial:
    """The layers' shapes before and after one padded input is cut short."""

    before: Shapes
    alone: Shapes  # as far as the pass got
    together: Shapes | None  # with the fewest other entries cut that let the pass finish; None if none do


def with_masks(
    readings: list[Reading], survey: Survey, network: TorchNetwork, feeder: Feeder, modules: Mapping[str, Any]
) -> tuple[list[Reading], list[Note]]:
    """Each reading with the mask of its own input; and notes on those that have none, or one in doubt."""
    needy = [one for one in readings if not (one.is_vector or one.pool == "cls" or one.key in survey.ragged)]
    if not needy or not feeder.padded:
        return readings, []
    trials = {key: _trial(key, network, feeder, modules) for key in feeder.padded}
    feed = feeder.feed(feeder.ends[:1] * 2)  # that of the readings' shapes
    masks = feeder.feed(feeder.ends).masks

    found = {reading.key: reading for reading in readings}
    unfit, unknown, doubted = [], [], []
    for reading in needy:
        fitting = [key for key in trials if reading.length in feed.of(key).mask_lengths()]
        if inputs := _followed(reading, trials):
            certain = all(torch.equal(masks[inputs[0]], masks[key]) for key in inputs)
        else:
            inputs, certain = _by_length(reading, fitting, trials, feeder.several_inputs)

        if not inputs:
            found[reading.key] = replace(reading, masked=False)
            unknown.append(reading.name)
        elif feeder.mask_inferred and (reading.pool == "flatten" or inputs[0] not in fitting):
            # Where the user gave the mask, a layer that it does not fit is refused; an inferred one yields.
            found[reading.key] = replace(reading, masked=False)
            unfit.append(reading.name)
        else:
            found[reading.key] = replace(reading, input=inputs[0])
            if not certain or feeder.padded[inputs[0]].guessed:
                doubted.append(reading.name)
    is_padded = any(padded.seen for padded in feeder.padded.values())
    return list(found.values()), list(_notes(unfit, unknown, doubted)) if is_padded else []


def _notes(unfit: list[str], unknown: list[str], doubted: list[str]) -> Iterator[Note]:
    advice = "the items as a list, without padding."
    if unfit:
        text = f"The mask was not applied to {listing(unfit)}, so their padding is in the features."
        yield Note("mask-not-applied", f"{text} Pass {advice}")
    if unknown:
        text = f"No mask is known for the positions of {listing(unknown)}, so all were pooled."
        yield Note("mask-unknown", f"{text} If some are padding, pass {advice}")
    if doubted:
        text = f"It is in doubt which input the positions of {listing(doubted)} come from"
        yield Note("mask-in-doubt", f"{text}, so they may have the wrong mask. Pass {advice}")


def _followed(reading: Reading, trials: Mapping[Entry, _Trial]) -> list[Entry]:
    """The inputs with which the positions of a layer shrink."""

    def moved(before: Shapes, after: Shapes | None) -> bool:
        old, new = before.get(reading.key, ()), (after or {}).get(reading.key, ())
        is_whole = len(old) == len(new) == len(reading.shape)
        return is_whole and any(old[axis] != new[axis] for axis in reading.positions)

    alone = [key for key, trial in trials.items() if moved(trial.before, trial.alone)]
    return alone or [key for key, trial in trials.items() if moved(trial.before, trial.together)]


def _by_length(
    reading: Reading, fitting: list[Entry], trials: Mapping[Entry, _Trial], several_inputs: bool
) -> tuple[list[Entry], bool]:
    """The inputs that a layer which shrank with none may follow, and whether that is certain."""
    untried = [key for key, trial in trials.items() if reading.key not in (trial.together or {})]
    if several_inputs:
        return [key for key in fitting if key in untried], False
    if untried:
        return untried, True
    return fitting, False  # its positions may be learnt queries, or the input padded again to a fixed length


def _trial(key: Entry, network: TorchNetwork, feeder: Feeder, modules: Mapping[str, Any]) -> _Trial:
    padded = feeder.padded[key]
    feed = feeder.feed(padded.ends[:1] * 2)
    size, real = feed.masks[key].shape[1], int(feed.masks[key][0].sum())
    fitting = [
        entry
        for entry, value in feed.entries().items()
        if network.wants(entry) and _axes_of_size(value, size)
    ]
    if key not in fitting or real <= _SHORTEST:
        return _Trial(before={}, alone={}, together=None)

    before, _ = probes.shapes_in(network, feed, modules)
    attempts = []
    for others in islice(_subsets([one for one in fitting if one not in padded.entries]), _MOST_TRIALS):
        short = _cut(feed, padded.entries.union(others), size, max(_SHORTEST, real // 2))
        shapes, finished = probes.shapes_in(network, short, modules)
        attempts.append(shapes)
        if finished:
            return _Trial(before, alone=attempts[0], together=shapes)
    return _Trial(before, alone=attempts[0], together=None)


def _subsets(keys: list[Entry]) -> Iterator[tuple[Entry, ...]]:
    """The smallest first."""
    return chain.from_iterable(combinations(keys, count) for count in range(len(keys) + 1))


def _axes_of_size(value: Any, size: int) -> list[int]:
    if not isinstance(value, torch.Tensor) or value.is_nested or value.is_sparse:
        return []
    return [axis for axis in range(1, value.ndim) if value.shape[axis] == size]


def _cut(feed: Feed, keys: set[Entry], size: int, length: int) -> Feed:
    """The feed with these entries cut from `size` positions to `length`."""

    def cut(key: Entry, value: Any) -> Any:
        if key not in keys:
            return value
        if value.ndim == 1:  # lengths
            return value.clamp(max=length)
        for axis in _axes_of_size(value, size):
            value = value.narrow(axis, 0, length)
        return value.contiguous()

    return feed.changed(cut)
