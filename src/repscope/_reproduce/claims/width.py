"""Raw scores of unrelated inputs grow with their width."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from repscope._reproduce import checks, drawing
from repscope._reproduce.claim import PAPER_METRICS, Rows, grid, simulated


def trial(rng: np.random.Generator, n: int, d: int, permutations: int) -> Rows:
    for metric, result in simulated(rng, n, d, PAPER_METRICS, permutations):
        yield {"metric": metric, "raw": result.raw, "calibrated": result.calibrated}


def judge(table: pd.DataFrame) -> list[checks.Check]:
    table = table.assign(formula=table.d / (table.n + table.d), positive=table.calibrated > 0)
    kernels, cell = table.metric.isin(["cka", "cka-rbf"]), ["metric", "n", "d"]
    return [
        checks.rises("step in raw CKA as d grows", table[kernels], "raw", "d", ["metric", "n"]),
        checks.equals("raw CKA, against d/(n+d)", table[table.metric == "cka"], "raw", ["n", "d"], "formula"),
        checks.means("raw RSA and mKNN", table[~kernels], "raw", cell, high=0.1),
        checks.is_zero("calibrated score", table, "calibrated", cell),
        checks.keeps_level("share of calibrated scores above 0", table, "positive", ["metric"]),
    ]


def draw(table: pd.DataFrame) -> Figure:
    table = table.assign(ratio=table.d / table.n)
    figure, axes = drawing.panels(2, sharey=True)
    ratios = np.geomspace(table.ratio.min(), table.ratio.max())
    drawing.reference(axes[0], ratios, ratios / (1 + ratios), "d / (n + d)")
    for panel, score in zip(axes, ("raw", "calibrated"), strict=True):
        drawing.curves(panel, table, "ratio", score, "metric")
        drawing.finish(panel, "width / rows", f"{score} score of unrelated inputs", table.ratio)
    return figure


EXPECTED = (
    "For unrelated inputs raw scores grow with d/n (CKA as d/(n+d); RSA and mKNN stay under 0.1), and "
    "calibrated scores stay at zero."
)
DEFAULT = grid(16, n=[128, 256, 512], d=[128, 256, 512, 1024], permutations=39)
FULL = grid(50, n=[128, 256, 512, 1024, 2048, 4096], d=[128, 256, 512, 1024, 2048], permutations=200)
