"""`from_trials`: its time and memory, their growth with the runs, and its level under unequal counts."""

import time
import tracemalloc
from contextlib import suppress
from functools import partial

import numpy as np
from measuring import print_machine, target, time_and_memory
from scipy.spatial.distance import pdist

import repscope as rs

RARE = np.arange(24) < 8
STUDIES, SUBJECTS = 200, 12


def report(what: str, trials: np.ndarray, items: np.ndarray, runs: np.ndarray, **options: object) -> None:
    for noise in (None, "diag", "shrinkage"):
        call = partial(rs.from_trials, trials, items, runs, "crossnobis", noise, **options)
        seconds, peak = time_and_memory(call)
        print(f"{what}, noise={noise}: {seconds:.1f} s, {peak / 1e6:,.0f} MB", flush=True)


def large_recordings() -> None:
    generator = np.random.default_rng(0)
    rows = np.arange(480)
    brain = generator.standard_normal((len(rows), 100_000), np.float32)
    report("480 trials of 30 items in 8 runs, 100,000 voxels", brain, rows % 30, rows // 60)
    del brain

    rows = np.sort(generator.choice(3680, 3300, replace=False))
    epochs = generator.standard_normal((len(rows), 64, 200), np.float32)
    what = "3,300 trials of 92 items in 20 uneven runs, 64 channels, 200 times"
    report(what, epochs, rows % 92, rows // 184, times=range(200))


def cost(runs: int, distance: str | None) -> tuple[float, int]:
    """CPU seconds and peak bytes, for 100 items, 500 channels, run offsets and 5% of the trials rejected."""
    generator = np.random.default_rng(0)
    rows = np.flatnonzero(generator.random(100 * runs) > 0.05)
    trials = generator.normal(size=(len(rows), 500)) + generator.normal(size=(runs, 500))[rows // 100]
    call = partial(rs.from_trials, trials, rows % 100, rows // 100, distance)
    call()
    start = time.process_time()
    call()
    seconds = time.process_time() - start
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def growth() -> None:
    for distance in (None, "crossnobis"):
        (seconds, peak), (more_seconds, more_peak) = cost(20, distance), cost(200, distance)
        what = f"{distance or 'means'}, 200 runs over 20"
        detail = f"{seconds:.2f} s, {more_seconds:.2f} s"
        target(f"{what}: CPU time", more_seconds / seconds, 15, detail=detail)
        detail = f"{peak / 1e6:,.0f} MB, {more_peak / 1e6:,.0f} MB"
        target(f"{what}: peak memory", more_peak / peak, 11, detail=detail)


def level(what: str, rare: int, rejected: float = 0.0, **options: object) -> None:
    """Pure noise in 100 channels. A third of 24 items have `rare` trials and the others 12."""
    model = {"rare": rs.Features(rs.RDM(pdist(1.0 * RARE[:, None])), ids=range(24))}
    planned, answers = np.repeat(np.arange(24), np.where(RARE, rare, 12)), []
    for generator in np.random.default_rng(0).spawn(STUDIES):
        with suppress(rs.InputError):
            subjects = {}
            for name in range(SUBJECTS):
                rows = np.flatnonzero(generator.random(len(planned)) >= rejected)
                trials = generator.normal(size=(len(rows), 100))
                runs = rows % 4 if "distance" in options else None
                subjects[f"s{name}"] = rs.from_trials(trials, planned[rows], runs, **options)
            result = rs.compare_subjects(model, subjects, permutations=99, interval=None)
            row = result.to_frame().iloc[0]
            answers.append([row.pvalue <= 0.05, row.pvalue_subjects <= 0.05, result.ceiling[0][0]])
    line = f"{what}: {1 - len(answers) / STUDIES:.1%} of studies refused"
    if answers:
        items, people, ceiling = np.mean(answers, axis=0)
        line += f"; significant over items {items:.1%}, over subjects {people:.1%}; ceiling {ceiling:.2f}"
    print(line, flush=True)


def levels() -> None:
    level("5% rejected at random", 12, 0.05)
    level("10% rejected at random", 12, 0.1)
    for rare in (11, 10, 9, 4):
        level(f"{rare} against 12", rare)
    for options in ({"unequal": "keep"}, {"unequal": "trim"}, {"distance": "crossnobis"}):
        level(f"4 against 12, {options}", 4, **options)


if __name__ == "__main__":
    print_machine()
    growth()
    levels()
    large_recordings()
