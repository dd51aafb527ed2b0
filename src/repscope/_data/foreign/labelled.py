"""Other tools' objects, as values and the names of their rows. None of those tools is imported.

The rules about their layouts serve the readers of their files too.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from repscope._base import InputError
from repscope._data.arrays import Axes
from repscope._data.foreign.tables import split_frame
from repscope._data.rows.ids import id_text, is_instance, is_pandas
from repscope._data.rows.names import RowNames, best_descriptor, choose, index_names, judge

# Brain-Score's names for the axes of an assembly, and for its ids.
_ITEMS, _UNITS, _TIME, _IDS = "presentation", "neuroid", "time_bin", "stimulus_id"
_TIMES = (_TIME, "time", "times")
_NOTHING_SAID = Axes()


class Labelled(NamedTuple):
    values: Any
    names: RowNames | None = None
    notes: Sequence[str] = ()
    header: tuple[str, ...] = ()
    layers_second: bool = False  # whether the axis that counts layers was moved to be axis 1


def is_rdms(value: Any) -> bool:
    return is_instance(value, "rsatoolbox", "RDMs")


def holds_rdm(value: Any) -> bool:
    return is_rdms(value) or is_instance(value, "net2brain", "RDM")


def is_dataset(value: Any) -> bool:
    return is_instance(value, "rsatoolbox", "DatasetBase")


def unlabel(value: Any, what: str, axes: Axes = _NOTHING_SAID) -> Labelled:
    """One layer without its wrapping. Anything that is not known here comes back as it is."""
    if is_instance(value, "polars", "DataFrame") or is_instance(value, "pyarrow", "Table"):
        value = _as_frame(value)
    if is_pandas(value, "DataFrame"):
        return Labelled(*split_frame(value, what))
    if is_pandas(value, "Series"):
        return Labelled(value, index_names(value.index))
    if is_instance(value, "xarray", "DataArray"):
        return _data_array(value, axes)
    if is_instance(value, "anndata", "AnnData"):
        return _annotated(value, what)
    if is_dataset(value):
        values = value.measurements
        if is_instance(value, "rsatoolbox", "TemporalDataset") and is_time_pooled(axes):
            values = values.swapaxes(1, 2)
        return Labelled(values, best_descriptor(value.obs_descriptors))
    if is_rdms(value):
        if value.n_rdm != 1:
            raise InputError(f"{what} holds {value.n_rdm:,} RDMs. Pass them as a side, or pick one: rdms[0].")
        return Labelled(value.dissimilarities[0], best_descriptor(value.pattern_descriptors))
    if holds_rdm(value):
        names = getattr(value, "stimuli_name", None)
        return Labelled(value.rdm, None if names is None else judge("stimuli_name", names, "descriptor"))
    return Labelled(value)


def rdm_names(given: Sequence[Any], count: int) -> list[str]:
    """The names of rsatoolbox's RDMs as layers: their descriptor `name`, if it tells them apart."""
    names = [id_text(name) for name in given]
    return names if len(set(names)) == len(names) == count else [f"layer{place}" for place in range(count)]


def is_time_pooled(axes: Axes) -> bool:
    """Whether the (items, channels, times) of rsatoolbox need their times on axis 1, which is averaged."""
    return axes.pool == "mean" and axes.layer_axis is None


def axis_order(
    dims: Sequence[str], shape: tuple[int, ...], along: Mapping[str, str], axes: Axes
) -> list[int]:
    """The axes of an array with named dimensions: the items, the layers if it stacks any, and the rest.

    `along` gives the dimension of each coordinate. A lone time bin is left out.
    """
    stacked = axes.layers_in(shape)
    order = [axis for axis in range(len(dims)) if axis != stacked]
    items = _ITEMS if _ITEMS in dims else along.get(_IDS)
    if items in dims:
        order.sort(key=lambda axis: dims[axis] != items)
        if len(order) > 2:
            order = [axis for axis in order if (dims[axis], shape[axis]) != (_TIME, 1)]
    if axes.pool == "mean" and len(order) == 3 and (dims[order[1]] == _UNITS or dims[order[2]] in _TIMES):
        order = [order[0], order[2], order[1]]  # so that the mean is over time, and not over the units
    return order if stacked is None else [order[0], stacked, *order[1:]]


def names_of_layers(found: RowNames | None, count: int) -> list[str]:
    """The names along the axis that counts layers, if they are text that tells the layers apart."""
    given = () if found is None or found.ids is None else found.ids
    return rdm_names(() if all(name.isdecimal() for name in given) else given, count)


def observation_names(index: Any, index_name: str, read_obs: Callable[[], Any]) -> RowNames | None:
    """AnnData's `obs_names`, or a column of `obs` where they are only the numbers that it makes up."""
    names = judge(index_name, index, "index", "obs_names")
    if names is not None and names.ids is not None:
        return names
    columns = read_obs()
    nearby = [judge(str(name), columns[name], "nearby") for name in sorted(columns, key=str)]
    return choose([names, *nearby])


def _data_array(array: Any, axes: Axes) -> Labelled:
    dims, values = [str(dim) for dim in array.dims], array.values
    if not dims:
        return Labelled(values)
    coordinates = {str(name): found for name, found in array.coords.items() if found.ndim == 1}
    along = {name: str(found.dims[0]) for name, found in coordinates.items()}

    def names_along(dim: str) -> RowNames | None:
        descriptors = {name: found.values for name, found in coordinates.items() if along[name] == dim}
        own = descriptors.get(dim)
        if own is not None and len(own) and isinstance(own[0], tuple):
            del descriptors[dim]  # a MultiIndex, whose levels are there too
        return best_descriptor(descriptors, index=dim)

    order, stacked = axis_order(dims, array.shape, along, axes), axes.layers_in(array.shape) is not None
    return Labelled(arranged(values, order), names_along(dims[order[0]]), layers_second=stacked)


def arranged(values: np.ndarray, order: Sequence[int]) -> np.ndarray:
    """The array with these axes in this order. Those that are left out have length 1."""
    rest = [axis for axis in range(values.ndim) if axis not in order]
    return values.transpose([*order, *rest]).reshape([values.shape[axis] for axis in order])


def _annotated(data: Any, what: str) -> Labelled:
    if data.X is None:
        raise InputError(
            f"{what} is an AnnData with no X. Pass rs.Features(dict(adata.obsm), ids=adata.obs_names)."
        )
    values = data.X.to_memory() if hasattr(data.X, "to_memory") else data.X
    names = observation_names(data.obs_names, str(data.obs_names.name or ""), lambda: data.obs)
    return Labelled(values, names)


def _as_frame(table: Any) -> Any:
    import pandas as pd

    columns = {
        name: np.asarray(table[name]) for name in getattr(table, "column_names", None) or table.columns
    }
    return pd.DataFrame({name: list(cells) if cells.ndim > 1 else cells for name, cells in columns.items()})
