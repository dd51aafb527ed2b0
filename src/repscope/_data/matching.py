"""Which row of one input belongs with which row of another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from typing import Any

import numpy as np

from repscope._base import Fix, InputError, Note, listing
from repscope._data.features import Features
from repscope._data.matrices import condensed_doubt, is_condensed, items_of, rdm_fix
from repscope._data.rows.ids import is_missing, is_pandas, positions, unboxed
from repscope._data.rows.names import INDEX, RowNames, Trust, can_match, index_names, judge


@dataclass(frozen=True)
class Labels:
    """One label per row, with the rows' ids where the source has them."""

    values: Sequence[Any]
    ids: tuple[str, ...] | None = None
    row_names: RowNames | None = field(default=None, compare=False)  # what else could name the rows


def align(sides: Mapping[str, Features]) -> tuple[list[np.ndarray], list[Note]]:
    """For each side, the rows that put the same item at the same place in all; and notes.

    Rows are matched by id, in the order of the first side, if the names of all sides' rows allow it.
    Otherwise they are matched by position, and a note lists the names that were passed over.
    """
    named = {label: side.row_names for label, side in sides.items() if side.row_names is not None}
    if len(named) == len(sides) and can_match(list(named.values())):
        _refuse_words_of_other_texts(sides)
        return _by_id(named)
    _refuse_different_orders(named, list(sides))
    (first, reference), *others = sides.items()
    for label, side in others:
        if side.n != reference.n:
            raise _row_count_error(first, label, sides)
    return [np.arange(reference.n)] * len(sides), [*_passed_over(named, list(sides)), *_condensed(sides)]


def _refuse_words_of_other_texts(sides: Mapping[str, Features]) -> None:
    """The usual advice, to match by position instead, would pair unrelated words."""
    words = [label for label, side in sides.items() if side.provenance.get("pool") == "word"]
    for first, second in product(words, sides):
        own, other = sides[first].ids, sides[second].ids
        if own and other and set(own).isdisjoint(other):
            if not set(other).isdisjoint(sides[first].groups or ()):
                raise InputError(
                    f"The rows of {first} are words, but {second} has one row for each text. Give each word "
                    "its text's value: for a Series by text, that is values.loc[list(words.groups)].tolist()."
                )
            raise InputError(
                f"The inputs have no id in common: {first} has {listing(own, 2)}; {second} has "
                f"{listing(other, 2)}. The rows of {first} are words, which match only the words of the same "
                "texts under the same ids. To compare other texts, such as translations, extract one row per "
                f"text, with {Fix(pool='mean')}."
            )


def _by_id(named: dict[str, RowNames]) -> tuple[list[np.ndarray], list[Note]]:
    places = {label: positions(names.values, label) for label, names in named.items()}
    first = next(iter(named.values()))
    common = [item for item in first.values if all(item in rows for rows in places.values())]
    if not common:
        examples = "; ".join(f"{label} has {listing(names.values, 3)}" for label, names in named.items())
        raise InputError(
            f"The inputs have no id in common: {examples}. Use the same ids, or leave them out to match "
            "rows by position."
        )
    notes = []
    unsure = [f"{names.source} of {label}" for label, names in named.items() if names.ids is None]
    if unsure and any(names.values != first.values for names in named.values()):
        found = f"Rows were matched by {' and '.join(unsure)}, taken as ids."
        notes.append(Note("names-taken-as-ids", f"{found} To match them by position, pass plain arrays."))
    dropped = [
        f"{len(rows) - len(common):,} of {label}" for label, rows in places.items() if len(rows) > len(common)
    ]
    if dropped:
        found = f"Rows were matched by id, and {len(common):,} are used."
        notes.append(Note("unmatched-rows", f"{found} Dropped, having no match: {' and '.join(dropped)}."))
    matched = [np.array([rows[item] for item in common]) for rows in places.values()]
    return matched, [*notes, *_contradicted(named, matched)]


def _contradicted(named: dict[str, RowNames], matched: list[np.ndarray]) -> list[Note]:
    """A note if names that were passed over say that the matched rows are different items."""
    if not any(names.rivals for names in named.values()):
        return []
    paired = {label: named[label].take(rows) for label, rows in zip(named, matched, strict=True)}
    for (first, a), (second, b) in combinations(paired.items(), 2):
        for own, other in product((a, *a.rivals), (b, *b.rivals)):
            same_name = own.source == other.source and not own.distinct.isdisjoint(other.distinct)
            if (same_name or own.distinct == other.distinct) and own.values != other.values:
                text = (
                    f"Rows were matched by {a.source} of {first} and {b.source} of {second}. Passed over, "
                    f"although they disagree with that: {_described({first: own, second: other})}. If those "
                    f"name the items, give them with {Fix(ids=...)}."
                )
                return [Note("names-disagree", text)]
    return []


