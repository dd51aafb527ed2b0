"""A p-value depends on the order of the scores alone."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import repscope as rs
from repscope._reproduce import drawing
from repscope._reproduce.checks import Check
from repscope._reproduce.claim import Rows, compare, grid

TRANSFORMS: dict[str, Callable[[float], float]] = {
    "cube": lambda score: score**3,
    "exp": np.exp,
    "log(1 + s)": np.log1p,
}
METRICS = ("cka", "mknn")  # the null of mknn is full of ties, which a transform must keep


def trial(rng: np.random.Generator, n: int, d: int, strength: float, permutations: int) -> Rows:
    x, y = rs.testing.signal_pair(n, d, strength=strength, rng=rng)
    seed = int(rng.integers(2**32))
    options = {"permutations": permutations, "rng": seed}
    plain = compare(x, y, METRICS, **options)
    for name, transform in TRANSFORMS.items():
        changed = compare(x, y, METRICS, aggregate=lambda scores, f=transform: f(scores.item()), **options)
        for before, after in zip(plain, changed, strict=True):
            yield {
                "transform": name,
                "before": before.pvalue,
                "after": after.pvalue,
                "moved": abs(after.raw - before.raw),
            }


def judge(table: pd.DataFrame) -> list[Check]:
    return [
        Check("largest change in a p-value", (table.after - table.before).abs().max(), high=0.0),
        Check("mean change in the score", table.moved.mean()),
        Check("mean p-value", table.before.mean()),
    ]


def draw(table: pd.DataFrame) -> Figure:
    figure, (panel,) = drawing.panels(1)
    drawing.reference(panel, [0, 1], [0, 1], "unchanged")
    drawing.curves(panel, table, "before", "after", "transform", line="")
    drawing.finish(panel, "p-value of the score", "p-value of the transformed score")
    return figure


EXPECTED = "A strictly increasing transform of the score leaves the p-value unchanged."
# The signal is weak, since p-values that all sat at their floor would agree for no good reason.
DEFAULT = grid(40, n=64, d=32, strength=[0.0, 0.6], permutations=200)
FULL = grid(200, n=256, d=128, strength=[0.0, 0.6], permutations=200)
