"""The report on many models."""

from collections.abc import Iterator, Sequence

from repscope._questions.common.report import Page, Picture
from repscope._questions.models.result import ModelComparison
from repscope._show.notebook import frame

_CAPTIONS = {
    "depth": "Agreement over depth",
    "table": "The score of each pair of models",
    "map": "A map of the models",
}
_READING = (
    "Raw is the mean score over pairs of models, and chance is that mean when the items are paired at random."
)
_READING_TESTS = (
    " The shift is 0 if models agree across conditions as well as they do within one, and 1 if across "
    "conditions they agree only by chance. The spread is how much better the models of one condition agree "
    "with each other than those of another."
)


def page(result: ModelComparison, names: Sequence[str]) -> Page:
    return Page(
        results=[result],
        title=" against ".join(names) if len(names) == 2 else f"{len(names)} models",
        reading=_READING if result.conditions is None else _READING + _READING_TESTS,
        pictures=[Picture(_CAPTIONS[panel], panel) for panel in result._usual_panels()],
        tables={"By layer": frame(result._by_layer())},
        methods=_methods(result),
        lines=result._method_lines(),
    )


def _methods(result: ModelComparison) -> Iterator[str]:
    settings = result.settings
    yield f"Every pair of the {len(result.names)} models was scored at each layer that they have in common."
    if settings["permutations"]:
        yield f"Each pair's chance level is its mean under shuffled pairing ({settings['design']})."
    else:
        yield "The metric's chance level is exactly 0."
    if settings["interval"] is not None:
        yield f"The {result._percent} intervals come from half-samples of the items."
    if len(result.names) > 2:
        yield "The map is the classical scaling of √(1 − s), with s the mean chance-adjusted score."
    if result.conditions is not None:
        draws = result._draws("assignments")
        if settings["paired"]:
            yield "Pairs of models that share a seed were left out of the means, where others remained."
        yield (
            "With w the mean chance-adjusted score within a condition and b that between two, the shift is "
            "the mean of 1 − b / √(w₁w₂) over pairs of conditions, and the spread is the range of w. The "
            "shift was tested less the value that each model's noise alone predicts, and over its standard "
            f"error. P-values come from {draws} of the conditions to the "
            f"models{', within pairs' if settings['paired'] else ''}, and were adjusted over layers by the "
            "largest standardised value (Westfall and Young 1993)."
        )
