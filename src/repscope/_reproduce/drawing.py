"""What the figures of the claims share."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from repscope._show.figures.style import GREY, PALETTE, new_figure

_MARKERS = "osD^vP*"


def panels(count: int, **shared: Any) -> tuple[Figure, list[Any]]:
    figure = new_figure(max(5.0, 3.3 * count + 0.4), 3.5)
    axes = list(figure.subplots(1, count, squeeze=False, **shared)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def curves(panel: Any, table: pd.DataFrame, x: str, y: str, by: str, line: str = "-") -> None:
    """The mean of y against x, one curve for each value of `by`."""
    for place, (name, rows) in enumerate(table.groupby(by, sort=False)):
        mean = rows.groupby(x)[y].mean()
        label = name if isinstance(name, str) else f"{by} = {name:g}"
        colour, marker = PALETTE[place % len(PALETTE)], _MARKERS[place % len(_MARKERS)]
        panel.plot(mean.index, mean, color=colour, marker=marker, ms=5, mfc="none", ls=line, label=label)


def reference(panel: Any, x: Any, y: Any, label: str | None, line: str = "--") -> None:
    """What theory or chance predicts."""
    panel.plot(x, y, color=GREY, ls=line, lw=1.2, label=label, zorder=1)


def level(panel: Any, value: float, label: str | None) -> None:
    panel.axhline(value, color=GREY, ls="--", lw=1.2, label=label, zorder=1)


def legend_beside(panel: Any) -> None:
    """One legend for a row of panels that have no room for it."""
    panel.figure.legend(*panel.get_legend_handles_labels(), loc="outside right", frameon=False, fontsize=8)


def finish(
    panel: Any, xlabel: str, ylabel: str, log: Sequence[float] | None = None, legend: bool = True
) -> None:
    """Label a panel. `log` holds the values to mark on a logarithmic x axis."""
    if log is not None:
        ticks = sorted(set(log))
        ticks = ticks[:: 1 + len(ticks) // 8]
        panel.set_xscale("log")
        panel.set_xticks(ticks, [f"{tick:.4g}" for tick in ticks])
        panel.xaxis.set_minor_locator(NullLocator())
    panel.set(xlabel=xlabel, ylabel=ylabel)
    if legend:
        panel.legend(frameon=False, fontsize=8)
