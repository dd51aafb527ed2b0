"""What is saved beside a representation and is none: labels, token ids and masks.

Values decide. A name only settles whole numbers that could be either, as one-hot labels could be a model.
"""

import math
import re

import numpy as np

from repscope._base import AmbiguousInput, Aside, Fix, listing
from repscope._data.features import refuse_many_layers
from repscope._io.contents import Contents, Entry, leaf

DESCRIBING = re.compile(r"(?i)(.*_)?(labels?|targets?|masks?|ids?|indices|index|tokens?)")
PER_TOKEN = 2  # the most values that describe one token, as its two offsets do
AS_VECTORS = {"one item each": Fix(stack="items"), "condensed RDMs": Fix(rdm=True)}

_JUDGED = 2**20  # values of each array. More floats than these are not read just to see if they are whole
_MOST_TOKENS = 2**28  # nor are more integers than these
_SCATTER = 255  # a standard deviation within columns that token ids exceed, and counts and pixels do not
_OTHER_MARKS = re.compile(r"(?i)special|loss|type|label|target")  # which pick among the real tokens


def representations(entries: dict[str, Entry], contents: Contents) -> dict[str, Entry]:
    """Without their companions, which two unrelated models share and which would give the best score."""
    vectors = {name for name, entry in entries.items() if len(entry.shape) == 1 and entry.kind == "features"}
    if len(vectors) == len(entries) > 1:
        found = f"It holds only vectors ({listing(list(entries), 4)}), and each could be an item or a layer."
        raise AmbiguousInput(f"{found} FILE:KEY picks one.", AS_VECTORS)
    refuse_many_layers(len(entries) - len(vectors))
    whole = {name: rows for name in entries if (rows := _whole_rows(name, entries[name])) is not None}
    masks = {real.shape: real for name in whole if (real := real_tokens(name, whole[name])) is not None}
    scattered = [name for name, rows in whole.items() if _is_scattered(rows)]
    token_axes = {
        each.shape[:2] for name, each in entries.items() if len(each.shape) == 3 and name not in whole
    }

    def is_companion(name: str, entry: Entry) -> bool:
        if DESCRIBING.fullmatch(leaf(name)) and (name in whole or entry.shape[1:] == (1,)):
            return True
        if name not in whole:
            return name in vectors
        rows, real = whole[name], masks.get(whole[name].shape[:2])
        fills_padding = real is not None and len(np.unique(rows[~real])) == 1
        are_positions = rows.dtype.kind != "f" and len(rows) > 1 and bool((rows == rows[0]).all())
        are_ids = name in scattered and (real is not None or entry.shape in token_axes)
        describes_tokens = rows.ndim == 3 and rows.shape[1] > 1 and entry.shape[:2] in token_axes
        return fills_padding or are_positions or are_ids or describes_tokens or _unpadded(rows) is not None

    kept = {name: entry for name, entry in entries.items() if not is_companion(name, entry)}
    doubtful = [name for name in scattered if name in kept]
    if 0 < len(doubtful) < len(kept) or (scattered and not kept):
        raise AmbiguousInput(
            f"It holds whole numbers that scatter as token ids do: {listing(doubtful or scattered)}. If they "
            f"are, pick other arrays with {Fix(layers=...)}, or make features with repscope extract.",
            {"measurements": Fix(layers="*")},
        )
    sizes = {entry.shape[0] for entry in kept.values()}
    if left := [name for name, entry in entries.items() if name not in kept and entry.shape[0] in sizes]:
        text = f"Left out as labels, token ids or masks: {listing(left)}. FILE:KEY reads any array."
        contents.notes.append(Aside("not-layers", text))
    return kept or entries


def _whole_rows(name: str, entry: Entry) -> np.ndarray | None:
    """The first rows of an array that could describe tokens or is named as a companion, if they are whole."""
    if entry.kind != "features" or len(entry.shape) < 2 or 0 in entry.shape:
        return None
    fits = entry.shape[1] > 1 and math.prod(entry.shape[2:]) <= PER_TOKEN
    is_cheap = math.prod(entry.shape) <= (_JUDGED if "float" in entry.dtype else _MOST_TOKENS)
    if not ((fits and is_cheap) or DESCRIBING.fullmatch(leaf(name))):
        return None
    rows = entry.read()[: max(2, _JUDGED // entry.shape[1])]
    return rows.copy() if is_whole(rows) else None


def is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or np.array_equal(values, np.rint(values))


def _is_scattered(rows: np.ndarray) -> bool:
    """Instruments write 8 or 16 bits, and tokenizers more. Columns of padding alone do not count."""
    if rows.itemsize < 4 or not 0 <= rows.min() <= rows.max() < 2**31:
        return False
    spreads = rows.std(axis=0)
    return bool(spreads.any() and np.median(spreads[spreads > 0]) > _SCATTER)


def real_tokens(name: str, values: np.ndarray) -> np.ndarray | None:
    """Which (item, token) is no padding, if these whole numbers are a mask or padded token ids."""
    if values.ndim != 2 or _OTHER_MARKS.search(leaf(name)):
        return None
    real = _unpadded(values)
    if not np.isin(values, (0, 1)).all():
        return real
    # Ones at the ends of rows are the tokens of texts padded on the left, or the padding of torch's masks.
    is_inverted = not values[:, 0].any() and not values.any(axis=1).all()
    if real is not None and (is_inverted or "pad" in name.lower()):
        return real
    return values != 0 if real is not None or "mask" in name.lower() else None


def _unpadded(values: np.ndarray) -> np.ndarray | None:
    """Where the rows are not padding: a value that fills their ends, or starts, and is nowhere else."""
    if values.ndim != 2 or values.shape[1] < 3:
        return None
    for step in (1, -1):
        rows = values[:, ::step]
        fillers, counts = np.unique(rows[rows[:, -1] == rows[:, -2], -1], return_counts=True)
        for filler in fillers[np.argsort(-counts)[:2]]:  # most rows of a mask may end in ones
            real = rows != filler
            if real[:, 0].all() and (real[:, 1:] <= real[:, :-1]).all() and (real != real[0]).any():
                return real[:, ::step]
    return None
