"""Roughly how long some scoring will take, from a count of its operations.

Counts are in the float32 operations of a matrix product that would take as long. They are meant to be right
to within a factor of three, which is enough to tell seconds from hours before the work begins.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from repscope._base import InputError
from repscope._chance.calibration import draws_needed
from repscope._chance.designs import Design
from repscope._compute.pool import available_cores, thread_count
from repscope._scoring.chunks import make_plan, workload_of
from repscope._scoring.inputs import Inputs
from repscope._scoring.moments import has_moments
from repscope._scoring.options import Options
from repscope._scoring.sides import Side
from repscope.metrics._aligned import AlignedCosine
from repscope.metrics._base import Engine, Metric, Workload
from repscope.metrics._cka import CKA
from repscope.metrics._engines import cross as _cross
from repscope.metrics._engines import ridge_forms as _ridge_forms
from repscope.metrics._engines.bilinear import Bilinear
from repscope.metrics._engines.complements import Complements
from repscope.metrics._engines.subspace import Factored
from repscope.metrics._imbalance import Imbalance
from repscope.metrics._matching import Matching
from repscope.metrics._predictivity import Predictivity
from repscope.metrics._rsa import RSA
from repscope.metrics._second_order import SecondOrderCosine
from repscope.metrics._soft_matching import SoftMatching

LONG_SECONDS = 60
_PER_SECOND = 5e10  # on one core
_FLOAT64 = 2
_PER_LAYER = 3e7  # of checks and calls, whatever its size
_PER_ENTRY = 100  # of an n-by-n matrix that is made
_PER_SORTED_ENTRY = 2500  # of one that is also sorted or exponentiated
_PER_KENDALL_ENTRY = 2500
_PER_EDGE, _PER_GATHERED_ROW = 30, 6000
_PER_CUBE, _PER_ASSIGNED_ENTRY = 10, 3000  # of a decomposition, and of an assignment
_PER_RANKED_ENTRY, _PER_GATHERED_RANK, _PER_WEIGHED_EDGE = 1000, 300, 1000
_PER_TRANSPORTED_ENTRY, _PER_CUBE_WITH_VECTORS = 12_000, 50
_BLOCK_ROWS = 1024


class Job(NamedTuple):
    """One metric on layers of some widths, and again on some halves of the rows."""

    metric: Metric
    layers: Workload  # whose rows and draws the design replaces
    halves: int = 0
    half_draws: int = 0

    @classmethod
    def of(cls, metric: Metric, x: Side, y: Side, halves: int = 0, half_draws: int = 0) -> "Job":
        sides = [list(side.layers.values()) for side in (x, y)]
        return cls(metric, workload_of(sides[0][0].n, sides[0], sides[1], 0), halves, half_draws)


def announce(jobs: Iterable[Job], inputs: Inputs, times: float = 1, takes_null: bool = True) -> None:
    """Say on standard error if these jobs, done so many times, will take over a minute."""
    takes_null = takes_null and not inputs.control.partial
    announce_under(inputs.design, inputs.options, list(jobs), inputs.budget, times, takes_null)


def announce_under(
    design: Design,
    options: Options,
    jobs: Sequence[Job],
    budget: int,
    times: float = 1,
    takes_null: bool = True,
) -> None:
    if options.progress is False or sys.stderr is None:
        return
    total = times * sum(count * seconds(job, design, budget) for job, count in _counted(jobs))
    if total <= LONG_SECONDS:
        return
    ways = []
    if design.orders.draws > 2 * (fewest := draws_needed(options.alpha)):
        ways.append(f"permutations={fewest} (-K {fewest})")
    if any(job.layers.layers != (1, 1) for job in jobs):
        ways.append("fewer layers")
    is_plain = design.shuffle == "free" and options.shuffle is None and not design.is_blocked
    if is_plain and design.orders.draws and takes_null and all(has_moments(job.metric) for job in jobs):
        ways.append("null='moments' (--null moments)")
    if not design.is_blocked and not design.drawn and design.n >= 2 * _BLOCK_ROWS:
        ways.append(f"block={_BLOCK_ROWS} (--block {_BLOCK_ROWS})")
    advice = ", or ".join(ways or ["fewer rows"])
    print(
        f"This will take about {_in_words(total)}. To be quicker, use {advice}.", file=sys.stderr, flush=True
    )


def _counted(jobs: Sequence[Job]) -> list[tuple[Job, int]]:
    """Each kind of job once, as a study has thousands of few kinds."""
    kinds = Counter((id(job.metric), *job[1:]) for job in jobs)
    examples = {(id(job.metric), *job[1:]): job for job in jobs}
    return [(examples[kind], count) for kind, count in kinds.items()]


def _in_words(total: float) -> str:
    if total < 5400:
        minutes = round(total / 60)
        return "a minute" if minutes == 1 else f"{minutes} minutes"
    return f"{total / 3600:,.0f} hours"


def seconds(job: Job, design: Design, budget: int) -> float:
    def on(n: int, blocks: int, draws: int) -> float:
        workload = job.layers._replace(n=max(8, n // blocks), draws=draws)
        try:
            engine = make_plan(job.metric, workload, draws, budget).engine
        except InputError:  # scoring will refuse this, and say where
            return 0.0
        return blocks * _operations(job.metric, engine, workload)

    total = (2 * design.max_shift + 1) * on(design.n, design.block_count, design.orders.draws)
    if job.halves:
        draws = job.half_draws if design.orders.draws else 0
        total += job.halves * on(design.n // 2, max(1, design.block_count // 2), draws)
    return total / (_PER_SECOND * min(thread_count(), available_cores()))


def _operations(metric: Metric, engine: Engine, workload: Workload) -> float:
    """0 for a user's own metric, whose cost is not known."""
    n, draws, widths = workload.n, workload.draws + 1, workload.widths_x + workload.widths_y
    cells = workload.layers[0] * workload.layers[1]
    products = 0 if workload.precomputed else n * n * sum(widths)
    fixed = _PER_LAYER * len(widths)
    if isinstance(engine, _cross.CrossProducts):
        return _cross.through_cross(workload) + _PER_GATHERED_ROW * n * draws * cells
    if isinstance(metric, Bilinear):
        if isinstance(metric, RSA) and metric.corr.startswith("kendall"):
            fixed += draws * cells * n * n * _PER_KENDALL_ENTRY
        if not isinstance(metric, CKA):
            fixed += (_FLOAT64 - 1) * products + _PER_SORTED_ENTRY * n * n * len(widths)
        return fixed + products + _PER_ENTRY * n * n * len(widths) + _cross.through_gram_null(workload)
    if metric._neighbour_count:
        return fixed + 2 * products + _PER_ENTRY * n * n * len(widths) + _on_edges(metric, workload, products)
    if isinstance(metric, Predictivity):
        counts = _ridge_forms.operations(workload, metric.folds)
        per_fold = counts.forms if isinstance(engine, _ridge_forms.RidgeForms) else counts.regressions
        return fixed + metric.folds * _FLOAT64 * (per_fold + _decomposing(n, workload.widths_x))
    if isinstance(metric, Factored):
        return fixed + _decomposing(n, widths) + draws * _factor_pairs(metric, engine, workload)
    return 0


