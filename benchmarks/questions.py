"""The cost of a control, of many models, and of single items. Usage: python benchmarks/questions.py"""

from functools import partial

import numpy as np
from measuring import (
    best_times,
    in_new_process,
    layers,
    print_machine,
    standard_workload,
    target,
    time_and_memory,
)

import repscope as rs

CONTROLLED_ROWS, MODELS, ITEMS = 20_000, 20, 50_000


def controls() -> None:
    x, y = standard_workload()
    control = np.random.default_rng(2).standard_normal(1024)
    for metric in ("cka-unbiased", "mknn"):
        plain = partial(rs.compare, x, y, metric)
        t = best_times({"plain": plain, "controlled": partial(plain, control=control)}, 3)
        detail = f"{t['controlled']:.2f} s, {t['plain']:.2f} s"
        target(
            f"{metric}: a control of one variable over none", t["controlled"] / t["plain"], 3, detail=detail
        )


def controlled_rows() -> tuple[float, int]:
    x, y = layers(2, CONTROLLED_ROWS, 768, 0)
    control = np.random.default_rng(2).standard_normal(CONTROLLED_ROWS)
    rs.compare(x[:3000], y[:3000], control=control[:3000])
    return time_and_memory(lambda: rs.compare(x, y, control=control, memory="1GB"))


def models() -> None:
    many = {f"model{seed}": layers(13, 1024, 768, seed) for seed in range(MODELS)}
    t = best_times(
        {
            "models": partial(rs.compare_models, many, conditions=[seed % 2 for seed in range(MODELS)]),
            "grams": lambda: [(layer @ layer.T).shape for model in many.values() for layer in model],
        }
    )
    detail = f"{t['models']:.2f} s, {t['grams']:.2f} s"
    target(
        f"{MODELS} models with conditions, over their Gram products",
        t["models"] / t["grams"],
        3,
        detail=detail,
    )


def items(metric: str) -> tuple[float, int]:
    x, y = layers(2, ITEMS, 64, 0)
    rs.compare_items(x[:5000], y[:5000], metric)
    return time_and_memory(lambda: rs.compare_items(x, y, metric))


def main() -> None:
    print_machine()
    controls()
    seconds, size = in_new_process(controlled_rows)
    target(
        f"a control on {CONTROLLED_ROWS:,} rows: GB of a budget of 1",
        size / 1e9,
        1,
        detail=f"{seconds:.0f} s",
    )
    models()
    for metric in ("cka", "mknn"):
        seconds, size = in_new_process(items, metric)
        share, detail = 100 * size / (4 * ITEMS**2), f"{size / 1e6:.0f} MB, {seconds:.0f} s"
        target(f"{metric}, {ITEMS:,} items: memory as % of an n-by-n matrix", share, 10, detail=detail)


if __name__ == "__main__":
    main()
