"""In names of two levels, such as conv/cat or cat/conv, which level tells the layer and which the piece."""

import re
from collections import defaultdict
from collections.abc import Collection
from enum import IntEnum

from repscope._base import AmbiguousInput, Fix, listing
from repscope._io.contents import Entry, Pattern, matches

# Pieces by layer: for each layer, the name of the array that holds each piece.
Pieces = dict[str, dict[str, str]]

# Numbered files with such a name say nothing of what differs between them.
PLAIN_FILE = re.compile(
    r"(?i)((.*[-_])?(feat(ure)?|emb(ed(ding)?)?|act(ivation)?|vec(tor)?|rep(resentation)?|out(put)?|data|x"
    r"|sample|trial|clip)s?[-_ ]?)?(?P<piece>\d+([-_]\d+)?)(/.*)?"
)
ITEM_FILE = re.compile(
    r"(?i)((.*[-_])?(image|img|stim|stimulus|item|sentence|utterance|frame|video)[-_ ]?\d+"
    r"|.*\.(jpe?g|png|bmp|tiff?|webp|wav|flac|mp3|mp4|avi))"
)
LAYER_WORD = re.compile(
    r"(?i)^consolidated_.*|(?<![a-z])(layer|block|hidden(_?state)?|conv|fc|stage|resblock|(avg|max)?pool"
    r"|logit|relu|mlp|attn|encoder|decoder)s?([-_.]?\d+|(?![a-z]))"
)


class _Look(IntEnum):
    """What the names at one level look like. The higher of two levels is more likely to tell the layer."""

    ITEMS = 0
    NUMBERS = 1
    WORDS = 2
    LAYERS = 3


def is_grid(pieces: Pieces) -> bool:
    return len({frozenset(group) for group in pieces.values()}) == 1


def by_level(entries: dict[str, Entry], places: set[str], stack: str, layers: Pattern) -> Pieces | None:
    """The pieces, or None if no level gives all layers the same ones.

    `places` are the names that only stand for a place in a list, and `layers` names the layers wanted.
    """
    items = stack == "items"
    shared = _shared_levels(list(entries))
    outside: Pieces = defaultdict(dict)  # if the first level tells the piece
    inside: Pieces = defaultdict(dict)  # if the last does
    for name in entries:
        first, _, rest = name.removeprefix(shared).partition("/")
        before, _, last = name.removeprefix(shared).rpartition("/")
        outside[rest][first] = inside[before][last] = name
    named = [dict(each) for each in (outside, inside) if any(matches(name, layers or ()) for name in each)]
    if len(named) == 1 and is_grid(named[0]):
        return named[0]
    outer_names = {first for group in outside.values() for first in group}
    inner_names = {last for group in inside.values() for last in group}
    outer = _look(outer_names, listed=all(shared + name in places for name in outer_names))
    inner = _look(inner_names, listed=places.issuperset(entries))
    if outer != inner and len(outside) > 1 and len(inside) > 1:
        by_name = dict(inside if outer > inner else outside)
        # Folders that hold different items are classes, unless they are named as layers.
        if _Look.LAYERS in (outer, inner) or (_Look.ITEMS in (outer, inner) and is_grid(by_name)):
            return by_name
    grids = [dict(pieces) for pieces in (outside, inside) if is_grid(pieces)]
    grids = [pieces for pieces in grids if len(next(iter(pieces.values()))) > 1] or grids
    fitting = [pieces for pieces in grids if _shapes_agree(pieces, entries, items)] or grids
    if len(fitting) < 2:
        return fitting[0] if fitting else None
    is_usual = len(outer_names) >= len(inner_names) if items else outer < inner
    if is_usual:  # many items, or numbered batches, that each hold their layers
        return fitting[0]
    readings = {
        f"the layers {listing(list(each), 3)}": Fix(
            stack=stack, layers=",".join(each) if len(each) < 9 else ...
        )
        for each in fitting
    }
    raise AmbiguousInput("Its names have two levels, and either could be that of the layers.", readings)


def _shared_levels(names: list[str]) -> str:
    """The groups that hold all the arrays, as far as two levels remain below them."""
    shared = ""
    for level in names[0].split("/"):
        longer = f"{shared}{level}/"
        if not all(name.startswith(longer) and "/" in name.removeprefix(longer) for name in names):
            break
        shared = longer
    return shared


def _look(names: Collection[str], listed: bool) -> _Look:
    if listed or all(map(PLAIN_FILE.fullmatch, names)):
        return _Look.NUMBERS
    if all(map(ITEM_FILE.fullmatch, names)):
        return _Look.ITEMS
    layers = [name for name in names if LAYER_WORD.search(name)]
    return _Look.LAYERS if 2 * len(layers) >= len(names) else _Look.WORDS


def _shapes_agree(pieces: Pieces, entries: dict[str, Entry], items: bool) -> bool:
    """Whether each layer has one width in all its pieces, and each batch one length in all layers."""
    shapes = [{piece: entries[name].shape for piece, name in group.items()} for group in pieces.values()]
    if items:
        return all(len(set(layer.values())) == 1 for layer in shapes)
    one_width = all(len({shape[1:] for shape in layer.values()}) == 1 for layer in shapes)
    return one_width and all(layer[piece][0] == shapes[0][piece][0] for layer in shapes for piece in layer)
