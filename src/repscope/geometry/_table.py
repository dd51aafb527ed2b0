"""A profile's table as text, for the command and the report."""

import math
from typing import Any, NamedTuple

from repscope._show.text import figure
from repscope.geometry._columns import COLUMNS
from repscope.geometry._profile import Profile

_BY_CLASS = ("collapse", "adjusted_pvalue", "probe")


class ProfileTable(NamedTuple):
    """Text to show: the headings, a row for each layer, and what the headings mean."""

    header: list[str]
    rows: list[list[str]]
    legend: list[tuple[str, str]]


def tables(profile: Profile) -> list[ProfileTable]:
    """One table of what needs no labels and one of what does, so that each fits a terminal."""
    rows, found = profile.rows(), []
    for by_class in (False, True):
        if columns := [
            c for c in COLUMNS if c.heading and c.key in rows[0] and (c.part in _BY_CLASS) == by_class
        ]:
            lines = []
            for layer, row in zip(profile.layers, rows, strict=True):
                verdict = layer._classes if by_class else layer._shape
                lines.append(
                    [layer.name, *(_text(row[c.key], row.get(f"{c.key}_at_least")) for c in columns), verdict]
                )
            legend = [(c.heading, c.meaning) for c in columns if c.meaning]
            found.append(ProfileTable(["layer", *(c.heading for c in columns), "verdict"], lines, legend))
    return found


def _text(value: Any, at_least: bool | None) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    if value is None or math.isnan(value):
        return "-"
    if at_least:
        return f"≥{figure(value)}"
    return f"{value:,}" if isinstance(value, int) else figure(value)
