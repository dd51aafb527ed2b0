"""Doing a job, in this process or in a worker: read the files, compare, and store each result."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from repscope._compare.options import Options
from repscope._compare.result import Comparison
from repscope._compare.setup import set_up
from repscope._compare.sides import Bench
from repscope._compare.workflow import compare_all
from repscope._compute.pool import threads
from repscope._data import Features
from repscope._errors import InputError
from repscope._progress import Advance, silent
from repscope.metrics import Metric
from repscope.metrics._base import Workload
from repscope.study.keys import key_of, method_key, options_key
from repscope.study.schedule import Job, within
from repscope.study.sources import Source
from repscope.study.spec import Study
from repscope.study.store import Store

# Results are stored at this alpha, so that nothing in them depends on the alpha of the run that made them.
STORED_ALPHA = 0.05

Pair = tuple[int, int]  # places in `Work.sources`
Failures = dict[str, str]  # why there is no result, by its key


@dataclass(frozen=True, eq=False)
class Work:
    """All that a worker is sent beside its job: paths and settings, and no features."""

    sources: dict[int, Source]
    metrics: dict[str, Metric]
    aggregates: dict[str, Any]
    options: Options
    store: Store
    method_keys: dict[tuple[str, str], str]

    @classmethod
    def of(cls, study: Study, sources: dict[int, Source], store: Store) -> "Work":
        settings = options_key(study.options)
        keys = {
            (metric, aggregate): key_of(settings, method_key(how), method_key(summary))
            for metric, how in study.metrics.items()
            for aggregate, summary in study.aggregates.items()
        }
        return cls(sources, study.metrics, study.aggregates, study.options, store, keys)

    def key(self, pair: Pair, metric: str, aggregate: str) -> str:
        return key_of(*(self.sources[model].key for model in pair), self.method_keys[metric, aggregate])

    def missing(self, pair: Pair, metrics: Sequence[str]) -> list[tuple[str, str]]:
        views = [(metric, aggregate) for metric in metrics for aggregate in self.aggregates]
        return [view for view in views if not self.store.has(self.key(pair, *view))]


def do_job(work: Work, job: Job[int], advance: Advance = silent) -> Failures:
    """Store what is not stored yet. `advance` counts pairs times metrics."""
    if not work.store.pairs.is_dir():
        raise InputError(f"{work.store.folder} cannot be seen from a worker. Put it on a shared file system.")
    budget, failures = work.options.budget(), {}
    for part, room in within(job, budget // 2, partial(_prepared_bytes, work)):
        desk, last_uses = _Desk(work, Bench(room), max(10**6, budget - room)), part.last_uses()
        for place, pair in enumerate(part.pairs):
            for view, outcome in desk.compare(pair, work.missing(pair, part.metrics)):
                if isinstance(outcome, str):
                    failures[work.key(pair, *view)] = outcome
                else:
                    work.store.put(work.key(pair, *view), outcome)
            for model in pair:
                if last_uses[model] == place:
                    desk.close(model)
            advance(len(part.metrics))
    return failures


def reason(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _prepared_bytes(work: Work, model: int, metrics: tuple[str, ...]) -> int:
    n, widths = work.sources[model].n, tuple(work.sources[model].widths.values())
    # Several metrics also keep what they share: inner products in both precisions, and distances.
    total = 20 * n * n * len(widths) if len(metrics) > 1 else 0
    for name in metrics:
        with suppress(InputError):  # a metric that does not suit this size is refused for each pair
            engine = work.metrics[name].engine(Workload(n, widths, widths, 200, False))
            total += sum(engine.footprint(n, width).held for width in widths)
    return total


class _Desk:
    """The open models of one job."""

    def __init__(self, work: Work, bench: Bench, memory: int) -> None:
        self._work, self._bench = work, bench
        self._shared = replace(work.options, memory=memory, progress=False)
        self._open: dict[int, Features] = {}

    def compare(
        self, pair: Pair, views: list[tuple[str, str]]
    ) -> Iterator[tuple[tuple[str, str], Comparison | str]]:
        """Each metric and aggregate with its result, or with the reason why it has none."""
        if not views:
            return
        try:
            x, y = map(self._features, pair)
            with threads(self._shared.workers):  # what is wrong with the pair itself is found once
                set_up({"x": x, "y": y}, [], self._shared, self._bench)
        except Exception as error:
            yield from ((view, reason(error)) for view in views)
            return
        for aggregate in self._work.aggregates:
            if names := [metric for metric, wanted in views if wanted == aggregate]:
                for name, outcome in zip(names, self._outcomes(x, y, names, aggregate), strict=True):
                    yield (name, aggregate), outcome

    def close(self, model: int) -> None:
        if model in self._open:
            self._bench.forget(self._open.pop(model))

    def _features(self, model: int) -> Features:
        if model not in self._open:
            self._open[model] = self._work.sources[model].open()
        return self._open[model]

    def _outcomes(
        self, x: Features, y: Features, names: list[str], aggregate: str
    ) -> Sequence[Comparison | str]:
        metrics = [self._work.metrics[name] for name in names]
        options = replace(self._shared, aggregate=self._work.aggregates[aggregate], alpha=STORED_ALPHA)
        with suppress(Exception):
            return compare_all(x, y, metrics, options, self._bench)
        if len(names) > 1:
            return [self._outcomes(x, y, [name], aggregate)[0] for name in names]
        # What compare itself would do decides: with all the memory, and with a more lenient alpha if given.
        own = self._work.options
        try:
            return compare_all(
                x, y, metrics, replace(options, memory=own.memory, alpha=max(own.alpha, STORED_ALPHA))
            )
        except Exception as error:
            return [reason(error)]
