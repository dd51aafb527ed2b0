"""What every `plot()` does: choose a panel, hand it the user's keywords, and share the axes politely."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from repscope._base import InputError, listing, one_of
from repscope._show.figures.labels import extent, fitted, has_lost_names, is_narrow
from repscope._show.figures.style import new_figure, preferred

Keywords = dict[str, Any]
_IMAGE_OPTIONS = ("vmin", "vmax", "aspect", "colorbar")
_BY_PLACE = "number, or place in order"
_HEIGHT_PER_KEY = 30  # points of the axes, about three times what a line of a legend takes
_ONE_PANEL = (5.4, 4.0)  # inches
_written: WeakKeyDictionary[Text, str] = WeakKeyDictionary()  # to tell our titles and labels from the user's


@dataclass(frozen=True)
class Panel:
    """One thing that a result can draw.

    Attributes:
        draw: From axes and the user's keywords, under their full names, as in linewidth for lw.
        artist: The kind of thing that those keywords style.
        options: Keywords that `draw` takes beside the artist's properties.
        is_full: Whether the data leave no corner free, so that a legend must go under the axes.
    """

    draw: Callable[[Axes, Keywords], None]
    artist: type[Artist] = Line2D
    options: tuple[str, ...] = ()
    is_full: bool = False

    def takes(self, keyword: str) -> bool:
        own = ("legend", *self.options, *(_IMAGE_OPTIONS if self.artist is AxesImage else ()))
        return keyword in own or hasattr(self.artist, f"set_{keyword}")


class Drawing:
    """One call of `plot()`. Each keyword goes to the panels that take it."""

    def __init__(self, panels: Mapping[str, Panel], keywords: Keywords) -> None:
        self.panels, self._keywords = panels, keywords

    def check(self, names: Sequence[str]) -> None:
        """Refuse a keyword that none of these panels takes."""
        for keyword in self._keywords:
            if not any(self.panels[name].takes(keyword) for name in names):
                kinds = dict.fromkeys(self.panels[name].artist.__name__ for name in names)
                raise InputError(
                    f"plot() got {keyword}=, which does not apply to {listing(names)}. Pass a property of "
                    f"matplotlib's {' or '.join(kinds)}, or another panel=: {', '.join(self.panels)}."
                )

    def draw(self, name: str, axes: Axes, *, legend: bool = True) -> None:
        panel = self.panels[name]
        taken = {keyword: value for keyword, value in self._keywords.items() if panel.takes(keyword)}
        keywords = normalize_kwargs(taken, panel.artist)
        is_asked_for = keywords.pop("legend", None)
        texts = (_title_of(axes), axes.xaxis.label, axes.yaxis.label)
        before = [text.get_text() for text in texts]
        panel.draw(axes, keywords)
        for text, earlier, vague in zip(texts, before, ("", "value", "score"), strict=True):
            _settle(text, earlier, vague)
        if has_lost_names(axes.xaxis) and _written.get(axes.xaxis.label) == axes.get_xlabel():
            _written[axes.set_xlabel(_BY_PLACE)] = _BY_PLACE
        if legend and (is_asked_for or (is_asked_for is None and _has_room_for_legend(axes, panel))):
            _add_legend(axes, below=panel.is_full)

    def draw_own(self, name: str, axes: Axes, *, legend: bool = True) -> None:
        """The same in a figure of our own, whose style is ours to choose."""
        self.draw(name, axes, legend=legend)
        _open_frame(axes)

    def legend(self, figure: Figure, loc: Any = "outside lower center", columns: int = 2) -> None:
        """One legend for all the panels of a figure."""
        if self._keywords.get("legend", True) and (keys := _keys(figure.axes)):
            size = preferred("legend.fontsize", "small")
            figure.legend(keys.values(), keys, loc=loc, ncols=columns, fontsize=size, frameon=False)

    def in_a_row(
        self, names: Sequence[str], width: float, height: float, *, one_legend: bool = False, **grid: Any
    ) -> Figure:
        """A new figure of these panels. `grid` is for `Figure.subplots`."""
        self.check(names)
        figure = new_figure(width, height)
        for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False, **grid)[0], strict=True):
            self.draw_own(name, axes, legend=not one_legend)
        if one_legend:
            self.legend(figure, columns=3)
        return figure


class Layout(NamedTuple):
    """The panels of a result, the default first, and how its whole figure is made of them."""

    panels: Mapping[str, Panel]
    whole: Callable[[Drawing], Figure]

    def plot(self, ax: Axes | None, panel: str | None, keywords: Keywords) -> Figure | Axes:
        """With `ax`, one panel in it. Without, a new figure of `panel`, or the whole."""
        panels, whole = self
        drawing = Drawing(panels, keywords)
        if ax is None and panel is None:
            return whole(drawing)

        name = next(iter(panels)) if panel is None else one_of("panel", panel, panels)
        if ax is None:
            return drawing.in_a_row([name], *_ONE_PANEL)
        if not isinstance(ax, Axes):
            raise InputError(
                f"ax is of type {type(ax).__name__}, but must be one matplotlib Axes. Call plot() once for "
                f"each axes, and choose what to draw with panel=: {', '.join(panels)}."
            )
        drawing.check([name])
        drawing.draw(name, ax)
        return ax  # not its figure, which a notebook would show a second time


def side_by_side(width: float, height: float, **options: Any) -> Callable[[Drawing], Figure]:
    """A whole figure that is all the panels in a row."""
    return lambda drawing: drawing.in_a_row(list(drawing.panels), width, height, **options)


def one_panel(result: Any, panel: str, width: float, height: float, **keywords: Any) -> Figure:
    """A result's panel as a figure of this size, in inches."""
    figure = new_figure(width, height)
    _open_frame(result.plot(figure.subplots(), panel=panel, **keywords))
    return figure


