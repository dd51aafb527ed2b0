"""The rate of false positives."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import repscope as rs
from repscope._reproduce import checks, drawing
from repscope._reproduce.checks import ALPHA, Check
from repscope._reproduce.claim import PAPER_METRICS, Rows, grid, simulated
from repscope.testing._generators import NOISE_TYPES

# A p-value without its +1 passes 2 pairings in 21 here, twice alpha. At K = 200 its error is hard to see.
FEW = 20


def trial(
    rng: np.random.Generator,
    n: int,
    d: int,
    noise_type: str,
    permutations: int,
    metrics: tuple[str, ...] = PAPER_METRICS,
) -> Rows:
    for metric, result in simulated(rng, n, d, metrics, permutations, noise_type=noise_type):
        few = rs.calibrate(result.raw, result.null[:FEW])
        yield {"metric": metric, "significant": result.pvalue <= ALPHA, "with_few": few.pvalue <= ALPHA}


def judge(table: pd.DataFrame) -> list[Check]:
    cell = ["metric", "noise_type", "n", "d"]
    return [
        checks.keeps_level("false positives in one setting", table, "significant", cell),
        checks.keeps_level("false positives over all settings", table, "significant", ["metric"]),
        checks.keeps_level(f"the same with {FEW} permutations", table, "with_few", ["metric"]),
    ]


def draw(table: pd.DataFrame) -> Figure:
    figure, (panel,) = drawing.panels(1)
    cells = table.groupby(["metric", "noise_type"])
    drawing.curves(panel, table, "noise_type", "significant", "metric", line="")
    drawing.level(panel, ALPHA, "alpha")
    most = checks.most_by_chance(int(cells.size().min()), cells.ngroups)
    panel.axhspan(0, most, color="0.93", zorder=0, label="within sampling error")
    panel.set_ylim(0, 2 * most)
    drawing.finish(panel, "noise", "share of false positives")
    return figure


EXPECTED = "False positives are at most alpha, for all noise types."
DEFAULT = grid(400, n=128, d=64, noise_type=list(NOISE_TYPES), permutations=100)
FULL = grid(
    500, n=[128, 256, 512, 1024], d=[64, 128, 256, 512], noise_type=list(NOISE_TYPES), permutations=200
)
