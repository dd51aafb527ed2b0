"""Time and memory at a size and at ten times it.

Name cases to run only those: cka, mknn, block, layers, draws, file.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from measuring import in_new_process, layers, print_machine, product_rate, target, time_and_memory

import repscope as rs

LINEAR = 13  # the most that ten times the work may cost and still count as linear: caches favour the smaller


def measure(x: Any, y: Any, metric: str, **options: Any) -> tuple[float, int, dict[str, Any]]:
    """Seconds, extra bytes and the result, once the kernels are loaded."""
    for n, width in ((600, 64), (5000, 4)):
        few = layers(4, n, width, 0)
        rs.compare(few[:2], few[2:], metric, permutations=19, block=options.get("block"))
        rs.compare(few[0], few[1], metric, permutations=19, block=options.get("block"))
    results = []
    seconds, extra = time_and_memory(lambda: results.append(rs.compare(x, y, metric, **options)))
    return seconds, extra, results[0].to_dict()


def mapped_pair(n: int, width: int, metric: str, block: int | None) -> tuple[float, int, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        x, noise = layers(2, n, width, 0)
        np.save(Path(folder, "x.npy"), x)
        np.save(Path(folder, "y.npy"), x + noise)
        del x, noise
        return measure(rs.load(Path(folder, "x.npy")), rs.load(Path(folder, "y.npy")), metric, block=block)


def stacks(
    depths: tuple[int, int], n: int, width: int, options: dict[str, Any]
) -> tuple[float, int, dict[str, Any]]:
    return measure(layers(depths[0], n, width, 0), layers(depths[1], n, width, 1), "cka", **options)


def large_file(metric: str) -> tuple[float, int, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        rs.Features(layers(1, 2000, 10_000, 0) * 25).save(Path(folder, "large.safetensors"))
        return measure(rs.load(Path(folder, "large.safetensors")), layers(1, 2000, 100, 1), metric)


def growth(
    name: str, small: tuple[float, int, Any], large: tuple[float, int, Any], limit: float = LINEAR
) -> None:
    detail = f"{small[0]:.1f} s, {small[1] / 1e6:,.0f} MB; then {large[0]:.1f} s, {large[1] / 1e6:,.0f} MB"
    target(f"{name}: time at ten times the size", large[0] / small[0], limit, detail=detail)


def main() -> None:
    print_machine()
    cases = sys.argv[1:] or ["cka", "mknn", "block", "layers", "draws", "file"]
    if "cka" in cases:
        small, large = (in_new_process(mapped_pair, n, 64, "cka", None) for n in (10**5, 10**6))
        growth("cka, 1,000,000 x 64, mapped", small, large)
        target(
            "  extra memory over the input",
            large[1] / (2 * 4 * 64e6),
            2,
            detail=f"raw {large[2]['raw']:.4f}; 0.5 in the limit",
        )
    if "mknn" in cases:
        small, large = (in_new_process(mapped_pair, n, 256, "mknn", None) for n in (10**4, 10**5))
        growth("mknn, 100,000 x 256 (quadratic)", small, large, 10 * LINEAR)
        target("  extra memory, GB", large[1] / 1e9, 1)
        target(
            "  the whole call, as % of the matrix-product rate",
            100 * 4 * 256e10 / large[0] / product_rate(),
            50,
            True,
        )
    if "block" in cases:
        for metric in ("cka-rbf", "rsa", "mknn"):
            small, large = (in_new_process(mapped_pair, n, 64, metric, 256) for n in (10**5, 10**6))
            growth(f"{metric}, block=256, 1,000,000 x 64", small, large)
    if "layers" in cases:
        whole, capped = (
            in_new_process(stacks, (80, 48), 4096, 256, {"memory": size}) for size in (None, "2GB")
        )
        detail = f"{capped[0]:.0f} s; without a budget {whole[0]:.0f} s and {whole[1] / 1e9:.1f} GB"
        target(
            "cka, 80 x 48 layers of 4,096 x 256, memory='2GB': extra GB", capped[1] / 1e9, 2, detail=detail
        )
        target(
            "  fields that differ from the result without a budget",
            sum(whole[2][k] != capped[2][k] for k in whole[2]),
            0,
        )
    if "draws" in cases:
        small, large = (
            in_new_process(stacks, (13, 25), 1024, 768, {"permutations": k}) for k in (1000, 10_000)
        )
        growth("cka, 13 x 25 layers, K = 10,000", small, large)
        target(
            "  growth of memory over that of the scores kept", (large[1] - small[1]) / (9000 * 13 * 25 * 8), 1
        )
    if "file" in cases:
        for metric in ("cka", "mknn"):
            seconds, extra, _ = in_new_process(large_file, metric)
            target(
                f"{metric} on a 2 GB file: extra memory over its size",
                extra / 2e9,
                0.5,
                detail=f"{seconds:.1f} s",
            )


if __name__ == "__main__":
    main()
