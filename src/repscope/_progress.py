"""A progress bar on standard error that appears only once work has passed a second."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float], None]


def silent(amount: float) -> None:
    """An `Advance` that shows nothing."""


def portion(advance: Advance, share: float) -> Advance:
    """The `Advance` of a step that counts up to 1 and is this share of the whole."""
    return advance if advance is silent else lambda amount: advance(amount * share)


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

        def advance(amount: float) -> None:
            with lock:
                # Rounding in many small steps must not carry the bar past its end.
                bar.update(max(0.0, min(amount, total * (1 - 1e-12) - bar.n)))

        def tick() -> None:
            while not done.wait(0.5):  # so that the bar shows, and its clock runs, during one long step
                advance(0)

        done, ticker = threading.Event(), threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield advance
        finally:
            done.set()
            ticker.join()
