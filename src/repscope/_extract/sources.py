"""Which input a layer's positions come from, and so which mask applies to it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice
from typing import Any

import torch

from repscope._base import Note, listing
from repscope._extract import probes
from repscope._extract.axes import Axes, Layout
from repscope._extract.feeds import Entry, Feed, Feeder, Padded
from repscope._extract.hooks import Key
from repscope._extract.network import Network
from repscope._extract.pooling import Reading
from repscope._extract.survey import Survey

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
    readings: Mapping[Layout, Reading],
    survey: Survey,
    network: Network,
    feeder: Feeder,
    modules: Mapping[str, Any],
) -> tuple[list[Reading], list[Note]]:
    """Each reading with the mask of its own input; and notes on those that have none, or one in doubt."""
    needy = [
        layout
        for layout, reading in readings.items()
        if reading.rank > 2 and reading.pool != "cls" and layout.key not in survey.ragged
    ]
    if not needy or not feeder.padded:
        return list(readings.values()), []
    trials = {key: _trial(padded, network, feeder, modules) for key, padded in feeder.padded.items()}
    feed = next(feeder.feeds([feeder.ends[:1] * 2]))  # that of the layouts
    masks = next(feeder.feeds([feeder.ends])).masks

    found = dict(readings)
    unfit, unknown, doubted = [], [], []
    for layout in needy:
        reading = readings[layout]
        axes = tuple(axis for axis in layout.others if axis not in reading.channel_axes)
        length = math.prod(layout.shape[axis] for axis in axes)
        fitting = [key for key in trials if length in feed.of(key).mask_lengths()]
        if inputs := _followed(layout, axes, trials):
            certain = all(torch.equal(masks[inputs[0]], masks[key]) for key in inputs)
        else:
            inputs, certain = _by_length(layout, fitting, trials, feeder.several_inputs)

        if not inputs:
            found[layout] = replace(reading, masked=False)
            unknown.append(layout.name)
        elif feeder.mask_inferred and (reading.pool == "flatten" or inputs[0] not in fitting):
            # Where the user gave the mask, a layer that it does not fit is refused; an inferred one yields.
            found[layout] = replace(reading, masked=False)
            unfit.append(layout.name)
        else:
            found[layout] = replace(reading, input=inputs[0])
            if not certain or feeder.padded[inputs[0]].guessed:
                doubted.append(layout.name)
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


def _followed(layout: Layout, axes: Axes, trials: Mapping[Entry, _Trial]) -> list[Entry]:
    """The inputs with which these axes of a layer shrink."""

    def moved(before: Shapes, after: Shapes | None) -> bool:
        old, new = before.get(layout.key, ()), (after or {}).get(layout.key, ())
        return len(old) == len(new) == len(layout.shape) and any(old[axis] != new[axis] for axis in axes)

    alone = [key for key, trial in trials.items() if moved(trial.before, trial.alone)]
    return alone or [key for key, trial in trials.items() if moved(trial.before, trial.together)]


def _by_length(
    layout: Layout, fitting: list[Entry], trials: Mapping[Entry, _Trial], several_inputs: bool
) -> tuple[list[Entry], bool]:
    """The inputs that a layer which shrank with none may follow, and whether that is certain."""
    untried = [key for key, trial in trials.items() if layout.key not in (trial.together or {})]
    if several_inputs:
        return [key for key in fitting if key in untried], False
    if untried:
        return untried, True
    return fitting, False  # its positions may be learnt queries, or the input padded again to a fixed length


def _trial(padded: Padded, network: Network, feeder: Feeder, modules: Mapping[str, Any]) -> _Trial:
    feed = next(feeder.feeds([[padded.ends[0]] * 2]))
    mask = feed.masks[padded.key]
    size, real = mask.shape[1], int(mask[0].sum())
    entries = {
        key: value for key, value in feed.entries().items() if isinstance(key, int) or network.wants(key)
    }
    fitting = [key for key, value in entries.items() if _axes_of_size(value, size)]
    if padded.key not in fitting or real <= _SHORTEST:
        return _Trial(before={}, alone={}, together=None)

    before, _ = probes.shapes_in(network, feed, modules)
    own = {padded.key, *padded.entries}
    attempts = []
    for others in islice(_subsets([key for key in fitting if key not in own]), _MOST_TRIALS):
        short = _cut(feed, own.union(others), size, max(_SHORTEST, real // 2))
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

    args = tuple(cut(place, value) for place, value in enumerate(feed.args))
    return replace(feed, args=args, kwargs={key: cut(key, value) for key, value in feed.kwargs.items()})
