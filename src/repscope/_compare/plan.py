"""Fitting the work into memory: how many layers and permutations to take at once."""

from typing import NamedTuple

from repscope._compute.memory import size_text
from repscope._compute.pool import thread_count
from repscope._errors import InputError
from repscope.metrics._base import Engine, Metric, Workload


class Plan(NamedTuple):
    layers_x: int  # held at once
    layers_y: int
    crew: int  # layers being prepared at once
    draws: int  # scored at once
    least: int  # bytes that one pair of layers at a time would need


def make_plan(metric: Metric, workload: Workload, per_window: int, budget: int) -> tuple[Engine, Plan]:
    """The quickest engine for `per_window` draws at a time, or a leaner one if that does not fit."""
    engine = metric.engine(workload._replace(draws=per_window))
    try:
        return engine, _fit(metric, engine, workload, budget)
    except InputError:
        if (lean := metric._lean_engine(workload)) is None:
            raise
        return lean, _fit(metric, lean, workload, budget)


def _fit(metric: Metric, engine: Engine, workload: Workload, budget: int) -> Plan:
    """The largest chunks that fit the budget, or a refusal if one pair of layers does not."""
    n, (count_x, count_y) = workload.n, workload.layers
    x, y = (engine.footprint(n, max(widths)) for widths in (workload.widths_x, workload.widths_y))
    working, cells = max(x.working, y.working), count_x * count_y
    draws = max(2, min(workload.draws + 1, 256, 2**22 // n, 2**22 // cells))
    kept = 8 * (workload.draws + 1) * cells
    # The orders and their inverses; a batch of scores and its partial sums.
    fixed = kept + 20 * draws * n + 48 * draws * cells + min(2**25, 1024 * draws * cells)
    room = budget - fixed
    if (needed := fixed + working + x.held + y.held) > budget:
        fix = "Use block= (--block 1024), whose memory does not grow with the rows, or fewer rows."
        if kept > needed / 2:
            fix = "Use fewer permutations, or select fewer layers (--layers-a, --layers-b)."
        raise InputError(
            f"{metric} on {n:,} rows, with {cells:,} layer pair{'s' * (cells > 1)} and {workload.draws:,} "
            f"permutations, needs {size_text(needed)} of memory, but {size_text(budget)} is allowed (by "
            f"memory= or by what is free). {fix}"
        )
    everything = count_x * x.held + count_y * y.held
    spare = max(room - everything, min(room // 3, room - x.held - y.held))
    crew = max(1, min(thread_count(), spare // max(1, working)))
    room -= crew * working
    # While one side is held whole, chunks of the other cost no time, and spare a large file a copy.
    easy_x, easy_y = (
        min(count, 16 * max(1, 2**25 // side.held)) for count, side in ((count_x, x), (count_y, y))
    )
    options = [(count_x, easy_y), (easy_x, count_y)]
    size, layers = min((a * x.held + b * y.held, (a, b)) for a, b in options)
    if size <= room:
        return Plan(*layers, crew, draws, needed)
    # y is prepared again for each chunk of x, so x takes at least half, in whole vectors where it can.
    layers_x = max(
        1, min(count_x, max(room // 2, room - count_y * y.held) // x.held, (room - y.held) // x.held)
    )
    if 4 < layers_x < count_x:
        layers_x -= layers_x % (8 if layers_x >= 8 else 4)
    return Plan(layers_x, max(1, (room - layers_x * x.held) // y.held), crew, draws, needed)
