"""Is x closer to one model than to another?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope import metrics
from repscope._compare import notes
from repscope._compare.interval import HALF_DRAWS, score_half
from repscope._compare.options import Options
from repscope._compare.result import wrap_note
from repscope._compare.scoring import Scored
from repscope._compare.setup import set_up
from repscope._compute.pool import threads
from repscope._errors import fraction, warn
from repscope._json import plain
from repscope._progress import portion, progress_bar
from repscope.inference import subsets


@dataclass(frozen=True, repr=False)
class Difference:
    """How much closer x is to y1 than to y2.

    Attributes:
        estimate: `scores[0] - scores[1]`. Positive if y1 is closer, for distances too.
        interval: `(low, high)` for the estimate, at `level`.
        scores: The chance-adjusted scores, `(score - chance) / (best - chance)`, against y1 and y2.
    """

    metric: str
    estimate: float
    interval: tuple[float, float]
    level: float
    scores: tuple[float, float]
    n: int
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return plain(self)

    def __repr__(self) -> str:
        low, high = self.interval
        verdict = (
            "x is closer to y1" if low > 0 else "x is closer to y2" if high < 0 else "no clear difference"
        )
        lines = [
            f"{self.metric}: {verdict}",
            f"  chance-adjusted  {self.scores[0]:.5f} with y1, {self.scores[1]:.5f} with y2",
            f"  difference       {self.estimate:.5f}",
            f"  {f'{100 * self.level:g}% interval':<17}{low:.5f} to {high:.5f}, on {self.n:,} rows",
        ]
        return "\n".join(lines + [wrap_note(note, "  ") for note in self.notes])


def difference(
    x: Any, y1: Any, y2: Any, metric: Any = "cka", *, interval: float = 0.95, **options: Any
) -> Difference:
    """Is x closer to y1 than to y2, once each pair's own chance level is taken off?

    Both pairs are scored on the same half-samples, so noise that they share cancels. The other
    keyword arguments are those of `compare`.
    """
    chosen, settings = metrics.get(metric), Options(interval=fraction("interval", interval, 0.95), **options)
    with threads(settings.workers), progress_bar("Comparing", 2, settings.progress) as advance:
        setup = set_up({"x": x, "y1": y1, "y2": y2}, [chosen], settings)
        halves, freedom = subsets.halves(setup.design, setup.streams.child("halves"), HALF_DRAWS)

        def adjusted(scored: Scored) -> float:
            return float(
                setup.aggregate.totals(scored.tables, scored.tables.scores[1:].mean(axis=0)).scores[0]
            )

        wholes, parts, found = [], [], [*setup.notes, *notes.on_layers(setup.sides[0])]
        for place in (1, 2):
            scoring = setup.scoring(chosen, place)
            wholes.append(adjusted(scoring(setup.design, portion(advance, 0.2))))
            parts.append([adjusted(score_half(scoring, half, portion(advance, 0.8))) for half in halves])
            found += [*notes.on_layers(scoring.y), *notes.on_scoring(scoring)]
            if settings.shuffle is None:
                found += notes.on_rows(scoring.x, scoring.y)
    estimate, margin = (
        wholes[0] - wholes[1],
        subsets.margin(np.subtract(parts[0], parts[1]), freedom, interval),
    )
    ends, unique = (estimate - margin, estimate + margin), tuple(dict.fromkeys(found))
    warn(unique)
    return Difference(str(chosen), estimate, ends, interval, (wholes[0], wholes[1]), setup.design.n, unique)
