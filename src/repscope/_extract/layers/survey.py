"""One watched pass on an item or two, to learn what a model's layers look like."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn

from repscope._extract.inputs import Feed, Output, is_ragged, padded
from repscope._extract.models import Key, TorchNetwork, first_tensor, parts_of, run_watched, watching

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_PER_TOKEN = (nn.Linear, nn.Embedding, nn.RNNBase, nn.MultiheadAttention)


@dataclass(frozen=True)
class Origin:
    """One call of a module whose weights set the width of its output."""

    name: str
    call: int
    shape: tuple[int, ...]
    axis: int  # of the channels
    convolution: bool

    @property
    def width(self) -> int:
        return self.shape[self.axis]


@dataclass
class Survey:
    # Only the shapes and types of these are kept, in the order they were computed.
    tensors: dict[Key, torch.Tensor] = field(default_factory=dict)
    calls: Counter[str] = field(default_factory=Counter)  # how often each module ran
    ragged: set[Key] = field(default_factory=set)
    origins: dict[Key, Origin] = field(default_factory=dict)  # the last before each module's output
    widths: set[int] = field(default_factory=set)  # of all origins
    channels: dict[tuple[int, ...], set[int]] = field(default_factory=dict)  # their axes, by their shapes
    stepwise: dict[str, tuple[int, ...]] = field(default_factory=dict)  # shapes of sequence-first modules
    states: list[str] = field(default_factory=list)  # the names of the hidden states
    final_norm: str | None = None


def width_setters(network: TorchNetwork) -> dict[str, Any]:
    """The modules whose channel axis is known, each under one name."""
    names = {module: name for name, module in parts_of(network).items() if _sets_width(module)}
    return {name: module for module, name in names.items()}


def _sets_width(module: Any) -> bool:
    if isinstance(module, nn.LayerNorm):
        # ConvNeXt's is a subclass that takes its channels first, so it says nothing of the last axis.
        return type(module) is nn.LayerNorm and len(module.normalized_shape) == 1
    return isinstance(module, _CONVOLUTIONS + _PER_TOKEN) or type(module).__name__ == "Conv1D"  # GPT-2's


def _origin(name: str, call: int, module: Any, shape: tuple[int, ...]) -> Origin | None:
    if not shape or not math.prod(shape):
        return None
    if not isinstance(module, _CONVOLUTIONS):
        return Origin(name, call, shape, axis=len(shape) - 1, convolution=False)
    usual = max(0, len(shape) - len(module.kernel_size) - 1)
    for axis in (usual, len(shape) - 1):  # a subclass may put its channels last
        if shape[axis] == module.out_channels:
            return Origin(name, call, shape, axis=axis, convolution=True)
    return None


def survey(network: TorchNetwork, feed: Feed, modules: Mapping[str, Any]) -> Survey:
    """The shapes of the hidden states and of the outputs of `modules`, and what helps to read their axes."""
    found, parts = Survey(), parts_of(network)
    latest: Origin | None = None
    states: dict[Key, torch.Tensor] = {}
    normed: list[tuple[Any, Any]] = []
    blocks: list[tuple[Any, Any]] = []

    def see_width(name: str, call: int, arguments: Any, output: Output) -> None:
        nonlocal latest
        origin = _origin(name, call, parts[name], tuple(padded(output)[0].shape))
        if origin is None:
            return
        latest = origin
        found.widths.add(origin.width)
        found.channels.setdefault(origin.shape, set()).add(origin.axis)
        is_sequence_first = getattr(parts[name], "batch_first", None) is False
        if is_sequence_first and len(origin.shape) == 3 and not is_ragged(output):
            found.stepwise[name] = origin.shape

    def see_step(steps: list[Any], name: str, call: int, arguments: Any, tensor: torch.Tensor) -> None:
        steps.append((first_tensor(arguments), tensor))

    def see_layer(key: Key, output: Output) -> None:
        tensor = padded(output)[0]
        found.tensors[key] = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
        if is_ragged(output):
            found.ragged.add(key)
        if isinstance(key[0], int):
            states[key] = tensor
        elif latest is not None:
            found.origins[key] = latest

    norms = _outer_norms(parts) if network.hidden_states else {}
    firsts = _first_blocks(parts) if network.hidden_states else {}
    with (
        watching(width_setters(network), see_width),
        watching(norms, partial(see_step, normed)),
        watching(firsts, partial(see_step, blocks)),
    ):
        found.calls = run_watched(network, feed, modules, see_layer)
    if not states:
        return found
    *earlier, final = sorted(states)
    if earlier and any(
        _same(given, states[earlier[-1]]) and _same(out, states[final]) for given, out in normed
    ):
        del states[final], found.tensors[final]  # Mamba reports its final norm as if it were a block
    first, last = states[min(states)], states[max(states)]
    # Most models report what enters the first block; Mamba and MobileNet start with what leaves it.
    embedded = not any(_same(left, first) and not _same(entered, left) for entered, left in blocks)
    count = int(max(states)[0]) + 1
    found.states = ["embedding"] if embedded else []
    found.states += [f"layer{place + 1}" for place in range(count - embedded)]
    found.tensors = {**{key: found.tensors[key] for key in states}, **found.tensors}
    found.final_norm = _final_norm(last, normed)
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
    return isinstance(one, torch.Tensor) and one.shape == other.shape and torch.equal(one.to(other), other)
