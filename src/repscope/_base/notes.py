"""What is said beside an answer. Code goes by a note's `code`, and never by its words."""

import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import Any, Self

from repscope._base.words import printable

_PACKAGE = Path(__file__).parents[1]


class DataWarning(UserWarning):
    """The answer stands, but something about the data changes how to read it. `args[0]` is the `Note`."""

    __module__ = "repscope"

    def __str__(self) -> str:
        return printable(super().__str__())


class Note(str):
    """Something true about an answer. It is text, with fields for programs.

    Attributes:
        code: Its kind, such as "constant-layer". Its words may change, and its code does not.
        about: The side, model or layer that it is about, with which its text begins; or None.
        facts: Values that the text gives, by name.
    """

    code: str
    about: str | None
    facts: dict[str, Any]
    _warns = True

    def __new__(cls, code: str, text: str, /, about: str | None = None, **facts: Any) -> Self:
        """`text` is what follows `about`."""
        note = super().__new__(cls, (about or "") + text)
        note.code, note.about, note.facts = code, about, facts
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        return str.__new__, (type(self), str(self)), vars(self)

    def of(self, about: str) -> Self:
        """This note as one about a side, whose label then leads it."""
        return self._rewritten(about, f": {self}")

    def renamed(self, about: str) -> Self:
        """This note with another name for what it is about."""
        return self._rewritten(about, self._rest)

    @property
    def _rest(self) -> str:
        return self[len(self.about or "") :]

    def _rewritten(self, about: str, rest: str) -> Self:
        note = str.__new__(type(self), about + rest)
        vars(note).update(vars(self), about=about)
        return note


class Aside(Note):
    """A note that says nothing against the data, and so raises no warning."""

    _warns = False


class Withheld(Aside):
    """A field of a result has no value that can be trusted. It is NaN, and the verdict gives this cause."""

    def __new__(cls, field: str, cause: str) -> Self:
        return super().__new__(cls, "withheld", cause, field=field)


class Undefined(Withheld):
    """A number is withheld because of something odd in the data, which deserves a warning too."""

    _warns = True


def as_note(text: str, code: str = "given") -> Note:
    """A note from a user or from a stored file, which may be plain text."""
    return text if isinstance(text, Note) else Note(code, text)


def distinct(notes: Iterable[Note]) -> tuple[Note, ...]:
    return tuple(dict.fromkeys(notes))


def warn(notes: Iterable[Note]) -> None:
    """Issue each note as a `DataWarning` that points at the caller's own line."""
    cautions = [note for note in notes if note._warns]
    if not cautions:
        return
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame, level = frame.f_back, level + 1
    for note in cautions:
        warnings.warn(DataWarning(note), stacklevel=level)
