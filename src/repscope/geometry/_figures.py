"""Figures of single geometry results, each with its baseline."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from repscope._base import InputError
from repscope._show.figures.labels import in_legend, literals, whole_ticks
from repscope._show.figures.marks import Owner, curve, from_zero, ink, one_of_several, table
from repscope._show.figures.panels import Keywords, Panel, plot, side_by_side, title
from repscope._show.figures.style import BLUE, GREY, ORANGE, new_figure

if TYPE_CHECKING:
    from repscope.geometry import Collapse, Perturbation, ProbeCurve, Recovery, Spectrum, StableSubspaces

_MOST_DOTS = 60


def plot_layers(
    results: Mapping[str, Any], ax: Axes | None, panel: str | None, keywords: Keywords
) -> Figure | Axes:
    if not all(hasattr(result, "plot") for result in results.values()):
        raise InputError(
            "These results are single numbers. For their curve over depth, use geometry.profile."
        )
    if ax is None:
        figure = new_figure(6.4, 4.4)
        plot_layers(results, figure.subplots(), panel, keywords)
        return figure
    for result, name in zip(results.values(), literals(list(results), 20), strict=True):
        result.plot(ax, panel=panel, **one_of_several(keywords, in_legend(name)))
    return ax


def plot_spectrum(
    spectrum: "Spectrum", ax: Axes | None, panel: str | None, keywords: Keywords
) -> Figure | Axes:
    shares, errors, noise = spectrum._shares(), spectrum._errors(), spectrum._noise_shares()
    dots = {"marker": "." if len(errors) < _MOST_DOTS else "", "markersize": 6}

    def draw_spectrum(axes: Axes, keywords: Keywords) -> None:
        owner = Owner.on(axes, keywords)
        line = curve(axes, np.arange(1, len(shares) + 1), shares, keywords, label=spectrum.kind, **dots)
        if noise is not None:
            colour = owner.colour(line.get_color())
            axes.plot(np.arange(1, len(noise) + 1), noise, "--", color=colour, label="white noise")
        axes.set(xlabel="Rank", ylabel="Share of the sum of squares", xscale="log", yscale="log")

    def draw_error(axes: Axes, keywords: Keywords) -> None:
        owner = Owner.on(axes, keywords)
        line = curve(axes, np.arange(len(errors)), errors, keywords, label=spectrum.kind, **dots)
        if noise is not None:
            tails = np.sqrt(np.append(np.cumsum(noise[::-1])[::-1], 0))
            axes.plot(tails, "--", color=owner.colour(line.get_color()), label="white noise")
        axes.set(xlabel="Rank kept", ylabel="Least relative error")
        whole_ticks(axes.xaxis)

    panels = {"spectrum": Panel(draw_spectrum), "error": Panel(draw_error)}
    return plot(panels, side_by_side(8.5, 3.3), ax, panel, keywords)


def plot_perturbation(
    result: "Perturbation", ax: Axes | None, panel: str | None, keywords: Keywords
) -> Figure | Axes:
    def draw_values(axes: Axes, keywords: Keywords) -> None:
        shown = min(len(result.before), max(10, result.rank + 5))
        ranks, before = np.arange(1, shown + 1), result.before[:shown]
        band: Keywords = {"color": GREY, "alpha": 0.3, "width": 0.5, "label": "Weyl allows"}
        axes.use_sticky_edges = False
        axes.bar(ranks, 2 * result.weyl_bound, bottom=before - result.weyl_bound, **band)
        points = {"linestyle": "", "markersize": 6}
        curve(axes, ranks, before, one_of_several(keywords, "before"), marker="o", **points)
        after = one_of_several(keywords, "after")
        curve(axes, ranks, result.after[:shown], after, marker="x", markeredgewidth=2, **points)
        axes.set(xlabel="Rank", ylabel="Eigenvalue" if result.symmetric else "Singular value")
        whole_ticks(axes.xaxis)

    def draw_turn(axes: Axes, keywords: Keywords) -> None:
        names = ["moved", "bound\n(vacuous)" if result.vacuous else "Davis–Kahan\nallows"]
        moved = axes.bar(names[:1], [result.sin_theta], **keywords)
        bound = axes.bar(names[1:], [result.davis_kahan_bound], color=GREY)
        for bars in (moved, bound):
            axes.bar_label(bars, fmt="%.3g")
        axes.set(ylabel=f"sin θ of the top-{result.rank} subspace")
        axes.margins(y=0.12)

    panels = {"values": Panel(draw_values), "turn": Panel(draw_turn, Rectangle)}
    return plot(panels, side_by_side(8, 3.2, one_legend=True, width_ratios=(2, 1)), ax, panel, keywords)


def plot_subspaces(
    result: "StableSubspaces", ax: Axes | None, panel: str | None, keywords: Keywords
) -> Figure | Axes:
    def draw_turn(axes: Axes, keywords: Keywords) -> None:
        by_verdict = {"color": np.where(result.sin_theta < result.threshold, BLUE, ORANGE)}
        defaults: Keywords = {"alpha": 0.6} if Owner.on(axes, keywords).is_shown else by_verdict
        axes.bar(result.ranks, result.sin_theta, **defaults | keywords)
        axes.axhline(result.threshold, color=GREY, linestyle="--", label="stable below")
        meaning = "sin θ on resampling\n(95th percentile)"
        axes.set(xlabel="Rank of the leading subspace", ylabel=meaning, ylim=(0, 1.2))
        whole_ticks(axes.xaxis)

    return plot({"turn": Panel(draw_turn, Rectangle)}, side_by_side(5.5, 3.3), ax, panel, keywords)


def plot_probe(result: "ProbeCurve", ax: Axes | None, panel: str | None, keywords: Keywords) -> Figure | Axes:
    """`errors` are 1 less the result's measure: shares of rows for accuracy, and otherwise plain numbers."""
    measure = result.measure
    is_classifier = measure == "accuracy"

    def draw_error(axes: Axes, keywords: Keywords) -> None:
        owner, margin = Owner.on(axes, keywords), 2 * result.standard_errors
        label = "probe, ± 2 standard errors"
        colour = curve(axes, result.ranks, result.errors, keywords, marker="o", label=label).get_color()
        band = (result.errors - margin, result.errors + margin)
        axes.fill_between(result.ranks, *band, color=colour, alpha=0.2, linewidth=0)
        guess = "commonest class" if is_classifier else "training mean"
        axes.axhline(result.chance, color=owner.colour(colour), linestyle="--", label=guess)
        meaning = "Held-out error" if is_classifier else f"Held-out error, 1 − {measure}"
        axes.set(xlabel="Principal components", ylabel=meaning, xscale="log")
        from_zero(axes)
        if is_classifier:
            axes.yaxis.set_major_formatter(PercentFormatter(1))

    return plot({"error": Panel(draw_error)}, side_by_side(5.5, 3.3), ax, panel, keywords)


