"""Which names pair the rows of several inputs. Sides, controls and labels all go by this one rule."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations, product

from repscope._base import AmbiguousInput, Fix, listing
from repscope._data.rows.labels import folded
from repscope._data.rows.names import BY_POSITION, RowNames, Trust, can_match, disagree

Named = Mapping[str, RowNames]  # by the label of each input

_ENDINGS = re.compile(
    r"(\.(jpe?g|png|gif|bmp|tiff?|webp|svg|p[bgp]m|wav|flac|ogg|m4a|mp[34]|avi|mov|mkv|webm|txt|[ct]sv|vec"
    r"|jsonl?|xlsx|parquet|feather|arrow|np[yz]|pth?|safetensors|h5|hdf5|h5ad|mat|nc"
    r"|nii|gii|img|dscalar|dtseries|func|gz))+$"
)
_WHOLE_PATH = 0
_PATH_PARTS = (_WHOLE_PATH, 2, 1)  # how many of the last parts of a path are compared, in turn


def paired(named: Named) -> Named | None:
    """For each input, the names by which its rows are matched, spelt as the first's. None if some has none.

    An input's own names come first. Its rivals stand in where those miss most of the rows.
    """
    (label, first), *others = named.items()
    # Two sessions give their trials the same names, whatever each trial showed.
    for own in (names for names in first.options() if names.values == first.values or not names.of_trials):
        found = {other: nearest for other, names in others if (nearest := _nearest(names, own))}
        if len(found) == len(others) and can_match([own, *found.values()]):
            return _uncontradicted({label: own} | found)
    found = {other: spelt_like(names, first) for other, names in named.items()}
    return _uncontradicted(found) if can_match(list(found.values())) else None


def _nearest(names: RowNames, model: RowNames) -> RowNames | None:
    options = (spelt_like(option, model) for option in names.options())
    return next((each for each in options if _overlap(each, model) > 0.5 and can_match([each, model])), None)


def _overlap(a: RowNames, b: RowNames) -> float:
    """The share of the shorter list that the other has too."""
    return len(a.distinct & b.distinct) / max(1, min(len(a.distinct), len(b.distinct)))


def spelt_like(names: RowNames, model: RowNames) -> RowNames:
    """Each name as the model has it, where one name on each side differs only in case, ending or folder."""
    for parts in _PATH_PARTS:
        # Where most names match as they are, a slash is part of a name, as in km/h.
        if _overlap(names, model) >= (1 if parts == _WHOLE_PATH else 0.5):
            break
        own, theirs = _by_stem(names, parts), _by_stem(model, parts)
        spelling = {own[stem]: theirs[stem] for stem in own.keys() & theirs.keys()}
        names = replace(names, values=tuple(spelling.get(name, name) for name in names.values))
    return names


def _by_stem(names: RowNames, parts: int) -> dict[str, str]:
    """The names that no other shares its stem with."""
    paths = {name: _ENDINGS.sub("", folded(name)).replace("\\", "/").split("/") for name in names.distinct}
    stems = {name: "/".join(path[-parts:]) for name, path in paths.items()}
    counts = Counter(stems.values())
    return {stem: name for name, stem in stems.items() if counts[stem] == 1}


def _uncontradicted(named: Named) -> Named:
    """Refuse if other names of the items say that the matched rows are different ones."""
    for (first, a), (second, b) in combinations(named.items(), 2):
        for own, other in product(_witnesses(a), _witnesses(b)):
            same_kind = own.source == other.source and not own.distinct.isdisjoint(other.distinct)
            if (own is a and other is b) or not (same_kind or own.distinct == other.distinct):
                continue
            said = dict(zip(b.values, other.values, strict=True))
            if any(said.get(item, name) != name for item, name in zip(a.values, own.values, strict=True)):
                raise AmbiguousInput(
                    f"The rows pair in one way by {a.source} of {first} and {b.source} of {second}, and in "
                    f"another by {described({first: own, second: other})}. Name the right ones 'id'.",
                    {"either, in features": Fix(ids=...)},
                )
    return named


def _witnesses(names: RowNames) -> list[RowNames]:
    """These names, and the rivals that tell items apart and do not just count them."""
    if names.trust == Trust.GIVEN:
        return [names]
    rivals = [rival for rival in names.rivals if rival.source != names.source and not rival.of_trials]
    telling = [each for each in rivals if each.of_stimuli or (each.trust > Trust.NONE and not each.counts)]
    return [names, *(rival for rival in telling if rival.values and not rival.in_order)]


def refuse_disagreement(named: Named) -> None:
    """For rows that no names can match: they go by position only if no names say otherwise."""
    for (first, a), (second, b) in combinations(named.items(), 2):
        if a is b or (a.values and a.values == b.values):
            continue
        for own, other in product(a.options(), b.options()):
            are_chosen = (own.values, other.values) == (a.values, b.values)
            if disagree(own, spelt_like(other, own), are_ids=are_chosen and bool(a.ids and b.ids)):
                raise AmbiguousInput(
                    f"The rows cannot be matched by {described({first: own, second: other})}, and do not "
                    "agree by position. If those name the items, spell them alike and name them 'id'. If "
                    "not, leave them out of a table of labels.",
                    {"features whose rows are in one order": Fix(ids=BY_POSITION)},
                )


def described(named: Named) -> str:
    def sample(names: RowNames) -> str:
        repeats = ", with repeats" if len(names.distinct) < len(names.values) else ""
        return listing(names.values, 3) + repeats if names.values else "not read"

    return " and ".join(f"{names.source} of {label} ({sample(names)})" for label, names in named.items())
