"""Which model explains these brains?"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from repscope import metrics
from repscope._base import InputError, one_of
from repscope._base.progress import step
from repscope._chance.aggregates import Tables
from repscope._chance.clusters import find_clusters, pvalues_over_subjects
from repscope._chance.multiple import family_wise, holm
from repscope._compute.cache import Content
from repscope._data.rows.subject_names import times_of
from repscope._questions.common.named import label_of
from repscope._questions.common.result import settings_of
from repscope._questions.subjects.ceilings import ceilings
from repscope._questions.subjects.fits import AGGREGATES, Fit, differences_of, fit_model
from repscope._questions.subjects.inputs import by_name, read_group, refuse_labels_of_subjects, refuse_twins
from repscope._questions.subjects.notes import no_score_error, on_group
from repscope._questions.subjects.result import ClusterRow, ScoreRow, SubjectComparison
from repscope._questions.subjects.scores import Cohort, Region, score_regions
from repscope._scoring import Options, prepare
from repscope._scoring.scores import Findings
from repscope._show.result import announced


def compare_subjects(
    models: Mapping[str, Any],
    subjects: Mapping[str, Any],
    metric: Any = "rsa:corr=rho-a",
    series: bool = False,
    *,
    scans: Any = None,
    permutations: Any = 1_000,
    interval: float | None = 0.95,
    **options: Any,
) -> SubjectComparison:
    """Score several models against several subjects, with tests that hold for new items and new subjects.

    Args:
        models, subjects: By name, anything that `compare` takes as a side. A subject's layers are regions,
            and are matched by name. Given one `Features`, each of its layers is a model, or a subject.
        series: Whether a subject's layers are times, in which clusters are then sought.
        scans: For entries of `subjects` that are scans of one subject, and are to be averaged: one label
            per entry, as a list or a dict by name; "average" to go by names such as "ann_session2"; or
            "apart". By default RDMs with such names are averaged.
        interval: The level of the intervals. None leaves out all that needs halves of the items.
        options: Those of `compare`, but for `null`. `aggregate` is "max" or "max-adjusted".
    """
    chosen = metrics.get(metric)
    settings = Options.of(
        "compare_subjects",
        options,
        refused=["null"],
        own=["series", "scans"],
        permutations=permutations,
        interval=interval,
    )
    one_of("The aggregate of compare_subjects", settings.aggregate, AGGREGATES)
    if not isinstance(series, bool | np.bool_):
        raise InputError(f"series is {series!r}, but must be True or False.")
    named, group = by_name(models, "model"), read_group(subjects, scans, series)
    refuse_labels_of_subjects(settings, [*subjects, *group.subjects])
    model_sides = {label_of(name): model for name, model in named.items()}
    subject_sides = {label_of(name, "subject"): subject for name, subject in group.subjects.items()}

    ends = np.cumsum([len(model) for model in named.values()]).tolist()
    layers = {name: slice(end - len(named[name]), end) for name, end in zip(named, ends, strict=True)}

    with settings.run.started("Comparing"):
        sides = prepare(model_sides | subject_sides, [chosen], settings, keep=[Content.PRODUCTS])
        refuse_twins([sides[label] for label in subject_sides])
        cohort = Cohort(
            metric=chosen,
            sides=sides,
            models=list(model_sides),
            subjects=list(subject_sides),
            regions=group.regions,
        )
        fits, differences, raw, bounds, findings = [], [], [], [], Findings()
        for name, region in zip(group.regions, score_regions(cohort), strict=True):
            own = [
                fit_model(cohort, region, ScoreRow(model, name), layers[model], list(named[model]))
                for model in named
            ]
            differences += differences_of(cohort, own)
            fits.append([fit._replace(adjusted=None) for fit in own])
            raw.append(region.raw)
            bounds.append(_ceilings(cohort, region, name))
            findings = Findings.merged([findings, region.findings])
        scores = np.stack(raw, axis=-1).swapaxes(0, 1)
        if np.isnan(scores).all():
            raise no_score_error(cohort, findings)
        by_model = list(zip(*fits, strict=True))
        all_fits = [fit for model in by_model for fit in model]
        rows = _with_adjusted_pvalues(cohort, all_fits)
        clusters = [row for model in by_model for row in _clusters(cohort, model)] if series else []
        notes = (*group.notes, *on_group(cohort, all_fits, scores, findings))

    lower, upper = np.array(bounds).T
    result = SubjectComparison(
        metric=str(chosen),
        models=tuple(named),
        subjects=tuple(group.subjects),
        regions=group.regions,
        layers={name: tuple(model) for name, model in named.items()},
        scores={name: scores[:, own].copy() for name, own in layers.items()},
        ceiling=None if np.isnan(lower).all() else (lower, None if np.isnan(upper).all() else upper),
        _rows=rows,
        _differences=tuple(differences),
        _clusters=tuple(clusters),
        n=sides.design.n,
        alpha=float(settings.chance.alpha),
        notes=notes,
        settings=settings_of(
            chosen,
            sides,
            aggregate=settings.aggregate,
            series=bool(series),
            times=_rising_times(group.regions) if series else None,
            lower_is_closer=chosen.lower_is_closer,
            zero_chance=cohort.has_zero_chance,
            intervals_over=_intervals_over(cohort),
        ),
    )
    return announced(result)


def _rising_times(names: Sequence[str]) -> list[float] | None:
    times = times_of(names)
    return times if times == sorted(times or ()) else None


def _intervals_over(cohort: Cohort) -> list[str]:
    """What the intervals and differences generalise over."""
    if cohort.sides.options.interval is None:
        return []
    return ["subjects"] * (len(cohort.subjects) > 1) + ["items"] * cohort.can_halve


def _ceilings(cohort: Cohort, region: Region, name: str) -> tuple[float, float]:
    present = np.flatnonzero(~np.isnan(region.raw).all(axis=0)).tolist()
    subjects = cohort.sides.joined("the subjects", cohort.members(name)).only(present)
    with step(0):
        return ceilings(cohort.metric, subjects, cohort.sides.design)


def _with_adjusted_pvalues(cohort: Cohort, fits: Sequence[Fit]) -> tuple[ScoreRow, ...]:
    """Over items, each model and region against the largest standardised score; over subjects, by Holm."""
    tested = [fit for fit in fits if not np.isnan(fit.row.raw)]
    tables = Tables(
        np.column_stack([fit.closeness for fit in tested]), np.array([fit.tolerance for fit in tested])
    )
    pvalues = iter(family_wise(tables, cohort.sides.design.denominator).tolist())
    over_items = [np.nan if np.isnan(fit.row.raw) else next(pvalues) for fit in fits]
    over_subjects = holm(np.array([fit.row.pvalue_subjects for fit in fits])).tolist()
    return tuple(
        fit.row._replace(adjusted_pvalue=items, pvalue_subjects=subjects)
        for fit, items, subjects in zip(fits, over_items, over_subjects, strict=True)
    )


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
