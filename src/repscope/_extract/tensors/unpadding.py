"""Items without their padding, which then needs no mask: neither in the model nor in any layer."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, islice
from typing import Any

import torch

from repscope._extract.inputs import Entry, Feed
from repscope._extract.layers import probes
from repscope._extract.models import TorchNetwork
from repscope._extract.tensors.padding import is_plain

_MOST_TRIALS = 16


@dataclass
class Unpadding:
    owners: dict[Entry, Entry]  # for each entry that is cut, the input whose mask says where
    inputs: Collection[Entry]  # have one axis of positions, where a mask may have two

    def split(self, feed: Feed) -> Iterator[Feed]:
        """A feed for each item."""
        for place, row in enumerate(feed.rows):
            masks = {key: _to_last(mask[place : place + 1]) for key, mask in feed.masks.items()}
            entries = {key: _item(value, place, len(feed.rows)) for key, value in feed.entries().items()}
            for key, owner in self.owners.items():
                axes = axes_of_size(entries.get(key), feed.masks[owner].shape[1])
                for axis in axes[:1] if key in self.inputs else axes:
                    entries[key] = entries[key].narrow(axis, 0, masks[owner].shape[1]).contiguous()
            args = tuple(entries.pop(entry) for entry in range(len(feed.args)))
            kwargs = {str(key): value for key, value in entries.items()}
            yield Feed([row], kwargs, args, mask=next(iter(masks.values())), masks=masks)


def find_unpadding(
    feeds: Sequence[Feed], owners: Mapping[Entry, Entry], inputs: Collection[Entry], network: TorchNetwork
) -> Unpadding | None:
    """Cuts `owners`, and the fewest other entries that let the model run. None if it needs its padding."""
    first = feeds[0]
    entries = {key: value for key, value in first.entries().items() if network.wants(key)}
    fitting = {
        key: owner
        for owner, mask in reversed(first.masks.items())
        for key, value in entries.items()
        if axes_of_size(value, mask.shape[1])
    }
    if not first.masks.keys() <= fitting.keys():
        return None
    others = [key for key in fitting if key not in owners]
    padded = [feed for feed in feeds if has_padding(feed)]
    if not padded:  # no trial would show anything
        alike = {key: fitting[key] for key in others if entries[key].shape == first.masks[fitting[key]].shape}
        return Unpadding({**owners, **alike}, inputs)
    subsets = chain.from_iterable(combinations(others, count) for count in range(len(others) + 1))
    for subset in islice(subsets, _MOST_TRIALS):
        trial = Unpadding({**owners, **{key: fitting[key] for key in subset}}, inputs)
        if all(probes.states(network, item) is not None for feed in padded for item in trial.split(feed)):
            return trial
    return None


def has_padding(feed: Feed) -> bool:
    return not all(mask.all() for mask in feed.masks.values())


def axes_of_size(value: Any, size: int) -> list[int]:
    return [axis for axis in range(1, value.ndim) if value.shape[axis] == size] if is_plain(value) else []


def _item(value: Any, place: int, count: int) -> Any:
    is_batch = isinstance(value, list) or (isinstance(value, torch.Tensor) and value.ndim > 0)
    return value[place : place + 1] if is_batch and len(value) == count else value


def _to_last(mask: torch.Tensor) -> torch.Tensor:
    """One item's mask, as far as its last real position."""
    return mask[:, : int(mask.cumsum(dim=1).argmax()) + 1]
