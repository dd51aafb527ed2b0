"""From a path to `Features`: open, choose, unstack, select, and only then read."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from repscope._base import InputError, listing, one_of
from repscope._base.files import PathLike
from repscope._compute import memory
from repscope._data import RDM, Features, Kernel, Stored
from repscope._data.arrays import Axes
from repscope._data.features import _unstack, matching_names, refuse_many_layers
from repscope._data.foreign.labelled import rdm_names
from repscope._data.matrices import is_condensed, items_of, rdm_doubt
from repscope._data.rows.names import RowNames
from repscope._data.snapshot import MAPPABLE, reading
from repscope._io.choose import by_key, candidates, inventory, is_ids, without_extras
from repscope._io.contents import NOT_SELECTED, Contents, Entry, Whole, matches
from repscope._io.folder import open_folder
from repscope._io.identify import short_name
from repscope._io.labels import load_ids
from repscope._io.opening import open_file
from repscope._io.paths import split_key
from repscope._io.pieces import MODES, STACK_FIX, stack_pieces
from repscope._io.row_names import beside, find_names, line_up, place_items

Pattern = str | Sequence[str] | None
_LIKE_AN_RDM = re.compile(r"(?i)(?<![a-z])(rdms?(?![a-z])|dissim|pdist)")


@dataclass(frozen=True)
class Source:
    """A path and how to read it: the arguments of `load`."""

    path: PathLike
    _: KW_ONLY
    layers: Pattern = None
    layer_axis: int | None = None
    pool: str | None = None
    rdm: bool = False
    ids: Any = None
    stack: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.layers, str | Sequence | None):
            raise InputError(
                f"layers is {self.layers!r}, but must be a name, a pattern such as 'layer1*', or a list."
            )
        if self.stack is not None:
            one_of("stack", self.stack, MODES)

    @property
    def axes(self) -> Axes:
        return Axes(self.layer_axis, self.pool)

    def load(self) -> Features:
        return load_explained(self).features


class Loaded(NamedTuple):
    features: Features
    how: list[str]  # sentences that say how they were read
    doubts: list[str]  # those of their notes that say what may be misread


def load(
    path: PathLike,
    *,
    layers: Pattern = None,
    layer_axis: int | None = None,
    pool: str | None = None,
    rdm: bool = False,
    ids: Any = None,
    stack: str | None = None,
) -> Features:
    """Read a file, or a folder of files, as `Features`.

    Large arrays stay on the disk until they are used. Nothing is ever unpickled.

    Args:
        path: A file of arrays (.npy, .npz, .safetensors, .pt, .h5, .h5ad, .nc, .mat), a table (.csv, .tsv,
            .txt, .vec, .xlsx, .parquet, .feather, .arrow, .jsonl), any of these with .gz, or a folder.
            "FILE:KEY" picks an array or group, a sheet, or a table's columns.
        layers: The layers to keep, as in `Features.select`. The others are never read.
        layer_axis: For arrays that stack several layers, the axis that counts them.
        pool: For layers of three or more dimensions, "flatten" or "mean".
        rdm: Whether each array is a dissimilarity matrix, square or condensed.
        ids: One id per row, in place of the file's own: a list, or "FILE[:COLUMN]" of a second file.
        stack: "batches" if the files or arrays are batches of rows, or "items" if each is one row.
    """
    return Source(path, layers=layers, layer_axis=layer_axis, pool=pool, rdm=rdm, ids=ids, stack=stack).load()


def load_explained(source: Source) -> Loaded:
    path, key = split_key(source.path)
    pattern = source.layers
    if path.is_dir():
        contents = open_folder(path, pattern if key is None else key, source.rdm, source.stack, source.axes)
    else:
        whole = key is None and pattern is None and source.stack is None
        contents, key = open_file(path, key, source.rdm, hold=True, whole=whole, axes=source.axes)
        contents.side_names.append(lambda n: beside(path))
    with reading(path):
        contents, key, pattern = _with_pieces_stacked(contents, key, source)
        layers, origins = _chosen_layers(contents, key, pattern, source)
        layers = _finished(layers, origins, contents, path, source.rdm)
        used = dict.fromkeys(origins[name] for name in layers)
        n = _common_rows(layers, origins, contents, path)
        names = None
        if source.ids is None or contents.is_folder:
            found = find_names(contents, list(used), n)
            names = line_up(layers, {name: found[origins[name]] for name in layers}, contents.doubts)
        groups = _stored_groups(contents, names, n)
    if isinstance(source.ids, str | os.PathLike):
        names = load_ids(source.ids, n)
    elif source.ids is not None:
        names = RowNames.given(source.ids, n)
    notes = [*contents.notes, *dict.fromkeys(contents.doubts)]
    with reading(path):
        if contents.are_items and names is not None:
            own = next((contents.names[name](n) for name in used if name in contents.names), None)
            place_items(layers, own, names)
        features = Features(
            layers, names, pool=source.pool, groups=groups, provenance=contents.provenance, notes=notes
        )
    features._file = short_name(source.path)
    how = _explained(contents, names, used)
    if groups is not None:
        how.append(f"Its rows come in {len(set(groups)):,} stored groups, which --shuffle uses.")
    return Loaded(features, how, list(dict.fromkeys(contents.doubts)))


def _stored_groups(contents: Contents, names: RowNames | None, n: int) -> Sequence[str] | None:
    """A file's own; or those of a folder's files, if they give every id one and the same group."""
    if contents.row_groups is not None:
        return contents.row_groups if len(contents.row_groups) == n else None
    by_id = dict(contents.groups_by_id)
    if not by_id or names is None or not names.ids or not by_id.keys() >= names.distinct:
        return None
    if len(set(contents.groups_by_id)) > len(by_id):
        contents.doubts.append("Its files store different groups for the same id, so no groups were read.")
        return None
    return [by_id[name] for name in names.ids]


def _with_pieces_stacked(
    contents: Contents, key: str | None, source: Source
) -> tuple[Contents, str | None, Pattern]:
    """The key and the pattern choose among the pieces if they name any, and else among the stacked layers."""
    pattern, stack = source.layers, source.stack
    declared = source.rdm or contents.layers is not None or "*" in (key, pattern)
    if stack is None and declared:
        return contents, key, pattern
    names, later_key, later_pattern = list(contents.layers or contents.entries), key, pattern
    if key is not None:
        with suppress(InputError):
            names, later_key = list(by_key(contents, key)), None
    if pattern is not None and (matching := [name for name in names if matches(name, pattern)]):
        names, later_pattern = matching, None
    stacked = stack_pieces(contents, names, stack, source.axes)
    return (contents, key, pattern) if stacked is None else (stacked, later_key, later_pattern)


def _chosen_layers(
    contents: Contents, key: str | None, pattern: Pattern, source: Source
) -> tuple[dict[str, Stored], dict[str, str]]:
    if pattern is not None and not contents.entries and contents.skipped:
        _select([], contents, pattern)
    entries, layer_axis = candidates(contents, key, pattern), source.layer_axis
    unsorted = key is not None or contents.layers is None
    if pattern is None and not source.rdm and unsorted and not _is_pattern(key):
        entries = without_extras(entries, contents)
    if layer_axis is None and list(entries) == contents.layers:
        # A pool asks for the middle axis to be tokens, unless the file is known to be platonic-rep's.
        known = source.pool is None or "num_params" in {*contents.skipped, *contents.entries}
        layer_axis = contents.layer_axis if known else None
    layers, origins = _layers(entries, layer_axis, source.rdm)
    for name, entry in entries.items():
        if source.rdm and len(entry.shape) == 2 and entry.layer_names and name not in layers:
            contents.names.pop(name, None)  # they name its RDMs, and not the items
    if pattern is not None:
        layers = {name: layers[name] for name in _select([*layers], contents, pattern)}
    refuse_many_layers(len(layers))
    return layers, origins


def _finished(
    layers: dict[str, Stored], origins: dict[str, str], contents: Contents, path: Path, rdm: bool
) -> dict[str, Stored]:
    """The layers with their sizes checked, read now if they are small, and doubts about them noted."""
    small = sum(layer.nbytes for layer in layers.values()) <= memory.SMALL
    file = None if small else Path(os.path.realpath(path))
    finished = {}
    for name, layer in layers.items():
        if contents.entries[origins[name]].copied:
            memory.require(layer.nbytes, f"The array {name!r} of shape {layer.shape}", MAPPABLE)
        finished[name] = replace(_finish(layer, rdm, small, path, name), file=file)
    plain = {name: layer for name, layer in finished.items() if layer.kind == "features"}
    doubts = (
        (rdm_doubt(name, layer.read()) if small else None) or _named_like_an_rdm(name, layer, path)
        for name, layer in plain.items()
    )
    contents.doubts += [doubt for doubt in islice(filter(None, doubts), 1) if doubt not in contents.notes]
    return finished


def _named_like_an_rdm(name: str, layer: Stored, path: Path) -> str | None:
    """Condensed RDMs, or several square ones, have nothing in their values that gives them away."""
    squares = len(layer.shape) == 3 and len(set(layer.shape)) < 3
    named = _LIKE_AN_RDM.search(name) or _LIKE_AN_RDM.search(path.name)
    if not named or not (squares or any(map(is_condensed, layer.shape))):
        return None
    return (
        f"Layer {name!r} has the name and the shape {layer.shape} of RDMs, but is read as features. If it "
        "holds RDMs, add --rdm (rdm=True), and for several the axis that counts them (--layer-axis)."
    )


def _explained(contents: Contents, names: RowNames | None, used: Collection[str]) -> list[str]:
    how = list(contents.how)
    if names is not None and names.ids is None:
        how.append(f"Not taken as ids: {names.source}.")
    elif names is not None and names.source != RowNames.source:
        how.append(f"Ids are {names.source}.")
    if names is not None and names.rivals:
        how.append(f"Could also name the rows: {', '.join(rival.source for rival in names.rivals)}.")
    left = [name for name in (*contents.entries, *contents.skipped) if name not in used and not is_ids(name)]
    left = [name for name in left if names is None or repr(name) not in names.source]
    return [*how, f"Left out: {listing(left)}."] if left else how


def _is_pattern(key: str | None) -> bool:
    return any(char in (key or "") for char in "*?,")


def _layers(
    entries: dict[str, Entry], axis: int | None, rdm: bool
) -> tuple[dict[str, Stored], dict[str, str]]:
    """Each layer, still unread, and the name of the entry that it comes from."""
    layers, origins = {}, {}
    for name, entry in entries.items():
        parts = {name: Stored(entry.shape, entry.dtype, entry.read, entry.kind, squared=entry.squared)}
        if axis is not None and len(entry.shape) > 2:
            # An entry is indexed like an array, so each layer reads only its own slice.
            stack = Stored.of(cast(Any, entry), entry.dtype)
            own_axis = axis if entry.layer_axis is None else entry.layer_axis
            parts = _unstack(name, stack, own_axis, alone=len(entries) == 1, parts=entry.layer_names)
            parts = {part: replace(layer, kind=entry.kind) for part, layer in parts.items()}
        elif axis in (0, 1) and rdm and len(set(entry.shape)) == 2 and 1 not in entry.shape:
            parts = _condensed_stack(name if len(entries) > 1 else "", entry, axis)
        layers.update(parts)
        origins.update(dict.fromkeys(parts, name))
    return layers, origins


def _condensed_stack(name: str, entry: Entry, axis: int) -> dict[str, Stored]:
    whole, shape = Whole(entry.read), (entry.shape[1 - axis],)
    return {
        f"{name and name + '.'}{part}": Stored(
            shape, entry.dtype, partial(whole, (*[slice(None)] * axis, place))
        )
        for place, part in enumerate(rdm_names(entry.layer_names or (), entry.shape[axis]))
    }


def _select(names: list[str], contents: Contents, pattern: str | Sequence[str]) -> list[str]:
    """`Features.select` on the names alone, as the shapes need not agree yet."""
    unread = [name for name, why in contents.skipped.items() if why == NOT_SELECTED]
    if not names + unread:
        return []
    chosen = matching_names(dict.fromkeys(names + unread), pattern)
    return [name for name in names if name in chosen]


def _finish(layer: Stored, rdm: bool, now: bool, path: Path, name: str) -> Stored:
    """Check matrices of pairs as they are read. Read a small file now, so that it may change or go."""
    kind = "rdm" if rdm and layer.kind == "features" else layer.kind
    squared = layer.squared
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
    return Stored((n, n), "float64", read, kind, squared=squared)


def _pairwise(layer: Stored, kind: str, path: Path, name: str) -> np.ndarray:
    try:
        return (RDM if kind == "rdm" else Kernel)(layer).matrix
    except InputError as error:
        raise InputError(f"{path}, {name!r}: {error}") from None


def _common_rows(layers: dict[str, Stored], origins: dict[str, str], contents: Contents, path: Path) -> int:
    rows = {layer.shape[0] for layer in layers.values()}
    if len(rows) > 1:
        # Where the layers have ids of their own, a refusal can name the items that differ.
        own = [name for name in layers if origins[name] in contents.names]
        line_up(layers, {name: contents.names[origins[name]](layers[name].shape[0]) for name in own}, [])
        example = max(layers, key=lambda name: layers[name].nbytes)
        raise InputError(
            f"Its arrays have different numbers of rows, so they are not the layers of one model. "
            f"{inventory(contents)} Pick with FILE:KEY, as in {path}:{example}, or by a pattern "
            f"(layers=, --layers-a, --layers-b). {STACK_FIX}"
        )
    return rows.pop() if rows else 0
