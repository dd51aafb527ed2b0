"""How far the work has come: a bar that appears once work has passed a second, and steps that move it."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]


def silent(amount: float) -> None:
    """An `Advance` that shows nothing."""


def portion(advance: Advance, share: float) -> Advance:
    """The `Advance` of a part that counts up to 1 and is this share of the whole."""
    return advance if advance is silent else lambda amount: advance(amount * share)


_current: ContextVar[Advance] = ContextVar("advance", default=silent)


def advance(amount: float) -> None:
    """Report this share of the present step as done, from any of its threads."""
    _current.get()(amount)


@contextmanager
def reporting(to: Advance) -> Iterator[None]:
    """Send the block's calls of `advance` to this function."""
    token = _current.set(to)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def step(share: float) -> Iterator[None]:
    """A block that is this share of the step around it, and is done when it ends."""
    outer, left = _current.get(), 1.0

    def inner(amount: float) -> None:
        nonlocal left
        amount = min(amount, left)
        left -= amount
        outer(amount * share)

    with reporting(silent if outer is silent else inner):
        yield
    inner(left)


@contextmanager
def progress_bar(description: str, total: float, show: bool | None = None) -> Iterator[Advance]:
    """Yield a function, safe to call from any thread, that moves the bar towards `total`.

    With `show=None` the bar is drawn on a terminal or in a notebook, and not into a pipe.
    """
    if show is None:
        show = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not show:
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
            yield move
        finally:
            done.set()
            ticker.join()
