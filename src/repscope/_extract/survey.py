"""One watched pass on an item or two, to learn what a model's layers look like."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn

from repscope._extract.feeds import Feed
from repscope._extract.hooks import first_tensor, parts_of, watching
from repscope._extract.network import Network

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_PER_TOKEN = (nn.Linear, nn.LayerNorm, nn.Embedding, nn.RNNBase, nn.MultiheadAttention)

Key = tuple[str | int, int]  # a module's name or a hidden state's place, and which call


@dataclass
class Survey:
    tensors: dict[Key, torch.Tensor] = field(default_factory=dict)  # in the order they were computed
    # At each tensor, the width last set by a module, and whether a 1-D convolution set it.
    widths: dict[Key, tuple[int | None, bool]] = field(default_factory=dict)
    all_widths: set[int] = field(default_factory=set)
    tokens: int = 0  # the longest sequence that a per-token module saw
    states: list[str] = field(default_factory=list)  # the names of the hidden states
    final_norm: str | None = None

    def channels_first(self, key: Key, shape: tuple[int, ...]) -> bool:
        """Whether (items, ...) has its channels next, and not last: the axis of the known width says so."""
        if isinstance(key[0], int):
            return len(shape) > 3 and (shape[1] in self.all_widths or shape[-1] not in self.all_widths)
        width, along_time = self.widths[key]
        if (shape[1] == width) != (shape[-1] == width):
            return shape[1] == width
        return len(shape) > 3 or along_time


def survey(network: Network, feed: Feed, modules: Mapping[str, Any]) -> Survey:
    """Copies of the hidden states and of the outputs of `modules`, with what is needed to read their axes."""
    found, parts = Survey(), parts_of(network)
    width: tuple[int | None, bool] = (None, False)
    normed: list[tuple[Any, Any]] = []
    blocks: list[tuple[Any, Any]] = []

    def see_width(name: str, call: int, arguments: Any, tensor: torch.Tensor) -> None:
        nonlocal width
        module = parts[name]
        convolution = isinstance(module, _CONVOLUTIONS)
        if tensor.ndim and not tensor.is_nested:
            width = (
                (module.out_channels if convolution else tensor.shape[-1]),
                convolution and tensor.ndim == 3,
            )
            found.all_widths.add(int(width[0] or 0))
            if not convolution and tensor.ndim == 3:
                found.tokens = max(found.tokens, tensor.numel() // tensor.shape[-1])

    def see_step(steps: list[Any], name: str, call: int, arguments: Any, tensor: torch.Tensor) -> None:
        steps.append((first_tensor(arguments), tensor))

    def see_layer(name: str, call: int, arguments: Any, tensor: torch.Tensor) -> None:
        found.tensors[name, call], found.widths[name, call] = tensor.clone(), width

    # ConvNeXt's LayerNorm is a subclass that takes its channels first, so it says nothing of the last axis.
    setters = {
        name: module
        for name, module in parts.items()
        if isinstance(module, _CONVOLUTIONS + _PER_TOKEN)
        and (type(module) is nn.LayerNorm or not isinstance(module, nn.LayerNorm))
    }
    own = {name: module for name, module in modules.items() if module is not network.root}
    norms = _outer_norms(parts) if network.hidden_states else {}
    firsts = _first_blocks(parts) if network.hidden_states else {}
    with (
        watching(setters, see_width),
        watching(norms, partial(see_step, normed)),
        watching(firsts, partial(see_step, blocks)),
        watching(own, see_layer),
    ):
        output, states = network(feed)
    for name in modules.keys() - own.keys():
        if (tensor := first_tensor(output)) is not None:
            see_layer(name, 0, (), tensor)
    # Most models report what enters the first block; Mamba and MobileNet start with what leaves it.
    embedded = bool(states) and not any(
        _same(left, states[0]) and not _same(entered, left) for entered, left in blocks
    )
    found.states = ["embedding"] * embedded + [f"layer{place + 1}" for place in range(len(states) - embedded)]
    hidden: dict[Key, Any] = {
        (place, 0): state for place, state in enumerate(states) if torch.is_tensor(state)
    }
    found.tensors = {**hidden, **found.tensors}
    if hidden:
        found.final_norm = _final_norm(list(hidden.values())[-1], normed)
    return found


def _first_blocks(parts: Mapping[str, Any]) -> dict[str, Any]:
    """The first member of each list of blocks."""
    return {
        name: module
        for name, module in parts.items()
        if name.endswith(".0") and isinstance(parts.get(name[:-2]), nn.ModuleList)
    }


def _outer_norms(parts: Mapping[str, Any]) -> dict[str, Any]:
    """Norms that are not inside a numbered block."""
    return {
        name: module
        for name, module in parts.items()
        if "Norm" in type(module).__name__ and not any(step.isdigit() for step in name.split("."))
    }


def _final_norm(last: torch.Tensor, normed: list[tuple[Any, Any]]) -> str:
    """Whether the last hidden state was taken after or before the model's final norm. Models differ."""
    if any(_same(output, last) for _, output in normed):
        return "included"
    # Some models normalise only the class token, or the mean over pixels.
    forms = [last, last[:, 0], last.mean([-2, -1])] if last.ndim > 2 else [last]
    return "excluded" if any(_same(given, form) for given, _ in normed for form in forms) else "none"


def _same(one: Any, other: torch.Tensor) -> bool:
    return one is not None and one.shape == other.shape and torch.equal(one.to(other), other)
