"""The result of `difference`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from repscope._questions.common.result import Answer
from repscope._show.result import Lines

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

RIVALS = ("y1", "y2")


@dataclass(frozen=True, repr=False, kw_only=True)
class Difference(Answer):
    """How much closer x is to y1 than to y2.

    The panels of `plot()` are the two "scores", and their "difference" with its interval. Its `names` are
    those of x, y1 and y2.

    Attributes:
        estimate: `scores[0] - scores[1]`. Positive if y1 is closer, for distances too.
        interval: `(low, high)` for the estimate, at `level`.
        scores: The chance-adjusted scores, `(score - chance) / (best - chance)`, against y1 and y2. If
            `settings["held_out"]`, they are means over halves of the items.
        best_layers: For y1 and for y2, the names of the best layer pair on all the items.
        settings: How the result was made, as JSON values.
    """

    estimate: float
    interval: tuple[float, float]
    level: float
    scores: tuple[float, float]
    best_layers: tuple[tuple[str, str], tuple[str, str]]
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

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope._questions.difference.figure import DifferencePlot, layout

        return layout(self._plotted(DifferencePlot, names=names))

    @property
    def _is_layered(self) -> bool:
        return max(self.settings["layers"].values()) > 1

    def _verdict(self) -> str:
        low, high = self.interval
        if low > 0:
            return f"x is closer to y1{self._beyond()}"
        return ("x is closer to y2" if high < 0 else "no clear difference") + self._beyond()

    def _lines(self) -> Lines:
        low, high = self.interval
        lines = [
            ("chance-adjusted", f"{self.scores[0]:.5f} with y1, {self.scores[1]:.5f} with y2"),
            ("difference", f"{self.estimate:.5f}"),
            (f"{self._percent} interval", f"{low:.5f} to {high:.5f}, on {self.n:,} rows"),
        ]
        if self._is_layered:
            how = ", picked on half of the items and scored on the rest" if self.settings["held_out"] else ""
            pairs = [
                f"{x} with {y} of {label}" for label, (x, y) in zip(RIVALS, self.best_layers, strict=True)
            ]
            lines.append(("aggregate", f"{self.settings['aggregate']} over layer pairs{how}"))
            lines.append(("best layers", "; ".join(pairs)))
        if self.settings["null"] == "moments" or self.settings.get("queries"):
            lines.append(("null", self.settings["design"]))
        return lines + self._control_lines()
