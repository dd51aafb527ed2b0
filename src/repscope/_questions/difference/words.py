"""The report of a difference."""

from collections.abc import Iterator, Sequence

from repscope._chance.designs import HALVES
from repscope._questions.common.methods import aggregate_in_words
from repscope._questions.common.report import Page, Picture
from repscope._questions.difference.result import Difference

_READING = (
    "A chance-adjusted score is 0 at what shuffled pairing gives and 1 at the best possible score. The "
    "interval covers the sampling of items. It does not cover another training run of either model."
)


def page(result: Difference, names: Sequence[str]) -> Page:
    return Page(
        results=[result],
        title=f"Is {names[0]} closer to {names[1]} or to {names[2]}?",
        reading=_READING,
        pictures=[Picture("The two scores, and their difference with its interval")],
        methods=_methods(result),
        labels=("x", "y1", "y2"),
    )


def _methods(result: Difference) -> Iterator[str]:
    settings = result.settings
    yield (
        "Each score was adjusted for chance as (score − chance) / (best possible − chance), where chance is "
        f"its mean under shuffled pairing ({settings['design']})."
    )
    if result._is_layered:
        yield f"The table of layer pairs was summarised by {aggregate_in_words(settings['aggregate'])}."
    if settings["held_out"]:
        yield (
            f"The items were split in half {HALVES} times. Layers were picked on each half and scored on the "
            "other, and the estimate is the mean of those differences."
        )
    yield (
        f"The {result._percent} interval is the estimate plus or minus a t quantile times the standard "
        "deviation of the difference over half-samples, which were the same for both models."
    )
