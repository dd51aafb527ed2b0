"""One model in one region: its tests, its interval, and how it differs from the other models there."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from repscope._base import Note
from repscope._chance import population
from repscope._chance.aggregates import Aggregate, Tables, Totals, chance_adjusted
from repscope._chance.calibration import Calibration
from repscope._chance.multiple import holm
from repscope._questions.common.covariate import line_of
from repscope._questions.common.named import label_of
from repscope._questions.subjects.rows import DifferenceRow, EffectRow, ScoreRow
from repscope._questions.subjects.scores import Cohort, Region
from repscope._scoring.diagnosis import is_far_below, on_ties
from repscope._scoring.halves import within_range

AGGREGATES = ("max", "max-adjusted")


class Fit(NamedTuple):
    """A row of the result, and what tests across rows need.

    Attributes:
        closeness: The statistic that is tested, under every draw. Higher is closer.
        tolerance: Its rounding.
        excess: Each layer's score less chance in each subject, with 0 where there is none.
        notes: On its test.
        hidden: A layer that is far better than the best raw one, once chance is taken off.
        adjusted: The held-out, chance-adjusted scores, if there is an interval.
    """

    row: ScoreRow
    closeness: np.ndarray
    tolerance: float
    excess: np.ndarray
    notes: tuple[Note, ...] = ()
    hidden: str | None = None
    adjusted: population.Sample | None = None


def fit_model(cohort: Cohort, region: Region, row: ScoreRow) -> Fit:
    """`row` names the model and the region."""
    own, names = cohort.own_layers(row.model), cohort.sides[label_of(row.model)].names
    metric, streams = cohort.metric, cohort.sides.design.streams
    scored = ~np.isnan(region.raw[own])
    if not scored.any():
        return Fit(row, np.full(len(region.means), np.nan), np.nan, np.zeros(scored.shape))
    places = np.flatnonzero(scored.any(axis=1))
    cells = np.ix_(own.start + places, np.flatnonzero(scored.any(axis=0)))

    # The mean over subjects comes first, and then the best layer, anew in every permutation.
    means, tolerance = region.means[:, cells[0]], region.tolerance[cells[0]]
    tables = Tables(means, tolerance, metric.bound, metric.lower_is_closer)
    by_raw = cohort.sides.options.aggregate == "max"
    totals = Aggregate.of(cohort.sides.options.aggregate).totals(tables)
    calibration, best = _calibrated(cohort, totals), totals.best[0]
    excess = tables.sign * (region.raw[cells] - region.chance[cells])
    row = row._replace(
        raw=float(means[0, best, 0]),
        chance=float((totals.scores[1:] if by_raw else means[1:, best]).mean()),
        calibrated=calibration.calibrated,
        pvalue=calibration.pvalue,
        pvalue_subjects=population.pvalue_over_subjects(excess, best, streams),
        best_layer=names[places[best]],
        held_out=float(means[0, 0, 0]) if len(places) == 1 else np.nan,
    )
    hidden = _hidden_layer(cohort, tables, best) if by_raw and len(places) > 1 else None
    fit = Fit(
        row=row,
        closeness=-totals.scores if totals.lower_is_closer else totals.scores,
        tolerance=totals.tolerance,
        excess=np.nan_to_num(tables.sign * (region.raw[own] - region.chance[own])),
        notes=tuple(
            on_ties(totals, calibration.pvalue, cohort.sides.options.chance.alpha, label_of(row.model))
        ),
        hidden=None if hidden is None else names[places[hidden]],
    )
    return _with_interval(cohort, region, fit, cells, tables.sign if by_raw else None)


def _calibrated(cohort: Cohort, totals: Totals) -> Calibration:
    return totals.calibration(cohort.sides.options.chance.alpha, cohort.sides.design.denominator)


def _hidden_layer(cohort: Cohort, tables: Tables, best: int) -> int | None:
    totals = Aggregate("max-adjusted").totals(tables)
    own = float(chance_adjusted(tables)(tables.scores[0])[best, 0])
    passes = _calibrated(cohort, totals).pvalue <= cohort.sides.options.chance.alpha
    return totals.best[0] if passes and is_far_below(own, float(totals.scores[0])) else None


def _with_interval(
    cohort: Cohort, region: Region, fit: Fit, cells: tuple[np.ndarray, ...], raw_sign: float | None
) -> Fit:
    """The layer of the raw score is picked by that score times `raw_sign`, or if None by the adjusted one."""
    metric, streams = cohort.metric, cohort.sides.design.streams
    # One subject gives an interval over items alone, which must not stand among those for new subjects.
    is_alone = cells[1].size == 1 and (len(cohort.subjects) > 1 or not cohort.can_halve)
    if region.half_raw is None or region.half_adjusted is None or is_alone:
        return fit
    raw = region.raw[cells], region.half_raw[..., cells[0], cells[1]]
    adjusted = region.adjusted[cells], region.half_adjusted[..., cells[0], cells[1]]
    picks = raw_picks = population.pick_layers(*adjusted, streams)
    if raw_sign is not None:
        raw_picks = population.pick_layers(raw_sign * raw[0], raw_sign * raw[1], streams)
    mean, margin, _ = _estimate(cohort, population.held_out(*raw, raw_picks))
    if cohort.can_halve:
        margin = max(margin, cohort.sides.design.least_margin(_level(cohort), mean - fit.row.chance))
    low, high = within_range(mean, margin, metric.bound, cohort.worst, metric.lower_is_closer)
    row = fit.row._replace(
        low=float(low), high=float(high), held_out=mean if cells[0].size > 1 else fit.row.raw
    )
    return fit._replace(row=row, adjusted=population.held_out(*adjusted, picks))


def _level(cohort: Cohort) -> float:
    assert cohort.sides.options.interval is not None
    return cohort.sides.options.interval


def _estimate(cohort: Cohort, sample: population.Sample) -> population.Estimate:
    return population.estimate(sample, cohort.units, _level(cohort))


def differences_of(cohort: Cohort, fits: Sequence[Fit]) -> list[DifferenceRow]:
    """Every pair of models in one region, by chance-adjusted scores, in which higher is always closer."""
    rows = []
    for first, second in combinations(fits, 2):
        if first.adjusted is not None and second.adjusted is not None:
            mean, margin, pvalue = _estimate(cohort, first.adjusted.less(second.adjusted))
            names = first.row.model, second.row.model, first.row.region
            rows.append(DifferenceRow(*names, mean, mean - margin, mean + margin, pvalue))
    adjusted = holm(np.array([row.pvalue for row in rows], float))
    return [row._replace(pvalue=pvalue) for row, pvalue in zip(rows, adjusted.tolist(), strict=True)]


def effect_of(cohort: Cohort, region: Region, fit: Fit, covariate: np.ndarray) -> EffectRow:
    """The slope of the chance-adjusted scores, among the subjects who have the region."""
    row = EffectRow(fit.row.model, fit.row.region)
    line = line_of(covariate[~np.isnan(region.raw[cohort.own_layers(row.model)]).all(axis=0)])
    if fit.adjusted is None or line is None:
        return row
    slope, margin, pvalue = population.estimate(fit.adjusted, cohort.units, _level(cohort), line)
    return row._replace(estimate=slope, low=slope - margin, high=slope + margin, pvalue=pvalue)
