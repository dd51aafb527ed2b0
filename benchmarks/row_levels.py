"""Verdicts on dependent rows under default settings. Usage: python benchmarks/row_levels.py [TRIALS]

The data are those of tests/simulations.py: 200 rows, at 2, 10 and 100 columns in turn.
"""

import sys
import warnings
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import repscope as rs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import simulations

METRICS, WIDTHS = ("cka-unbiased", "mknn"), (2, 10, 100)
SEEDS = count()


def print_row(
    name: str, draw: Callable[[np.random.Generator, int], Any], trials: int, related: bool = False
) -> None:
    def trial(metric: str, seed: int) -> str:
        generator, width = np.random.default_rng(seed), WIDTHS[seed % len(WIDTHS)]
        x, y = draw(generator, width), draw(generator, width)
        return simulations.outcome(x, x + y if related else y, metric, rng=seed)

    cells = []
    for metric in METRICS:
        found = [trial(metric, next(SEEDS)) for _ in range(trials)]
        cells += [f"{found.count(outcome) / trials:13.1%}" for outcome in ("significant", "refused")]
    print(f"{name:<24}{''.join(cells)}", flush=True)


def time_courses(trials: int) -> None:
    print(f"\n{'A cluster passes':<36}{'over items':>13}{'over both':>13}")
    for mean in (0.0, 0.3):
        for subjects in (4, 12):
            found = [
                simulations.time_course(next(SEEDS), subjects, mean, 0.3).clusters for _ in range(trials)
            ]
            items = np.mean([(each.pvalue <= 0.05).any() for each in found])
            both = np.mean([((each.pvalue <= 0.05) & (each.pvalue_subjects <= 0.05)).any() for each in found])
            print(f"{f'{subjects} subjects, mean slope {mean:g}':<36}{items:13.1%}{both:13.1%}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.DataWarning)
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print(f"{'':<24}{''.join(f'{metric:>13}      refused' for metric in METRICS)}")
    print_row("independent", simulations.noise, 4 * trials)
    print_row("independent, related", simulations.noise, 4 * trials, related=True)
    for kind, draw in simulations.DEPENDENT_ROWS.items():
        print_row(kind, draw, trials)
    for kind in ("AR", "clusters of 5", "smoothed over 3", "smoothed over 8"):
        print_row(f"{kind}, related", simulations.DEPENDENT_ROWS[kind], trials, related=True)
    time_courses(2 * trials)
