"""`predictivity`, Procrustes and the CCA family, against another copy of the source.

    git worktree add ../release ddbd0ff
    python benchmarks/subspace.py ../release/src [METRIC ...]

The layers are a slice of the standard workload: 1,024 rows, with 768 columns against 2,048. Each case runs in
new processes, one for each copy in turn, on one thread. The figures are processor times, after compilation.
Work that is done once for a layer weighs more in a slice, so the whole workload gains more than is shown.

With no other copy, it sets a draw of `predictivity` against one product and its singular values, at several
widths. A draw is all the time beyond the raw score's, over the number of permutations.
"""

import argparse
import os
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from measuring import layers, print_machine, target
from threadpoolctl import threadpool_limits

import repscope as rs

SOURCE = Path(__file__).parents[1] / "src"
TARGETS = {
    "predictivity": 5,
    "procrustes": 1.7,
    "shape-distance": 1.7,
    "cca": 1.7,
    "svcca": 1.7,
    "pwcca": 1.7,
}
WIDTHS = [(256, 256), (512, 512), (768, 2048)]


def seconds(metric: str, options: argparse.Namespace) -> float:
    x, y = (layers(options.layers[side], options.rows, options.widths[side], seed=side) for side in (0, 1))
    # Enough to choose the engine of the full size, and so to compile it.
    rs.compare(x[0][:160], y[0][:160], metric, permutations=199, workers=1)
    start = time.process_time()
    rs.compare(x, y, metric, permutations=options.permutations, alpha=0.5, workers=1)
    return time.process_time() - start


def seconds_with(source: Path, metric: str) -> float:
    line = [sys.executable, __file__, *sys.argv[1:], "--time", metric]
    environment = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
    return float(subprocess.run(line, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def least_seconds(call: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=repeats))


def time_a_draw(widths: tuple[int, int], rows: int, permutations: int) -> None:
    x, y = (layers(1, rows, width, seed)[0].astype(np.float64) for seed, width in enumerate(widths))
    yardstick = least_seconds(lambda: np.linalg.svd(x.T @ y, compute_uv=False), 5)
    raw = least_seconds(lambda: rs.similarity(x, y, "predictivity", workers=1), 2)
    whole = least_seconds(lambda: rs.compare(x, y, "predictivity", permutations=permutations, workers=1), 2)
    draw = (whole - raw) / permutations
    name = "predictivity, {:,} against {:,}: a draw over product and SVD".format(*widths)
    target(name, draw / yardstick, 0.5, detail=f"{1000 * draw:.0f} ms, {1000 * yardstick:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path, nargs="?", help="the src folder of the copy to compare with")
    parser.add_argument("metrics", nargs="*", default=list(TARGETS))
    parser.add_argument("--layers", type=int, nargs=2, default=[1, 2])
    parser.add_argument("--widths", type=int, nargs=2, default=[768, 2048])
    parser.add_argument("--rows", type=int, default=1024)
    parser.add_argument("--permutations", type=int, default=200)
    parser.add_argument("--time", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time:
        print(seconds(options.time, options))
        return
    if options.other is None:
        print_machine()
        with threadpool_limits(1):
            for widths in WIDTHS:
                time_a_draw(widths, options.rows, options.permutations)
        return
    if not (options.other / "repscope").is_dir():  # or the installed copy would be timed in its place
        parser.error(f"{options.other} has no folder repscope. Give the src folder of a checkout.")

    print_machine()
    shapes = (f"{count} of {width:,}" for count, width in zip(options.layers, options.widths, strict=True))
    print(f"{options.rows:,} rows; layers: {' against '.join(shapes)}; {options.permutations} permutations\n")
    for metric in options.metrics:
        other, this = seconds_with(options.other, metric), seconds_with(SOURCE, metric)
        target(
            f"{metric}: times faster",
            other / this,
            TARGETS[metric.partition(":")[0]],
            at_least=True,
            detail=f"{this:.1f} s, from {other:.1f} s",
        )


if __name__ == "__main__":
    main()
