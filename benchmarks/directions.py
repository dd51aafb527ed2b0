"""The cost of directions and of units. Usage: python benchmarks/directions.py [directions] [units]"""

import sys
import time

import numpy as np
from measuring import in_new_process, layers, print_machine, target, time_and_memory
from scipy import sparse

import repscope as rs

ROWS, WIDTH, SHARED = 10_000, 4_096, 500
TOKENS, LATENTS, ACTIVE = 20_000, 16_000, 64


def directions() -> None:
    x, y = layers(2, ROWS, WIDTH, 0)
    (common,) = layers(1, ROWS, SHARED, 1)
    for side, mixing in zip((x, y), layers(2, SHARED, WIDTH, 2), strict=True):
        side += common @ mixing / np.sqrt(SHARED)
    rs.compare_directions(x[:500, :200], y[:500, :200])
    start, cpu_start = time.perf_counter(), time.process_time()
    result = rs.compare_directions(x, y)
    middle, cpu_middle = time.perf_counter(), time.process_time()
    for side in (x, y):
        np.linalg.svd(side, full_matrices=False)
    ours, theirs = middle - start, time.perf_counter() - middle
    cpu = (cpu_middle - cpu_start) / (time.process_time() - cpu_middle)
    detail = f"{ours:.0f} s, {theirs:.0f} s; {cpu:.2f} in CPU time; {result.shared.n} of {SHARED} found"
    target(f"directions on {ROWS:,} × {WIDTH:,}, over the two SVDs", ours / theirs, 2, detail=detail)


def latents(seed: int) -> sparse.csc_array:
    """Latents that fire at rates from one row in 2,000 to one in 60."""
    generator = np.random.default_rng(seed)
    rates = np.geomspace(1, 32, LATENTS)
    columns = generator.choice(LATENTS, TOKENS * ACTIVE, p=rates / rates.sum())
    values = generator.exponential(size=len(columns)).astype(np.float32)
    return sparse.csc_array((values, (np.repeat(np.arange(TOKENS), ACTIVE), columns)), (TOKENS, LATENTS))


def units(every: int) -> tuple[float, int, str]:
    """One latent in so many has a partner."""
    x, noise = latents(0), latents(1)
    is_planted = np.arange(LATENTS) % every == 0
    y = x * is_planted + noise * np.where(is_planted, 0.3, 1)
    rs.compare_units(x[:500, -200:], y.tocsc()[:500, -200:])
    results, start = [], time.process_time()
    seconds, size = time_and_memory(lambda: results.append(rs.compare_units(x, y)))
    found = is_planted[results[0].units[results[0].qvalues <= 0.05]]
    counts = f"{found.sum():,} of {is_planted.sum():,} found, {np.sum(~found)} false"
    return seconds, size, f"{time.process_time() - start:.0f} s of CPU; {counts}"


def main() -> None:
    print_machine()
    chosen = sys.argv[1:] or ["directions", "units"]
    if "directions" in chosen:
        directions()
    for every in (2, 100) if "units" in chosen else ():
        seconds, size, detail = in_new_process(units, every)
        name = f"units, {TOKENS:,} × {LATENTS:,} sparse, 1 in {every} shared"
        target(f"{name}: minutes", seconds / 60, 10, detail=detail)
        target(f"{name}: GB", size / 1e9, 2)


if __name__ == "__main__":
    main()
