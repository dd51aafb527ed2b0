"""What the words of a text are, and their ids. No tokenizer has a say in either."""

import hashlib
import json
import re
import unicodedata
from functools import cache
from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._data.rows.ids import id_text

Span = tuple[int, int]  # the first character of a word, and the one after its last

# How the Unicode names of letters begin, in scripts that put no spaces between words.
_UNSPACED = (
    "CJK",
    "IDEOGRAPHIC",
    "HIRAGANA",
    "KATAKANA",
    "HALFWIDTH KATAKANA",
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
)
_JOINING = {"'": "'", "\N{RIGHT SINGLE QUOTATION MARK}": "'", ".": ".", ",": ","}
# Over the classes of `_class_of`, since `\w` would cut words at their accents and vowel signs.
_WORD = re.compile(
    r"""
    U M*
    | [LD] (?: [LDM]
             | ' (?=L)                # don't
             | (?<=[LM]) \. (?=L)     # U.S
             | (?<=D) [.,] (?=D)      # 1,000.5
           )*
    """,
    re.VERBOSE,
)
_DIGEST_LENGTH = 10


@cache
def _class_of(char: str) -> str:
    """L for a letter, U for one of a script without spaces, D for a digit, M for what belongs to the last."""
    category = unicodedata.category(char)
    if category.startswith("L"):
        return "U" if unicodedata.name(char, "").startswith(_UNSPACED) else "L"
    if category.startswith("N"):
        return "D"
    if category.startswith("M") or (category == "Cf" and char != "\N{ZERO WIDTH SPACE}"):
        return "M"
    return _JOINING.get(char, " ")


def find_words(text: str) -> list[Span]:
    return [match.span() for match in _WORD.finditer("".join(map(_class_of, text)))]


def is_unspaced(text: str) -> bool:
    """Whether some letter is of a script that puts no spaces between words."""
    return "U" in map(_class_of, text)


def joined(inputs: list[Any]) -> tuple[list[Any], dict[int, list[Span]]]:
    """The inputs with each list of words as one text; and where its words are, by its row."""
    texts, spans = list(inputs), {}
    for row, value in enumerate(inputs):
        is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
        if is_list and (not len(value) or any(isinstance(word, str) for word in value)):
            texts[row], spans[row] = _join(list(value), row)
    return texts, spans


def _join(words: list[Any], row: int) -> tuple[str, list[Span]]:
    text, spans = "", []
    for place, word in enumerate(words):
        if not isinstance(word, str) or not word.strip():
            raise InputError(
                f"Word {place} of row {row} (counting from 0) is {word!r}, but must be text, and not blank."
            )
        if place and not is_unspaced(words[place - 1]) and not is_unspaced(word):
            text += " "
        spans.append((len(text), len(text) + len(word.strip())))
        text += word.strip()
    return text, spans


def word_ids(name: str, text: str, spans: list[Span]) -> list[str]:
    """As NAME:DIGEST:NUMBER:WORD. The digest keeps apart other texts of that name, such as translations."""
    words = [id_text(text[start:end]) for start, end in spans]
    digest = hashlib.sha256(json.dumps([id_text(text), words]).encode()).hexdigest()[:_DIGEST_LENGTH]
    return [f"{name}:{digest}:{number}:{word}" for number, word in enumerate(words)]
