"""Figures of single geometry results, each with its baseline in grey."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from repscope._plots.style import BLUE, GREY, ORANGE, new_figure

if TYPE_CHECKING:
    from repscope.geometry import Collapse, Perturbation, ProbeCurve, Recovery, Spectrum, StableSubspaces


def variance_shares(spectrum: "Spectrum") -> np.ndarray:
    squares = (spectrum.singular_values / spectrum.singular_values[0]) ** 2
    return squares / squares.sum()


def plot_spectrum(spectrum: "Spectrum", noise: np.ndarray | None, errors: np.ndarray) -> Figure:
    figure = new_figure(8.5, 3.3)
    values, tails = figure.subplots(1, 2)
    shares, style = variance_shares(spectrum), ".-" if len(errors) < 60 else "-"
    values.loglog(np.arange(1, len(shares) + 1), shares, style, color=BLUE, label=spectrum.kind)
    tails.plot(errors, style, color=BLUE)
    if noise is not None:
        values.plot(np.arange(1, len(noise) + 1), noise, "--", color=GREY, label="white noise")
        tails.plot(np.sqrt(np.append(np.cumsum(noise[::-1])[::-1], 0)), "--", color=GREY)
    values.set(xlabel="Rank", ylabel="Share of the sum of squares")
    values.legend(frameon=False)
    tails.set(xlabel="Rank kept", ylabel="Least relative error")
    tails.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_perturbation(result: "Perturbation") -> Figure:
    figure = new_figure(8, 3.2)
    values, turn = figure.subplots(1, 2, width_ratios=(2, 1))
    shown = min(len(result.before), max(10, result.rank + 5))
    ranks, before = np.arange(1, shown + 1), result.before[:shown]
    band = {"color": GREY, "alpha": 0.3, "width": 0.5, "label": "Weyl allows"}
    values.use_sticky_edges = False
    values.bar(ranks, 2 * result.weyl_bound, bottom=before - result.weyl_bound, **band)
    values.plot(ranks, before, "o", color=BLUE, label="before")
    values.plot(ranks, result.after[:shown], "x", color=ORANGE, markeredgewidth=2, label="after")
    values.set(xlabel="Rank", ylabel="Eigenvalue" if result.symmetric else "Singular value")
    values.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    names = ["moved", "bound\n(vacuous)" if result.vacuous else "Davis–Kahan\nallows"]
    turn.bar_label(
        turn.bar(names, [result.sin_theta, result.davis_kahan_bound], color=[ORANGE, GREY]), fmt="%.3g"
    )
    turn.set(ylabel=f"sin θ of the top-{result.rank} subspace")
    turn.margins(y=0.12)
    return figure


def plot_subspaces(result: "StableSubspaces") -> Figure:
    figure = new_figure(5.5, 3.3)
    axes = figure.subplots()
    axes.bar(
        result.ranks, result.sin_theta, color=np.where(result.sin_theta < result.threshold, BLUE, ORANGE)
    )
    axes.axhline(result.threshold, color=GREY, linestyle="--", label="stable below")
    axes.set(
        xlabel="Rank of the leading subspace", ylabel="sin θ on resampling (95th percentile)", ylim=(0, 1.15)
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, loc="upper left")
    return figure


def plot_probe(result: "ProbeCurve") -> Figure:
    figure = new_figure(5.5, 3.3)
    axes, margin = figure.subplots(), 2 * result.standard_errors
    axes.fill_between(result.ranks, result.errors - margin, result.errors + margin, color=BLUE, alpha=0.2)
    axes.plot(result.ranks, result.errors, ".-", color=BLUE, label="probe, ± 2 standard errors")
    axes.axhline(result.chance, color=GREY, linestyle="--", label="commonest class")
    axes.set(xlabel="Principal components", ylabel="Held-out error", xscale="log", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    return figure


def plot_collapse(result: "Collapse") -> Figure:
    names = [name for name in result.pvalues if not np.isnan(getattr(result, name))]
    figure = new_figure(max(4, 2.5 * len(names)), 3)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        null, value = result.null[name][np.isfinite(result.null[name])], getattr(result, name)
        finite = np.append(null, value if np.isfinite(value) else 0)
        edges = np.linspace(0, 1.05 * max(finite.max(), 1e-9), 41)
        axes.hist(null, edges.tolist(), color=GREY, label="shuffled labels")
        axes.axvline(value if np.isfinite(value) else edges[-1], color=BLUE, linewidth=2, label="real labels")
        tested = f", p = {result.pvalues[name]:.2g}" if len(result.null[name]) else ""
        axes.set(xlabel=name.upper(), title=f"{value:.3g}{tested}")
    figure.axes[0].set_ylabel("Shuffles")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    return figure


def plot_recovery(result: "Recovery", measure: str) -> Figure:
    figure = new_figure(5 if result.table is None else 8.5, 3.4)
    bars, *others = figure.subplots(1, 1 if result.table is None else 2, squeeze=False)[0]
    unit = "block" if result.group == "blocks" else "factor"
    bars.bar(np.arange(len(result.scores)), result.scores, color=BLUE)
    bars.axhline(result.rotation_baseline, color=ORANGE, label="random rotation")
    if not np.isnan(result.chance):
        bars.axhline(result.chance, color=GREY, linestyle="--", label="shuffled rows")
    bars.set(xlabel=f"True {unit}", ylabel=f"Held-out {measure}")
    bars.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    for axes in others:
        image = axes.imshow(result.table, vmin=0, vmax=1, cmap="viridis", aspect="auto")
        figure.colorbar(image, label="R²" if unit == "block" else "|correlation|")
        axes.set(xlabel=f"Estimated {unit}", ylabel=f"True {unit}")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True))
    return figure
