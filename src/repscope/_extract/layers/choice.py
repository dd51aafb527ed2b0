"""Which layers the user's names, patterns and positions mean, and which of them can be read."""

from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

import torch

from repscope._base import InputError, counted, listing
from repscope._extract.inputs import Feed, Feeder
from repscope._extract.layers.pooling import Reading
from repscope._extract.layers.survey import Survey
from repscope._extract.models import CALL, TorchNetwork, parts_of, run_watched


def choose(
    choices: Sequence[str | int] | None, states: list[str], network: TorchNetwork
) -> tuple[list[str], set[str]]:
    """The names that the choices mean; and those among them that were given in full, and so must work.

    A pattern means hidden states if it matches any, so that "layer*" does not bring in "layernorm".
    """
    parts = parts_of(network)
    defaults = states or network.defaults
    if choices is None:
        return defaults, set()
    chosen, exact = [], set()
    for choice in choices:
        if isinstance(choice, int):
            if not -len(defaults) <= choice < len(defaults):
                raise InputError(
                    f"layers holds {choice}, but there are {len(defaults)}: {listing(defaults)}."
                )
            choice = defaults[choice]
        module, mark, call = choice.rpartition(CALL)
        if choice in states or choice in parts or module in parts:
            found = [choice]
            exact.add(choice)
        else:
            inner = [name for name in parts if parts[name] is not network.root]
            found = [name for name in states if fnmatchcase(name, choice)]
            found = found or [name for name in inner if fnmatchcase(name, choice)]
            found = found or [name + mark + call for name in inner if fnmatchcase(name, module)]
        if not found:
            close = get_close_matches(choice, [*states, *parts], n=3, cutoff=0.5)
            hint = f" The nearest names are {listing(close)}." if close else ""
            raise InputError(
                f"No layer matches {choice!r}.{hint} The default layers are {listing(defaults)}; the name of "
                "any of the model's modules works too."
            )
        chosen += found
    return list(dict.fromkeys(chosen)), exact


def opened(names: list[str], network: TorchNetwork, feed: Feed) -> list[str]:
    """These layers, with its parts in place of each that the model loops over or never calls whole."""
    parts = parts_of(network)
    listed = {parts[name] for name in names if name in parts}
    ran = run_watched(network, feed, parts, lambda *_: None)

    def running(name: str) -> list[str]:
        if ran[name] or name not in parts:
            return [name]
        children = [child for child, module in parts[name].named_children() if module not in listed]
        return [part for child in children for part in running(f"{name}.{child}")]

    return [part for name in names for part in running(name)] or names


def _means_call(choice: str, module: str, call: int) -> bool:
    """Whether a name such as "relu", "relu#2" or "relu#*" means this call, counted from 0, of a module."""
    name, _, calls = choice.rpartition(CALL)
    return choice == module or (name == module and fnmatchcase(str(call + 1), calls))


def readable(
    chosen: list[str], exact: set[str], one: Survey, two: Survey, network: TorchNetwork, feeder: Feeder
) -> tuple[list[Reading], list[str]]:
    """The chosen layers that can be read, and the names of those that cannot. `two` may be `one` again."""
    layers, found, left_out = [], set(), []
    repeats = feeder.repeats
    axes = {key: _item_axis(tensor, two.tensors.get(key), repeats) for key, tensor in one.tensors.items()}
    # Such a model cuts an image into tiles, or packs the patches of all its images into one sequence.
    stacks = feeder.is_media and any(isinstance(key[0], int) and axis is None for key, axis in axes.items())
    for key in one.tensors:
        source, call = key
        base = one.states[source] if isinstance(source, int) else source
        name = f"{base}{CALL}{call + 1}" if one.calls[base] > 1 else base
        if not (asked := {choice for choice in chosen if _means_call(choice, base, call)}):
            continue
        found |= asked
        axis, shape = axes[key], tuple(two.tensors.get(key, one.tensors[key]).shape)
        stacked = stacks and axis is None and len(shape) in (2, 3)
        if stacked:
            axis, shape = 0, (1, *one.tensors[key].shape[-2:])
        elif two is one and len(shape) < 2 and shape != (repeats,):  # the model called squeeze()
            axis, shape = 0, (1, *shape)
        if problem := _problem(base, axis, one.tensors[key], network):
            if asked & exact:
                raise InputError(f"Layer {name!r} cannot be read: {problem}. Choose another.")
            left_out.append(name)
        else:
            layers.append(Reading(name, key, shape, int(axis or 0), stacked=stacked))
    if idle := sorted(exact - found) or ([] if layers else chosen):
        for choice in idle:
            module = choice.rpartition(CALL)[0]
            if count := one.calls[module]:
                raise InputError(
                    f"{choice!r} gave no tensor, since the model calls {module!r} {counted(count, 'time')} "
                    f"in a pass. Calls count from {CALL}1, and {module!r} gives them all."
                )
        ran = f" These ran: {listing([layer.name for layer in layers])}." if layers else ""
        raise InputError(
            f"{listing(idle)} gave no tensor with one row per item: the model does not call it on these "
            f"inputs, or it only holds other modules. Choose one of its parts, or another layer.{ran}"
        )
    return layers, left_out


def modules_of(names: list[str], exact: set[str], network: TorchNetwork) -> dict[str, Any]:
    """The modules to watch. One that stands in the model under several names is watched once."""
    parts = parts_of(network)
    modules: dict[str, Any] = {}
    for name in names:
        source = name if name in parts else name.rpartition(CALL)[0]
        if name in exact or parts[source] not in modules.values():
            modules[source] = parts[source]
    return modules


def _item_axis(one: torch.Tensor, two: torch.Tensor | None, repeats: int) -> int | None:
    """The axis that doubles with the batch. It is not the first in a sequence-first model."""
    if two is not None and two is one:  # without a second item, any axis of the right size serves
        return one.shape.index(repeats) if repeats in one.shape and one.numel() else None
    if two is None or two.numel() != 2 * one.numel() or not one.numel():
        return None
    if one.ndim < two.ndim:
        return 0 if len(two) == 2 else None
    sizes = zip(one.shape, two.shape, strict=False)
    return next((axis for axis, pair in enumerate(sizes) if pair == (repeats, 2 * repeats)), None)


def _problem(name: str, axis: int | None, tensor: torch.Tensor, network: TorchNetwork) -> str | None:
    if axis is None:
        return f"its output, of shape {tuple(tensor.shape)}, has no axis that counts the items"
    if tensor.is_complex():
        return "its output is complex"
    # What follows a pooler's random weights within it, such as its activation, is random too.
    within = "".join(name.partition("pooler")[:2]) + "."
    if any(weight.startswith(within) and weight.endswith("weight") for weight in network.unloaded):
        return "the checkpoint lacks its weights, which would be random"
    return None
