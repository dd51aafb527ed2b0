"""Family-wise error of searchlights. Usage: python benchmarks/map_levels.py [TRIALS [NULL ...]]

The nulls are those of tests/brains.py, on 1,000 voxels of smooth noise, with 99 draws.
"""

import sys
import warnings
from pathlib import Path

import numpy as np

import repscope as rs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import brains

SIDE, DRAWS = 10, 99

if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.DataWarning)
    trials = int(sys.argv[1]) if sys.argv[1:] else 200
    print(f"{'':<30}{'correction':>11}{'items':>8}{'second':>8}{'false':>8}{'refused':>9}")
    for null in [getattr(brains, name) for name in sys.argv[2:]] or brains.NULLS:
        for correction in ("max", "tfce"):
            rates = np.zeros(4)
            for seed in range(trials):
                result = brains.outcome(null, seed, SIDE, permutations=DRAWS, correction=correction)
                if result is not None:
                    rates[:2] += [
                        (each <= 0.05).any() for each in (result.pvalue_items, result.pvalue_subjects)
                    ]
                rates[2:] += [brains.is_false(result), result is None]
            print(
                f"{null.__name__:<30}{correction:>11}{''.join(f'{rate / trials:8.1%}' for rate in rates)}",
                flush=True,
            )
