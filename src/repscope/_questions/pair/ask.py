"""`compare` and `similarity`."""

from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from repscope import metrics as all_metrics
from repscope._base import InputError, distinct, warn
from repscope._base.progress import step
from repscope._chance.aggregates import Aggregate
from repscope._chance.chance import Chance
from repscope._chance.designs import Design
from repscope._compute.run import Run
from repscope._data.features import MAX_ROWS, is_one_layer
from repscope._questions.pair.result import Comparison
from repscope._questions.pair.summary import summarise
from repscope._scoring import Options, Sides, diagnosis, prepare, score, score_halves
from repscope._scoring.control.controls import Controls
from repscope._scoring.halves import whole_share
from repscope.metrics import Metric

OneMetric = str | Metric | Callable[[np.ndarray, np.ndarray], Any]


@overload
def compare(x: Any, y: Any, metric: OneMetric = ..., **options: Any) -> Comparison: ...
@overload
def compare(x: Any, y: Any, metric: list[Any] | tuple[Any, ...], **options: Any) -> list[Comparison]: ...
def compare(  # type: ignore[misc]
    x: Any,
    y: Any,
    metric: Any = "cka-unbiased",
    *,
    permutations: Any = 200,
    alpha: float = 0.05,
    aggregate: Any = "max",
    preprocess: str | None = None,
    groups: Any = None,
    shuffle: str | None = None,
    interval: float | None = None,
    block: int | None = None,
    queries: int | None = None,
    control: Any = None,
    control_rank: int | None = None,
    null: str = "permutations",
    rng: Any = 0,
    workers: int | None = None,
    memory: int | str | None = None,
    progress: bool | None = None,
) -> Comparison | list[Comparison]:
    """How alike are two representations, beyond what shuffled pairing gives?

    Args:
        x, y: An (n, d) array, `RDM` or `Kernel`; a list or dict of them; or `Features`. Row i is the
            same item in both, unless both have ids to match by.
        metric: A name such as "mknn:k=10", a `Metric`, or a function of two arrays for which higher
            is closer and 1 is the most. A list gives a list of results, and shares the work.
        permutations: A count, or a (K, n) integer array: draw k compares x with `y[permutations[k]]`.
        alpha: The false-positive rate to allow.
        aggregate: How layer pairs become one number: "max", "mean", "row-max", "column-max",
            "top:k=5", "diagonal", "matched", "max-adjusted", or a function of the table.
        preprocess: "platonic", "unit" or "zscore".
        groups: One label per row of x, or a dict or pandas Series by id.
        shuffle: "within", "between" or "both", with `groups`; "shift" for a time series; or "free" for rows
            that are independent, whatever they look like. By default stored groups and repeated items move
            whole, and rows in an order are tested a second time.
        interval: A level such as 0.95, for an interval on the raw score.
        block: Rows per block. Averages the metric over random blocks, at a cost linear in n.
        queries: Scores only so many random rows, each by its exact neighbours among all rows, at a cost
            linear in n. It is for `mknn`, `jaccard`, `lcs-knn` and `edit-knn`, on independent rows.
        control: What the agreement must go beyond: a variable with one value per row, a DataFrame of
            variables, a matrix or model of features, an `RDM` or `Kernel`, or a list or dict of these.
        control_rank: Asks a narrower question: beyond the linear effect of this many principal components
            of the control's matrices.
        null: "moments" draws from an approximate law in place of real permutations, at nearly no cost. It
            covers CKA, `dcor` and `rsa` under free shuffling, and refuses data that it does not fit.
        rng: An int, a Generator, or None. The default makes a call repeat.
        workers: Threads; all cores by default. Never changes the result.
        memory: A budget beyond the inputs, such as "2GB"; most of what is free by default.
        progress: Whether to show a bar once work passes a second; by default on a terminal or in a notebook.
            False also silences the estimate that precedes work of over a minute.

    Raises:
        InputError: If the input cannot give a trustworthy answer.
        AmbiguousInput: If the verdict rests on the order of the rows, and no `shuffle` says what they are; or
            on a part of a wide control that cannot be removed.
    """
    options = Options(
        chance=Chance(permutations, alpha, groups, shuffle, block, null, rng, queries),
        controls=Controls(control, control_rank),
        run=Run(workers, memory, progress),
        aggregate=aggregate,
        preprocess=preprocess,
        interval=interval,
    )
    several = isinstance(metric, list | tuple)
    chosen = [all_metrics.get(each) for each in (metric if several else [metric])]
    if not chosen:
        raise InputError("The list of metrics is empty. Give at least one, such as 'cka'.")
    results = compare_all(x, y, chosen, options)
    warn(distinct(note for result in results for note in result.notes))
    return results if several else results[0]


