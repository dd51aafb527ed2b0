"""Which rows of the inputs are compared, and in which groups."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from repscope._base import InputError, Note
from repscope._chance.chance import Chance
from repscope._chance.orders import numbered
from repscope._data import Features, align, label_codes
from repscope._data.checks import refuse_few_rows
from repscope._data.groups import USES_STORED_GROUPS, stored_groups
from repscope._data.matching import labels_match_by_id, labels_passed_over


class Matched(NamedTuple):
    """Of each input, the rows that are the same items, in the order of the comparison; and their groups."""

    rows: dict[str, np.ndarray]
    groups: np.ndarray | None

    @property
    def n(self) -> int:
        return len(next(iter(self.rows.values())))

    def take(self, chosen: np.ndarray) -> "Matched":
        refuse_few_rows(len(chosen))
        rows = {label: own[chosen] for label, own in self.rows.items()}
        return Matched(rows, None if self.groups is None else numbered(self.groups[chosen]))

    def ids(self, features: Mapping[str, Features]) -> list[str] | None:
        for label, side in features.items():
            if side.ids is not None:
                return [side.ids[row] for row in self.rows[label].tolist()]
        return None


def match(
    sides: Mapping[str, Features], everything: Mapping[str, Features], chance: Chance, finds_design: bool
) -> tuple[Matched, list[Note]]:
    """`everything` holds the controls too. Stored groups are used if the shuffle or `finds_design` asks."""
    aligned, notes = align(everything)
    rows = dict(zip(everything, aligned, strict=True))
    notes += [note.of(label) for label, each in everything.items() for note in each.notes]
    refuse_few_rows(len(aligned[0]))
    if chance.groups is None:
        groups = stored_groups(sides, rows) if finds_design or chance.shuffle in USES_STORED_GROUPS else None
        if finds_design and groups is not None and groups.max() + 1 == len(groups):
            groups = None  # each row is a group of its own
        return Matched(rows, groups), notes
    if "x" not in sides:
        _refuse_unplaced_groups(chance.groups, sides, rows)
    first, *others = everything.values()
    ids = next((side.ids for side in others if side.ids is not None), None)
    groups, _ = label_codes(chance.groups, "groups", first, aligned[0], ids)
    notes += labels_passed_over(chance.groups, "groups", first, ids)
    return Matched(rows, groups), notes


def _refuse_unplaced_groups(
    groups: Any, features: Mapping[str, Features], rows: Mapping[str, np.ndarray]
) -> None:
    """Groups without ids follow the rows of x. Among many equal sides, nothing says whose order they have."""
    (label, first), *others = features.items()
    differing = [
        name for name, side in others if side.n != first.n or not np.array_equal(rows[name], rows[label])
    ]
    ids = next((side.ids for _, side in others if side.ids is not None), None)
    if differing and not labels_match_by_id(groups, "groups", first, ids):
        raise InputError(
            f"{label} and {differing[0]} have different ids or orders, and groups has no ids that match, so "
            "its labels cannot be placed. Give groups as a dict by id, or from a file with an 'id' column."
        )
