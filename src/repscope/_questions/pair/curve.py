"""Did I use enough rows?"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from repscope import metrics
from repscope._base import InputError, Note, in_context, warn, whole_number
from repscope._base.progress import step
from repscope._data.checks import MIN_ROWS
from repscope._questions.common.names import names_of
from repscope._questions.pair.ask import calibrated
from repscope._questions.pair.curve_result import SampleCurve
from repscope._questions.pair.result import Comparison
from repscope._scoring import Options, prepare

_MOST_HALVINGS = 6
_SMALLEST_SAMPLE = 16


def sample_curve(
    x: Any, y: Any, metric: Any = "cka-unbiased", sizes: Iterable[int] | None = None, **options: Any
) -> SampleCurve:
    """Raw and calibrated score on nested samples of the rows. A curve that has levelled off had enough.

    Args:
        sizes: Numbers of rows. By default n, n/2, n/4 and so on, as far as the metric and design allow.
            Samples keep groups whole and time series in order, so a size may be met only roughly.
        options: The keyword arguments of `compare`. With `queries`, every sample is a gallery that holds
            the same queries.
    """
    chosen, settings = metrics.get(metric), Options.of("sample_curve", options, own=["sizes", "queries"])
    settings.chance.refuse_array("each sample needs permutations of its own size")
    results: dict[int, Comparison] = {}
    notes: list[Note] = []
    with settings.run.started("Sampling"):
        sides = prepare({"x": x, "y": y}, [chosen], settings, resampled=True)
        wanted = _sizes(sizes, sides.given_n)
        for size in wanted:
            where = f"On a sample of {size:,} rows"
            try:
                with step(size / sum(wanted)), in_context(f"{where}: "):
                    sample = sides.sampled(size, chosen)
                    result = calibrated(chosen, sample)
            except InputError:
                if sizes is None and results:
                    break  # the default sizes go down only as far as they can
                raise
            # A small sample can freeze rows that the large one moves, and so bend the curve.
            notes += [note.of(where) for note in sample.design.notes()] if results else result.notes
            results[sample.given_n] = result
    warn(notes)
    ordered = [results[size] for size in sorted(results)]
    errors = [result.sampling_error or 0.0 for result in ordered]
    return SampleCurve(
        metric=str(chosen),
        sizes=np.array(sorted(results)),
        raw=np.array([result.raw for result in ordered]),
        chance=np.array([result.chance for result in ordered]),
        calibrated=np.array([result.calibrated for result in ordered]),
        pvalues=np.array([result.pvalue for result in ordered]),
        intervals=None if settings.interval is None else np.array([result.interval for result in ordered]),
        sampling_errors=None if sides.options.chance.queries is None else np.array(errors),
        notes=tuple(notes),
        control=sides.control.description,
        null=settings.chance.null,
        _names=names_of(sides),
    )


def _sizes(sizes: Iterable[int] | None, n: int) -> list[int]:
    """Largest first."""
    if sizes is None:
        halved = [n >> halvings for halvings in range(1, _MOST_HALVINGS + 1)]
        return [n, *(size for size in halved if size >= _SMALLEST_SAMPLE)]
    listed = list(sizes) if isinstance(sizes, Iterable) else []
    wanted = sorted({whole_number("Each of sizes", size, MIN_ROWS) for size in listed}, reverse=True)
    if not wanted or wanted[0] > n:
        raise InputError(
            f"sizes is {sizes!r}, but must be a list of numbers from {MIN_ROWS} to the {n:,} rows there are."
        )
    return wanted
