"""The inner loop: prepare chunks of layers, and score one chunk against others."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from repscope._base import InputError, UndefinedError
from repscope._base.progress import advance, portion, step
from repscope._chance.designs import Design
from repscope._compute.blas import serial_blas
from repscope._compute.cache import Content
from repscope._compute.pool import parallel_map, spans, thread_count
from repscope._data.layer import Layer
from repscope._scoring.chunks import Plan
from repscope._scoring.scores import Findings, Remarked
from repscope._scoring.side import Side, Slot, digest
from repscope.metrics._base import Engine, Metric, Remark

_SMALL_ENTRIES = 2**16  # layers under this are prepared on one thread
_NOTABLE_OVERSHOOT = 1e-4
_PREPARING_WITHOUT_NULL = 0.9  # roughly the share of the time


class Chunk(NamedTuple):
    """Layers of one side that are held in memory together, on some rows."""

    role: str
    numbers: slice  # among the side's layers that are not constant
    rows: np.ndarray | None
    window: int = 0  # which shift of y these rows are


class Sums(NamedTuple):
    """Scores (draws + 1, layers of x, layers of y), NaN where there is none; and their rounding."""

    scores: np.ndarray
    tolerance: np.ndarray
    findings: Findings


class _Prepared(NamedTuple):
    chunk: Chunk
    layers: dict[int, Any]  # by number, those for which the metric is defined


@dataclass(frozen=True, eq=False, kw_only=True)
class Sweeper:
    """All that stays the same from chunk to chunk.

    Attributes:
        share: Whether the inner products of a subset of rows are cut from those of all rows.
        moments_of: The roles whose layers' moments the findings are to hold.
        preparations: How many times a layer is prepared in all, for the progress bar.
    """

    metric: Metric
    sides: dict[str, Side]
    design: Design
    plan: Plan
    share: bool
    moments_of: tuple[str, ...]
    preparations: int

    @property
    def _preparing_share(self) -> float:
        return self.metric._preparing_share if self.design.orders.draws else _PREPARING_WITHOUT_NULL

    @cached_property
    def _is_small(self) -> bool:
        workload = self.plan.workload
        return workload.n * (workload.n + max(*workload.widths_x, *workload.widths_y)) < _SMALL_ENTRIES

    @cached_property
    def _seeds(self) -> dict[str, int]:
        return {role: _tie_seed(self.design, role) for role in self.sides}

    def run(self, sweeps: Iterable[tuple[Chunk, Iterable[Chunk]]]) -> Sums:
        """For each sweep, hold its first chunk while the others, of the other side, pass by."""
        layers = self.plan.workload.layers
        scores = np.full((self.design.draws + 1, *layers), np.nan)
        tolerance = np.zeros(layers)
        # Once, and not anew for each of many small chunks. A user's function keeps the threads of BLAS.
        with serial_blas() if self._is_small and self.metric._thread_safe else nullcontext():
            found = [self._sweep(held, passing, scores, tolerance) for held, passing in sweeps]
        return Sums(scores, tolerance, Findings.merged(found))

    def _sweep(
        self, held: Chunk, passing: Iterable[Chunk], scores: np.ndarray, tolerance: np.ndarray
    ) -> Findings:
        ready: dict[str, _Prepared] = {}
        found = []
        for chunk in passing:
            ready.pop(chunk.role, None)  # freed before the next is made, not after
            # The first two chunks are made together, so that a single pair of layers uses two threads.
            wanted = [chunk] if ready else [held, chunk]
            found.append(self._prepare(wanted, ready))
            found.append(self._score(ready["x"], ready["y"], scores, tolerance))
        return Findings.merged(found)

    def _prepare(self, chunks: Sequence[Chunk], ready: dict[str, _Prepared]) -> Findings:
        """Prepare the layers of these chunks, and put each chunk into `ready` under its role."""
        tasks = [
            (chunk, number, place)
            for chunk in sorted(chunks, key=lambda chunk: chunk.role, reverse=True)
            for number, place in enumerate(list(self.sides[chunk.role].layers)[chunk.numbers])
        ]

        def one(task: tuple[Chunk, int, int]) -> tuple[Any, Findings]:
            chunk, _, place = task
            with step(self._preparing_share / self.preparations):
                return self._prepare_layer(Slot(chunk.role, place), chunk.rows, self._seeds[chunk.role])

        threads = self.plan.threads
        waves = spans(len(tasks), len(tasks) if threads >= thread_count() else threads)
        results = [result for wave in waves for result in parallel_map(one, tasks[wave], self._is_small)]

        ready.update({chunk.role: _Prepared(chunk, {}) for chunk in chunks})
        for (chunk, number, _), (prepared, findings) in zip(tasks, results, strict=True):
            if not findings.undefined:
                ready[chunk.role].layers[chunk.numbers.start + number] = prepared
        return Findings.merged(findings for _, findings in results)

    def _prepare_layer(self, slot: Slot, rows: np.ndarray | None, seed: int) -> tuple[Any, Findings]:
        engine, design = self.plan.engine, self.design

        # All that a layer's side, tie order and folds follow from.
        context = (seed, digest(design.groups), design.shuffle) if engine._sided else None
        try:
            layer = as_scored(self.sides[slot.side].layers[slot.place], slot.side, design, seed)
            if rows is not None:
                layer = as_scored(layer.subset(rows, self.share), slot.side, design, seed)
            detail = (engine._identity, context)
            prepared, remarks = layer.cached(Content.PREPARED, detail, lambda: _with_remarks(engine, layer))
        except UndefinedError as error:
            return None, Findings(undefined={slot: str(error)})
        moments = {}
        if slot.side in self.moments_of:
            moments[slot] = layer.cached(
                Content.PREPARED, (detail, "moments"), lambda: engine._moments(prepared)
            )
        amounts = {Remarked(slot, remark.code, remark.text): remark.amount for remark in remarks}
        return prepared, Findings(remarks=amounts, moments=moments)

    def _score(self, x: _Prepared, y: _Prepared, scores: np.ndarray, tolerance: np.ndarray) -> Findings:
        """Fill in the cells of two prepared chunks."""
        if not x.layers or not y.layers:
            return Findings()
        scorer = self.plan.engine.scorer(list(x.layers.values()), list(y.layers.values()), self.plan.workload)
        rows, columns = np.ix_(list(x.layers), list(y.layers))
        draw = y.chunk.window * (self.design.orders.draws + 1)
        peaks: dict[int, float] = {}
        for orders in self.design.orders.batches(self.plan.draws):
            share = (1 - self._preparing_share) * len(orders) * rows.size * columns.size / scores.size
            values, rounding, batch_peaks = scorer(orders, portion(advance, share))
            peaks.update(enumerate(batch_peaks, start=draw))
            if draw == 0:
                tolerance[rows, columns] = np.abs(rounding)
            scores[draw : draw + len(orders), rows, columns] = bounded(
                self.metric, values, rounding, draw == 0
            )
            draw += len(orders)
        return Findings(peaks=peaks)


def as_scored(layer: Layer, role: str, design: Design, seed: int | None = None) -> Layer:
    """The layer as a metric gets it: with its side, order of ties and folds, and a cache for this step."""
    seed = _tie_seed(design, role) if seed is None else seed
    return replace(layer, side=role, seed=seed, folds=design.folds, cache=layer.cache.for_one_step())


def _tie_seed(design: Design, role: str) -> int:
    """Each side gets its own tie order: a shared one would make unrelated inputs agree."""
    return design.streams.child("ties").child(role).seed()


def _with_remarks(engine: Engine, layer: Layer) -> tuple[Any, list[Remark]]:
    prepared = engine.prepare(layer)
    return prepared, engine.remarks(layer, prepared)


def bounded(
    metric: Metric, values: np.ndarray, rounding: np.ndarray | float, is_observed: bool
) -> np.ndarray:
    """The scores, with those that reach the bound set to it. `values[0]` may be the observed table."""
    if not np.isfinite(values).all():
        raise InputError(
            f"The metric {metric} gave {values[~np.isfinite(values)][0]}. Scores must be finite."
        )
    if metric.bound is None:
        return values
    excess = metric.bound - values if metric.lower_is_closer else values - metric.bound
    if is_observed and (most := float(np.max(excess[0] - np.abs(rounding)))) > _NOTABLE_OVERSHOOT:
        raise InputError(
            f"{metric} passed its best possible score of {metric.bound:g} by {most:.3g}, so it is unstable "
            "on these data. Use more rows, or a smaller k. For a metric of your own, declare its true bound."
        )
    return np.where(excess >= -np.abs(rounding), metric.bound, values)
