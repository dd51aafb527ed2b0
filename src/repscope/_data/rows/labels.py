"""Labels that look like one label, typed in two ways."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from repscope._base import Note, listing
from repscope._data.rows.ids import id_text


def spelling_notes(labels: Sequence[Any], what: str) -> list[Note]:
    """A note if distinct labels differ only in letter case, in spaces, or in being a number or text.

    They are not merged, since "a" and "A" can be two letters.
    """
    spellings = defaultdict(list)
    for label in labels:
        text = unicodedata.normalize("NFKC", id_text(label))
        spellings["".join(text.casefold().split())].append(label)
    alike = [found for found in spellings.values() if len(found) > 1]
    if not alike:
        return []
    more = f" There are {len(alike):,} such sets of labels." if len(alike) > 1 else ""
    found = f"{what} has the labels {listing(alike[0])}, which count as different"
    fix = "If they are one label, write it one way."
    return [Note("label-spellings", f"{found} but differ only in how they are written. {fix}{more}")]
