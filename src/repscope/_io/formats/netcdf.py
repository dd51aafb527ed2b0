""".nc, as xarray and Brain-Score write it: arrays with named dimensions, and coordinates along those."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from repscope._compute import memory
from repscope._data.arrays import Axes, Index
from repscope._data.foreign.descriptors import names_in_time
from repscope._data.foreign.labelled import arranged, axis_order, names_of_layers
from repscope._data.rows.names import RowNames, best_descriptor
from repscope._data.snapshot import MAPPABLE, Snapshot
from repscope._io.contents import Contents, Entry, Other, Whole, holds_numbers, leaf, numbers

_UNNAMED = "__xarray_dataarray_variable__"
_ONLY_A_DIMENSION = b"This is a netCDF dimension but not a netCDF variable"
_GAPS = ("_FillValue", "missing_value")
_CODING = (*_GAPS, "scale_factor", "add_offset", "_Unsigned")
_SIGNS = {"true": "u", "false": ""}  # by `_Unsigned`, since the versions before 4 have only signed types


@dataclass(frozen=True)
class Variable:
    entry: Entry
    dims: tuple[str, ...]
    coding: dict[str, Any]
    is_characters: bool  # whether its last axis spells out text


def read_netcdf(source: Snapshot) -> Contents:
    """The versions before 4, which are read whole."""
    from scipy.io import netcdf_file

    with source.open() as stream:
        memory.require(2 * source.size, "Reading it", MAPPABLE)
        with netcdf_file(stream, mmap=False) as file:
            variables = {}
            for name, found in file.variables.items():
                text = found.data.dtype.kind == "S"
                coding = {key: getattr(found, key) for key in _CODING if hasattr(found, key)}
                entry = Entry.of(found.data if text else numbers(found.data, name))
                variables[name] = Variable(entry, found.dimensions, coding, text)
    return _contents(variables, source.axes)


def read_netcdf4(file: Any, found: Mapping[str, Entry | Other], axes: Axes) -> Contents:
    variables = {}
    for name, entry in found.items():
        node = file[name] if isinstance(entry, Entry) else None
        if node is None or _ONLY_A_DIMENSION in np.bytes_(node.attrs.get("NAME", b"")):
            continue
        dims = [axis[0].name.lstrip("/") if len(axis) else name for axis in node.dims]
        coding = {key: node.attrs[key] for key in _CODING if key in node.attrs}
        assert isinstance(entry, Entry)
        variables[name] = Variable(entry, tuple(dims), coding, node.dtype == "S1")
    return _contents(variables, axes)


def _contents(variables: dict[str, Variable], axes: Axes) -> Contents:
    variables = {name: _decoded(variable) for name, variable in variables.items()}
    coordinates = {name: variable for name, variable in variables.items() if len(variable.dims) == 1}
    contents = Contents(how=["Its netCDF coordinates describe the rows."], labelled=True)

    def descriptors(dim: str) -> dict[str, np.ndarray]:
        return {leaf(name): v.entry.read() for name, v in coordinates.items() if v.dims == (dim,)}

    @cache
    def names_along(dim: str) -> RowNames | None:
        return best_descriptor(descriptors(dim), index=leaf(dim))

    def names_of(sizes: list[tuple[str, int]], n: int) -> RowNames | None:
        return next((names_along(dim) for dim, size in sizes if size == n), None)

    along = {leaf(name): leaf(variable.dims[0]) for name, variable in coordinates.items()}
    for name, variable in variables.items():
        entry, name = variable.entry, "layer0" if name == _UNNAMED else name
        dims, stored = variable.dims, entry.shape
        order = axis_order([leaf(dim) for dim in dims], stored, along, axes)
        if order != list(range(len(stored))):
            shape = tuple(stored[axis] for axis in order)
            entry = replace(entry, shape=shape, fetch=Whole(partial(_arranged, entry, order)))
            contents.how.append(f"The rows of {name!r} are its dimension {dims[order[0]]!r}.")
        if (axis := axes.layers_in(stored, least_rank=2)) is not None:  # a matrix may be condensed RDMs
            parts = names_of_layers(names_along(dims[axis]) if len(dims) == 2 else None, stored[axis])
            parts = names_in_time(descriptors(dims[axis])) or parts
            entry = replace(entry, layer_axis=1 if len(dims) > 2 else None, layer_names=parts)
        contents.add(name, entry)
        contents.names[name] = partial(names_of, [(dims[axis], stored[axis]) for axis in order])
    layers = [
        name for name, entry in contents.entries.items() if len(entry.shape) > 1 and holds_numbers(entry)
    ]
    contents.layers = layers or None
    return contents


def _arranged(entry: Entry, order: list[int]) -> np.ndarray:
    return arranged(entry.read(), order)


def _decoded(variable: Variable) -> Variable:
    """Text from its characters, and numbers from their packed form, as the CF conventions define it."""
    entry = variable.entry
    if variable.is_characters and len(entry.shape) == 2:
        text = Entry(entry.shape[:1], "text", Whole(partial(_spelt, entry)))
        return replace(variable, entry=text, dims=variable.dims[:1])
    if not holds_numbers(entry):
        return variable
    coding = {key: np.ravel(value) for key, value in variable.coding.items()}
    said = coding.pop("_Unsigned", np.array([""])).astype(str)[0].lower()
    if said in _SIGNS and "int" in entry.dtype:
        meant = _SIGNS[said] + entry.dtype.removeprefix("u")
        coding |= {key: coding[key].astype(entry.dtype).view(meant) for key in _GAPS if key in coding}
        entry = replace(entry, dtype=meant, fetch=partial(_viewed, entry, meant))
    coding = {key: value for key, value in coding.items() if not np.isnan(value).all()}
    if not coding:
        return replace(variable, entry=entry)
    dtype = entry.dtype if entry.dtype.startswith("float") else "float64"
    return replace(
        variable, entry=replace(entry, dtype=dtype, fetch=partial(_unpacked, entry, coding, dtype))
    )


def _viewed(entry: Entry, dtype: str, index: Index) -> np.ndarray:
    return entry.fetch(index).view(dtype)


def _spelt(entry: Entry) -> np.ndarray:
    rows = [b"".join(row).decode("utf-8", "replace") for row in entry.read().tolist()]
    return np.array(rows, dtype=object)


def _unpacked(entry: Entry, coding: dict[str, np.ndarray], dtype: str, index: Index) -> np.ndarray:
    stored = entry.fetch(index)
    values = stored.astype(dtype) * coding.get("scale_factor", 1) + coding.get("add_offset", 0)
    for key in _GAPS:
        values[np.isin(stored, coding.get(key, ()))] = np.nan
    return values.astype(dtype, copy=False)
