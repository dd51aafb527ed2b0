"""Every layer pair under every draw of a design."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from repscope._compare.plan import make_plan
from repscope._compare.sides import Side, digest
from repscope._compute.pool import parallel_map, spans, thread_count
from repscope._data.layer import Layer
from repscope._errors import InputError, UndefinedError
from repscope._progress import Advance, portion, silent
from repscope.inference import subsets
from repscope.inference.aggregates import Tables
from repscope.inference.designs import Design
from repscope.inference.streams import Streams
from repscope.metrics._base import Engine, Metric, Remark, Workload

_BLOCK_GROUPS = 64  # fixed, since blocks are added up group by group


class Scored(NamedTuple):
    """The tables of the layers that have a score, and which those are."""

    tables: Tables
    places_x: list[int]
    places_y: list[int]

    def spread(self, cells: np.ndarray, x: Side, y: Side) -> np.ndarray:
        """A table over all the layers, with NaN for those that were left out."""
        whole = np.full((len(x.names), len(y.names)), np.nan)
        whole[np.ix_(self.places_x, self.places_y)] = cells
        return whole


@dataclass(eq=False)
class Scoring:
    """One metric on one pair of sides. Gathers, by side and layer, why a layer has no score, and remarks."""

    metric: Metric
    x: Side
    y: Side
    streams: Streams
    budget: int
    block: int | None = None
    keep: tuple[str, ...] = ()  # kinds of intermediate results to shelve for later steps
    undefined: dict[tuple[str, int], str] = field(default_factory=dict)
    remarks: dict[tuple[str, int, str], float] = field(default_factory=dict)
    overshoot: float = 0.0  # the most by which a score passed the metric's bound

    def __post_init__(self) -> None:
        # Each side gets its own tie order: a shared one would make unrelated inputs agree.
        self._seeds = {role: self.streams.child("ties").child(role).seed() for role in "xy"}
        self._lock = threading.Lock()

    def __call__(self, design: Design, advance: Advance = silent) -> Scored:
        if is_blocked(design.n, self.block):
            scores, tolerance = self._in_blocks(design, advance)
        else:
            scores, tolerance = self._tables(design, self.budget, advance, share=True)
        return self._without_undefined(scores, tolerance)

    def _in_blocks(self, design: Design, advance: Advance) -> tuple[np.ndarray, np.ndarray]:
        assert self.block is not None
        parts = subsets.blocks(design, self.block, self.streams.child("blocks"))
        kept = 8 * (design.draws + 1) * len(self.x.layers) * len(self.y.layers)
        groups = spans(len(parts), -(-len(parts) // max(1, min(_BLOCK_GROUPS, 2**27 // kept))))
        budget = self.budget // thread_count()

        def total(group: slice) -> list[np.ndarray]:
            sums: list[Any] = [0.0, 0.0]
            for part in parts[group]:
                scores, tolerance = self._tables(part, budget, portion(advance, 1 / len(parts)), share=False)
                sums = [sums[0] + scores, sums[1] + tolerance]
            return sums

        totals = (
            parallel_map(total, groups) if self.metric._thread_safe else [total(group) for group in groups]
        )
        scores, tolerance = (sum(terms[1:], terms[0]) / len(parts) for terms in zip(*totals, strict=True))
        return scores, tolerance

    def _tables(
        self, design: Design, budget: int, advance: Advance, share: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores (draws + 1, layers of x, layers of y), without constant layers; and their rounding."""
        workload = workload_of(
            design.n, list(self.x.layers.values()), list(self.y.layers.values()), design.draws
        )
        engine, plan = make_plan(self.metric, workload, design.orders.draws, budget)
        scores, tolerance = np.full((design.draws + 1, *workload.layers), np.nan), np.zeros(workload.layers)
        (count_x, count_y), per_window = workload.layers, design.orders.draws + 1
        chunks_x, chunks_y = spans(count_x, plan.layers_x), spans(count_y, plan.layers_y)
        y_stays = len(chunks_y) == 1 and design.reach == 0
        rounds_y = 1 if y_stays else len(chunks_x) * (2 * design.reach + 1)
        preparing = 0.4 if design.orders.draws else 0.9  # a rough share of the time, for the progress bar
        step = portion(advance, preparing / (count_x + rounds_y * count_y))

        ready: dict[str, dict[int, Any]] = {}
        for chunk_x in chunks_x:
            ready.pop("x", None)  # before the next chunk is made, not after
            for (window, rows), chunk_y in (
                (w, chunk) for w in enumerate(design.windows()) for chunk in chunks_y
            ):
                if not y_stays:
                    ready.pop("y", None)
                # Both sides in one go, so that a single pair of layers uses two threads.
                parts = (("y", range(count_y)[chunk_y], rows), ("x", range(count_x)[chunk_x], design.rows))
                wanted = [
                    (role, number, kept)
                    for role, numbers, kept in parts
                    if role not in ready
                    for number in numbers
                ]
                ready |= self._prepare(engine, design, plan.crew, step, share, wanted)
                out = scores[window * per_window : (window + 1) * per_window]
                part = portion(advance, (1 - preparing) / scores.size)
                self._score(
                    engine,
                    workload,
                    ready,
                    design.orders.batches(plan.draws),
                    out,
                    None if window else tolerance,
                    part,
                )
        return scores, tolerance

    def _score(
        self,
        engine: Engine,
        workload: Workload,
        ready: dict[str, dict[int, Any]],
        batches: Iterable[np.ndarray],
        out: np.ndarray,
        tolerance: np.ndarray | None,
        advance: Advance,
    ) -> None:
        """Fill the cells of the prepared layers. `advance` counts scores."""
        xs, ys = ready["x"], ready["y"]
        if not xs or not ys:
            return
        scorer, done = engine.scorer(list(xs.values()), list(ys.values()), workload), 0
        rows, columns = np.ix_(list(xs), list(ys))
        for orders in batches:
            values, rounding = scorer(orders, portion(advance, len(orders) * len(xs) * len(ys)))
            if done == 0 and tolerance is not None:
                tolerance[rows, columns] = np.abs(rounding)
            out[done : done + len(orders), rows, columns] = self._bounded(values, rounding)
            done += len(orders)

    def _prepare(
        self,
        engine: Engine,
        design: Design,
        crew: int,
        advance: Advance,
        share: bool,
        wanted: Sequence[tuple[str, int, np.ndarray | None]],
    ) -> dict[str, dict[int, Any]]:
        """For each role, the prepared layers by their number among those that are not constant."""
        folds = partial(subsets.folds, design, self.streams.child("folds"))
        context = (digest(design.groups), design.shuffle == "shift")
        layers = {"x": list(self.x.layers.items()), "y": list(self.y.layers.items())}

        def one(task: tuple[str, int, np.ndarray | None]) -> Any:
            role, number, rows = task
            place, layer = layers[role][number]
            key = (
                "prepared",
                type(engine),
                repr(engine),
                (self._seeds[role], context) if engine._sided else None,
            )
            try:
                view = layer.seen_with(role, self._seeds[role], folds)
                if rows is not None:
                    view = view.subset(rows, share).seen_with(role, self._seeds[role], folds)
                prepared, remarks = view.memo(key, lambda: _with_remarks(engine, view))
            except UndefinedError as error:
                self.undefined.setdefault((role, place), str(error))
                return None
            view.shelve(self.keep)
            with self._lock:
                for text, amount in remarks:
                    self.remarks[role, place, text] = max(
                        amount, self.remarks.get((role, place, text), amount)
                    )
            advance(1)
            return prepared

        small = design.n * (design.n + max(layer.width for _, layer in layers["x"] + layers["y"])) < 2**16
        waves = spans(len(wanted), len(wanted) if crew >= thread_count() else crew)
        results = [result for wave in waves for result in parallel_map(one, wanted[wave], small)]
        ready: dict[str, dict[int, Any]] = {role: {} for role, _, _ in wanted}
        for (role, number, _), result in zip(wanted, results, strict=True):
            if result is not None:
                ready[role][number] = result
        return ready

    def _bounded(self, values: np.ndarray, rounding: np.ndarray | float) -> np.ndarray:
        """Scores that reach the bound, to within rounding, are exactly the bound."""
        if not np.isfinite(values).all():
            raise InputError(
                f"The metric {self.metric} gave {values[~np.isfinite(values)][0]}. Scores must be finite."
            )
        if self.metric.bound is None:
            return values
        sign = -1 if self.metric.lower_is_closer else 1
        excess = sign * (values - self.metric.bound)
        with self._lock:
            self.overshoot = max(self.overshoot, float(excess.max()))
        return np.where(excess >= -np.abs(rounding), self.metric.bound, values)

    def _without_undefined(self, scores: np.ndarray, tolerance: np.ndarray) -> Scored:
        live = []
        for role, side in (("x", self.x), ("y", self.y)):
            live.append(np.array([(role, place) not in self.undefined for place in side.layers]))
            if not live[-1].any():
                place = next(iter(side.layers))
                others = f" No other layer of {side.label} has one either." if len(side.layers) > 1 else ""
                raise InputError(
                    f"{self.metric} is undefined for {side.describe(place)}: "
                    f"{self.undefined[role, place]}{others}"
                )
        if self.undefined:
            scores, tolerance = scores[:, live[0]][:, :, live[1]], tolerance[np.ix_(*live)]
        places_x, places_y = (
            np.array(list(side.layers))[kept] for side, kept in zip((self.x, self.y), live, strict=True)
        )
        diagonal = places_x[:, None] == places_y
        tables = Tables(scores, tolerance, diagonal, self.metric.bound, self.metric.lower_is_closer)
        return Scored(tables, places_x.tolist(), places_y.tolist())


def _with_remarks(engine: Engine, layer: Layer) -> tuple[Any, list[Remark]]:
    prepared = engine.prepare(layer)
    return prepared, engine.remarks(layer, prepared)


def is_blocked(n: int, block: int | None) -> bool:
    return block is not None and round(n / block) > 1


def workload_of(n: int, x: Sequence[Any], y: Sequence[Any], draws: int) -> Workload:
    """The workload of n rows of these layers, whether checked (`Layer`) or not yet read (`Stored`)."""
    widths = [tuple(layer.shape[1] if layer.kind == "features" else n for layer in side) for side in (x, y)]
    return Workload(n, widths[0], widths[1], draws, any(layer.kind != "features" for layer in (*x, *y)))
