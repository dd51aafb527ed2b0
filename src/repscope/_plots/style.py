"""What all figures share: the palette, users' text kept as text, and saving."""

import re
import warnings
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from repscope._errors import InputError, warn
from repscope._files import PathLike, atomic

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#F0E442",
)
GREY = "#777777"  # chance, wherever it is drawn
FORMATS = ("png", "pdf", "svg", "jpg", "jpeg")
FONT_NOTE = (
    "The figure's font lacks some letters of the names, which are drawn as boxes. Add a font that has them "
    "to matplotlib's font.family, in rcParams or in the file matplotlibrc."
)
_MISSING_GLYPH = re.compile("Glyph .* missing|Matplotlib currently does not support")


class _Figure(Figure):
    """Shows itself in a notebook, which a figure made without pyplot otherwise does not."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """As matplotlib's, but letters that the font lacks give one note, not a warning each."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            super().savefig(*arguments, **options)
        others = [each for each in caught if not _MISSING_GLYPH.match(str(each.message))]
        for each in others:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
        if len(others) < len(caught):
            warn([FONT_NOTE])

    def _repr_png_(self) -> bytes:
        from io import BytesIO

        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float, height: float) -> Figure:
    """A figure, sized in inches, that needs no display and leaves pyplot's state alone."""
    figure = _Figure(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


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


def plot_format(path: PathLike) -> str:
    """The picture format that a file name asks for. Call it before long work, to refuse early."""
    ending = Path(path).suffix.lower().lstrip(".")
    if ending not in FORMATS:
        raise InputError(f"Cannot draw into {path}: its name must end in .png, .pdf, .svg or .jpg.")
    return ending


def save_figure(figure: Figure, path: PathLike, dpi: int = 130) -> None:
    ending = plot_format(path)
    with atomic(path) as scratch:
        figure.savefig(scratch, format=ending, dpi=dpi)
