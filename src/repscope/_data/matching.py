"""Which row of one input belongs with which row of another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from typing import Any

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, Note, listing
from repscope._data.features import Features
from repscope._data.foreign.labelled import unlabel
from repscope._data.foreign.tables import split_labels
from repscope._data.matrices import condensed_doubt, is_condensed, items_of, rdm_fix
from repscope._data.rows.ids import id_text, is_missing, is_pandas, positions, unboxed
from repscope._data.rows.labels import as_categories, one_spelling, refuse_alike
from repscope._data.rows.names import BY_POSITION, INDEX, RowNames, Trust
from repscope._data.rows.pairing import Named, described, paired, refuse_disagreement

Ids = Sequence[str] | None

_FEATURES = "the features"


@dataclass(frozen=True)
class Labels:
    """One label per row, with the rows' ids where the source has them."""

    values: Sequence[Any]
    ids: tuple[str, ...] | None = None
    row_names: RowNames | None = field(default=None, compare=False)  # all that could name the rows


def align(sides: Mapping[str, Features]) -> tuple[list[np.ndarray], list[Note]]:
    """For each side, the rows that put the same item at the same place in all; and notes.

    Rows are matched by id, in the order of the first side, if the names of all sides' rows allow it.
    Otherwise they are matched by position, unless some names say that this is wrong.
    """
    named = {label: names for label, side in sides.items() if (names := _names_of(side))}
    if len(named) == len(sides) and (matching := paired(named)):
        _refuse_words_of_other_texts(sides)
        return _by_id(matching)
    _refuse_different_orders(named, list(sides))
    (first, reference), *others = sides.items()
    for label, side in others:
        if side.n != reference.n:
            raise _row_count_error(first, label, sides, named)
    refuse_disagreement(named)
    _refuse_condensed(sides)
    return [np.arange(reference.n)] * len(sides), _passed_over(named, list(sides))


def _names_of(features: Features) -> RowNames | None:
    names = features.row_names
    return None if names is None or names.source == BY_POSITION else names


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


def _by_id(named: Named) -> tuple[list[np.ndarray], list[Note]]:
    places = {label: positions(names.values, label) for label, names in named.items()}
    first = next(iter(named.values()))
    common = [item for item in first.values if all(item in rows for rows in places.values())]
    if not common:
        examples = "; ".join(f"{label} has {listing(names.values, 3)}" for label, names in named.items())
        raise InputError(
            f"The inputs have no id in common: {examples}. Use the same ids, or match rows by position "
            f"with {Fix(ids=BY_POSITION)}."
        )
    notes = []
    unsure = [f"{names.source} of {label}" for label, names in named.items() if names.ids is None]
    if unsure and any(names.values != first.values for names in named.values()):
        text = f"Rows were matched by {' and '.join(unsure)}, taken as ids."
        notes.append(Note("names-taken-as-ids", text))
    dropped = [
        f"{len(rows) - len(common):,} of {label}" for label, rows in places.items() if len(rows) > len(common)
    ]
    if dropped:
        found = f"Rows were matched by id, and {len(common):,} are used."
        notes.append(Note("unmatched-rows", f"{found} Dropped, having no match: {' and '.join(dropped)}."))
    return [np.array([rows[item] for item in common]) for rows in places.values()], notes


def _refuse_different_orders(named: Named, labels: list[str]) -> None:
    """Positions are wrong for at least one of two inputs whose ids say so."""
    for (first, a), (second, b) in combinations(named.items(), 2):
        pair = None if a.values and a.values == b.values else paired({first: a, second: b})
        if pair and pair[first].values != pair[second].values:
            others = [label for label in labels if label not in pair]
            lacking = [
                each for each in others if each not in named or not paired({**pair, each: named[each]})
            ]
            raise InputError(
                f"{first} and {second} have different ids or orders, and {(lacking or others)[0]} has none "
                "that match, so its rows cannot be placed. Put all the inputs in one order, or "
                f"{_give_ids(lacking or others, named)}."
            )


def _give_ids(lacking: list[str], named: Named) -> str:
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


