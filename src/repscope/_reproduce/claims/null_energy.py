"""The sample cross-covariance of unrelated inputs is not small."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import repscope as rs
from repscope._reproduce import checks, drawing
from repscope._reproduce.claim import Rows, grid


def trial(rng: np.random.Generator, n: int, dx: int, dy: int) -> Rows:
    x, y = rs.testing.signal_pair(n, (dx, dy), rng=rng)
    # The squared norm is CKA's numerator. Taking it from there puts the engine to the test as well.
    norms = [np.linalg.norm(np.cov(side, rowvar=False)) for side in (x, y)]
    energy = rs.similarity(x, y, "cka", progress=False) * norms[0] * norms[1]
    yield {"energy": energy, "formula": dx * dy / (n - 1)}


def judge(table: pd.DataFrame) -> list[checks.Check]:
    table = table.assign(ratio=table.energy / table.formula, one=1.0)
    return [checks.equals("squared norm over dx·dy/(n−1)", table, "ratio", ["n", "dx", "dy"], "one")]


def draw(table: pd.DataFrame) -> Figure:
    figure, (panel,) = drawing.panels(1)
    ends = [table.formula.min(), table.formula.max()]
    drawing.reference(panel, ends, ends, "equal")
    drawing.curves(panel, table, "formula", "energy", "n", line="")
    panel.set(xscale="log", yscale="log")
    drawing.finish(panel, "dx·dy / (n − 1)", "mean squared norm")
    return figure


EXPECTED = "For unrelated inputs the squared norm of the sample cross-covariance has mean dx·dy/(n−1)."
# At n = 16 the formula differs from dx·dy/n by several times what the check allows.
DEFAULT = grid(150, n=[16, 64, 256], dx=[16, 128], dy=64)
FULL = grid(200, n=[16, 128, 1024, 4096], dx=[128, 512, 2048], dy=[128, 512])
