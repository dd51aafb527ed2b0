"""What a reader must know about models against subjects."""

from collections.abc import Iterator, Sequence

import numpy as np

from repscope._base import Fix, InputError, Note, listing
from repscope._questions.common.named import label_of
from repscope._questions.subjects.fits import Fit
from repscope._questions.subjects.result import ScoreRow
from repscope._questions.subjects.scores import Cohort
from repscope._scoring import Findings, diagnosis
from repscope.metrics import RSA

_FEW_SUBJECTS = 10


def on_group(
    cohort: Cohort, fits: Sequence[Fit], rows: Sequence[ScoreRow], scores: np.ndarray, findings: Findings
) -> Iterator[Note]:
    """`scores` has shape (subjects, layers of all models, regions)."""
    sides = cohort.sides
    notes = diagnosis.on_sides(sides, cohort.metric, findings, as_x=cohort.models)
    yield from diagnosis.said_once(
        diagnosis.said_once(notes, cohort.models, "model"), cohort.subjects, "subject"
    )
    yield from diagnosis.on_twins(sides.values())
    yield from (note for fit in fits for note in fit.notes)
    yield from on_order(cohort, rows)
    yield from _on_metric(cohort, rows)
    yield from _on_hidden_layers(cohort, fits)
    yield from _on_sample(cohort, scores)


def no_score_error(cohort: Cohort, findings: Findings) -> InputError:
    notes = diagnosis.on_sides(cohort.sides, cohort.metric, findings, as_x=cohort.models)
    reasons = [note for note in notes if note.code in diagnosis.LEFT_OUT]
    return InputError(" ".join(["No model has a score with any subject.", *reasons[:2]]))


def _by_strength(rows: Sequence[ScoreRow]) -> list[ScoreRow]:
    return sorted((row for row in rows if not np.isnan(row.raw)), key=lambda row: -row.calibrated)


def on_order(cohort: Cohort, rows: Sequence[ScoreRow]) -> Iterator[Note]:
    """Each model that passes, in its best region, against all subjects at once."""
    sides = cohort.sides
    passing = [row for row in _by_strength(rows) if row.pvalue <= sides.options.chance.alpha]
    for model, row in {row.model: row for row in reversed(passing)}.items():
        x = sides[label_of(model)]
        layer = x.layers[x.names.index(str(row.best_layer))]
        subjects = sides.joined("the subjects", cohort.members(row.region)).layers.values()
        yield from diagnosis.on_agreement(
            sides, [(layer, y) for y in subjects], f"{x.label} and the subjects"
        )


def _on_metric(cohort: Cohort, rows: Sequence[ScoreRow]) -> Iterator[Note]:
    metric, scored = cohort.metric, _by_strength(rows)
    in_region = [row for row in scored if row.region == scored[0].region]
    sides = [cohort.sides[label_of(row.model)] for row in in_region]
    widths = [
        side.layers[side.names.index(str(row.best_layer))].width
        for row, side in zip(in_region, sides, strict=True)
    ]
    yield from diagnosis.on_ranking(metric, [row.chance for row in in_region], widths)
    closest = min if metric.lower_is_closer else max
    yield from diagnosis.on_room(metric, metric.bound, closest(row.chance for row in scored))
    if len(cohort.subjects) > 1 and not isinstance(metric, RSA):
        yield Note(
            "ceiling-between-subjects",
            f"Noise ceilings are defined for rsa. For {metric}, the lower value is the mean score between "
            "two subjects, which a good model can pass by far, and there is no upper value.",
        )


def _on_hidden_layers(cohort: Cohort, fits: Sequence[Fit]) -> Iterator[Note]:
    hiding = {fit.row.model: fit for fit in fits if fit.hidden is not None}
    for model, fit in hiding.items():
        where = f" in {fit.row.region!r}" if len(cohort.regions) > 1 else ""
        yield Note(
            "hidden-pair",
            f"The best raw layer of {model!r}{where}, {fit.row.best_layer!r}, owes its place to a high "
            f"chance level, and {fit.hidden!r} is far better once chance is taken off. Use "
            f"{Fix(aggregate='max-adjusted')}.",
        )


def _on_sample(cohort: Cohort, scores: np.ndarray) -> Iterator[Note]:
    count, has_interval = len(cohort.subjects), cohort.sides.options.interval is not None
    present = (~np.isnan(scores).all(axis=1)).sum(axis=0)
    if lacking := [
        f"{name} ({some})" for name, some in zip(cohort.regions, present, strict=True) if some < count
    ]:
        text = f"Not all {count:,} subjects have a score everywhere. These use fewer: {listing(lacking)}."
        if 1 in present:
            text += " Where there is only one, there is no interval."
        yield Note("subjects-lack-regions", text)
    if count == 1:
        yield Note(
            "one-subject",
            "One subject gives no ceiling and no test over subjects: results hold for this one alone.",
        )
    elif count < _FEW_SUBJECTS:
        yield Note(
            "few-subjects",
            f"With {count} subjects, the tests over subjects and the differences have little power. A "
            "difference that is not shown may still be large: read its interval.",
        )
    if has_interval and not cohort.sides.design.can_halve:
        outcome = "Intervals and differences hold for new subjects, but for these items alone."
        if count == 1:
            outcome = "There are no intervals and no differences."
        yield Note(
            "too-few-items-to-halve",
            f"There are too few items to take halves of, which needs 8 rows in 4 units. {outcome}",
        )
