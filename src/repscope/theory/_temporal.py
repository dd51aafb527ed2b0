"""Causal factors from a sequence with known intervention targets, under linear mixing (after CITRIS)."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, eigh, null_space
from scipy.stats import ortho_group

from repscope._data import Features, label_codes
from repscope._data.checks import one_matrix
from repscope._errors import InputError, fraction, whole_number
from repscope.geometry._matrices import read_matrix, unit_exponents
from repscope.geometry._result import Aside, Result, announced
from repscope.geometry._sampling import ALPHA, label_shuffles
from repscope.inference.calibration import pvalue
from repscope.inference.streams import Streams

ASSUMED = Aside(
    "The mixing from factors to x must be linear. Targets must be drawn independently, must change their "
    "factor's variance given the past, and must act on no other factor within the same step."
)


@dataclass(frozen=True, eq=False, repr=False)
class TemporalFactors(Result):
    """A linear map from observations to causal factors, each up to scale and sign.

    Attributes:
        blocks: The factors, as columns of `transform`, in the groups that the data can tell apart.
            Inside a block, any invertible mixture fits equally well.
        ratios: Each factor's variance given the past when intervened on, over that when not.
        pvalues: For each block, the chance that shuffled targets give a ratio as far from 1 as its
            weakest. NaN where there is no test.
        mean, unmixing: `transform(x)` is `(x - mean) @ unmixing`.
    """

    blocks: tuple[tuple[int, ...], ...]
    ratios: np.ndarray
    pvalues: np.ndarray
    mean: np.ndarray
    unmixing: np.ndarray

    def transform(self, x: Any) -> np.ndarray:
        """The factors of (n, d) observations, in the order of the targets and with variance 1."""
        values, _ = read_matrix(x, "x")
        if values.shape[1] != len(self.mean):
            raise InputError(
                f"x has shape {values.shape}, but needs the {len(self.mean)} columns of the fit."
            )
        return (values - self.mean) @ self.unmixing

    @property
    def verdict(self) -> str:
        passed = [list(block) for block, p in zip(self.blocks, self.pvalues, strict=True) if p <= ALPHA]
        return (
            f"{len(self.ratios)} factors in {len(self.blocks)} blocks, if the mixing is linear. Above "
            f"shuffled targets: {', '.join(map(str, passed)) or 'none'}. Factors inside a block cannot be "
            "separated."
        )


def temporal_factors(
    x: Any, targets: Any, *, sizes: Any = None, sequences: Any = None, permutations: int = 200, rng: Any = 0
) -> TemporalFactors:
    """Unmix a sequence, by finding the directions whose predictability each intervention changes.

    The observations must be a linear mixture of the factors. Nonlinear mixing gives wrong factors.

    Args:
        x: (steps, d) observations, in order of time.
        targets: (steps, m) of 0 and 1. `targets[t, j]` says that factor j was set anew in `x[t]`.
        sizes: The dimensions of each target's factor; 1 each by default.
        sequences: One label per step, where x joins several sequences end to end.
        permutations: Shuffles of the targets; 0 for no test.
        rng: An int, a Generator, or None.
    """
    values, (flags, _) = one_matrix(x, "x"), read_matrix(targets, "targets")
    if len(flags) != len(values) or not np.isin(flags, (0, 1)).all():
        raise InputError(
            f"targets has shape {flags.shape} and values from {flags.min():g} to {flags.max():g}, but must "
            f"hold 0 or 1, with one row for each of the {len(values):,} steps of x. The first row is not "
            "used."
        )
    owners = _owners(sizes, flags.shape[1])
    notes: list[str] = [ASSUMED]
    steps, k = np.arange(1, len(values)), len(owners)
    if sequences is not None:
        steps = 1 + np.flatnonzero(np.diff(label_codes(sequences, "sequences", Features(values))[0]) == 0)
    if len(steps) < 4 * k + 4:
        raise InputError(f"x has {len(steps):,} transitions, but {k} factors need at least {4 * k + 4}.")
    mean, whitening = _whitening(values, k, notes)
    white, flags = (values - mean) @ whitening, flags[steps].astype(bool)
    joint = np.column_stack([white[steps - 1], np.ones(len(steps)), white[steps]])
    groups, idle = _group_targets(flags, notes)
    orders = label_shuffles(steps, permutations, None, None, Streams.of(rng)).design.orders

    total, axes, ratios = joint.T @ joint, np.zeros((k, k)), np.full(k, math.nan)
    found: dict[tuple[int, ...], float] = {}
    for group in groups:
        hit, block = flags[:, group[0]], np.flatnonzero(np.isin(owners, group))
        if min(hit.sum(), (~hit).sum()) <= 2 * k + 1:
            raise InputError(
                f"Target {group[0]} is on in {hit.sum():,} of {len(hit):,} steps, but {k} factors need more "
                f"than {2 * k + 1} steps with it and as many without. Record a longer sequence."
            )
        contrast, vectors = _contrast(joint[hit], total, len(joint), group[0])
        ratios[block], axes[:, block] = contrast[: len(block)], vectors[:, : len(block)]
        shuffled = islice(orders.batches(1), 1, None)
        null = [_contrast(joint[hit[order]], total, len(joint), group[0])[0][0] for (order,) in shuffled]
        found[tuple(block.tolist())] = _test(contrast, len(block), np.array(null), group, notes)
    if idle:
        block = np.flatnonzero(np.isin(owners, idle))
        axes[:, block], found[tuple(block.tolist())] = null_space(axes.T)[:, : len(block)], math.nan
    if np.linalg.svd(axes, compute_uv=False)[-1] < 0.1:
        notes.append("Different targets gave nearly the same direction, so their factors are not separated.")
    blocks = tuple(sorted(found))
    pvalues = np.array([found[block] for block in blocks])
    return announced(TemporalFactors(blocks, ratios, pvalues, mean, whitening @ axes, notes=tuple(notes)))


def _owners(sizes: Any, count: int | None = None) -> np.ndarray:
    """The target that each dimension of the factors belongs to."""
    if sizes is None and count is not None:
        return np.arange(count)
    if np.ndim(sizes) != 1 or not len(sizes) or len(sizes) != (count or len(sizes)):
        raise InputError(f"sizes is {sizes!r}, but must give the dimensions of each target, as in (1, 2, 1).")
    return np.repeat(np.arange(len(sizes)), [whole_number("A size", size) for size in sizes])


def _whitening(values: np.ndarray, k: int, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    mean = values[0] + (values - values[0]).mean(axis=0)  # exact for a constant column, however large
    # In x's own units if they show k factors. A factor may also lie in a column of a far smaller unit.
    for exponents in (unit_exponents(values - mean), unit_exponents(values, axis=0)):
        _, spread, axes = np.linalg.svd(np.ldexp(values - mean, -exponents), full_matrices=False)
        if (rank := int(np.sum(spread > 1e-7 * spread[0]))) >= k:
            break
    else:
        raise InputError(f"x has rank {rank}, which cannot hold the {k} factors that the targets describe.")
    if (rest := np.sum(spread[k:] ** 2) / np.sum(spread**2)) > 0.01:
        notes.append(
            f"{rest:.0%} of x's variance lies outside its first {k} components, and is dropped. A linear "
            f"mixture of {k} factors has none there: x is noisy, has more factors, or is mixed nonlinearly."
        )
    return mean, np.ldexp(axes[:k], -exponents).T / spread[:k] * math.sqrt(len(values))


def _group_targets(flags: np.ndarray, notes: list[str]) -> tuple[list[list[int]], list[int]]:
    """Targets that split the steps in the same way; and those that do not split them at all."""
    by_split: dict[bytes, list[int]] = {}
    for target, column in enumerate(flags.T):
        by_split.setdefault((column ^ column[0]).tobytes(), []).append(target)
    idle = by_split.pop(bytes(len(flags)), [])
    if not by_split:
        raise InputError("Every target is constant, so there is no intervention to learn from.")
    if idle:
        notes.append(
            f"Targets {idle} are constant, so they identify nothing. Their block is what is uncorrelated "
            "with the other factors, which is right only if the true factors are uncorrelated."
        )
    for group in (group for group in by_split.values() if len(group) > 1):
        how = "always intervened on together" if len(set(flags[0, group])) == 1 else "complementary"
        notes.append(f"Targets {group} are {how}, so their factors cannot be separated and form one block.")
    return list(by_split.values()), idle


def _contrast(hit: np.ndarray, total: np.ndarray, steps: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """Ratios of residual variance, with to without intervention, farthest from 1 first; and their axes."""
    moments, past = hit.T @ hit, len(total) // 2 + 1
    residuals = []
    for part, rows in ((moments, len(hit)), (total - moments, steps - len(hit))):
        slopes = np.linalg.lstsq(part[:past, :past], part[:past, past:])[0]
        residuals.append((part[past:, past:] - part[past:, :past] @ slopes) / (rows - past))
    if np.linalg.eigvalsh(residuals[0] + residuals[1])[0] < 1e-10:
        raise InputError(
            f"Part of x follows exactly from its past, with target {target} or without. It needs noise."
        )
    # Against the sum, so that an intervention which leaves no noise at all is still well posed.
    shares, vectors = eigh(residuals[0], residuals[0] + residuals[1])
    order, shares = np.argsort(-np.abs(shares - 0.5)), shares.clip(1e-15, 1 - 1e-15)
    return (shares / (1 - shares))[order], (vectors / np.linalg.norm(vectors, axis=0))[:, order]


def _test(ratios: np.ndarray, size: int, null: np.ndarray, group: list[int], notes: list[str]) -> float:
    if not len(null):
        return math.nan
    strengths, chance = np.abs(np.log(ratios)), np.abs(np.log(null))
    p = float(pvalue(strengths[size - 1], chance, 1e-9))
    if p > ALPHA:
        notes.append(
            f"Targets {group} change the variance no more than shuffled targets do (p = {p:.2g}), so their "
            "factors are not identified. Check that row t of targets belongs to row t of x."
        )
    elif len(ratios) > size and strengths[size] > 1.5 * chance.max():
        notes.append(
            f"Targets {group} change more than {size} direction(s): the factor is larger than its size, the "
            "targets depend on each other, or the mixing is not linear."
        )
    return p


class Intervened(NamedTuple):
    """Observations, the targets of each step, and the true factors."""

    x: np.ndarray
    targets: np.ndarray
    factors: np.ndarray


def intervened_sequence(
    steps: int, sizes: Any = (1, 1, 1, 1), dim: int = 10, *, rate: float = 0.3, rng: Any = 0
) -> Intervened:
    """A sequence with known factors, which are Gaussian at each step so that ICA cannot find them.

    The factors follow z ← 0.9 Q z + noise for a random rotation Q. At each step, each target redraws
    its `sizes[j]` factors with chance `rate`. The observations are `dim` random linear mixtures.
    """
    owners, generator = _owners(sizes), Streams.of(rng).child("sequence").generator()
    steps, dim = whole_number("steps", steps, 2), whole_number("dim", dim, len(owners))
    turn = 0.9 * block_diag(ortho_group.rvs(len(owners), random_state=generator))
    targets = generator.random((steps, owners[-1] + 1)) < fraction("rate", rate, 0.3)
    factors, redrawn = generator.normal(size=(steps, len(owners))), targets[:, owners]
    for t in range(1, steps):
        factors[t] = np.where(redrawn[t], factors[t], turn @ factors[t - 1] + math.sqrt(0.19) * factors[t])
    return Intervened(factors @ generator.normal(size=(len(owners), dim)), targets, factors)
