"""What surrounds the training of a nonlinear unmixing: the steps held out, the test, and the doubts."""

import math
from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from repscope._base import Aside, InputError
from repscope._chance.calibration import pvalue
from repscope._chance.streams import Streams
from repscope.geometry._matrices import near_one
from repscope.geometry._sampling import ALPHA, label_shuffles

ASSUMED = Aside(
    "aside",
    "The mixing from factors to x must be smooth and one-to-one, without noise. Targets must be drawn "
    "independently, must change their factor's variance given the past, and must act on no other factor "
    "within the same step.",
)
HELD_OUT = 0.1  # the share of transitions that the network never trains on
LEAST_TRANSITIONS = 1000
LEAST_EACH_WAY = 50  # transitions with each target, and without it
MOST_LOST = 0.01  # of x's variance
MOST_UNEXPLAINED = 1.25  # the ratio by which a target may change a factor's squared errors
MOST_PREDICTABLE = 0.02  # the share of a factor's squared errors that may follow from the past
MOST_OVERFIT = 1.25  # held-out squared errors over those of training
STANDARD_ERRORS = 4  # a doubt is raised only this far beyond chance
QUERIES = 2000  # rows whose nearest neighbour is looked up


def held_out_transitions(flags: np.ndarray, groups: list[list[int]], streams: Streams) -> np.ndarray:
    """True for the transitions that are kept for the test. The choice does not depend on the targets."""
    if len(flags) < LEAST_TRANSITIONS:
        raise InputError(
            f"x has {len(flags):,} transitions, but mixing='nonlinear' needs at least {LEAST_TRANSITIONS:,}, "
            "and usually ten times as many."
        )
    for target, *_ in groups:
        on = int(flags[:, target].sum())
        if min(on, len(flags) - on) < LEAST_EACH_WAY:
            raise InputError(
                f"Target {target} is on in {on:,} of {len(flags):,} steps, but mixing='nonlinear' needs "
                f"{LEAST_EACH_WAY} steps with it and as many without. Record a longer sequence."
            )
    return streams.child("held out").generator().permutation(len(flags)) < HELD_OUT * len(flags)


def projection_notes(centred: np.ndarray, white: np.ndarray) -> list[str]:
    """Whether the components that the network sees, `white`, determine the rest of x.

    A curved surface has variance outside its first components, which is harmless as long as it does not fold
    over them. Where it folds, rows that are neighbours in those components differ in the rest.
    """
    centred, (n, k) = near_one(centred), white.shape
    rest = centred - white @ (white.T @ centred / n)
    total = np.sum(centred**2) / n
    if (outside := np.sum(rest**2) / n / total) <= MOST_LOST:
        return []
    rows = np.arange(0, n, max(1, n // QUERIES))
    nearest = KDTree(white).query(white[rows], k=2)[1]
    neighbours = np.where(nearest[:, 0] == rows, nearest[:, 1], nearest[:, 0])
    lost = np.sum((rest[rows] - rest[neighbours]) ** 2) / (2 * len(rows)) / total
    dropped = f"{outside:.0%} of x's variance lies outside its first {k} components, and is dropped."
    if lost <= MOST_LOST:
        return [
            Aside(
                "aside", f"{dropped} Those components determine x to within {MOST_LOST:.0%} of its variance."
            )
        ]
    return [
        f"{dropped} It does not follow from those components: x is noisy, has more factors, or lies on a "
        f"surface that folds over them. The factors may be wrong. Reduce x to {k} columns first, as with an "
        "autoencoder."
    ]


def held_out_pvalues(gains: np.ndarray, hits: np.ndarray, permutations: int, streams: Streams) -> np.ndarray:
    """For each factor, the chance that shuffled targets make the held-out steps as likely as the real ones.

    `gains` is the log density of each step and factor with an intervention, less that without.
    """
    orders = label_shuffles(np.arange(len(hits)), permutations, None, None, streams).design.orders
    null = [np.mean(gains * hits[order], axis=0) for (order,) in islice(orders.batches(1), 1, None)]
    if not null:
        return np.full(hits.shape[1], math.nan)
    return pvalue(np.mean(gains * hits, axis=0), np.array(null), 1e-12)


def unidentified_notes(group: list[int], p: float) -> list[str]:
    if not p > ALPHA:
        return []
    return [
        f"Targets {group} predict held-out steps no better than shuffled targets do (p = {p:.2g}), so their "
        "factors are not identified. Check that row t of targets belongs to row t of x."
    ]


def fit_notes(
    errors: np.ndarray, flags: np.ndarray, groups: list[list[int]], held_out: np.ndarray
) -> list[str]:
    """The signs that training has not found the factors, which a test against shuffled targets misses.

    `errors` are in units of the predicted spread. In a right fit, no target says anything of their size.
    """
    squares, notes = errors**2, []
    unexplained = [
        target
        for group in groups
        if any(_differs(column, flags[:, group[0]], MOST_UNEXPLAINED) for column in squares.T)
        for target in group
    ]
    if unexplained:
        notes.append(
            f"Targets {unexplained} have effects that the fit does not explain, so the factors are not fully "
            "separated. Raise updates or try another rng. If that does not help, a factor is larger than its "
            "size, or the assumptions do not hold."
        )
    each_step = squares.mean(axis=1)
    if _differs(each_step, held_out, MOST_OVERFIT):
        ratio = each_step[held_out].mean() / each_step[~held_out].mean()
        notes.append(
            f"Squared errors on held-out steps are {ratio:.2g} times those on training steps, so the fit "
            "does not carry over to new steps. Record a longer sequence, or lower updates."
        )
    return notes


def training_notes(errors: np.ndarray, past: np.ndarray) -> list[str]:
    """Whether training stopped so early that a linear map of the past still predicts the errors."""
    (n, k), past = past.shape, past - past.mean(axis=0)
    predicted = past @ np.linalg.lstsq(past, errors)[0]
    share = float(np.max(np.sum(predicted**2, axis=0) / np.sum(errors**2, axis=0)))
    if share <= MOST_PREDICTABLE + k / n:  # k / n is the share that chance gives
        return []
    return [
        f"Training has not converged: {share:.0%} of a factor's error still follows from the step before. "
        "Raise updates."
    ]


def _differs(values: np.ndarray, chosen: np.ndarray, most: float) -> bool:
    """Whether the means of the chosen values and the others differ beyond chance, and beyond this ratio."""
    low, high = sorted([values[chosen].mean(), values[~chosen].mean()])
    error = values.std() * math.sqrt(1 / chosen.sum() + 1 / (~chosen).sum())
    return bool(high > most * low and high - low > STANDARD_ERRORS * error)
