"""Every model in every region, with the tests that span them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from repscope._chance.aggregates import Tables
from repscope._chance.clusters import find_clusters, pvalues_over_subjects
from repscope._chance.multiple import family_wise, holm
from repscope._questions.subjects.fits import Fit, differences_of, effect_of, fit_model
from repscope._questions.subjects.rows import ClusterRow, DifferenceRow, EffectRow, ScoreRow
from repscope._questions.subjects.scores import Cohort, score_regions
from repscope._scoring import Findings


class Tested(NamedTuple):
    """`fits` and `rows` go by model, and within it by region. `scores` is (subjects, layers, regions)."""

    fits: list[Fit]
    rows: list[ScoreRow]
    differences: list[DifferenceRow]
    clusters: list[ClusterRow]
    effects: list[EffectRow]
    scores: np.ndarray
    findings: Findings


def tested(cohort: Cohort, covariate: np.ndarray | None = None) -> Tested:
    by_region, differences, raw, findings = [], [], [], Findings()
    effects = []
    for name, region in zip(cohort.regions, score_regions(cohort), strict=True):
        own = [fit_model(cohort, region, ScoreRow(model, name)) for model in cohort.names]
        differences += differences_of(cohort, own)
        if covariate is not None:
            effects += [effect_of(cohort, region, fit, covariate) for fit in own]
        by_region.append([fit._replace(adjusted=None) for fit in own])
        raw.append(region.raw)
        findings = Findings.merged([findings, region.findings])
    by_model = list(zip(*by_region, strict=True))
    fits = [fit for model in by_model for fit in model]
    clusters = [row for model in by_model for row in _clusters(cohort, model)] if cohort.is_series else []
    scores = np.stack(raw, axis=-1).swapaxes(0, 1)
    adjusted = holm(np.array([row.pvalue for row in effects])).tolist()
    effects = [row._replace(pvalue=pvalue) for row, pvalue in zip(effects, adjusted, strict=True)]
    effects.sort(key=lambda row: cohort.names.index(row.model))
    return Tested(
        fits, _with_adjusted_pvalues(cohort, fits), differences, clusters, effects, scores, findings
    )


def _with_adjusted_pvalues(cohort: Cohort, fits: Sequence[Fit]) -> list[ScoreRow]:
    """Over items, each model and region against the largest standardised score; over subjects, by Holm."""
    scored = [fit for fit in fits if not np.isnan(fit.row.raw)]
    if not scored:
        return [fit.row for fit in fits]
    tables = Tables(
        np.column_stack([fit.closeness for fit in scored]), np.array([fit.tolerance for fit in scored])
    )
    pvalues = iter(family_wise(tables, cohort.sides.design.denominator).tolist())
    over_items = [np.nan if np.isnan(fit.row.raw) else next(pvalues) for fit in fits]
    over_subjects = holm(np.array([fit.row.pvalue_subjects for fit in fits])).tolist()
    return [
        fit.row._replace(adjusted_pvalue=items, pvalue_subjects=subjects)
        for fit, items, subjects in zip(fits, over_items, over_subjects, strict=True)
    ]


def _clusters(cohort: Cohort, fits: Sequence[Fit]) -> Iterator[ClusterRow]:
    """The clusters of one model, from its fits at all times."""
    scores = np.column_stack([fit.closeness for fit in fits])
    tolerance = np.array([fit.tolerance for fit in fits])
    design = cohort.sides.design
    found = find_clusters(scores, tolerance, design.denominator)
    over_subjects = pvalues_over_subjects(np.array([fit.excess for fit in fits]), found, design.streams)
    for cluster, own in zip(found, over_subjects, strict=True):
        times = cohort.regions[cluster.first], cohort.regions[cluster.last]
        pvalues = np.minimum(1, len(cohort.models) * np.array([cluster.pvalue, own])).tolist()  # Bonferroni's
        yield ClusterRow(fits[0].row.model, *times, cluster.mass, *pvalues)
