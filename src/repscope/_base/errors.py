"""Refusals."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from repscope._base.fixes import Fix
from repscope._base.words import printable


class InputError(ValueError):
    """The input cannot give a trustworthy answer. The message has the value found and the fix."""

    __module__ = "repscope"
    file: Path | None = None  # the file that the message already names as its subject

    def __str__(self) -> str:
        return printable(super().__str__())


class AmbiguousInput(InputError):
    """The input can be read in several ways, and the answer depends on which.

    Attributes:
        found: What was found, in words.
        readings: For each reading, the options that choose it. `fix.options` holds them as keywords.
    """

    __module__ = "repscope"

    def __init__(self, found: str, readings: Mapping[str, Fix]) -> None:
        ways = [f"For {reading}, use {fix}." for reading, fix in readings.items()]
        super().__init__(" ".join([found, *ways]))
        self.found, self.readings = found, dict(readings)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.found, self.readings), {"args": self.args}


class UndefinedError(InputError):
    """A measure has no value for one layer. Other layers of the same model may still have one."""


@contextmanager
def in_context(before: str = "", after: str = "") -> Iterator[None]:
    """Put words around a refusal of the block, which keeps its type and its fields."""
    try:
        yield
    except InputError as error:
        error.args = (f"{before}{error.args[0]}{after}",)
        raise
