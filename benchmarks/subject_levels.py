"""How often compare_subjects rejects at 0.05, in simulation. Usage: python benchmarks/subject_levels.py [N]

The studies are those of tests/simulations.py. Each cell is for 4 and for 20 subjects.
"""

import sys
import warnings
from itertools import count
from pathlib import Path

import numpy as np

import repscope as rs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import simulations

SUBJECTS = (4, 20)
COLUMNS = {
    "Pearson": (1, "pearson"),
    "Spearman": (1, "spearman"),
    f"{simulations.STUDY_LAYERS} layers": (simulations.STUDY_LAYERS, "spearman"),
}
ADVANTAGE = 0.5  # of the first model's weight, in the row for power
SEEDS = count()


def print_rows(name: str, case: str, tests: tuple[str, ...], trials: int, advantage: float = 0.0) -> None:
    claims = {
        (column, subjects): [
            simulations.study_claims(case, subjects, *COLUMNS[column], next(SEEDS), advantage)
            for _ in range(trials)
        ]
        for column in COLUMNS
        for subjects in SUBJECTS
    }
    for test in tests:
        rates = {key: 100 * np.mean([study[test] for study in studies]) for key, studies in claims.items()}
        cells = [" / ".join(f"{rates[column, each]:.1f}" for each in SUBJECTS) for column in COLUMNS]
        print(f"{name:<46}{test:<13}{''.join(f'{cell:>15}' for cell in cells)}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.DataWarning)
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 1500
    print(f"{'':<59}{''.join(f'{column:>15}' for column in COLUMNS)}")
    for case, tests in simulations.STUDY_CASES.items():
        print_rows(case, case, tests if "differences" in tests else ("pvalue", "both", "t-test"), trials)
    case = "the same, but subjects favour different ones"
    print_rows("one model is better", case, ("differences",), trials // 5, ADVANTAGE)
