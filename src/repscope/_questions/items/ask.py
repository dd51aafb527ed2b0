"""Which items agree?"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from repscope import metrics
from repscope._base import Note, one_of
from repscope._base.progress import advance, step
from repscope._chance.aggregates import Aggregate
from repscope._chance.multiple import family_wise
from repscope._compute import memory
from repscope._compute.cache import Content
from repscope._compute.pool import parallel_map, spans
from repscope._data.features import Features, as_features
from repscope._data.rows.ids import is_pandas
from repscope._data.rows.names import Trust
from repscope._questions.common.names import names_of
from repscope._questions.common.result import settings_of
from repscope._questions.items.related import on_related_rows, stand_out
from repscope._questions.items.result import ItemComparison
from repscope._scoring import Options, Scores, Sides, diagnosis, prepare, score
from repscope._scoring.options import KEYWORDS
from repscope._scoring.scores import Cell
from repscope._scoring.sweep import as_scored
from repscope._show.result import announced
from repscope.metrics._profiles import BLOCK_ENTRIES, Fits, fits, refuse_without_profiles

_REFUSED = set(KEYWORDS) - {"preprocess", "shuffle", "rng", "workers", "memory", "progress"}
_CHOOSING_SHARE = 0.4  # of the progress bar
_FEWEST_BLOCK_ROWS = 32  # of fewer, a matrix product is bound by memory
_DRAWS = 19  # to see whether chance made the choice of layers


def compare_items(x: Any, y: Any, metric: Any = "cka-unbiased", **options: Any) -> ItemComparison:
    """For each item, does its own row of y fit better than the other rows of y would?

    With several layers, the pair with the best raw score is used.

    Args:
        x, y, metric: As in `compare`. The metric must be one of matrices, `mknn` or `jaccard`.
        options: `preprocess`, `rng`, `workers`, `memory` and `progress`, as in `compare`; and
            `shuffle="free"`, for rows that are independent whatever they look like.
    """
    chosen, settings = metrics.get(metric), Options.of("compare_items", options, _REFUSED)
    if settings.chance.shuffle is not None:
        one_of("The shuffle of compare_items", settings.chance.shuffle, ["free"])
    refuse_without_profiles(chosen)
    given = {"x": as_features(x, "x"), "y": as_features(y, "y")}
    with settings.run.started("Ranking"):
        sides = prepare(given, [chosen], settings, null=False, keep=[Content.NEIGHBOURS])
        has_choice = any(len(side.layers) > 1 for side in sides.values())
        with step(_CHOOSING_SHARE):
            pairs = score(
                chosen, sides["x"], sides["y"], sides.design.with_draws(_DRAWS if has_choice else 0)
            )
            pairs, shared = diagnosis.without_shared_layers(pairs, Aggregate("max"))
            best = Aggregate("max").totals(pairs.tables).best
            fitted = _fits(pairs, best)
        with step(1 - _CHOOSING_SHARE):
            scores, ranks = _ranked(fitted, sides.n)
        notes = [*shared, *_notes(sides, pairs, best)]
        if settings.chance.is_unnamed and stand_out(ranks, settings.chance.alpha):
            notes += on_related_rows(given, pairs.names_of(best), chosen, settings)
    result = ItemComparison(
        metric=str(chosen),
        layers=pairs.names_of(best),
        ids=tuple(sides.ids or _index_of(x, given["x"]) or _index_of(y, given["y"]) or range(sides.n)),
        scores=scores,
        ranks=ranks,
        pvalues=ranks / sides.n,
        top1=float(np.mean(ranks == 1)),
        top1_chance=1 / sides.n,
        n=sides.n,
        notes=tuple(notes),
        settings=settings_of(chosen, sides, layer_pairs=pairs.tables.scores[0].size),
        _names=names_of(sides),
    )
    return announced(result)


def _fits(pairs: Scores, cell: Cell) -> Fits:
    """Of the two layers of a cell, with the order of ties that scoring gave them."""
    x, y = pairs.layers_of(cell)
    needed = sum(32 * layer.n * min(layer.n, layer.width) for layer in (x, y))
    memory.require(needed, "Ranking the items", "Use fewer rows.")
    return fits(pairs.metric, as_scored(x, "x", pairs.design), as_scored(y, "y", pairs.design))


def _ranked(found: Fits, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's fit with its partner, and how many rows of y fit it at least as well."""

    def rank(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        block = found.block(rows)
        own = block[:, rows].diagonal().copy()
        return own, np.count_nonzero(block >= own[:, None] - found.tolerance, axis=1)

    parts = parallel_map(rank, spans(n, max(_FEWEST_BLOCK_ROWS, BLOCK_ENTRIES // n)), advance=advance)
    scores, ranks = (np.concatenate(part) for part in zip(*parts, strict=True))
    return scores.clip(-1, 1), ranks


def _notes(sides: Sides, pairs: Scores, best: Cell) -> Iterator[Note]:
    advice, denominator = "Select the layers to look at", pairs.design.denominator
    yield from diagnosis.on_sides(sides, pairs.metric, pairs.findings)
    yield from diagnosis.on_subjects(sides)
    yield from diagnosis.on_aggregate(pairs, Aggregate("max"), best)
    if pairs.design.draws:
        significant = family_wise(pairs.tables, denominator) <= 1 / denominator
        yield from diagnosis.on_hidden_pair(pairs, best, significant, advice)


def _index_of(given: Any, features: Features) -> Sequence[str | int]:
    """What the user looks rows up by, where that was too doubtful to count as ids."""
    if features.row_names is not None and features.row_names.trust >= Trust.POSSIBLE:
        return features.row_names.values
    if is_pandas(given, "DataFrame") and given.index.is_unique and given.index.dtype.kind in "iu":
        return given.index.tolist()
    return ()
