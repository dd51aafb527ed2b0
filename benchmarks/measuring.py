"""What the benchmarks share: timing in turns, peak memory, and a line per target."""

import multiprocessing
import platform
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import repscope as rs
from repscope._compute.pool import available_cores

warnings.simplefilter("ignore", rs.DataWarning)


def best_times(calls: Mapping[str, Callable[[], object]], repeats: int = 3) -> dict[str, float]:
    """The least seconds of each call, after one warm-up. They take turns, so a slow spell hits all."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats + 1):
        for name, call in calls.items():
            time.sleep(0.15)  # BLAS threads spin for a moment after a threaded product
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: min(seconds[1:]) for name, seconds in times.items()}


def product_rate() -> float:
    """float32 matrix-product operations per second, on all cores."""
    a, b = np.ones((2, 3000, 3000), np.float32)
    return 2 * 3000**3 / best_times({"product": lambda: a @ b}, 5)["product"]


def time_and_memory(call: Callable[[], object]) -> tuple[float, int]:
    """Seconds, and the peak of resident bytes above the start. Pages of mapped files do not count."""

    def private() -> int:
        info = psutil.Process().memory_info()
        return info.rss - getattr(info, "shared", 0)

    seen, done = [private()], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            seen.append(private())

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    try:
        call()
    finally:
        done.set()
    seconds = time.perf_counter() - start
    watcher.join()
    return seconds, max(seen) - seen[0]


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that memory which an earlier case freed, and the allocator kept, hides nothing."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def layers(count: int, n: int, width: int, seed: int) -> list[np.ndarray]:
    generator = np.random.default_rng(seed)
    return [generator.standard_normal((n, width), np.float32) for _ in range(count)]


def standard_workload() -> tuple[list[np.ndarray], list[np.ndarray]]:
    return layers(13, 1024, 768, 0), layers(25, 1024, 2048, 1)


def print_machine() -> None:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = next(
        (line.split(":")[1].strip() for line in text.splitlines() if "model name" in line), platform.machine()
    )
    vectors = "AVX-512" if "avx512f" in text else "AVX2" if "avx2" in text else "other vectors"
    print(
        f"{name}, {available_cores()} cores, {vectors}; NumPy {np.__version__}; repscope {rs.__version__}\n"
    )


def target(name: str, value: float, limit: float, at_least: bool = False, detail: str = "") -> None:
    met = value >= limit if at_least else value <= limit
    goal = f"{'>=' if at_least else '<='} {limit:g}"
    print(f"{name:<62}{value:>9,.2f}  {goal:<8}{'met' if met else 'MISSED':<8}{detail}", flush=True)
