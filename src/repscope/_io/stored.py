"""A file's chosen arrays as `Stored` layers: unstacked, checked as matrices of pairs, and read if small."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, in_context
from repscope._compute import memory
from repscope._data import RDM, Kernel, Stored
from repscope._data.arrays import Kind
from repscope._data.features import checked_layer_axis, unstack
from repscope._data.matrices import is_condensed, items_of, refuse_like_rdm
from repscope._data.snapshot import MAPPABLE
from repscope._io.contents import Contents, Entry, Pattern, Whole, matches

_LIKE_AN_RDM = re.compile(r"(?i)(?<![a-z])(rdms?(?![a-z])|dissim|pdist)")


def layers_of(
    entries: dict[str, Entry], axis: int | None, rdm: bool
) -> tuple[dict[str, Stored], dict[str, str]]:
    """Each layer, still unread, and the name of the entry that it comes from."""
    layers, origins = {}, {}
    for name, entry in entries.items():
        stored = Stored(entry.shape, entry.dtype, entry.read, entry.kind)
        stored = replace(stored, squared=entry.squared, sparse=entry.sparse, header=entry.header)
        parts, prefix = {name: stored}, name if len(entries) > 1 else None
        if axis is not None and len(entry.shape) > 2:
            own_axis = checked_layer_axis(axis if entry.layer_axis is None else entry.layer_axis, entry.shape)
            parts = unstack(stored, entry.fetch, own_axis, prefix, entry.layer_names or ())
        elif axis in (0, 1) and rdm and len(set(entry.shape)) == 2 and 1 not in entry.shape:  # condensed RDMs
            parts = unstack(stored, Whole(entry.read), axis, prefix, entry.layer_names or ())
        layers.update(parts)
        origins.update(dict.fromkeys(parts, name))
    return layers, origins


def finished(
    layers: dict[str, Stored], origins: dict[str, str], contents: Contents, path: Path, rdm: bool | None
) -> dict[str, Stored]:
    """The layers with their sizes checked, and read now if they are small."""
    small = sum(layer.nbytes for layer in layers.values()) <= memory.SMALL
    file = None if small else Path(os.path.realpath(path))
    done = {}
    for name, layer in layers.items():
        if contents.entries[origins[name]].copied and layer.sparse is None:
            memory.require(layer.nbytes, f"The array {name!r} of shape {layer.shape}", MAPPABLE)
        if small:  # so that the file may change or go
            values = layer.read()
            layer = layer.holding(values if values.flags.owndata else values.copy(order="K"))
        if rdm or layer.kind != "features":
            layer = _as_pairwise(layer, path, name)
        elif rdm is None and not contents.is_ours:
            refuse_like_rdm(f"Layer {name!r}", layer)
        done[name] = replace(layer, file=file)
    return done


def refuse_unsaid_rdms(entries: dict[str, Entry], pattern: Pattern, path: Path) -> None:
    """Condensed RDMs, or several square ones, have nothing in their values that gives them away."""
    for name, entry in entries.items():
        squares = len(entry.shape) == 3 and len(set(entry.shape)) < 3
        named = entry.kind == "features" and (_LIKE_AN_RDM.search(name) or _LIKE_AN_RDM.search(path.name))
        if named and matches(name, pattern or "*") and (squares or any(map(is_condensed, entry.shape))):
            several = {"layer_axis": ...} if sum(side > 1 for side in entry.shape) > 1 else {}
            readings = {"RDMs": Fix(rdm=True, **several), "features": Fix(rdm=False)}
            raise AmbiguousInput(f"{name!r} has the name and the shape {entry.shape} of RDMs.", readings)


def _as_pairwise(layer: Stored, path: Path, name: str) -> Stored:
    """An RDM or a kernel, whose shape is checked now and whose values are checked as they are read."""
    sides = [side for side in layer.shape if side != 1]
    n = items_of(sides[0]) if len(sides) == 1 else max(sides, default=0)
    if len(layer.shape) > 2:
        raise InputError(
            f"{name!r} has shape {layer.shape}. If it stacks several RDMs, say which axis counts them with "
            f"{Fix(layer_axis=...)}."
        )
    if sides not in ([n, n], [n * (n - 1) // 2]):
        raise InputError(
            f"{name!r} has shape {layer.shape}, but an RDM is square, or a vector of n(n-1)/2 values. Leave "
            f"out {Fix(rdm=True)} if these are features, or pick the RDM with FILE:KEY. If each row is a "
            f"condensed RDM, add {Fix(layer_axis=0)}."
        )
    memory.require(40 * n * n, f"Checking {name!r}, a matrix of {n:,} items,", "Use fewer items.")
    kind: Kind = "kernel" if layer.kind == "kernel" else "rdm"
    return Stored((n, n), "float64", partial(_checked, layer, path, name), kind, squared=layer.squared)


def _checked(layer: Stored, path: Path, name: str) -> np.ndarray:
    with in_context(f"{path}, {name!r}: "):
        return (Kernel if layer.kind == "kernel" else RDM)(layer).matrix
