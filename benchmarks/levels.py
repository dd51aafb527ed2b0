"""How often each test rejects at 0.05, in simulation. Usage: python benchmarks/levels.py [TRIALS]

The data are those of tests/simulations.py and controlled.py. The tests hold smaller runs to binomial bounds.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import repscope as rs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import controlled
import simulations

METRICS = ("cka", "mknn")
SIGNAL = 0.25


def rate(pvalues: Iterable[float]) -> str:
    return f"{np.mean(np.array(list(pvalues)) <= 0.05):8.1%}"


def controls(trials: int) -> None:
    print(f"{'':<36}{'cka-unbiased':>12}{'refused':>8}{'mknn':>8}{'rsa':>8}{'power':>8}")
    cases = {name: partial(controlled.draw, case) for name, case in controlled.CASES.items()}
    cases["between, a control of groups"] = partial(controlled.in_groups, "between", True)
    cases["between, a control of rows"] = partial(controlled.in_groups, "between", False)
    cases["within 40 groups"] = partial(controlled.in_groups, "within", False)
    cases["200 columns"] = partial(controlled.draw, controlled.WIDE)
    for name, draw in cases.items():
        ways = [("cka-unbiased", 0.0), ("mknn", 0.0), ("rsa", 0.0), ("cka-unbiased", SIGNAL)]
        own, *others = (
            Counter(controlled.outcome(draw(seed, signal), metric, seed) for seed in range(trials))
            for metric, signal in ways
        )
        counts = [own["rejected"], own["refused"], *(each["rejected"] for each in others)]
        print(f"{name:<40}{''.join(f'{count / trials:8.1%}' for count in counts)}", flush=True)


def controls_in_time(trials: int) -> None:
    """Why shifts take no control: a cubic in it is removed from both series, or from one."""

    def pvalues(seed: int, on_variance: float, signal: float) -> list[float]:
        generator = np.random.default_rng(seed)

        def series(width: int, memory: float) -> np.ndarray:
            steps = generator.standard_normal((300, width))
            return lfilter([np.sqrt(1 - memory**2)], [1, -memory], steps, axis=0)[100:]

        z, shared = series(1, 0.5), signal * series(2, 0.5)
        x, y = (
            np.c_[3 * z, shared] @ generator.standard_normal((3, 30))
            + series(30, 0.9) * np.exp(on_variance * z)
            for _ in "xy"
        )
        terms = np.linalg.qr(z ** np.arange(4)).Q
        left_x, left_y = (side - terms @ (terms.T @ side) for side in (x, y))
        return [
            rs.compare(left_x, other, metric, shuffle="shift", permutations=40).pvalue
            for other in (left_y, y)
            for metric in ("cka-unbiased", "rsa")
        ]

    print(f"\n{'':<36}{'both: cka, rsa':>16}{'one: cka, rsa':>16}")
    for name, case in {"a line": (0, 0), "on the variance": (0.6, 0), "a signal beyond it": (0, 0.5)}.items():
        found = np.transpose([pvalues(seed, *case) for seed in range(trials)])
        print(f"{name:<36}{''.join(map(rate, found))}", flush=True)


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
    for table in (controls, controls_in_time, conditions, items):
        table(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
