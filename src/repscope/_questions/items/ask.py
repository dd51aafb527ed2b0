"""Which items agree?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope import metrics
from repscope._base import distinct, warn
from repscope._base.progress import Advance, portion, progress_bar
from repscope._chance.aggregates import Aggregate
from repscope._chance.designs import Design
from repscope._chance.multiple import family_wise
from repscope._compute import memory
from repscope._compute.cache import Content
from repscope._compute.pool import parallel_map, spans, threads
from repscope._data.features import Features, as_features
from repscope._data.layer import Layer
from repscope._data.rows.ids import is_pandas
from repscope._data.rows.names import Trust
from repscope._questions.common.names import names_of
from repscope._questions.common.result import settings_of
from repscope._questions.items.result import ItemComparison
from repscope._scoring import Inputs, Options, Scored, check_inputs, score
from repscope._scoring.diagnosis import layers as notes
from repscope._scoring.sweep import tie_seed
from repscope.metrics._profiles import BLOCK_ENTRIES, Fits, fits, refuse_without_profiles

if TYPE_CHECKING:
    pass

_REFUSED = (
    "permutations",
    "alpha",
    "aggregate",
    "groups",
    "shuffle",
    "interval",
    "block",
    "control",
    "control_rank",
    "null",
)
_CHOOSING_SHARE = 0.4  # of the progress bar
_FEWEST_BLOCK_ROWS = 32  # of fewer, a matrix product is bound by memory
_DRAWS = 19


def compare_items(x: Any, y: Any, metric: Any = "cka", **options: Any) -> "ItemComparison":
    """For each item, does its own row of y fit better than the other rows of y would?

    With several layers, the pair with the best raw score is used.

    Args:
        x, y, metric: As in `compare`. The metric must be one of matrices, `mknn` or `jaccard`.
        options: `preprocess`, `rng`, `workers`, `memory` and `progress`, as in `compare`.
    """
    chosen, settings = metrics.get(metric), Options.of("compare_items", options, _REFUSED)
    refuse_without_profiles(chosen)
    sides = {"x": as_features(x, "x"), "y": as_features(y, "y")}
    with threads(settings.workers), progress_bar("Ranking", 1, settings.progress) as advance:
        inputs = check_inputs(sides, [chosen], settings, null=False, keep=[Content.NEIGHBOURS])
        design, choosing = _design(inputs), portion(advance, _CHOOSING_SHARE)
        scored = score(chosen, inputs["x"], inputs["y"], design, budget=inputs.budget, advance=choosing)
        best = Aggregate("max").totals(scored.tables).best
        found = fits(chosen, *_layers_of(scored, best))
        scores, ranks = _ranked(found, inputs.n, portion(advance, 1 - _CHOOSING_SHARE))
        all_notes = distinct([*inputs.notes, *notes.on_scoring(scored), *_on_pair(scored, best)])
    warn(all_notes)
    return ItemComparison(
        metric=str(chosen),
        layers=scored.names_of(best),
        ids=tuple(inputs.ids or _index_of(x, sides["x"]) or _index_of(y, sides["y"]) or range(inputs.n)),
        scores=scores,
        ranks=ranks,
        pvalues=ranks / inputs.n,
        top1=float(np.mean(ranks == 1)),
        top1_chance=1 / inputs.n,
        n=inputs.n,
        notes=all_notes,
        settings=settings_of(chosen, inputs, layer_pairs=scored.tables.scores[0].size),
        _names=names_of(inputs),
    )


def _design(inputs: Inputs) -> Design:
    """A few shuffled pairings, if there are layers to choose from, to see whether chance made the choice."""
    if all(len(side.layers) == 1 for side in inputs.sides.values()):
        return inputs.design
    draws = replace(inputs.design.orders, draws=_DRAWS, streams=inputs.design.streams.child("permutations"))
    return replace(inputs.design, orders=draws)


def _on_pair(scored: Scored, best: tuple[int, int]) -> Iterator[str]:
    advice = "Select the layers to look at"
    yield from notes.on_aggregate(scored, Aggregate("max"), best, advice)
    if scored.design.draws:
        significant = family_wise(scored.tables, scored.design.denominator) <= 1 / scored.design.denominator
        yield from notes.on_hidden_pair(scored, best, significant, advice)


def _index_of(given: Any, features: Features) -> Sequence[str | int]:
    """What the user looks rows up by, where that was too doubtful to count as ids."""
    if features.row_names is not None and features.row_names.trust >= Trust.POSSIBLE:
        return features.row_names.values
    if is_pandas(given, "DataFrame") and given.index.is_unique and given.index.dtype.kind in "iu":
        return given.index.tolist()
    return ()


def _layers_of(scored: Scored, cell: tuple[int, int]) -> list[Layer]:
    """The two layers of a cell, with the order of ties that scoring gave them."""
    layers = {"x": scored.x.layers[scored.places_x[cell[0]]], "y": scored.y.layers[scored.places_y[cell[1]]]}
    needed = sum(32 * layer.n * min(layer.n, layer.width) for layer in layers.values())
    memory.require(needed, "Ranking the items", "Use fewer rows.")
    return [
        replace(layer, side=role, seed=tie_seed(scored.design, role), cache=layer.cache.for_one_step())
        for role, layer in layers.items()
    ]


def _ranked(found: Fits, n: int, advance: Advance) -> tuple[np.ndarray, np.ndarray]:
    """Each row's fit with its partner, and how many rows of y fit it at least as well."""

    def rank(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        block = found.block(rows)
        own = block[:, rows].diagonal().copy()
        return own, np.count_nonzero(block >= own[:, None] - found.tolerance, axis=1)

    parts = parallel_map(rank, spans(n, max(_FEWEST_BLOCK_ROWS, BLOCK_ENTRIES // n)), advance=advance)
    scores, ranks = (np.concatenate(part) for part in zip(*parts, strict=True))
    return scores.clip(-1, 1), ranks
