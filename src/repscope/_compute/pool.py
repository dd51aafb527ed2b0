"""Threads for serial kernels.

Results never depend on the number of threads, because callers cut work into pieces by its size
alone, pieces come back in order, and BLAS runs on one thread inside each piece.
"""

import contextvars
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from repscope._base import whole_number
from repscope._base.progress import Advance, silent
from repscope._compute.blas import serial_blas

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def available_cores() -> int:
    """The cores that this process may use, within its affinity mask and its container's quota."""
    import joblib

    try:
        return int(joblib.cpu_count())
    except (OSError, ValueError):  # older joblib fails on the empty quota file that some kernels show
        return len(allowed_cores())


def allowed_cores() -> frozenset[int]:
    """The numbers of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


class _Team:
    """The threads that one call may use. None is kept between calls, so a fork is always safe."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.idle = threading.Semaphore(size - 1)  # the calling thread works too
        self.interrupted = False


_team: contextvars.ContextVar[_Team | None] = contextvars.ContextVar("team", default=None)


@contextmanager
def threads(workers: int | None) -> Iterator[None]:
    """Let `parallel_map` use this many threads. None keeps the present number, or takes all cores."""
    if workers is None and _team.get() is not None:
        yield
        return
    token = _team.set(_Team(available_cores() if workers is None else whole_number("workers", workers)))
    try:
        yield
    finally:
        _team.reset(token)


def thread_count() -> int:
    """How many pieces of work can be under way at once."""
    team = _team.get()
    return available_cores() if team is None else team.size


class _Job:
    """One `parallel_map`. Not a pair of closures, whose cycle would keep large results alive."""

    def __init__(
        self, function: Callable[[Any], Any], items: Sequence[Any], advance: Advance, team: _Team
    ) -> None:
        self.function, self.items, self.advance, self.team = function, items, advance, team
        self.results: list[Any] = [None] * len(items)
        self.errors: dict[int, BaseException] = {}
        self.helpers: list[threading.Thread] = []
        self.places, self.lock = iter(range(len(items))), threading.Lock()

    def work(self, recruit: bool) -> None:
        while not self.errors:
            with self.lock:
                place = next(self.places, None)
            if place is None:
                return
            if self.team.interrupted:
                raise KeyboardInterrupt
            if recruit:
                self._recruit(len(self.items) - place - 1)
            try:
                self.results[place] = self.function(self.items[place])
            except Exception as error:
                self.errors[place] = error
            self.advance(1 / len(self.items))

    def _recruit(self, waiting: int) -> None:
        while len(self.helpers) < waiting and self.team.idle.acquire(blocking=False):
            # Parts of SciPy import each other in a circle, which two threads must not enter at once.
            import_module("scipy.linalg")
            helper = threading.Thread(
                target=contextvars.copy_context().run, args=(self._assist,), daemon=True
            )
            try:
                helper.start()
            except RuntimeError:  # the system allows no more threads: go on with those that there are
                return
            self.helpers.append(helper)

    def _assist(self) -> None:
        try:
            with serial_blas():
                self.work(recruit=False)
        except BaseException as error:
            self.errors[len(self.items)] = error
        finally:
            self.team.idle.release()


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], small: bool = False, advance: Advance = silent
) -> list[Result]:
    """`[function(item) for item in items]` on the idle threads. Calls may nest.

    `small` work stays on the calling thread, as starting another would cost more than it saves.
    `advance` is told each finished share of the whole. Of several errors, the earliest item's is raised.
    """
    with threads(None), serial_blas():
        team = _team.get()
        assert team is not None
        job = _Job(function, items, advance, team)
        try:
            job.work(recruit=not small)
            for helper in job.helpers:
                helper.join()
        except BaseException:
            team.interrupted = True  # Ctrl-C: helpers stop after their present piece, unawaited
            raise
    if job.errors:
        raise job.errors[min(job.errors)]
    return job.results


def spans(count: int, size: int) -> list[slice]:
    """`range(count)` cut into consecutive slices of `size`."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
