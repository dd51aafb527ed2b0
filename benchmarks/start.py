"""How long the command takes in a new process, just after installing and later.

    python benchmarks/start.py [SOURCE]

SOURCE is the `src` folder of another version, such as a release, to time in the same run. Each version
is copied and given its .pyc files, as pip would. Commands take turns, and the best of each counts.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import print_machine, target

import repscope as rs

COCO = Path(__file__).resolve().parents[2] / "shared" / "data" / "coco1000" / "features"
ROUNDS = 3


class Seconds(NamedTuple):
    wall: float
    cpu: float


def install(package: Path, folder: Path) -> Path:
    shutil.copytree(package, folder / "repscope", ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(folder, quiet=1)
    return folder


def timed(arguments: list[str], **environment: str) -> Seconds:
    before, start = os.times(), time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, check=True, capture_output=True
    )
    wall, after = time.perf_counter() - start, os.times()
    return Seconds(
        wall, after.children_user + after.children_system - before.children_user - before.children_system
    )


def in_order(source: Path, steps: dict[str, list[Path]]) -> dict[str, Seconds]:
    """Compare each pair of files in a process of its own. All share one kernel cache, which starts empty."""
    with tempfile.TemporaryDirectory() as cache:
        return {
            name: timed(
                ["-m", "repscope", "compare", *map(str, files), "-m", "cka", "-m", "mknn"],
                PYTHONPATH=str(source),
                NUMBA_CACHE_DIR=cache,
            )
            for name, files in steps.items()
        }


def first_uses(folder: Path) -> list[dict[str, list[Path]]]:
    """What three new users run, each starting with an empty cache."""
    generator = np.random.default_rng(0)
    small, pair, several = (
        [folder / f"{name}-{side}{end}" for side in "xy"]
        for name, end in [("small", ".npy"), ("pair", ".npy"), ("several", ".npz")]
    )
    for side in range(2):
        layers = generator.standard_normal((3, 500, 200), np.float32)
        np.save(small[side], generator.standard_normal((200, 50)))
        np.save(pair[side], layers[0])
        np.savez(several[side], *layers)
    found = [
        {"small": small, "small again": small},
        {"pair": pair, "several": several, "several again": several},
    ]
    coco = sorted(COCO.glob("*.safetensors"))
    if not coco:
        print(f"The COCO features are not in {COCO}, so they are left out.\n")
    return [*found, {"coco": coco}] if coco else found


def measure(sources: dict[str, Path], folder: Path) -> dict[tuple[str, str], Seconds]:
    times: dict[tuple[str, str], list[Seconds]] = {("python", "imports"): []}
    for steps in first_uses(folder) * ROUNDS:
        for version, source in sources.items():
            times["python", "imports"].append(timed(["-c", "import numpy, numba"]))
            for name, seconds in in_order(source, steps).items():
                times.setdefault((version, name), []).append(seconds)
    return {key: Seconds(*np.min(runs, axis=0)) for key, runs in times.items()}


def ratio(name: str, seconds: Seconds, base: Seconds, limit: float) -> None:
    detail = f"{seconds.wall:.2f} s, {base.wall:.2f} s; in CPU time {seconds.cpu / base.cpu:.2f}"
    target(name, seconds.wall / base.wall, limit, detail=detail)


def main() -> None:
    print_machine()
    packages = {"this": Path(rs.__file__).parent}
    if len(sys.argv) > 1:
        packages["other"] = Path(sys.argv[1]) / "repscope"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        t = measure({version: install(path, folder / version) for version, path in packages.items()}, folder)

    for version in packages:
        for step, when, limit in [("small", "first", 4), ("small again", "later", 2.5)]:
            name = f"200 x 50, {when} run of {version} version, over the imports"
            ratio(name, t[version, step], t["python", "imports"], limit)
        t[version, "compiling"] = Seconds(*np.subtract(t[version, "several"], t[version, "several again"]))
    if "other" not in packages:
        for step in [step for step in ("coco", "compiling") if ("this", step) in t]:
            print(f"{step}: {t['this', step].wall:.2f} s")
        return
    if ("this", "coco") in t:
        ratio("COCO, first run, over the other version", t["this", "coco"], t["other", "coco"], 0.5)
    ratio(
        "compiling again for several layers, over the other version",
        t["this", "compiling"],
        t["other", "compiling"],
        1,
    )


if __name__ == "__main__":
    main()
