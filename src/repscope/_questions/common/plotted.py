"""What a figure is told of a result."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Plotted:
    """Arrays and names. Each figure adds its own, which mean what a result's fields of those names mean."""

    names: tuple[str, ...]  # of the sides or models
    metric: str
    beyond: str  # what a title adds under a control
    lower_is_closer: bool
    percent: str  # the level of the intervals, as "95%"
