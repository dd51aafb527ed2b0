"""How many permutations are enough."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import repscope as rs
from repscope._reproduce import checks, drawing
from repscope._reproduce.claim import PAPER_METRICS, Rows, grid, simulated

BUDGETS = (20, 50, 100, 200, 500)
# "Stable" is read as: the mean is this close to that of the largest budget.
THRESHOLD_GAP = 0.25  # in deviations of the null; at 1.645 deviations, it moves alpha by under 0.032
SCORE_GAP = 0.01


def trial(rng: np.random.Generator, n: int, d: int, strength: float) -> Rows:
    for metric, result in simulated(rng, n, d, PAPER_METRICS, BUDGETS[-1], strength=strength):
        for budget in BUDGETS:
            fewer = rs.calibrate(result.raw, result.null[:budget])
            yield {
                "metric": metric,
                "K": budget,
                "threshold_gap": (fewer.threshold - result.threshold) / result.null.std(),
                "score_gap": fewer.calibrated - result.calibrated,
            }


def judge(table: pd.DataFrame) -> list[checks.Check]:
    unrelated, many = table[(table.strength == 0) & (table.K >= 50)], table[table.K >= 100]
    cell, against = ["metric", "K"], f"less that at K = {BUDGETS[-1]}"
    threshold, score = f"threshold {against}, in null deviations", f"calibrated score {against}"
    return [
        checks.means(threshold, unrelated, "threshold_gap", cell, -THRESHOLD_GAP, THRESHOLD_GAP),
        checks.means(score, many, "score_gap", [*cell, "strength"], -SCORE_GAP, SCORE_GAP),
    ]


def draw(table: pd.DataFrame) -> Figure:
    figure, (left, right) = drawing.panels(2)
    for panel, rows, column, gap, label in (
        (left, table[table.strength == 0], "threshold_gap", THRESHOLD_GAP, "threshold, in null deviations"),
        (right, table[table.strength > 0], "score_gap", SCORE_GAP, "calibrated score, with a signal"),
    ):
        panel.axhspan(-gap, gap, color="0.93", zorder=0, label="stable")
        drawing.curves(panel, rows, "K", column, "metric")
        drawing.finish(panel, "permutations", f"{label}\n(less that at {BUDGETS[-1]})", table.K)
    return figure


EXPECTED = "The threshold is stable by 50 permutations, and calibrated scores by 100 to 200."
DEFAULT = [*grid(80, n=256, d=128, strength=0.0), *grid(30, n=256, d=128, strength=2.0)]
FULL = grid(200, n=256, d=128, strength=[0.0, 2.0])
