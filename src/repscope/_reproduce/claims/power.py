"""The rate of detection."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import hypergeom

from repscope._reproduce import checks, drawing
from repscope._reproduce.checks import ALPHA, RISK, Check
from repscope._reproduce.claim import PAPER_METRICS, Rows, grid, simulated

STRENGTHS = [0.25, 0.5, 0.71, 1.0, 1.41, 2.0, 4.0]


def trial(rng: np.random.Generator, n: int, d: int, strength: float, permutations: int) -> Rows:
    for metric, result in simulated(rng, n, d, PAPER_METRICS, permutations, strength=strength):
        yield {"metric": metric, "significant": result.pvalue <= ALPHA}


def judge(table: pd.DataFrame) -> list[Check]:
    climbs, drops = [], []
    steps = table.metric.nunique() * (table.strength.nunique() - 1)
    for metric, rows in checks.groups(table, ["metric"]):
        by_strength = rows.groupby("strength").significant
        power, trials = by_strength.mean(), int(by_strength.size().min())
        # "Quickly" is read as: from 20% to 80% while the strength grows at most fourfold.
        reached = power[power >= 0.8].index.min()
        factor = reached / power[(power <= 0.2) & (power.index < reached)].index.max()
        climbs.append(Check("factor in strength from 20% to 80% power", factor, high=4.0, where=metric))
        for (_, before), (strength, after) in pairwise(power.items()):
            # Fisher's exact test: the most of these detections that chance could put at the weaker signal.
            found = round((before + after) * trials)
            most = (2 * hypergeom.isf(RISK / steps, 2 * trials, found, trials) - found) / trials
            where = f"{metric}, strength={strength:g}"
            drops.append(Check("fall in power at one step", before - after, high=most, where=where))
    strongest = table[table.strength == table.strength.max()]
    return [
        checks.worst(climbs),
        checks.highest(drops),
        checks.means("power at the strongest signal", strongest, "significant", ["metric"], low=0.95),
    ]


def draw(table: pd.DataFrame) -> Figure:
    figure, (panel,) = drawing.panels(1)
    drawing.curves(panel, table, "strength", "significant", "metric")
    drawing.level(panel, ALPHA, "alpha")
    drawing.finish(panel, "signal strength (noise is 1)", "share detected", table.strength)
    return figure


EXPECTED = "Power rises quickly with the signal."
DEFAULT = grid(80, n=128, d=64, strength=STRENGTHS, permutations=39)
FULL = grid(500, n=512, d=256, strength=STRENGTHS, permutations=200)
