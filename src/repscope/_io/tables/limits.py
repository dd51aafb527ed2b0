"""The sizes beyond which a table is refused, before it can take all the time or memory there is."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TextIO

from repscope._base import InputError

MAX_COLUMNS = 500_000
MAX_LINE = 2**26  # characters
MAX_GAP = 2**20  # empty rows, one after another
_FIX = "Save large arrays as .npy or .safetensors."
_BLANK = " \t\r\n,;|"
_QUOTED = re.compile(r'"[^"]*+"')
_LIST = re.compile(r"\[[^\[\]]*+\]")


def within_limits(text: TextIO) -> Iterator[str]:
    """The lines of a text, up to one that is too long or that follows too many empty ones."""
    last = 0
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE:
            raise InputError(f"Line {number:,} is longer than the limit of {MAX_LINE:,} characters. {_FIX}")
        if line[0] not in _BLANK or line.strip(_BLANK):
            last = number
        elif number - last > MAX_GAP:
            raise InputError(
                f"The empty lines before line {number:,} pass the limit of {MAX_GAP:,}. Remove them."
            )
        yield line


def refuse_wide_line(line: str, number: int) -> None:
    """Count the cells without making them. Text in quotes and a list are one cell each."""
    if len(line) < MAX_COLUMNS:
        return
    bare = line if line.count('"') > 2 * MAX_COLUMNS else _QUOTED.sub("x", line)
    if 0 < bare.count("[") <= MAX_COLUMNS:
        bare = _LIST.sub("x", bare)
    separators = max(bare.count(mark) for mark in "\t;|,")
    if max(separators + 1, len(bare.split(None, MAX_COLUMNS))) > MAX_COLUMNS:
        raise InputError(f"Line {number:,} has more than the limit of {MAX_COLUMNS:,} columns. {_FIX}")
