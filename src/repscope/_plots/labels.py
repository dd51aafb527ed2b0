"""Users' names as labels: kept as text, and fitted to the room that there is."""

import math
import textwrap
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import Formatter, Locator, MaxNLocator, ScalarFormatter

from repscope._errors import InputError
from repscope._plots.style import preferred

_LETTER_WIDTH = 0.56  # of an average letter, over the font's size
_TICK_SPACING = 1.35  # the least distance between names along an axis, over the font's size
_NAMES_SHARE = 0.25  # of a panel, the most that the names along one axis should take
_SHORTEST_NAME, _LONGEST_NAME = 9, 20
_MOST_TICKS = 26
_SHORTEST_LINE = 16


def literal(text: Any, longest: int = 40) -> str:
    """A user's name for something as a label: shortened, and never read as mathematics."""
    name = "".join(char if char.isprintable() else " " for char in str(text))
    if len(name) > longest:
        name = f"{name[: longest // 2 - 1]}…{name[-(longest // 2) :]}"
    return name.replace("$", r"\$")


def literals(names: Sequence[str], longest: int) -> list[str]:
    """Labels for several names. If shortening would make some alike, the ends that all share are cut."""
    labels = [literal(name, longest) for name in names]
    if len(set(labels)) == len(set(names)):
        return labels
    start = _shared_length(names)
    end = _shared_length([name[start:][::-1] for name in names])
    before, after = ("…" if start else ""), ("…" if end else "")
    return [literal(f"{before}{name[start : len(name) - end]}{after}", longest) for name in names]


def _shared_length(names: Sequence[str]) -> int:
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))


def in_legend(label: str) -> str:
    """matplotlib hides a label that begins with an underscore."""
    return f" {label}" if label.startswith("_") else label


def chosen_names(given: Any, own: Sequence[str]) -> tuple[str, ...]:
    """The user's `names=`, or else the result's own."""
    if given is None:
        return tuple(own)
    is_list = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    if not is_list or len(given) != len(own):
        raise InputError(f"names is {given!r}, but must be {len(own)} texts, in place of {tuple(own)!r}.")
    return tuple(given)


def extent(axes: Axes) -> tuple[float, float]:
    """The width and height of axes in points, before any layout that is still to come."""
    return 72 * axes.bbox.width / axes.figure.dpi, 72 * axes.bbox.height / axes.figure.dpi


def _points(size: str | float) -> float:
    return FontProperties(size=size).get_size_in_points()


def letters_across(length: float, size: str | float) -> int:
    return int(length / (_LETTER_WIDTH * _points(size)))


def fitted(text: str, axes: Axes, size: str | float, *, upright: bool = False) -> str:
    """Text in lines that are no longer than the axes are wide, or high."""
    width = max(_SHORTEST_LINE, letters_across(extent(axes)[upright], size))
    lines = (
        textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
        for line in text.split("\n")
    )
    return "\n".join(lines)


def short_names(names: Sequence[str], room: float, size: str | float) -> list[str]:
    """Labels of about `room` points, or longer if that is needed to tell them apart."""
    fitting = min(max(letters_across(room, size), _SHORTEST_NAME), _LONGEST_NAME)
    labels = literals(names, fitting)
    return labels if len(set(labels)) == len(set(names)) else literals(names, _LONGEST_NAME)


def name_ticks(axis: Axis, names: Sequence[str]) -> None:
    """Name the places 0, 1, 2 and so on. If an earlier curve gave them other names, number them instead."""
    earlier = axis.get_major_locator()
    if isinstance(earlier, _Numbers):
        return
    if isinstance(earlier, _Places) and earlier.names != tuple(names):
        axis.set_major_locator(_Numbers(integer=True))
        axis.set_major_formatter(ScalarFormatter())
        axis.set_tick_params(rotation=0)
        return

    is_x = axis is axis.axes.xaxis
    size = preferred("xtick.labelsize" if is_x else "ytick.labelsize", "small")
    labels = short_names(names, _NAMES_SHARE * extent(axis.axes)[is_x], size)
    axis.set_major_locator(_Places(tuple(names), _TICK_SPACING * _points(size)))
    axis.set_major_formatter(_Names(labels))
    axis.set_tick_params(labelsize=size, rotation=90 if is_x else 0)
    axis.set_tick_params(which="minor", length=0)


def whole_ticks(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator("auto", integer=True))


class _Places(Locator):
    """As many of the named places as fit when the figure is drawn."""

    def __init__(self, names: tuple[str, ...], spacing: float) -> None:
        self.names, self._spacing = names, spacing

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        length = extent(axis.axes)[axis.axis_name == "y"]
        fitting = min(max(1, int(length / self._spacing)), _MOST_TICKS)
        return list(range(0, len(self.names), math.ceil(len(self.names) / fitting)))


class _Numbers(MaxNLocator):
    """Places that have more than one name."""


class _Names(Formatter):
    def __init__(self, labels: list[str]) -> None:
        self._labels = labels

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self._labels[round(x)] if 0 <= round(x) < len(self._labels) else ""
