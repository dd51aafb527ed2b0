"""Which axes of a layer are channels, and so are kept. The others, apart from the items, are pooled."""

import math
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from repscope._base import AmbiguousInput, Fix, InputError, listing
from repscope._extract.inputs import Feed
from repscope._extract.layers import probes
from repscope._extract.layers.pooling import Axes, Reading
from repscope._extract.layers.survey import Origin, Survey
from repscope._extract.models import CALL, Key, TorchNetwork


def given_channels(layers: list[Reading], given: Mapping[str, Axes]) -> dict[Key, Axes]:
    """The axes that the user named. The first pattern that matches a layer holds."""
    found: dict[Key, Axes] = {}
    for pattern, axes in given.items():
        matches = [layer for layer in layers if _is_named(layer, pattern)]
        if not matches:
            names = listing([layer.name for layer in layers]) or "none"
            raise InputError(
                f"channel_axes is given for {pattern!r}, which matches no layer that is pooled. These are: "
                f"{names}."
            )
        for layer in matches:
            if layer.key not in found:
                found[layer.key] = _checked(axes, layer)
    return found


def _is_named(layer: Reading, pattern: str) -> bool:
    """A module's name means each of its calls."""
    source, call = layer.key
    names = [layer.name]
    if isinstance(source, str):
        names.append(f"{source}{CALL}{call + 1}" if CALL in pattern else source)
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)


def _checked(axes: Axes, layer: Reading) -> Axes:
    rank = len(layer.shape)
    kept = {axis + rank if axis < 0 else axis for axis in axes}
    if not kept < set(layer.others):
        raise InputError(
            f"channel_axes is {list(axes)}, but layer {layer.name!r} has shape {layer.describe()}. Name "
            f"some of its axes {list(layer.others)}, and leave at least one to pool."
        )
    return tuple(sorted(kept))


def find_channels(
    layers: list[Reading], survey: Survey, network: TorchNetwork, feed: Feed, modules: Mapping[str, Any]
) -> dict[Key, Axes]:
    """The channel axes of each layer. An experiment runs only where needed."""
    found = {layer.key: axes for layer in layers if (axes := _by_shape(layer, survey))}
    layers = [layer for layer in layers if layer.key not in found]

    origins = {
        layer.key: origin
        for layer in layers
        if (origin := survey.origins.get(layer.key)) and not _has_rival(layer, origin, survey)
    }
    confined = probes.nudged(network, feed, modules, origins)
    for layer in layers:
        axes = tuple(axis for axis in confined.get(layer.key, ()) if axis != layer.item_axis)
        if len(axes) == 1 and layer.shape[axes[0]] >= origins[layer.key].width:
            found[layer.key] = axes
    layers = [layer for layer in layers if layer.key not in found]

    trials = probes.shrunk(network, feed, modules) if layers else []
    for layer in layers:
        moves = [_moved(layer, trial.get(layer.key)) for trial in trials]
        unmasked = tuple(axis for axis in layer.others if layer.shape[axis] not in feed.mask_lengths())
        if sized := _by_size(layer, moves, survey) or (unmasked if len(unmasked) == 1 else None):
            found[layer.key] = sized
    if doubted := [layer for layer in layers if layer.key not in found]:
        firsts, lasts = ({layer.name: layer.others[end] for layer in doubted} for end in (0, -1))
        raise AmbiguousInput(
            f"No trial tells the channels from the positions in {listing(list(firsts), 4)}. The shape of "
            f"{doubted[0].name!r} is {doubted[0].describe()}, and any of its axes can be kept.",
            {"channels first": Fix(channel_axes=firsts), "channels last": Fix(channel_axes=lasts)},
        )
    return found


def _by_shape(layer: Reading, survey: Survey) -> Axes | None:
    """The channels of a layer that has the very shape of a module whose channels are known."""
    if layer.key in survey.ragged:
        return layer.others[1:]
    if isinstance(layer.key[0], int):  # a hidden state, of which the origin is not seen
        if len(layer.shape) == 3:
            return layer.others[-1:]
        axes = survey.channels.get(layer.shape, set())
    else:
        origin = survey.origins.get(layer.key)
        if origin is None or origin.shape != layer.shape or _has_rival(layer, origin, survey):
            return None
        axes = {origin.axis}
    return tuple(axes) if len(axes) == 1 and layer.of_size(layer.shape[min(axes)]) == tuple(axes) else None


def _has_rival(layer: Reading, origin: Origin, survey: Survey) -> bool:
    """Whether another axis looks like channels too, or like the attention heads that they were split into.

    A linear layer may mix tokens, and a norm may work on each head. A convolution leaves no such doubt.
    """
    sizes = [layer.shape[axis] for axis in layer.others]
    if origin.convolution or origin.width not in sizes:
        return False
    sizes.remove(origin.width)
    if len(sizes) > 1 and sizes[-1] == sizes[-2]:  # a square grid
        return False
    rivals = [size for size in sizes if size not in (1, origin.width)]
    if len(sizes) > 1:
        rivals += [size * origin.width for size in sizes if size > 1]
    return not survey.widths.isdisjoint(rivals)


def _moved(layer: Reading, shape: tuple[int, ...] | None) -> set[int]:
    if shape is None or len(shape) != len(layer.shape):
        return set()
    return {axis for axis in layer.others if shape[axis] != layer.shape[axis]}


def _by_size(layer: Reading, moves: list[set[int]], survey: Survey) -> Axes | None:
    """The channels, given which axes moved with each axis of the input; or None if doubt remains."""
    positions = set().union(*moves)
    fixed = tuple(axis for axis in layer.others if axis not in positions)
    if not positions or not fixed:
        return _by_width(layer, survey)
    origin = survey.origins.get(layer.key)
    matching = tuple(axis for axis in fixed if origin and layer.shape[axis] == origin.width)
    wide = tuple(axis for axis in fixed if layer.shape[axis] > 1)
    if origin and origin.convolution and len(matching) == 1:
        return matching
    are_heads = origin is not None and origin.width % math.prod(layer.shape[axis] for axis in wide) == 0
    attention_map = any(len(moved) > 1 for moved in moves)
    return (wide or fixed) if (len(wide) <= 1 or are_heads) and not attention_map else None


def _by_width(layer: Reading, survey: Survey) -> Axes | None:
    """The same for a layer whose size is fixed, from the widths that the model's weights have."""
    origin = survey.origins.get(layer.key)
    if isinstance(layer.key[0], int):
        ends = tuple(
            axis for axis in (layer.others[0], layer.others[-1]) if layer.shape[axis] in survey.widths
        )
        return ends if len(ends) == 1 else None
    if origin is not None and len(matching := layer.of_size(origin.width)) == 1:
        return None if _has_rival(layer, origin, survey) else matching
    if origin is not None and (heads := _heads(layer, origin)):
        return heads
    wide = tuple(axis for axis in layer.others if layer.shape[axis] > 1)
    return (wide or layer.others[-1:]) if len(wide) <= 1 else None


def _heads(layer: Reading, origin: Origin) -> Axes | None:
    """The two axes into which the width of a sequence was split."""
    if origin.convolution or len(origin.shape) != 3 or len(layer.shape) != 4:
        return None
    tokens = math.prod(origin.shape) // (origin.width * layer.shape[layer.item_axis])
    if len(layer.of_size(tokens)) != 1:
        return None
    heads, within = (axis for axis in layer.others if layer.shape[axis] != tokens)
    return (heads, within) if origin.width % (layer.shape[heads] * layer.shape[within]) == 0 else None
