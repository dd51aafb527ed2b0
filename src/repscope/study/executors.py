"""Running jobs elsewhere: on a Dask cluster, or on any `concurrent.futures` executor."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from repscope._compute.pool import available_cores
from repscope._errors import InputError
from repscope._progress import Advance
from repscope._version import __version__
from repscope.study.schedule import Job, share_out
from repscope.study.work import Failures, Work, do_job, reason


@dataclass(frozen=True)
class Crew:
    executor: Executor
    slots: int  # jobs that run at once
    neighbours: int  # the most of them on one machine
    memory: int | None = None  # bytes for each, where its worker has a limit


@contextmanager
def connect(executor: Any, tell: Callable[[str], None]) -> Iterator[Crew | None]:
    """From None, an `Executor`, a Dask client or a scheduler's address. Closes only what it opened."""
    with ExitStack() as stack:
        if isinstance(executor, str):
            executor = stack.enter_context(_client(executor))
        if executor is None:
            yield None
        elif isinstance(executor, Executor):
            slots = getattr(executor, "_max_workers", available_cores())
            yield Crew(executor, slots, slots)
        elif hasattr(executor, "get_executor"):
            yield _dask_crew(executor, tell)
        else:
            raise InputError(
                f"executor is a {type(executor).__name__}, but must be a concurrent.futures executor, a Dask "
                "client, or the address of a Dask scheduler."
            )


def _client(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise InputError(
            "A scheduler needs Dask, which is not installed. In the repscope folder, run: "
            'pip install ".[cluster]"'
        ) from None
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the one that `dask scheduler` prints."
        ) from None


def _dask_crew(client: Any, tell: Callable[[str], None]) -> Crew:
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    if not workers:
        tell("The scheduler has no worker yet. The study waits for one.")
    hosts: Counter[str] = Counter()
    for worker in workers:
        hosts[worker["host"]] += worker["nthreads"]
    # Dask pauses a worker at 80% of its limit, and the features themselves count towards that.
    limits = [int(0.5 * w["memory_limit"] / w["nthreads"]) for w in workers if w["memory_limit"]]
    slots = hosts.total() or 8  # a cluster that scales on demand has no worker until it has work
    return Crew(
        client.get_executor(pure=False), slots, max(hosts.values(), default=1), min(limits, default=None)
    )


def run_on(crew: Crew, work: Work, job: Job[int], advance: Advance) -> Failures:
    # Twice as many jobs as slots even out their lengths; more would prepare each model more often.
    futures: dict[Future[Failures], Job[int]] = {}
    failures: Failures = {}
    try:
        for part in share_out(job, 2 * crew.slots):
            task = partial(_as_guest, work, part, crew.neighbours, crew.memory, __version__)
            futures[crew.executor.submit(task)] = part
        while futures:
            for future in wait(futures, timeout=0.25).done:
                part = futures.pop(future)
                failures |= _collect(future, work, part)
                advance(len(part.pairs) * len(part.metrics))
    finally:
        for future in futures:
            future.cancel()
    return failures


def _collect(future: Future[Failures], work: Work, job: Job[int]) -> Failures:
    """A job whose worker died fails in what it had not stored yet."""
    why = f"A worker stored this where it cannot be seen. Put {work.store.folder} on a shared file system."
    try:
        failures = future.result()
    except Exception as error:
        failures, why = {}, reason(error)
    keys = [work.key(pair, *view) for pair in job.pairs for view in work.missing(pair, job.metrics)]
    return {key: failures.get(key, why) for key in keys}


def _as_guest(work: Work, job: Job[int], neighbours: int, memory: int | None, version: str) -> Failures:
    """Do a job with a fair share of the machine."""
    if version != __version__:
        raise InputError(
            f"A worker has repscope {__version__}, and the study has {version}. Install the same."
        )
    options = work.options
    share = min(replace(options, memory=None).budget() // neighbours, memory or 2**62, options.budget())
    threads = options.workers or max(1, available_cores() // neighbours)
    return do_job(replace(work, options=replace(options, workers=threads, memory=max(10**6, share))), job)
