"""Causal factors from a sequence with known intervention targets (after CITRIS)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.linalg import eigh, null_space, polar
from scipy.stats import rankdata

from repscope._base import Aside, Fix, InputError, Note, counted, one_of, whole_number
from repscope._base.optional import require
from repscope._base.progress import progress_bar
from repscope._chance.calibration import pvalue
from repscope._chance.streams import Streams
from repscope._data import Features, label_codes
from repscope._data.checks import one_matrix
from repscope._show.notebook import frame
from repscope._show.result import Result, announced
from repscope.geometry._dependence import Units
from repscope.geometry._matrices import centred_like, read_matrix, unit_exponents
from repscope.geometry._sampling import ALPHA, draw_count, label_shuffles
from repscope.theory import _nonlinear
from repscope.theory._sequence import MIXINGS, owners_of

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope.theory._flow import Unmixer

UPDATES = 4000
_MOST_ENTANGLED = 0.05  # the rank correlation of the sizes of two blocks' errors
# Any other note that warns says that the model does not hold or was not fitted, and so concerns all blocks.
_ON_BLOCKS = ("constant-targets", "inseparable-targets", "factors-not-identified")


@dataclass(frozen=True, eq=False, repr=False)
class TemporalFactors(Result):
    """A map from observations to causal factors, each up to scale and sign, or up to a monotone map.

    Attributes:
        blocks: The factors, as columns of `transform`, in the groups that the data can tell apart.
            Inside a block, any invertible mixture fits equally well.
        ratios: Each factor's variance given the past when intervened on, over that when not.
        pvalues: For each block, the chance that shuffled targets give a ratio as far from 1 as its
            weakest. Under nonlinear mixing, that they predict its weakest factor as well on held-out
            steps. NaN where there is no test.
        mean, unmixing: `transform(x)` is `(x - mean) @ unmixing`. Under nonlinear mixing no matrix does
            that, and `unmixing` is None.
        mixing: "linear" or "nonlinear".
        identified: For each block, whether it passes its test at 0.05 in a fit that failed no check.
    """

    blocks: tuple[tuple[int, ...], ...]
    ratios: np.ndarray
    pvalues: np.ndarray
    mean: np.ndarray
    unmixing: np.ndarray | None
    mixing: str = "linear"
    identified: tuple[bool, ...] = field(default=(), init=False)
    _network: "Unmixer | None" = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        holds = all(isinstance(note, Aside) or note.code in _ON_BLOCKS for note in self.notes)
        object.__setattr__(self, "identified", tuple(holds and bool(p <= ALPHA) for p in self.pvalues))

    def transform(self, x: Any) -> np.ndarray:
        """The factors of (n, d) observations, in the order of the targets and with variance 1."""
        centred = centred_like(x, self.mean)
        return centred @ self.unmixing if self._network is None else self._network.factors(centred)

    def to_frame(self) -> "DataFrame":
        """One row per factor, with its `ratio`, its `block` and that block's `pvalue` and `identified`."""
        factors = [factor for block in self.blocks for factor in block]
        blocks = [number for number, block in enumerate(self.blocks) for _ in block]
        return frame(
            {
                "factor": factors,
                "ratio": self.ratios[factors],
                "block": blocks,
                "pvalue": self.pvalues[blocks],
                "identified": np.array(self.identified)[blocks],
            }
        )

    def _verdict(self) -> str:
        passed = [str(list(block)) for block in compress(self.blocks, self.identified)]
        found = f"{len(self.ratios)} factors in {len(self.blocks)} blocks."
        if not passed:
            return f"{found} None is identified."
        return (
            f"{found} Identified, if the mixing is {'linear' if self.mixing == 'linear' else 'invertible'}: "
            f"{', '.join(passed)}. Factors inside a block cannot be separated."
        )


class _Transitions(NamedTuple):
    """The steps that have a step before them, and what was intervened on in each."""

    steps: np.ndarray
    flags: np.ndarray  # (steps, targets)
    owners: np.ndarray  # the target of each factor
    groups: list[list[int]]  # targets that split the steps in the same way
    idle: list[int]  # targets that do not split them

    def block(self, targets: list[int]) -> list[int]:
        return np.flatnonzero(np.isin(self.owners, targets)).tolist()


