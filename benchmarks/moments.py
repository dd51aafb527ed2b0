"""Calibrated CKA with null="moments", over the raw score. Usage: python benchmarks/moments.py [--large]

--large adds 13 by 13 layers of 50,000 by 768, which take 4 GB and several minutes.
"""

import sys
import time
from functools import partial

from measuring import best_times, layers, print_machine, standard_workload, target

import repscope as rs


def report(name: str, x: object, y: object, limit: float, repeats: int) -> None:
    calls = {
        "raw": partial(rs.similarity, x, y, "cka", progress=False),
        "moments": partial(rs.compare, x, y, "cka", null="moments", progress=False),
    }
    if repeats:
        seconds = best_times(calls, repeats)
    else:  # once each, as the kernels are compiled by now
        seconds = {}
        for way, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[way] = time.perf_counter() - start
    detail = f"{seconds['moments']:.2f} s, {seconds['raw']:.2f} s"
    target(name, seconds["moments"] / seconds["raw"], limit, detail=detail)


if __name__ == "__main__":
    print_machine()
    standard = standard_workload()
    report("The standard workload", *standard, limit=1.2, repeats=7)
    many = partial(rs.compare, *standard, "cka", null="moments", permutations=100_000)
    print(f"The same with 100,000 draws: {best_times({'many': many}, 1)['many']:.1f} s")
    report("1,000,000 x 64", *layers(2, 1_000_000, 64, seed=0), limit=1.5, repeats=5)
    if "--large" in sys.argv:
        x, y = (layers(13, 50_000, 768, seed) for seed in (0, 1))
        report("13 x 13 layers of 50,000 x 768", x, y, limit=1.3, repeats=0)
