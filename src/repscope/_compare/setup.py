"""From what the user passed to checked sides and a design. What shapes alone can refuse comes first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope._compare.options import Options
from repscope._compare.plan import make_plan
from repscope._compare.scoring import Scoring, is_blocked, workload_of
from repscope._compare.sides import Bench, Side, describe
from repscope._compute.pool import thread_count
from repscope._data import Features, align, as_features, label_codes
from repscope._data.checks import refuse_few_rows
from repscope._errors import InputError
from repscope.inference import subsets
from repscope.inference.aggregates import Aggregate
from repscope.inference.designs import Design, make_design, observed_only, refuse_too_few
from repscope.inference.streams import Streams
from repscope.metrics._base import Metric
from repscope.metrics._table import refuse_kind

SHARED = ("products", "distances", "near")


@dataclass(frozen=True, eq=False)
class Setup:
    """`sides[0]` is x, and each of the others is a y for it."""

    sides: list[Side]
    n: int
    groups: np.ndarray | None
    design: Design
    aggregate: Aggregate
    options: Options
    streams: Streams
    budget: int
    keep: tuple[str, ...]
    notes: list[str]

    def scoring(self, metric: Metric, y: int = 1) -> Scoring:
        return Scoring(
            metric, self.sides[0], self.sides[y], self.streams, self.budget, self.options.block, self.keep
        )

    def design_for(self, rows: np.ndarray) -> Design:
        """The design that these options give to some of the rows."""
        groups = None if self.groups is None else self.groups[rows]
        return _design(len(rows), groups, self.options, self.streams)


def set_up(
    inputs: Mapping[str, Any],
    metrics: Sequence[Metric],
    options: Options,
    bench: Bench | None = None,
    raw: bool = False,
    resampled: bool = False,
) -> Setup:
    """Check everything. `raw` asks for no null; `resampled` says that subsets of rows will be scored."""
    features = {label: as_features(value, label) for label, value in inputs.items()}
    rows, notes = align(features)
    notes += [f"{label}: {note}" for label, side in features.items() for note in side.notes]
    (x, *ys), n = features.values(), len(rows[0])
    refuse_few_rows(n)
    groups = None
    if options.groups is not None:
        ids = next((y.ids for y in ys if y.ids is not None), None)
        groups = label_codes(options.groups, "groups", x, rows[0], ids)[0]
    streams, aggregate = Streams.of(options.rng), Aggregate.of(options.aggregate)
    design = observed_only(n) if raw else _design(n, groups, options, streams)
    budget = options.budget()
    for y in ys:
        aggregate.check((len(x), len(y)))
    needs = [_refuse_unfit(metric, features, design, options.block, budget) for metric in metrics]

    resampled = resampled or options.interval is not None or design.shuffle == "shift"
    keep = (
        ("prepared",) * (bench is not None or len(ys) > 1)
        + SHARED * (len(metrics) > 1)
        + ("products",) * resampled
    )
    if bench is None:
        bench = Bench(min(budget // 3, budget - max(needs)) if keep else 0)
        budget -= bench.shelf.room
    sides = [
        bench.side(label, side, kept, options.preprocess)
        for (label, side), kept in zip(features.items(), rows, strict=True)
    ]
    size = sum(layer.nbytes for side in features.values() for layer in side.stored.values())
    # Thousands of blocks cannot each read the layers anew; a few dozen subsets can, if memory is short.
    if is_blocked(n, options.block) or (
        resampled and size * (4 if options.preprocess else 1) < min(budget // 3, 2**29)
    ):
        sides = [side.held() for side in sides]
    return Setup(sides, n, groups, design, aggregate, options, streams, budget, keep, notes + design.notes())


def _design(n: int, groups: np.ndarray | None, options: Options, streams: Streams) -> Design:
    design = make_design(n, options.permutations, options.alpha, streams, groups, options.shuffle)
    if options.block is None or not is_blocked(design.n, options.block) or design.shuffle == "shift":
        return design
    if groups is not None:  # without groups, two blocks of four rows already have 576 permutations
        parts = subsets.blocks(design, options.block, streams.child("blocks"))
        count = sum(part.orders.exchanges.log_count() for part in parts)
        refuse_too_few(count, options.alpha, design.shuffle, "Use a larger block, to hold many whole groups.")
    return design.part(np.arange(n), streams, options.permutations)  # blocks draw anew, so none is exact


def _refuse_unfit(
    metric: Metric, features: dict[str, Features], design: Design, block: int | None, budget: int
) -> int:
    """Refuse a metric that does not suit these kinds and sizes. Returns the least memory that it needs."""
    for label, side in features.items():
        names = tuple(side)
        for place, layer in enumerate(side.stored.values()):
            refuse_kind(metric, layer.kind, describe(label, names, place))
    x, *ys = (list(side.stored.values()) for side in features.values())
    n, crew = design.n, 1
    if block is not None and is_blocked(n, block):
        n, crew = n // round(n / block), thread_count()
    needs = []
    for y in ys:
        workload = workload_of(n, x, y, design.draws)
        try:
            plan = make_plan(metric, workload, design.orders.draws, budget // crew)[1]
        except InputError as error:
            raise InputError(f"{error} (A block has {n} rows.)" if n < design.n else str(error)) from None
        needs.append(crew * plan.least)
    return max(needs)
