"""Other tools' objects, as values and the names of their rows. None of those tools is imported.

The rules about their layouts serve the readers of their files too.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from repscope._data.ids import id_text, is_instance, is_pandas
from repscope._data.names import RowNames, best, best_descriptor, index_names, judge
from repscope._data.tables import split_frame
from repscope._errors import InputError

# Brain-Score's names for the axes of an assembly, and for its ids.
_ITEMS, _UNITS, _TIME, _IDS = "presentation", "neuroid", "time_bin", "stimulus_id"


class Labelled(NamedTuple):
    values: Any
    names: RowNames | None = None
    notes: Sequence[str] = ()


def is_rdms(value: Any) -> bool:
    return is_instance(value, "rsatoolbox", "RDMs")


def holds_rdm(value: Any) -> bool:
    return is_rdms(value) or is_instance(value, "net2brain", "RDM")


def is_dataset(value: Any) -> bool:
    return is_instance(value, "rsatoolbox", "DatasetBase")


def unlabel(value: Any, what: str, layer_axis: Any = None) -> Labelled:
    """One layer without its wrapping. Anything that is not known here comes back as it is."""
    if is_instance(value, "polars", "DataFrame") or is_instance(value, "pyarrow", "Table"):
        value = _as_frame(value)
    if is_pandas(value, "DataFrame"):
        return Labelled(*split_frame(value, what))
    if is_pandas(value, "Series"):
        return Labelled(value, index_names(value.index))
    if is_instance(value, "xarray", "DataArray"):
        return _data_array(value, layer_axis)
    if is_instance(value, "anndata", "AnnData"):
        return _annotated(value, what)
    if is_dataset(value):
        return Labelled(value.measurements, best_descriptor(value.obs_descriptors))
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


def axis_order(dims: Sequence[str], shape: Sequence[int], along: Mapping[str, str]) -> list[int]:
    """The axes of an array with named dimensions, with the items first and a lone time bin left out.

    `along` gives the dimension of each coordinate.
    """
    order = list(range(len(dims)))
    items = _ITEMS if _ITEMS in dims else along.get(_IDS)
    if items not in dims:
        return order
    if len(dims) > 2:
        order = [axis for axis in order if (dims[axis], shape[axis]) != (_TIME, 1)]
    # With the units last, pooling averages over time and not over them.
    return sorted(order, key=lambda axis: (dims[axis] != items, len(order) == 3 and dims[axis] == _UNITS))


def observation_names(index: Any, index_name: str, columns: Mapping[str, Any]) -> RowNames | None:
    """AnnData's `obs_names`, or a column of `obs` where they are only the numbers that it makes up."""
    names = judge(index_name, index, "index", "obs_names")
    if names is not None and names.ids is not None:
        return names
    return best([names, *(judge(str(name), values, "nearby") for name, values in columns.items())])


def _data_array(array: Any, layer_axis: Any) -> Labelled:
    dims, values = [str(dim) for dim in array.dims], array.values
    if not dims:
        return Labelled(values)
    coordinates = {str(name): found for name, found in array.coords.items() if found.ndim == 1}
    along = {name: str(found.dims[0]) for name, found in coordinates.items()}
    order = axis_order(dims, array.shape, along)
    items = order[0]
    if len(dims) > 2 and isinstance(layer_axis, int | np.integer):
        # The caller counted the axes as they are, so the one of layers stays in its place.
        stacked = int(layer_axis) % len(dims)
        order = [axis for axis in dict.fromkeys([*order, *range(len(dims))]) if axis != stacked]
        items = order[0]
        order.insert(stacked, stacked)
    descriptors = {name: found.values for name, found in coordinates.items() if along[name] == dims[items]}
    own = descriptors.get(dims[items])
    if own is not None and len(own) and isinstance(own[0], tuple):  # a MultiIndex, whose levels are there too
        del descriptors[dims[items]]
    return Labelled(arranged(values, order), best_descriptor(descriptors, index=dims[items]))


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
    return Labelled(values, observation_names(data.obs_names, str(data.obs_names.name or ""), data.obs))


def _as_frame(table: Any) -> Any:
    import pandas as pd

    columns = {
        name: np.asarray(table[name]) for name in getattr(table, "column_names", None) or table.columns
    }
    return pd.DataFrame({name: list(cells) if cells.ndim > 1 else cells for name, cells in columns.items()})
