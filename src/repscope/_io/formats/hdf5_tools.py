"""HDF5 files in the layouts of rsatoolbox and AnnData."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._data.arrays import Axes
from repscope._data.foreign.descriptors import is_squared, names_in_time, names_of_rdms
from repscope._data.foreign.labelled import is_time_pooled, observation_names, rdm_names
from repscope._data.rows.names import RowNames, best_descriptor
from repscope._io.contents import Contents, Entry, Other, Whole, is_vector, require_room

Found = dict[str, Entry | Other]


def read_rsatoolbox(file: Any, found: Found, axes: Axes) -> Contents | None:
    """What `RDMs.save` and `Dataset.save` write."""
    if isinstance(stack := found.get("dissimilarities"), Entry):
        of_rdms = _descriptors(file, found, "rdm_descriptors")
        names = rdm_names(names_of_rdms(of_rdms), stack.shape[0])
        squared = is_squared(file.attrs.get("dissimilarity_measure"), of_rdms)
        one = replace(stack, shape=stack.shape[1:], kind="rdm", squared=squared)
        entries = {
            name: replace(one, fetch=Whole(partial(stack.fetch, (row,)))) for row, name in enumerate(names)
        }
        contents = Contents(entries, layers=names, how=["RDMs saved by rsatoolbox."], labelled=True)
        contents.row_names = best_descriptor(_descriptors(file, found, "pattern_descriptors"))
        return contents
    if "measurements" not in found:
        return None
    contents = Contents(layers=["measurements"], how=["A dataset saved by rsatoolbox."], labelled=True)
    contents.add("", found)
    stored = contents.entries["measurements"]
    if axes.layers_in(stored.shape) == 2:
        layer_names = names_in_time(_descriptors(file, found, "time_descriptors"))
        contents.entries["measurements"] = replace(stored, layer_names=layer_names)
    if "time_descriptors" in file and is_time_pooled(axes):
        items, channels, times = stored.shape
        swapped = Whole(lambda: stored.read().swapaxes(1, 2))
        contents.entries["measurements"] = replace(stored, shape=(items, times, channels), fetch=swapped)
    rows = best_descriptor(_descriptors(file, found, "obs_descriptors"))
    contents.names = {name: partial(_if_as_long, lambda: rows) for name in found if _of_observations(name)}
    return contents


def _of_observations(name: str) -> bool:
    return name == "measurements" or name.startswith("obs_descriptors/")


def _descriptors(file: Any, found: Found, group: str) -> dict[str, Any]:
    """rsatoolbox writes lists as datasets, and tuples of text as attributes."""
    attributes = file[group].attrs.items() if group in file else ()
    return _vectors(found, group) | {name: values for name, values in attributes if np.ndim(values) == 1}


def _vectors(found: Found, group: str) -> dict[str, np.ndarray]:
    return {
        name.removeprefix(f"{group}/"): entry.read().ravel()
        for name, entry in found.items()
        if name.startswith(f"{group}/") and isinstance(entry, Entry) and is_vector(entry)
    }


def _if_as_long(find: Callable[[], RowNames | None], n: int) -> RowNames | None:
    names = find()
    return names if names is not None and len(names.values) == n else None


def read_anndata(file: Any, found: Found, groups: list[str]) -> Contents:
    """`X` is the layer. The arrays of `obsm` and `layers`, and the columns of `obs`, can be picked."""
    for group in groups:
        _decode(found, group, file[group].attrs)
    index = str(file["obs"].attrs["_index"])
    obs_names = found.get(f"obs/{index}")
    if not isinstance(obs_names, Entry) or not is_vector(obs_names):
        raise InputError("Its obs_names cannot be read. Save it again with a current anndata.")
    layers = (
        ["X"] if isinstance(found.get("X"), Entry) else [name for name in found if name.startswith("obsm/")]
    )
    contents = Contents(layers=layers or None, how=["An AnnData file."], labelled=True)
    contents.add("", found)
    names = cache(lambda: observation_names(obs_names.read().ravel(), index, lambda: _vectors(found, "obs")))
    by_row = ("X/", "raw/X/", "obs/", "obsm/", "obsp/", "layers/")
    contents.names = {name: partial(_if_as_long, names) for name in found if f"{name}/".startswith(by_row)}
    return contents


def _decode(found: Found, group: str, attributes: Any) -> None:
    """Replace the arrays of a sparse matrix or of a coded column by the one array that they stand for."""
    encoding = attributes.get("encoding-type", "")
    if encoding in ("csr_matrix", "csc_matrix"):
        parts = _take(found, group, "data", "indices", "indptr")
        shape = tuple(map(int, attributes["shape"]))
        read = partial(_dense, encoding, parts, shape, group)
        found[group] = Entry(shape, parts[0].dtype, Whole(read), copied=True)
    elif encoding == "categorical":
        codes, categories = _take(found, group, "codes", "categories")
        found[group] = Entry(codes.shape, "text", Whole(partial(_categories, codes, categories)))
    elif encoding.startswith("nullable-"):
        values, mask = _take(found, group, "values", "mask")
        found[group] = replace(values, fetch=Whole(partial(_unmasked, values, mask)))


def _take(found: Found, group: str, *names: str) -> list[Entry]:
    parts = [found.pop(f"{group}/{name}") for name in names]
    return [part for part in parts if isinstance(part, Entry)]


def _dense(encoding: str, parts: list[Entry], shape: tuple[int, ...], name: str) -> np.ndarray:
    from scipy import sparse

    require_room(shape, np.dtype(parts[0].dtype).itemsize, name)
    matrix = getattr(sparse, encoding)(tuple(part.read() for part in parts), shape=shape)
    matrix.check_format()
    return matrix.toarray()


def _categories(codes: Entry, categories: Entry) -> np.ndarray:
    return np.array([*categories.read().tolist(), None], dtype=object)[codes.read()]  # -1 is a missing value


def _unmasked(values: Entry, mask: Entry) -> np.ndarray:
    missing = mask.read()
    if not missing.any():
        return values.read()
    return np.where(missing, np.array(None if values.dtype == "text" else np.nan), values.read())
