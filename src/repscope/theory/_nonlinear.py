"""What surrounds the training of a nonlinear unmixing: the steps held out, the test, and the doubts."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from repscope._base import Aside, Fix, InputError, Note
from repscope._chance.calibration import pvalue
from repscope._chance.streams import Streams
from repscope.geometry._dependence import Units
from repscope.geometry._matrices import near_one
from repscope.geometry._sampling import label_shuffles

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
            f"x has {len(flags):,} transitions, but {Fix(mixing='nonlinear')} needs at least "
            f"{LEAST_TRANSITIONS:,}, and usually ten times as many."
        )
    for target, *_ in groups:
        on = int(flags[:, target].sum())
        if min(on, len(flags) - on) < LEAST_EACH_WAY:
            raise InputError(
                f"Target {target} is on in {on:,} of {len(flags):,} steps, but {Fix(mixing='nonlinear')} "
                f"needs {LEAST_EACH_WAY} steps with it and as many without. Record a longer sequence."
            )
    return streams.child("held out").generator().permutation(len(flags)) < HELD_OUT * len(flags)


def projection_notes(centred: np.ndarray, white: np.ndarray) -> list[Note]:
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
        text = f"{dropped} Those components determine x to within {MOST_LOST:.0%} of its variance."
        return [Aside("curved-surface", text, share=outside)]
    text = (
        f"{dropped} It does not follow from those components: x is noisy, has more factors, or lies on a "
        f"surface that folds over them. No factor is identified. Reduce x to {k} columns first, as with an "
        "autoencoder."
    )
    return [Note("variance-dropped", text, share=outside)]


def held_out_pvalues(gains: np.ndarray, hits: np.ndarray, permutations: int, streams: Streams) -> np.ndarray:
    """For each factor, the chance that shuffled targets make the held-out steps as likely as the real ones.

    `gains` is the log density of each step and factor with an intervention, less that without.
    """
    design = label_shuffles(np.arange(len(hits)), permutations, Units(), streams)
    null = [np.mean(gains * shuffled, axis=0) for shuffled in islice(design.partners(hits), 1, None)]
    if not null:
        return np.full(hits.shape[1], math.nan)
    return pvalue(np.mean(gains * hits, axis=0), np.array(null), 1e-12)


def fit_notes(
    errors: np.ndarray, flags: np.ndarray, groups: list[list[int]], held_out: np.ndarray
) -> list[Note]:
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
        text = (
            f"Targets {unexplained} have effects that the fit does not explain, so the factors are not "
            "identified. Raise updates or try another rng. If that does not help, a factor is larger than "
            "its size, or the assumptions do not hold."
        )
        notes.append(Note("effects-unexplained", text, targets=unexplained))
    each_step = squares.mean(axis=1)
    if _differs(each_step, held_out, MOST_OVERFIT):
        ratio = each_step[held_out].mean() / each_step[~held_out].mean()
        text = (
            f"Squared errors on held-out steps are {ratio:.2g} times those on training steps, so the fit "
            "does not carry over to new steps. Record a longer sequence, or lower updates."
        )
        notes.append(Note("network-overfits", text, ratio=ratio))
    return notes


def training_notes(errors: np.ndarray, past: np.ndarray) -> Iterator[Note]:
    """Whether training stopped so early that a linear map of the past still predicts the errors."""
    (n, k), past = past.shape, past - past.mean(axis=0)
    predicted = past @ np.linalg.lstsq(past, errors)[0]
    share = float(np.max(np.sum(predicted**2, axis=0) / np.sum(errors**2, axis=0)))
    if share > MOST_PREDICTABLE + k / n:  # k / n is the share that chance gives
        text = f"{share:.0%} of a factor's error still follows from the step before. Raise updates."
        yield Note("not-converged", f"Training has not converged: {text}", share=share)


def _differs(values: np.ndarray, chosen: np.ndarray, most: float) -> bool:
    """Whether the means of the chosen values and the others differ beyond chance, and beyond this ratio."""
    low, high = sorted([values[chosen].mean(), values[~chosen].mean()])
    error = values.std() * math.sqrt(1 / chosen.sum() + 1 / (~chosen).sum())
    return bool(high > most * low and high - low > STANDARD_ERRORS * error)
