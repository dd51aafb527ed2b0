"""The report of a difference."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from repscope._base.files import PathLike
from repscope._chance.designs import HALVES
from repscope._questions.common.methods import aggregate_in_words, measuring, software
from repscope._questions.common.report import Source, write_result_page
from repscope._questions.difference.result import Difference

_READING = (
    "A chance-adjusted score is 0 at what shuffled pairing gives and 1 at the best possible score. The "
    "interval covers the sampling of items. It does not cover another training run of either model."
)


def write_difference_report(
    result: Difference, path: PathLike, names: Sequence[str], provenances: Sequence[Mapping[str, Any]]
) -> None:
    write_result_page(
        result,
        path,
        title=f"Is {names[0]} closer to {names[1]} or to {names[2]}?",
        reading=_READING,
        figures={"The two scores, and their difference with its interval": result.plot()},
        tables={},
        methods=" ".join(_methods(result)),
        sources=list(map(Source, ("x", "y1", "y2"), names, provenances)),
    )


def _methods(result: Difference) -> Iterator[str]:
    settings = result.settings
    yield from measuring([result])
    yield (
        "Each score was adjusted for chance as (score − chance) / (best possible − chance), where chance is "
        f"its mean under shuffled pairing ({settings['design']})."
    )
    if max(settings["layers"].values()) > 1:
        yield f"The table of layer pairs was summarised by {aggregate_in_words(settings['aggregate'])}."
    if settings["held_out"]:
        yield (
            f"The items were split in half {HALVES} times. Layers were picked on each half and scored on the "
            "other, and the estimate is the mean of those differences."
        )
    yield (
        f"The {100 * result.level:g}% interval is the estimate plus or minus a t quantile times the standard "
        "deviation of the difference over half-samples, which were the same for both models."
    )
    yield software([result])
