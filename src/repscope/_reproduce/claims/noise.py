"""What is left of a score when noise drowns the signal."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from repscope._reproduce import checks, drawing
from repscope._reproduce.claim import Rows, grid, simulated
from repscope.testing._generators import NOISE_TYPES

METRICS = ("cka", "cka-rbf", "procrustes", "cca")
NEAR = (0.3, 0.7)  # "near 0.4 to 0.6": within one step of the last digit given


def trial(
    rng: np.random.Generator,
    n: int,
    d: int,
    noise: float,
    noise_type: str,
    permutations: int,
    metrics: tuple[str, ...] = METRICS,
) -> Rows:
    signal = {"strength": 1.0, "noise": noise, "noise_type": noise_type}
    for metric, result in simulated(rng, n, d, metrics, permutations, **signal):
        yield {"metric": metric, "raw": result.raw, "calibrated": result.calibrated}


def judge(table: pd.DataFrame) -> list[checks.Check]:
    heavy = table[table.noise == table.noise.max()]
    return [
        *(
            checks.means(f"raw {metric} under heavy noise", rows, "raw", ["noise_type"], *NEAR)
            for metric, rows in checks.groups(heavy, ["metric"])
        ),
        checks.is_zero("calibrated score under heavy noise", heavy, "calibrated", ["metric", "noise_type"]),
    ]


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = drawing.panels(table.noise_type.nunique(), sharey=True)
    for panel, (where, rows) in zip(axes, checks.groups(table, ["noise_type"]), strict=True):
        panel.axhspan(0.4, 0.6, color="0.93", zorder=0, label="published raw floor")
        drawing.curves(panel, rows, "noise", "raw", "metric")
        label = "raw (solid), calibrated (dotted)" if panel is axes[0] else ""
        drawing.finish(panel, "noise (strength is 1)", label, table.noise, legend=False)
        if panel is axes[0]:
            drawing.legend_beside(panel)
        drawing.curves(panel, rows, "noise", "calibrated", "metric", line=":")
        panel.set_title(where)
    return figure


_TYPES = list(NOISE_TYPES)
# Heavy tails scatter linear CKA widely, so its mean needs more trials to give the same verdict at every seed.
_CKA_ALONE = {"noise": 3.0, "noise_type": _TYPES, "permutations": 19, "metrics": ("cka",)}
EXPECTED = (
    "Under heavy noise raw scores stay near 0.4 to 0.6 and calibrated ones reach zero, for all noise types."
)
# The floors depend on d/n, which is the paper's. Only the heaviest noise is judged.
DEFAULT = [
    *grid(3, n=256, d=128, noise=[0.1, 0.3, 1.0], noise_type=_TYPES, permutations=19),
    *grid(30, n=256, d=128, noise=3.0, noise_type=_TYPES, permutations=19),
    *grid(250, n=256, d=128, **_CKA_ALONE),
]
FULL = [
    *grid(50, n=512, d=256, noise=[0.1, 0.3, 0.5, 1.0, 2.0, 3.0], noise_type=_TYPES, permutations=200),
    *grid(250, n=512, d=256, **_CKA_ALONE),
]
