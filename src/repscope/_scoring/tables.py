"""Every layer pair under every draw of a design."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from repscope._base.progress import Advance, portion, silent
from repscope._chance import subsets
from repscope._chance.aggregates import Tables, diagonal_of
from repscope._chance.designs import Design
from repscope._compute.pool import parallel_map, spans, thread_count
from repscope._scoring.chunks import Plan, make_plan, workload_of
from repscope._scoring.control.partial import Cosines, partial_out, with_controls
from repscope._scoring.moments import with_drawn_tables
from repscope._scoring.scored import Findings, NoScoreError, Scored, Slot
from repscope._scoring.sides import Side
from repscope._scoring.sweep import Chunk, Sums, Sweeper
from repscope.metrics._base import Metric
from repscope.metrics._engines.bilinear import Bilinear

_BLOCK_GROUPS = 64  # fixed, since blocks are added up group by group
_BLOCK_GROUP_BYTES = 2**27  # for the sums of all groups; with large tables there are fewer groups
# Rough shares of the time that go to preparing layers, for the progress bar.
_PREPARING_WITH_NULL, _PREPARING_WITHOUT = 0.4, 0.9


@dataclass(frozen=True)
class _Task:
    """`share` says whether the inner products of a subset of rows are cut from those of all rows."""

    metric: Metric
    x: Side
    y: Side
    budget: int
    share: bool


def score(
    metric: Metric, x: Side, y: Side, design: Design, *, budget: int, advance: Advance = silent
) -> Scored:
    """Score each layer of x against each layer of y, as paired and under each draw of the design.

    `budget` is in bytes. It decides how much is held at once, and changes no score.
    """
    if design.is_blocked:
        # A block is far smaller than the whole, and each thread has one.
        sums = _in_blocks(_Task(metric, x, y, budget // thread_count(), share=False), design, advance)
    else:
        sums = _unblocked(_Task(metric, x, y, budget, share=True), design, advance)

    kept_x = _defined(metric, "x", x, sums.findings)
    kept_y = _defined(metric, "y", y, sums.findings)
    scores, tolerance = sums.scores, sums.tolerance
    if sums.findings.undefined:
        scores = scores[:, kept_x][:, :, kept_y]
        tolerance = tolerance[np.ix_(kept_x, kept_y)]
    places_x = np.array(list(x.layers))[kept_x].tolist()
    places_y = np.array(list(y.layers))[kept_y].tolist()
    tables = Tables(
        scores=scores,
        tolerance=tolerance,
        diagonal=diagonal_of(x.names, y.names)[np.ix_(places_x, places_y)],
        bound=metric.bound,
        lower_is_closer=metric.lower_is_closer,
    )
    return Scored(
        metric=metric,
        x=x,
        y=y,
        design=design,
        tables=tables,
        places_x=places_x,
        places_y=places_y,
        findings=sums.findings,
    )


def _unblocked(task: _Task, design: Design, advance: Advance) -> Sums:
    if design.drawn:
        return with_drawn_tables(_planned(task, design, advance), task.metric, task.x, task.y, design)
    if not task.x.controls:
        return _planned(task, design, advance)
    assert isinstance(task.metric, Bilinear)
    x, y = (with_controls(side, task.x.controls) for side in (task.x, task.y))
    cosines = _planned(replace(task, metric=Cosines(task.metric), x=x, y=y), design, advance)
    return partial_out(cosines, task.metric, task.x, task.y)


def _planned(task: _Task, design: Design, advance: Advance) -> Sums:
    workload = workload_of(design.n, list(task.x.layers.values()), list(task.y.layers.values()), design.draws)
    plan = make_plan(task.metric, workload, design.orders.draws, task.budget)
    return (_shifted if design.max_shift else _whole)(task, design, plan, advance)


def _whole(task: _Task, design: Design, plan: Plan, advance: Advance) -> Sums:
    """The same rows on both sides, under permutations."""
    count_x, count_y = plan.workload.layers
    chunks_x = [Chunk("x", numbers, design.rows) for numbers in spans(count_x, plan.layers_x)]
    chunks_y = [Chunk("y", numbers, design.rows) for numbers in spans(count_y, plan.layers_y)]
    if len(chunks_y) == 1:
        return _sweeper(task, design, plan, advance, passes_y=1).run([(chunks_y[0], chunks_x)])
    sweeper = _sweeper(task, design, plan, advance, passes_y=len(chunks_x))
    return sweeper.run((chunk, chunks_y) for chunk in chunks_x)


def _shifted(task: _Task, design: Design, plan: Plan, advance: Advance) -> Sums:
    """The middle of x against each window of y, which is other rows and so is prepared anew."""
    count_x, count_y = plan.workload.layers
    chunks_x = [Chunk("x", numbers, design.rows) for numbers in spans(count_x, plan.layers_x)]

    def chunks_y() -> Iterator[Chunk]:
        for window, rows in enumerate(design.windows()):
            for numbers in spans(count_y, plan.layers_y):
                yield Chunk("y", numbers, rows, window)

    sweeper = _sweeper(task, design, plan, advance, passes_y=len(chunks_x) * (design.draws + 1))
    return sweeper.run((chunk, chunks_y()) for chunk in chunks_x)


def _in_blocks(task: _Task, design: Design, advance: Advance) -> Sums:
    """The mean over blocks of rows, each under draws of its own."""
    blocks = subsets.blocks(design)
    table_bytes = 8 * (design.draws + 1) * len(task.x.layers) * len(task.y.layers)
    count = max(1, min(_BLOCK_GROUPS, _BLOCK_GROUP_BYTES // table_bytes))
    groups = spans(len(blocks), -(-len(blocks) // count))
    per_block = portion(advance, 1 / len(blocks))

    def group_sums(group: slice) -> Sums:
        return _added(_unblocked(task, block, per_block) for block in blocks[group])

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


def _sweeper(task: _Task, design: Design, plan: Plan, advance: Advance, passes_y: int) -> Sweeper:
    count_x, count_y = plan.workload.layers
    preparing = _PREPARING_WITH_NULL if design.orders.draws else _PREPARING_WITHOUT
    return Sweeper(
        metric=task.metric,
        sides={"x": task.x, "y": task.y},
        design=design,
        plan=plan,
        share=task.share,
        moments_of=_roles_with_moments(task.metric, design),
        per_layer=portion(advance, preparing / (count_x + passes_y * count_y)),
        per_score=portion(advance, (1 - preparing) / ((design.draws - design.drawn + 1) * count_x * count_y)),
    )


def _roles_with_moments(metric: Metric, design: Design) -> tuple[str, ...]:
    if design.drawn:
        return "x", "y"
    is_partial_null = isinstance(metric, Cosines) and design.draws > 0  # which fits y with an intercept
    return ("y",) if is_partial_null else ()


def _defined(metric: Metric, role: str, side: Side, findings: Findings) -> np.ndarray:
    """Which of a side's layers have scores, or a refusal if none has."""
    defined = np.array([Slot(role, place) not in findings.undefined for place in side.layers])
    if not defined.any():
        place = next(iter(side.layers))
        reason = findings.undefined[Slot(role, place)]
        others = f" No other {side.part} of {side.label} has one either." if len(side.layers) > 1 else ""
        error = NoScoreError(f"{metric} is undefined for {side.describe(place)}: {reason}{others}")
        error.findings = findings
        raise error
    return defined
