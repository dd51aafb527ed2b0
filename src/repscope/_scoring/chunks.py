"""Fitting the work into memory: how many layers and permutations to take at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from repscope._base import Fix, InputError, counted
from repscope._compute.memory import size_text
from repscope._compute.pool import thread_count
from repscope.metrics._base import Engine, Metric, Workload

_MOST_DRAWS = 256  # scored at once
_BATCH_ENTRIES = 2**22  # in a batch of permutations, and in a batch of scores
_BYTES_PER_SCORE = 8
_BYTES_PER_INDEX = 20  # of a batch of permutations: drawing them, and their inverses
_BYTES_PER_BATCHED_SCORE = 48  # its copies on the way to the table
_BYTES_PER_PARTIAL_SCORE = 1024  # the partial sums of the bilinear engine, up to the next figure
_MOST_PARTIAL_BYTES = 2**25
_STRIP_LAYERS = 16  # that the bilinear engine multiplies at once; its narrower strips hold 8 and 4
_EASY_LAYER_BYTES = 2**25  # a chunk of 16 layers of this size is large enough to cost no time


class TooLargeError(InputError):
    """One pair of layers does not fit in the memory that is allowed."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How to do some work within a budget of memory.

    Attributes:
        layers_x, layers_y: The layers of each side that are held at once.
        threads: The layers that are being prepared at once.
        draws: The permutations that are scored at once.
        least: The bytes that one pair of layers at a time would need.
    """

    engine: Engine
    workload: Workload
    layers_x: int
    layers_y: int
    threads: int
    draws: int
    least: int


def workload_of(n: int, x: Sequence[Any], y: Sequence[Any], draws: int) -> Workload:
    """The workload of n rows of these layers, whether checked (`Layer`) or not yet read (`Stored`)."""
    widths = [tuple(layer.shape[1] if layer.kind == "features" else n for layer in side) for side in (x, y)]
    precomputed = any(layer.kind != "features" for layer in (*x, *y))
    return Workload(n=n, widths_x=widths[0], widths_y=widths[1], draws=draws, precomputed=precomputed)


def make_plan(metric: Metric, workload: Workload, per_window: int, budget: int) -> Plan:
    """A plan with the quickest engine for `per_window` draws at a time, or else with a leaner one."""
    try:
        return _fit(metric, metric.engine(workload._replace(draws=per_window)), workload, budget)
    except TooLargeError:
        lean = metric._lean_engine(workload)
        if lean is None:
            raise
        return _fit(metric, lean, workload, budget)


def _fit(metric: Metric, engine: Engine, workload: Workload, budget: int) -> Plan:
    """The largest chunks that fit the budget, or a refusal if one pair of layers does not."""
    n = workload.n
    count_x, count_y = workload.layers
    cells = count_x * count_y
    x = engine.footprint(n, max(workload.widths_x))
    y = engine.footprint(n, max(workload.widths_y))
    working = max(x.working, y.working)

    draws = max(2, min(workload.draws + 1, _MOST_DRAWS, _BATCH_ENTRIES // n, _BATCH_ENTRIES // cells))
    tables = _BYTES_PER_SCORE * (workload.draws + 1) * cells
    batch = draws * (_BYTES_PER_INDEX * n + _BYTES_PER_BATCHED_SCORE * cells)
    partial_sums = min(_MOST_PARTIAL_BYTES, _BYTES_PER_PARTIAL_SCORE * draws * cells)
    fixed = tables + batch + partial_sums
    least = fixed + working + x.held + y.held
    if least > budget:
        raise _too_large(metric, workload, needed=least, budget=budget, for_tables=tables > least / 2)

    room = budget - fixed
    everything = count_x * x.held + count_y * y.held
    spare = max(room - everything, min(room // 3, room - x.held - y.held))
    threads = max(1, min(thread_count(), spare // max(1, working)))
    layers_x, layers_y = _chunk_sizes(workload.layers, x.held, y.held, room - threads * working)
    return Plan(
        engine=engine,
        workload=workload,
        layers_x=layers_x,
        layers_y=layers_y,
        threads=threads,
        draws=draws,
        least=least,
    )


def _chunk_sizes(layers: tuple[int, int], size_x: int, size_y: int, room: int) -> tuple[int, int]:
    """How many layers of each side to hold in `room` bytes, when one takes `size_x` or `size_y`."""
    count_x, count_y = layers

    def needed(chunks: tuple[int, int]) -> int:
        return chunks[0] * size_x + chunks[1] * size_y

    # While one side is held whole, chunks of the other cost no time, and spare a large file a copy.
    easy_x = min(count_x, _STRIP_LAYERS * max(1, _EASY_LAYER_BYTES // size_x))
    easy_y = min(count_y, _STRIP_LAYERS * max(1, _EASY_LAYER_BYTES // size_y))
    easiest = min((easy_x, count_y), (count_x, easy_y), key=needed)
    if needed(easiest) <= room:
        return easiest

    # y is prepared again for each chunk of x, so x takes at least half, in whole strips where it can.
    room_x = min(max(room // 2, room - count_y * size_y), room - size_y)
    layers_x = max(1, min(count_x, room_x // size_x))
    if 4 < layers_x < count_x:
        layers_x -= layers_x % (8 if layers_x >= 8 else 4)
    return layers_x, max(1, (room - layers_x * size_x) // size_y)


def _too_large(metric: Metric, workload: Workload, needed: int, budget: int, for_tables: bool) -> InputError:
    fix = "Use fewer rows, or more memory."
    if for_tables:
        fix = "Use fewer permutations, or select fewer layers."
    pairs = counted(workload.layers[0] * workload.layers[1], "layer pair")
    return TooLargeError(
        f"{metric} on {workload.n:,} rows, with {pairs} and {workload.draws:,} permutations, needs "
        f"{size_text(needed)} of memory, but {size_text(budget)} is allowed (by {Fix(memory=...)} or by "
        f"what is free). {fix}"
    )
