"""One piece of a layer, arranged as (rows, layers, ...), so that pieces can be joined along axis 0."""

from dataclasses import replace

import numpy as np

from repscope._base import AmbiguousInput, Fix
from repscope._data.arrays import Axes, without_axis
from repscope._io.contents import Entry, Whole, holds_numbers


def item_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape if shape[0] == 1 else (1, *shape)


def as_batch(entry: Entry, axes: Axes) -> Entry:
    axis = axes.layers_in(entry.shape)
    if axis is None or entry.layer_axis is not None:
        return entry
    return _layers_second(entry, axis, without_axis(entry.shape, axis))


def as_item(entry: Entry, axes: Axes) -> Entry:
    if len(entry.shape) < 2 or not holds_numbers(entry) or 0 in entry.shape or entry.kind != "features":
        return entry
    axis = entry.layer_axis or _layer_axis_of_item(axes, entry.shape)
    if axis is not None:
        return _layers_second(entry, axis, item_shape(without_axis(entry.shape, axis)))
    return entry


def _layer_axis_of_item(axes: Axes, shape: tuple[int, ...]) -> int | None:
    axis = axes.layers_in(shape, least_rank=3 if shape[0] == 1 else 2)
    if axis is not None and axes.layer_axis > 0 and shape[0] != 1:
        raise AmbiguousInput(
            f"layer_axis is {axis}, which may count the axes of one item, of shape {shape}, or those of the "
            "stacked items. Count from the end.",
            {
                f"the axis of length {shape[axis - 1]:,} in the stack": Fix(layer_axis=axis - len(shape) - 1),
                f"that of length {shape[axis]:,}": Fix(layer_axis=axis - len(shape)),
            },
        )
    return axis


def _layers_second(entry: Entry, axis: int, layer: tuple[int, ...]) -> Entry:
    """`layer` is the shape of each layer along `axis`."""
    count = entry.shape[axis]

    def read() -> np.ndarray:
        return np.moveaxis(entry.read(), axis, 0).reshape(count, *layer).swapaxes(0, 1)

    return replace(entry, shape=(layer[0], count, *layer[1:]), fetch=Whole(read), layer_axis=1)
