"""Calibration beside the two analytic corrections of CKA."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import repscope as rs
from repscope._reproduce import checks, drawing
from repscope._reproduce.checks import TRACKS, Check
from repscope._reproduce.claim import Rows, compare, grid


def trial(rng: np.random.Generator, n: int, d: int, strength: float, permutations: int) -> Rows:
    x, y = rs.testing.signal_pair(n, d, strength=strength, rng=rng)
    result = compare(x, y, "cka", permutations=permutations, rng=rng)
    unbiased = rs.similarity(x, y, "cka-unbiased", progress=False)
    try:
        depcols = rs.similarity(x, y, "cka-depcols", progress=False)
    except rs.InputError:  # undefined: its corrected self term is not positive
        depcols = np.nan
    yield {"raw": result.raw, "calibrated": result.calibrated, "unbiased": unbiased, "depcols": depcols}


def judge(table: pd.DataFrame) -> list[Check]:
    table = table.assign(gap=table.calibrated - table.unbiased)
    signal = table[table.strength > 0]
    defined = signal.dropna(subset="depcols")
    what = "cka-depcols over unbiased CKA, where it is defined"
    ratio = defined.depcols.mean() / defined.unbiased.mean()
    return [
        checks.means("calibrated less unbiased CKA", table, "gap", ["d", "strength"], -TRACKS, TRACKS),
        Check(what, ratio, high=1.0, where="all trials with a signal"),
        Check(
            "the same with undefined counted as 0", signal.depcols.fillna(0).mean() / signal.unbiased.mean()
        ),
        Check("share undefined, with a signal", signal.depcols.isna().mean()),
        Check("share undefined, with none", table[table.strength == 0].depcols.isna().mean()),
    ]


def draw(table: pd.DataFrame) -> Figure:
    table = table.rename(columns={"depcols": "depcols, if defined"})
    figure, axes = drawing.panels(table.d.nunique(), sharey=True)
    for panel, (where, rows) in zip(axes, checks.groups(table, ["n", "d"]), strict=True):
        scores = rows.melt("strength", ["raw", "calibrated", "unbiased", "depcols, if defined"])
        drawing.curves(panel, scores, "strength", "value", "variable")
        drawing.level(panel, 0, None)
        panel.set(title=where, ylim=(-0.1, 2.2))
        drawing.finish(panel, "signal strength (noise is 1)", "CKA", legend=False)
    drawing.legend_beside(axes[0])
    return figure


_STRENGTHS = [0.0, 1.0, 1.5, 2.0, 3.0, 4.0]
EXPECTED = (
    "Calibrated CKA tracks unbiased CKA, and cka-depcols attenuates the signal when the columns' noise is "
    "independent."
)
DEFAULT = grid(16, n=128, d=[64, 256, 1024], strength=_STRENGTHS, permutations=100)
FULL = grid(50, n=512, d=[128, 512, 2048], strength=_STRENGTHS, permutations=200)
