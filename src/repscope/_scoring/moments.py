"""`null="moments"`: where it applies, and the tables that it draws."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from repscope._base import Fix, InputError
from repscope._chance.designs import FromMoments
from repscope._chance.moments import Law, law_of
from repscope._compute.blas import serial_blas
from repscope._compute.pool import spans
from repscope._scoring.side import Side, Slot
from repscope._scoring.sweep import Sums
from repscope.metrics._base import Metric, general_engine
from repscope.metrics._engines.bilinear import Bilinear

_BATCH_ENTRIES = 2**18
_FEW_VALUES, _ENOUGH_ROWS = 3, 5000  # with more rows, even a table of counts is smooth
_SKEW_OF_FEW = 1.0  # three classes on each side give 1.4, and fewer give more
MOST_LUMPINESS = 0.75  # one outlying row that decides the score gives 1 or more


def has_moments(metric: Metric) -> bool:
    return isinstance(metric, Bilinear) and isinstance(general_engine(metric), Bilinear)


def refuse_without_moments(metric: Metric) -> None:
    if not has_moments(metric):
        raise InputError(
            f"{Fix(null='moments')} needs a metric that is an inner product of matrices, which {metric} is "
            "not. Use cka, cka-unbiased, cka-depcols, cka-rbf, dcor, or rsa with Spearman's or Pearson's "
            "correlation; or leave out null."
        )


def with_drawn_tables(observed: Sums, metric: Metric, x: Side, y: Side, design: FromMoments) -> Sums:
    """The observed table, and then the design's draws."""
    assert isinstance(metric, Bilinear)
    found = observed.findings.moments
    rows, columns = (
        [number for number, place in enumerate(side.layers) if Slot(role, place) in found]
        for role, side in (("x", x), ("y", y))
    )
    places_x, places_y = np.array(list(x.layers))[rows].tolist(), np.array(list(y.layers))[columns].tolist()
    scores = np.full((design.draws + 1, len(x.layers), len(y.layers)), np.nan)
    scores[0] = observed.scores[0]
    if rows and columns:
        with serial_blas():
            law = law_of([found[Slot("x", at)] for at in places_x], [found[Slot("y", at)] for at in places_y])
        is_whole = scores[0].shape == law.mean.shape
        drawn = scores[1:] if is_whole else np.empty((design.draws, *law.mean.shape))
        if design.chance_only:
            drawn[:] = law.mean
        else:
            _refuse_lumpy(law, metric, x.only(places_x), y.only(places_y))
            _refuse_coarse(law, x.only(places_x), y.only(places_y), design.n)
            law.fill(drawn, design.streams.child("moments"))
        cells = np.ix_(rows, columns)
        for batch in spans(design.draws, _BATCH_ENTRIES // law.mean.size):
            scores[1:][batch, cells[0], cells[1]] = metric.finish(drawn[batch])
    return Sums(scores, observed.tolerance, replace(observed.findings, moments={}))


def _refuse_lumpy(law: Law, metric: Metric, x: Side, y: Side) -> None:
    row, column = np.unravel_index(law.lumpiness.argmax(), law.lumpiness.shape)
    pair = f"{x.describe(list(x.layers)[row])} and {y.describe(list(y.layers)[column])}"
    weight = law.lumpiness[row, column]
    if law.lumpiness_of_sum > weight:
        pair, weight = f"the layers of {x.label} and {y.label} together", law.lumpiness_of_sum
    if weight > MOST_LUMPINESS:
        raise InputError(
            f"{Fix(null='moments')} cannot be trusted for {pair}: a few rows, or pairs of rows, decide "
            f"{metric} under shuffling (their weight is {weight:.3g}, and may be at most "
            f"{MOST_LUMPINESS:g}). Leave out null, to use real permutations. If the rows differ widely in "
            f"length, {Fix(preprocess='unit')} may also help."
        )


def _refuse_coarse(law: Law, x: Side, y: Side, n: int) -> None:
    """Between two layers of few distinct rows, the score takes few values, and many permutations tie."""
    if n >= _ENOUGH_ROWS:
        return

    def coarse(side: Side, candidates: np.ndarray) -> Iterator[int]:
        for (place, layer), is_candidate in zip(side.layers.items(), candidates, strict=True):
            if is_candidate and layer.row_codes().max() < _FEW_VALUES:
                yield place

    skewed = law.skew > _SKEW_OF_FEW
    for first in islice(coarse(x, skewed.max(axis=1)), 1):
        for second in coarse(y, skewed.max(axis=0)):
            raise InputError(
                f"{Fix(null='moments')} cannot be trusted for {x.describe(first)} and {y.describe(second)}: "
                f"each has at most {_FEW_VALUES} distinct rows, so the score takes few values under "
                "shuffling. Leave out null, to use real permutations."
            )
