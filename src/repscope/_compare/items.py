"""Which items agree?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope import metrics
from repscope._compare import notes
from repscope._compare.display import Result, distinct, settings_of
from repscope._compare.names import names_of
from repscope._compute import memory
from repscope._compute.pool import parallel_map, spans, threads
from repscope._data.cache import Content
from repscope._data.features import Features, as_features
from repscope._data.ids import is_pandas
from repscope._data.layer import Layer
from repscope._data.names import Trust
from repscope._errors import listing, warn
from repscope._progress import Advance, portion, progress_bar
from repscope._scoring import Inputs, Options, Scored, check_inputs, score
from repscope._scoring.sweep import tie_seed
from repscope.inference.aggregates import Aggregate
from repscope.inference.designs import Design
from repscope.inference.multiple import family_wise
from repscope.metrics._profiles import BLOCK_ENTRIES, Fits, fits, refuse_without_profiles

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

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
_NAMED_ITEMS = 5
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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ItemComparison(Result):
    """How well each item agrees between two representations. The arrays have one entry per item.

    Attributes:
        layers: The names of the layer of x and the layer of y that were used.
        ids: Each item's id; or else its label in a table's index, or its row number.
        scores: The agreement of the item's relations to the other items, in x and in y.
        ranks: How many rows of y fit the item at least as well as its own, which counts too.
        pvalues: The rank over the number of items. They are not adjusted for that number.
        top1: The share of items of rank 1.
        top1_chance: What that would be for unrelated representations.
    """

    metric: str
    layers: tuple[str, str]
    ids: tuple[str | int, ...]
    scores: np.ndarray
    ranks: np.ndarray
    pvalues: np.ndarray
    top1: float
    top1_chance: float
    n: int
    notes: tuple[str, ...]
    settings: Mapping[str, Any]
    _names: tuple[str, ...] = ("x", "y")

    def to_frame(self) -> "DataFrame":
        """One row per item, in the order of x."""
        return self._frame(
            {"id": list(self.ids), "score": self.scores, "rank": self.ranks, "pvalue": self.pvalues}
        )

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        panel: str | None = None,
        names: Sequence[str] | None = None,
        **keywords: Any,
    ) -> "Figure | Axes":
        """How often the partner is among the best k rows ("ranks"), and the items' "scores" by rank.

        The arguments are those of `Comparison.plot`.
        """
        from repscope._plots.items import plot_items

        return plot_items(self, ax, panel, names, keywords)

    def _best_first(self) -> np.ndarray:
        return np.lexsort((-self.scores, self.ranks))

    def _verdict(self) -> str:
        return (
            f"an item's own partner fits best for {self.top1:.1%} of {self.n:,} items, where chance gives "
            f"{100 * self.top1_chance:.2g}%. A poor rank marks an item to look at, and does not show that it "
            "is mispaired"
        )

    def _lines(self) -> list[tuple[str, str]]:
        order = self._best_first()
        lines = [
            ("mean score", f"{self.scores.mean():.5f}"),
            ("median rank", f"{np.median(self.ranks):,g}, where chance gives {(self.n + 1) / 2:,g}"),
            ("p <= 0.05", f"{np.mean(self.pvalues <= 0.05):.1%} of the items, not adjusted for their number"),
            ("best items", listing([self.ids[row] for row in order[:_NAMED_ITEMS]])),
            ("worst items", listing([self.ids[row] for row in order[::-1][:_NAMED_ITEMS]])),
        ]
        if self.settings["layer_pairs"] > 1:
            lines.append(
                (
                    "layers",
                    f"{' with '.join(self.layers)}, the best of {self.settings['layer_pairs']:,} pairs",
                )
            )
        return lines
