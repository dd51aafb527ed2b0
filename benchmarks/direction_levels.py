"""The error rates of directions and of units. Usage: python benchmarks/direction_levels.py"""

import warnings
from typing import Any

import numpy as np
from scipy.signal import lfilter
from scipy.stats import ortho_group

import repscope as rs

TRIALS, ROWS, WIDTHS, UNITS = 200, 200, (300, 400), 30
Case = tuple[np.ndarray, np.ndarray, dict[str, Any]]


def directions_case(truth: str, generator: np.random.Generator) -> Case:
    x, y = (generator.standard_t(3 if truth == "heavy tails" else 1e9, (ROWS, width)) for width in WIDTHS)
    if truth == "50 groups":
        groups = np.arange(ROWS) // 4
        return *(side[groups] + 0.3 * generator.normal(size=side.shape) for side in (x, y)), {
            "groups": groups,
            "shuffle": "between",
        }
    if truth == "series":
        return lfilter([1], [1, -0.6], x, axis=0), lfilter([1], [1, -0.6], y, axis=0), {"shuffle": "shift"}
    factors = generator.normal(size=(ROWS, 10))
    if truth == "5 shared, 2 and 3 own":
        return with_factors(x, factors[:, :7], generator), with_factors(y, factors[:, 2:], generator), {}
    if truth.endswith("gain"):
        gains = np.r_[np.sqrt(3) if truth == "threefold gain" else 1, np.ones(9)]
        return (
            with_factors(x, factors, generator),
            with_factors(y[:, : WIDTHS[0]], factors * gains, generator),
            {},
        )
    return x, y, {}


def with_factors(noise: np.ndarray, factors: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return noise + 8 * factors @ np.linalg.qr(generator.normal(size=(noise.shape[1], factors.shape[1]))).Q.T


def directions(truth: str, true_counts: tuple[int, int, int]) -> None:
    counts = []
    for seed in range(TRIALS):
        x, y, design = directions_case(truth, np.random.default_rng(seed))
        result = rs.compare_directions(x, y, rng=seed, workers=1, **design)
        counts.append([result.shared.n, result.only_x.n, result.only_y.n, result.gained.n])
    signs = np.sign(np.subtract(counts, (*true_counts, 0)))
    over, exact = (100 * np.mean(signs == sign, axis=0) for sign in (1, 0))
    print(f"{truth:<24}overcounted {over[:3]}, exact {exact[:3]}, any gain {over[3]:.1f}", flush=True)


def units(truth: str) -> None:
    false = []
    for seed in range(TRIALS):
        generator = np.random.default_rng(seed)
        x, y = generator.normal(size=(2, ROWS, UNITS))
        if truth == "sparse":
            x, y = (np.maximum(side - 1.7, 0) for side in (x, y))
        if truth == "rotated":
            x /= np.sqrt(np.arange(1, UNITS + 1))
            y = x @ ortho_group.rvs(UNITS, random_state=generator)
        if truth == "standardised":  # one direction holds 97% of the variance
            x[:, 0] *= UNITS
            x, y = x @ ortho_group.rvs(UNITS, size=2, random_state=generator)
            y /= y.std(axis=0)
        false.append(rs.compare_units(x, y, rng=seed, workers=1).n_shared > 0)
    print(f"{truth:<24}any false partner {100 * np.mean(false):.1f}", flush=True)


def main() -> None:
    warnings.simplefilter("ignore", rs.DataWarning)
    print(f"Percent of {TRIALS} trials. Directions: shared, only_x, only_y.")
    for truth in ("independent", "heavy tails", "50 groups", "series"):
        directions(truth, (0, 0, 0))
    directions("5 shared, 2 and 3 own", (5, 2, 3))
    for truth in ("no gain", "threefold gain"):
        directions(truth, (10, 0, 0))
    for truth in ("independent", "sparse", "rotated", "standardised"):
        units(truth)


if __name__ == "__main__":
    main()
