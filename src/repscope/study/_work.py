"""Doing a job, in this process or in a worker: read the files, compare, and store each result."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache as remembered
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeVar

from repscope._base import InputError, in_context
from repscope._base.fixes import spelled
from repscope._base.progress import Advance, silent
from repscope._chance.aggregates import Aggregate
from repscope._chance.chance import Chance, is_count
from repscope._compute.cache import Cache, Content
from repscope._compute.pool import threads
from repscope._compute.run import Run
from repscope._data import Features
from repscope._questions.pair.ask import sharing_order
from repscope._questions.pair.result import Comparison
from repscope._questions.pair.summary import summarise
from repscope._scoring import Options, Scores, prepare, score
from repscope._scoring.chunks import TooLargeError
from repscope._scoring.halves import score_halves
from repscope._scoring.limits import shortcuts
from repscope._scoring.prepare import worth_keeping
from repscope.metrics import Metric
from repscope.metrics._base import Workload
from repscope.study._finished import View, is_directed
from repscope.study._keys import is_users_code, key_of, method_key, options_key
from repscope.study._samples import MOST_SAMPLES, ONLY_ALPHA, AllRows, draw_samples, is_ordered
from repscope.study._schedule import Pair, StudyJob, within
from repscope.study._sources import FeatureFile, OpenFile
from repscope.study._spec import Study, as_toml
from repscope.study._store import StudyStore

# Results are stored at this alpha, so that nothing in them depends on the alpha of the run that made them.
STORED_ALPHA = 0.05
# What stops one result and not the study, unless it comes from a user's own code, which may raise anything.
EXPECTED_ERRORS = (InputError, MemoryError, OSError)
_SHARED_BYTES = 20  # per pair of rows: inner products in both precisions, and distances
LEAST_BUDGET = 10**6  # that memory= takes

Value = TypeVar("Value")
Attempt = Comparison | str  # a result, or why there is none
Failures = dict[str, str]  # why there is no result, by its key


class Work:
    """All that a worker is sent beside its job: paths and settings, and no features."""

    def __init__(self, study: Study, files: dict[int, FeatureFile], store: StudyStore) -> None:
        self.files, self.store, self.options = files, store, study.options
        self.metrics, self.aggregates, self.sizes = study.metrics, study.aggregates, study.sizes
        settings = options_key(study.options)
        self.method_keys = {}
        for view in map(View._make, product(self.metrics, self.aggregates, self.sizes)):
            methods = method_key(self.metrics[view.metric]), method_key(self.aggregates[view.aggregate])
            self.method_keys[view] = key_of(settings, *methods, view.rows)

    def key(self, pair: Pair, view: View) -> str:
        return key_of(*(self.files[model].key for model in pair), self.method_keys[view])

    def views(self, pair: Pair, metrics: Sequence[str]) -> list[View]:
        """A pair that runs against the order of the models is scored only where the direction matters."""
        views = [view for view in self.method_keys if view.metric in metrics]
        if pair[0] < pair[1]:
            return views
        return [v for v in views if is_directed(self.metrics[v.metric], self.aggregates[v.aggregate])]

    def missing(self, pair: Pair, metrics: Sequence[str]) -> list[View]:
        alpha = self.options.chance.alpha
        return [view for view in self.views(pair, metrics) if not self.store.has(self.key(pair, view), alpha)]

    def shortcuts(self) -> list[str]:
        n = max(file.n for file in self.files.values())
        layers = max(len(file.widths) for file in self.files.values())
        given = self.options.chance.permutations
        draws = given if is_count(given) else len(given)
        return shortcuts(self.options, list(self.metrics.values()), n, draws, layers)


@spelled(as_toml)
def do_job(work: Work, job: StudyJob, run: Run, advance: Advance = silent) -> Failures:
    """Store what is not stored yet. `advance` counts pairs times metrics."""
    if not work.store.pairs.is_dir():
        raise InputError(f"{work.store.folder} cannot be seen from a worker. Put it on a shared file system.")
    budget = run.budget()
    failures: Failures = {}
    with threads(run.workers):
        for part, room in within(job, budget // 2, partial(_prepared_bytes, work)):
            failures |= _do_part(work, part, room, budget, advance)
    return failures


def _do_part(work: Work, job: StudyJob, room: int, budget: int, advance: Advance) -> Failures:
    """Pairs whose prepared models fit in `room` bytes. A model is closed after its last pair."""
    resampled = work.options.interval is not None or work.options.chance.shuffle == "shift"
    cache = Cache(room, {Content.PREPARED, *worth_keeping(len(job.metrics), 1, resampled)})
    compare = partial(_compare_within_memory, work.options, cache, room, budget)
    opened: dict[int, OpenFile] = {}
    last_uses = job.last_uses()
    failures: Failures = {}
    for place, pair in enumerate(job.pairs):
        if views := work.missing(pair, job.metrics):
            for view, outcome in _outcomes(work, pair, views, opened, compare).items():
                if isinstance(outcome, str):
                    failures[work.key(pair, view)] = outcome
                else:
                    work.store.put(work.key(pair, view), outcome)
        for model in opened.keys() & pair:
            if last_uses[model] == place or work.files[model].stamp() != opened[model].stamp:
                cache.forget(opened.pop(model).features)
        advance(len(job.metrics))
    return failures


def _outcomes(
    work: Work,
    pair: Pair,
    views: list[View],
    opened: dict[int, OpenFile],
    compare: Callable[..., list[Attempt]],
) -> dict[View, Attempt]:
    """Each view of one pair with its result, or with the reason why it has none."""
    try:
        for model in pair:
            if model not in opened:
                opened[model] = work.files[model].open()
    except EXPECTED_ERRORS as error:
        return dict.fromkeys(views, reason(error))

    x, y = (opened[model].features for model in pair)
    names = list(dict.fromkeys(view.metric for view in views))
    in_order = [names[place] for place in sharing_order([work.metrics[name] for name in names])]
    outcomes: dict[View, Attempt] = {}
    for size, name in product(work.sizes, in_order):
        wanted = [view for view in views if (view.rows, view.metric) == (size, name)]
        if not wanted:
            continue
        aggregates = [Aggregate.of(work.aggregates[view.aggregate]) for view in wanted]
        task = _Request(x, y, work.metrics[name], aggregates, size)
        found = _attempt(partial(compare, task), is_users_code(task.metric))
        outcomes |= zip(wanted, [found] * len(wanted) if isinstance(found, str) else found, strict=True)

    # A file that is mapped is read while it is scored, so scores made during a change could be of anything.
    for model in pair:
        if (file := work.files[model]).stamp() != opened[model].stamp:
            why = f"{file.source.path} has changed while it was compared. Run the study again."
            return dict.fromkeys(views, why)
    return outcomes


class _Request(NamedTuple):
    """One pair under one metric, on samples of `size` rows or else on all."""

    x: Features
    y: Features
    metric: Metric
    aggregates: list[Aggregate]
    size: int | None


def _compare_within_memory(
    options: Options, cache: Cache, room: int, budget: int, task: _Request
) -> list[Attempt]:
    compare = _compare if task.size is None else _compare_samples
    try:
        return compare(task, options.changed(memory=max(LEAST_BUDGET, budget - room)), cache)
    except TooLargeError:  # it may still fit as `compare` would do it, with no room set aside
        return compare(task, options.changed(memory=max(LEAST_BUDGET, budget)), None)


def _compare_samples(task: _Request, options: Options, cache: Cache | None) -> list[Attempt]:
    """By each aggregate, the mean over the samples, or why the first that failed did."""
    assert task.size is not None
    context = f"With rows = {task.size}: "
    with in_context(context):
        rows = AllRows({"x": task.x, "y": task.y}, options, cache)
        samples = draw_samples(task.size, options, rows.n, rows.groups)
        by_sample = [_compare(task, sample.options, cache, sample.chosen) for sample in samples]
    averaged: list[Attempt] = []
    for outcomes in zip(*by_sample, strict=True):
        reasons = [outcome for outcome in outcomes if isinstance(outcome, str)]
        mean = reasons[0] if reasons else _attempt(partial(rows.mean, outcomes))
        averaged.append(context + mean if isinstance(mean, str) else mean)
    return averaged


def _compare(
    task: _Request, options: Options, cache: Cache | None, sample: Callable[..., Any] | None = None
) -> list[Attempt]:
    """Score once, and summarise by each aggregate."""
    x, y, metric, aggregates, _ = task
    asked = options.chance.alpha
    options = options.changed(alpha=max(asked, STORED_ALPHA), progress=False)
    with options.run.started("Comparing", cache):
        sides = prepare({"x": x, "y": y}, [metric], options, sample=sample)
        scores = score(metric, sides["x"], sides["y"], sides.design)
        ordered = sample is None and sides.may_be_ordered and is_ordered(sides["x"], sides["y"])
        alpha = asked if ordered or 1 / sides.design.denominator > STORED_ALPHA else STORED_ALPHA
        sides = replace(sides, options=sides.options.changed(alpha=alpha))
        if sample is not None:  # the order of its rows is for `AllRows` to judge
            sides = replace(sides, may_be_ordered=False)

        @remembered
        def halves(draws: int) -> list[Scores]:
            return [] if options.interval is None else list(score_halves(scores, sides.design.halves(draws)))

        def summary(aggregate: Aggregate) -> Comparison:
            result = summarise(scores, halves(aggregate.half_draws), sides, aggregate=aggregate, alpha=alpha)
            return replace(result, settings={**result.settings, ONLY_ALPHA: alpha}) if ordered else result

        return [_attempt(partial(summary, each), each.function is not None) for each in aggregates]


def _attempt(step: Callable[[], Value], users_code: bool = False) -> Value | str:
    """What the step returns, or why it failed."""
    caught = (Exception,) if users_code else EXPECTED_ERRORS
    try:
        return step()
    except caught as error:
        return reason(error)


def reason(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _prepared_bytes(work: Work, model: int, metrics: tuple[str, ...]) -> int:
    file = work.files[model]
    widths = tuple(file.widths.values())
    sizes = [size or file.n for size in work.sizes if (size or 0) <= file.n]
    return sum(min(MOST_SAMPLES, file.n // n) * _sample_bytes(work, n, widths, metrics) for n in sizes)


def _sample_bytes(work: Work, n: int, widths: tuple[int, ...], metrics: tuple[str, ...]) -> int:
    workload = Workload(n=n, widths_x=widths, widths_y=widths, draws=Chance.permutations, precomputed=False)
    total = _SHARED_BYTES * n * n * len(widths) if len(metrics) > 1 else 0
    for name in metrics:
        with suppress(InputError):  # a metric that does not suit this size is refused for each pair
            engine = work.metrics[name].engine(workload)
            total += sum(engine.footprint(n, width).held for width in widths)
    return total
