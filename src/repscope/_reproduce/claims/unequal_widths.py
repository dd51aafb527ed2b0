"""Calibration beside the analytic correction of CKA, where one side is wider than the other."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import repscope as rs
from repscope._reproduce import checks, drawing
from repscope._reproduce.checks import TRACKS, Check
from repscope._reproduce.claim import Rows, compare, grid

SHARED = 8  # columns of variance 1 that both sides have
POPULATION = 0.5  # the CKA on infinitely many rows, at every width


def noise_deviation(d: int) -> float:
    """With it, d columns of noise add as much to the covariance's squared norm as the shared ones do."""
    return (SHARED / d) ** 0.25


def predicted(n: int, dx: int, dy: int) -> float:
    """Calibrated CKA to first order, from the chance level that each side has with itself."""

    def own_chance(d: int) -> float:
        participation = (SHARED + d * noise_deviation(d) ** 2) ** 2 / (2 * SHARED)
        return participation / (n + participation)

    x, y = own_chance(dx), own_chance(dy)
    return POPULATION * ((1 - x) * (1 - y)) ** 0.5 / (1 - (x * y) ** 0.5)


def trial(rng: np.random.Generator, n: int, dx: int, dy: int, permutations: int) -> Rows:
    shared = rng.normal(size=(n, SHARED))
    x, y = (np.hstack([shared, noise_deviation(d) * rng.normal(size=(n, d))]) for d in (dx, dy))
    result = compare(x, y, "cka", permutations=permutations, rng=rng)
    yield {
        "raw": result.raw,
        "calibrated": result.calibrated,
        "unbiased": rs.similarity(x, y, "cka-unbiased", progress=False),
        "predicted": predicted(n, dx, dy),
        "significant": result.pvalue <= checks.ALPHA,
    }


def judge(table: pd.DataFrame) -> list[Check]:
    table = table.assign(gap=table.calibrated - table.unbiased, error=table.calibrated - table.predicted)
    equal, cell = table.dx == table.dy, ["n", "dx", "dy"]
    largest_error = table.groupby(cell).error.mean().abs().max()

    def tracks(what: str, rows: pd.DataFrame, column: str, target: float = 0.0) -> Check:
        return checks.means(what, rows, column, cell, target - TRACKS, target + TRACKS, sampled=True)

    return [
        tracks("unbiased CKA, against the population's 0.5", table, "unbiased", POPULATION),
        tracks("calibrated less unbiased CKA, at equal widths", table[equal], "gap"),
        tracks("calibrated less unbiased CKA, at unequal widths", table[~equal], "gap"),
        Check("calibrated CKA, largest gap to what the widths predict", largest_error),
        Check("share of trials that are significant", table.significant.mean()),
    ]


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = drawing.panels(table.groupby(["n", "dx"]).ngroups, sharey=True)
    for panel, (where, rows) in zip(axes, checks.groups(table, ["n", "dx"]), strict=True):
        drawing.curves(panel, rows.melt("dy", ["raw", "calibrated", "unbiased"]), "dy", "value", "variable")
        drawing.level(panel, POPULATION, "population")
        theory = rows.groupby("dy").predicted.first()
        drawing.reference(panel, theory.index, theory, "calibrated, predicted", line=":")
        panel.set(title=where, ylim=(0, 1))
        drawing.finish(panel, "noise columns of y", "CKA", rows.dy, legend=False)
    drawing.legend_beside(axes[0])
    return figure


_WIDTHS = [32, 128, 512, 2048, 8192]
EXPECTED = (
    "Calibration recovers the analytic correction for width, so calibrated CKA tracks unbiased CKA also "
    "where the two sides differ in width."
)
DEFAULT = grid(24, n=128, dx=[32, 512], dy=_WIDTHS, permutations=100)
FULL = grid(50, n=[128, 1024], dx=[32, 512], dy=_WIDTHS, permutations=200)
