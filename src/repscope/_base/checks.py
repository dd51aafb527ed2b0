"""Checks on plain options."""

import numbers
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from repscope._base.errors import InputError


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
        raise InputError(f"{option} is {value!r:.80}, but must be a whole number of at least {least}.")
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
