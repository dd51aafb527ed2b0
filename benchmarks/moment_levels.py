"""The true level of null="moments", against real permutations.

Usage: python benchmarks/moment_levels.py [X Y]

X and Y are two models' feature files, of 1,000 rows or more. Each range is over all eight aggregates.
"""

import sys
import warnings
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np

import repscope as rs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import simulations

ALPHAS = (0.05, 0.01, 0.001)
PERMUTATIONS = 10_000
METRICS = ("cka", "cka-unbiased")
SHAPES = ((50, 20), (200, 3), (200, 30), (200, 500))


def print_row(name: str, cases: Iterable[tuple[object, object, str, str | None]]) -> None:
    found, count = [], 0
    for x, y, metric, preprocess in cases:
        count += 1
        try:
            found.append(simulations.moment_levels(x, y, metric, PERMUTATIONS, ALPHAS, preprocess=preprocess))
        except rs.InputError as error:
            if "cannot be trusted" not in str(error):
                raise
    cells = []
    for alpha in ALPHAS if found else ():
        levels = [100 * each[way, alpha] for each in found for way in simulations.AGGREGATES]
        cells.append(f"{min(levels):.2f} to {max(levels):.2f}")
    refused = f"{count - len(found)} of {count}"
    print(f"{name:<34}{refused:>9}" + "".join(cell.rjust(16) for cell in cells), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.DataWarning)
    print(f"{'':<34}{'refused':>9}" + "".join(f"% at {alpha:g}".rjust(16) for alpha in ALPHAS))
    for n in (300, 1000) if len(sys.argv) > 2 else ():
        x, y = ([layer[:n] for layer in rs.load(path).values()] for path in sys.argv[1:3])
        print_row(f"X with Y, {n:,} rows", ((x, y, *way) for way in product(METRICS, (None, "zscore"))))
        print_row(f"Y with itself, {n:,} rows", ((y, y, metric, None) for metric in METRICS))
        print_row(
            f"rsa, dcor, cka-rbf, {n:,} rows", ((x, y, metric, None) for metric in ("rsa", "dcor", "cka-rbf"))
        )
    generator = np.random.default_rng(0)
    for kind in simulations.AWKWARD_KINDS:
        pairs = [[simulations.awkward_layers(kind, *shape, generator) for _ in "xy"] for shape in SHAPES]
        print_row(kind, ((*pair, metric, None) for pair in pairs for metric in METRICS))
