"""Which model explains these brains?"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from repscope import metrics
from repscope._base import Fix, InputError, one_of
from repscope._base.progress import step
from repscope._data.controls import as_controls
from repscope._data.rows.subject_names import times_of
from repscope._questions.common.covariate import Covariate
from repscope._questions.common.named import by_name
from repscope._questions.common.result import settings_of
from repscope._questions.subjects.ceilings import ceilings
from repscope._questions.subjects.controlled import beyond_control, unique_parts
from repscope._questions.subjects.fits import AGGREGATES
from repscope._questions.subjects.inputs import read_group, refuse_labels_of_subjects, refuse_twins
from repscope._questions.subjects.notes import on_group
from repscope._questions.subjects.result import ScoreRow, SubjectComparison
from repscope._questions.subjects.scores import Cohort, cohort_of
from repscope._questions.subjects.tested import Tested
from repscope._scoring import Options
from repscope._show.result import announced


def compare_subjects(
    models: Mapping[str, Any],
    subjects: Mapping[str, Any],
    metric: Any = "rsa:corr=rho-a",
    series: bool = False,
    *,
    unique: bool = False,
    scans: Any = None,
    covariate: Any = None,
    permutations: Any = 1_000,
    interval: float | None = 0.95,
    **options: Any,
) -> SubjectComparison:
    """Score several models against several subjects, with tests that hold for new items and new subjects.

    Args:
        models, subjects: By name, anything that `compare` takes as a side. A subject's layers are regions,
            and are matched by name. Given one `Features`, each of its layers is a model, or a subject.
        series: Whether a subject's layers are times, in which clusters are then sought.
        unique: Whether to score and test each model again, with all the others as its control.
        scans: For entries of `subjects` that are scans of one subject, and are to be averaged: one label
            per entry, as a list or a dict by name; "average" to go by names such as "ann_session2"; or
            "apart". By default RDMs with such names are averaged.
        covariate: By subject, a number or one of two classes on which a fit may depend; or "FILE:COLUMN".
        interval: The level of the intervals. None leaves out all that needs halves of the items.
        options: Those of `compare`, but for `null`. `aggregate` is "max" or "max-adjusted".
    """
    chosen = metrics.get(metric)
    settings = Options.of(
        "compare_subjects",
        options,
        refused=["null"],
        own=["series", "unique", "scans", "covariate"],
        permutations=permutations,
        interval=interval,
    )
    one_of("The aggregate of compare_subjects", settings.aggregate, AGGREGATES)
    for name, value in {"series": series, "unique": unique}.items():
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{name} is {value!r}, but must be True or False.")
    named, group = by_name(models, "model"), read_group(subjects, scans, series)
    refuse_labels_of_subjects(settings, [*subjects, *group.subjects])
    if unique and len(named) < 2:
        raise InputError(f"{Fix(unique=True)} sets each model against the others, but there is only one.")
    trait = None if covariate is None else Covariate.of(group.by_subject(covariate), list(group.subjects))
    if trait and interval is None:
        raise InputError(f"The error of {Fix(covariate=...)} comes from the intervals, so keep those.")
    # Without a matrix in the control, a rank is meant for the other models alone.
    of_totals = settings.changed(control_rank=None) if unique and not _has_matrix(settings) else settings
    share = 1 / (1 + len(named)) if unique else 1

    with settings.run.started("Comparing"):
        with step(share):
            cohort = cohort_of(named, group.subjects, group.regions, chosen, of_totals, series)
            refuse_twins([cohort.sides[label] for label in cohort.subjects])
            found, refusal = beyond_control(cohort, None if trait is None else trait.values)
        if refusal is not None:
            raise refusal
        notes = [*group.notes, *on_group(cohort, found.fits, found.rows, found.scores, found.findings)]
        lower, upper = np.array([_ceilings(cohort, found, place) for place in range(len(group.regions))]).T
        parts: list[ScoreRow] = []
        if unique:
            with step(1 - share):
                parts, withheld = unique_parts(cohort, named, group.subjects, settings)
            notes += withheld

    sides = cohort.sides
    result = SubjectComparison(
        metric=str(chosen),
        models=tuple(named),
        subjects=tuple(group.subjects),
        regions=group.regions,
        layers={name: tuple(model) for name, model in named.items()},
        scores={name: found.scores[:, cohort.own_layers(name)].copy() for name in named},
        ceiling=None if np.isnan(lower).all() else (lower, None if np.isnan(upper).all() else upper),
        _rows=tuple(found.rows),
        _unique=tuple(parts),
        _differences=tuple(found.differences),
        _clusters=tuple(found.clusters),
        _effects=tuple(found.effects),
        n=sides.design.n,
        alpha=float(settings.chance.alpha),
        notes=tuple(notes),
        settings=settings_of(
            chosen,
            sides,
            aggregate=settings.aggregate,
            series=bool(series),
            times=_rising_times(group.regions) if series else None,
            lower_is_closer=chosen.lower_is_closer,
            zero_chance=cohort.has_zero_chance,
            covariate=trait and trait.effect,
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


def _has_matrix(options: Options) -> bool:
    return any(control.values is None for control in as_controls(options.controls.control))


def _ceilings(cohort: Cohort, found: Tested, region: int) -> tuple[float, float]:
    present = np.flatnonzero(~np.isnan(found.scores[:, :, region]).all(axis=1)).tolist()
    subjects = cohort.sides.joined("the subjects", cohort.members(cohort.regions[region])).only(present)
    with step(0):
        return ceilings(cohort.metric, subjects, cohort.sides.design)
