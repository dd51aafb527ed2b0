"""How often `difference` gives a verdict, in simulation. Usage: python benchmarks/difference.py [TRIALS]

Each layer has 8 columns that all models share, and columns of noise whose size gives it a chosen population
CKA with x, whatever its width. There are 200 rows.
"""

import sys
import warnings
from collections import Counter

import numpy as np

import repscope as rs

ROWS, SHARED, X_WIDTH = 200, 8, 32
NARROW, WIDE, DEEP = 32, 2048, 32
Model = tuple[int, list[float]]  # the columns of noise, and each layer's population CKA with x

CASES: dict[str, tuple[Model, Model]] = {
    "equal, wide against narrow": ((WIDE, [0.5]), (NARROW, [0.5])),
    "equal, deep against shallow": ((NARROW, [0.5] * DEEP), (NARROW, [0.5])),
    "equal, deep and wide against neither": ((WIDE, [0.5] * DEEP), (NARROW, [0.5])),
    "equal, deep against wide": ((NARROW, [0.5] * DEEP), (WIDE, [0.5])),
    "equal, the best of 32 among slightly worse": ((NARROW, [0.5] + [0.48] * (DEEP - 1)), (NARROW, [0.5])),
    "0.03 closer, one layer each": ((NARROW, [0.53]), (NARROW, [0.5])),
    "0.05 closer, one layer each": ((NARROW, [0.55]), (NARROW, [0.5])),
    "0.03 closer, one layer of 32": ((NARROW, [0.53] + [0.5] * (DEEP - 1)), (NARROW, [0.5])),
    "0.05 closer, one layer of 32": ((NARROW, [0.55] + [0.5] * (DEEP - 1)), (NARROW, [0.5])),
}


def layer(shared: np.ndarray, width: int, cka: float, generator: np.random.Generator) -> np.ndarray:
    """With v the variance of the noise, CKA is 8 / √(16 · (8 + width · v²)), since x has a CKA of 0.5."""
    variance = np.sqrt((SHARED / (2 * cka**2) - SHARED) / width)
    noise = np.sqrt(variance) * generator.standard_normal((ROWS, width))
    return np.hstack([shared, noise]).astype(np.float32)


def verdict(models: tuple[Model, Model], seed: int) -> str:
    generator = np.random.default_rng(seed)
    shared = generator.standard_normal((ROWS, SHARED))
    x = layer(shared, X_WIDTH, 0.5, generator)
    y1, y2 = ([layer(shared, width, cka, generator) for cka in ckas] for width, ckas in models)
    low, high = rs.difference(x, y1, y2, permutations=19, rng=seed, workers=1, progress=False).interval
    return "y1" if low > 0 else "y2" if high < 0 else "neither"


def main() -> None:
    warnings.simplefilter("ignore", rs.DataWarning)
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for name, models in CASES.items():
        counts = Counter(verdict(models, seed) for seed in range(trials))
        print(f"{name:<46}y1 {counts['y1'] / trials:6.1%}   y2 {counts['y2'] / trials:6.1%}", flush=True)


if __name__ == "__main__":
    main()
