"""Did I use enough rows?"""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope import metrics
from repscope._compare.display import under_control, wrap_note
from repscope._compare.names import names_of
from repscope._compare.result import Comparison
from repscope._compare.row_notes import on_design
from repscope._compare.workflow import calibrated, job_of
from repscope._compute.pool import threads
from repscope._data.checks import MIN_ROWS
from repscope._errors import InputError, printable, warn, whole_number
from repscope._json import plain
from repscope._plots.notebook import as_html, frame
from repscope._progress import portion, progress_bar
from repscope._scoring import Options, check_inputs
from repscope._scoring.duration import announce
from repscope.inference import subsets

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

_MOST_HALVINGS = 6
_SMALLEST_SAMPLE = 16
_APPROXIMATE = "The null is approximate, and drawn from the moments of all permutations."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SampleCurve:
    """The fields of `Comparison`, as arrays with one entry for each of `sizes`.

    `intervals` has shape (sizes, 2), or is None if none was asked for. `control` says what was taken out,
    and `null` is "moments" if the null is approximate.
    """

    metric: str
    sizes: np.ndarray
    raw: np.ndarray
    chance: np.ndarray
    calibrated: np.ndarray
    pvalues: np.ndarray
    intervals: np.ndarray | None
    notes: tuple[str, ...]
    control: str | None = None
    null: str = "permutations"
    _names: tuple[str, ...] = ("x", "y")

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON values. NaN and infinity become None."""
        return plain(self)

    def to_frame(self) -> "DataFrame":
        """One row per size."""
        columns = {"n": self.sizes, "raw": self.raw, "chance": self.chance, "calibrated": self.calibrated}
        columns["pvalue"] = self.pvalues
        if self.intervals is not None:
            columns |= {"low": self.intervals[:, 0], "high": self.intervals[:, 1]}
        return under_control(frame(columns), self.control)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        panel: str | None = None,
        names: Sequence[str] | None = None,
        **keywords: Any,
    ) -> "Figure | Axes":
        """Raw, chance and calibrated scores against the number of rows. The one panel is "curve".

        The arguments are those of `Comparison.plot`.
        """
        from repscope._plots.comparison import plot_curve

        return plot_curve(self, ax, panel, names, keywords)

    def _heading(self) -> str:
        return f"{self.metric} by number of rows" + (f", beyond {self.control}" if self.control else "")

    def _repr_html_(self) -> str:
        table = self.to_frame().drop(columns="control", errors="ignore")
        lines = [("null", _APPROXIMATE)] if self.null == "moments" else []
        return as_html(self._heading(), table, notes=self.notes, lines=lines)

    def __repr__(self) -> str:
        columns = zip(self.sizes, self.raw, self.chance, self.calibrated, self.pvalues, strict=True)
        lines = [
            self._heading(),
            f"{'rows':>11}{'raw':>10}{'chance':>10}{'calibrated':>12}{'p':>9}",
        ]
        lines += ["{:>11,}{:>10.5f}{:>10.5f}{:>12.5f}{:>9.3g}".format(*row) for row in columns]
        if self.null == "moments":
            lines.append(f"  {_APPROXIMATE}")
        return printable("\n".join(lines + [wrap_note(note, "  ") for note in self.notes]))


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
