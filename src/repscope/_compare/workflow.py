"""`compare` and `similarity`."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from repscope import metrics as all_metrics
from repscope._compare import notes
from repscope._compare.interval import raw_interval
from repscope._compare.options import Options
from repscope._compare.result import Comparison
from repscope._compare.scoring import is_blocked
from repscope._compare.setup import Setup, set_up
from repscope._compare.sides import Bench
from repscope._compute.pool import threads
from repscope._data.features import is_one_layer
from repscope._errors import InputError, warn
from repscope._json import plain
from repscope._progress import Advance, portion, progress_bar
from repscope._version import __version__
from repscope.inference.aggregates import Totals
from repscope.inference.calibration import apply_rule
from repscope.inference.multiple import family_wise
from repscope.metrics import Metric

OneMetric = str | Metric | Callable[[np.ndarray, np.ndarray], Any]


@overload
def compare(x: Any, y: Any, metric: OneMetric = ..., **options: Any) -> Comparison: ...
@overload
def compare(x: Any, y: Any, metric: list[Any] | tuple[Any, ...], **options: Any) -> list[Comparison]: ...
def compare(  # type: ignore[misc]
    x: Any,
    y: Any,
    metric: Any = "cka",
    *,
    permutations: Any = 200,
    alpha: float = 0.05,
    aggregate: Any = "max",
    preprocess: str | None = None,
    groups: Any = None,
    shuffle: str | None = None,
    interval: float | None = None,
    block: int | None = None,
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
        shuffle: "within", "between", "both" or "shift". Required with `groups`.
        interval: A level such as 0.95, for an interval on the raw score.
        block: Rows per block. Averages the metric over random blocks, at a cost linear in n.
        rng: An int, a Generator, or None. The default makes a call repeat.
        workers: Threads; all cores by default. Never changes the result.
        memory: A budget beyond the inputs, such as "2GB"; most of what is free by default.
        progress: Whether to show a bar once work passes a second; by default on a terminal or in a notebook.

    Raises:
        InputError: If the input cannot give a trustworthy answer.
    """
    options = Options(
        permutations,
        alpha,
        aggregate,
        preprocess,
        groups,
        shuffle,
        interval,
        block,
        rng,
        workers,
        memory,
        progress,
    )
    several = isinstance(metric, list | tuple)
    results = compare_all(x, y, metric if several else [metric], options)
    warn(dict.fromkeys(note for result in results for note in result.notes))
    return results if several else results[0]


def compare_all(
    x: Any, y: Any, metrics: Sequence[Any], options: Options, bench: Bench | None = None
) -> list[Comparison]:
    """One result per metric. With a `bench`, what is prepared is kept for later calls."""
    if not metrics:
        raise InputError("The list of metrics is empty. Give at least one, such as 'cka'.")
    chosen, results = [all_metrics.get(metric) for metric in metrics], {}
    with threads(options.workers), progress_bar("Comparing", len(chosen), options.progress) as advance:
        setup = set_up({"x": x, "y": y}, chosen, options, bench)
        # Largest k first: the other neighbour lists are the beginnings of its lists.
        for place in sorted(range(len(chosen)), key=lambda place: -getattr(chosen[place], "_reach", 0)):
            results[place] = calibrated(setup, chosen[place], advance)
    return [results[place] for place in range(len(chosen))]


def calibrated(setup: Setup, metric: Metric, advance: Advance) -> Comparison:
    (x, y), design, options = setup.sides, setup.design, setup.options
    scoring, first = setup.scoring(metric), 1.0 if options.interval is None else 0.2
    scored = scoring(design, portion(advance, first))
    totals = setup.aggregate.totals(scored.tables)
    raw, null = float(totals.scores[0]), totals.scores[1:]
    rule = apply_rule(
        raw, null, options.alpha, totals.bound, totals.lower_is_closer, totals.tolerance, design.denominator
    )
    cells = family_wise(scored.tables, design.denominator)

    found = [*setup.notes, *notes.on_layers(x), *notes.on_layers(y), *notes.on_scoring(scoring)]
    if design.shuffle == "free":
        found += notes.on_rows(x, y)
    found += notes.on_result(scoring, scored, totals, setup.aggregate.is_named("max"), cells <= options.alpha)
    return Comparison(
        metric=str(metric),
        raw=raw,
        chance=float(null.mean()),
        calibrated=rule.calibrated,
        pvalue=rule.pvalue,
        threshold=rule.threshold,
        interval=raw_interval(setup, scoring, totals, portion(advance, 1 - first)),
        best_layers=(x.names[scored.places_x[totals.best[0]]], y.names[scored.places_y[totals.best[1]]]),
        n=design.n,
        alpha=float(options.alpha),
        null=null,
        layers=(x.names, y.names),
        scores=scored.spread(scored.tables.scores[0], x, y),
        chance_scores=scored.spread(scored.tables.scores[1:].mean(axis=0), x, y),
        adjusted_pvalues=scored.spread(cells, x, y),
        notes=tuple(dict.fromkeys(found)),
        settings=_settings(setup, metric, totals),
    )


def _settings(setup: Setup, metric: Metric, totals: Totals) -> dict[str, Any]:
    options, design = setup.options, setup.design
    block = options.block if is_blocked(design.n, options.block) else None
    settings = {
        "parameters": {
            key: value if isinstance(value, numbers.Real) else str(value)
            for key, value in metric.parameters.items()
        },
        "aggregate": str(setup.aggregate),
        "preprocess": options.preprocess,
        "permutations": design.draws,
        "shuffle": design.shuffle,
        "design": design.describe() + (f", in blocks of about {block:,} rows" if block else ""),
        "exact": design.exact,
        "block": block,
        "interval": options.interval,
        "seed": options.rng if isinstance(options.rng, numbers.Integral) else None,
        "bound": totals.bound,
        "lower_is_closer": totals.lower_is_closer,
        "tolerance": totals.tolerance,
        "denominator": design.denominator,
        "version": __version__,
    }
    return plain(settings)


def similarity(
    x: Any,
    y: Any,
    metric: OneMetric = "cka",
    *,
    preprocess: str | None = None,
    block: int | None = None,
    rng: Any = 0,
    workers: int | None = None,
    memory: int | str | None = None,
    progress: bool | None = None,
) -> Any:
    """The raw score alone: a float for two arrays, or else a (layers of x, layers of y) array.

    Raw scores grow with width and shrink with the number of rows even for unrelated inputs; `compare`
    says what they are worth. The arguments are those of `compare`; `rng` breaks ties.
    """
    options = Options(preprocess=preprocess, block=block, rng=rng, workers=workers, memory=memory)
    chosen = all_metrics.get(metric)
    with threads(workers), progress_bar("Scoring", 1, progress) as advance:
        setup = set_up({"x": x, "y": y}, [chosen], options, raw=True)
        scoring = setup.scoring(chosen)
        scored = scoring(setup.design, advance)
    warn(
        [
            *setup.notes,
            *(note for side in setup.sides for note in notes.on_layers(side)),
            *notes.on_scoring(scoring),
        ]
    )
    table = scored.spread(scored.tables.scores[0], *setup.sides)
    return float(table[0, 0]) if is_one_layer(x) and is_one_layer(y) else table
