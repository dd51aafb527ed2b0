"""Experiments on a model, which tell a layer's channels from its positions, and how its inputs are read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch

from repscope._extract.inputs import Entry, Feed, Output, is_ragged, padded
from repscope._extract.layers.survey import Origin, width_setters
from repscope._extract.models import Key, TorchNetwork, first_tensor, parts_of, run_watched, watching

# A nudge is this many times a tensor's largest value, so that no ReLU or maximum hides it.
_NUDGE = 4.0
_ROUNDING = 1e-3


def nudged(
    network: TorchNetwork, feed: Feed, modules: Mapping[str, Any], origins: Mapping[Key, Origin]
) -> dict[Key, list[int]]:
    """Change one channel where each layer's width was set. Returns the axes along which it stays confined."""
    setters = width_setters(network)
    before = _values(network, feed, modules, list(origins)) if origins else {}
    confined = {}
    for origin in dict.fromkeys(origins.values()):
        keys = [key for key in before if origins[key] == origin]
        with watching({origin.name: setters[origin.name]}, partial(_nudge, origin)):
            after = _values(network, feed, modules, keys)
        for key, values in after.items():
            if values.shape == before[key].shape:
                changed = ~torch.isclose(values, before[key], rtol=_ROUNDING, atol=_ROUNDING)
                confined[key] = [axis for axis in range(values.ndim) if _is_confined(changed, axis)]
    return confined


def _nudge(origin: Origin, name: str, call: int, arguments: Any, output: Output) -> None:
    if call == origin.call and not is_ragged(output):
        output.select(origin.axis, 0).add_(_NUDGE * (1 + output.abs().max()))


def _is_confined(changed: torch.Tensor, axis: int) -> bool:
    touched = changed.movedim(axis, 0).flatten(1).any(dim=1)
    return 0 < 2 * int(touched.sum()) <= len(touched)


def _values(
    network: TorchNetwork, feed: Feed, modules: Mapping[str, Any], keys: Sequence[Key]
) -> dict[Key, torch.Tensor]:
    found = {}

    def see(key: Key, output: Output) -> None:
        if key in keys:
            found[key] = padded(output)[0].clone()

    with experiment(network):
        run_watched(network, feed, modules, see)
    return found


def shrunk(network: TorchNetwork, feed: Feed, modules: Mapping[str, Any]) -> list[dict[Key, tuple[int, ...]]]:
    """The layers' shapes after halving an axis of the input, for each axis of which the model allows it.

    An input never grows, since it could then pass the end of a table of positions.
    """
    inputs = [value for value in feed.entries().values() if isinstance(value, torch.Tensor)]
    axes = {(axis, size) for value in inputs for axis, size in enumerate(value.shape) if axis and size > 1}
    return [_shapes(network, _halved(feed, axis, size), modules) for axis, size in sorted(axes)]


def _halved(feed: Feed, axis: int, size: int) -> Feed:
    """Every input with this size on this axis is cut, so that tokens and their mask still fit."""

    def cut(key: Entry, value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or value.ndim <= axis or value.shape[axis] != size:
            return value
        return value.narrow(axis, 0, size // 2).contiguous()

    return feed.changed(cut)


def _shapes(network: TorchNetwork, feed: Feed, modules: Mapping[str, Any]) -> dict[Key, tuple[int, ...]]:
    """A pass that fails late, as at a classifier of fixed size, counts if some weights took the input."""
    shapes, finished = {}, False

    def see(key: Key, output: Output) -> None:
        shapes[key] = tuple(padded(output)[0].shape)

    with watching(width_setters(network), lambda *_: None) as calls, experiment(network):
        run_watched(network, feed, modules, see)
        finished = True
    return shapes if finished or calls else {}


def states(network: TorchNetwork, feed: Feed) -> tuple[Any, ...] | None:
    """The hidden states of a pass, which a plain module has none of; or None if the pass fails."""
    found = None
    with experiment(network), network.evaluating():
        found = network(feed)[1]
    return found


def pad_tokens(network: TorchNetwork, feed: Feed) -> dict[Entry, int | None]:
    """The `padding_idx` of an embedding that each input goes into unchanged, or None if it has none."""
    tables = {name: part for name, part in parts_of(network).items() if isinstance(part, torch.nn.Embedding)}
    entries = {key: value for key, value in feed.entries().items() if isinstance(value, torch.Tensor)}
    found: dict[Entry, int | None] = {}

    def see(name: str, call: int, arguments: Any, output: Output) -> None:
        tokens = first_tensor(arguments)
        for key, value in entries.items():
            if found.get(key) is not None:
                continue
            # One item is in the same order whether the model takes its sequences first or its items.
            if tokens is not None and torch.equal(value.flatten(), tokens.flatten().to(value.device)):
                found[key] = tables[name].padding_idx

    if any(table.padding_idx is not None for table in tables.values()):
        with watching(tables, see):
            states(network, feed)
    return found


@contextmanager
def experiment(network: TorchNetwork) -> Iterator[None]:
    """A pass that may fail, and that the model forgets: Swin keeps the window that a small input gave it."""
    with forgetting(network.outermost), suppress(Exception):  # a strange input may raise any error
        yield


@contextmanager
def forgetting(model: Any) -> Iterator[None]:
    """Afterwards, each attribute and buffer of each module is the object that it was."""
    states = [(module, dict(vars(module)), dict(module._buffers)) for module in model.modules()]
    try:
        yield
    finally:
        for module, attributes, buffers in states:
            for now, then in ((vars(module), attributes), (module._buffers, buffers)):
                for name in set(now.keys()) - then.keys():
                    del now[name]
                for name, value in then.items():
                    now[name] = value
