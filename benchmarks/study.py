"""A study of 6 by 6 models against 36 separate `compare` calls. Usage: python benchmarks/study.py

Models have 1,024 rows, and 13 layers of 768 on the left and 25 layers of 2,048 on the right. Both ways
read the same files (1.5 GB, in a temporary folder) and run CKA and mutual kNN with 200 permutations.
The study also stores its results and writes its report.
"""

import itertools
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import repscope as rs

ROWS, MODELS, METRICS, TARGET = 1_024, 6, ["cka", "mknn"], 0.6
SHAPES = {"left": (13, 768), "right": (25, 2_048)}


def write_models(folder: Path) -> dict[str, dict[str, str]]:
    generator = np.random.default_rng(0)
    latent = generator.standard_normal((ROWS, 32), np.float32)
    sides: dict[str, dict[str, str]] = {side: {} for side in SHAPES}
    for (side, (depth, width)), number in itertools.product(SHAPES.items(), range(MODELS)):
        mixes = generator.standard_normal((depth, 32, width), np.float32) / 8
        layers = [latent @ mix + generator.standard_normal((ROWS, width), np.float32) for mix in mixes]
        sides[side][f"{side}{number}"] = path = str(folder / f"{side}{number}.safetensors")
        rs.Features(layers).save(path)
    return sides


def main() -> int:
    warnings.simplefilter("ignore", rs.DataWarning)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sides = write_models(folder)
        pairs = list(itertools.product(sides["left"].values(), sides["right"].values()))
        # One pair first, so that neither way pays for imports and compilation.
        rs.run_study({"left": {"a": pairs[0][0]}, "right": {"b": pairs[0][1]}}, folder / "warm")

        times = [time.perf_counter()]
        separate = [rs.compare(rs.load(x), rs.load(y), METRICS, progress=False) for x, y in pairs]
        for _ in range(2):
            times.append(time.perf_counter())
            table = rs.run_study({"metrics": METRICS, "progress": False, **sides}, folder / "out")
        calls, study, rerun = np.diff([*times, time.perf_counter()])

    same = list(table.calibrated) == [result.calibrated for results in separate for result in results]
    met = study / calls <= TARGET
    print(f"{len(pairs)} compare calls  {calls:7.1f} s")
    print(
        f"one study         {study:7.1f} s  {study / calls:.2f}  target {TARGET} {'met' if met else 'MISSED'}"
    )
    print(f"the study again   {rerun:7.1f} s  {rerun / calls:.2f}")
    print(f"results are {'identical' if same else 'DIFFERENT'}")
    return 0 if met and same else 1


if __name__ == "__main__":
    sys.exit(main())
