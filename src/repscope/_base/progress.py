"""A progress bar on standard error that appears only once work has passed a second."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]


def silent(amount: float) -> None:
    """An `Advance` that shows nothing."""


_current: ContextVar[Advance] = ContextVar("advance", default=silent)


def advance(amount: float) -> None:
    """Move the bar of the work under way, from any of its threads."""
    _current.get()(amount)


@contextmanager
def reporting(to: Advance) -> Iterator[None]:
    """Send the block's calls of `advance` to this function."""
    token = _current.set(to)
    try:
        yield
    finally:
        _current.reset(token)


def step(share: float) -> AbstractContextManager[None]:
    """A block that advances by 1 in all, and is this share of the work around it."""
    return reporting(portion(_current.get(), share))


def portion(advance: Advance, share: float) -> Advance:
    """The `Advance` of a step that counts up to 1 and is this share of the whole."""
    return advance if advance is silent else lambda amount: advance(amount * share)


@contextmanager
def progress_bar(description: str, total: float, show: bool | None = None) -> Iterator[Advance]:
    """A bar that `advance` moves towards `total`.

    With `show=None` the bar is drawn on a terminal or in a notebook, and not into a pipe.
    """
    if show is None:
        show = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not show:
        with reporting(silent):
            yield silent
        return

    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    lock = threading.Lock()
    with tqdm(desc=description, total=total, delay=1, leave=False, bar_format=layout, miniters=0) as bar:

        def move(amount: float) -> None:
            with lock:
                # Rounding in many small steps must not carry the bar past its end.
                bar.update(max(0.0, min(amount, total * (1 - 1e-12) - bar.n)))

        def tick() -> None:
            while not done.wait(0.5):  # so that the bar shows, and its clock runs, during one long step
                move(0)

        done, ticker = threading.Event(), threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            with reporting(move):
                yield move
        finally:
            done.set()
            ticker.join()
