"""Arrays that are pieces of one layer, and not layers: batches of its rows, or its items one by one."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, listing
from repscope._data.arrays import Axes, dtype_when_read
from repscope._data.rows.names import RowNames, Trust, is_naming, judge, unreadable
from repscope._io.choose import one_name_each
from repscope._io.companions import AS_VECTORS, DESCRIBING
from repscope._io.contents import Contents, Entry, Pattern, Whole, group_of, holds_numbers, is_vector, natural
from repscope._io.levels import ITEM_FILE, LAYER_WORD, PLAIN_FILE, Pieces, by_level, is_grid
from repscope._io.piece_axes import as_batch, as_item, item_shape
from repscope._io.row_names import single_id

MODES = ("batches", "items")
AS_PIECES = {"batches of rows": Fix(stack="batches"), "one item each": Fix(stack="items")}

_RANGE = re.compile(r"(?<![\d.])(\d{1,18})(?:[-_]|_?to_?)(\d{1,18})(?=/|$)")
_ONE_OF = re.compile(r"(?<!\d)(\d{1,18})[-_]of[-_](\d{1,18})")
_BATCH = re.compile(
    r"(?i)(?<![a-z])(?:(?:mini)?batch|shard|chunk|part|partition|piece)[-_ =.]?(\d{1,18})"
    r"(?:-[0-9a-f-]{20,}[^/]*)?"  # Spark adds the name of its job
)
_COUNTED = r"(?:rank|gpu|worker|job|shard|chunk|batch)[-_ =.]?\d+"
_NESTED_BATCH = re.compile(rf"(?i)(?<![a-z]){_COUNTED}(?:[-_ ./]{_COUNTED})+")
_BY_COLUMN = re.compile(r"(?i)^(?![^/]*layer)[^/]*=[^/]*,[^/]*")  # the folder split=train, and its file
PARTITION = re.compile(rf"{_BY_COLUMN.pattern}|part[-.]\d")
_SPLIT = re.compile(
    r"(?i)(?<![a-z])(?:(?:rank|gpu|worker|proc|job|split|fold|slice|segment)[-_ =.]?\d+"
    r"|(?:train|val|valid|validation|dev|test)(?![a-z]))"
)
_NUMBER = re.compile(r"\d+(?=\D*$)")
_NUMBERED_LAYER = re.compile(
    r"(?i)^consolidated_.*|(?<![a-z])(layer|block|hidden(_?state)?|conv|fc|stage|resblock)s?[-_.]?\d+"
)


class Request(NamedTuple):
    """What the user said of the pieces."""

    stack: str | None
    axes: Axes
    is_picked: bool  # whether a key or a pattern chose them, so that none is missing by accident
    layers: Pattern  # names layers that stacking makes


def stack_pieces(contents: Contents, names: list[str], request: Request) -> Contents | None:
    """These arrays stacked into layers, if that is asked for or beyond doubt; or else None.

    Arrays that only look like pieces are refused.
    """
    stack, axes = request.stack, request.axes
    if stack is None and len(names) < 2:
        return None
    stored = {name: contents.entries[name] for name in natural(names) if contents.entries[name].shape}
    if stack == "items":
        entries = {name: as_item(entry, axes) for name, entry in stored.items()}
    else:
        entries = {name: as_batch(stored[name], axes) for name in one_name_each(contents, list(stored))}
    if stack is not None:
        pieces = _asked_for(entries, stack, contents.places, request.layers)
        if stack == "batches" and not request.is_picked:
            _refuse_incomplete(pieces)
        return _joined(contents, names, entries, pieces, items=stack == "items")
    arrays = {name: entry for name, entry in entries.items() if holds_numbers(entry)}
    matrices = {name: entry for name, entry in arrays.items() if not is_vector(entry)}
    if len(arrays) < 2 or any(entry.kind != "features" for entry in arrays.values()):
        return None
    for token, is_complete in ((_RANGE, partial(_ranges_fit, entries=arrays)), (_ONE_OF, _all_present)):
        pieces = _by_token(arrays, token)
        if _fit(pieces, arrays) and all(is_complete(group) for group in pieces.values()):
            return _joined(contents, names, entries, _by_token(entries, token), items=False)
    if len(matrices) > 1 and all(entry.shape[0] == 1 for entry in matrices.values()):
        items = {name: as_item(entry, axes) for name, entry in matrices.items()}
        pieces = _asked_for(items, "items", contents.places, request.layers)
        if _fit(pieces, items) and not _are_layers(next(iter(pieces.values()))):
            return _joined(contents, names, items, pieces, items=True)
    if (suspects := _like_pieces(contents, matrices or arrays)) and not _have_the_same_ids(
        contents, matrices
    ):
        readings = {**(AS_PIECES if matrices else AS_VECTORS), "layers": Fix(layers="*")}
        raise AmbiguousInput(f"{listing(suspects, 3)} are named like pieces of one layer.", readings)
    return None


def _have_the_same_ids(contents: Contents, arrays: dict[str, Entry]) -> bool:
    """Then each holds all the items, whatever its name."""
    found = (
        contents.names[name](arrays[name].shape[0]) if name in contents.names else None for name in arrays
    )
    first = next(found, None)
    return bool(first and first.ids and all(each and each.distinct == first.distinct for each in found))


def _like_pieces(contents: Contents, arrays: dict[str, Entry]) -> list[str]:
    for token in (_ONE_OF, _BATCH, _SPLIT):
        if _fit(pieces := _by_token(arrays, token), arrays):
            return list(next(iter(pieces.values())).values())
    files = list(dict.fromkeys(name.partition("/")[0] for name in arrays))
    if len(files) < 2 or _are_layers(files):
        return []
    if len(files) > 3 and all(map(ITEM_FILE.fullmatch, files)):
        return files
    plain = contents.is_folder and all(map(PLAIN_FILE.fullmatch, files))
    return files if plain and _fit(_asked_for(arrays, "batches", contents.places, None), arrays) else []


def _number(piece: str) -> int:
    return int(re.findall(r"\d{1,18}", piece)[0])


def _are_layers(names: Iterable[str]) -> bool:
    return all(map(_NUMBERED_LAYER.search, names))


def _by_token(entries: dict[str, Entry], token: re.Pattern[str]) -> Pieces:
    """The arrays whose names hold the token, by what remains of their names."""
    pieces: Pieces = defaultdict(dict)
    for name in entries:
        if found := token.search(name):
            parts = (name[: found.start()].rstrip("-_. ") + name[found.end() :]).split("/")
            layer = "/".join(filter(None, (part.strip("-_. ") for part in parts)))
            pieces[layer or "layer0"][found[0]] = name
    return dict(pieces)


def _fit(pieces: Pieces, entries: dict[str, Entry]) -> bool:
    """Whether every layer has the same two or more pieces, and these agree in all but their rows."""
    return is_grid(pieces) and all(
        len(group) > 1 and len({entries[name].shape[1:] for name in group.values()}) == 1
        for group in _without_tokens(pieces, entries).values()
    )


def _without_tokens(pieces: Pieces, entries: dict[str, Entry]) -> Pieces:
    """A layer has one width. Integers whose width differs from piece to piece describe tokens."""

    def is_layer(parts: list[Entry]) -> bool:
        return len({part.shape[1:] for part in parts}) == 1 or any("float" in part.dtype for part in parts)

    kept = {layer: group for layer, group in pieces.items() if is_layer([entries[n] for n in group.values()])}
    return kept or pieces


def _ranges_fit(group: dict[str, str], entries: dict[str, Entry]) -> bool:
    """Whether each name gives the rows that its array has. The last may overstate them."""
    spans = [tuple(map(int, _RANGE.findall(piece)[0])) for piece in group]
    rows = [entries[name].shape[0] for name in group.values()]
    for inclusive in (0, 1):
        sizes = [end + inclusive - start for start, end in spans]
        if sizes[:-1] == rows[:-1] and rows[-1] <= sizes[-1]:
            for before, after in pairwise(spans):
                if before[1] + inclusive != after[0]:
                    raise InputError(
                        f"It holds batches of rows, but one ends at {before[1]:,} and the next starts at "
                        f"{after[0]:,}. Save them again, or use {Fix(stack='batches', layers='*')}."
                    )
            return True
    return False


def _all_present(group: Collection[str]) -> bool:
    return {int(_ONE_OF.findall(piece)[0][1]) for piece in group} == {len(group)}


def _asked_for(entries: dict[str, Entry], stack: str, places: set[str], layers: Pattern) -> Pieces:
    """Which part of each name tells the layer, and which the piece."""
    if not entries:
        raise InputError(f"It holds no arrays to stack. Leave out {Fix(stack=...)}.")
    usual = Counter(entry.shape for entry in entries.values()).most_common(1)[0][0]
    entries = {
        name: entry
        for name, entry in entries.items()
        if not _describes_all(name, entry) or (holds_numbers(entry) and entry.shape == usual)
    }
    nested = all("/" in name for name in entries)
    if stack == "batches":
        for token in (
            _BY_COLUMN,
            _NESTED_BATCH,
            _ONE_OF,
            _BATCH,
            _SPLIT,
            *([] if nested else [_NUMBER]),
            _RANGE,
        ):
            pieces = _by_token(entries, token)
            if is_grid(pieces) and sum(map(len, pieces.values())) == len(entries) > len(pieces):
                return pieces
    if nested:
        if found := by_level(entries, places, stack, layers):
            return found
    elif all(map(LAYER_WORD.search, entries)) and not all(map(LAYER_WORD.fullmatch, entries)):
        pieces = defaultdict(dict)
        for name in entries:
            layer = next(_NUMBERED_LAYER.finditer(name), None) or next(LAYER_WORD.finditer(name))
            pieces[layer[0]][name.replace(layer[0], "", 1).strip("-_. ")] = name
        if is_grid(pieces):
            return dict(pieces)
    holders = Counter(name.partition("/")[2] for name in entries if "/" in name)
    if len(shared := [name for name, count in holders.items() if count > 1]) > 1:
        raise InputError(
            f"Some of its pieces hold {listing(shared, 3)}, but not all hold the same, so they cannot be "
            "stacked. Save them again, or pick one layer of each, as in FILE:*/" + shared[0]
        )
    return {"layer0": {name: name for name in entries}}


def _refuse_incomplete(pieces: Pieces) -> None:
    """Refuse batches with a gap in their numbers, and layers that are still named as pieces."""
    batches, found = list(next(iter(pieces.values()))), None
    if all(_BATCH.fullmatch(piece) or _ONE_OF.fullmatch(piece) or piece.isdecimal() for piece in batches):
        steps = [after - before for before, after in pairwise(map(_number, batches))]
        if len(set(steps)) > 1:
            place = steps.index(max(steps))
            found = (
                f"A batch is missing between {batches[place]!r} and {batches[place + 1]!r}. Save it again."
            )
        elif _ONE_OF.fullmatch(batches[0]) and not _all_present(batches):
            found = (
                f"Only {len(batches):,} batches are there, but one is named {batches[0]!r}. Save the rest."
            )
    for token in (_ONE_OF, _BATCH, _SPLIT):
        if len({mark[0] for name in pieces if (mark := token.search(name))}) > 1:
            found = (
                f"Its batches make the layers {listing(list(pieces), 3)}, which are named like pieces too. "
                "If they are, number all the batches in one run, as batch0, batch1 and so on."
            )
    if found:
        raise AmbiguousInput(found, {"them as they are": Fix(stack="batches", layers="*")})


def _describes_all(name: str, entry: Entry) -> bool:
    """Whether this is a vector about all the rows, such as their ids, beside the pieces."""
    named = DESCRIBING.fullmatch(name) or is_naming(name) or not holds_numbers(entry)
    return bool(named) and is_vector(entry) and not re.search(r"/|\d$", name)


def _joined(
    contents: Contents, selected: list[str], entries: dict[str, Entry], pieces: Pieces, items: bool
) -> Contents:
    """`entries` are the arrays of the pieces, with their rows first."""
    (first, order), *_ = pieces.items()
    used = {name for group in pieces.values() for name in group.values()}
    wanted = {name for name in selected if name not in used and contents.aliases.get(name) not in used}
    rest = {
        name: entry
        for name, entry in contents.entries.items()
        if name in wanted or (name not in used and _describes_all(name, entry))
    }
    joined = replace(contents, entries=rest, names={}, groups={}, aliases={}, layers=None, layer_axis=None)
    joined.are_items = items
    for layer, group in (pieces if items else _without_tokens(pieces, entries)).items():
        if missing := sorted(group.keys() ^ order.keys()):
            raise InputError(
                f"The layers {first!r} and {layer!r} do not have the same pieces: only one has "
                f"{listing(missing, 3)}. Save them again."
            )
        members = {group[piece]: entries[group[piece]] for piece in order}
        joined.add(layer, _concatenated(contents, members, items))
        joined.names[layer] = partial(_joined_names, contents, members, list(order) if items else None)
    what = "items" if items else "batches of rows"
    joined.how.append(f"Stacked as {what}, in this order: {listing(list(order), 4)}.")
    return joined


def _concatenated(contents: Contents, members: dict[str, Entry], items: bool) -> Entry:
    entries, first = list(members.values()), next(iter(members))
    shapes = [item_shape(entry.shape) if items else entry.shape for entry in entries]
    headers = {name: entry.header for name, entry in members.items() if entry.header}
    for name, entry, shape in zip(members, entries, shapes, strict=True):
        if entry.kind != "features":
            raise InputError(
                f"{name!r} is a matrix of pairs, and has no rows to stack. Leave out {Fix(stack=...)}."
            )
        if shape[1:] != shapes[0][1:]:
            raise InputError(
                f"{first!r} has shape {contents.entries[first].shape} and {name!r} has shape "
                f"{contents.entries[name].shape}, so they cannot be stacked. Pick the pieces with FILE:KEY. "
                f"Items that differ only in their number of tokens or pixels need {Fix(pool='mean')}, "
                "and padded batches need their masks too."
            )
        if entry.layer_axis and entry.layer_names != entries[0].layer_names:
            raise InputError(f"{first!r} and {name!r} name their layers differently. Save them alike.")
        if name in headers and headers[name] != next(iter(headers.values())):
            raise InputError(
                f"{next(iter(headers))!r} and {name!r} have different columns, or have them in another "
                "order, so they cannot be stacked. Save them alike."
            )
    types = {entry.dtype for entry in entries}
    if len(types) > 1 and not all(map(holds_numbers, entries)):
        raise InputError(
            f"{listing(list(members), 3)} mix numbers with other values, so they cannot be stacked."
        )
    if len(types) > 1:
        types = {np.result_type(*map(dtype_when_read, types)).name}
    shape = (sum(shape[0] for shape in shapes), *shapes[0][1:])
    fetch = Whole(partial(_read_all, entries, shapes))
    return replace(entries[0], shape=shape, dtype=types.pop(), fetch=fetch, copied=True)


def _read_all(entries: list[Entry], shapes: list[tuple[int, ...]]) -> np.ndarray:
    """One piece at a time: each may hold a file open, and together they would double the memory."""
    whole, start = None, 0
    for entry, shape in zip(entries, shapes, strict=True):
        piece = entry.read().reshape(shape)
        if whole is None:
            whole = np.empty((sum(shape[0] for shape in shapes), *shape[1:]), piece.dtype)
        whole = whole.astype(np.result_type(whole, piece), copy=False)
        whole[start : start + len(piece)] = piece
        start += len(piece)
    assert whole is not None
    return whole


def _joined_names(
    contents: Contents, members: dict[str, Entry], items: list[str] | None, n: int
) -> RowNames | None:
    """The names of the pieces' own rows, one after another; for items without any, the pieces' names."""
    parts = []
    for name, entry in members.items():
        if find := contents.names.get(name):
            parts.append(find(1 if items else entry.shape[0]))
        elif items and "/" in name:
            parts.append(single_id(contents, group_of(name)))
    found = [names for names in parts if names is not None]
    values = tuple(value for names in found for value in names.values)
    if items and not (len(values) == n and all(names.trust == Trust.GIVEN for names in found)):
        usable = len(items) == n and not _are_layers(items)
        return judge("name", items, "descriptor", "the names of the items") if usable else None
    if all(names.in_order and names.ids is None for names in found) and len(values) != n:
        return None
    if len(values) != n:
        return unreadable(f"{found[0].source} of some batches")
    names = RowNames(values, found[0].source, min(names.trust for names in found))
    counter = names.trust == Trust.POSSIBLE and names.counts
    repeats = names.trust != Trust.GIVEN and len(names.distinct) < n
    return replace(names, trust=Trust.NONE) if counter or repeats else names
