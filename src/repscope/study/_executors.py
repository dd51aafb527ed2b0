"""Running jobs elsewhere: on a Dask cluster, or on any `concurrent.futures` executor."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from repscope._base import InputError
from repscope._base.optional import require
from repscope._base.progress import Advance
from repscope._compute.memory import capping_group
from repscope._compute.pool import allowed_cores, available_cores
from repscope._compute.run import Run
from repscope._version import __version__
from repscope.study._schedule import StudyJob, share_out
from repscope.study._work import LEAST_BUDGET, Failures, Work, do_job, reason

# Dask pauses a worker at 80% of its limit, and the features themselves count towards that.
USABLE_LIMIT = 0.5
SLOTS_ON_DEMAND = 8  # for a cluster that has no worker until it has work


@dataclass(frozen=True)
class Share:
    """Among how many jobs a job divides the cores and the memory that it finds."""

    cores_among: int
    memory_among: int
    limit: int | None = None  # bytes for the job, where its worker has a limit


@dataclass(frozen=True)
class Workers:
    executor: Executor
    slots: int  # jobs that run at once
    share: Callable[[], Share]  # called by each job, where it runs


@dataclass(frozen=True)
class Allocation:
    """Which cores and which memory a Dask worker draws on. Equal values name the same resource."""

    slots: int
    cores: Hashable
    memory: Hashable


@contextmanager
def connect(executor: Any, tell: Callable[[str], None]) -> Iterator[Workers | None]:
    """From None, an `Executor`, a Dask client or a scheduler's address. Closes only what it opened."""
    with ExitStack() as stack:
        if isinstance(executor, str):
            executor = stack.enter_context(_client(executor))
        if executor is None:
            yield None
        elif isinstance(executor, Executor):
            slots = getattr(executor, "_max_workers", available_cores())
            yield Workers(executor, slots, partial(Share, slots, slots))
        elif hasattr(executor, "get_executor"):
            yield _dask_workers(executor, tell)
        else:
            raise InputError(
                f"executor is a {type(executor).__name__}, but must be a concurrent.futures executor, a Dask "
                "client, or the address of a Dask scheduler."
            )


def _client(address: str) -> Any:
    distributed = require("distributed", extra="cluster", purpose="A Dask scheduler")
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the one that `dask scheduler` prints."
        ) from None


def _dask_workers(client: Any, tell: Callable[[str], None]) -> Workers:
    slots = sum(client.nthreads().values())
    if not slots:
        tell("The scheduler has no worker yet. The study waits for one.")
    # A worker that cannot answer will fail its jobs too, and they report why.
    shares = _divide(client.run(_allocation, on_error="ignore"))
    return Workers(client.get_executor(pure=False), slots or SLOTS_ON_DEMAND, partial(_dask_share, shares))


def _allocation(dask_worker: Any) -> Allocation:
    """Runs on a worker, which Dask passes by this argument's name."""
    host, cores, group = dask_worker.ip, allowed_cores(), capping_group()
    has_quota = available_cores() < len(cores)  # as in a container, whose group then names its cores too
    return Allocation(
        slots=dask_worker.state.nthreads,
        cores=(host, cores, group if has_quota else None),
        memory=(host, group),
    )


def _divide(allocations: dict[str, Allocation]) -> dict[str, Share]:
    """Each worker's share, by its address. Two batch jobs on one host have been divided already."""
    on_cores: Counter[Hashable] = Counter()
    on_memory: Counter[Hashable] = Counter()
    for own in allocations.values():
        on_cores[own.cores] += own.slots
        on_memory[own.memory] += own.slots
    return {
        address: Share(on_cores[own.cores], on_memory[own.memory]) for address, own in allocations.items()
    }


def _dask_share(shares: dict[str, Share]) -> Share:
    from distributed import get_worker

    worker = get_worker()
    slots, limit = worker.state.nthreads, worker.memory_manager.memory_limit
    share = shares.get(worker.address)
    if share is None:  # it joined later, so its neighbours are unknown: assume a job on every core
        jobs = max(slots, available_cores())
        share = Share(cores_among=jobs, memory_among=slots if limit else jobs)
    return replace(share, limit=int(USABLE_LIMIT * limit / slots)) if limit else share


def run_on(workers: Workers, work: Work, job: StudyJob, advance: Advance) -> Failures:
    # Twice as many jobs as slots even out their lengths; more would prepare each model more often.
    futures: dict[Future[Failures], StudyJob] = {}
    failures: Failures = {}
    try:
        for part in share_out(job, 2 * workers.slots):
            task = partial(_as_guest, work, part, workers.share, __version__)
            futures[workers.executor.submit(task)] = part
        while futures:
            for future in wait(futures, timeout=0.25).done:
                part = futures.pop(future)
                failures |= _collect(future, work, part)
                advance(len(part.pairs) * len(part.metrics))
    finally:
        for future in futures:
            future.cancel()
    return failures


def _collect(future: Future[Failures], work: Work, job: StudyJob) -> Failures:
    """A job whose worker died fails in what it had not stored yet."""
    why = f"A worker stored this where it cannot be seen. Put {work.store.folder} on a shared file system."
    try:
        failures = future.result()
    except Exception as error:
        failures, why = {}, reason(error)
    keys = [work.key(pair, view) for pair in job.pairs for view in work.missing(pair, job.metrics)]
    return {key: failures.get(key, why) for key in keys}


def _as_guest(work: Work, job: StudyJob, find_share: Callable[[], Share], version: str) -> Failures:
    """Do a job with a fair share of the machine."""
    if version != __version__:
        raise InputError(
            f"A worker has repscope {__version__}, and the study has {version}. Install the same."
        )
    options, share = work.options.run, find_share()
    free = replace(options, memory=None).budget()
    memory = min(free // share.memory_among, share.limit or free, options.budget())
    threads = options.workers or max(1, available_cores() // share.cores_among)
    return do_job(work, job, Run(threads, max(LEAST_BUDGET, memory)))
