"""Did I use enough rows?"""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope import metrics
from repscope._compare.options import Options
from repscope._compare.result import Comparison, wrap_note
from repscope._compare.setup import Setup, set_up
from repscope._compare.workflow import calibrated
from repscope._compute.pool import threads
from repscope._data.checks import MIN_ROWS
from repscope._errors import InputError, warn, whole_number
from repscope._json import plain
from repscope._progress import Advance, portion, progress_bar
from repscope.inference import subsets
from repscope.metrics import Metric

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class SampleCurve:
    """The fields of `Comparison`, as arrays with one entry for each of `sizes`.

    `intervals` has shape (sizes, 2), or is None if none was asked for.
    """

    metric: str
    sizes: np.ndarray
    raw: np.ndarray
    chance: np.ndarray
    calibrated: np.ndarray
    pvalues: np.ndarray
    intervals: np.ndarray | None
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return plain(self)

    def plot(self) -> "Figure":
        """Raw, chance and calibrated scores against the number of rows."""
        from repscope._plots.comparison import curve_figure

        return curve_figure(self)

    def __repr__(self) -> str:
        columns = zip(self.sizes, self.raw, self.chance, self.calibrated, self.pvalues, strict=True)
        lines = [
            f"{self.metric} by number of rows",
            f"{'rows':>11}{'raw':>10}{'chance':>10}{'calibrated':>12}{'p':>9}",
        ]
        lines += ["{:>11,}{:>10.5f}{:>10.5f}{:>12.5f}{:>9.3g}".format(*row) for row in columns]
        return "\n".join(lines + [wrap_note(note, "  ") for note in self.notes])


def sample_curve(
    x: Any, y: Any, metric: Any = "cka", sizes: Iterable[int] | None = None, **options: Any
) -> SampleCurve:
    """Raw and calibrated score on nested samples of the rows. A curve that has levelled off had enough.

    Args:
        sizes: Numbers of rows. By default n, n/2, n/4 and so on, as far as the metric and design allow.
            Samples keep groups whole and time series in order, so a size may be met only roughly.
        options: The keyword arguments of `compare`.
    """
    chosen, settings = metrics.get(metric), Options(**options)
    if not isinstance(settings.permutations, numbers.Integral):
        raise InputError(
            "permutations is an array, but each sample needs permutations of its own size. Give a count."
        )
    with threads(settings.workers), progress_bar("Sampling", 1, settings.progress) as advance:
        setup = set_up({"x": x, "y": y}, [chosen], settings, resampled=True)
        wanted, results = _sizes(sizes, setup.n), {}
        for size in wanted:
            rows = subsets.sample(
                setup.n, size, setup.groups, settings.shuffle, setup.streams.child("sample")
            )
            try:
                results[len(rows)] = _on_rows(setup, chosen, rows, portion(advance, size / sum(wanted)))
            except InputError as error:
                if sizes is None and results:
                    break  # the default sizes go down only as far as they can
                raise InputError(f"On a sample of {len(rows):,} rows: {error}") from None
    ordered = [results[size] for size in sorted(results)]
    columns = [
        np.array([getattr(r, name) for r in ordered]) for name in ("raw", "chance", "calibrated", "pvalue")
    ]
    intervals = None if settings.interval is None else np.array([result.interval for result in ordered])
    warn(ordered[-1].notes)
    return SampleCurve(
        str(chosen),
        np.array(sorted(results)),
        columns[0],
        columns[1],
        columns[2],
        columns[3],
        intervals,
        ordered[-1].notes,
    )


def _sizes(sizes: Iterable[int] | None, n: int) -> list[int]:
    """Largest first."""
    if sizes is None:
        return [n >> halvings for halvings in range(7) if halvings == 0 or n >> halvings >= 16]
    listed = list(sizes) if isinstance(sizes, Iterable) else []
    wanted = sorted({whole_number("Each of sizes", size, MIN_ROWS) for size in listed}, reverse=True)
    if not wanted or wanted[0] > n:
        raise InputError(
            f"sizes is {sizes!r}, but must be a list of numbers from {MIN_ROWS} to the {n:,} rows there are."
        )
    return wanted


def _on_rows(setup: Setup, metric: Metric, rows: np.ndarray, advance: Advance) -> Comparison:
    if len(rows) < setup.n:
        design = setup.design_for(rows)
        sides = [side.subset(rows) for side in setup.sides]
        setup = replace(setup, sides=sides, n=len(rows), design=design)
    return calibrated(setup, metric, advance)
