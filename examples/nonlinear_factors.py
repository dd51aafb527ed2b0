"""Recover causal factors from a nonlinear mixture, beside the linear method and shuffled targets.

    python examples/nonlinear_factors.py [--seed N]

It needs torch, and trains two small networks on the CPU.
"""

import argparse
import warnings

import numpy as np

import repscope as rs

parser = argparse.ArgumentParser(description="Recover causal factors from a nonlinear mixture.")
parser.add_argument("--seed", type=int, default=0, help="of the sequence, the mixture and the training")
parser.add_argument("--steps", type=int, default=20_000, help="to fit on; a quarter as many are held out")
parser.add_argument("--updates", type=int, help="batches that each network trains on")
options = parser.parse_args()
seed, steps = options.seed, options.steps

x, targets, truth = rs.theory.intervened_sequence(steps + steps // 4, mixing="nonlinear", rng=seed)
shuffled = np.random.default_rng(seed).permutation(targets)
network = {"mixing": "nonlinear", "updates": options.updates, "progress": True}
warnings.simplefilter("ignore", rs.DataWarning)  # each fit's notes are printed with it

results = {}
for name, given, method in [
    ("Nonlinear", targets, network),
    ("Linear", targets, {}),
    ("Nonlinear, shuffled targets", shuffled, network),
]:
    fit = rs.theory.temporal_factors(x[:steps], given[:steps], rng=seed, **method)
    estimate = fit.transform(x[steps:])
    results[name] = rs.geometry.recovery(estimate, truth[steps:], "monotone", shuffle="shift", rng=seed)
    print(f"{name}: {results[name].verdict}\n{fit}\n", flush=True)
