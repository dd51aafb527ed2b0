"""What could name the rows of an input, and how far it is trusted to match them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Literal

import numpy as np

from repscope._base import Fix, InputError
from repscope._data.rows.ids import as_ids, id_text, index_ids, is_missing, unboxed
from repscope._data.rows.labels import plain_number

# Where a vector was found: as a table's index, among a format's facts about its rows, or just nearby.
Role = Literal["index", "descriptor", "nearby"]

INDEX = "the index"  # the source of names that are an unnamed index
BY_POSITION = "position"  # given as ids, it says that the rows have none
UNNAMED_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")
PANDAS_INDEX = re.compile(r"(?i)_?index|level_0")
ROW_NUMBER = re.compile(r"(?i)idx|row([ _]?(nr|no|num|number|index))?|#|no\.?|nr\.?")
OF_COLUMNS = re.compile(
    r"(?i)(?<![a-z])(feat|feature|channel|ch|col|column|unit|neuron|neuroid|voxel|layer|var|gene|roi)s?(?![a-z])"
)
_COUNTER = re.compile(rf"{ROW_NUMBER.pattern}|indices|(trial|presentation|sample)s?|(trial|row)[\W_].*")
ITEM_NUMBER = re.compile(
    r"(?i:(.*[\W_])?ids?|(stim|stimulus|image|img|item|cond|condition|word)"
    r"[\W_]?(id|index|idx|indices|no\.?|nr\.?|num|numbers?|code)?)|.*[a-z]I[dD]"
)
_NAMING = re.compile(
    r"(?i:(.*[\W_])?(keys?|names?|paths?|files?|stim|stimul(us|i)|cond(ition)?s?|items?|words?|vocab)"
    r"|(file|row|stim|image|img)(name|path|id)s?|images?|imgs?|sentences?|concepts?"
    rf"|(stim|stimulus|image|item|cond|condition)[\W_]?labels?)|{ITEM_NUMBER.pattern}"
)
_OF_STIMULI = re.compile(r"(?i)(?<![a-z])(stim|image|img|cond|item|word|sentence|concept|object)")
_OF_TRIALS = re.compile(r"(?i)(?<![a-z])(trial|presentation|repetition|event|epoch)")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?")  # 007 is a name
_YES_OR_NO = 2  # two columns with so few values need not be one variable
_FRACTION = re.compile(r"-?\d+\.\d+(e[-+]\d+)?")


class Trust(IntEnum):
    NONE = 0  # row counters, and names that repeat or cannot be read: they never move a row
    POSSIBLE = 1  # they match rows only if every input has the very same ones
    FOUND = 2  # ids by a tool's custom: rows go by position where these cannot match
    GIVEN = 3  # ids by the user's word: where these cannot match, that is refused


@dataclass(frozen=True)
class RowNames:
    """One text per row, or none if they cannot be read. `source` says where they are, for a message.

    `rivals` are other names of the same rows, which were passed over for these.
    """

    values: tuple[str, ...]
    source: str = "the ids"
    trust: Trust = Trust.GIVEN
    rivals: tuple["RowNames", ...] = field(default=(), compare=False)

    @classmethod
    def given(cls, ids: Any, n: int, what: str = "ids") -> "RowNames":
        if isinstance(ids, str) and ids == BY_POSITION:
            return cls(tuple(map(str, range(n))), BY_POSITION, Trust.NONE)
        return cls(as_ids(ids, n, what))

    @property
    def ids(self) -> tuple[str, ...] | None:
        """The names, if they are fit to be shown and saved as ids."""
        fit = self.trust == Trust.GIVEN or (self.trust == Trust.FOUND and not self.counts)
        return self.values if fit else None

    @cached_property
    def distinct(self) -> frozenset[str]:
        return frozenset(self.values)

    @cached_property
    def counts(self) -> bool:
        """Whether these are 0 to n-1, or 1 to n, in any order."""
        start = 0 if "0" in self.distinct else 1
        return all(str(start + row) in self.distinct for row in range(len(self.values)))

    @cached_property
    def in_order(self) -> bool:
        """Whether each is one more than the last, so that they say no more than positions do."""
        if not self.values or not re.fullmatch(r"\d{1,18}", self.values[0]):
            return False
        return all(name == str(number) for number, name in enumerate(self.values, int(self.values[0])))

    @property
    def name(self) -> str:
        """That of the column or vector which holds them."""
        return re.split(r"[ /]", self.source)[-1].strip("'")

    @property
    def of_stimuli(self) -> bool:
        return _OF_STIMULI.search(self.name) is not None

    @property
    def of_trials(self) -> bool:
        return _OF_TRIALS.search(self.name) is not None and not self.of_stimuli and self.trust != Trust.GIVEN

    def options(self) -> list["RowNames"]:
        """These and then each rival, with the same rivals."""
        return [self, *(replace(each, rivals=self.rivals) for each in self.rivals)]

    def take(self, rows: np.ndarray) -> "RowNames":
        values = tuple(self.values[row] for row in rows.tolist()) if self.values else ()
        return replace(self, values=values, rivals=tuple(rival.take(rows) for rival in self.rivals))


def unreadable(source: str) -> RowNames:
    return RowNames((), source, Trust.NONE)


def is_naming(name: str) -> bool:
    """Whether a vector, column or file with this name usually names items."""
    return _NAMING.fullmatch(name) is not None


def names_rows(key: str) -> bool:
    """Whether an attribute or a piece of metadata with this key may name the rows, and not the columns."""
    return is_naming(key) and not OF_COLUMNS.search(key)


def may_number(name: str) -> bool:
    """Whether numbers under this name may name or count rows, and are not just measurements."""
    return any(pattern.fullmatch(name) for pattern in (UNNAMED_INDEX, PANDAS_INDEX, _COUNTER, _NAMING))


def index_names(index: Any) -> RowNames | None:
    """A pandas index. One of unnamed numbers may be left over from counting the rows."""
    if index_ids(index) is not None:
        return RowNames.given(index, len(index))
    if index.name is None and getattr(index, "start", None) == 0 and index.step == 1:
        return None
    return judge("", index, "index", INDEX)


def judge(name: str, values: Any, role: Role, source: str = "") -> RowNames | None:
    """A vector with one value per row as names, or None if it cannot be meant as any."""
    leftover = UNNAMED_INDEX.fullmatch(name) or PANDAS_INDEX.fullmatch(name)
    counter, naming = _COUNTER.fullmatch(name), is_naming(name)
    numbers_may_name = role == "index" or may_number(name)
    kind = getattr(getattr(values, "dtype", None), "kind", "O")
    if kind in "bcV" or getattr(values, "ndim", 1) != 1 or (kind in "iufmM" and not numbers_may_name):
        return None
    values = unboxed(values.astype(str) if kind in "mM" else values)
    if any(isinstance(value, list | dict | np.ndarray) for value in values):
        return None
    names = RowNames(tuple(map(id_text, values)), source or repr(name), Trust.NONE)
    numbers = kind in "iufmM" or all(map(_NUMBER.fullmatch, names.values))
    if (numbers and not numbers_may_name) or len(names.distinct) < min(2, len(values)):
        return None
    if len(names.distinct) < len(values) or any(map(is_missing, values)):
        return names
    if not numbers:
        return replace(names, trust=Trust.FOUND if naming or role != "nearby" else Trust.POSSIBLE)
    if counter or (leftover and names.counts):
        return None if names.in_order else names
    return replace(names, trust=Trust.FOUND if naming else Trust.POSSIBLE)


def column_names(name: str, values: Any, leads: bool) -> RowNames | None:
    """Any column of a table of labels as names, unless it plainly measures. `leads` is for the first."""
    if UNNAMED_INDEX.fullmatch(name) or _FRACTION.fullmatch(plain_number(id_text(values[0]))):
        return None
    names = RowNames(tuple(plain_number(id_text(value).strip()) for value in values), repr(name), Trust.FOUND)
    are_names = ITEM_NUMBER.fullmatch(name) or not all(map(_NUMBER.fullmatch, names.distinct))
    if len(names.distinct) < len(values) or any(map(is_missing, values)):
        return replace(names, trust=Trust.NONE) if are_names else None
    if are_names:
        return names
    # Ranks and the numbers of rows or trials hold 1 to n as well as the numbers of items do.
    may_count = names.counts and (not leads or may_number(name))
    return replace(names, trust=Trust.NONE if may_count else Trust.POSSIBLE)


def best(found: Iterable[RowNames | None]) -> RowNames | None:
    """The names that are most likely to be the same ones in another input."""

    def merit(names: RowNames) -> tuple[Any, ...]:
        trust = min(names.trust, Trust.POSSIBLE) if names.ids is None or names.of_trials else names.trust
        text = bool(names.values) and not _NUMBER.fullmatch(names.values[0])
        by_name = (names.name == "stimulus_id", not names.of_trials, text, names.of_stimuli)
        return trust, *by_name, is_naming(names.name), len(names.distinct)

    return max(filter(None, found), key=merit, default=None)


def choose(found: Iterable[RowNames | None]) -> RowNames | None:
    """The best of several names for the same rows. Others that could tell the items become its rivals."""
    candidates = [each for names in found if names for each in (replace(names, rivals=()), *names.rivals)]
    chosen = best(candidates)
    if chosen is None or chosen.trust == Trust.GIVEN:
        return chosen
    rivals = [
        names
        for names in candidates
        if names.values != chosen.values
        and len(names.values) == len(chosen.values)
        and (names.of_stimuli or (names.trust != Trust.NONE and not names.in_order))
    ]
    return replace(chosen, rivals=tuple(dict.fromkeys(rivals)))


def best_descriptor(descriptors: Mapping[str, Any], index: str | None = None) -> RowNames | None:
    """The best of a format's vectors about its rows. `index` is the one that it keeps as their labels."""
    return choose(
        judge(str(name), descriptors[name], "index" if name == index else "descriptor")
        for name in sorted(descriptors, key=str)  # a file does not keep their order
    )


