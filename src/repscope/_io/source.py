"""From a path to `Features`: open, choose, unstack, select, and only then read."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

from repscope._base import AmbiguousInput, Fix, InputError, listing, one_of
from repscope._base.files import PathLike
from repscope._data import Features, Stored
from repscope._data.arrays import Axes
from repscope._data.features import matching_names, refuse_many_layers
from repscope._data.rows.names import RowNames
from repscope._data.snapshot import reading
from repscope._io.choose import by_key, candidates, inventory, is_ids
from repscope._io.companions import representations
from repscope._io.contents import NOT_SELECTED, Contents, Entry, Pattern, matches
from repscope._io.folder import is_one_table, open_folder
from repscope._io.identify import short_name
from repscope._io.labels import given_ids
from repscope._io.opening import open_file
from repscope._io.paths import split_key
from repscope._io.pieces import AS_PIECES, MODES, Request, stack_pieces
from repscope._io.row_names import beside, find_names, line_up, place_items
from repscope._io.stored import finished, layers_of, refuse_unsaid_rdms
from repscope._io.tokens import pool_tokens

_WILDCARD = re.compile(r"[*?,]")


@dataclass(frozen=True)
class Source:
    """A path and how to read it: the arguments of `load`."""

    path: PathLike
    _: KW_ONLY
    layers: Pattern = None
    layer_axis: int | None = None
    pool: str | None = None
    rdm: bool | None = None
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
        return load_explained(self)[0]


def load(
    path: PathLike,
    *,
    layers: Pattern = None,
    layer_axis: int | None = None,
    pool: str | None = None,
    rdm: bool | None = None,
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
        rdm: Whether each array is a dissimilarity matrix, square or condensed. If it is not said, what
            looks like one is refused.
        ids: One id per row, in place of the file's own: a list, or "FILE[:COLUMN]" of a second file.
            "position" drops the file's own.
        stack: "batches" if the files or arrays are batches of rows, or "items" if each is one row.
    """
    return Source(path, layers=layers, layer_axis=layer_axis, pool=pool, rdm=rdm, ids=ids, stack=stack).load()


def load_explained(source: Source) -> tuple[Features, list[str]]:
    """The features, and sentences that say how they were read."""
    path, key = split_key(source.path)
    pattern, rdm = source.layers, bool(source.rdm)
    is_table = path.is_dir() and source.stack is None and "*" not in (key, pattern) and is_one_table(path)
    if is_table:
        source = replace(source, stack="batches")
    are_named = False
    if path.is_dir():
        contents = open_folder(path, pattern if key is None else key, rdm, source.stack, source.axes)
    else:
        whole = key is None and pattern is None and source.stack is None
        contents, left = open_file(path, key, rdm, hold=True, whole=whole, axes=source.axes)
        key, are_named = left, left != key  # a table has applied its key to its columns
        contents.side_names.append(lambda n: beside(path))
    with reading(path):
        contents, key, pattern = _with_pieces_stacked(contents, key, source)
        entries = _chosen_arrays(contents, key, pattern, are_named or rdm)
        if source.rdm is None and not contents.is_ours:
            refuse_unsaid_rdms(entries, pattern, path)
        layers, origins = _chosen_layers(contents, entries, pattern, source)
        layers = finished(layers, origins, contents, path, source.rdm)
        used = dict.fromkeys(origins[name] for name in layers)
        n = _common_rows(layers, origins, contents, path)
        names = None
        if source.ids is None or contents.is_folder:
            found = find_names(contents, list(used), n)
            names = line_up(layers, {name: found[origins[name]] for name in layers})
        groups = _stored_groups(contents, names, n)
    if source.ids is not None:
        names = given_ids(source.ids, n)
    if is_table and names is None and any("=" in inner.name for inner in path.iterdir()):
        lost = f"{path} holds a table that was split by a column, and has no column 'id': its order is lost."
        raise AmbiguousInput(lost, {"the order of its folders": Fix(stack="batches")})
    with reading(path):
        if contents.are_items and names is not None:
            own = next((contents.names[name](n) for name in used if name in contents.names), None)
            place_items(layers, own, names)
        features = Features(
            layers,
            names,
            pool=source.pool,
            rdm=source.rdm,
            groups=groups,
            provenance=contents.provenance,
            notes=contents.notes,
        )
    features._file = short_name(source.path)
    how = _explained(contents, names, used)
    if groups is not None:
        how.append(f"Its rows come in {len(set(groups)):,} stored groups, which {Fix(shuffle=...)} uses.")
    return features, how


