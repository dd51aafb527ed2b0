"""Thresholded maps, beside the null of their maximum."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from repscope._chance.maps import MapTest
from repscope._questions.common.plotted import Plotted
from repscope._show.figures.labels import literal, name_ticks
from repscope._show.figures.marks import curve, ink, table
from repscope._show.figures.panels import Drawing, Keywords, Layout, Panel, title
from repscope._show.figures.style import BLUE, GREY, VERMILION, new_figure
from repscope.spaces import Space

_MOST_MAPS = 6
_SLICES = 4
_FEW_NAMES = 30
_MANY_POINTS = 2_000
_NO_EFFECT = "#d0d0d0"
_GAP = 1.1  # of a slice's width, from one to the next
_DIRECTIONS = ("left → right", "posterior → anterior")  # of the axes that can run across a slice


class ShownMap(NamedTuple):
    panel: str
    name: str
    meaning: str
    values: np.ndarray
    passes: np.ndarray
    peaks: list[int]  # from the highest


@dataclass(frozen=True, kw_only=True)
class MapPlot(Plotted):
    maps: list[ShownMap]
    space: Space
    tests: Mapping[str, MapTest]
    correction: str
    alpha: float


def layout(data: MapPlot) -> Layout:
    grid = data.space._grid
    has_slices = grid is not None and grid.like.kind == "NIfTI"
    draw, artist = (_draw_slices, AxesImage) if has_slices else (_draw_dots, Line2D)
    panels = {each.panel: Panel(partial(draw, data, each), artist) for each in data.maps}
    nulls = {"null" if name == next(iter(data.tests)) else f"null over {name}": name for name in data.tests}
    panels |= {panel: Panel(partial(_draw_null, data, name), Patch) for panel, name in nulls.items()}

    def whole(drawing: Drawing) -> Figure:
        by_size = np.argsort([-each.passes.sum() for each in data.maps], kind="stable")
        shown = [data.maps[place].panel for place in np.sort(by_size[:_MOST_MAPS])]
        drawing.check([*shown, *nulls])
        figure = new_figure(12, max(3.0 * len(shown), 2.4 * len(nulls), 3.8))
        grid = figure.add_gridspec(1, 2, width_ratios=(2.2, 1))
        maps, rest = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        for part, names in ((maps, shown), (rest, list(nulls))):
            for name, axes in zip(names, part.subplots(len(names), squeeze=False)[:, 0], strict=True):
                drawing.draw_own(name, axes)
        return figure

    return Layout(panels, whole)


def _title(data: MapPlot, own: ShownMap, axes: Axes) -> None:
    count = f"{own.passes.sum():,} of {data.space.centres:,} centres"
    title(axes, f"{literal(own.name, 60)}{data.beyond}: {count} pass")


def _draw_slices(data: MapPlot, own: ShownMap, axes: Axes, keywords: Keywords) -> None:
    """Slices through the highest peaks, across the axis along which the mask is thinnest or else axial."""
    import nibabel

    passes, z = own.passes, own.values
    ranks = np.zeros(len(z))
    peaks = own.peaks or [int(np.nanargmax(z))]
    ranks[peaks] = np.arange(len(peaks), 0, -1)
    image = nibabel.as_closest_canonical(data.space.to_image([np.where(passes, z, np.nan), ranks]))
    inside = np.argwhere(~np.isnan(image.get_fdata()[..., 1]))
    low, high = inside.min(axis=0), inside.max(axis=0) + 1
    box = image.get_fdata()[tuple(map(slice, low, high))]
    sizes = np.linalg.norm(image.affine[:3, :3], axis=0)
    lengths = sizes * (high - low)
    across = int(lengths.argmin()) if lengths.min() < lengths.max() / 2 else 2
    first, second = np.delete(np.arange(3), across)
    slices = np.moveaxis(box, across, 0)

    # The slices of the peaks come first, and then those with the most significant centres.
    by_peak, by_count = (
        np.nan_to_num(slices[..., 1]).max(axis=(1, 2)),
        np.isfinite(slices[..., 0]).sum(axis=(1, 2)),
    )
    shown = np.sort(np.lexsort((-by_count, -by_peak))[: min(_SLICES, np.count_nonzero(by_peak + by_count))])
    width = int(np.ceil(_GAP * slices.shape[1]))
    margin = [(0, 0), (0, width - slices.shape[1]), (0, 0), (0, 0)]
    padded = np.concatenate(np.pad(slices[shown], margin, constant_values=np.nan))
    mosaic = padded[: len(padded) - margin[1][1]].swapaxes(0, 1)
    style = {"origin": "lower", "aspect": sizes[second] / sizes[first], "interpolation": "nearest"}
    axes.imshow(0 * mosaic[..., 1], cmap=ListedColormap([_NO_EFFECT]), **style)
    limits = {"vmin": z[passes].min(), "vmax": z[passes].max()} if passes.any() else {"vmin": 0, "vmax": 1}
    table(axes, mosaic[..., 0], {"colorbar": passes.any(), **keywords}, own.meaning, **style, **limits)
    axes.images[-1].set_cmap(axes.images[-1].get_cmap().with_extremes(bad="none"))

    middles = np.tile((low + high - 1) / 2, (len(shown), 1))
    middles[:, across] = low[across] + shown
    levels = nibabel.affines.apply_affine(image.affine, middles)[:, across]
    ticks = width * np.arange(len(shown)) + (slices.shape[1] - 1) / 2
    axes.set_xticks(ticks, [f"{'xyz'[across]} = {level:z.0f} mm" for level in levels])
    axes.set(yticks=[], xlabel=_DIRECTIONS[first], frame_on=False)
    axes.tick_params(length=0)
    _title(data, own, axes)


def _draw_dots(data: MapPlot, own: ShownMap, axes: Axes, keywords: Keywords) -> None:
    """Centres at their places, from above and for a surface from the side; or else z by time or by name."""
    space, passes, z = data.space, own.passes, own.values
    if space.coordinates is None or space.times is not None:
        x, y, of_dots = np.arange(len(z)) if space.times is None else space.times, z, np.arange(len(z))
        axes.set(xlabel="centre" if space.times is None else "time", ylabel=own.meaning)
        axes.axhline(0, color=GREY, linestyle=":")
        if space.times is None and space.names is not None and len(z) <= _FEW_NAMES:
            name_ticks(axes.xaxis, space.names)
    else:
        (x, y, up), of_dots = space.coordinates.T, np.arange(len(z))
        if space._grid is not None:
            beside = y - y.min() + x.min() + _GAP * np.ptp(x)
            x, y, of_dots = np.r_[x, beside], np.r_[y, up - up.mean() + y.mean()], np.tile(of_dots, 2)
        views = "from above, and from the right" if space._grid else "from above"
        axes.set(aspect="equal", xticks=[], yticks=[], xlabel=views, frame_on=False)
    many = len(z) > _MANY_POINTS
    dots: Keywords = {"marker": "o", "linestyle": "", "markersize": 2 if many else 4, "rasterized": many}
    axes.plot(x, y, color=_NO_EFFECT, markeredgewidth=0, **dots)
    curve(
        axes, x[passes[of_dots]], y[passes[of_dots]], keywords, markeredgewidth=0, label="significant", **dots
    )
    _title(data, own, axes)


def _draw_null(data: MapPlot, name: str, axes: Axes, keywords: Keywords) -> None:
    test = data.tests[name]
    axes.hist(test.null, **{"bins": 30, "color": GREY, "label": "draws", **keywords})
    threshold = np.quantile(test.null, 1 - data.alpha, method="higher")
    axes.axvline(threshold, color=ink(), linestyle=":", label=f"family-wise p = {data.alpha:g}")
    colour = VERMILION if np.any(test.pvalues <= data.alpha) else BLUE
    axes.axvline(np.nanmax(test.heights), color=colour, label="observed")
    statistic = "t" if name == "subjects" else "z"
    axes.set(
        xlabel=f"largest {statistic if data.correction == 'max' else 'TFCE'} of all centres", ylabel="draws"
    )
    title(axes, f"The null over {name}")