def _without_ids(named: Named, labels: list[str]) -> list[str]:
    """The inputs that have no ids, or else all, since their ids do not match."""
    return [label for label in labels if label not in named or named[label].ids is None] or labels


def _passed_over(named: Named, labels: list[str]) -> list[Note]:
    unused = {label: names for label, names in named.items() if _says_more_than_positions(names)}
    lists = {names.values for names in named.values()}
    if not unused or (len(named) == len(labels) and len(lists) == 1 and () not in lists):
        return []
    found = f"Rows were matched by position, as nothing else has the names in {described(unused)}."
    return [
        Note("rows-by-position", f"{found} To use names, {_give_ids(_without_ids(named, labels), named)}.")
    ]


def _says_more_than_positions(names: RowNames) -> bool:
    """A table that has only rivals has no column that is meant as names."""
    return not names.in_order and bool(names.values or not names.rivals)


def _refuse_condensed(sides: Mapping[str, Features]) -> None:
    """A column with as many rows as a matrix of features is no RDM, so all sides must be in doubt."""
    if any(side.ids or side.provenance.get("rdm") is False for side in sides.values()):
        return
    if doubt := condensed_doubt([layer for side in sides.values() for layer in side.stored.values()]):
        raise AmbiguousInput(
            f"{' and '.join(sides)}: {doubt} In Python, rs.Features and rs.load take these options.",
            {"condensed RDMs": Fix(rdm=True), "items of one value each": Fix(rdm=False)},
        )


def _row_count_error(first: str, second: str, sides: Mapping[str, Features], named: Named) -> InputError:
    a, b = sides[first], sides[second]
    shapes = [next(iter(side.stored.values())).shape for side in (a, b)]
    message = (
        f"{first} has {a.n:,} rows (shape {shapes[0]}) and {second} has {b.n:,} (shape {shapes[1]}). "
        "Rows must be the same items in both."
    )
    pairs, items = (first, second) if a.n > b.n else (second, first)
    if is_condensed(max(a.n, b.n)) and items_of(max(a.n, b.n)) == min(a.n, b.n):
        message += f" If {pairs} is a condensed RDM of the items of {items}, {rdm_fix()}."
    elif first in named and second in named and named[first].values and named[second].values:
        found = described({first: named[first], second: named[second]})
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
    ids: Ids = None,
) -> tuple[np.ndarray, list[Any]]:
    """A code from 0 for each row of `features` (or for its `rows`), and the label of each code.

    `labels` is a sequence, a dict from id to label, a pandas Series or `Labels`. It is matched by id
    when it and the features have ids, else by position. `ids` stands in where the features have none.
    Labels whose ids name no row, but the features' stored groups, go to every row of their group.
    """
    values, names = values_and_names(labels, what)
    rows = np.arange(features.n) if rows is None else rows
    pair = _pair_with(names, what, features, ids)
    if pair and pair[_FEATURES].values != pair[what].values:
        rows = rows_named([pair[_FEATURES].values[row] for row in rows.tolist()], pair[what], what)
    elif isinstance(labels, Mapping) and not pair:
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
            f"{next(iter(features.stored.values())).shape}). Give one label per row, or name the column of "
            "ids 'id'."
        )
    elif names and not pair:
        for own in _names_to_match(features, ids):
            refuse_disagreement({_FEATURES: own, what: names})
        _refuse_trials_out_of_order(names, what)
    picked = [values[row] for row in rows.tolist()]
    distinct = list(dict.fromkeys(picked))
    if any(map(is_missing, distinct)):
        row = rows[next(place for place, value in enumerate(picked) if is_missing(value))]
        raise InputError(f"{what} has no value at row {row} (counting from 0). Give every row a label.")
    refuse_alike(distinct, what)
    first: dict[str, tuple[int, Any]] = {}  # as in ids, 7 and "7" are one
    code = {label: first.setdefault(id_text(label), (len(first), label))[0] for label in distinct}
    return np.array([code[label] for label in picked], np.int64), [label for _, label in first.values()]


