"""How often each test rejects at 0.05, in simulation. Usage: python benchmarks/levels.py [TRIALS]

The data are those of tests/simulations.py, where the tests hold smaller runs to binomial bounds.
"""

import sys
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import repscope as rs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import simulations

METRICS = ("cka", "mknn")


def rate(pvalues: Iterable[float]) -> str:
    return f"{np.mean(np.array(list(pvalues)) <= 0.05):8.1%}"


def controls(trials: int) -> None:
    print(f"{'':<36}{'control=':>16}{'plain residuals':>16}{'kernel':>8}")
    cases = {name: (case, 0.0) for name, case in simulations.CONTROL_CASES.items()}
    cases["16 controls, heavy-tailed rows"] = ((16, 200, "heavy"), 0.0)
    cases["25 controls and a shared signal"] = (simulations.SIGNAL_CASE, 0.2)
    ways = [
        (method, metric)
        for method in (simulations.controlled, simulations.plain_residuals)
        for metric in METRICS
    ]
    for name, (case, signal) in cases.items():
        rates = [
            rate(
                method(*simulations.confounded(case, seed, signal), metric, seed).pvalue
                for seed in range(trials)
            )
            for method, metric in [*ways, (simulations.partial_gram, "cka")]
        ]
        print(f"{name:<36}{''.join(rates)}", flush=True)


def leftovers(trials: int) -> None:
    print(f"\n{'':<36}{'rejected':>8}{'no note':>8}")
    cases = {
        "mknn, clustered rows": ("clusters", 1, "mknn", None),
        "the same, 20 controls": ("clusters", 20, "mknn", None),
        "cka, clustered rows": ("clusters", 1, "cka", None),
        "cka, a wave": ("a wave", 1, "cka", None),
        "rsa, a line, preprocess='unit'": ("a line", 1, "rsa", "unit"),
    }
    for name, (way, columns, metric, preprocess) in cases.items():
        pvalues, unnoted = [], []
        for seed in range(trials):
            x, y, z = simulations.through_the_control(way, seed, columns)
            result = rs.compare(x, y, metric, control=z, preprocess=preprocess, rng=seed, **simulations.QUICK)
            pvalues.append(result.pvalue)
            unnoted.append(1 if "still agree" in " ".join(result.notes) else result.pvalue)
        print(f"{name:<36}{rate(pvalues)}{rate(unnoted)}", flush=True)


def conditions(trials: int) -> None:
    print(f"\n{'':<36}{'gap':>8}{'shift':>8}{'spread':>8}")
    cases = {"no difference": {}, "one is only noisier": {"noisier": 2.0}, "a real shift": {"shift": 0.3}}
    for name, options in cases.items():
        for sizes in ((5, 5), (4, 8), (8, 4)):
            results = [simulations.compared(seed, sizes, **options) for seed in range(trials)]
            rates = [
                rate(map(simulations.usual_gap_pvalue, results)),
                rate(result.shift_pvalues[0] for result in results),
                rate(result.spread_pvalues[0] for result in results),
            ]
            print(f"{f'{name}, {sizes[0]} + {sizes[1]} models':<36}{''.join(rates)}", flush=True)


def items(trials: int) -> None:
    print(f"\n{'':<36}{'cka':>8}{'mknn':>8}")
    for n in (40, 100, 300, 1000):
        seeds = range(100 * trials // n)
        rates = [
            rate(np.concatenate([simulations.mispaired_pvalues(metric, n, seed) for seed in seeds]))
            for metric in METRICS
        ]
        print(f"{f'a mispaired item among {n:,}':<36}{''.join(rates)}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.DataWarning)
    for table in (controls, leftovers, conditions, items):
        table(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
