"""What shapes alone can refuse, before any value is read; and the ways in which work could be smaller."""

from collections.abc import Mapping, Sequence

from repscope._base import Fix, in_context
from repscope._chance.aggregates import Aggregate
from repscope._chance.calibration import draws_needed
from repscope._chance.designs import Design
from repscope._chance.queried import Queried
from repscope._compute.pool import thread_count
from repscope._compute.run import running
from repscope._data import Features
from repscope._data.controls import Control
from repscope._scoring.chunks import make_plan, workload_of
from repscope._scoring.control.flips import Flips
from repscope._scoring.gallery import gallery_memory, refuse_without_queries
from repscope._scoring.moments import has_moments, refuse_without_moments
from repscope._scoring.options import Options
from repscope._scoring.side import describe
from repscope.metrics import Metric, UnbiasedCKA
from repscope.metrics._table import refuse_kind

_BLOCK_ROWS = 1024  # that are advised
_QUERIES = 2000  # that are advised
_PREPROCESSED_BYTES = 8  # of an entry


def refuse_unfit(features: Mapping[str, Features], metrics: Sequence[Metric], options: Options) -> None:
    """Refuse an aggregate that does not suit these numbers of layers, or a metric these kinds."""
    x, *ys = features.values()
    for y in ys:
        Aggregate.of(options.aggregate).check(tuple(x), tuple(y))
    for metric in metrics:
        if options.chance.by_moments:
            refuse_without_moments(metric)
        if options.chance.queries is not None:
            refuse_without_queries(metric)
        for label, side in features.items():
            names = tuple(side)
            for place, layer in enumerate(side.stored.values()):
                refuse_kind(metric, layer.kind, describe(label, names, place))


def least_memory(
    features: Mapping[str, Features],
    controls: Sequence[Control],
    metrics: Sequence[Metric],
    design: Design,
    options: Options,
) -> int:
    """The bytes that scoring needs at the least, or a refusal if it cannot be done at these sizes."""
    scored_too = [layer for each in controls if each.is_pairwise for layer in each.features.stored.values()]
    x, *ys = ([*side.stored.values(), *scored_too] for side in features.values())
    n = design.n // design.block_count
    threads = thread_count() if design.is_blocked else 1
    workloads = {workload_of(n, x, y, design.draws) for y in ys}
    budget = running().budget // threads
    if isinstance(design, Queried):
        # Each thread checks a layer of its own.
        sizes = (min(thread_count(), len(side)) * max(each.shape[1] for each in side) for side in (x, *ys))
        copies = 0 if options.preprocess is None else _PREPROCESSED_BYTES * n * max(sizes)
        count = len(design.queries)
        return max(
            gallery_memory(metric, each, count, copies, budget) for metric in metrics for each in workloads
        )
    advice = f" (A block has {n} rows.)" if design.is_blocked else ""
    if not design.is_blocked and n >= 2 * _BLOCK_ROWS and "block" not in options.refused:
        advice = f" With {Fix(block=_BLOCK_ROWS)} and real permutations, memory does not grow with the rows."
    if controls:
        metrics = [Flips(metric) if type(metric) is UnbiasedCKA else metric for metric in metrics]
    with in_context(after=advice):
        plans = [
            make_plan(metric, each, design.orders.draws, budget) for metric in metrics for each in workloads
        ]
    return threads * max((plan.least for plan in plans), default=0)


def shortcuts(
    options: Options, metrics: Sequence[Metric], n: int, draws: int, layers: int, may_query: bool = False
) -> list[str]:
    """The ways in which this work could be quicker, in words."""
    chance, ways = options.chance, []
    if chance.queries is not None:
        return ["fewer queries", "fewer layers"] if layers > 1 else ["fewer queries"]
    fewest = draws_needed(chance.alpha)
    is_costly = draws > 2 * fewest and not chance.by_moments
    if is_costly:
        ways.append(str(Fix(permutations=fewest)))
    if layers > 1:
        ways.append("fewer layers")
    if chance.block is None and not chance.by_moments:
        is_plain = chance.is_free and options.controls.control is None
        if is_costly and is_plain and "null" not in options.refused and all(map(has_moments, metrics)):
            ways.append(str(Fix(null="moments")))
        if n >= 2 * _QUERIES and may_query and is_plain and all(metric._takes_queries for metric in metrics):
            ways.append(str(Fix(queries=_QUERIES)))
        if n >= 2 * _BLOCK_ROWS and "block" not in options.refused:
            ways.append(str(Fix(block=_BLOCK_ROWS)))
    return ways
