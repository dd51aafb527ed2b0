"""Curves, baselines and tables that take the user's keywords, and can share axes with another result."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.lines import Line2D

from repscope._show.figures.labels import fitted
from repscope._show.figures.style import GREY, preferred

_LEFT_OUT = "#dddddd"


def ink() -> Any:
    """The colour of text in the user's style, which is not always black."""
    return rcParams["text.color"]


def curve(axes: Axes, x: Any, y: Any, keywords: dict[str, Any], **defaults: Any) -> Line2D:
    """A line in the axes' next colour. The user's keywords win over the defaults."""
    (line,) = axes.plot(x, y, **{"markersize": preferred("lines.markersize", 4), **defaults, **keywords})
    return line


def one_of_several(keywords: dict[str, Any], label: str) -> dict[str, Any]:
    """The keywords for one of a result's several curves: the user's label goes before its own."""
    return keywords | {"label": f"{keywords['label']}: {label}" if keywords.get("label") else label}


class Owner(NamedTuple):
    """Whether baselines must show whose they are, since the axes hold several results or may come to."""

    is_shown: bool

    @classmethod
    def on(cls, axes: Axes, keywords: dict[str, Any]) -> "Owner":
        """Call it before anything is drawn."""
        return cls(axes.has_data() or "label" in keywords or "color" in keywords)

    def colour(self, own: Any) -> Any:
        """That of a baseline, given that of the result."""
        return own if self.is_shown else GREY


def from_zero(axes: Axes, headroom: float = 0.08) -> None:
    """Show 0 on the y axis, and leave it free to grow for another curve."""
    axes.update_datalim([(1, 0)], updatex=False)
    if axes.lines:
        axes.lines[0].sticky_edges.y.append(0)
    axes.set_ymargin(headroom)
    axes.autoscale_view()


def table(
    axes: Axes,
    values: np.ndarray,
    keywords: dict[str, Any],
    meaning: str,
    *,
    reverse: bool = False,
    **defaults: Any,
) -> Colorbar | None:
    """An image, grey where it is NaN, and unless `colorbar=False` a bar that gives its `meaning`."""
    keywords = dict(keywords)
    has_bar = keywords.pop("colorbar", True)
    colours = colormaps[rcParams["image.cmap"]]
    defaults["cmap"] = (colours.reversed() if reverse else colours).with_extremes(bad=_LEFT_OUT)
    if "norm" in keywords or "clim" in keywords:  # matplotlib refuses limits beside a norm
        defaults = {name: value for name, value in defaults.items() if name not in ("vmin", "vmax")}
    image = axes.imshow(values, **{"interpolation": "nearest", **defaults, **keywords})
    axes.grid(False)
    if not has_bar:
        return None
    size = preferred("axes.labelsize", "small")
    bar = axes.figure.colorbar(image, ax=axes)
    bar.set_label(fitted(meaning, axes, size, upright=True), fontsize=size)
    bar.ax.tick_params(labelsize=preferred("ytick.labelsize", "small"))
    return bar