def _open_frame(axes: Axes) -> None:
    if not axes.images:
        axes.spines[["top", "right"]].set_visible(False)


def title(axes: Axes, text: str) -> None:
    size = preferred("axes.titlesize", "small" if is_narrow(axes) else "medium")
    axes.set_title(fitted(text, axes, size), fontsize=size)


def _title_of(axes: Axes) -> Text:
    """The text that `set_title` writes to, which depends on the user's style."""
    if rcParams["axes.titlelocation"] == "center":
        return axes.title
    return getattr(axes, f"_{rcParams['axes.titlelocation']}_title", axes.title)


def _settle(text: Text, earlier: str, vague: str) -> None:
    """Put back a label that the user wrote. Of two results on one axes, say only what holds for both."""
    ours = _written.get(text)
    if earlier and earlier != ours:
        text.set_text(earlier)
        return
    if earlier == ours and text.get_text() != earlier:
        text.set_text(vague and (_shared_words(earlier, text.get_text()) or vague))
    _written[text] = text.get_text()


def _shared_words(first: str, second: str) -> str:
    pairs = zip(*(each.replace(",", " ,").split() for each in (first, second)), strict=False)
    shared = " ".join(word for word, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return shared.replace(" ,", ",").removesuffix(" of").removesuffix(",")


def _has_room_for_legend(axes: Axes, panel: Panel) -> bool:
    """A long legend under small axes would squeeze them, and their neighbours too."""
    return not panel.is_full or len(_keys([axes])) * _HEIGHT_PER_KEY <= extent(axes)[1]


def _add_legend(axes: Axes, *, below: bool) -> None:
    if not (keys := _keys([axes])):
        return
    options: Keywords = {"fontsize": preferred("legend.fontsize", "x-small" if is_narrow(axes) else "small")}
    if below:
        labels = axes.xaxis.get_tightbbox() or axes.bbox
        drop = ScaledTranslation(0, (labels.y0 - axes.bbox.y0) / axes.figure.dpi, axes.figure.dpi_scale_trans)
        options |= {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": axes.transAxes + drop,
        }
        options |= {"frameon": False, "borderaxespad": 0, "labelspacing": 0.25}
    axes.legend(keys.values(), keys, **options)


def _keys(all_axes: Sequence[Axes]) -> dict[str, Any]:
    """What a legend shows, with each label once."""
    keys: dict[str, Any] = {}
    for axes in all_axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            keys.setdefault(label, handle)
    return keys
