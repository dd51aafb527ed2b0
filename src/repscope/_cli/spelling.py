"""Options inside the library's messages, spelled as the flags of the command that runs."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from cyclopts import Argument

from repscope._base.fixes import AS_RDM, ONE_PER_LAYER, as_keyword

LOAD_OPTIONS = ("layers", "layer_axis", "pool", "rdm", "ids", "stack")
Declared = Mapping[str, Argument]  # a command's flags, by the names of their fields

_side: ContextVar[str | None] = ContextVar("side", default=None)


@contextmanager
def reading(side: str) -> Iterator[None]:
    """Spell the options of `load` for this side, or for a "control"."""
    token = _side.set(side)
    try:
        yield
    finally:
        _side.reset(token)


def as_flag(flags: Declared, option: str, value: Any) -> str:
    side = _side.get() if option in LOAD_OPTIONS else None
    if side and option == "rdm" and value:
        option, value, side = side, AS_RDM, None
    if side == "control":
        return f"rs.load(..., {as_keyword(option, value)}) in Python (flags do not apply to a control)"

    if value is AS_RDM and f"{option}_rdm" in flags:
        return flags[f"{option}_rdm"].name
    if value is AS_RDM and "rdm" in flags:
        return _typed(flags["rdm"], option)
    if value is ONE_PER_LAYER and "split" in flags:
        return _typed(flags["split"], option)
    if (value is None or value is False) and f"no_{option}" in flags:
        return flags[f"no_{option}"].name
    typed = [_typed(flags[name], value) for name in _fields_of(flags, option, side)]
    return " or ".join(typed) or f"{as_keyword(option, value)} (a keyword in Python)"


def _fields_of(flags: Declared, option: str, side: str | None) -> list[str]:
    """The option's one flag; or if each side has its own, that of the side being read, or else all."""
    if option in flags:
        return [option]
    own = [name for name in flags if name.rpartition("_")[0] == option and option in LOAD_OPTIONS]
    return [name for name in own if side is None or name == f"{option}_{side}"]


def _typed(flag: Argument, value: Any) -> str:
    if value is None or value is False:
        return f"no {flag.name}"
    if value is ... or value is True or flag.is_flag():
        return flag.name
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"{flag.name} {shlex.quote(text)}"