def _on_edges(metric: Metric, workload: Workload, products: float) -> float:
    """What a neighbour metric does besides its search."""
    n, (count_x, count_y) = workload.n, workload.layers
    edges = (workload.draws + 1) * count_x * count_y * n * metric._neighbour_count
    if isinstance(metric, Imbalance):
        return _PER_RANKED_ENTRY * n * n * count_y + _PER_GATHERED_RANK * edges
    if isinstance(metric, SecondOrderCosine):
        distances = _FLOAT64 * products + 4 * _PER_ENTRY * n * n * (count_x + count_y)
        return distances + _PER_WEIGHED_EDGE * edges
    return _PER_EDGE * edges


def _decomposing(n: int, widths: Sequence[int]) -> float:
    return sum(_FLOAT64 * _PER_CUBE * n * width * min(n, width) for width in widths)


def _factor_pairs(metric: Metric, engine: Engine, workload: Workload) -> float:
    """For one draw."""
    n, total = workload.n, 0.0
    for widths in product(workload.widths_x, workload.widths_y):
        if isinstance(metric, Matching):
            is_transport = isinstance(metric, SoftMatching) and widths[0] != widths[1]
            solving = _PER_TRANSPORTED_ENTRY if is_transport else _PER_ASSIGNED_ENTRY
            total += (2 * _FLOAT64 * n + solving) * widths[0] * widths[1]
            continue
        ranks = [min(width, n) for width in widths]
        if isinstance(engine, Complements):
            ranks = [min(rank, n - rank) for rank in ranks]
        small, large = sorted(ranks)
        if isinstance(metric, AlignedCosine):  # two products, and singular vectors
            total += (4 * _FLOAT64 * n + _PER_CUBE_WITH_VECTORS * small) * small * large
        else:
            total += 2 * _FLOAT64 * (n + small) * small * large + _PER_CUBE * small**3
    return total
