"""Users' names and values inside a message."""

from collections.abc import Iterable, Sequence
from typing import Any


def printable(text: Any) -> str:
    """Text without the control characters that a terminal would obey."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in str(text))


def listing(names: Sequence[Any], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def in_words(items: Iterable[str], last: str = "and") -> str:
    """The distinct items, as "a, b and c"."""
    *others, final = dict.fromkeys(items)
    return f"{', '.join(others)} {last} {final}" if others else final


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 layer" and "1,200 layers"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
