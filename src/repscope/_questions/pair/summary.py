"""From the tables of all draws to a `Comparison`."""

from collections.abc import Iterable, Iterator

import numpy as np

from repscope._base import Fix, Note
from repscope._chance.aggregates import Aggregate, Totals
from repscope._chance.multiple import family_wise
from repscope._chance.queried import Queried
from repscope._questions.common.names import names_of
from repscope._questions.common.result import settings_of
from repscope._questions.pair.channels import channel_pvalues, channel_scores
from repscope._questions.pair.result import Comparison, at_least
from repscope._scoring import Scores, Sides, diagnosis
from repscope._scoring.beyond import floor_of
from repscope._scoring.gallery import sampling_error
from repscope._scoring.halves import raw_interval


def summarise(
    scores: Scores, halves: Iterable[Scores], sides: Sides, *, aggregate: Aggregate, alpha: float
) -> Comparison:
    """Aggregate each draw's table, and set the observed aggregate against those of the other draws."""
    design, level = scores.design, sides.options.interval
    aggregate.check(scores.x.names, scores.y.names)
    scores, notes = diagnosis.without_shared_layers(scores, aggregate)
    totals = aggregate.totals(scores.tables)
    calibration = totals.calibration(alpha, design.denominator)
    pvalues = family_wise(scores.tables, design.denominator)
    own_pvalue = calibration.pvalue
    floor = floor_of(sides, scores, aggregate, alpha if own_pvalue <= alpha else None)
    if floor is not None:
        calibration = at_least(calibration, floor.pvalue, alpha)
        pvalues = np.maximum(pvalues, floor.cells[np.ix_(scores.places_x, scores.places_y)])
    notes += _notes(scores, sides, aggregate, totals, significant=pvalues <= alpha)
    notes += diagnosis.on_ties(totals, own_pvalue, alpha, "the real pairing", isinstance(design, Queried))
    if calibration.pvalue <= alpha:
        notes += diagnosis.on_agreement(sides, [scores.layers_of(totals.best)])
    elif pvalues.min() <= alpha:
        row, column = np.unravel_index(pvalues.argmin(), pvalues.shape)
        notes += diagnosis.on_agreement(sides, [scores.layers_of((int(row), int(column)))])
    channels = channel_scores(scores, totals.best)
    by_channel, withheld = channel_pvalues(scores, sides, totals.best, channels)
    return Comparison(
        metric=str(scores.metric),
        raw=float(totals.scores[0]),
        chance=float(totals.scores[1:].mean()),
        calibrated=calibration.calibrated,
        pvalue=calibration.pvalue,
        threshold=calibration.threshold,
        interval=None if level is None else raw_interval(scores, halves, aggregate, totals, level),
        best_layers=scores.names_of(totals.best),
        n=design.n,
        alpha=float(alpha),
        null=totals.scores[1:],
        layers=(scores.x.names, scores.y.names),
        scores=scores.spread(scores.tables.scores[0]),
        chance_scores=scores.spread(scores.tables.chance()),
        adjusted_pvalues=scores.spread(pvalues),
        notes=(*notes, *withheld),
        settings=settings_of(
            scores.metric,
            sides,
            aggregate=str(aggregate),
            bound=totals.bound,
            lower_is_closer=totals.lower_is_closer,
            tolerance=totals.tolerance,
            denominator=design.denominator,
            **dict(_counts(scores)),
            **({} if floor is None else {"pvalue_beyond": floor.pvalue}),
        ),
        channel_scores=channels,
        channel_pvalues=by_channel,
        sampling_error=sampling_error(scores, aggregate),
        _names=names_of(sides),
    )


def _counts(scores: Scores) -> Iterator[tuple[str, int]]:
    """The settings that only some comparisons have: their queries, and the count that a share k came to."""
    design = scores.design
    if isinstance(design, Queried):
        yield "queries", len(design.queries)
    if (sized := scores.metric._for_rows(design.n // design.block_count)) is not scores.metric:
        yield "neighbours", sized._neighbour_count


def _notes(
    scores: Scores, sides: Sides, aggregate: Aggregate, totals: Totals, significant: np.ndarray
) -> Iterator[Note]:
    yield from diagnosis.on_sides(sides, scores.metric, scores.findings)
    yield from diagnosis.on_subjects(sides)
    yield from diagnosis.on_aggregate(scores, aggregate, totals.best)
    yield from diagnosis.on_room(scores.metric, totals.bound, float(totals.scores[1:].mean()))
    if aggregate.is_named("max"):
        advice = f"Use {Fix(aggregate='max-adjusted')}"
        yield from diagnosis.on_hidden_pair(scores, totals.best, significant, advice)