def plot_collapse(
    result: "Collapse", ax: Axes | None, panel: str | None, keywords: Keywords
) -> Figure | Axes:
    names = [name for name in result.pvalues if not np.isnan(getattr(result, name))]
    panels = {name: Panel(partial(_draw_measure, result, name), Rectangle, ("bins",)) for name in names}
    return plot(panels, side_by_side(max(4, 2.6 * len(names)), 3, one_legend=True), ax, panel, keywords)


def _draw_measure(result: "Collapse", name: str, axes: Axes, keywords: Keywords) -> None:
    is_shared = Owner.on(axes, keywords).is_shown
    null, value = result.null[name][np.isfinite(result.null[name])], getattr(result, name)
    finite = np.append(null, value if np.isfinite(value) else 0)
    edges = np.linspace(0, 1.05 * max(finite.max(), 1e-9), 41)
    bars: Keywords = {"bins": edges.tolist()} | ({"alpha": 0.5} if is_shared else {"color": GREY})
    patches: Any = axes.hist(null, **bars | one_of_several(keywords, "shuffled labels"))[2]
    real: Keywords = {"color": patches[0].get_facecolor()[:3] if is_shared else BLUE, "linewidth": 2}
    label = one_of_several(keywords, "real labels")["label"]
    axes.axvline(value if np.isfinite(value) else edges[-1], label=label, **real)
    tested = f", p = {result.pvalues[name]:.2g}" if len(result.null[name]) else ""
    axes.set(xlabel=name.upper(), ylabel="Shuffles")
    title(axes, f"{value:.3g}{tested}")


def plot_recovery(
    result: "Recovery", measure: str, ax: Axes | None, panel: str | None, keywords: Keywords
) -> Figure | Axes:
    unit = "block" if result.group == "blocks" else "factor"

    def draw_scores(axes: Axes, keywords: Keywords) -> None:
        axes.bar(np.arange(len(result.scores)), result.scores, **keywords)
        axes.axhline(result.rotation_baseline, color=ink(), label="random rotation")
        if not np.isnan(result.chance):
            axes.axhline(result.chance, color=GREY, linestyle="--", label="shuffled rows")
        axes.set(xlabel=f"True {unit}", ylabel=f"Held-out {measure}")
        whole_ticks(axes.xaxis)

    def draw_table(axes: Axes, keywords: Keywords) -> None:
        assert result.table is not None
        meaning = "R²" if unit == "block" else "|correlation|"
        table(axes, result.table, keywords, meaning, vmin=0, vmax=1, aspect="auto")
        axes.set(xlabel=f"Estimated {unit}", ylabel=f"True {unit}")
        whole_ticks(axes.xaxis, axes.yaxis)

    panels = {"scores": Panel(draw_scores, Rectangle, is_full=True)}
    if result.table is not None:
        panels["table"] = Panel(draw_table, AxesImage)
    whole = side_by_side(5 if result.table is None else 8.5, 3.4, one_legend=True)
    return plot(panels, whole, ax, panel, keywords)
