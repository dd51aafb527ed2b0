"""Queries in a gallery of a million rows on disk, against the bare matrix products and faiss's flat index.

It writes 2 GB to the temporary folder. faiss is timed only if faiss-cpu is installed.
"""

import importlib.util
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from measuring import in_new_process, print_machine, target, time_and_memory

import repscope as rs
from repscope._compute.pool import parallel_map, spans

ROWS, WIDTH, QUERIES, K = 1_000_000, 256, 2000, 10
TILE_ROWS = 2048  # the products run no quicker in larger or smaller tiles
NOISE = 0.5
REPEATS = 2

Paths = list[Path]


def write_gallery(paths: Paths) -> None:
    generator = np.random.default_rng(0)
    x, y = (np.lib.format.open_memmap(path, "w+", np.float32, (ROWS, WIDTH)) for path in paths)
    for rows in spans(ROWS, 50_000):
        x[rows] = generator.standard_normal(x[rows].shape, np.float32)
        y[rows] = x[rows] + NOISE * generator.standard_normal(x[rows].shape, np.float32)
    x.flush()
    y.flush()


def compare(paths: Paths, rows: int = ROWS) -> str:
    x, y = (np.load(path, mmap_mode="r")[:rows] for path in paths)
    result = rs.compare(x, y, f"mknn:k={K}", queries=QUERIES, permutations=200, progress=False)
    return f"raw {result.raw:.4f}, sampling error {result.sampling_error:.4f}"


def products(paths: Paths, rows: int = ROWS) -> str:
    """Of the queries with each tile of both files, on all cores. Nothing is done with them."""

    def multiply(gallery: np.ndarray, tiles: list[slice]) -> None:
        queries, out = np.array(gallery[:QUERIES]), np.empty((TILE_ROWS, QUERIES), np.float32)
        for tile in tiles:
            np.matmul(gallery[tile], queries.T, out=out[: tile.stop - tile.start])

    tiles = spans(rows, TILE_ROWS)
    for path in paths:
        gallery = np.load(path, mmap_mode="r")
        parallel_map(partial(multiply, gallery), [tiles[some] for some in spans(len(tiles), 8)])
    return ""


def flat_index(paths: Paths, rows: int = ROWS) -> str:
    """The raw score alone, with the first rows as queries. The index holds a copy of one file at a time."""
    import faiss

    lists = []
    for path in paths:
        gallery, index = np.load(path, mmap_mode="r")[:rows], faiss.IndexFlatIP(WIDTH)
        for some in spans(rows, 50_000):
            index.add(gallery[some] / np.linalg.norm(gallery[some], axis=1, keepdims=True))
        lists.append(index.search(np.array(gallery[:QUERIES]), K + 1)[1][:, 1:])  # the first is the query
    shared = [len(np.intersect1d(first, second)) for first, second in zip(*lists, strict=True)]
    return f"raw {np.mean(shared) / K:.4f}"


def measure(work: Callable[..., str], paths: Paths) -> tuple[float, float, int, str]:
    """Seconds, CPU seconds, extra bytes and what the work found, once its code is loaded."""
    work(paths, 10_000)
    found, start = [], time.process_time()
    seconds, extra = time_and_memory(lambda: found.append(work(paths)))
    return seconds, time.process_time() - start, extra, found[0]


def main() -> None:
    print_machine()
    works = {"bare products": products, "rs.compare, 200 permutations": compare}
    if importlib.util.find_spec("faiss"):
        works["faiss's flat index, no null"] = flat_index
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.npy") for name in "xy"]
        write_gallery(paths)
        rounds = [[in_new_process(measure, work, paths) for work in works.values()] for _ in range(REPEATS)]
    best = [min(runs) for runs in zip(*rounds, strict=True)]
    for name, (seconds, cpu, extra, found) in zip(works, best, strict=True):
        print(f"{name:<32}{seconds:>6.1f} s{cpu:>7.1f} CPU s{extra / 1e6:>8,.0f} MB  {found}")
    bare, ours = best[:2]
    what = f"{QUERIES:,} queries in {ROWS:,} x {WIDTH}"
    target(
        f"{what}, over the bare products",
        ours[0] / bare[0],
        1.5,
        detail=f"{ours[1] / bare[1]:.2f} in CPU time",
    )
    target("  extra memory, GB", ours[2] / 1e9, 1)


if __name__ == "__main__":
    main()
