"""How a flag is declared. A group of flags is a dataclass, whose fields have the library's names."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, dataclass_transform

from cyclopts import Parameter, Token


def argument(metavar: str, text: str) -> Parameter:
    return Parameter(metavar=metavar, help=text)


def option(metavar: str, text: str, *flags: str, **more: Any) -> Parameter:
    """A flag with a value, which may start with a dash. Without `flags`, it is named after its field."""
    return Parameter(flags, metavar=metavar, help=text, allow_leading_hyphen=True, **more)


def several(metavar: str, text: str) -> Parameter:
    """A flag with one value or more, as a shell pattern gives them."""
    return Parameter(metavar=metavar, help=text, consume_multiple=1)


def whole(text: str, *flags: str) -> Parameter:
    return option("N", text, *flags, converter=_as_whole)


def switch(text: str) -> Parameter:
    return Parameter(help=text)


def _as_whole(hint: Any, tokens: Sequence[Token]) -> int:
    """cyclopts would round 1.5."""
    if not tokens[-1].value.lstrip("+-").replace("_", "").isdecimal():
        raise ValueError(f"{tokens[-1].value!r} is not a whole number.")
    return int(tokens[-1].value)


@Parameter(name="*")
@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True)
class Flags:
    """A group of flags, each with a default. A command that needs other defaults extends the group."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    def check(self) -> None:
        """Refuse what can be refused before the work."""

    def keywords(self) -> dict[str, Any]:
        """The flags as the library takes them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
