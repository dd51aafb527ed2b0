"""The best of many layer pairs is high by chance."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import repscope as rs
from repscope._reproduce import checks, drawing
from repscope._reproduce.claim import Rows, compare, grid


def trial(rng: np.random.Generator, n: int, d: int, layers: int, permutations: int) -> Rows:
    x, y = rs.testing.layer_stacks(n, d, layers, rng=rng)
    whole = compare(x, y, "cka", permutations=permutations, rng=rng)
    # The best pair, calibrated alone, is a lower bound on the maximum of all pairs calibrated alone.
    row, column = np.unravel_index(whole.scores.argmax(), whole.scores.shape)
    alone = compare(x[row], y[column], "cka", permutations=permutations, rng=rng)
    yield {
        "raw": whole.raw,
        "aggregate": whole.calibrated,
        "per_cell": alone.calibrated,
        "cell_mean": whole.scores.mean(),
        "cell_square": np.mean(whole.scores**2),
    }


def _with_theory(table: pd.DataFrame) -> pd.DataFrame:
    """Adds the maximum in units of one cell's deviation, and what the claim says of it."""
    mean, square = (np.average(table[name], weights=table.layers) for name in ("cell_mean", "cell_square"))
    logs = np.log(table.layers.astype(float) ** 2)
    root = np.sqrt(2 * logs)
    return table.assign(
        z=(table.raw - mean) / np.sqrt(square - mean**2),
        bound=3 * np.sqrt(logs),
        formula=root - (np.log(logs) + np.log(4 * np.pi)) / (2 * root),
        # The formula is the mode of the Gumbel limit, so it can be held to no less than its next term.
        slack=np.euler_gamma / root,
        significant=table["aggregate"] > 0,
        significant_alone=table.per_cell > 0,
    )


def judge(table: pd.DataFrame) -> list[checks.Check]:
    table = _with_theory(table)
    deepest = table[table.layers == table.layers.max()]
    by = ["layers"]
    near = (lambda rows: (rows.formula - rows.slack).mean(), lambda rows: (rows.formula + rows.slack).mean())
    z = "(maximum − μ)/σ"
    return [
        checks.rises("step in the raw maximum as layers grow", table, "raw", "layers", ["n"]),
        checks.means(f"{z}, against 3√ln M", table, "z", by, high=lambda rows: rows.bound.mean()),
        checks.means(f"{z}, against the extreme-value formula", table, "z", by, *near, sampled=True),
        checks.keeps_level("false positives, calibrating the aggregate", table, "significant", by),
        checks.is_zero("calibrated aggregate", table, "aggregate", by),
        checks.breaks_level("false positives, calibrating each cell", deepest, "significant_alone", by),
    ]


def draw(table: pd.DataFrame) -> Figure:
    table = _with_theory(table)
    figure, (left, right) = drawing.panels(2)
    mean = table.groupby("layers")[["bound", "formula"]].mean()
    drawing.reference(left, mean.index, mean.bound, "3 √ln M", ":")
    drawing.reference(left, mean.index, mean.formula, "extreme-value formula")
    drawing.curves(left, table.assign(what="measured"), "layers", "z", "what")
    drawing.finish(left, "layers of each model", "(raw maximum − μ) / σ", table.layers)
    rules = {"aggregate": "aggregate calibrated", "per_cell": "best cell calibrated alone"}
    drawing.curves(
        right, table.rename(columns=rules).melt("layers", list(rules.values())), "layers", "value", "variable"
    )
    drawing.finish(right, "layers of each model", "calibrated CKA of unrelated models", table.layers)
    return figure


EXPECTED = (
    "The raw maximum over M layer pairs grows with M, stays under μ + 3σ√ln M and follows the extreme-value "
    "formula. Calibrating the aggregate removes this; calibrating each cell does not."
)
DEFAULT = grid(60, n=32, d=256, layers=[2, 8, 32, 128], permutations=39)
FULL = grid(200, n=32, d=256, layers=[2, 4, 8, 16, 32, 64, 128], permutations=200)