def can_match(inputs: Sequence[RowNames]) -> bool:
    """Whether the rows of these inputs are to be matched by their names."""
    trust = min(names.trust for names in inputs)
    if trust == Trust.GIVEN:
        return True
    found = [names for names in inputs if names.trust != Trust.GIVEN]
    if trust == Trust.NONE or any(len(names.distinct) < len(names.values) for names in found):
        return False
    common = frozenset.intersection(*(names.distinct for names in inputs))
    sizes = {len(names.values) for names in inputs}
    if trust == Trust.POSSIBLE or sum(names.counts for names in found) == len(inputs):
        return sizes == {len(common)}
    if any(names.counts for names in inputs):  # which overlap with any small numbers by accident
        return len(common) == min(sizes)
    if len(sizes) == 1 and 2 * len(common) < min(sizes):
        # Two spellings of one list share a few names, and have those in the same rows.
        in_place = sum(len(set(row)) == 1 for row in zip(*(names.values for names in inputs), strict=True))
        return in_place < len(common)
    return bool(common)


def disagree(a: RowNames, b: RowNames, are_ids: bool = False) -> bool:
    """Whether names of as many rows say that these are not the same items in the same order."""
    if a.in_order and b.in_order:
        return False
    if not (shared := a.distinct & b.distinct):
        return are_ids and not a.in_order and not b.in_order
    trust = min(a.trust, b.trust)
    is_weak = trust == Trust.NONE or (trust == Trust.POSSIBLE and all(map(_NUMBER.fullmatch, shared)))
    if is_weak and a.source != b.source and (a.distinct != b.distinct or len(shared) <= _YES_OR_NO):
        return False  # any small numbers, or names of classes, have some in common
    return any(x != y and not shared.isdisjoint((x, y)) for x, y in zip(a.values, b.values, strict=False))


def common_names(
    found: Mapping[str, RowNames | None],
) -> tuple[RowNames | None, list[tuple[str, str, RowNames]]]:
    """The best of the layers' names, and clashes: (their layer, another layer, its other ids or order)."""
    chosen = best(found.values())
    if chosen is None:
        return None, []
    owner = next(layer for layer, names in found.items() if names is chosen)
    others = {layer: names for layer, names in found.items() if names and names.values != chosen.values}
    clashes = []
    for layer, names in others.items():
        if can_match([chosen, names]):
            clashes.append((owner, layer, names))
        elif disagree(chosen, names, are_ids=bool(chosen.ids and names.ids)):
            raise InputError(
                f"Layers {owner!r} and {layer!r} name or number their rows differently, by {chosen.source} "
                f"and {names.source}. If those name the items, give both the same names as 'id'. If the "
                f"rows are in one order, use {Fix(ids=BY_POSITION)}."
            )
    return chosen, clashes
