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
from typing import Any, TypeVar

from repscope._errors import whole_number
from repscope._progress import Advance, silent

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def available_cores() -> int:
    """The cores that this process may use, within its affinity mask and its container's quota."""
    import joblib

    return int(joblib.cpu_count())


class _Team:
    """The threads that one call may use. None is kept between calls, so a fork is always safe."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.idle = threading.Semaphore(size - 1)  # the calling thread works too
        self.interrupted = False


class _SerialBlas:
    """Holds BLAS, whose setting is global, at one thread for as long as any caller needs that."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.limit: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.limit = _blas_libraries().limit(limits=1, user_api="blas")
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.limit.restore_original_limits()


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy carries a BLAS of its own, found only once it is loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_team: contextvars.ContextVar[_Team | None] = contextvars.ContextVar("team", default=None)
_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_serial_blas, "lock", threading.Lock()))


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


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], small: bool = False, advance: Advance = silent
) -> list[Result]:
    """`[function(item) for item in items]` on the idle threads. Calls may nest.

    `small` work stays on the calling thread, as starting another would cost more than it saves.
    `advance` is told each finished share of the whole. Of several errors, that of the earliest item is raised.
    """
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    places, lock = iter(range(len(items))), threading.Lock()
    helpers: list[threading.Thread] = []

    def work(team: _Team, recruit: bool) -> None:
        while not errors:
            with lock:
                place = next(places, None)
            if place is None:
                return
            try:
                if team.interrupted:
                    raise KeyboardInterrupt
                while recruit and len(helpers) < len(items) - place - 1 and team.idle.acquire(blocking=False):
                    helper = threading.Thread(target=contextvars.copy_context().run, args=(assist, team))
                    helper.daemon = True
                    helper.start()
                    helpers.append(helper)
                results[place] = function(items[place])
                advance(1 / len(items))
            except Exception as error:
                errors[place] = error

    def assist(team: _Team) -> None:
        try:
            work(team, recruit=False)
        except BaseException as error:
            errors[len(items)] = error
        finally:
            team.idle.release()

    with threads(None), _serial_blas:
        team = _team.get()
        assert team is not None
        try:
            work(team, recruit=not small)
            for helper in helpers:
                helper.join()
        except BaseException:
            team.interrupted = True  # Ctrl-C: helpers stop after their present piece, unawaited
            raise
    if errors:
        raise errors[min(errors)]
    return results


def spans(count: int, size: int) -> list[slice]:
    """`range(count)` cut into consecutive slices of `size`."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
