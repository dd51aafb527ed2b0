"""How well y is predicted from x."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from repscope._base import InputError, one_of, whole_number
from repscope._compute.pool import parallel_map, spans
from repscope._data.layer import Layer
from repscope.metrics._base import EUCLIDEAN, Engine, Footprint, Remark, Workload
from repscope.metrics._engines import ridge as _ridge
from repscope.metrics._engines import ridge_forms as _ridge_forms
from repscope.metrics._engines.subspace import Factor, Factored, unit_shape

POOLS = ("variance", "mean", "correlation")
_FEWEST_TO_TRAIN = 2
_FEWEST_TO_CORRELATE = 3  # any two rows correlate perfectly
_SMALL_ENTRIES = 2**14  # the folds of a layer under this are fitted on one thread
_CHANNELS_AT_ONCE = 512


@dataclass(frozen=True)
class Predictivity(Factored):
    """The held-out score of ridge regression from x to y, pooled over y's columns (Schrimpf et al. 2018).

    Args:
        folds: The number of folds. They keep groups whole, and a time series in stretches.
        pool: "variance" is the R² of all columns together, in which a column counts by its variance.
            "mean" is the mean of the columns' R², and "correlation" that of their Pearson r. In these two,
            each column has a penalty of its own, and so a p-value in the result's `channel_pvalues`.
    """

    folds: int = 5
    pool: str = "variance"

    name = "predictivity"
    _uses_folds = True
    symmetric = False
    invariant_to = EUCLIDEAN
    use = "Does x (a model) hold what is needed to predict y (a brain)?"
    _scores_channels = True

    def __post_init__(self) -> None:
        whole_number("The folds of predictivity", self.folds, least=2)
        one_of("The pool of predictivity", self.pool, POOLS)
        # Not properties, so that the class still shows what holds for the default pool.
        if self.pool != "variance":
            object.__setattr__(self, "invariant_to", frozenset({"scale", "shift", "unit-order"}))
            object.__setattr__(self, "accepts", frozenset({"features"}))
        if self.pool == "correlation":
            object.__setattr__(self, "worst", -1.0)

    def _ignores_column_scale(self, side: str) -> bool:
        return side == "y" and self.pool != "variance"

    def engine(self, workload: Workload) -> Engine:
        if workload.n < self.folds:
            raise InputError(
                f"predictivity has {self.folds} folds but {workload.n} rows. Use fewer, as in folds=2."
            )
        is_pooled = type(self) is Predictivity and self.pool == "variance"
        if is_pooled and _ridge_forms.is_cheaper(workload, self.folds):
            return _ridge_forms.RidgeForms(self)
        return self

    def _lean_engine(self, workload: Workload) -> Engine | None:
        return self

    def prepare(self, layer: Layer) -> Factor:
        if layer.side == "y" and self.pool != "variance":
            return Factor(layer.unit_columns())
        points = unit_shape(layer)
        if layer.side == "y":  # only predicted, so nothing is fitted
            return Factor(points, _ridge.effective_channels(points))
        held_out = self._held_out(layer)
        small = points.size < _SMALL_ENTRIES
        return Factor(points, parallel_map(partial(_ridge.fit, points), held_out, small))

    def _held_out(self, layer: Layer) -> list[np.ndarray]:
        """For each fold, a mask of the rows that it tests."""
        assert layer.folds is not None
        folds = layer.folds(self.folds)
        labels, sizes = np.unique(folds, return_counts=True)
        if (training := layer.n - sizes.max()) < _FEWEST_TO_TRAIN:
            raise InputError(
                f"A fold of predictivity leaves {training} rows to train on. Use more rows or groups."
            )
        if self.pool == "correlation" and sizes.min() < _FEWEST_TO_CORRELATE:
            raise InputError(
                f"A fold of {self} tests {sizes.min()} of the {layer.n:,} rows, but a correlation needs "
                f"{_FEWEST_TO_CORRELATE}. Use fewer folds, more rows, or pool=mean."
            )
        return [folds == label for label in labels]

    def score_rows(self, x: Factor, y: Factor, permuted: np.ndarray) -> np.ndarray:
        if self.pool != "variance":
            return self._by_channel(x.extra, permuted)
        errors = [_ridge.pooled_error(fold, permuted, y.extra) for fold in x.extra]
        return 1 - np.sum(errors, axis=0)  # y's total sum of squares is 1

    def _by_channel(
        self, folds: Sequence[_ridge.Fold], stack: np.ndarray, shared: Sequence[np.ndarray] | None = None
    ) -> np.ndarray:
        """The scores (draws, channels) of channels of length 1, at their own or at the `shared` penalties."""
        measure = _ridge.correlations if self.pool == "correlation" else _ridge.errors
        total = np.zeros((len(stack), stack.shape[2]))
        for channels in spans(stack.shape[2], _CHANNELS_AT_ONCE):
            part = np.ascontiguousarray(stack[..., channels])
            for place, fold in enumerate(folds):
                targets = _ridge.split(fold, part)
                chosen = _ridge.own_penalties(fold, targets) if shared is None else shared[place]
                total[:, channels] += measure(fold, targets, chosen)
        # Over joined folds r would be negative by chance, as a fold's mean falls when the others' rises.
        return total / len(folds) if self.pool == "correlation" else 1 - total

    def _channel_scores(self, x: Layer, y: Layer) -> np.ndarray:
        folds, shared = self.prepare(x).extra, None
        if self.pool == "variance":
            points, channels = self.prepare(y)
            pooled = points[None]
            shared = [_ridge.shared_penalty(fold, _ridge.split(fold, pooled), channels) for fold in folds]
        scores = np.full(y.width, np.nan)
        scores[y.varying_columns()] = self._by_channel(folds, y.unit_columns()[None], shared)[0]
        return scores

    def remarks(self, layer: Layer, prepared: Factor) -> list[Remark]:
        if layer.side != "y" or self.pool == "variance":
            return []
        found = []
        if constant := layer.width - prepared.matrix.shape[1]:
            found.append(
                Remark(
                    "{:,.0f} constant channels have no score, and are left out.", constant, "constant-units"
                )
            )
        if self.pool == "correlation":
            flat = np.any([_ridge.is_flat(prepared.matrix[rows]) for rows in self._held_out(layer)], axis=0)
            if flat.any():
                text = (
                    "Channels that are constant within a fold, where their correlation counts as 0: {:,.0f}. "
                    "Use fewer folds, or pool=mean."
                )
                found.append(Remark(text, int(flat.sum()), "flat-channels"))
        return found

    def footprint(self, n: int, width: int) -> Footprint:
        held = 8 * n * min(n, width) * (self.folds + 1)
        if self.pool == "variance":
            return Footprint(held=held, working=64 * n * width)
        at_once = min(width, max(n, _CHANNELS_AT_ONCE))  # the columns of x in a fit, or channels of y
        held = max(held, 8 * n * width)  # y keeps all its columns
        return Footprint(held=held, working=32 * n * (width + at_once))
