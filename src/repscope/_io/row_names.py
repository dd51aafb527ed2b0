"""What names the rows of a file's arrays: its ids, other vectors beside them, or another file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from repscope._base import Fix, InputError, listing
from repscope._data import Stored
from repscope._data.features import take_layer_rows
from repscope._data.rows.ids import positions
from repscope._data.rows.names import (
    OF_COLUMNS,
    RowNames,
    Trust,
    choose,
    common_names,
    is_naming,
    judge,
    may_number,
    unreadable,
)
from repscope._data.rows.pairing import spelt_like
from repscope._io.choose import is_ids
from repscope._io.contents import NOT_SELECTED, Contents, group_of, is_vector, leaf

# Where TensorBoard's projector and thingsvision put the names, and the formats of their features.
_SIDE_FILES = {"metadata.tsv": (".tsv",), "file_names.txt": (".npy", ".pt", ".hdf5", ".mat", ".txt")}


def find_names(contents: Contents, chosen: Sequence[str], n: int) -> dict[str, RowNames | None]:
    """For each chosen array, the names of its n rows.

    An array named `id` or `ids` in its own group, or else in one above it, comes before all others.
    """
    if contents.row_names is not None and contents.row_names.trust == Trust.GIVEN:
        return dict.fromkeys(chosen, contents.row_names)
    used = set(chosen)
    vectors = [name for name, entry in contents.entries.items() if is_vector(entry) and name not in used]
    ids = {group_of(name): name for name in vectors if is_ids(name)}

    @cache
    def given(group: str) -> RowNames | None:
        if n == 1 and (single := single_id(contents, group)):
            return single
        if group in ids:
            rows = contents.entries[ids[group]].shape[0]
            if rows == n:
                values = contents.entries[ids[group]].read().ravel()
                return replace(RowNames.given(values, n), source=f"the array {ids[group]!r}")
            if all(name.startswith(group) for name in chosen):
                raise InputError(
                    f"{ids[group]!r} has {rows:,} ids, but {chosen[0]!r} has {n:,} rows. "
                    "Save one id per row, or rename that array."
                )
        return given(group_of(group[:-1])) if group else None

    @cache
    def others() -> list[RowNames | None]:
        # Ignoring these would match rows by position although the file says which row is which.
        for name, what in contents.skipped.items():
            if is_ids(name):
                raise InputError(f"Its ids cannot be read: {name!r} is {what}.")
        return [contents.row_names, *(find(n) for find in contents.side_names)]

    nearby = cache(lambda: _nearby(contents, vectors, used, n))
    found = {}
    for name in chosen:
        names = contents.names[name](n) if name in contents.names else None
        if names is None or names.trust != Trust.GIVEN:
            names = given(group_of(name)) or names
        if names is None or names.trust != Trust.GIVEN:
            near = [] if contents.labelled else [nearby().get(group_of(name)), nearby().get(None)]
            names = choose([names, *others(), *near])
        found[name] = names
    return found


def single_id(contents: Contents, group: str) -> RowNames | None:
    """The one id that a group holds beside the arrays of one item."""
    for name in (group + spelling for spelling in ("id", "ID", "Id", "ids")):
        if name in contents.entries and contents.entries[name].shape in ((), (1,), (1, 1)):
            value = np.ravel(contents.entries[name].read())
            return replace(RowNames.given(value, 1), source="the ids inside the items")
    return None


def _nearby(
    contents: Contents, vectors: list[str], chosen: set[str], n: int
) -> dict[str | None, RowNames | None]:
    """The best other vector in each group that holds a chosen array, and under None that of the rest."""
    rivals = [name for name, entry in contents.entries.items() if entry.shape and not is_vector(entry)]
    rivals += [name for name, why in contents.skipped.items() if why == NOT_SELECTED]
    # "train_names" says nothing about "test_features".
    foreign = {word for name in rivals for word in _words(name) if not is_naming(word)}
    foreign -= {word for name in chosen for word in _words(name)}
    groups = {group_of(name) for name in chosen} - {""}
    found: dict[str | None, list[RowNames | None]] = defaultdict(list)
    for name in (*vectors, *contents.skipped):
        own, entry = leaf(name), contents.entries.get(name)
        if OF_COLUMNS.search(own) or foreign & _words(name):
            continue
        names = None
        if entry is None and is_naming(own) and name in contents.unreadable:
            names = unreadable(repr(name))
        elif entry is not None and entry.shape[0] == n and (entry.dtype == "text" or may_number(own)):
            names = judge(own, entry.read().ravel(), "nearby", repr(name))
        found[group_of(name) if group_of(name) in groups else None].append(names)
    return {group: choose(candidates) for group, candidates in found.items()}


def _words(name: str) -> set[str]:
    return set(re.split(r"[\W_]+", name.lower())) - {""}


def beside(path: Path) -> RowNames | None:
    """A file of names that its tool saves next to this one. It is not read, since it may be another's."""
    for name, suffixes in _SIDE_FILES.items():
        if path.name != name and path.suffix.lower() in suffixes and path.with_name(name).is_file():
            return unreadable(f"the neighbouring file {name}")
    return None


def place_items(layers: dict[str, Stored], own: RowNames | None, given: RowNames) -> None:
    """Put items that have names of their own in the order of the given ids, if those are the same names."""
    if own is None or len(own.distinct) != len(given.values) or own.values == given.values:
        return
    names, ids = spelt_like(own, given).values, given.values  # images/cat.jpg names the item in cat.npy
    places = {name: place for place, name in enumerate(names)}
    moved = [place for place, item in enumerate(ids) if places.get(item, place) != place]
    if not moved or len(places) < len(names):
        return
    same = places.keys() == set(ids)
    if same and not own.counts:
        rows = np.array([places[item] for item in ids])
        layers.update({name: take_layer_rows(layer, rows) for name, layer in layers.items()})
    elif same or not own.counts:  # items 0 to n-1 may just be numbered in the order of other ids
        raise InputError(
            f"By its place among {given.source}, {given.values[moved[0]]!r} is the item "
            f"{own.values[moved[0]]!r}, but another item has that name. Leave the ids out to keep the items' "
            "own names. To rename them in their natural order, use rs.Features(features, ids=...) afterwards."
        )


def line_up(layers: dict[str, Stored], found: dict[str, RowNames | None]) -> RowNames | None:
    """Put the rows of all layers in the order of the best names, in place, and return those names."""
    chosen, clashes = common_names(found)
    if chosen is None:
        return None
    for owner, layer, names in clashes:
        places = positions(names.values, repr(layer))
        if names.distinct != chosen.distinct:
            raise InputError(
                f"{layer!r} and {owner!r} have different ids, such as "
                f"{listing(sorted(names.distinct ^ chosen.distinct), 3)}. All layers of a model need the "
                f"same items. If these are batches of rows, stack them with {Fix(stack='batches')}."
            )
        layers[layer] = take_layer_rows(layers[layer], np.array([places[item] for item in chosen.values]))
    return chosen
