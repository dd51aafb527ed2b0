"""Models beyond a control, and beyond each other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from repscope._base import InputError, Note, Withheld, listing
from repscope._base.progress import step
from repscope._chance.calibration import draws_needed
from repscope._data import Features
from repscope._data.controls import as_controls
from repscope._questions.subjects.notes import no_score_error, on_order
from repscope._questions.subjects.rows import ClusterRow, DifferenceRow, EffectRow, ScoreRow
from repscope._questions.subjects.scores import Cohort, cohort_of
from repscope._questions.subjects.tested import Tested, tested
from repscope._scoring import Options
from repscope._scoring.beyond import CLEARLY_NOT, TEST, Beyond, through_the_control
from repscope._scoring.control.controls import Rival

Gap = TypeVar("Gap", DifferenceRow, EffectRow)


def beyond_control(cohort: Cohort, covariate: np.ndarray | None = None) -> tuple[Tested, InputError | None]:
    """With no p-value below that of the test beyond the control; and a refusal, if that test is undecided."""
    own, sides = tested(cohort, covariate), cohort.sides
    if np.isnan(own.scores).all():
        raise no_score_error(cohort, own.findings)
    if not isinstance(sides, Beyond):
        return own, None
    options = sides.options.changed(interval=None, aggregate="max")
    second = replace(cohort, metric=TEST, sides=replace(sides.removal.stripped(), options=options))
    with step(0):
        floor = tested(replace(second, less_allowance=True))
        alpha = options.chance.alpha
        lost = [
            place
            for place, (row, least) in enumerate(zip(own.rows, floor.rows, strict=True))
            if row.adjusted_pvalue <= alpha and least.pvalue > max(alpha, CLEARLY_NOT)
        ]
        bare = tested(second).rows if lost else []
    undecided = list(dict.fromkeys(bare[at].model for at in lost if bare[at].adjusted_pvalue <= alpha))
    who = listing(undecided) if len(cohort.names) > 1 else "The model"
    refusal = through_the_control(sides.removal, f"{who} and the subjects") if undecided else None
    rows = [_at_least(row, least, alpha) for row, least in zip(own.rows, floor.rows, strict=True)]
    pvalues = {(row.model, row.region): row.pvalue for row in rows}
    winners = [(row.first if row.estimate > 0 else row.second, row.region) for row in own.differences]
    differences = [
        _if_beyond(row, pvalues[winner], alpha) for row, winner in zip(own.differences, winners, strict=True)
    ]
    effects = [_if_beyond(row, pvalues[row.model, row.region], alpha) for row in own.effects]
    clusters = [_with_overlap(row, floor.clusters, cohort.regions) for row in own.clusters]
    return own._replace(rows=rows, differences=differences, clusters=clusters, effects=effects), refusal


def _larger(own: float, floor: float) -> float:
    """A p-value that does not exist stays so. If the second test has none, nothing is beyond the control."""
    return float(np.maximum(own, np.nan_to_num(floor, nan=1)))


def _at_least(row: ScoreRow, floor: ScoreRow, alpha: float) -> ScoreRow:
    row = row._replace(
        pvalue=_larger(row.pvalue, floor.pvalue),
        adjusted_pvalue=_larger(row.adjusted_pvalue, floor.adjusted_pvalue),
        pvalue_subjects=_larger(row.pvalue_subjects, floor.pvalue_subjects),
    )
    return row._replace(calibrated=0.0) if row.pvalue > alpha else row


def _if_beyond(row: Gap, pvalue: float, alpha: float) -> Gap:
    """What a control leaves can raise one score more than another. So the better model must be beyond it."""
    if pvalue <= alpha:
        return row
    return row._replace(low=min(row.low, 0), high=max(row.high, 0), pvalue=_larger(row.pvalue, pvalue))


def _with_overlap(cluster: ClusterRow, floors: Sequence[ClusterRow], times: Sequence[str]) -> ClusterRow:
    """With the p-values of the best cluster that the test beyond the control has at those times."""
    first, last = times.index(cluster.first), times.index(cluster.last)
    overlapping = [
        (each.pvalue, each.pvalue_subjects)
        for each in floors
        if each.model == cluster.model and times.index(each.first) <= last and times.index(each.last) >= first
    ]
    items, subjects = min(overlapping, default=(1.0, 1.0))
    return cluster._replace(
        pvalue=_larger(cluster.pvalue, items), pvalue_subjects=_larger(cluster.pvalue_subjects, subjects)
    )


def unique_parts(
    whole: Cohort, models: Mapping[str, Features], subjects: Mapping[str, Features], options: Options
) -> tuple[list[ScoreRow], list[Note]]:
    """Each model with all the others as its control. P-values allow for the models by Bonferroni's rule."""
    options.chance.refuse_array("each model's test draws its own")
    draws = max(options.chance.permutations, draws_needed(options.chance.alpha / len(models)))
    rows: list[ScoreRow] = []
    untested: dict[str, list[str]] = {}
    for name, model in models.items():
        rivals = [Rival(other, features) for other, features in models.items() if other != name]
        settings = options.changed(
            control=[*as_controls(options.controls.control), *rivals], permutations=draws
        )
        own = [ScoreRow(name, region) for region in whole.regions]
        try:
            with step(1 / len(models)):
                cohort = cohort_of({name: model}, subjects, whole.regions, whole.metric, settings)
                found, refusal = beyond_control(cohort)
            own = found.rows
            if refusal is not None:
                raise refusal
            list(on_order(cohort, own))
        except InputError as error:
            own = [row._replace(adjusted_pvalue=np.nan, pvalue_subjects=np.nan, pvalue=np.nan) for row in own]
            untested.setdefault(str(error), []).append(name)
        rows += [_among(row, len(models)) for row in own]
    causes = (f"No unique part is tested for {listing(names)}. {why}" for why, names in untested.items())
    return rows, [Withheld("unique", cause) for cause in causes]


def _among(row: ScoreRow, models: int) -> ScoreRow:
    items, subjects = np.minimum(1, models * np.array([row.adjusted_pvalue, row.pvalue_subjects])).tolist()
    return row._replace(adjusted_pvalue=items, pvalue_subjects=subjects)
