"""Which model explains these brains?"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from repscope import metrics
from repscope._compare import subjects_notes
from repscope._compare.ceilings import ceilings
from repscope._compare.display import distinct, settings_of
from repscope._compare.interval import within_range
from repscope._compare.subjects_inputs import by_name, read_group
from repscope._compare.subjects_result import ClusterRow, DifferenceRow, ScoreRow, SubjectComparison
from repscope._compare.subjects_scores import Panel, Region, score_regions
from repscope._compute.pool import threads
from repscope._data.cache import Content
from repscope._data.study_names import times_of
from repscope._errors import InputError, warn
from repscope._progress import progress_bar
from repscope._scoring import Options, check_inputs
from repscope._scoring.scored import Findings
from repscope.inference import population, subsets
from repscope.inference.aggregates import Tables
from repscope.inference.calibration import apply_rule
from repscope.inference.clusters import find_clusters
from repscope.inference.multiple import family_wise, holm


class _Fit(NamedTuple):
    """One model in one region. `means` is the best layer's mean over subjects, under every draw."""

    row: ScoreRow
    means: np.ndarray
    tolerance: float
    adjusted: population.Sample | None = None


def compare_subjects(
    models: Mapping[str, Any],
    subjects: Mapping[str, Any],
    metric: Any = "rsa",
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
        options: Those of `compare`, but for `aggregate` and `null`.
    """
    chosen = metrics.get(metric)
    settings = Options.of(
        "compare_subjects",
        options,
        refused=["aggregate", "null"],
        own=["series", "scans"],
        permutations=permutations,
        interval=interval,
    )
    if not isinstance(series, bool | np.bool_):
        raise InputError(f"series is {series!r}, but must be True or False.")
    named, group = by_name(models, "model"), read_group(subjects, scans, series)
    model_sides = {f"model {name!r}": model for name, model in named.items()}
    subject_sides = {f"subject {name!r}": subject for name, subject in group.subjects.items()}

    with threads(settings.workers), progress_bar("Comparing", 1, settings.progress) as advance:
        inputs = check_inputs(model_sides | subject_sides, [chosen], settings, keep=[Content.PRODUCTS])
        panel = Panel(
            metric=chosen,
            inputs=inputs,
            models=list(model_sides),
            subjects=list(subject_sides),
            regions=group.regions,
        )
        ends = np.cumsum([len(model) for model in named.values()]).tolist()
        layers = {name: slice(end - len(named[name]), end) for name, end in zip(named, ends, strict=True)}
        fits, differences, raw, bounds = [], [], [], []
        findings: list[dict[str, Findings]] = []
        for name, region in zip(group.regions, score_regions(panel, advance), strict=True):
            own = [_fit(panel, region, name, model, layers[model], list(named[model])) for model in named]
            differences += _differences(panel, own)
            fits.append([fit._replace(adjusted=None) for fit in own])
            raw.append(region.raw)
            bounds.append(_ceilings(panel, region, name))
            findings.append(region.findings)
        scores = np.stack(raw, axis=-1).swapaxes(0, 1)
        if np.isnan(scores).all():
            raise subjects_notes.no_score_error(panel, findings)
        by_model = list(zip(*fits, strict=True))
        rows = _with_adjusted_pvalues(panel, [fit for model in by_model for fit in model])
        found = distinct([*group.notes, *subjects_notes.on_study(panel, rows, scores, findings)])

    warn(found)
    lower, upper = np.array(bounds).T
    return SubjectComparison(
        metric=str(chosen),
        models=tuple(named),
        subjects=tuple(group.subjects),
        regions=group.regions,
        layers={name: tuple(model) for name, model in named.items()},
        scores={name: scores[:, own].copy() for name, own in layers.items()},
        ceiling=None if np.isnan(lower).all() else (lower, None if np.isnan(upper).all() else upper),
        _rows=rows,
        _differences=tuple(differences),
        _clusters=tuple(row for model in by_model for row in _clusters(panel, model)) if series else (),
        n=inputs.design.n,
        alpha=float(settings.alpha),
        notes=found,
        settings=settings_of(
            chosen,
            inputs,
            series=bool(series),
            times=_rising_times(group.regions) if series else None,
            lower_is_closer=chosen.lower_is_closer,
            zero_chance=panel.has_zero_chance,
            intervals_over=_intervals_over(panel),
        ),
    )


def _rising_times(names: Sequence[str]) -> list[float] | None:
    times = times_of(names)
    return times if times == sorted(times or ()) else None


def _intervals_over(panel: Panel) -> list[str]:
    """What the intervals and differences generalise over."""
    if panel.inputs.options.interval is None:
        return []
    return ["subjects"] * (len(panel.subjects) > 1) + ["items"] * panel.can_halve


def _fit(panel: Panel, region: Region, name: str, model: str, own: slice, layer_names: list[str]) -> _Fit:
    metric, design, options = panel.metric, panel.inputs.design, panel.inputs.options
    scored = ~np.isnan(region.raw[own])
    if not scored.any():
        return _Fit(ScoreRow(model, name), np.full(len(region.means), np.nan), np.nan)
    places = np.flatnonzero(scored.any(axis=1))
    layers, subjects = np.ix_(own.start + places, np.flatnonzero(scored.any(axis=0)))
    sign = -1.0 if metric.lower_is_closer else 1.0

    # The mean over subjects comes first, and then the best layer, anew in every permutation.
    closeness = sign * region.means[:, layers[:, 0]]
    best, means = int(closeness[0].argmax()), sign * closeness.max(axis=1)
    tolerance = float(region.tolerance[layers].max())
    calibration = apply_rule(
        float(means[0]),
        means[1:],
        options.alpha,
        bound=metric.bound,
        lower_is_closer=metric.lower_is_closer,
        tolerance=tolerance,
        denominator=design.denominator,
    )
    raw = region.raw[layers, subjects]
    excess = sign * (raw - region.chance[layers, subjects])
    row = ScoreRow(
        model=model,
        region=name,
        raw=float(means[0]),
        chance=float(means[1:].mean()),
        calibrated=calibration.calibrated,
        pvalue=calibration.pvalue,
        pvalue_subjects=population.pvalue_over_subjects(excess, best, design.streams),
        best_layer=layer_names[places[best]],
        held_out=float(means[0]) if len(places) == 1 else np.nan,
    )
    if (
        region.half_raw is None
        or region.half_adjusted is None
        or (subjects.size == 1 and not panel.can_halve)
    ):
        return _Fit(row, means, tolerance)

    sample = population.held_out(raw, region.half_raw[..., layers, subjects], sign, design.streams)
    mean, margin, _ = _estimate(panel, sample)
    low, high = within_range(mean, margin, metric.bound, panel.worst, metric.lower_is_closer)
    row = row._replace(low=float(low), high=float(high), held_out=mean if len(places) > 1 else row.raw)
    adjusted = population.held_out(
        region.adjusted[layers, subjects], region.half_adjusted[..., layers, subjects], 1.0, design.streams
    )
    return _Fit(row, means, tolerance, adjusted)


def _estimate(panel: Panel, sample: population.Sample) -> population.Estimate:
    level = panel.inputs.options.interval
    assert level is not None
    units = subsets.unit_count(panel.inputs.design) if panel.can_halve else subsets.HALVES
    return population.estimate(sample, units, level)


def _differences(panel: Panel, fits: Sequence[_Fit]) -> list[DifferenceRow]:
    """Every pair of models in one region, by chance-adjusted scores, in which higher is always closer."""
    rows = []
    for first, second in combinations(fits, 2):
        if first.adjusted is not None and second.adjusted is not None:
            mean, margin, pvalue = _estimate(panel, first.adjusted.less(second.adjusted))
            names = first.row.model, second.row.model, first.row.region
            rows.append(DifferenceRow(*names, mean, mean - margin, mean + margin, pvalue))
    adjusted = holm(np.array([row.pvalue for row in rows], float))
    return [row._replace(pvalue=pvalue) for row, pvalue in zip(rows, adjusted.tolist(), strict=True)]


def _ceilings(panel: Panel, region: Region, name: str) -> tuple[float, float]:
    present = np.flatnonzero(~np.isnan(region.raw).all(axis=0)).tolist()
    subjects = panel.side("the subjects", panel.members(name)).only(present)
    return ceilings(panel.metric, subjects, panel.inputs.design, panel.inputs.budget)


def _with_adjusted_pvalues(panel: Panel, fits: Sequence[_Fit]) -> tuple[ScoreRow, ...]:
    """Each model and region against the largest standardised score of all of them."""
    tested = [fit for fit in fits if not np.isnan(fit.row.raw)]
    tables = Tables(
        scores=np.column_stack([fit.means for fit in tested])[:, :, None],
        tolerance=np.array([[fit.tolerance] for fit in tested]),
        diagonal=np.zeros((len(tested), 1), bool),
        bound=panel.metric.bound,
        lower_is_closer=panel.metric.lower_is_closer,
    )
    pvalues = iter(family_wise(tables, panel.inputs.design.denominator)[:, 0].tolist())
    return tuple(
        fit.row if np.isnan(fit.row.raw) else fit.row._replace(adjusted_pvalue=next(pvalues)) for fit in fits
    )


def _clusters(panel: Panel, fits: Sequence[_Fit]) -> Iterator[ClusterRow]:
    """The clusters of one model, from its fits at all times."""
    sign = -1.0 if panel.metric.lower_is_closer else 1.0
    scores = sign * np.column_stack([fit.means for fit in fits])
    tolerance = np.array([fit.tolerance for fit in fits])
    for first, last, mass, pvalue in find_clusters(scores, tolerance, panel.inputs.design.denominator):
        yield ClusterRow(fits[0].row.model, panel.regions[first], panel.regions[last], mass, pvalue)
