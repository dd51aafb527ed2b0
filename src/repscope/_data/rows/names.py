"""What could name the rows of an input, and how far it is trusted to match them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Literal

import numpy as np

from repscope._base import Note
from repscope._data.rows.ids import as_ids, id_text, index_ids, is_missing, unboxed

# Where a vector was found: as a table's index, among a format's facts about its rows, or just nearby.
Role = Literal["index", "descriptor", "nearby"]

INDEX = "the index"  # the source of names that are an unnamed index
UNNAMED_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")
PANDAS_INDEX = re.compile(r"(?i)_?index|level_0")
ROW_NUMBER = re.compile(r"(?i)idx|row([ _]?(nr|no|num|number|index))?|#|no\.?|nr\.?")
OF_COLUMNS = re.compile(
    r"(?i)(?<![a-z])(feat|feature|channel|ch|col|column|unit|neuron|neuroid|voxel|layer|var|gene|roi)s?(?![a-z])"
)
_COUNTER = re.compile(rf"{ROW_NUMBER.pattern}|indices|(trial|presentation|sample)s?|(trial|row)[\W_].*")
_NAMING = re.compile(
    r"(?i)(.*[\W_])?(ids?|keys?|names?|paths?|files?|stim|stimul(us|i)|cond(ition)?s?|items?|words?|vocab)"
    r"|(file|row|stim|image|img)(name|path|id)s?|images?|imgs?|sentences?|concepts?"
    r"|(stim|stimulus|image|item|cond|condition)[\W_]?(index|idx|indices|numbers?|labels?)"
)
_OF_STIMULI = re.compile(r"(?i)(?<![a-z])(stim|image|img|cond|item|word|sentence|concept|object)")
_OF_TRIALS = re.compile(r"(?i)(?<![a-z])(trial|presentation|repetition|event|epoch)")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?")  # 007 is a name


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

    def take(self, rows: np.ndarray) -> "RowNames":
        if not self.values:
            return self
        values = tuple(self.values[row] for row in rows.tolist())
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


def best(found: Iterable[RowNames | None]) -> RowNames | None:
    """The names that are most likely to be the same ones in another input."""

    def merit(names: RowNames) -> tuple[Any, ...]:
        name = _own_name(names)
        of_stimuli = _OF_STIMULI.search(name) is not None
        # Two sessions give their trials the same names, whatever each trial showed.
        of_trials = _OF_TRIALS.search(name) is not None and not of_stimuli and names.trust != Trust.GIVEN
        trust = min(names.trust, Trust.POSSIBLE) if names.ids is None or of_trials else names.trust
        text = bool(names.values) and not _NUMBER.fullmatch(names.values[0])
        return (
            trust,
            name == "stimulus_id",
            not of_trials,
            text,
            of_stimuli,
            is_naming(name),
            len(names.distinct),
        )

    return max(filter(None, found), key=merit, default=None)


def _own_name(names: RowNames) -> str:
    return re.split(r"[ /]", names.source)[-1].strip("'")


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
        and (_OF_STIMULI.search(_own_name(names)) or (names.trust != Trust.NONE and not names.in_order))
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
    if trust == Trust.NONE or any(len(names.distinct) < len(names.values) for names in inputs):
        return False
    common = frozenset.intersection(*(names.distinct for names in inputs))
    sizes = {len(names.values) for names in inputs}
    if trust == Trust.POSSIBLE or all(names.counts for names in inputs):
        return sizes == {len(common)}
    if any(names.counts for names in inputs):  # which overlap with any small numbers by accident
        return len(common) == min(sizes)
    if len(sizes) == 1 and 2 * len(common) < min(sizes):
        # Two spellings of one list share a few names, and have those in the same rows.
        in_place = sum(len(set(row)) == 1 for row in zip(*(names.values for names in inputs), strict=True))
        return in_place < len(common)
    return bool(common)


def common_names(
    found: Mapping[str, RowNames | None], notes: list[Note]
) -> tuple[RowNames | None, list[tuple[str, str, RowNames]]]:
    """The best of the layers' names, and clashes: (their layer, another layer, its other ids or order).

    Names that cannot place the rows may differ, which adds to the `notes`.
    """
    chosen = best(found.values())
    if chosen is None:
        return None, []
    owner = next(layer for layer, names in found.items() if names is chosen)
    others = {layer: names for layer, names in found.items() if names and names.values != chosen.values}
    clashes, differing = [], []
    for layer, names in others.items():
        if can_match([chosen, names]):
            clashes.append((owner, layer, names))
        elif not (names.in_order and chosen.in_order):
            differing.append(layer)
    if differing:
        text = (
            f"Layers {owner!r} and {differing[0]!r} name or number their rows differently, and were lined up "
            "by position. Check that they hold the same items in the same order."
        )
        notes.append(Note("layers-by-position", text))
    return chosen, clashes