def temporal_factors(
    x: Any,
    targets: Any,
    *,
    sizes: Any = None,
    sequences: Any = None,
    mixing: str = "linear",
    updates: int | None = None,
    permutations: int = 200,
    rng: Any = 0,
    progress: bool | None = None,
) -> TemporalFactors:
    """Unmix a sequence, by finding the directions whose predictability each intervention changes.

    By default the observations must be a linear mixture of the factors, or the factors come out wrong.

    Args:
        x: (steps, d) observations, in order of time.
        targets: (steps, m) of 0 and 1. `targets[t, j]` says that factor j was set anew in `x[t]`.
        sizes: The dimensions of each target's factor; 1 each by default.
        sequences: One label per step, where x joins several sequences end to end.
        mixing: "nonlinear" trains an invertible network, and needs torch. If x is wider than the factors,
            the network sees one principal component for each factor, and those must determine x.
        updates: How many batches that network trains on; 4,000 by default.
        permutations: Shuffles of the targets; 0 for no test.
        rng: An int, a Generator, or None. It also seeds the network.
        progress: Whether to show a bar while the network trains; by default on a terminal or in a notebook.
    """
    if one_of("mixing", mixing, MIXINGS) == "linear" and updates is not None:
        raise InputError(
            f"updates is {updates!r}, but a linear fit is not trained. Pass {Fix(mixing='nonlinear')}."
        )
    values, (flags, _) = one_matrix(x, "x"), read_matrix(targets, "targets")
    if len(flags) != len(values) or not np.isin(flags, (0, 1)).all():
        raise InputError(
            f"targets has shape {flags.shape} and values from {flags.min():g} to {flags.max():g}, but must "
            f"hold 0 or 1, with one row for each of the {len(values):,} steps of x. The first row is not "
            "used."
        )
    owners = owners_of(sizes, flags.shape[1])
    steps, k = np.arange(1, len(values)), len(owners)
    if sequences is not None:
        steps = 1 + np.flatnonzero(np.diff(label_codes(sequences, "sequences", Features(values))[0]) == 0)
    if len(steps) < 4 * k + 4:
        raise InputError(f"x has {len(steps):,} transitions, but {k} factors need at least {4 * k + 4}.")
    flags = flags[steps].astype(bool)
    transitions = _Transitions(steps, flags, owners, *_group_targets(flags))
    if mixing == "linear":
        return announced(_linear_fit(values, transitions, permutations, Streams.of(rng)))
    updates = UPDATES if updates is None else whole_number("updates", updates)
    draws = draw_count(permutations)
    return announced(_nonlinear_fit(values, transitions, updates, draws, Streams.of(rng), progress))


def _linear_fit(
    values: np.ndarray, transitions: _Transitions, permutations: int, streams: Streams
) -> TemporalFactors:
    notes = [_assumptions("linear")]
    mean, whitening = _whitening(values, len(transitions.owners), notes)
    notes += _target_notes(transitions)
    white = (values - mean) @ whitening
    axes, ratios, found = _axes(white, transitions, permutations, streams, notes)
    if np.linalg.svd(axes, compute_uv=False)[-1] < 0.1:
        text = "Different targets gave nearly the same direction, so their factors are not separated."
        notes.append(Note("targets-share-direction", text))
    elif _are_entangled(white @ axes, transitions):
        text = f"The factors' errors grow together, as under nonlinear mixing. Try {Fix(mixing='nonlinear')}."
        notes.append(Note("errors-grow-together", text))
    blocks = tuple(sorted(found))
    pvalues = np.array([found[block] for block in blocks])
    return TemporalFactors(blocks, ratios, pvalues, mean, whitening @ axes, notes=tuple(notes))


