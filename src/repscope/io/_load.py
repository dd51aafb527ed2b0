"""From a path to `Features`: open, choose, unstack, select, and only then read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from repscope._compute import memory
from repscope._data import RDM, Features, Kernel, Stored
from repscope._data.features import _unstack
from repscope._data.matrices import items_of, rdm_doubt
from repscope._errors import InputError, listing
from repscope._files import PathLike
from repscope.io._choose import candidates, find_ids, inventory, is_ids, without_extras
from repscope.io._contents import Contents, Entry, Whole
from repscope.io._open import open_file, open_folder
from repscope.io._source import MAPPABLE, reading, split_key

Pattern = str | Sequence[str] | None


def load(
    path: PathLike,
    *,
    layers: Pattern = None,
    layer_axis: int | None = None,
    pool: str | None = None,
    rdm: bool = False,
) -> Features:
    """Read a file, or a folder of files, as `Features`.

    Large arrays stay on the disk until they are used. Nothing is ever unpickled.

    Args:
        path: A .npy, .npz, .safetensors, .pt, .h5, .mat, .csv, .tsv, .txt, .xlsx, .parquet or .jsonl
            file, or a folder. "FILE:KEY" picks an array or group, a sheet, or a table's columns.
        layers: The layers to keep, as in `Features.select`. The others are never read.
        layer_axis: For arrays that stack several layers, the axis that counts them.
        pool: For layers of three or more dimensions, "flatten" or "mean".
        rdm: Whether each array is a dissimilarity matrix, square or condensed.
    """
    return load_explained(path, layers, layer_axis, pool, rdm)[0]


def load_explained(
    given: PathLike, pattern: Pattern, layer_axis: int | None, pool: str | None, rdm: bool
) -> tuple[Features, list[str]]:
    """The features, and sentences that say how they were read."""
    if not isinstance(pattern, str | Sequence | None):
        raise InputError(
            f"layers is {pattern!r}, but must be a name, a pattern such as 'layer1*', or a list."
        )
    path, key = split_key(given)
    if path.is_dir():
        contents = open_folder(path, pattern if key is None else key, rdm)
    else:
        contents, key = open_file(path, key, rdm, hold=True)
    with reading(path):
        if pattern is not None and not contents.entries and contents.skipped:
            _select([], contents, pattern)
        entries = candidates(contents, key)
        if (
            pattern is None
            and not rdm
            and (key is not None or contents.layers is None)
            and not _is_pattern(key)
        ):
            entries = without_extras(entries, contents)
        if layer_axis is None and list(entries) == contents.layers:
            # A pool asks for the middle axis to be tokens, unless the file is known to be platonic-rep's.
            known = pool is None or "num_params" in {*contents.skipped, *contents.entries}
            layer_axis = contents.layer_axis if known else None
        layers, origins = _layers(entries, layer_axis, rdm)
        if pattern is not None:
            layers = {name: layers[name] for name in _select([*layers], contents, pattern)}
        small = sum(layer.nbytes for layer in layers.values()) <= memory.SMALL
        for name, layer in layers.items():
            if entries[origins[name]].copied:
                memory.require(layer.nbytes, f"The array {name!r} of shape {layer.shape}", MAPPABLE)
            layers[name] = _finish(layer, rdm, small, path, name)
        if small:
            plain = {name: layer.read() for name, layer in layers.items() if layer.kind == "features"}
            doubts = filter(None, (rdm_doubt(name, values) for name, values in plain.items()))
            contents.notes += [doubt for doubt in islice(doubts, 1) if doubt not in contents.notes]
        used = dict.fromkeys(origins[name] for name in layers)
        n = _common_rows(layers, contents, path)
        features = Features(layers, pool=pool, provenance=contents.provenance, notes=contents.notes)
        features = Features(features, find_ids(contents, list(used), n))
    left = [name for name in (*contents.entries, *contents.skipped) if name not in used and not is_ids(name)]
    return features, contents.how + [f"Left out: {listing(left)}."] * bool(left)


def _is_pattern(key: str | None) -> bool:
    return any(char in (key or "") for char in "*?,")


def _layers(
    entries: dict[str, Entry], axis: int | None, rdm: bool
) -> tuple[dict[str, Stored], dict[str, str]]:
    """Each layer, still unread, and the name of the entry that it comes from."""
    layers, origins = {}, {}
    for name, entry in entries.items():
        parts = {name: Stored(entry.shape, entry.dtype, entry.read, entry.kind)}
        if axis is not None and len(entry.shape) > 2:
            # An entry is indexed like an array, so each layer reads only its own slice.
            stack = Stored.of(cast(Any, entry), entry.dtype)
            parts = _unstack(name, stack, axis, alone=len(entries) == 1)
            parts = {part: replace(layer, kind=entry.kind) for part, layer in parts.items()}
        elif axis in (0, 1) and rdm and len(set(entry.shape)) == 2 and 1 not in entry.shape:
            parts = _condensed_stack(name if len(entries) > 1 else "", entry, axis)
        layers.update(parts)
        origins.update(dict.fromkeys(parts, name))
    return layers, origins


def _condensed_stack(name: str, entry: Entry, axis: int) -> dict[str, Stored]:
    whole, shape = Whole(entry.read), (entry.shape[1 - axis],)
    return {
        f"{name and name + '.'}layer{place}": Stored(
            shape, entry.dtype, partial(whole, (*[slice(None)] * axis, place))
        )
        for place in range(entry.shape[axis])
    }


def _select(names: list[str], contents: Contents, pattern: str | Sequence[str]) -> list[str]:
    """`Features.select` on the names alone, as the shapes need not agree yet."""
    unread = [name for name, why in contents.skipped.items() if why == "not selected"]
    if not names + unread:
        return []
    chosen = Features(dict.fromkeys(names + unread, Stored.of(np.zeros((1, 1))))).select(pattern)
    return [name for name in names if name in chosen]


def _finish(layer: Stored, rdm: bool, now: bool, path: Path, name: str) -> Stored:
    """Check matrices of pairs as they are read. Read a small file now, so that it may change or go."""
    kind = "rdm" if rdm and layer.kind == "features" else layer.kind
    if now:
        values = layer.read()
        layer = Stored.of(values if values.flags.owndata else values.copy(order="K"), layer.dtype)
    if kind == "features":
        return layer
    read = partial(_pairwise, replace(layer, kind="features"), kind, path, name)
    sides = [side for side in layer.shape if side != 1]
    n = items_of(sides[0]) if len(sides) == 1 else max(sides, default=0)
    if len(layer.shape) > 2:
        raise InputError(
            f"{name!r} has shape {layer.shape}. If it stacks several RDMs, say which axis counts them with "
            "layer_axis= (--layer-axis)."
        )
    if sides not in ([n, n], [n * (n - 1) // 2]):
        raise InputError(
            f"{name!r} has shape {layer.shape}, but an RDM is square, or a vector of n(n-1)/2 values. Leave "
            "out --rdm (rdm=True) if these are features, or pick the RDM with FILE:KEY. If each row is a "
            "condensed RDM, add --layer-axis 0."
        )
    memory.require(40 * n * n, f"Checking {name!r}, a matrix of {n:,} items,", "Use fewer items.")
    return Stored((n, n), "float64", read, kind)


def _pairwise(layer: Stored, kind: str, path: Path, name: str) -> np.ndarray:
    try:
        return (RDM if kind == "rdm" else Kernel)(layer).matrix
    except InputError as error:
        raise InputError(f"{path}, {name!r}: {error}") from None


def _common_rows(layers: dict[str, Stored], contents: Contents, path: Path) -> int:
    rows = {layer.shape[0] for layer in layers.values()}
    if len(rows) > 1:
        example = max(layers, key=lambda name: layers[name].nbytes)
        raise InputError(
            f"Its arrays have different numbers of rows, so they are not the layers of one model. "
            f"{inventory(contents)} Pick with FILE:KEY, as in {path}:{example}, or by a pattern "
            "(layers=, --layers-a, --layers-b)."
        )
    return rows.pop() if rows else 0
