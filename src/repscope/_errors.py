"""Refusals and warnings, and the checks on plain options that raise them."""

import numbers
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from types import FrameType
from typing import Any


class InputError(ValueError):
    """The input cannot give a trustworthy answer. The message has the value found and the fix."""

    __module__ = "repscope"

    def __str__(self) -> str:
        return printable(super().__str__())


class DataWarning(UserWarning):
    """The answer stands, but something about the data changes how to read it."""

    __module__ = "repscope"


class UndefinedError(InputError):
    """A measure has no value for one layer. Other layers of the same model may still have one."""


class Note(str):
    """A note about one side of a comparison. It begins with `side`, which a study replaces by a name."""

    side: str

    @classmethod
    def on(cls, side: str, rest: str) -> "Note":
        note = cls(side + rest)
        note.side = side
        return note


def printable(text: Any) -> str:
    """Text without the control characters that a terminal would obey."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in str(text))


def warn(notes: Iterable[str]) -> None:
    """Issue each note as a `DataWarning` that points at the caller's own line."""
    package, level = os.path.dirname(__file__) + os.sep, 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    for note in notes:
        warnings.warn(printable(note), DataWarning, stacklevel=level)


def listing(names: Sequence[Any], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def one_of(option: str, value: Any, allowed: Collection[str]) -> str:
    """`value` if it is one of the allowed names; otherwise a refusal that lists them."""
    if isinstance(value, str) and value in allowed:
        return value
    close = get_close_matches(str(value).lower(), list(allowed), n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"{option} is {value!r}, but must be one of: {', '.join(allowed)}.{hint}")


def whole_number(option: str, value: Any, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{option} is {value!r}, but must be a whole number of at least {least}.")
    return int(value)


def positive(option: str, value: Any) -> float:
    """`value` as a float, if it is finite and above zero."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < float("inf"):
        raise InputError(f"{option} is {value!r}, but must be a number above 0.")
    return float(value)


def fraction(option: str, value: Any, example: float) -> float:
    """`value` as a float, if it lies strictly between 0 and 1."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise InputError(f"{option} is {value!r}, but must lie between 0 and 1, such as {example}.")
    return float(value)


def refuse_newer(what: str, version: int, readable: int) -> None:
    """Refuse a stored file whose format came after this release."""
    if version > readable:
        raise InputError(
            f"{what} has format {version}, and this repscope reads up to {readable}. Upgrade repscope."
        )
