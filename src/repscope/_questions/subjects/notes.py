"""What a reader must know about a study of models against subjects."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from repscope._base import InputError, listing
from repscope._questions.common.named import label_of
from repscope._questions.subjects.fits import Fit
from repscope._questions.subjects.result import ScoreRow
from repscope._questions.subjects.scores import Member, Panel
from repscope._scoring import score
from repscope._scoring.diagnosis import layers as notes
from repscope._scoring.diagnosis import rows as row_notes
from repscope._scoring.diagnosis.lookalikes import on_lookalikes
from repscope._scoring.scored import Findings
from repscope.metrics import RSA

_FEW_SUBJECTS = 10
_MOST_LOOKALIKE_CHECKS = 10


def on_study(
    panel: Panel, fits: Sequence[Fit], scores: np.ndarray, findings: Sequence[Mapping[str, Findings]]
) -> Iterator[str]:
    """`scores` has shape (subjects, layers of all models, regions)."""
    inputs, rows = panel.inputs, [fit.row for fit in fits]
    on_sides = [*inputs.notes, *_on_layers(panel, findings)]
    yield from notes.said_once(notes.said_once(on_sides, panel.models, "model"), panel.subjects, "subject")
    yield from _on_twins(panel)
    # A sign in the rows must show on both sides. The best model and the first subject stand for all.
    best = _by_strength(rows)[0]
    model, subject = inputs[label_of(best.model)], inputs[panel.subjects[0]]
    halved = inputs.options.interval is not None and panel.can_halve
    yield from row_notes.on_rows(model, subject, inputs.design, halved)
    yield from _on_control(panel, rows, scores)
    yield from _on_metric(panel, rows)
    yield from _on_hidden_layers(panel, fits)
    yield from _on_sample(panel, scores)


def no_score_error(panel: Panel, findings: Sequence[Mapping[str, Findings]]) -> InputError:
    reasons = [note for note in _on_layers(panel, findings) if "left out" in note]
    return InputError(" ".join(["No model has a score with any subject.", *reasons[:2]]))


def _by_strength(rows: Sequence[ScoreRow]) -> list[ScoreRow]:
    return sorted((row for row in rows if not np.isnan(row.raw)), key=lambda row: -row.calibrated)


def _on_layers(panel: Panel, findings: Sequence[Mapping[str, Findings]]) -> Iterator[str]:
    for role, labels in (("x", panel.models), ("y", panel.subjects)):
        for label in labels:
            side = panel.inputs[label]
            own = Findings.merged(each[label] for each in findings if label in each)
            yield from notes.on_layers(side, panel.metric, role)
            yield from notes.on_findings(own, panel.metric, {role: side})


def _on_twins(panel: Panel) -> Iterator[str]:
    for first, second in combinations(panel.inputs.sides.values(), 2):
        if notes.is_same_model(first, second):
            twice = " A subject who counts twice makes the tests over subjects and the ceilings wrong."
            yield f"{first.label} and {second.label} hold the same numbers." + twice * (
                first.label in panel.subjects
            )


def _on_control(panel: Panel, rows: Sequence[ScoreRow], scores: np.ndarray) -> Iterator[str]:
    """The check of lookalikes, for the strongest results, each in the subject who shows it best."""
    inputs = panel.inputs
    if inputs.control.basis is None:
        return
    sign = -1 if panel.metric.lower_is_closer else 1
    passing = [row for row in _by_strength(rows) if row.pvalue <= inputs.options.alpha]
    for model in list(dict.fromkeys(row.model for row in passing))[:_MOST_LOOKALIKE_CHECKS]:
        row = next(row for row in passing if row.model == model)
        x = inputs[label_of(model)]
        place = x.names.index(str(row.best_layer))
        own = scores[:, panel.layers.index(Member(x.label, place)), panel.regions.index(row.region)]
        member = panel.members(row.region)[int(np.nanargmax(sign * own))]
        y = inputs[member.label].only([member.place])
        scored = score(panel.metric, x.only([place]), y, inputs.design.unshuffled(), budget=inputs.budget)
        yield from on_lookalikes(scored, (0, 0), inputs)


def _on_metric(panel: Panel, rows: Sequence[ScoreRow]) -> Iterator[str]:
    metric, scored = panel.metric, _by_strength(rows)
    in_region = [row for row in scored if row.region == scored[0].region]
    sides = [panel.inputs[label_of(row.model)] for row in in_region]
    widths = [
        side.layers[side.names.index(str(row.best_layer))].width
        for row, side in zip(in_region, sides, strict=True)
    ]
    yield from notes.on_ranking(metric, [row.chance for row in in_region], widths)
    closest = min if metric.lower_is_closer else max
    yield from notes.on_room(metric, metric.bound, closest(row.chance for row in scored))
    if len(panel.subjects) > 1 and not isinstance(metric, RSA):
        yield (
            f"Noise ceilings are defined for rsa. For {metric}, the lower value is the mean score between "
            "two subjects, which a good model can pass by far, and there is no upper value."
        )


def _on_hidden_layers(panel: Panel, fits: Sequence[Fit]) -> Iterator[str]:
    hiding = {fit.row.model: fit for fit in fits if fit.hidden is not None}
    for model, fit in hiding.items():
        where = f" in {fit.row.region!r}" if len(panel.regions) > 1 else ""
        yield (
            f"The best raw layer of {model!r}{where}, {fit.row.best_layer!r}, owes its place to a high "
            f"chance level, and {fit.hidden!r} is far better once chance is taken off. Use "
            "aggregate='max-adjusted' (--aggregate)."
        )


def _on_sample(panel: Panel, scores: np.ndarray) -> Iterator[str]:
    count, has_interval = len(panel.subjects), panel.inputs.options.interval is not None
    present = (~np.isnan(scores).all(axis=1)).sum(axis=0)
    if lacking := [
        f"{name} ({some})" for name, some in zip(panel.regions, present, strict=True) if some < count
    ]:
        yield (
            f"Not all {count:,} subjects have a score everywhere. These use fewer: {listing(lacking)}."
            + " Where there is only one, there is no interval." * (1 in present)
        )
    if count == 1:
        yield "One subject gives no ceiling and no test over subjects: results hold for this one alone."
    elif count < _FEW_SUBJECTS:
        yield (
            f"With {count} subjects, the tests over subjects and the differences have little power. A "
            "difference that is not shown may still be large: read its interval."
        )
    if has_interval and not panel.can_halve:
        outcome = "Intervals and differences hold for new subjects, but for these items alone."
        if count == 1:
            outcome = "There are no intervals and no differences."
        yield f"There are too few items to take halves of, which needs 8 rows in 4 units. {outcome}"
