"""The result of `compare_items`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from repscope._base import listing
from repscope._questions.common.result import Answer
from repscope._show.result import Lines

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

_NAMED_ITEMS = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ItemComparison(Answer):
    """How well each item agrees between two representations. The arrays have one entry per item.

    The panels of `plot()` are "ranks" (how often the partner is among the best k rows), and the items'
    "scores" by rank.

    Attributes:
        layers: The names of the layer of x and the layer of y that were used.
        ids: Each item's id; or else its label in a table's index, or its row number.
        scores: The agreement of the item's relations to the other items, in x and in y.
        ranks: How many rows of y fit the item at least as well as its own, which counts too.
        pvalues: The rank over the number of items. They are not adjusted for that number.
        top1: The share of items of rank 1.
        top1_chance: What that would be for unrelated representations.
    """

    layers: tuple[str, str]
    ids: tuple[str | int, ...]
    scores: np.ndarray
    ranks: np.ndarray
    pvalues: np.ndarray
    top1: float
    top1_chance: float
    _names: tuple[str, ...] = ("x", "y")

    def to_frame(self) -> "DataFrame":
        """One row per item, in the order of x."""
        return self._frame(
            {"id": list(self.ids), "score": self.scores, "rank": self.ranks, "pvalue": self.pvalues}
        )

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope._questions.items.figure import ItemPlot, layout

        return layout(self._plotted(ItemPlot, names=names, is_layered=self._layer_pairs > 1))

    @property
    def _layer_pairs(self) -> int:
        return self.settings["layer_pairs"]

    def _best_first(self) -> np.ndarray:
        return np.lexsort((-self.scores, self.ranks))

    def _verdict(self) -> str:
        return (
            f"an item's own partner fits best for {self.top1:.1%} of {self.n:,} items, where chance gives "
            f"{100 * self.top1_chance:.2g}%. A poor rank marks an item to look at, and does not show that it "
            "is mispaired"
        )

    def _lines(self) -> Lines:
        order = self._best_first()
        lines = [
            ("mean score", f"{self.scores.mean():.5f}"),
            ("median rank", f"{np.median(self.ranks):,g}, where chance gives {(self.n + 1) / 2:,g}"),
            ("p <= 0.05", f"{np.mean(self.pvalues <= 0.05):.1%} of the items, not adjusted for their number"),
            ("best items", listing([self.ids[row] for row in order[:_NAMED_ITEMS]])),
            ("worst items", listing([self.ids[row] for row in order[::-1][:_NAMED_ITEMS]])),
        ]
        if self._layer_pairs > 1:
            lines.append(("layers", f"{' with '.join(self.layers)}, the best of {self._layer_pairs:,} pairs"))
        return lines