def _are_entangled(factors: np.ndarray, transitions: _Transitions) -> bool:
    """Whether the size of one block's errors, given the past and its target, tells that of another's."""
    steps, sizes = transitions.steps, np.empty((len(transitions.groups), len(transitions.steps)))
    past = np.column_stack([factors[steps - 1], np.ones(len(steps))])
    for size, group in zip(sizes, transitions.groups, strict=True):
        present, hit = factors[steps][:, transitions.block(group)], transitions.flags[:, group[0]]
        for rows in (hit, ~hit):
            errors = present[rows] - past[rows] @ np.linalg.lstsq(past[rows], present[rows])[0]
            size[rows] = rankdata(np.linalg.norm(errors, axis=1)) / (rows.sum() + 1)
    correlations = np.triu(np.atleast_2d(np.corrcoef(sizes)), 1)
    return bool(correlations.max() > max(_MOST_ENTANGLED, _nonlinear.STANDARD_ERRORS / math.sqrt(len(steps))))


def _nonlinear_fit(
    values: np.ndarray,
    transitions: _Transitions,
    updates: int,
    permutations: int,
    streams: Streams,
    progress: bool | None,
) -> TemporalFactors:
    steps, flags, owners, groups, idle = transitions
    held_out = _nonlinear.held_out_transitions(flags, groups, streams)
    require("torch", purpose=str(Fix(mixing="nonlinear")))
    from repscope.theory import _flow

    mean, whitening = _whitening(values, len(owners), notes=[])
    white, hits = (values - mean) @ whitening, flags[:, owners]
    notes = [_assumptions("smooth and one-to-one, without noise")]
    notes += _nonlinear.projection_notes(values - mean, white)
    notes += _target_notes(transitions)

    # Training starts from the rotation nearest to the linear answer. Neither sees a held-out target.
    training = transitions._replace(steps=steps[~held_out], flags=flags[~held_out])
    start = polar(_axes(white, training, 0, streams, notes=[])[0])[0]
    with progress_bar("Training", updates, progress) as advance:
        flow, prior = _flow.train(
            white,
            training.steps,
            hits[~held_out],
            start=start,
            updates=updates,
            generator=streams.child("network").generator(),
            advance=advance,
        )
    predictions = _flow.predict(flow, prior, white, steps, hits)

    each = _nonlinear.held_out_pvalues(predictions.gains[held_out], hits[held_out], permutations, streams)
    found = {tuple(transitions.block(idle)): math.nan} if idle else {}
    for group in groups:
        block = transitions.block(group)
        found[tuple(block)] = p = float(each[block].max())
        if p > ALPHA:
            notes.append(_unidentified(group, "predict held-out steps no better", p))
    notes += _nonlinear.training_notes(predictions.errors, white[steps - 1])
    notes += _nonlinear.fit_notes(predictions.errors, flags, groups, held_out)
    blocks = tuple(sorted(found))
    return TemporalFactors(
        blocks=blocks,
        ratios=np.where(np.isin(owners, idle), math.nan, predictions.ratios),
        pvalues=np.array([found[block] for block in blocks]),
        mean=mean,
        unmixing=None,
        mixing="nonlinear",
        notes=tuple(notes),
        _network=_flow.Unmixer.of(flow, whitening, white),
    )


def _axes(
    white: np.ndarray, transitions: _Transitions, permutations: int, streams: Streams, notes: list[Note]
) -> tuple[np.ndarray, np.ndarray, dict[tuple[int, ...], float]]:
    """The direction of each factor under linear mixing, its ratio, and the p-value of each block."""
    steps, k = transitions.steps, len(transitions.owners)
    joint = np.column_stack([white[steps - 1], np.ones(len(steps)), white[steps]])
    design = label_shuffles(steps, permutations, Units(), streams)

    total, axes, ratios = joint.T @ joint, np.zeros((k, k)), np.full(k, math.nan)
    found: dict[tuple[int, ...], float] = {}
    for group in transitions.groups:
        hit, block = transitions.flags[:, group[0]], transitions.block(group)
        if min(hit.sum(), (~hit).sum()) <= 2 * k + 1:
            raise InputError(
                f"Target {group[0]} is on in {hit.sum():,} of {len(hit):,} steps, but {k} factors need more "
                f"than {2 * k + 1} steps with it and as many without. Record a longer sequence."
            )
        contrast, vectors = _contrast(joint[hit], total, len(joint), group[0])
        ratios[block], axes[:, block] = contrast[: len(block)], vectors[:, : len(block)]
        shuffled = islice(design.partners(hit), 1, None)
        null = [_contrast(joint[moved], total, len(joint), group[0])[0][0] for moved in shuffled]
        found[tuple(block)] = _test(contrast, len(block), np.array(null), group, notes)
    if transitions.idle:
        block = transitions.block(transitions.idle)
        axes[:, block], found[tuple(block)] = null_space(axes.T)[:, : len(block)], math.nan
    return axes, ratios, found