def _refuse_trials_out_of_order(names: RowNames, what: str) -> None:
    """A recording is in the order of its trials, so a table that is not cannot go by position."""
    for each in names.options():
        is_numbered = each.of_trials and all(map(str.isdecimal, each.values))
        numbers = list(map(int, each.values)) if is_numbered else []
        if len(set(numbers)) == len(numbers) and numbers != sorted(numbers):
            raise InputError(
                f"{what} is not in the order of {described({what: each})}, and the features have no such "
                "ids. Sort it by that column, or give both the same ids, named 'id'."
            )


def rows_named(wanted: Sequence[str], names: RowNames, what: str) -> np.ndarray:
    """The row of a table of labels for each of these ids."""
    places = positions(names.values, what)
    if absent := [item for item in wanted if item not in places]:
        raise InputError(
            f"{what} has no entry for {len(absent):,} of the {len(wanted):,} ids: {listing(absent, 3)}. "
            f"Its own ids are {listing(names.values, 3)}. Give every row a label."
        )
    return np.array([places[item] for item in wanted])


def _pair_with(names: RowNames | None, what: str, features: Features, ids: Ids) -> Named | None:
    """The names of the features' rows by which to look their labels up, and those of the labels."""
    if names is None:
        return None
    options = _names_to_match(features, ids)
    # A table of texts labels their words by group.
    groups = (
        features.groups if names.ids and features.ids and names.distinct.isdisjoint(features.ids) else None
    )
    if groups and not names.distinct.isdisjoint(groups):
        options = [RowNames(groups)]
    return next(filter(None, (paired({_FEATURES: own, what: names}) for own in options)), None)


def _names_to_match(features: Features, stand_in: Ids) -> list[RowNames]:
    own, other = _names_of(features), None if stand_in is None else RowNames(tuple(stand_in))
    if own and other and (pair := paired({_FEATURES: own, "the other side": other})):
        # The other side has the same ids, but in an order of its own.
        return [replace(pair[_FEATURES], trust=max(pair[_FEATURES].trust, Trust.FOUND))]
    return [names for names in (own, other) if names]


def labels_match_by_id(labels: Any, what: str, features: Features, ids: Ids) -> bool:
    return _pair_with(values_and_names(labels, what)[1], what, features, ids) is not None


def labels_passed_over(labels: Any, what: str, features: Features, ids: Ids) -> list[Note]:
    """A note if `label_codes` goes by position although the labels give each row a name of its own."""
    names = values_and_names(labels, what)[1]
    if names is None or not _says_more_than_positions(names) or len(names.distinct) < len(names.values):
        return []
    if _pair_with(names, what, features, ids) or getattr(features.row_names, "values", None) == names.values:
        return []
    found = f"{what} was matched to the rows by position, as the features lack the names in"
    return [Note("labels-by-position", f"{found} {described({what: names})}.")]


def values_and_names(labels: Any, what: str) -> tuple[Sequence[Any], RowNames | None]:
    """One value per row in its usual spelling, from any container, and the names that it has for the rows."""
    ids: Any = None
    if isinstance(labels, Labels):
        labels, ids, names = labels.values, labels.ids, labels.row_names
    elif isinstance(labels, Mapping):
        labels, ids, names = list(labels.values()), list(labels), None
    elif is_pandas(labels, "DataFrame"):
        frame, names = split_labels(labels)
        labels = frame.iloc[:, 0] if frame.shape[1] == 1 else frame
    else:
        labels, names, *_ = unlabel(labels, what)
    shape = tuple(getattr(labels, "shape", ()))
    values = unboxed(labels[:, 0] if shape[1:] == (1,) else labels)
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise InputError(f"{what} is {labels!r}, but must be a sequence with one label per row.")
    if any(isinstance(value, list | dict | set | np.ndarray) for value in values):
        raise InputError(
            f"{what} has several values per row (shape {shape or 'nested'}). Give one label per row."
        )
    if names is None and ids is not None:
        names = RowNames.given(ids, len(values), f"The ids of {what}")
    return one_spelling(as_categories(values, getattr(labels, "dtype", None))), names
