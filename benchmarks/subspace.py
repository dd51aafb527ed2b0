"""`predictivity`, Procrustes and the CCA family, against another copy of the source.

    git worktree add ../release ddbd0ff
    python benchmarks/subspace.py ../release/src [METRIC ...]

The layers are a slice of the standard workload: 1,024 rows, with 768 columns against 2,048. Each case runs in
new processes, one for each copy in turn, on one thread. The figures are processor times, after compilation.
Work that is done once for a layer weighs more in a slice, so the whole workload gains more than is shown.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from measuring import layers, print_machine, target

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path, help="the src folder of the copy to compare with")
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
