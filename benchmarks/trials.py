"""The time and memory of `from_trials` on a whole brain, and on a long recording with unequal repeats."""

from functools import partial

import numpy as np
from measuring import print_machine, time_and_memory

import repscope as rs


def report(what: str, trials: np.ndarray, items: np.ndarray, runs: np.ndarray, **options: object) -> None:
    for noise in (None, "diag", "shrinkage"):
        call = partial(rs.from_trials, trials, items, runs, "crossnobis", noise, **options)
        seconds, peak = time_and_memory(call)
        print(f"{what}, noise={noise}: {seconds:.1f} s, {peak / 1e6:,.0f} MB", flush=True)


def main() -> None:
    print_machine()
    generator = np.random.default_rng(0)
    rows = np.arange(480)
    brain = generator.standard_normal((len(rows), 100_000), np.float32)
    report("480 trials of 30 items in 8 runs, 100,000 voxels", brain, rows % 30, rows // 60)
    del brain

    rows = np.sort(generator.choice(3680, 3300, replace=False))
    epochs = generator.standard_normal((len(rows), 64, 200), np.float32)
    what = "3,300 trials of 92 items in 20 uneven runs, 64 channels, 200 times"
    report(what, epochs, rows % 92, rows // 184, times=range(200))


if __name__ == "__main__":
    main()
