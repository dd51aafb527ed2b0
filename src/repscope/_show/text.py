"""Results as text for a terminal."""

import math
import textwrap

from repscope._base import printable

_WIDTH = 100


def wrap(text: str, lead: str, hanging: int | None = None) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * (hanging or len(lead)),
        break_on_hyphens=False,
        break_long_words=False,
    )


def wrap_note(note: str) -> str:
    return wrap(note, "note: ")


def figure(value: float) -> str:
    """A number to about three digits, without an exponent where people would not write one."""
    if math.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if 1000 <= abs(float(f"{value:.3g}")) < 1e9 else f"{value:.3g}"
