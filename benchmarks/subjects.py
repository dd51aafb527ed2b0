"""A study of brains, beside rsatoolbox's two-factor bootstrap. Usage: python benchmarks/subjects.py"""

import time

import numpy as np
from measuring import best_times, print_machine, target
from scipy.spatial.distance import pdist

import repscope as rs

ITEMS, MODELS, SUBJECTS, DRAWS = 92, 8, 15, 1000
TIMED_DRAWS = (10, 30)  # of the bootstrap, whose time is a line through these two
TIMES = 100


def study(generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    models = np.array([pdist(points) for points in generator.standard_normal((MODELS, ITEMS, 10))])
    noise = np.array([pdist(points) for points in generator.standard_normal((SUBJECTS, ITEMS, 10))])
    return models, 0.3 * generator.random((SUBJECTS, MODELS)) @ models + noise


def bootstrap_seconds(models: np.ndarray, subjects: np.ndarray, draws: int) -> float:
    import rsatoolbox

    fixed = [rsatoolbox.model.ModelFixed(f"m{number}", rdm) for number, rdm in enumerate(models)]
    start = time.perf_counter()
    rsatoolbox.inference.eval_dual_bootstrap(fixed, rsatoolbox.rdm.RDMs(subjects), method="spearman", N=draws)
    return time.perf_counter() - start


def named(rdms: np.ndarray) -> dict[str, rs.RDM]:
    return {f"number {number}": rs.RDM(rdm) for number, rdm in enumerate(rdms)}


if __name__ == "__main__":
    print_machine()
    generator = np.random.default_rng(0)
    models, subjects = study(generator)
    ours = best_times({"ours": lambda: rs.compare_subjects(named(models), named(subjects), "rsa")})["ours"]
    bootstrap_seconds(models, subjects, TIMED_DRAWS[0])  # a warm-up, as ours has
    line = np.polyfit(TIMED_DRAWS, [bootstrap_seconds(models, subjects, each) for each in TIMED_DRAWS], 1)
    theirs = float(np.polyval(line, DRAWS))
    detail = f"{ours:.2f} s against {theirs:.0f} s, extrapolated from {TIMED_DRAWS} draws"
    target("eval_dual_bootstrap over compare_subjects", theirs / ours, 500, at_least=True, detail=detail)

    series = {f"s{number}": list(generator.standard_normal((TIMES, ITEMS, 64))) for number in range(SUBJECTS)}
    start = time.perf_counter()
    rs.compare_subjects(named(models), series, "rsa", series=True)
    print(f"The same with {TIMES} times of 64 channels: {time.perf_counter() - start:.1f} s")
