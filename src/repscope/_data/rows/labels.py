"""One label, however it is typed."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from repscope._base import InputError, listing
from repscope._data.rows.ids import Category, id_text

# As BIDS, R, NumPy, pandas and Excel write a gap. Conditions are often called "none" or "null".
_GAPS = {"n/a", "N/A", "NA", "nan", "NaN", "<NA>", "#N/A"}
_DECIMAL = re.compile(r"[-+]?(0|[1-9]\d*)([.,]\d+|([.,]\d+)?[eE][-+]\d\d)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def plain_number(text: str) -> str:
    """1.0 as 1, and 0,50 as 0.5. Other text stays as it is."""
    return id_text(float(text.replace(",", "."))) if _DECIMAL.fullmatch(text) else text


def folded(text: str) -> str:
    """What is left of a name without its letter case, its spaces and a last full stop."""
    return plain_number("".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix("."))


def as_categories(labels: Sequence[Any], dtype: Any) -> Sequence[Any]:
    """With their text marked, if they came as a pandas Categorical."""
    is_declared = str(dtype) == "category"
    return [Category(each) if isinstance(each, str) else each for each in labels] if is_declared else labels


def one_spelling(labels: Sequence[Any]) -> Sequence[Any]:
    """The labels with each number written in one way, and each gap as empty text."""
    texts = set(filter(_is_typed, labels))
    numbers = set(filter(_DECIMAL.fullmatch, texts))
    if all(_THOUSANDS.fullmatch(text) for text in numbers if "," in text):
        numbers = {text for text in numbers if "," not in text}
    # After 2.1 to 2.9, 2.10 may be the next, and is left for `refuse_alike`.
    numbers -= {
        text
        for text in numbers
        if text.endswith("10") and texts >= {text[:-2] + last for last in "123456789"}
    }
    usual = {text: text.replace("\xa0", " ") for text in texts if "\xa0" in text}  # as web pages have it
    usual |= {text: plain_number(text) for text in numbers} | dict.fromkeys(texts & _GAPS, "")
    return [usual.get(label, label) if _is_typed(label) else label for label in labels] if usual else labels


def _is_typed(label: Any) -> bool:
    return isinstance(label, str) and not isinstance(label, Category)


def refuse_alike(labels: Iterable[Any], what: str) -> None:
    """Labels that differ only in how they are written are not merged, since "a" and "A" can be two."""
    seen: dict[str, str] = {}
    for text in dict.fromkeys(filter(_is_typed, labels)):
        if (earlier := seen.setdefault(folded(text), text)) != text:
            raise InputError(
                f"{what} has the labels {listing([earlier, text])}, which differ only in how they are "
                "written: in letter case, spaces, or a last full stop or zero. If they are one label, write "
                "it one way. If they are two, rename one, or give a pandas Categorical, which Parquet and "
                "Feather files keep."
            )
