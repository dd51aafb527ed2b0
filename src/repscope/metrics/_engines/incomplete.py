"""The engine for correlations of RDMs that lack some pairs.

A layer's missing pairs move with it. So each draw leaves other pairs that both layers have, and both are
ranked and standardised anew on those. Only the sorting is done once.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from repscope._base import UndefinedError
from repscope._base.progress import Advance
from repscope._compute.pool import parallel_map, thread_count
from repscope._compute.ranks import common_slots, concordance, rank, spread_kept
from repscope._data.layer import Layer
from repscope.metrics._base import Batch, Footprint, Remark, Route, Scorer, Workload

FEWEST_PAIRS = 3
_ROUNDING = 1e-12
_SMALL_ROWS = 100


class _Sorted(NamedTuple):
    present: np.ndarray  # for each pair, condensed
    order: np.ndarray  # those pairs, by ascending distance
    bounds: np.ndarray  # of the runs of equal distance
    levels: np.ndarray  # the distance of each run; none if ranks are scored
    is_subset: bool

    def on(self, slots: np.ndarray, count: int) -> np.ndarray:
        return spread_kept(self.order, self.bounds, self.levels, slots, np.empty(count))


@dataclass(frozen=True)
class Incomplete(Route):
    """Scores `rsa`. A draw or a subset of rows that leaves nothing to correlate scores 0."""

    _sided = False

    def prepare(self, layer: Layer) -> _Sorted:
        values = self.metric.pairs(layer)
        present = ~np.isnan(values)
        ranking = rank(values[present])
        order = np.flatnonzero(present)[ranking.order]
        levels = values[order[ranking.bounds[:-1]]] if self.metric.corr in ("pearson", "cosine") else []
        return _Sorted(present, order, ranking.bounds, np.asarray(levels, float), layer.cut_from > 0)

    def scorer(self, xs: Sequence[_Sorted], ys: Sequence[_Sorted], workload: Workload) -> Scorer:
        blocks = list(product(_by_pairs(xs), _by_pairs(ys)))

        def table(order: np.ndarray) -> np.ndarray:
            scores = np.full((len(xs), len(ys)), np.nan)
            slots_x, slots_y = np.empty((2, len(xs[0].present)), np.int64)
            for rows, columns in blocks:
                count = common_slots(xs[rows[0]].present, ys[columns[0]].present, order, slots_x, slots_y)
                if count >= FEWEST_PAIRS:
                    x = np.array([xs[row].on(slots_x, count) for row in rows])
                    y = np.array([ys[column].on(slots_y, count) for column in columns])
                    scores[np.ix_(rows, columns)] = _correlations(x, y, self.metric.corr)
            if np.isnan(scores).any() and not xs[0].is_subset and np.all(np.diff(order) > 0):
                raise UndefinedError(
                    f"{self.metric} is undefined on the pairs that two layers both have: there are fewer "
                    f"than {FEWEST_PAIRS}, or one layer gives them all the same distance, as a model of "
                    "categories does if all pairs inside a category are missing. Leave out that layer or "
                    "model, or supply more pairs."
                )
            return np.nan_to_num(scores)

        def score(orders: np.ndarray, advance: Advance) -> Batch:
            return Batch(
                np.array(parallel_map(table, list(orders), workload.n < _SMALL_ROWS, advance)), _ROUNDING
            )

        return score

    def footprint(self, n: int, width: int) -> Footprint:
        each_thread = (40 if self.metric.corr.startswith("kendall") else 16) * n * n
        return Footprint(held=13 * n * n + thread_count() * each_thread, working=44 * n * n + 24 * n * width)

    def remarks(self, layer: Layer, prepared: _Sorted) -> list[Remark]:
        return self.metric.remarks(layer, prepared)


def _by_pairs(layers: Sequence[_Sorted]) -> list[list[int]]:
    """The numbers of the layers that have the same pairs."""
    numbers = defaultdict(list)
    for number, layer in enumerate(layers):
        numbers[layer.present.tobytes()].append(number)
    return list(numbers.values())


def _correlations(x: np.ndarray, y: np.ndarray, corr: str) -> np.ndarray:
    """Of each row of x with each row of y, and NaN where one is constant. Both are overwritten."""
    count = x.shape[1]
    if corr.startswith("kendall"):
        products = np.array([list(_concordances(row, y)) for row in x])
        squares = [np.array([_untied(row) for row in side]) for side in (x, y)]
    else:
        for side in (x, y) if corr != "cosine" else ():
            side -= side[:, :1].copy()  # so that a constant row becomes exactly 0
            side -= side.mean(axis=1, keepdims=True)
        products, squares = np.vecdot(x[:, None], y), [np.vecdot(side, side) for side in (x, y)]
    lengths = np.outer(np.sqrt(squares[0]), np.sqrt(squares[1]))
    without_ties = {"rho-a": (count**3 - count) / 12, "kendall-a": count * (count - 1) / 2}
    return products / np.where(lengths > 0, without_ties.get(corr, lengths), np.nan)


def _concordances(ranks: np.ndarray, others: np.ndarray) -> Iterator[int]:
    """`concordance` reads a square of ranks, for which a single row stands here."""
    ranking, places = rank(ranks), np.arange(len(ranks), dtype=np.uint32)
    first, second = np.zeros_like(places), places[ranking.order]
    for other in others.astype(np.uint32):
        yield concordance(first, second, ranking.bounds, other[None], len(ranks), places)


def _untied(ranks: np.ndarray) -> float:
    """How many pairs of them differ."""
    sizes = np.bincount(ranks.astype(int))
    return (len(ranks) ** 2 - int(sizes @ sizes)) / 2
