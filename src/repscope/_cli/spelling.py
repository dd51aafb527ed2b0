"""Options inside the library's messages, spelled as flags."""

from typing import Any


def as_flag(option: str, value: Any) -> str:
    flag = f"--{option.replace('_', '-')}"
    return flag if value is ... or value is True else f"{flag} {value}"
