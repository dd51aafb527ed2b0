"""What commands print. Users' text stays text."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from repscope._base import printable


def say(text: str = "") -> None:
    print(printable(text))


def tell(text: str) -> None:
    """Print what is no part of the result."""
    print(printable(text), file=sys.stderr, flush=True)


def tell_notes(notes: Iterable[str]) -> None:
    for note in notes:
        tell(f"note: {note}")


def print_json(**content: Any) -> None:
    print(json.dumps({"format": 1, **content}, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns that are never cut short, so that a pipe gets what a terminal gets."""
    lines = [list(header), *([printable(cell).replace("\n", " ") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
