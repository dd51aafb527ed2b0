"""An option inside a message, spelled as its reader would type it: a keyword, a flag or a TOML key."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Spelling = Callable[[str, Any], str]  # from the name of an option in Python, and its value or `...`


class _Written(str):
    """A value that is shown as it is written, without quotes."""

    __repr__ = str.__str__


AS_RDM = _Written("rs.RDM(...)")  # as in Fix(control=AS_RDM)
ONE_PER_LAYER = _Written("rs.Features(...)")  # whose layers then count as subjects


def as_keyword(option: str, value: Any) -> str:
    return f"{option}=" if value is ... else f"{option}={value!r}"


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=as_keyword)


@contextmanager
def spelled(spelling: Spelling) -> Iterator[None]:
    """Spell options this way in the messages that the block makes."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


class Fix:
    """Options to set, by their names in Python: `Fix(shuffle="between")`, or `Fix(groups=...)` for any value.

    It is spelled when it becomes text, so a message that holds one must not be made at import.
    """

    def __init__(self, **options: Any) -> None:
        self.options = options

    def __str__(self) -> str:
        spell = _spelling.get()
        return " with ".join(spell(option, value) for option, value in self.options.items())

    __repr__ = __str__