def _whitening(values: np.ndarray, k: int, notes: list[Note]) -> tuple[np.ndarray, np.ndarray]:
    mean = values[0] + (values - values[0]).mean(axis=0)  # exact for a constant column, however large
    # In x's own units if they show k factors. A factor may also lie in a column of a far smaller unit.
    for exponents in (unit_exponents(values - mean), unit_exponents(values, axis=0)):
        _, spread, axes = np.linalg.svd(np.ldexp(values - mean, -exponents), full_matrices=False)
        if (rank := int(np.sum(spread > 1e-7 * spread[0]))) >= k:
            break
    else:
        raise InputError(f"x has rank {rank}, which cannot hold the {k} factors that the targets describe.")
    if (rest := np.sum(spread[k:] ** 2) / np.sum(spread**2)) > 0.01:
        text = (
            f"{rest:.0%} of x's variance lies outside its first {k} components, and is dropped. A linear "
            f"mixture of {k} factors has none there: x is noisy, has more factors, or is mixed nonlinearly."
        )
        notes.append(Note("variance-dropped", text, share=rest))
    return mean, np.ldexp(axes[:k], -exponents).T / spread[:k] * math.sqrt(len(values))


def _group_targets(flags: np.ndarray) -> tuple[list[list[int]], list[int]]:
    """Targets that split the steps in the same way; and those that do not split them at all."""
    by_split: dict[bytes, list[int]] = {}
    for target, column in enumerate(flags.T):
        by_split.setdefault((column ^ column[0]).tobytes(), []).append(target)
    idle = by_split.pop(bytes(len(flags)), [])
    if not by_split:
        raise InputError("Every target is constant, so there is no intervention to learn from.")
    return list(by_split.values()), idle


def _assumptions(mixture: str) -> Note:
    return Aside(
        "assumptions-of-unmixing",
        f"The mixing from factors to x must be {mixture}. Targets must be drawn independently, must change "
        "their factor's variance given the past, and must act on no other factor within the same step.",
    )


def _target_notes(transitions: _Transitions) -> Iterator[Note]:
    if idle := transitions.idle:
        text = f"Targets {idle} are constant, so they identify nothing. Their block is what the others leave."
        yield Note("constant-targets", text, targets=idle)
    for group in (group for group in transitions.groups if len(group) > 1):
        are_equal = len(set(transitions.flags[0, group])) == 1
        how = "always intervened on together" if are_equal else "complementary"
        text = f"Targets {group} are {how}, so their factors cannot be separated and form one block."
        yield Note("inseparable-targets", text, targets=group)


def _unidentified(group: list[int], failing: str, p: float) -> Note:
    text = (
        f"Targets {group} {failing} than shuffled targets do (p = {p:.2g}), so their factors are not "
        "identified. Check that row t of targets belongs to row t of x."
    )
    return Note("factors-not-identified", text, targets=group)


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


def _test(ratios: np.ndarray, size: int, null: np.ndarray, group: list[int], notes: list[Note]) -> float:
    if not len(null):
        return math.nan
    strengths, chance = np.abs(np.log(ratios)), np.abs(np.log(null))
    p = float(pvalue(strengths[size - 1], chance, 1e-9))
    if p > ALPHA:
        notes.append(_unidentified(group, "change the variance no more", p))
    elif len(ratios) > size and strengths[size] > 1.5 * chance.max():
        text = (
            f"Targets {group} change more than {counted(size, 'direction')}: the factor is larger than its "
            "size, the targets depend on each other, or the mixing is not linear."
        )
        notes.append(Note("factor-too-large", text, targets=group))
    return p
