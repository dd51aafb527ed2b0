"""Numbers as they are written in a table's cells."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

CellKind = Literal["number", "list", "text", "empty"]

_MISSING = {"", "na", "n/a", "n.a.", "nan", "<na>", "null", "none", "-", "--", "?", ".", "#n/a"}
_TRUTH = {"true": 1.0, "false": 0.0}
_CODE = re.compile(r"0\d+")
_LOOSE = re.compile(r"[-+(]?[$€£]? ?[-+]?[.,]?\d[\d.,' ]*(?:[eEdD][-+]?\d+)? ?[%$€£)]?-?")
_LIST = re.compile(r"(?:tensor\(|array\()?[\[({]([^\[\](){}]*)[\])}](?:,[^\[\]]*)?\)?")
_SPELLINGS = str.maketrans("−–\xa0\u202f\u2009’０１２３４５６７８９．－", "--   '0123456789.-")
_OTHER = {".": ",", ",": "."}
_NAMES = {".": "point", ",": "comma"}


def _tidy(cell: str) -> str:
    return cell.translate(_SPELLINGS).strip().removeprefix("'")


def is_gap(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_integer(cell: str) -> bool:
    return re.fullmatch(r"\s*[-+]?\d{1,18}\s*", cell) is not None


def looks_numeric(cell: str) -> bool:
    """Whether a cell was meant as a number, even if it cannot be read as one."""
    text = _tidy(cell).lower()
    if text.lstrip("+-") in ("inf", "infinity") or text in _TRUTH:
        return True
    # Two marks of one kind make a date or a version, unless they group thousands.
    dated = text.count(".") > 1 and not _grouped(text, ",")
    return _LOOSE.fullmatch(text) is not None and not dated


def looks_like_list(cell: str) -> bool:
    match = _LIST.fullmatch(cell.strip())
    return match is not None and looks_numeric(re.split(r"[,;\s]", match[1].strip(), maxsplit=1)[0])


def has_codes(cells: Iterable[str]) -> bool:
    """Whether a whole number has a zero in front: 007 is a name."""
    return any(map(_CODE.fullmatch, cells))


def kind_of(cells: Iterable[str]) -> CellKind:
    """The type of a column, by majority, so that a slip among numbers is refused and not made text."""
    filled = [cell for cell in cells if not is_gap(cell)]
    if not filled:
        return "empty"
    if 2 * sum(map(looks_numeric, filled)) > len(filled):
        return "number"
    return "list" if 2 * sum(map(looks_like_list, filled)) > len(filled) else "text"


def parse_list(cell: str, length: int | None) -> np.ndarray:
    """A list as JSON, Python, NumPy or torch print it. `length` is that of the lists above it."""
    match = _LIST.fullmatch(cell.strip())
    if match is None:
        raise ValueError("is not a whole list of numbers, as the others in its column are. Correct it")
    if "..." in cell:
        raise ValueError("was shortened with '...' when it was saved. Save lists with .tolist(), or as .npy")
    try:
        values = np.array([float(part) for part in match[1].split("," if "," in match[1] else None)])
    except ValueError:
        raise ValueError("holds something other than numbers. Correct it") from None
    if length not in (None, len(values)):
        raise ValueError(f"has {len(values):,} values, not {length:,}. Give all one length")
    return values


def _grouped(text: str, mark: str) -> bool:
    """Whether this is a number with groups of thousands, if `mark` is the decimal mark."""
    pattern = rf"[-+]?[1-9]\d{{0,2}}([ '{_OTHER[mark]}])\d{{3}}(?:\1\d{{3}})*(?:[{mark}]\d*)?"
    return re.fullmatch(pattern, text) is not None


def _is_doubtful(text: str) -> bool:
    """1.234 and 1,234 are each a little over one, or a little over a thousand."""
    return re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text) is not None


class Numbers:
    """Reads cells with the one decimal mark that a table uses."""

    def __init__(self, separator: str | None, sample: Iterable[str]) -> None:
        self.separator = separator
        self.mark: str | None = None
        self.groups = False  # whether some cell proves that thousands are grouped by the other mark
        self.doubt = False
        self._settle(sample)

    def _settle(self, cells: Iterable[str]) -> None:
        texts = [text for text in map(_tidy, cells) if looks_numeric(text)]
        marked = [text for text in texts if "." in text or "," in text]
        votes = {".": 0, ",": 0}
        for text in marked:
            if not _is_doubtful(text):
                last = max(".,", key=text.rfind)
                mark = last if text.count(last) == 1 else _OTHER[last]
                votes[mark] += 1
                self.groups |= _OTHER[mark] in text
        if any(votes.values()):
            self.mark = max(votes, key=votes.__getitem__)
        elif marked:
            self.mark = "," if "," in marked[0] else "."
            # Semicolons go with decimal commas. Whole numbers among the others suggest counts.
            if self.mark == ",":
                self.doubt = self.separator != ";"
            else:
                self.doubt = self.separator == ";" and any(map(is_integer, texts))

    def quick(self, cells: Sequence[str]) -> list[float] | None:
        """A row of plainly written numbers, or None if any cell needs a closer look."""
        joined = "\0".join(cells)
        if self.mark is None and ("." in joined or "," in joined):
            self._settle(cells)
        if self.doubt or "_" in joined or (self.mark == "," and "." in joined):
            return None
        try:
            return list(map(float, joined.replace(",", ".").split("\0") if self.mark == "," else cells))
        except ValueError:
            return None

    def read(self, cell: str) -> float:
        """One cell. The `ValueError` completes a sentence about it."""
        if is_gap(cell):
            return math.nan
        text, mark = _tidy(cell), self.mark or "."
        if text.lower() in _TRUTH:
            return _TRUTH[text.lower()]
        if _is_doubtful(text) and (self.doubt or (mark not in text and not self.groups)):
            raise ValueError(
                f"may mean {text.replace(',', '.')} or {re.sub('[.,]', '', text)}. Save the table with one "
                "decimal mark, points between commas or commas between semicolons, and no thousands marks"
            )
        if _grouped(text, mark):
            text = re.sub(f"[ '{_OTHER[mark]}]", "", text)
        elif _OTHER[mark] in text and looks_numeric(text):
            raise ValueError(
                f"has a decimal {_NAMES[_OTHER[mark]]}, but other numbers have a decimal {_NAMES[mark]}. "
                "Use one throughout"
            )
        if not re.fullmatch(
            r"(?i)[-+]?((\d+\.?\d*|\.\d+)([ed][-+]?\d+)?|inf(inity)?)", text.replace(mark, ".")
        ):
            raise ValueError("is not a plain number. Correct it, or remove that row")
        return float(text.replace(mark, ".").lower().replace("d", "e"))