def compare_all(x: Any, y: Any, metrics: Sequence[Metric], options: Options) -> list[Comparison]:
    """One result per metric, from inputs that are checked once."""
    results = {}
    with options.run.started("Comparing"):
        sides = prepare({"x": x, "y": y}, metrics, options)
        for place in sharing_order(metrics, sides.design.n):
            with step(1 / len(metrics)):
                results[place] = calibrated(metrics[place], sides.for_metric(metrics[place]))
    return [results[place] for place in range(len(metrics))]


def calibrated(metric: Metric, sides: Sides) -> Comparison:
    """Score every layer pair under every draw, and then summarise those tables."""
    options, aggregate = sides.options, Aggregate.of(sides.options.aggregate)
    with step(whole_share(options.interval)):
        scores = score(metric, sides["x"], sides["y"], sides.design)
    halves = (
        () if options.interval is None else score_halves(scores, sides.design.halves(aggregate.half_draws))
    )
    return summarise(scores, halves, sides, aggregate=aggregate, alpha=options.chance.alpha)


def sharing_order(metrics: Sequence[Metric], n: int = MAX_ROWS) -> list[int]:
    """Their places, largest k first: the other neighbour lists are the beginnings of its lists."""
    return sorted(range(len(metrics)), key=lambda place: -metrics[place]._for_rows(n)._neighbour_count)


def similarity(
    x: Any,
    y: Any,
    metric: OneMetric = "cka-unbiased",
    *,
    preprocess: str | None = None,
    groups: Any = None,
    shuffle: str | None = None,
    block: int | None = None,
    queries: int | None = None,
    control: Any = None,
    control_rank: int | None = None,
    rng: Any = 0,
    workers: int | None = None,
    memory: int | str | None = None,
    progress: bool | None = None,
) -> Any:
    """The raw score alone: a float for two arrays, or else a (layers of x, layers of y) array.

    Raw scores grow with width and shrink with the number of rows even for unrelated inputs; `compare`
    says what they are worth. The arguments are those of `compare`; `rng` breaks ties and draws
    `queries`, and `groups` and `shuffle` set the folds of a metric that holds rows out.

    The score has no gradient. For a loss, use `repscope.torch.cka`.
    """
    options = Options(
        chance=Chance(groups=groups, shuffle=shuffle, block=block, rng=rng, queries=queries),
        controls=Controls(control, control_rank),
        run=Run(workers, memory, progress),
        preprocess=preprocess,
    )
    chosen = all_metrics.get(metric)
    with options.run.started("Scoring"):
        sides = prepare({"x": x, "y": y}, [chosen], options, null=False)
        scores = score(chosen, sides["x"], sides["y"], sides.design)
    notes = [*diagnosis.on_sides(sides, chosen, scores.findings), *diagnosis.on_subjects(sides)]
    if chosen._uses_folds and type(sides.design) is Design:  # random folds leak through a shared order
        notes += diagnosis.on_agreement(
            sides, [scores.layers_of(Aggregate("max").totals(scores.tables).best)]
        )
    warn(notes)
    table = scores.spread(scores.tables.scores[0])
    return float(table[0, 0]) if is_one_layer(x) and is_one_layer(y) else table
