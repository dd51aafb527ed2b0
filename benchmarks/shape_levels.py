"""The error rates of `rows_needed` and `independent_factors`. Usage: python benchmarks/shape_levels.py"""

import math
import warnings

import numpy as np
from scipy.linalg import subspace_angles
from scipy.signal import lfilter

import repscope as rs

generator = np.random.default_rng(0)
DRAWS = {
    "gaussian": lambda *shape: generator.normal(size=shape),
    "laplace": lambda *shape: generator.laplace(size=shape),
    "heavy": lambda *shape: generator.standard_t(5, size=shape),
    "sparse": lambda *shape: generator.normal(size=shape) * (generator.random(shape) < 0.1),
    "series": lambda *shape: lfilter([1], [1, -0.95], generator.normal(size=shape), axis=0),
}
MOST_ROWS = 100_000  # of a fresh sample; fewer than were asked for are no easier


def rows_needed(kind: str, variances: list[float], rank: int, n: int, sine: float, trials: int = 100) -> None:
    d, turns = len(variances), []
    for _ in range(trials):
        rows = rs.geometry.rows_needed(DRAWS[kind](n, d) * np.sqrt(variances), rank, sine).rows
        if rows < math.inf:
            fresh = DRAWS[kind](min(rows, MOST_ROWS), d) * np.sqrt(variances)
            axes = np.linalg.eigh(np.cov(fresh.T))[1][:, -rank:]
            turns.append(np.sin(subspace_angles(axes, np.eye(d)[:, :rank]).max()) / sine)
    text = f"{kind} {variances}, rank {rank}, {n} rows: a gap in {len(turns)} of {trials}"
    if turns and variances[rank - 1] > variances[rank]:
        text += f", too few rows in {np.sum(np.greater(turns, 1))}"
        text += f", 95th percentile of the sine over that asked for {np.quantile(turns, 0.95):.2f}"
    print(text, flush=True)


def independent_factors(kinds: list[str], n: int, trials: int = 400) -> None:
    counts = []
    for _ in range(trials):
        sources = np.column_stack([DRAWS[kind](n) for kind in kinds])
        mixed = sources @ generator.normal(size=(len(kinds), len(kinds)))
        counts.append(sum(rs.theory.independent_factors(mixed).identified))
    print(f"{kinds}, {n} rows: trials that identify 0, 1, ... factors {np.bincount(counts)}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.DataWarning)
    for kind in ("gaussian", "heavy", "sparse"):
        rows_needed(kind, [4, 1], 1, 500, 0.1)
        rows_needed(kind, [9, 6, 1, 1, 1, 1], 2, 1000, 0.3)
        rows_needed(kind, [50, 1, 1, 0.1], 2, 200, 0.3)
    independent_factors(["gaussian"] * 2, 1000)
    independent_factors(["gaussian"] * 5, 500)
    independent_factors(["series"] * 2, 2000)
    independent_factors(["laplace", "laplace", "gaussian", "gaussian"], 2000)
    independent_factors(["laplace"] * 3, 500)
    independent_factors(["laplace"] * 3, 2000)
