"""Where a signal stops being seen, and how that depends on its rank."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import isotonic_regression

import repscope as rs
from repscope._reproduce import checks, drawing
from repscope._reproduce.checks import Check
from repscope._reproduce.claim import Rows, compare, grid

LEVEL = 0.1  # the boundary is where the mean calibrated score passes this


def trial(
    rng: np.random.Generator, n: int, d: int, rank: int, strength: float, noise: float, permutations: int
) -> Rows:
    x, y = rs.testing.signal_pair(n, d, strength=strength, noise=noise, rank=rank, rng=rng)
    yield {"calibrated": compare(x, y, "cka", permutations=permutations, rng=rng).calibrated}


def boundary(rows: pd.DataFrame) -> float:
    """The strength over noise at which the score passes `LEVEL`. The model depends on nothing else."""
    noisy = rows[rows.noise > 0]
    scores = noisy.calibrated.groupby(np.log(noisy.strength / noisy.noise).round(9))
    rising = isotonic_regression(scores.mean(), weights=scores.size()).x
    return float(np.exp(np.interp(LEVEL, rising, scores.mean().index, left=np.nan, right=np.nan)))


def judge(table: pd.DataFrame) -> list[Check]:
    faint = table[(table.strength == table.strength.min()) & (table.noise == table.noise.max())]
    clear = table[(table.strength == table.strength.max()) & (table.noise == table.noise.min())]
    edges = {rank: boundary(rows) for rank, rows in table.groupby("rank")}
    moves = [
        Check("boundary over that of the next rank", edges[a] / edges[b], low=1.0, where=f"ranks {a} and {b}")
        for a, b in pairwise(edges)
    ]
    return [
        checks.is_zero("calibrated CKA in the noisiest corner", faint, "calibrated", ["rank"]),
        checks.means("calibrated CKA in the clearest corner", clear, "calibrated", ["rank"], low=0.9),
        checks.worst(moves),
        *(Check(f"strength over noise at the boundary, rank {rank}", edge) for rank, edge in edges.items()),
    ]


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = drawing.panels(table["rank"].nunique(), sharey=True)
    for panel, (where, rows) in zip(axes, checks.groups(table, ["rank"]), strict=True):
        mean = rows.pivot_table("calibrated", "strength", "noise")
        image = panel.pcolormesh(mean.columns, mean.index, mean, vmin=0, vmax=1, shading="nearest")
        panel.set(title=where, xlim=panel.get_xlim(), ylim=panel.get_ylim())
        panel.plot(mean.columns, boundary(rows) * mean.columns, color="white", ls="--")
        drawing.finish(panel, "noise", "strength" if panel is axes[0] else "", legend=False)
    figure.colorbar(image, ax=axes, label=f"calibrated CKA (dashed: {LEVEL})")
    return figure


_MAP = {"rank": [1, 5, 10], "strength": [0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0]}
EXPECTED = (
    "Maps of the calibrated score over strength and noise show a boundary that moves with the signal's rank."
)
DEFAULT = grid(10, n=128, d=64, **_MAP, noise=[step / 2 for step in range(7)], permutations=39)
FULL = grid(50, n=512, d=256, **_MAP, noise=[step / 4 for step in range(13)], permutations=200)
