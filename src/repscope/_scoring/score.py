"""Every layer pair under every draw of a design."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from repscope._base.progress import step
from repscope._chance.aggregates import Tables, diagonal_of
from repscope._chance.designs import Design, FromMoments
from repscope._chance.queried import Queried
from repscope._compute.pool import parallel_map, spans, thread_count
from repscope._compute.run import running
from repscope._scoring.chunks import make_plan, workload_of
from repscope._scoring.control.flips import Flips, Signs
from repscope._scoring.control.partial import Cosines, partial_out, with_controls
from repscope._scoring.control.stripped import Stripped
from repscope._scoring.gallery import among_gallery
from repscope._scoring.moments import with_drawn_tables
from repscope._scoring.scores import Findings, Scores
from repscope._scoring.side import Side, Slot
from repscope._scoring.sweep import Chunk, Sums, Sweeper
from repscope.metrics._base import Metric
from repscope.metrics._engines.bilinear import Bilinear

_BLOCK_GROUPS = 64  # fixed, since blocks are added up group by group
_BLOCK_GROUP_BYTES = 2**27  # for the sums of all groups; with large tables there are fewer groups


@dataclass(frozen=True)
class _Task:
    """`share` says whether the inner products of a subset of rows are cut from those of all rows."""

    metric: Metric
    x: Side
    y: Side
    budget: int
    share: bool


def score(metric: Metric, x: Side, y: Side, design: Design, *, may_be_empty: bool = False) -> Scores:
    """Score each layer of x against each layer of y, as paired and under each draw of the design.

    This is one whole `step` of the run's progress. The run's budget decides how much is held at once, and
    changes no score. A side on which no layer has a score is refused, unless the result `may_be_empty`.
    """
    budget = running().budget
    if not (x.layers and y.layers):
        shape = (design.draws + 1, len(x.layers), len(y.layers))
        sums = Sums(np.empty(shape), np.empty(shape[1:]), Findings())
    elif isinstance(design, Queried):
        sums = among_gallery(metric, x, y, design)
    elif design.is_blocked:
        # A block is far smaller than the whole, and each thread has one.
        sums = _in_blocks(_Task(metric, x, y, budget // thread_count(), share=False), design)
    else:
        sums = _unblocked(_Task(metric, x, y, budget, share=True), design)

    values, tolerance, findings = sums
    rows, places_x = _defined("x", x, findings)
    columns, places_y = _defined("y", y, findings)
    if findings.undefined:
        values, tolerance = values[:, rows][:, :, columns], tolerance[np.ix_(rows, columns)]
    diagonal = diagonal_of(x.names, y.names)[np.ix_(places_x, places_y)]
    scores = Scores(
        metric=metric,
        x=x,
        y=y,
        design=design,
        tables=Tables(values, tolerance, metric.bound, metric.lower_is_closer, diagonal),
        places_x=places_x,
        places_y=places_y,
        findings=findings.traced({"x": x, "y": y}),
    )
    if not may_be_empty:
        scores.refuse_gaps(unless_others_remain=True)
    return scores


def _defined(role: str, side: Side, findings: Findings) -> tuple[list[int], list[int]]:
    """The layers that have scores: their numbers in the tables, and their places on the side."""
    places = list(side.layers)
    numbers = [number for number, place in enumerate(places) if Slot(role, place) not in findings.undefined]
    return numbers, [places[number] for number in numbers]


def _unblocked(task: _Task, design: Design) -> Sums:
    if isinstance(design, FromMoments) and design.draws:
        observed = _swept(task, design.unshuffled(), moments_of=("x", "y"), tables=design.draws)
        return with_drawn_tables(observed, task.metric, task.x, task.y, design)
    if isinstance(layer := task.x.last, Stripped):
        units = layer.terms.units.codes[slice(None) if design.rows is None else design.rows]
        signs = Signs(design.orders.exchanges, design.draws, design.orders.streams, units=units)
        flips = Flips(task.metric, design.rows)
        return _swept(replace(task, metric=flips), replace(design, orders=signs, rows=None))
    if not task.x.controls:
        return _swept(task, design)
    assert isinstance(task.metric, Bilinear)
    x, y = (with_controls(side, task.x.controls) for side in (task.x, task.y))
    # The null of a partial correlation fits y with an intercept.
    moments_of = ("y",) if design.draws else ()
    cosines = _swept(replace(task, metric=Cosines(task.metric), x=x, y=y), design, moments_of)
    return partial_out(cosines, task.metric, task.x, task.y)


def _swept(task: _Task, design: Design, moments_of: tuple[str, ...] = (), tables: int = 0) -> Sums:
    """Each chunk of x against each chunk of each window of y. There must be room for `tables` more."""
    layers_x, layers_y = list(task.x.layers.values()), list(task.y.layers.values())
    workload = workload_of(design.n, layers_x, layers_y, design.draws + tables)
    workload = workload._replace(incomplete=task.x.lacks_pairs or task.y.lacks_pairs)
    plan = make_plan(task.metric, workload, design.orders.draws, task.budget)
    chunks_x = [Chunk("x", numbers, design.rows) for numbers in spans(len(layers_x), plan.layers_x)]
    spans_y = spans(len(layers_y), plan.layers_y)

    def chunks_y() -> Iterator[Chunk]:
        for window, rows in enumerate(design.windows()):
            yield from (Chunk("y", numbers, rows, window) for numbers in spans_y)

    holds_y = design.window_count == len(spans_y) == 1
    passes_y = 1 if holds_y else len(chunks_x) * design.window_count
    sweeper = Sweeper(
        metric=task.metric,
        sides={"x": task.x, "y": task.y},
        design=design,
        plan=plan,
        share=task.share,
        moments_of=moments_of,
        preparations=len(layers_x) + passes_y * len(layers_y),
    )
    return sweeper.run([(next(chunks_y()), chunks_x)] if holds_y else ((x, chunks_y()) for x in chunks_x))


def _in_blocks(task: _Task, design: Design) -> Sums:
    """The mean over blocks of rows, each under draws of its own."""
    blocks = design.blocks()
    table_bytes = 8 * (design.draws + 1) * len(task.x.layers) * len(task.y.layers)
    count = max(1, min(_BLOCK_GROUPS, _BLOCK_GROUP_BYTES // table_bytes))
    groups = spans(len(blocks), -(-len(blocks) // count))

    def block_sums(block: Design) -> Sums:
        with step(1 / len(blocks)):
            return _unblocked(task, block)

    def group_sums(group: slice) -> Sums:
        return _added(map(block_sums, blocks[group]))

    total = _added(parallel_map(group_sums, groups) if task.metric._thread_safe else map(group_sums, groups))
    return Sums(total.scores / len(blocks), total.tolerance / len(blocks), total.findings)


def _added(parts: Iterable[Sums]) -> Sums:
    """In the order given, so that the bits do not depend on the threads."""
    remaining = iter(parts)
    scores, tolerance, findings = next(remaining)
    for part in remaining:
        scores += part.scores
        tolerance += part.tolerance
        findings = Findings.merged([findings, part.findings])
    return Sums(scores, tolerance, findings)
