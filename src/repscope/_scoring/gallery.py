"""Scoring a sample of queries among all rows. A draw moves only the rows that some query lists."""

from dataclasses import replace

import numpy as np

from repscope._base import Fix, InputError, UndefinedError
from repscope._base.progress import advance, portion, silent, step
from repscope._chance.aggregates import Aggregate
from repscope._chance.queried import Queried
from repscope._compute.memory import size_text
from repscope._compute.pool import thread_count
from repscope._compute.search_gallery import search_bytes
from repscope._data.layer import Layer
from repscope._scoring.chunks import TooLargeError, workload_of
from repscope._scoring.scores import Findings, Remarked, Scores
from repscope._scoring.side import Side, Slot
from repscope._scoring.sweep import Sums, as_scored, bounded
from repscope.metrics import Metric
from repscope.metrics._base import Engine, Workload
from repscope.metrics._table import get, names

_SEARCH_SHARE = 0.95  # roughly, of the time
_BATCH_ENTRIES = 2**20  # in a batch of orders
_REPLICATES = 256  # a power of two; the sampling error is then known to about 4%
_BYTES_PER_ROW = 80  # its number on each side, and the search for repeats
_BYTES_PER_EDGE = 40  # as it is listed, renumbered and merged
_BYTES_PER_INDEX = 20  # of a batch of orders

Lists = list[np.ndarray]  # for each layer, the neighbours of each query


def refuse_without_queries(metric: Metric) -> None:
    if not metric._takes_queries:
        able = ", ".join(name for name in names() if get(name)._takes_queries)
        raise InputError(
            f"{Fix(queries=...)} needs a metric that scores a row from its own neighbours alone, and "
            f"{metric} needs more. These can take it: {able}. For any other, use {Fix(block=...)}."
        )


def gallery_memory(metric: Metric, workload: Workload, queries: int, copies: int, budget: int) -> int:
    """The bytes that scoring needs beside `copies` bytes of whole layers, or a refusal if they do not fit."""
    n, k, (count_x, count_y) = workload.n, metric.engine(workload)._neighbour_count, workload.layers
    edges = queries * k * (count_x + count_y)
    touched = min(n, queries + edges)
    search = search_bytes(n, max(*workload.widths_x, *workload.widths_y), queries, k)
    orders = _BYTES_PER_INDEX * min(touched * (workload.draws + 1), max(touched, _BATCH_ENTRIES))
    marks = thread_count() * touched * (4 * count_y + 32)
    tables = 8 * count_x * count_y * (workload.draws + 4 * _REPLICATES)
    needed = _BYTES_PER_ROW * n + _BYTES_PER_EDGE * edges + max(search + copies, orders + marks + tables)
    if needed > budget:
        fix = "Use fewer queries, layers or workers, or a smaller k."
        if copies > needed / 2:
            fix = f"{Fix(preprocess=...)} copies whole layers: store the features preprocessed instead."
        raise TooLargeError(
            f"{metric} with {queries:,} queries in {n:,} rows of {count_x + count_y} layers needs "
            f"{size_text(needed)} of memory, but {size_text(budget)} is allowed (by {Fix(memory=...)} or by "
            f"what is free). {fix}"
        )
    return needed


def among_gallery(metric: Metric, x: Side, y: Side, design: Queried) -> Sums:
    """Every layer pair under every draw. The lists of all layers are held, as they are short."""
    workload = workload_of(design.n, list(x.layers.values()), list(y.layers.values()), design.draws)
    engine, lists, remarks = metric.engine(workload), [], {}
    for role, side in (("x", x), ("y", y)):
        for place, whole in side.layers.items():
            part = whole if design.rows is None else _on_half(side, place, design.rows)
            layer = replace(as_scored(part, role, design), queries=design.queries)
            with step(_SEARCH_SHARE / sum(workload.layers)):
                lists.append(engine.prepare(layer))
            for remark in engine.remarks(layer, lists[-1]):
                remarks[Remarked(Slot(role, place), remark.code, remark.text)] = remark.amount

    lists, others = _renumbered(lists, design)
    xs, ys = lists[: len(x.layers)], lists[len(x.layers) :]
    scorer = engine.scorer(xs, ys, workload)
    tables: list[np.ndarray] = []
    for orders in design.short_orders(others, max(1, _BATCH_ENTRIES // (len(design.queries) + others))):
        share = (1 - _SEARCH_SHARE) * len(orders) / (design.draws + 1)
        values, rounding, _ = scorer(orders, portion(advance, share))
        tables.append(bounded(metric, values, rounding, is_observed=not tables))
    is_reported = design.draws > 0 and design.rows is None
    replicates = _replicates(engine, xs, ys, workload, others) if is_reported else None
    findings = Findings(remarks=remarks, replicates=replicates)
    return Sums(np.concatenate(tables), np.full(workload.layers, rounding), findings)


def _on_half(side: Side, place: int, rows: np.ndarray) -> Layer:
    try:
        return side.layers[place].subset(rows, share=False)
    except UndefinedError as error:
        raise InputError(f"There is no score for {side.describe(place)}: {error}") from None


def _renumbered(lists: Lists, design: Queried) -> tuple[Lists, int]:
    """The lists in the numbers of `short_orders`, and how many rows they name that are no queries."""
    is_other = np.zeros(design.n, bool)
    for each in lists:
        is_other[each] = True
    is_other[design.queries] = False
    named = np.concatenate([design.queries, np.flatnonzero(is_other)])
    numbers = np.empty(design.n, np.int32)
    numbers[named] = np.arange(len(named))
    return [numbers[each] for each in lists], len(named) - len(design.queries)


def _replicates(engine: Engine, xs: Lists, ys: Lists, workload: Workload, others: int) -> np.ndarray:
    """Tables that vary about the observed one as those of other samples of queries would.

    Each adds or takes away every batch of queries. The signs are balanced, so they add no noise of their own.
    """
    from scipy.linalg import hadamard

    count = len(xs[0])
    batches = np.array_split(np.arange(count), min(count, _REPLICATES - 1))
    identity = np.arange(count + others, dtype=np.int32)[None]

    def table(rows: np.ndarray) -> np.ndarray:
        scorer = engine.scorer([each[rows] for each in xs], [each[rows] for each in ys], workload)
        return scorer(identity, silent).values[0]

    tables, shares = np.array(list(map(table, batches))), np.array(list(map(len, batches))) / count
    observed = np.tensordot(shares, tables, 1)
    not_drawn = 1 - count / workload.n
    weights = shares * np.sqrt(not_drawn * len(batches) / (len(batches) - 1))
    signs = hadamard(_REPLICATES)[:, 1 : len(batches) + 1]
    return observed + np.tensordot(signs * weights, tables - observed, 1)


def sampling_error(scores: Scores, aggregate: Aggregate) -> float | None:
    """The standard error of the aggregate, as an estimate of what all rows would give as queries."""
    if (replicates := scores.findings.replicates) is None:
        return None
    assert isinstance(scores.design, Queried)
    rows, columns = np.ix_(
        np.isin(list(scores.x.layers), scores.places_x), np.isin(list(scores.y.layers), scores.places_y)
    )
    tables = scores.tables._replace(scores=replicates[:, rows, columns])
    chance = scores.tables.scores.mean(axis=0) if aggregate.is_named("max-adjusted") else None
    totals = aggregate.totals(tables, chance)
    if (error := float(totals.scores.std())) > totals.tolerance:
        return error
    # That all queries score the same, such as 0, does not show that all rows would. This is one neighbour.
    return 1 / (len(scores.design.queries) * scores.metric._for_rows(scores.design.n)._neighbour_count)
