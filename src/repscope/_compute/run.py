"""The resources of one call: its threads, its memory, its cache and its progress."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic

from repscope._base import Fix, InputError, whole_number
from repscope._base.progress import Advance, progress_bar, reporting, silent
from repscope._compute import memory as sizes
from repscope._compute.cache import Cache
from repscope._compute.pool import threads

LONG_SECONDS = 60  # work that has this much left says so
_TIMED_SECONDS = 3
_FREE_SHARE = 0.8  # of the free memory, the most that one call takes


@dataclass(frozen=True)
class Run:
    """What a call may use. None of it changes a result."""

    workers: int | None = None
    memory: int | str | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole_number("workers", self.workers)
        if self.memory is not None:
            sizes.parse_size(self.memory)

    def budget(self) -> int:
        """The bytes that the work may take beyond its inputs."""
        free = int(_FREE_SHARE * sizes.available())
        return free if self.memory is None else min(free, sizes.parse_size(self.memory))

    @contextmanager
    def started(self, description: str, cache: Cache | None = None) -> Iterator["Running"]:
        """Do the block as one `step` of progress. A `cache` outlives it, and is no part of its budget."""
        with threads(self.workers), progress_bar(description, 1, self.progress) as bar:
            state = Running(self.budget(), cache, bar)
            token = _running.set(state)
            try:
                with reporting(silent if self.progress is False else state.advance):
                    yield state
            finally:
                _running.reset(token)


@dataclass(eq=False)
class Running:
    """A `Run` that is under way.

    Attributes:
        budget: The bytes that scoring may take, beside any cache.
        shortcuts: Ways to be quicker, in words, for when the work turns out to be long.
    """

    budget: int
    cache: Cache | None
    bar: Advance
    shortcuts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._done = self._done_before = self._forecast = 0.0
        self._timed_from = monotonic()

    def require(self, needed: float, what: str, fewer: str) -> None:
        """Refuse work that outgrows the budget. `fewer` says what to use less of."""
        if needed > self.budget:
            size, left = map(sizes.size_text, (needed, self.budget))
            raise InputError(
                f"{what} needs {size} of memory, but {left} is left for that (by {Fix(memory=...)} or by "
                f"what is free). Use fewer {fewer}, or more memory."
            )

    def advance(self, amount: float) -> None:
        self.bar(amount)
        self._done += amount
        now = monotonic()
        if now - self._timed_from < _TIMED_SECONDS or self._done == self._done_before:
            return
        rate = (self._done - self._done_before) / (now - self._timed_from)
        earlier, self._forecast = self._forecast, (1 - self._done) / rate
        self._timed_from, self._done_before = now, self._done
        # One slow stretch may be a kernel that compiles, so it takes two in a row.
        if (left := min(earlier, self._forecast)) > LONG_SECONDS:
            self._timed_from = math.inf
            self._announce(left)

    def _announce(self, seconds: float) -> None:
        from humanize import naturaldelta
        from tqdm import tqdm

        advice = ", or ".join(self.shortcuts or ["fewer rows"])
        tqdm.write(f"This will take about {naturaldelta(seconds)}. To be quicker, use {advice}.", sys.stderr)


_running: ContextVar[Running] = ContextVar("running")


def running() -> Running:
    """The run that this code is part of."""
    return _running.get()
