"""Doing a job, in this process or in a worker: read the files, compare, and store each result."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache as remembered
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeVar

from repscope._base import InputError, in_context
from repscope._base.progress import Advance, silent
from repscope._chance.aggregates import Aggregate
from repscope._chance.chance import Chance, is_count
from repscope._compute.cache import Cache, Content
from repscope._compute.pool import threads
from repscope._data import Features
from repscope._questions.pair.ask import sharing_order
from repscope._questions.pair.result import Comparison
from repscope._questions.pair.summary import summarise
from repscope._scoring import Options, Scores, prepare, score
from repscope._scoring.chunks import TooLargeError
from repscope._scoring.halves import score_halves
from repscope._scoring.sides import shortcuts, worth_keeping
from repscope.metrics import Metric
from repscope.metrics._base import Workload
from repscope.study._finished import View
from repscope.study._keys import is_users_code, key_of, method_key, options_key
from repscope.study._samples import MOST_SAMPLES, Sampler, mean_of
from repscope.study._schedule import Job, within
from repscope.study._sources import Opened, Source
from repscope.study._spec import Study
from repscope.study._store import Store

# Results are stored at this alpha, so that nothing in them depends on the alpha of the run that made them.
STORED_ALPHA = 0.05
# What stops one result and not the study, unless it comes from a user's own code, which may raise anything.
EXPECTED_ERRORS = (InputError, MemoryError, OSError)
_SHARED_BYTES = 20  # per pair of rows: inner products in both precisions, and distances
_LEAST_BUDGET = 10**6  # that memory= takes

Value = TypeVar("Value")
Pair = tuple[int, int]  # places in `Work.sources`
Failures = dict[str, str]  # why there is no result, by its key


@dataclass(frozen=True, eq=False)
class Work:
    """All that a worker is sent beside its job: paths and settings, and no features."""

    sources: dict[int, Source]
    metrics: dict[str, Metric]
    aggregates: dict[str, Any]
    sizes: list[int | None]
    options: Options
    store: Store
    method_keys: dict[View, str]

    @classmethod
    def of(cls, study: Study, sources: dict[int, Source], store: Store) -> "Work":
        settings = options_key(study.options)
        keys = {}
        for view in map(View._make, product(study.metrics, study.aggregates, study.sizes)):
            methods = method_key(study.metrics[view.metric]), method_key(study.aggregates[view.aggregate])
            key = key_of(settings, *methods)
            keys[view] = key if view.rows is None else key_of(key, view.rows)
        return cls(sources, study.metrics, study.aggregates, study.sizes, study.options, store, keys)

    def key(self, pair: Pair, view: View) -> str:
        return key_of(*(self.sources[model].key for model in pair), self.method_keys[view])

    def views(self, metrics: Sequence[str]) -> list[View]:
        return [view for view in self.method_keys if view.metric in metrics]

    def missing(self, pair: Pair, metrics: Sequence[str]) -> list[View]:
        return [view for view in self.views(metrics) if not self.store.has(self.key(pair, view))]

    def shortcuts(self) -> list[str]:
        n = max(source.n for source in self.sources.values())
        layers = max(len(source.widths) for source in self.sources.values())
        given = self.options.chance.permutations
        draws = given if is_count(given) else len(given)
        return shortcuts(self.options, list(self.metrics.values()), n, draws, layers)

    def samples(self, n: int) -> list[tuple[int, int]]:
        """For n rows, the size and the number of the samples of each size."""
        return [(size or n, min(MOST_SAMPLES, n // (size or n))) for size in self.sizes]


def do_job(work: Work, job: Job[int], advance: Advance = silent) -> Failures:
    """Store what is not stored yet. `advance` counts pairs times metrics."""
    if not work.store.pairs.is_dir():
        raise InputError(f"{work.store.folder} cannot be seen from a worker. Put it on a shared file system.")
    budget = work.options.run.budget()
    failures: Failures = {}
    with threads(work.options.run.workers):
        for part, room in within(job, budget // 2, partial(_prepared_bytes, work)):
            failures |= _do_part(work, part, room, max(_LEAST_BUDGET, budget - room), advance)
    return failures


def _do_part(work: Work, job: Job[int], room: int, budget: int, advance: Advance) -> Failures:
    """Pairs whose prepared models fit in `room` bytes. A model is closed after its last pair."""
    resampled = work.options.interval is not None or work.options.chance.shuffle == "shift"
    cache = Cache(room, {Content.PREPARED, *worth_keeping(len(job.metrics), 1, resampled)})
    opened: dict[int, Opened] = {}
    last_uses = job.last_uses()
    failures: Failures = {}
    for place, pair in enumerate(job.pairs):
        if views := work.missing(pair, job.metrics):
            for view, outcome in _outcomes(work, pair, views, opened, cache, budget).items():
                if isinstance(outcome, str):
                    failures[work.key(pair, view)] = outcome
                else:
                    work.store.put(work.key(pair, view), outcome)
        for model in pair:
            if model in opened and (last_uses[model] == place or opened[model].has_changed()):
                cache.forget(opened.pop(model).features)
        advance(len(job.metrics))
    return failures


def _outcomes(
    work: Work, pair: Pair, views: list[View], opened: dict[int, Opened], cache: Cache, budget: int
) -> dict[View, Comparison | str]:
    """Each view of one pair with its result, or with the reason why it has none."""
    try:
        for model in pair:
            if model not in opened:
                opened[model] = work.sources[model].open()
    except EXPECTED_ERRORS as error:
        return dict.fromkeys(views, reason(error))

    x, y = (opened[model].features for model in pair)
    names = list(dict.fromkeys(view.metric for view in views))
    in_order = [names[place] for place in sharing_order([work.metrics[name] for name in names])]
    outcomes: dict[View, Comparison | str] = {}
    for size, name in product(work.sizes, in_order):
        wanted = [view for view in views if (view.rows, view.metric) == (size, name)]
        if not wanted:
            continue
        aggregates = [Aggregate.of(work.aggregates[view.aggregate]) for view in wanted]
        task = _Task(x, y, work.metrics[name], aggregates, size)
        found = _attempt(
            partial(_compare_within_memory, task, work.options, cache, budget),
            users_code=is_users_code(task.metric),
        )
        outcomes |= (
            dict.fromkeys(wanted, found) if isinstance(found, str) else zip(wanted, found, strict=True)
        )

    # A file that is mapped is read while it is scored, so scores made during a change could be of anything.
    changed = [opened[model].path for model in pair if opened[model].has_changed()]
    if changed:
        return dict.fromkeys(views, f"{changed[0]} has changed while it was compared. Run the study again.")
    return outcomes


class _Task(NamedTuple):
    """One pair under one metric, on samples of `size` rows or else on all."""

    x: Features
    y: Features
    metric: Metric
    aggregates: list[Aggregate]
    size: int | None


def _compare_within_memory(
    task: _Task, options: Options, cache: Cache, budget: int
) -> list[Comparison | str]:
    compare = _compare if task.size is None else _compare_samples
    try:
        return compare(task, options.changed(memory=budget), cache)
    except TooLargeError:  # it may still fit as `compare` would do it, with no room set aside
        return compare(task, options, None)


def _compare_samples(task: _Task, options: Options, cache: Cache | None) -> list[Comparison | str]:
    """By each aggregate, the mean over the samples, or why the first that failed did."""
    assert task.size is not None
    sampler, means = Sampler(task.size, options), []
    with in_context(f"With rows = {task.size}: "):
        samples = [_compare(task, own_options, cache, sampler) for own_options in sampler]
        for outcomes in zip(*samples, strict=True):
            reasons = [outcome for outcome in outcomes if isinstance(outcome, str)]
            results = [outcome for outcome in outcomes if isinstance(outcome, Comparison)]
            means.append(reasons[0] if reasons else mean_of(results))
    return means


def _compare(
    task: _Task, options: Options, cache: Cache | None, sampler: Sampler | None = None
) -> list[Comparison | str]:
    """Score once, and summarise by each aggregate."""
    x, y, metric, aggregates, _ = task
    options = options.changed(alpha=max(options.chance.alpha, STORED_ALPHA), progress=False)
    with options.run.started("Comparing", cache):
        sides = prepare({"x": x, "y": y}, [metric], options, sample=None if sampler is None else sampler.rows)
        scores = score(metric, sides["x"], sides["y"], sides.design)
        alpha = STORED_ALPHA if 1 / sides.design.denominator <= STORED_ALPHA else options.chance.alpha

        @remembered
        def halves(draws: int) -> list[Scores]:
            return [] if options.interval is None else list(score_halves(scores, sides.design.halves(draws)))

        outcomes = []
        for aggregate in aggregates:
            summary = partial(
                summarise, scores, halves(aggregate.half_draws), sides, aggregate=aggregate, alpha=alpha
            )
            outcomes.append(_attempt(summary, users_code=aggregate.function is not None))
    return outcomes


def _attempt(step: Callable[[], Value], users_code: bool) -> Value | str:
    """What the step returns, or why it failed."""
    caught = (Exception,) if users_code else EXPECTED_ERRORS
    try:
        return step()
    except caught as error:
        return reason(error)


def reason(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _prepared_bytes(work: Work, model: int, metrics: tuple[str, ...]) -> int:
    source = work.sources[model]
    widths = tuple(source.widths.values())
    return sum(
        count * _sample_bytes(work, size, widths, metrics) for size, count in work.samples(source.n) if count
    )


def _sample_bytes(work: Work, n: int, widths: tuple[int, ...], metrics: tuple[str, ...]) -> int:
    workload = Workload(n=n, widths_x=widths, widths_y=widths, draws=Chance.permutations, precomputed=False)
    total = _SHARED_BYTES * n * n * len(widths) if len(metrics) > 1 else 0
    for name in metrics:
        with suppress(InputError):  # a metric that does not suit this size is refused for each pair
            engine = work.metrics[name].engine(workload)
            total += sum(engine.footprint(n, width).held for width in widths)
    return total
