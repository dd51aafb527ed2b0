"""The two baselines of a recovery score: shuffled rows, and the truth itself on random axes."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.stats import rankdata

from repscope._base import in_context
from repscope._base.progress import progress_bar
from repscope._chance.calibration import pvalue
from repscope._chance.streams import Streams
from repscope.geometry._dependence import Units
from repscope.geometry._fits import Scorer, Split, Symmetries, unit_columns
from repscope.geometry._sampling import design_of

ROTATIONS = 200


def halves(matrix: np.ndarray, test: np.ndarray, on_ranks: bool) -> Split:
    train, held_out = matrix[~test], matrix[test]
    return (rankdata(train, axis=0), rankdata(held_out, axis=0)) if on_ranks else (train, held_out)


def shuffled_test(
    fit: Callable[[Split], Scorer],
    h: Split,
    z: Split,
    draws: int,
    units: Units,
    test: np.ndarray,
    streams: Streams,
) -> tuple[float, float]:
    """The p-value and the null's mean. The truth moves inside each half, and the map is fitted anew."""
    with in_context("In one half of the rows: "):
        designs = [design_of(units.among(half), int(half.sum()), draws, streams) for half in (~test, test)]
    if units.shuffle == "shift":
        draws = min(design.draws for design in designs)
    designs = [
        design.part(np.arange(design.n), streams.child(half), draws) for half, design in enumerate(designs)
    ]
    score = fit((h[0][designs[0].rows], h[1][designs[1].rows]))
    scores = []
    with progress_bar("Shuffling rows", draws + 1) as advance:
        for truth in zip(designs[0].partners(z[0]), designs[1].partners(z[1]), strict=True):
            scores.append(score(truth).score)
            advance(1)
    null = np.array(scores[1:])
    return float(pvalue(scores[0], null, 1e-12, designs[0].denominator)), float(null.mean())


def rotated_scores(
    fit: Callable[[Split], Scorer],
    spec: Symmetries,
    z: np.ndarray,
    width: int,
    test: np.ndarray,
    streams: Streams,
) -> Iterator[float]:
    """The scores of the truth itself, seen along as many random axes as the estimate has columns."""
    generator, k, source = streams.child("rotations").generator(), z.shape[1], z
    if spec.keeps_axes:
        # The best of many axes is settled by far fewer rows than a wide estimate would make affordable.
        rows = generator.permutation(len(z))[: max(400, 20 * k, 50_000 // width)]
        z, test = z[rows], test[rows]
        source = unit_columns(z)
    else:
        width = min(width, k)
    truth = halves(z, test, spec.on_ranks)
    for _ in range(ROTATIONS if spec.keeps_axes or width < k else 1):
        left, _, right = np.linalg.svd(generator.normal(size=(k, width)), full_matrices=False)
        yield fit(halves(source @ (left @ right), test, spec.on_ranks))(truth).score