def _refuse_different_orders(named: dict[str, RowNames], labels: list[str]) -> None:
    """Positions are wrong for at least one of two inputs whose ids say so."""
    for (first, a), (second, b) in combinations(named.items(), 2):
        if a.values != b.values and can_match([a, b]):
            others = [label for label in labels if label not in (first, second)]
            lacking = [label for label in others if label not in named or not can_match([a, b, named[label]])]
            label = (lacking or others)[0]
            found = f" Passed over: {_described({label: named[label]})}." if label in named else ""
            raise InputError(
                f"{first} and {second} have different ids or orders, and {label} has none that match, so "
                f"its rows cannot be placed.{found} Put all the inputs in one order, or "
                f"{_give_ids(lacking or others, named)}."
            )


def _give_ids(lacking: list[str], named: Mapping[str, RowNames]) -> str:
    """How these inputs can get ids."""
    by_fix: dict[str, list[str]] = {}
    for label in lacking:
        if label in named and named[label].source == INDEX:
            fix = 'name the index of {}, with rename_axis("id")'
        elif label.startswith("control"):
            fix = (
                "give ids to {}: an 'id' column or an 'ids' array in its file, or in Python a named index, "
                "a dict by id or rs.Features(values, ids=...)"
            )
        else:
            fix = f"give ids to {{}}, with {Fix(ids=...)} or in its file"
        by_fix.setdefault(fix, []).append(label)
    return "; and ".join(fix.format(" and ".join(group)) for fix, group in by_fix.items())


def _without_ids(named: Mapping[str, RowNames], labels: list[str]) -> list[str]:
    """The inputs that have no ids, or else all, since their ids do not match."""
    return [label for label in labels if label not in named or named[label].ids is None] or labels


def _passed_over(named: dict[str, RowNames], labels: list[str]) -> list[Note]:
    if all(names.in_order for names in named.values()):
        return []
    lists = {names.values for names in named.values()}
    if len(named) == len(labels) and len(lists) == 1 and () not in lists:
        return []  # the names confirm the positions
    bare = [label for label in labels if label not in named]
    reason = f"nothing names the rows of {' and '.join(bare)}" if bare else "their names cannot match them"
    fix = f"Check that the items are in the same order, or {_give_ids(_without_ids(named, labels), named)}."
    found = f"Rows were matched by position, as {reason}. Passed over: {_described(named)}."
    return [Note("rows-by-position", f"{found} {fix}")]


def _described(named: Mapping[str, RowNames]) -> str:
    def sample(names: RowNames) -> str:
        repeats = ", with repeats" if len(names.distinct) < len(names.values) else ""
        return listing(names.values, 3) + repeats if names.values else "not read"

    return " and ".join(f"{names.source} of {label} ({sample(names)})" for label, names in named.items())


def _condensed(sides: Mapping[str, Features]) -> list[Note]:
    """A column with as many rows as a matrix of features is no RDM, so all sides must be in doubt."""
    if any(layer.shape[1] > 1 for side in sides.values() for layer in side.stored.values()):
        return []
    doubts = {label: condensed_doubt(side.stored.values()) for label, side in sides.items()}
    return [doubt.of(label) for label, doubt in doubts.items() if doubt]


def _row_count_error(first: str, second: str, sides: Mapping[str, Features]) -> InputError:
    a, b = sides[first], sides[second]
    shapes = [next(iter(side.stored.values())).shape for side in (a, b)]
    message = (
        f"{first} has {a.n:,} rows (shape {shapes[0]}) and {second} has {b.n:,} (shape {shapes[1]}). "
        "Rows must be the same items in both."
    )
    pairs, items = (first, second) if a.n > b.n else (second, first)
    if is_condensed(max(a.n, b.n)) and items_of(max(a.n, b.n)) == min(a.n, b.n):
        message += f" If {pairs} is a condensed RDM of the items of {items}, {rdm_fix()}."
    elif a.row_names is not None and b.row_names is not None:
        named = {label: side.row_names for label, side in sides.items() if side.row_names is not None}
        found = _described({first: a.row_names, second: b.row_names})
        fix = _give_ids(_without_ids(named, list(sides)), named)
        message += f" They cannot be matched by {found}. To use the items in common, {fix}."
    if shapes[1][1] == a.n:
        message += f" If the items of {second} are its columns, pass its transpose{_as_code(second)}."
    elif shapes[0][1] == b.n:
        message += f" If the items of {first} are its columns, pass its transpose{_as_code(first)}."
    elif shapes[0][1] == shapes[1][1] > 1:
        message += f" If items are columns in both, pass the transposes{_as_code(first, second)}."
    return InputError(message)


def _as_code(*labels: str) -> str:
    """The transposes as they are typed, where the labels are the names of arguments."""
    if not all(label.isidentifier() for label in labels):
        return ""
    return ", " + " and ".join(f"{label}.T" for label in labels)


