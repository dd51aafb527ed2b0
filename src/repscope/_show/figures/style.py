"""What all figures share: the palette, the user's style, and saving."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

from matplotlib import rc_context, rcParams, rcParamsDefault
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from repscope._base import InputError, Note, warn
from repscope._base.files import PathLike, atomic
from repscope._show.figures.postscript import opaque_copy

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
FORMATS = ("png", "pdf", "svg", "eps", "ps", "jpg", "jpeg")
REAL_FONTS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}  # TrueType; many publishers refuse Type 3
FONT_NOTE = (
    "The figure's font lacks some letters of the names, which are drawn as boxes. Add a font that has them "
    "to matplotlib's font.family, in rcParams or in the file matplotlibrc."
)
_MISSING_GLYPH = re.compile("Glyph .* missing|Matplotlib currently does not support")


class _Figure(Figure):
    """Shows itself in a notebook, which a figure made without pyplot otherwise does not."""

    def add_subplot(self, *arguments: Any, **options: Any) -> Any:
        axes = super().add_subplot(*arguments, **options)
        axes.set_prop_cycle(preferred("axes.prop_cycle", cycler(color=PALETTE)))
        return axes

    def savefig(self, fname: Any, **options: Any) -> None:
        """As matplotlib's, but with real fonts, and with one note for all the letters that the font lacks."""
        ending = Path(fname).suffix[1:] if isinstance(fname, str | os.PathLike) else ""
        ending = (options.get("format") or ending or rcParams["savefig.format"]).lower()
        figure = opaque_copy(self) if ending in ("eps", "ps") else self
        # PdfPages writes its fonts when it is closed, and they must be of the type that the pages use.
        fonts = {} if hasattr(fname, "attach_note") else REAL_FONTS
        with warnings.catch_warnings(record=True) as caught, rc_context(fonts):
            warnings.simplefilter("always")
            Figure.savefig(figure, fname, **options)
        others = [each for each in caught if not _MISSING_GLYPH.match(str(each.message))]
        for each in others:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
        if len(others) < len(caught):
            warn([Note("font-lacks-letters", FONT_NOTE)])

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


def preferred(setting: Any, ours: Any) -> Any:
    """The user's value of one of matplotlib's settings, or ours if they left it alone."""
    return ours if rcParams[setting] == rcParamsDefault[setting] else rcParams[setting]


def plot_format(path: PathLike) -> str:
    """The picture format that a file name asks for. Call it before long work, to refuse early."""
    ending = Path(path).suffix.lower().lstrip(".")
    if ending not in FORMATS:
        raise InputError(
            f"Cannot draw into {path}: its name must end in .png, .pdf, .svg, .eps, .ps or .jpg."
        )
    return ending


def save_figure(figure: Figure, path: PathLike, dpi: int = 130) -> None:
    ending = plot_format(path)
    # An open file, since PostScript would take the scratch file's name for its title.
    with atomic(path) as scratch, open(scratch, "wb") as file:
        figure.savefig(file, format=ending, dpi=dpi)
