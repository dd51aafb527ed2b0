"""Optimal transport between two uniform distributions, by the network simplex of POT."""

from importlib import import_module
from typing import Any

import numpy as np

from repscope._base import InputError

_STEPS_PER_ENTRY = 100  # of the costs; far more than a solve takes, where POT's own limit stops wide layers
_OPTIMAL = 1  # POT's result code


def load_solver() -> Any:
    """`ot.emd`. POT is imported only on use, since it also imports torch, JAX and TensorFlow if it can."""
    try:
        return import_module("ot").emd
    except (ImportError, OSError, ValueError) as error:  # the last two if it was built for another system
        raise InputError(
            f"soft-matching needs the package POT, which cannot be imported ({error}). Run: pip install "
            "--upgrade pot"
        ) from error


def least_mean_cost(costs: np.ndarray) -> float:
    """Over all plans that take equally from each row and give equally to each column. No cost is negative."""
    rows, columns = costs.shape
    most_steps = int(_STEPS_PER_ENTRY * costs.size)
    # Whole masses, so that the two totals are equal and no flow is rounded.
    supply, demand = np.full(rows, float(columns)), np.full(columns, float(rows))
    _, outcome = load_solver()(supply, demand, costs, numItermax=most_steps, log=True, center_dual=False)
    if outcome["result_code"] != _OPTIMAL:
        raise InputError(
            f"The transport between {rows:,} and {columns:,} units did not converge in {most_steps:,} steps "
            f"(POT says: {outcome['warning']}), so there is no score. Use matching, or fewer units."
        )
    return float(outcome["cost"]) / costs.size
