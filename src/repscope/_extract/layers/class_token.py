"""The tokens that a model adds to a sequence. They show by being the same for any input, at first."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from repscope._extract.inputs import Entry, Feed, Output, is_ragged
from repscope._extract.layers import probes
from repscope._extract.models import TorchNetwork, first_tensor, parts_of, watching

Added = dict[int, tuple[int, ...]]  # their places, by the length of the sequence
# Registers are added as a class token is, and differ from it only in that no loss ever read them.
_REGISTERS = re.compile(r"reg(ister)?s?(_tokens?)?$")


def added_tokens(network: TorchNetwork, feed: Feed, is_media: bool) -> Added:
    """Runs this feed and another. Places at the end of a sequence count from there, as lengths may vary."""

    def other(key: Entry, value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or is_ragged(value) or value.is_sparse or value.ndim < 2:
            return value
        if value.is_floating_point() and (is_media or "mask" not in str(key)):
            # With a seed that users choose, their own random input would only be scaled, which a norm undoes.
            noise = torch.randn(value.shape, generator=torch.Generator())
            return value + noise.to(value) * (1 + value.abs().max())
        is_tokens = not is_media and value.dtype in (torch.int32, torch.int64) and value.max() > 1
        return torch.where(value == value.max(), value.min(), value.max()) if is_tokens else value

    before, after = _profiles(network, feed), _profiles(network, feed.changed(other))
    # Zeros are padding, unless the model has a token that was never trained.
    weights = (p for name, p in network.tower.named_parameters() if "bias" not in name and not p.is_meta)
    may_be_zero = not all(weight.any() for weight in weights)
    fixed: dict[torch.Size, torch.Tensor] = {}  # in the first sequence of each shape
    moving: dict[int, torch.Tensor] = {}  # in the last of each length
    for key, (shape, one) in before.items():
        if key in after and after[key][0] == shape and (moved := one != after[key][1]).any():
            fixed.setdefault(shape, ~moved & (may_be_zero | (one != 0)))
            moving[len(one)] = moved
    # A token that never comes to depend on the input, such as a decoder's first, sums up nothing.
    found = [added & moving[len(added)] for added in reversed(fixed.values())]
    return {len(added): _places(added) for added in found if added.any()}


def class_place(added: Sequence[int], network: TorchNetwork) -> int | None:
    """Which of the added tokens is the class token: one that stands apart, or else the first."""
    weights = network.tower.named_parameters()
    registers = sum(p.numel() // p.shape[-1] for name, p in weights if p.ndim and _REGISTERS.search(name))
    if len(added) in (0, registers):
        return None
    ends = [place for place in added if place >= 0], [place for place in added if place < 0]
    apart = [place for end in ends for place in end if place - 1 not in end and place + 1 not in end]
    return (apart or added)[0]


def _places(added: torch.Tensor) -> tuple[int, ...]:
    places = added.nonzero().flatten().tolist()
    return tuple(place - len(added) if added[place:].all() else place for place in places)


def _profiles(network: TorchNetwork, feed: Feed) -> dict[Any, tuple[torch.Size, torch.Tensor]]:
    """The shape, and a number for each position, of each sequence that enters or leaves a module."""
    found = {}

    def see(name: str, call: int, arguments: Any, output: Output) -> None:
        for side, tensor in enumerate((first_tensor(arguments), output)):
            if tensor is not None and not is_ragged(tensor) and tensor.ndim == 3 and not tensor.is_quantized:
                is_sequence_first = tensor.shape[1] == feed.repeats != tensor.shape[0]
                steps = (tensor if is_sequence_first else tensor.transpose(0, 1)).flatten(1).abs().float()
                ramp = torch.linspace(1, 2, steps.shape[1], device=steps.device)  # a norm fixes plain sums
                found[name, call, side] = steps.shape, (steps * ramp).sum(dim=1).cpu()

    with watching(parts_of(network), see), probes.experiment(network):
        network(feed)
    return found