def label_codes(
    labels: Any,
    what: str,
    features: Features,
    rows: np.ndarray | None = None,
    ids: Sequence[str] | None = None,
) -> tuple[np.ndarray, list[Any]]:
    """A code from 0 for each row of `features` (or for its `rows`), and the label of each code.

    `labels` is a sequence, a dict from id to label, a pandas Series or `Labels`. It is matched by id
    when it and the features have ids, else by position. `ids` stands in where the features have none.
    Labels whose ids name no row, but the features' stored groups, go to every row of their group.
    """
    values, own_names = values_and_names(labels, what)
    ids = _ids_for(own_names, features.row_names, ids)
    rows = np.arange(features.n) if rows is None else rows
    if _name_the_groups(own_names, features):
        ids = features.groups
    if own_names is not None and ids is not None and own_names.values != tuple(ids):
        own_ids = own_names.values
        places = positions(own_ids, what)
        absent = [ids[row] for row in rows.tolist() if ids[row] not in places]
        if absent:
            raise InputError(
                f"{what} has no entry for {len(absent):,} of the {len(rows):,} ids: {listing(absent, 3)}. "
                f"Its own ids are {listing(own_ids, 3)}. Give every row a label."
            )
        rows = np.array([places[ids[row]] for row in rows.tolist()])
    elif isinstance(labels, Mapping) and ids is None:
        raise InputError(
            f"{what} is a dict by id, but the features have no ids that match. Give one label per row."
        )
    elif features.groups is not None and len(values) == len(set(features.groups)) < features.n:
        raise InputError(
            f"{what} has one label for each of the {len(values):,} stored groups, but no ids to say whose. "
            "Give the table of texts a column 'id' and extract again, or give one label per row."
        )
    elif len(values) != features.n:
        raise InputError(
            f"{what} has shape ({len(values)},) but the features have {features.n:,} rows (shape "
            f"{next(iter(features.stored.values())).shape}). Give one label per row."
        )
    picked = [values[row] for row in rows.tolist()]
    distinct = list(dict.fromkeys(picked))
    if any(map(is_missing, distinct)):
        row = rows[next(place for place, value in enumerate(picked) if is_missing(value))]
        raise InputError(f"{what} has no value at row {row} (counting from 0). Give every row a label.")
    code = {label: place for place, label in enumerate(distinct)}
    return np.array([code[label] for label in picked], dtype=np.int64), distinct


def _name_the_groups(labels: RowNames | None, features: Features) -> bool:
    """Whether labels are by stored group and not by row, as a table of texts is for their words."""
    if labels is None or labels.ids is None or features.groups is None or features.ids is None:
        return False
    return labels.distinct.isdisjoint(features.ids) and not labels.distinct.isdisjoint(features.groups)


def _ids_for(
    labels: RowNames | None, features: RowNames | None, stand_in: Sequence[str] | None
) -> Sequence[str] | None:
    """The ids of the features' rows by which to look their labels up, or None to go by position."""
    options = [] if features is None else [features]
    if stand_in is not None:
        other = RowNames(tuple(stand_in))
        if features is not None and can_match([features, other]):
            # The other side has the same ids, but in an order of its own.
            options = [replace(features, trust=max(features.trust, Trust.FOUND))]
        else:
            options.append(other)
    return next((names.values for names in options if labels and can_match([names, labels])), None)


def labels_match_by_id(labels: Any, what: str, features: Features, ids: Sequence[str] | None) -> bool:
    names = values_and_names(labels, what)[1]
    return _name_the_groups(names, features) or _ids_for(names, features.row_names, ids) is not None


def labels_passed_over(labels: Any, what: str, features: Features, ids: Sequence[str] | None) -> list[Note]:
    """A note if `label_codes` goes by position although the labels name their rows."""
    names = values_and_names(labels, what)[1]
    if names is None or names.in_order or labels_match_by_id(labels, what, features, ids):
        return []
    if features.row_names is not None and features.row_names.values == names.values:
        return []
    found = f"{what} was matched to the rows by position, as the features have no names that match its own."
    fix = "Check that the items are in the same order."
    return [Note("labels-by-position", f"{found} Passed over: {_described({what: names})}. {fix}")]


def values_and_names(labels: Any, what: str) -> tuple[Sequence[Any], RowNames | None]:
    """One value per row, from any container of them, and the names that it has for the rows."""
    ids: Any = None
    names = None
    if isinstance(labels, Labels):
        labels, ids, names = labels.values, labels.ids, labels.row_names
    elif isinstance(labels, Mapping):
        labels, ids = list(labels.values()), list(labels)
    elif is_pandas(labels, "Series"):
        names = index_names(labels.index)
    elif is_pandas(labels, "DataFrame"):
        names = judge(str(labels.index.name or ""), labels.index, "index", "" if labels.index.name else INDEX)
        labels = labels.to_numpy()
    shape = tuple(getattr(labels, "shape", ()))
    if len(shape) == 2 and shape[1] == 1:
        labels = labels[:, 0]
    values = unboxed(labels)
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise InputError(f"{what} is {labels!r}, but must be a sequence with one label per row.")
    if any(isinstance(value, list | dict | set | np.ndarray) for value in values):
        raise InputError(
            f"{what} has several values per row (shape {shape or 'nested'}). Give one label per row."
        )
    return values, names if ids is None else RowNames.given(ids, len(values), f"The ids of {what}")
