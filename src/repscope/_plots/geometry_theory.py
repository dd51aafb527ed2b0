"""Figures of the constructions in `repscope.theory`."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from repscope._plots.style import BLUE, GREY, new_figure

if TYPE_CHECKING:
    from repscope.theory import AugmentationGraph, ReluNetwork


def plot_network(network: "ReluNetwork", steps: np.ndarray, outputs: np.ndarray, truth: np.ndarray) -> Figure:
    figure = new_figure(8.5, 3.2)
    values, errors = figure.subplots(1, 2)
    values.plot(steps, outputs, color=BLUE, label="network")
    values.plot(steps, truth, "--", color=GREY, label="target")
    errors.plot(steps, np.abs(outputs - truth), color=BLUE)
    errors.axhline(network.error_bound, color=GREY, linestyle="--", label="bound")
    errors.margins(y=0.2)
    for axes, name in ((values, "Output"), (errors, "Absolute error")):
        axes.set(xlabel="Input" if network.inputs == 1 else "Each input", ylabel=name)
        axes.legend(frameon=False)
    errors.set_ylim(bottom=0)
    return figure


def plot_graph(graph: "AugmentationGraph") -> Figure:
    figure = new_figure(8.5, 3.3)
    weights, spectrum = figure.subplots(1, 2)
    figure.colorbar(weights.imshow(graph.weights, vmin=0, cmap="viridis"), label="Chance of the pair")
    weights.set(xlabel="View", ylabel="View")
    leading = graph.eigenvalues[:30]
    spectrum.bar(np.arange(1, len(leading) + 1), leading, color=BLUE)
    spectrum.set(xlabel="Rank", ylabel="Eigenvalue")
    for axis in (weights.xaxis, weights.yaxis, spectrum.xaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return figure
