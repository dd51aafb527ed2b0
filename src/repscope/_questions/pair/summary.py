"""From the tables of all draws to a `Comparison`."""

from collections.abc import Iterable

from repscope._base import distinct
from repscope._chance.aggregates import Aggregate
from repscope._chance.calibration import apply_rule
from repscope._chance.multiple import family_wise
from repscope._questions.common.names import names_of
from repscope._questions.common.result import settings_of
from repscope._questions.pair.channels import channel_scores
from repscope._questions.pair.result import Comparison
from repscope._scoring import Inputs, Scored
from repscope._scoring.diagnosis import layers as notes
from repscope._scoring.diagnosis import rows as row_notes
from repscope._scoring.diagnosis.lookalikes import on_lookalikes
from repscope._scoring.halves import raw_interval


def summarise(
    scored: Scored, halves: Iterable[Scored], inputs: Inputs, *, aggregate: Aggregate, alpha: float
) -> Comparison:
    """Aggregate each draw's table, and set the observed aggregate against those of the other draws."""
    design, level = scored.design, inputs.options.interval
    aggregate.check((len(scored.x.names), len(scored.y.names)))
    totals = aggregate.totals(scored.tables)
    raw, null = float(totals.scores[0]), totals.scores[1:]
    rule = {
        "bound": totals.bound,
        "lower_is_closer": totals.lower_is_closer,
        "tolerance": totals.tolerance,
        "denominator": design.denominator,
    }
    calibration = apply_rule(raw, null, alpha, **rule)  # type: ignore[arg-type]
    pvalues = family_wise(scored.tables, design.denominator)

    found = [
        *inputs.notes,
        *notes.on_scoring(scored),
        *row_notes.on_rows(scored.x, scored.y, design, halved=level is not None),
        *notes.on_aggregate(scored, aggregate, totals.best),
        *notes.on_chance(scored, aggregate, totals, significant=pvalues <= alpha),
    ]
    if calibration.pvalue <= alpha:
        found += on_lookalikes(scored, totals.best, inputs)
    return Comparison(
        metric=str(scored.metric),
        raw=raw,
        chance=float(null.mean()),
        calibrated=calibration.calibrated,
        pvalue=calibration.pvalue,
        threshold=calibration.threshold,
        interval=None if level is None else raw_interval(scored, halves, aggregate, totals, level),
        best_layers=scored.names_of(totals.best),
        n=design.n,
        alpha=float(alpha),
        null=null,
        layers=(scored.x.names, scored.y.names),
        scores=scored.spread(scored.tables.scores[0]),
        chance_scores=scored.spread(scored.tables.chance()),
        adjusted_pvalues=scored.spread(pvalues),
        notes=distinct(found),
        settings=settings_of(scored.metric, inputs, aggregate=str(aggregate), **rule),
        channel_scores=channel_scores(scored, totals.best),
        _names=names_of(inputs),
    )
