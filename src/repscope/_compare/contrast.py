"""Is x closer to one model than to another?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope import metrics
from repscope._compare import notes, row_notes
from repscope._compare.display import Result, distinct, settings_of
from repscope._compare.interval import HALF_DRAWS, WHOLE_SHARE, score_half
from repscope._compare.lookalikes import on_lookalikes
from repscope._compare.names import names_of
from repscope._compute.pool import threads
from repscope._errors import fraction, warn
from repscope._progress import Advance, portion, progress_bar
from repscope._scoring import Inputs, Options, Scored, Side, check_inputs, score
from repscope._scoring.duration import Job, announce
from repscope.inference import subsets
from repscope.inference.aggregates import Aggregate, Totals
from repscope.metrics import Metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

RIVALS = ("y1", "y2")


def difference(
    x: Any, y1: Any, y2: Any, metric: Any = "cka-unbiased", *, interval: float = 0.95, **options: Any
) -> "Difference":
    """Is x closer to y1 than to y2, once each pair's own chance level is taken off?

    Both pairs are scored on the same half-samples, so noise that they share cancels. Where the aggregate
    picks layers, they are picked on one half of the items and scored on the other, so that more layers
    gain nothing by luck. The other keyword arguments are those of `compare`.
    """
    chosen = metrics.get(metric)
    settings = Options.of("difference", options, interval=fraction("interval", interval, 0.95))
    aggregate = Aggregate.of(settings.aggregate)
    with threads(settings.workers), progress_bar("Comparing", 2, settings.progress) as advance:
        inputs = check_inputs({"x": x, "y1": y1, "y2": y2}, [chosen], settings)
        design, budget = replace(inputs.design, chance_only=True), inputs.budget
        announce([_job(chosen, inputs["x"], inputs[y]) for y in RIVALS], inputs)
        wholes = [
            score(
                chosen, inputs["x"], inputs[y], design, budget=budget, advance=portion(advance, WHOLE_SHARE)
            )
            for y in RIVALS
        ]
        held_out = any(aggregate.selects(whole.tables) for whole in wholes)
        on_halves = _held_out_scores if held_out else _half_scores
        parts = np.array(
            [list(on_halves(whole, aggregate, budget, portion(advance, 1 - WHOLE_SHARE))) for whole in wholes]
        )
        totals = [_adjusted(whole, aggregate) for whole in wholes]
        found = distinct(_notes(inputs, wholes, aggregate, totals))
        if held_out:
            found += tuple(subsets.halves(design).notes())

    first, second = parts.mean(axis=1).tolist() if held_out else [float(each.scores[0]) for each in totals]
    estimate = first - second
    margin = float(subsets.margin(parts[0] - parts[1], design, interval))
    warn(found)
    return Difference(
        metric=str(chosen),
        estimate=estimate,
        interval=(estimate - margin, estimate + margin),
        level=float(interval),
        scores=(first, second),
        n=design.n,
        notes=found,
        best_layers=(wholes[0].names_of(totals[0].best), wholes[1].names_of(totals[1].best)),
        settings=settings_of(
            chosen,
            inputs,
            aggregate=str(aggregate),
            held_out=held_out,
            layers={label: len(side.names) for label, side in inputs.sides.items()},
        ),
        _names=names_of(inputs),
    )


def _job(metric: Metric, x: Side, y: Side) -> Job:
    has_choice = len(x.layers) * len(y.layers) > 1
    return Job.of(metric, x, y, (2 if has_choice else 1) * subsets.HALVES, HALF_DRAWS)


def _adjusted(scored: Scored, aggregate: Aggregate) -> Totals:
    return aggregate.totals(scored.tables, scored.tables.chance())


def _half_scores(whole: Scored, aggregate: Aggregate, budget: int, advance: Advance) -> Iterator[float]:
    """The chance-adjusted aggregate of each half."""
    for half in subsets.halves(whole.design, HALF_DRAWS).firsts():
        scored = score_half(whole, half, budget, portion(advance, 1 / subsets.HALVES))
        yield float(_adjusted(scored, aggregate).scores[0])


def _held_out_scores(whole: Scored, aggregate: Aggregate, budget: int, advance: Advance) -> Iterator[float]:
    """For each half, and for the rest: its chance-adjusted score on the layers that the other one picks."""
    halves = subsets.halves(whole.design.with_shifts_spread(HALF_DRAWS), HALF_DRAWS)
    per_half = portion(advance, 1 / (2 * subsets.HALVES))
    for both in zip(halves.firsts(), halves.seconds(), strict=True):
        first, second = (score_half(whole, half, budget, per_half).tables.adjusted() for half in both)
        yield float(first[aggregate.choose(second, whole.tables.diagonal)].mean())
        yield float(second[aggregate.choose(first, whole.tables.diagonal)].mean())


def _notes(inputs: Inputs, wholes: list[Scored], aggregate: Aggregate, totals: list[Totals]) -> Iterator[str]:
    yield from inputs.notes
    chances, widths = [], []
    for whole, total in zip(wholes, totals, strict=True):
        chances.append(whole.tables.chance()[total.best])
        widths.append(whole.y.layers[whole.places_y[total.best[1]]].width)
        yield from notes.on_scoring(whole)
        yield from row_notes.on_rows(whole.x, whole.y, whole.design, halved=True)
        yield from notes.on_aggregate(whole, aggregate, total.best)
        yield from on_lookalikes(whole, total.best, inputs)
        yield from notes.on_room(whole.metric, whole.metric.bound, chances[-1])
    if notes.is_same_model(inputs["y1"], inputs["y2"]):
        yield "y1 and y2 are the same model: every layer is identical."
    yield from notes.on_ranking(wholes[0].metric, chances, widths)
    if aggregate.function is not None and any(whole.tables.scores[0].size > 1 for whole in wholes):
        yield (
            f"The aggregate {aggregate.name!r} is a function, whose choice of layers cannot be held out. If "
            "it picks the best layers, the model with more layers gains by luck: use a named aggregate."
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class Difference(Result):
    """How much closer x is to y1 than to y2.

    Attributes:
        estimate: `scores[0] - scores[1]`. Positive if y1 is closer, for distances too.
        interval: `(low, high)` for the estimate, at `level`.
        scores: The chance-adjusted scores, `(score - chance) / (best - chance)`, against y1 and y2. If
            `settings["held_out"]`, they are means over halves of the items.
        best_layers: For y1 and for y2, the names of the best layer pair on all the items.
        settings: How the result was made, as JSON values.
    """

    metric: str
    estimate: float
    interval: tuple[float, float]
    level: float
    scores: tuple[float, float]
    n: int
    notes: tuple[str, ...]
    best_layers: tuple[tuple[str, str], tuple[str, str]]
    settings: Mapping[str, Any]
    _names: tuple[str, ...] = field(default=("x", *RIVALS), compare=False)

    def __hash__(self) -> int:
        return hash((self.metric, self.estimate, self.interval))

    def to_frame(self) -> "DataFrame":
        """One row: the estimate with its interval, and each side's score and best layers."""
        row = {
            "metric": self.metric,
            "estimate": self.estimate,
            "low": self.interval[0],
            "high": self.interval[1],
        }
        for label, value, (layer_x, layer_y) in zip(RIVALS, self.scores, self.best_layers, strict=True):
            row |= {f"score_{label}": value, f"layer_x_{label}": layer_x, f"layer_{label}": layer_y}
        return self._frame({name: [value] for name, value in row.items()})

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        panel: str | None = None,
        names: Sequence[str] | None = None,
        **keywords: Any,
    ) -> "Figure | Axes":
        """The two "scores", and their "difference" with its interval. `names` are those of x, y1 and y2.

        The arguments are those of `Comparison.plot`.
        """
        from repscope._plots.difference import plot_difference

        return plot_difference(self, ax, panel, names, keywords)

    def _verdict(self) -> str:
        low, high = self.interval
        if low > 0:
            return f"x is closer to y1{self._beyond()}"
        return ("x is closer to y2" if high < 0 else "no clear difference") + self._beyond()

    def _lines(self) -> list[tuple[str, str]]:
        low, high = self.interval
        lines = [
            ("chance-adjusted", f"{self.scores[0]:.5f} with y1, {self.scores[1]:.5f} with y2"),
            ("difference", f"{self.estimate:.5f}"),
            (f"{100 * self.level:g}% interval", f"{low:.5f} to {high:.5f}, on {self.n:,} rows"),
        ]
        if max(self.settings["layers"].values()) > 1:
            how = ", picked on half of the items and scored on the rest" if self.settings["held_out"] else ""
            pairs = [
                f"{x} with {y} of {label}" for label, (x, y) in zip(RIVALS, self.best_layers, strict=True)
            ]
            lines.append(("aggregate", f"{self.settings['aggregate']} over layer pairs{how}"))
            lines.append(("best layers", "; ".join(pairs)))
        if self.settings["null"] == "moments":
            lines.append(("null", self.settings["design"]))
        return lines + self._control_lines()