def _stored_groups(contents: Contents, names: RowNames | None, n: int) -> Sequence[str] | None:
    """A file's own; or those of a folder's files, if they give every id one and the same group."""
    if contents.row_groups is not None:
        return contents.row_groups if len(contents.row_groups) == n else None
    by_id = dict(contents.groups_by_id)
    if not by_id or names is None or not names.ids or not by_id.keys() >= names.distinct:
        return None
    if len(set(contents.groups_by_id)) > len(by_id):
        raise InputError("Its files store different groups for one id. Pick those that agree with FILE:KEY.")
    return [by_id[name] for name in names.ids]


def _with_pieces_stacked(
    contents: Contents, key: str | None, source: Source
) -> tuple[Contents, str | None, Pattern]:
    """The key and the pattern choose among the pieces if they name any, and else among the stacked layers."""
    pattern, stack = source.layers, source.stack
    names, later_key, later_pattern = list(contents.layers or contents.entries), key, pattern
    if key is not None:
        with suppress(InputError):
            names, later_key = list(by_key(contents, key)), None
    if pattern is not None and (matching := [name for name in names if matches(name, pattern)]):
        names, later_pattern = matching, None
    if source.pool == "mean" and contents.layer_axis is None and not source.rdm:
        names = pool_tokens(contents, names, source.axes, items=stack == "items")
    is_listed = pattern is not None and later_pattern is None and not re.search(r"[*?[]", "".join(pattern))
    if stack is None and (source.rdm or contents.layers is not None or is_listed or "*" in (key, pattern)):
        return contents, key, pattern
    is_picked = (later_key, later_pattern) != (key, pattern)
    stacked = stack_pieces(contents, names, Request(stack, source.axes, is_picked, later_pattern))
    return (contents, key, pattern) if stacked is None else (stacked, later_key, later_pattern)


def _chosen_arrays(
    contents: Contents, key: str | None, pattern: Pattern, are_named: bool
) -> dict[str, Entry]:
    """What the user names is believed to be a layer, and so is what repscope saved as one."""
    if pattern is not None and not contents.entries and contents.skipped:
        _select([], contents, pattern)
    entries = candidates(contents, key, pattern)
    if are_named or contents.is_ours or pattern is not None or key in entries or _WILDCARD.search(key or ""):
        return entries
    return representations(entries, contents)


def _chosen_layers(
    contents: Contents, entries: dict[str, Entry], pattern: Pattern, source: Source
) -> tuple[dict[str, Stored], dict[str, str]]:
    own_axis = contents.layer_axis if list(entries) == contents.layers else None
    layer_axis = own_axis if source.layer_axis is None else source.layer_axis
    layers, origins = layers_of(entries, layer_axis, bool(source.rdm))
    for name, entry in entries.items():
        if source.rdm and len(entry.shape) == 2 and entry.layer_names and name not in layers:
            contents.names.pop(name, None)  # they name its RDMs, and not the items
    if pattern is not None:
        layers = {name: layers[name] for name in _select([*layers], contents, pattern)}
    refuse_many_layers(len(layers))
    return layers, origins


def _explained(contents: Contents, names: RowNames | None, used: Collection[str]) -> list[str]:
    how = list(dict.fromkeys(contents.how))
    if names is not None and names.ids is None:
        how.append(f"Not taken as ids: {names.source}.")
    elif names is not None and names.source != RowNames.source:
        how.append(f"Ids are {names.source}.")
    if names is not None and names.rivals:
        how.append(f"Could also name the rows: {', '.join(rival.source for rival in names.rivals)}.")
    left = [name for name in (*contents.entries, *contents.skipped) if name not in used and not is_ids(name)]
    left = [name for name in left if names is None or repr(name) not in names.source]
    return [*how, f"Left out: {listing(left)}."] if left else how


def _select(names: list[str], contents: Contents, pattern: str | Sequence[str]) -> list[str]:
    """`Features.select` on the names alone, as the shapes need not agree yet."""
    unread = [name for name, why in contents.skipped.items() if why == NOT_SELECTED]
    if not names + unread:
        return []
    chosen = matching_names(dict.fromkeys(names + unread), pattern)
    return [name for name in names if name in chosen]


def _common_rows(layers: dict[str, Stored], origins: dict[str, str], contents: Contents, path: Path) -> int:
    rows = {layer.shape[0] for layer in layers.values()}
    if len(rows) > 1:
        # Where the layers have ids of their own, a refusal can name the items that differ.
        own = [name for name in layers if origins[name] in contents.names]
        line_up(layers, {name: contents.names[origins[name]](layers[name].shape[0]) for name in own})
        example = max(layers, key=lambda name: layers[name].nbytes)
        raise AmbiguousInput(
            "Its arrays have different numbers of rows, so they are not the layers of one model. "
            f"{inventory(contents)} Pick with FILE:KEY, as in {path}:{example}.",
            {"those that match a pattern": Fix(layers=...), **AS_PIECES},
        )
    return rows.pop() if rows else 0
