"""Which axes of a layer are channels, and so are kept. The others, apart from the items, are pooled."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from repscope._base import Fix, InputError, Note, listing
from repscope._extract import probes
from repscope._extract.feeds import Feed
from repscope._extract.hooks import CALL, Key
from repscope._extract.network import Network
from repscope._extract.survey import Origin, Survey

Axes = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """A layer's output for a batch of two."""

    name: str
    key: Key
    shape: tuple[int, ...]
    item_axis: int

    @property
    def others(self) -> Axes:
        return tuple(axis for axis in range(len(self.shape)) if axis != self.item_axis)

    def of_size(self, size: int) -> Axes:
        return tuple(axis for axis in self.others if self.shape[axis] == size)

    def describe(self) -> str:
        sizes = ["items" if axis == self.item_axis else str(size) for axis, size in enumerate(self.shape)]
        return f"({', '.join(sizes)})"


def given_channels(layouts: list[Layout], given: Mapping[str, Axes]) -> dict[Key, Axes]:
    """The axes that the user named. The first pattern that matches a layer holds."""
    found: dict[Key, Axes] = {}
    for pattern, axes in given.items():
        matches = [layout for layout in layouts if _is_named(layout, pattern)]
        if not matches:
            names = listing([layout.name for layout in layouts]) or "none"
            raise InputError(
                f"channel_axes is given for {pattern!r}, which matches no layer that is pooled. These are: "
                f"{names}."
            )
        for layout in matches:
            if layout.key not in found:
                found[layout.key] = _checked(axes, layout)
    return found


def _is_named(layout: Layout, pattern: str) -> bool:
    """A module's name means each of its calls."""
    source, call = layout.key
    names = [layout.name]
    if isinstance(source, str):
        names.append(f"{source}{CALL}{call + 1}" if CALL in pattern else source)
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)


def _checked(axes: Axes, layout: Layout) -> Axes:
    rank = len(layout.shape)
    kept = {axis + rank if axis < 0 else axis for axis in axes}
    if not kept < set(layout.others):
        raise InputError(
            f"channel_axes is {list(axes)}, but layer {layout.name!r} has shape {layout.describe()}. Name "
            f"some of its axes {list(layout.others)}, and leave at least one to pool."
        )
    return tuple(sorted(kept))


def find_channels(
    layouts: list[Layout], survey: Survey, network: Network, feed: Feed, modules: Mapping[str, Any]
) -> tuple[dict[Key, Axes], list[Note]]:
    """The channel axes of each layer, and notes on those in doubt. An experiment runs only where needed."""
    found = {layout.key: axes for layout in layouts if (axes := _by_shape(layout, survey))}
    layouts = [layout for layout in layouts if layout.key not in found]

    origins = {
        layout.key: origin
        for layout in layouts
        if (origin := survey.origins.get(layout.key)) and not _has_rival(layout, origin, survey)
    }
    confined = probes.nudged(network, feed, modules, origins)
    for layout in layouts:
        axes = tuple(axis for axis in confined.get(layout.key, ()) if axis != layout.item_axis)
        if len(axes) == 1 and layout.shape[axes[0]] >= origins[layout.key].width:
            found[layout.key] = axes
    layouts = [layout for layout in layouts if layout.key not in found]

    trials = probes.shrunk(network, feed, modules) if layouts else []
    doubts: dict[tuple[Axes, Axes], list[Layout]] = {}
    for layout in layouts:
        moves = [_moved(layout, trial.get(layout.key)) for trial in trials]
        axes, certain = _by_size(layout, moves, survey)
        found[layout.key] = axes
        if not certain:
            pooled = tuple(axis for axis in layout.others if axis not in axes)
            doubts.setdefault((axes, pooled), []).append(layout)
    return found, [_note(group, kept, pooled) for (kept, pooled), group in doubts.items()]


def _by_shape(layout: Layout, survey: Survey) -> Axes | None:
    """The channels of a layer that has the very shape of a module whose channels are known."""
    if layout.key in survey.ragged:
        return layout.others[1:]
    if isinstance(layout.key[0], int):  # a hidden state, of which the origin is not seen
        if len(layout.shape) == 3:
            return layout.others[-1:]
        axes = survey.channels.get(layout.shape, set())
    else:
        origin = survey.origins.get(layout.key)
        if origin is None or origin.shape != layout.shape or _has_rival(layout, origin, survey):
            return None
        axes = {origin.axis}
    return tuple(axes) if len(axes) == 1 and layout.of_size(layout.shape[min(axes)]) == tuple(axes) else None


