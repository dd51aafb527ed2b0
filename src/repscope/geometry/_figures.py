"""Figures of single geometry results, each with its baseline."""

from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from repscope._show.figures.labels import in_legend, literals, whole_ticks
from repscope._show.figures.marks import Owner, curve, from_zero, ink, one_of_several, table
from repscope._show.figures.panels import Keywords, Layout, Panel, side_by_side, title
from repscope._show.figures.style import BLUE, GREY, ORANGE, new_figure

_MOST_DOTS = 60
_ALONE = side_by_side(5.5, 3.3)  # the figure of a result that has one panel


def overlay(
    layouts: Mapping[str, Layout], ax: Axes | None, panel: str | None, keywords: Keywords
) -> Figure | Axes:
    """One panel of each layout on the same axes, under the layout's name."""
    axes = new_figure(6.4, 4.4).subplots() if ax is None else ax
    for layout, name in zip(layouts.values(), literals(list(layouts), 20), strict=True):
        layout.plot(axes, panel, one_of_several(keywords, in_legend(name)))
    return cast(Figure, axes.figure) if ax is None else ax


def spectrum_layout(kind: str, shares: np.ndarray, errors: np.ndarray, noise: np.ndarray | None) -> Layout:
    dots = {"marker": "." if len(errors) < _MOST_DOTS else "", "markersize": 6}

    def draw_spectrum(axes: Axes, keywords: Keywords) -> None:
        owner = Owner.on(axes, keywords)
        line = curve(axes, np.arange(1, len(shares) + 1), shares, keywords, label=kind, **dots)
        if noise is not None:
            colour = owner.colour(line.get_color())
            axes.plot(np.arange(1, len(noise) + 1), noise, "--", color=colour, label="white noise")
        axes.set(xlabel="Rank", ylabel="Share of the sum of squares", xscale="log", yscale="log")

    def draw_error(axes: Axes, keywords: Keywords) -> None:
        owner = Owner.on(axes, keywords)
        line = curve(axes, np.arange(len(errors)), errors, keywords, label=kind, **dots)
        if noise is not None:
            tails = np.sqrt(np.append(np.cumsum(noise[::-1])[::-1], 0))
            axes.plot(tails, "--", color=owner.colour(line.get_color()), label="white noise")
        axes.set(xlabel="Rank kept", ylabel="Least relative error")
        whole_ticks(axes.xaxis)

    panels = {"spectrum": Panel(draw_spectrum), "error": Panel(draw_error)}
    return Layout(panels, side_by_side(8.5, 3.3))


def dimension_layout(ks: np.ndarray, dimensions: np.ndarray, baselines: np.ndarray) -> Layout:
    def draw(axes: Axes, keywords: Keywords) -> None:
        owner = Owner.on(axes, keywords)
        colour = curve(axes, ks, dimensions, keywords, marker="o", label="measured").get_color()
        if not np.isnan(baselines).all():
            axes.plot(ks, baselines, "--", color=owner.colour(colour), label="Gaussian, same covariance")
        axes.set(xscale="log", xlabel="Scale k (neighbour k against 2k)", ylabel="Intrinsic dimension")
        axes.set_xticks(ks, [f"{k:,}" for k in ks])
        axes.set_xticks([], minor=True)
        from_zero(axes)

    return Layout({"dimension": Panel(draw)}, _ALONE)


def perturbation_layout(
    meaning: str, before: np.ndarray, after: np.ndarray, weyl: float, rank: int, sine: float, bound: float
) -> Layout:
    """`weyl` limits the shifts of the values, and `bound` the `sine` of the turn."""

    def draw_values(axes: Axes, keywords: Keywords) -> None:
        shown = min(len(before), max(10, rank + 5))
        ranks, old, new = np.arange(1, shown + 1), before[:shown], after[:shown]
        axes.use_sticky_edges = False
        axes.bar(ranks, 2 * weyl, bottom=old - weyl, color=GREY, alpha=0.3, width=0.5, label="Weyl allows")
        points = {"linestyle": "", "markersize": 6}
        curve(axes, ranks, old, one_of_several(keywords, "before"), marker="o", **points)
        curve(axes, ranks, new, one_of_several(keywords, "after"), marker="x", markeredgewidth=2, **points)
        axes.set(xlabel="Rank", ylabel=meaning)
        whole_ticks(axes.xaxis)

    def draw_turn(axes: Axes, keywords: Keywords) -> None:
        moved = axes.bar(["moved"], [sine], **keywords)
        allowed = axes.bar(["Davis–Kahan\nallows" if bound < 1 else "bound\n(vacuous)"], [bound], color=GREY)
        for bars in (moved, allowed):
            axes.bar_label(bars, fmt="%.3g")
        axes.set(ylabel=f"sin θ of the top-{rank} subspace")
        axes.margins(y=0.12)

    panels = {"values": Panel(draw_values), "turn": Panel(draw_turn, Rectangle)}
    return Layout(panels, side_by_side(8, 3.2, one_legend=True, width_ratios=(2, 1)))


