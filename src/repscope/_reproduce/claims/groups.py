"""Rows that come in clusters."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import repscope as rs
from repscope._reproduce import checks, drawing
from repscope._reproduce.claim import Rows, compare, grid

METRICS = ("cka", "mknn")
SHUFFLES = ("free", "within", "between")


def trial(
    rng: np.random.Generator, clusters: int, size: int, d: int, strength: float, permutations: int
) -> Rows:
    x, y, labels = rs.testing.clustered_rows(clusters, size, d, strength=strength, rng=rng)
    for shuffle in SHUFFLES:
        design = {"shuffle": shuffle, "groups": None if shuffle == "free" else labels}
        results = compare(x, y, METRICS, permutations=permutations, rng=rng, **design)
        for metric, result in zip(METRICS, results, strict=True):
            yield {"metric": metric, "shuffle": shuffle, "significant": result.pvalue <= checks.ALPHA}


def judge(table: pd.DataFrame) -> list[checks.Check]:
    free, unrelated, cell = table.shuffle == "free", table.strength == 0, ["shuffle", "metric"]
    return [
        checks.breaks_level(
            "false positives, free permutation", table[free & unrelated], "significant", cell
        ),
        checks.keeps_level("false positives, restricted", table[~free & unrelated], "significant", cell),
        # A test that never rejects would keep its level too.
        checks.breaks_level("power, restricted", table[~free & ~unrelated], "significant", cell),
    ]


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = drawing.panels(2, sharey=True)
    for panel, (related, rows) in zip(axes, table.groupby(table.strength > 0), strict=True):
        drawing.curves(panel, rows, "shuffle", "significant", "metric", line="")
        drawing.level(panel, checks.ALPHA, "alpha")
        panel.set_title("a shared signal" if related else "unrelated inputs")
        panel.margins(x=0.2)
        drawing.finish(panel, "permutation", "share significant")
    return figure


EXPECTED = "Clustered rows break the free permutation, and a restricted permutation keeps its level."
DEFAULT = [
    *grid(250, clusters=12, size=8, d=32, strength=0.0, permutations=39),
    *grid(30, clusters=12, size=8, d=32, strength=4.0, permutations=39),
]
FULL = grid(500, clusters=32, size=8, d=128, strength=[0.0, 4.0], permutations=200)
