"""The groups that features bring with them, such as the text of each word."""

from collections.abc import Mapping

import numpy as np

from repscope._base import Fix, InputError
from repscope._data.features import Features
from repscope._data.matching import label_codes

Rows = Mapping[str, np.ndarray]  # of each side, those that are matched

# Not "shift": the words of a story are one series, however many sentences it has.
USES_STORED_GROUPS = ("within", "between", "both")


def stored_groups(sides: Mapping[str, Features], rows: Rows) -> np.ndarray | None:
    """A code for each matched row, if any side has groups. All that have them must part the rows alike."""
    groups = {label: side.groups for label, side in sides.items() if side.groups}
    codes = {label: _codes(sides[label], rows[label]) for label in groups}
    if not codes:
        return None
    first, *others = codes
    for other in others:
        if len(differing := np.flatnonzero(codes[first] != codes[other])):
            place = differing[0]
            one, two = (groups[label][rows[label][place]] for label in (first, other))
            raise InputError(
                f"{first} and {other} store groups that disagree on which rows belong together: row "
                f"{rows[first][place]} of {first} (counting from 0) is in {one!r}, and its match in {other} "
                f"is in {two!r}. Check that they hold the same items, or choose with {Fix(groups=...)}."
            )
    return codes[first]


def _codes(side: Features, rows: np.ndarray) -> np.ndarray:
    """Numbered as they first appear, so that equal partitions have equal codes."""
    return label_codes(side.groups, "groups", side, rows)[0]