def subspaces_layout(ranks: np.ndarray, sines: np.ndarray, threshold: float) -> Layout:
    def draw_turn(axes: Axes, keywords: Keywords) -> None:
        by_verdict = {"color": np.where(sines < threshold, BLUE, ORANGE)}
        defaults: Keywords = {"alpha": 0.6} if Owner.on(axes, keywords).is_shown else by_verdict
        axes.bar(ranks, sines, **defaults | keywords)
        axes.axhline(threshold, color=GREY, linestyle="--", label="stable below")
        meaning = "sin θ on resampling\n(95th percentile)"
        axes.set(xlabel="Rank of the leading subspace", ylabel=meaning, ylim=(0, 1.2))
        whole_ticks(axes.xaxis)

    return Layout({"turn": Panel(draw_turn, Rectangle)}, _ALONE)


def probe_layout(
    measure: str, ranks: np.ndarray, errors: np.ndarray, standard_errors: np.ndarray, chance: float
) -> Layout:
    """`errors` are 1 less the measure: shares of rows for accuracy, and otherwise plain numbers."""
    is_classifier = measure == "accuracy"

    def draw_error(axes: Axes, keywords: Keywords) -> None:
        owner, margin = Owner.on(axes, keywords), 2 * standard_errors
        line = curve(axes, ranks, errors, keywords, marker="o", label="probe, ± 2 standard errors")
        colour = line.get_color()
        axes.fill_between(ranks, errors - margin, errors + margin, color=colour, alpha=0.2, linewidth=0)
        guess = "commonest class" if is_classifier else "training mean"
        axes.axhline(chance, color=owner.colour(colour), linestyle="--", label=guess)
        meaning = "Held-out error" if is_classifier else f"Held-out error, 1 − {measure}"
        axes.set(xlabel="Principal components", ylabel=meaning, xscale="log")
        from_zero(axes)
        if is_classifier:
            axes.yaxis.set_major_formatter(PercentFormatter(1))

    return Layout({"error": Panel(draw_error)}, _ALONE)


def collapse_layout(
    values: dict[str, float], nulls: dict[str, np.ndarray], pvalues: dict[str, float]
) -> Layout:
    def draw(name: str, axes: Axes, keywords: Keywords) -> None:
        is_shared = Owner.on(axes, keywords).is_shown
        null, value = nulls[name][np.isfinite(nulls[name])], values[name]
        finite = np.append(null, value if np.isfinite(value) else 0)
        edges = np.linspace(0, 1.05 * max(finite.max(), 1e-9), 41)
        bars: Keywords = {"bins": edges.tolist()} | ({"alpha": 0.5} if is_shared else {"color": GREY})
        patches: Any = axes.hist(null, **bars | one_of_several(keywords, "shuffled labels"))[2]
        real: Keywords = {"color": patches[0].get_facecolor()[:3] if is_shared else BLUE, "linewidth": 2}
        label = one_of_several(keywords, "real labels")["label"]
        axes.axvline(value if np.isfinite(value) else edges[-1], label=label, **real)
        tested = f", p = {pvalues[name]:.2g}" if len(nulls[name]) else ""
        axes.set(xlabel=name.upper(), ylabel="Shuffles")
        title(axes, f"{value:.3g}{tested}")

    panels = {name: Panel(partial(draw, name), Rectangle, ("bins",)) for name in values}
    return Layout(panels, side_by_side(max(4, 2.6 * len(panels)), 3, one_legend=True))


def recovery_layout(
    unit: str, measure: str, scores: np.ndarray, rotated: float, chance: float, pairs: np.ndarray | None
) -> Layout:
    """A `unit` is a factor or a block. `pairs` sets each true one against each estimated one."""

    def draw_scores(axes: Axes, keywords: Keywords) -> None:
        axes.bar(np.arange(len(scores)), scores, **keywords)
        axes.axhline(rotated, color=ink(), label="random rotation")
        if not np.isnan(chance):
            axes.axhline(chance, color=GREY, linestyle="--", label="shuffled rows")
        axes.set(xlabel=f"True {unit}", ylabel=f"Held-out {measure}")
        whole_ticks(axes.xaxis)

    def draw_table(axes: Axes, keywords: Keywords) -> None:
        assert pairs is not None
        meaning = "R²" if unit == "block" else "|correlation|"
        table(axes, pairs, keywords, meaning, vmin=0, vmax=1, aspect="auto")
        axes.set(xlabel=f"Estimated {unit}", ylabel=f"True {unit}")
        whole_ticks(axes.xaxis, axes.yaxis)

    panels = {"scores": Panel(draw_scores, Rectangle, is_full=True)}
    if pairs is not None:
        panels["table"] = Panel(draw_table, AxesImage)
    return Layout(panels, side_by_side(5 if pairs is None else 8.5, 3.4, one_legend=True))
