"""The standard workload: 1,024 rows, 13 layers of 768 against 25 of 2,048, 200 permutations.

Every figure is a ratio within this run, after compilation, with default settings.
"""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from measuring import (
    best_times,
    in_new_process,
    print_machine,
    product_rate,
    standard_workload,
    target,
    time_and_memory,
)

import repscope as rs
from repscope._compute.bilinear import InnerProducts
from repscope._compute.pool import threads

K = 200
ORDERS = np.array([np.random.default_rng(k).permutation(1024) for k in range(K)], np.int32)


def gram(x: np.ndarray) -> np.ndarray:
    x = x - x.mean(axis=0)
    products = x @ x.T
    return products / np.linalg.norm(products)


def numpy_loop(xs: list[np.ndarray], ys: list[np.ndarray], orders: np.ndarray) -> None:
    for p in orders:
        for b in ys:
            permuted = b[np.ix_(p, p)]
            for a in xs:
                np.vdot(a, permuted)


def peer_seconds(xs: list[np.ndarray], ys: list[np.ndarray], permutations: int = 2) -> float:
    """`calibrated-similarity` with CKA by Gram matrices, the cheaper form at these widths, scaled up to K."""
    import torch
    from calibrated_similarity import calibrate_layers

    def cka(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        x, y = x - x.mean(0), y - y.mean(0)
        a, b = x @ x.T, y @ y.T
        return (a * b).sum() / (a.norm() * b.norm())

    start = time.perf_counter()
    calibrate_layers(list(map(torch.from_numpy, xs)), list(map(torch.from_numpy, ys)), cka, K=permutations)
    return (time.perf_counter() - start) / (permutations + 1) * (K + 1)


def peak_bytes() -> int:
    """Of a whole process, its inputs and libraries included."""
    x, y = standard_workload()
    rs.compare(x[0], y[0], ["cka", "mknn"])
    before = psutil.Process().memory_info().rss
    return before + time_and_memory(lambda: [rs.compare(x, y, metric) for metric in ("cka", "mknn")])[1]


def null_seconds(xs: list[np.ndarray], ys: list[np.ndarray], workers: int | None = None) -> None:
    with threads(workers):
        InnerProducts(xs, ys, (len(xs), len(ys)))(ORDERS)


def main() -> None:
    print_machine()
    x, y = standard_workload()
    rate, whole = product_rate(), {}
    print(f"float32 matrix product: {rate / 1e9:.0f} GFLOP/s\n")
    for metric, limit in {
        "cka": 2.5,
        "mknn": 1.25,
        "rsa": 3,
        "cka-rbf": 3,
        "cknna": 3,
        "cycle-knn": 3,
    }.items():
        t = whole[metric] = best_times(
            {"raw": partial(rs.similarity, x, y, metric), "all": partial(rs.compare, x, y, metric)}
        )
        target(
            f"{metric}: calibrated over raw",
            t["all"] / t["raw"],
            limit,
            detail=f"{t['all']:.2f} s, {t['raw']:.2f} s",
        )

    grams_x, grams_y = [gram(layer) for layer in x], [gram(layer) for layer in y]
    t = best_times(
        {
            "null": partial(null_seconds, grams_x, grams_y),
            "one": partial(null_seconds, grams_x, grams_y, 1),
            "two": partial(null_seconds, grams_x, grams_y, 2),
            "grams": lambda: [layer @ layer.T for layer in x + y],
            "loop": partial(numpy_loop, grams_x, grams_y, ORDERS[:3]),
            "pair": partial(null_seconds, grams_x[:1], grams_y[:1]),
            "pair loop": partial(numpy_loop, grams_x[:1], grams_y[:1], ORDERS),
            "pair take": lambda: [np.vdot(grams_x[0], grams_y[0].take(p, 0).take(p, 1)) for p in ORDERS],
        }
    )
    operations, calibrated, loop = (
        K * 1024 * 1023 * 13 * 25,
        whole["cka"]["all"],
        t["grams"] + t["loop"] / 3 * K,
    )
    target(
        "cka null: % of the matrix-product rate",
        100 * operations / t["null"] / rate,
        55,
        True,
        f"{t['null']:.2f} s",
    )
    target("cka null: two threads over one", t["one"] / t["two"], 1.7, True)
    target(
        "raw cka over the 38 products x @ x.T",
        whole["cka"]["raw"] / t["grams"],
        2,
        detail=f"{t['grams']:.2f} s",
    )
    target(
        "NumPy loop over cached Gram matrices, over cka",
        loop / calibrated,
        15,
        True,
        f"{loop:.0f} s, extrapolated from 3 permutations",
    )
    target(
        "one layer pair: NumPy gather (np.ix_) and dot, over the null",
        t["pair loop"] / t["pair"],
        10,
        True,
        f"null {t['pair']:.3f} s",
    )
    target("one layer pair: the same with two np.take calls", t["pair take"] / t["pair"], 10, True)

    sweeps = {
        "k": [f"mknn:k={k}" for k in (10, 20, 50, 100)],
        "median": [f"cka-rbf:median={f}" for f in (0.25, 0.5, 1, 2)],
    }
    t = best_times(
        {"four": partial(rs.compare, x, y, sweeps["k"]), "one": partial(rs.compare, x, y, "mknn:k=100")}, 2
    )
    target(
        "mknn: k = 10, 20, 50 and 100 over k = 100 alone",
        t["four"] / t["one"],
        2,
        detail=f"{t['four']:.2f} s",
    )
    t = best_times(
        {
            "sweep": partial(rs.compare, x, y, sweeps["median"]),
            "two": partial(rs.compare, x, y, ["cka", "mknn"]),
        },
        2,
    )
    target("cka-rbf: four bandwidths together over four calls", t["sweep"] / (4 * whole["cka-rbf"]["all"]), 1)
    target("cka and mknn together over two calls", t["two"] / (calibrated + whole["mknn"]["all"]), 1)

    commands = {
        "numpy": [sys.executable, "-c", "import numpy"],
        "import repscope": [sys.executable, "-c", "import repscope"],
        "repscope --help": [str(Path(sys.executable).with_name("repscope")), "--help"],
    }
    t = best_times(
        {
            name: partial(subprocess.run, line, check=True, capture_output=True)
            for name, line in commands.items()
        },
        5,
    )
    for name in list(commands)[1:]:
        target(f"{name} over import numpy", t[name] / t["numpy"], 3, detail=f"{t[name]:.2f} s")
    target("peak memory of the process, GB", in_new_process(peak_bytes) / 1e9, 1.5)
    peer = peer_seconds(x, y)
    target(
        "calibrated-similarity over cka",
        peer / calibrated,
        1000,
        True,
        f"{peer:,.0f} s, extrapolated from 2 permutations",
    )


if __name__ == "__main__":
    main()
