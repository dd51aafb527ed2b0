"""What nearest neighbours share by chance."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import hypergeom

import repscope as rs
from repscope._reproduce import checks, drawing
from repscope._reproduce.checks import Check
from repscope._reproduce.claim import Rows, compare, grid


@dataclass(frozen=True)
class Squared(rs.metrics.Overlap):
    """The mean over rows of the squared shared fraction."""

    name = "squared-overlap"

    def credit(self, shared: np.ndarray) -> np.ndarray:
        return (shared / self.k) ** 2


@dataclass(frozen=True)
class AtLeast(rs.metrics.Overlap):
    """The share of rows with at least `count` shared neighbours."""

    count: int = 1
    name = "overlap-at-least"

    def credit(self, shared: np.ndarray) -> np.ndarray:
        return shared >= self.count


def trial(rng: np.random.Generator, n: int, d: int, k: int) -> Rows:
    x, y = rs.testing.signal_pair(n, d, rng=rng)
    mean = k**2 / (n - 1)
    above = int(mean) + 1
    metrics = [f"mknn:k={k}", Squared(k), AtLeast(k, count=above)]
    score, squared, tail = (r.raw for r in compare(x, y, metrics, permutations=19))
    yield {
        "score": score,
        "variance": k**2 * squared - 2 * mean * k * score + mean**2,  # about the true mean, so unbiased
        "tail": tail,
        "score_formula": k / (n - 1),
        "variance_formula": k**2 * (n - 1 - k) ** 2 / ((n - 1) ** 2 * (n - 2)),
        "tail_formula": hypergeom.sf(above - 1, n - 1, k, k),
    }


def judge(table: pd.DataFrame) -> list[Check]:
    laws = {
        "score": "mKNN, against k/(n−1)",
        "variance": "variance of a row's overlap, against the hypergeometric",
        "tail": "share of rows with more than the mean overlap, against the hypergeometric",
    }
    slopes = []
    for where, rows in checks.groups(table, ["k"]):
        variance = rows.groupby("n").score.var()
        slope = np.polyfit(np.log(variance.index), np.log(variance), 1)[0]
        slopes.append(Check("power of n in the variance of mKNN", slope, high=-1.0, where=where))
    return [
        *(checks.equals(what, table, name, ["n", "k"], f"{name}_formula") for name, what in laws.items()),
        checks.worst(slopes),
    ]


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = drawing.panels(3)
    table = table.assign(spread=table.groupby(["n", "k"]).score.transform("var"))
    labels = {"score": "mKNN", "variance": "variance of a row's overlap", "spread": "variance of mKNN"}
    first = table.iloc[0]
    sizes = np.unique(table.n)
    drawing.reference(axes[2], sizes, first.spread * first.n / sizes, "1 / n")
    for place, (_, rows) in enumerate(table.groupby("k")):
        for panel, name in zip(axes[:2], labels, strict=False):
            law = rows.groupby("n")[f"{name}_formula"].mean()
            drawing.reference(panel, law.index, law, None if place else "hypergeometric")
    for panel, (name, label) in zip(axes, labels.items(), strict=True):
        drawing.curves(panel, table, "n", name, "k", line="")
        panel.set_yscale("log")
        drawing.finish(panel, "rows", label, table.n)
    return figure


EXPECTED = (
    "For unrelated inputs mKNN has mean k/(n−1), a row's overlap is hypergeometric, and the score's "
    "variance falls at least as fast as 1/n."
)
DEFAULT = grid(80, n=[64, 128, 256, 512], d=32, k=[10, 20])
FULL = grid(200, n=[128, 256, 512, 1024, 2048, 4096], d=256, k=[10, 20, 50, 100])
