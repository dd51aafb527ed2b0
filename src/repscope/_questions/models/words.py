"""The report on many models."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from repscope._base.files import PathLike
from repscope._questions.common.methods import measuring, software
from repscope._questions.common.report import Source, write_result_page
from repscope._questions.models.figure import usual_panels
from repscope._questions.models.result import ModelComparison
from repscope._show.figures.panels import one_panel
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


def write_models_report(
    result: ModelComparison, path: PathLike, provenances: Sequence[Mapping[str, Any]]
) -> None:
    # Each on its own, so that a narrow screen can stack them.
    figures = {_CAPTIONS[panel]: one_panel(result, panel, 5.4, 4.4) for panel in usual_panels(result)}
    write_result_page(
        result,
        path,
        title=" against ".join(result.names) if len(result.names) == 2 else f"{len(result.names)} models",
        reading=_READING if result.conditions is None else _READING + _READING_TESTS,
        figures=figures,
        tables={"By layer": frame(result._by_layer())},
        methods=" ".join(_methods(result)),
        sources=[Source(None, name, origin) for name, origin in zip(result.names, provenances, strict=True)],
        lines=result._method_lines(),
    )


def _methods(result: ModelComparison) -> Iterator[str]:
    settings = result.settings
    yield from measuring([result])
    yield f"Every pair of the {len(result.names)} models was scored at each layer that they have in common."
    if settings["permutations"]:
        yield f"Each pair's chance level is its mean under shuffled pairing ({settings['design']})."
    else:
        yield "The metric's chance level is exactly 0."
    if settings["interval"] is not None:
        yield f"The {100 * settings['interval']:g}% intervals come from half-samples of the items."
    if len(result.names) > 2:
        yield "The map is the classical scaling of √(1 − s), with s the mean chance-adjusted score."
    if result.conditions is not None:
        count = settings["labellings"]
        draws = f"all {count:,} assignments" if settings["all_labellings"] else f"{count - 1:,} permutations"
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
    yield software([result])
