"""Did I use enough rows?"""

import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope import metrics
from repscope._base import InputError, warn, whole_number
from repscope._base.progress import portion, progress_bar
from repscope._chance import subsets
from repscope._compute.pool import threads
from repscope._data.checks import MIN_ROWS
from repscope._questions.common.names import names_of
from repscope._questions.pair.ask import calibrated, job_of
from repscope._questions.pair.curve_result import SampleCurve
from repscope._questions.pair.result import Comparison
from repscope._scoring import Options, check_inputs
from repscope._scoring.diagnosis.rows import on_design
from repscope._scoring.duration import announce

if TYPE_CHECKING:
    pass

_MOST_HALVINGS = 6
_SMALLEST_SAMPLE = 16


def sample_curve(
    x: Any, y: Any, metric: Any = "cka", sizes: Iterable[int] | None = None, **options: Any
) -> SampleCurve:
    """Raw and calibrated score on nested samples of the rows. A curve that has levelled off had enough.

    Args:
        sizes: Numbers of rows. By default n, n/2, n/4 and so on, as far as the metric and design allow.
            Samples keep groups whole and time series in order, so a size may be met only roughly.
        options: The keyword arguments of `compare`.
    """
    chosen, settings = metrics.get(metric), Options.of("sample_curve", options, own=["sizes"])
    if not isinstance(settings.permutations, numbers.Integral):
        raise InputError(
            "permutations is an array, but each sample needs permutations of its own size. Give a count."
        )
    with threads(settings.workers), progress_bar("Sampling", 1, settings.progress) as advance:
        inputs = check_inputs({"x": x, "y": y}, [chosen], settings, resampled=True)
        stream = inputs.design.streams.child("sample")
        wanted = _sizes(sizes, inputs.n, inputs.control.removed)
        announce([job_of(chosen, inputs)], inputs, times=sum(wanted) / inputs.n)
        results: dict[int, Comparison] = {}
        found: list[str] = []
        for size in wanted:
            rows = subsets.sample(inputs.n, size, inputs.groups, settings.shuffle, stream)
            try:
                sample = inputs.subset(rows)
                result = calibrated(chosen, sample, portion(advance, size / sum(wanted)))
            except InputError as error:
                if sizes is None and results:
                    break  # the default sizes go down only as far as they can
                raise InputError(f"On a sample of {len(rows):,} rows: {error}") from None
            if results:  # a small sample can freeze rows that the large one moves, and so bend the curve
                found += [f"On a sample of {len(rows):,} rows: {note}" for note in on_design(sample.design)]
            else:
                found += result.notes
            results[len(rows)] = result
    warn(found)
    ordered = [results[size] for size in sorted(results)]
    return SampleCurve(
        metric=str(chosen),
        sizes=np.array(sorted(results)),
        raw=np.array([result.raw for result in ordered]),
        chance=np.array([result.chance for result in ordered]),
        calibrated=np.array([result.calibrated for result in ordered]),
        pvalues=np.array([result.pvalue for result in ordered]),
        intervals=None if settings.interval is None else np.array([result.interval for result in ordered]),
        notes=tuple(found),
        control=inputs.control.description,
        null=settings.null,
        _names=names_of(inputs),
    )


def _sizes(sizes: Iterable[int] | None, n: int, removed: int) -> list[int]:
    """Largest first."""
    if sizes is None:
        halved = [n >> halvings for halvings in range(1, _MOST_HALVINGS + 1)]
        return [n, *(size for size in halved if size >= _SMALLEST_SAMPLE)]
    listed = list(sizes) if isinstance(sizes, Iterable) else []
    wanted = sorted({whole_number("Each of sizes", size, MIN_ROWS) for size in listed}, reverse=True)
    if not wanted or wanted[0] > n:
        there = "that the control leaves" if removed else "there are"
        raise InputError(
            f"sizes is {sizes!r}, but must be a list of numbers from {MIN_ROWS} to the {n:,} rows {there}."
        )
    return wanted
