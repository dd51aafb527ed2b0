"""Users' names as labels: kept as text, and fitted to the room that there is."""

import math
import re
import textwrap
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import Formatter, Locator, MaxNLocator, ScalarFormatter

from repscope._base import InputError
from repscope._show.figures.style import preferred

_LETTER_WIDTH = 0.56  # of an average letter, over the font's size
_TICK_SPACING = 1.35  # the least distance between names along an axis, over the font's size
_NAMES_SHARE = 0.25  # of a panel, the most that the names along one axis should take
_SHORTEST_NAME, _LONGEST_NAME = 9, 20
_MOST_TICKS = 26
_SHORTEST_LINE = 16
_LONGEST_LEVEL_NAME = 4  # longer ones are turned upright along the x axis
_NARROW = 216  # points; axes under this width get smaller titles and legends
_NUMBERED_LAYER = re.compile(r"layer([0-9]{1,6})")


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


def pair_line(names: Sequence[str]) -> str:
    """The first line of a title, if the sides have names."""
    return "" if tuple(names) == ("x", "y") else " with ".join(literals(names, 24)) + "\n"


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


def is_narrow(axes: Axes) -> bool:
    return extent(axes)[0] < _NARROW


def fitted(text: str, axes: Axes, size: str | float, *, upright: bool = False) -> str:
    """Text in lines no longer than the axes are wide, or high. It breaks at punctuation if it can."""
    width = max(_SHORTEST_LINE, letters_across(extent(axes)[upright], size))
    lines: list[str] = []
    for paragraph in text.split("\n"):
        first, *phrases = re.split(r"(?<=[,;.]) | (?=\()", paragraph)
        lines.append(first)
        for phrase in phrases:
            if len(lines[-1]) + 1 + len(phrase) <= width:
                lines[-1] += f" {phrase}"
            else:
                lines.append(phrase)
    return "\n".join(
        textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in lines
    )


def short_names(names: Sequence[str], room: float, size: str | float) -> list[str]:
    """Labels of about `room` points, or longer if that is needed to tell them apart."""
    fitting = min(max(letters_across(room, size), _SHORTEST_NAME), _LONGEST_NAME)
    labels = literals(names, fitting)
    return labels if len(set(labels)) == len(set(names)) else literals(names, _LONGEST_NAME)


def name_ticks(axis: Axis, names: Sequence[str]) -> None:
    """Name the places 0, 1, 2 and so on. If another result gave them other names, number them instead."""
    earlier = axis.get_major_locator()
    if isinstance(earlier, _Places) and earlier.names == tuple(names):
        return
    if isinstance(earlier, _Places | _LayerNumbers | _Unnamed):
        axis.set_major_locator(_Unnamed("auto", integer=True))
        axis.set_major_formatter(ScalarFormatter())
        axis.set_tick_params(rotation=0)
        return

    is_x = axis is axis.axes.xaxis
    size = preferred("xtick.labelsize" if is_x else "ytick.labelsize", "small")
    labels = short_names(names, _NAMES_SHARE * extent(axis.axes)[is_x], size)
    if numbers := _layer_numbers(names):
        labels = list(map(str, numbers))
    longest = max(map(len, labels))
    is_level = is_x and longest <= _LONGEST_LEVEL_NAME
    spacing = _LETTER_WIDTH * (longest + 2) if is_level else _TICK_SPACING
    axis.set_major_locator(_Places(tuple(names), spacing * _points(size)))
    axis.set_major_formatter(_Names(labels))
    axis.set_tick_params(labelsize=size, rotation=90 if is_x and not is_level else 0)
    axis.set_tick_params(which="minor", length=0)


def depths_of(axis: Axis, names: Sequence[str]) -> np.ndarray:
    """Label an axis for a curve over these layers, and say where each goes, in step with any other curve."""
    earlier, numbers = axis.get_major_locator(), _layer_numbers(names)
    if len(names) == 1 and (alone := _NUMBERED_LAYER.fullmatch(names[0])):
        numbers = [int(alone[1])] if isinstance(earlier, _LayerNumbers) or int(alone[1]) > 0 else []
    if isinstance(earlier, _Places) and set(names) <= set(earlier.names):
        places = {name: place for place, name in enumerate(earlier.names)}
        return np.array([places[name] for name in names])
    if numbers and not isinstance(earlier, _Places | _Unnamed):
        axis.set_major_locator(_LayerNumbers("auto", integer=True))
        return np.array(numbers)
    name_ticks(axis, names)
    return np.arange(len(names))


def has_lost_names(axis: Axis) -> bool:
    return isinstance(axis.get_major_locator(), _Unnamed)


def _layer_numbers(names: Sequence[str]) -> list[int]:
    """The numbers of several layers that are named layer0, layer1 and so on, in order; otherwise none."""
    numbers = [int(found[1]) for found in map(_NUMBERED_LAYER.fullmatch, names) if found]
    return numbers if len(numbers) == len(names) > 1 and numbers == sorted(set(numbers)) else []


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


class _LayerNumbers(MaxNLocator):
    """Places that are the numbers in the layers' names."""


class _Unnamed(MaxNLocator):
    """Places that have more than one name."""


class _Names(Formatter):
    def __init__(self, labels: list[str]) -> None:
        self._labels = labels

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self._labels[round(x)] if 0 <= round(x) < len(self._labels) else ""
