"""The cost of the geometry measures, each as a ratio from one run. Usage: python benchmarks/geometry.py"""

import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

import repscope as rs


def ratio(
    work: Callable[[], object], reference: Callable[[], object], repeats: int = 5
) -> tuple[float, float]:
    """The best time of `work` over that of `reference`, taken in turns; and the latter in seconds."""
    best = [np.inf, np.inf]
    for _ in range(repeats + 1):
        for side, function in enumerate((work, reference)):
            start = time.perf_counter()
            function()
            best[side] = min(best[side], time.perf_counter() - start)
    return best[0] / best[1], best[1]


def show(name: str, measured: float, target: float, unit: str) -> bool:
    met = measured <= target
    print(
        f"{name:58} {measured:6.2f}  target {target:<4g} {'met' if met else 'MISSED':6}  {unit}", flush=True
    )
    return met


def main() -> int:
    warnings.simplefilter("ignore", rs.DataWarning)
    generator, met = np.random.default_rng(0), []

    for n, d in ((1_000, 768), (1_000, 1_000), (500, 4_096), (20_000, 512), (50_000, 64)):
        x = generator.normal(size=(n, d)) + 1
        measured, unit = ratio(partial(rs.geometry.spectrum, x), partial(np.linalg.svd, x, compute_uv=False))
        met.append(show(f"spectrum, {n:,} x {d:,}", measured, 1.5, f"x singular values alone ({unit:.3f} s)"))

    for n, d, classes, kind in (
        (5_000, 20, 5, ""),
        (100, 2_000, 5, ""),
        (5_000, 512, 10, ""),
        (50_000, 512, 10, ""),
        (20_000, 512, 100, ""),
        (5_000, 512, 10, ", imbalanced"),
        (5_000, 512, 10, ", with weights"),
    ):
        labels = generator.integers(classes, size=n) if "imbalanced" in kind else np.arange(n) % classes
        means = generator.normal(size=(classes, d))
        x = (means[labels] + generator.normal(size=(n, d))).astype(np.float32)
        measure = partial(rs.geometry.collapse, x, labels, means if "weights" in kind else None)
        measured, unit = ratio(partial(measure, permutations=200), partial(measure, permutations=0), 3)
        name = f"200 shuffles, {n:,} x {d:,}, {classes} classes{kind}"
        met.append(show(name, measured, 20, f"x one collapse measurement ({unit:.3f} s)"))

    x, labels = generator.standard_normal((200_000, 512), np.float32), np.arange(200_000) % 10
    for name, work in (
        ("spectrum", partial(rs.geometry.spectrum, x)),
        ("collapse", partial(rs.geometry.collapse, x, labels)),
        ("profile with labels", partial(rs.geometry.profile, x, labels)),
    ):
        tracemalloc.start()
        start = time.perf_counter()
        work()
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        title = f"extra memory of {name}, 200,000 x 512"
        met.append(show(title, peak / x.nbytes, 2, f"x the float32 features (ran {seconds:.1f} s)"))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