def _has_rival(layout: Layout, origin: Origin, survey: Survey) -> bool:
    """Whether another axis looks like channels too, or like the attention heads that they were split into.

    A linear layer may mix tokens, and a norm may work on each head. A convolution leaves no such doubt.
    """
    sizes = [layout.shape[axis] for axis in layout.others]
    if origin.convolution or origin.width not in sizes:
        return False
    sizes.remove(origin.width)
    if len(sizes) > 1 and sizes[-1] == sizes[-2]:  # a square grid
        return False
    rivals = [size for size in sizes if size not in (1, origin.width)]
    if len(sizes) > 1:
        rivals += [size * origin.width for size in sizes if size > 1]
    return not survey.widths.isdisjoint(rivals)


def _moved(layout: Layout, shape: tuple[int, ...] | None) -> set[int]:
    if shape is None or len(shape) != len(layout.shape):
        return set()
    return {axis for axis in layout.others if shape[axis] != layout.shape[axis]}


def _by_size(layout: Layout, moves: list[set[int]], survey: Survey) -> tuple[Axes, bool]:
    """The channels, given which axes moved with each axis of the input; and whether that is certain."""
    positions = set().union(*moves)
    fixed = tuple(axis for axis in layout.others if axis not in positions)
    if not positions or not fixed:
        return _by_width(layout, survey)
    origin = survey.origins.get(layout.key)
    matching = tuple(axis for axis in fixed if origin and layout.shape[axis] == origin.width)
    wide = tuple(axis for axis in fixed if layout.shape[axis] > 1)
    if origin and len(matching) == 1 and (origin.convolution or len(wide) > 1):
        return matching, origin.convolution  # the other fixed axis may be heads, or the places in a window
    attention_map = any(len(moved) > 1 for moved in moves)
    return wide or fixed, len(wide) <= 1 and not attention_map


def _by_width(layout: Layout, survey: Survey) -> tuple[Axes, bool]:
    """The same for a layer whose size is fixed, from the widths that the model's weights have."""
    first, last = layout.others[0], layout.others[-1]
    origin = survey.origins.get(layout.key)
    if isinstance(layout.key[0], int):
        ends = tuple(axis for axis in (first, last) if layout.shape[axis] in survey.widths)
        return ends[:1] or (first,), len(ends) == 1
    if origin is not None:
        matching = layout.of_size(origin.width)
        if len(matching) == 1:
            return matching, not _has_rival(layout, origin, survey)
        if heads := _heads(layout, origin):
            return heads, False
        ends = tuple(axis for axis in (first, last) if axis in matching)
        if len(ends) == 1 and origin.width > 1:
            return ends, False
    channels_first = len(layout.others) > 2 or (origin and origin.convolution and len(origin.shape) == 3)
    usual = first if channels_first else last
    return (usual,), all(layout.shape[axis] == 1 for axis in layout.others if axis != usual)


def _heads(layout: Layout, origin: Origin) -> Axes | None:
    """The two axes into which the width of a sequence was split."""
    if origin.convolution or len(origin.shape) != 3 or len(layout.shape) != 4:
        return None
    tokens = origin.tokens // layout.shape[layout.item_axis]
    if len(layout.of_size(tokens)) != 1:
        return None
    heads, within = (axis for axis in layout.others if layout.shape[axis] != tokens)
    return (heads, within) if origin.width % (layout.shape[heads] * layout.shape[within]) == 0 else None


def _note(layouts: list[Layout], kept: Axes, pooled: Axes) -> Note:
    return Note(
        "axes-in-doubt",
        f"It is in doubt which axes are positions in {listing([layout.name for layout in layouts], 4)}. Of "
        f"the shape {layouts[0].describe()}, the axes {list(pooled)} were pooled and {list(kept)} kept. "
        f"Name those to keep with {Fix(channel_axes=...)}.",
    )
