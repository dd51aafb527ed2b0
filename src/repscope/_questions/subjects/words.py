"""The report on models against subjects."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from repscope._base import counted
from repscope._chance.clusters import THRESHOLD
from repscope._chance.designs import HALVES
from repscope._questions.common.report import Page, Picture
from repscope._questions.subjects.result import SubjectComparison
from repscope._show.notebook import frame

if TYPE_CHECKING:
    from pandas import DataFrame

_READING = (
    "A score is the mean over subjects. The p-value over items asks whether it could come from shuffled "
    "items, and that over subjects whether it would hold in others: claim an effect only if both pass. "
    "A model at the lower ceiling predicts a subject as well as the other subjects do."
)


def page(result: SubjectComparison, names: Sequence[str]) -> Page:
    return Page(
        results=[result],
        title=f"{counted(len(names), 'model')} against {counted(len(result.subjects), 'subject')}",
        reading=_READING,
        pictures=[
            Picture("Each model over time" if result._is_series else "Each model against the subjects")
        ],
        tables={caption: table for caption, table in _tables(result).items() if len(table)},
        methods=_methods(result),
    )


def _tables(result: SubjectComparison) -> "dict[str, DataFrame]":
    unused = ["control", "region"] if len(result.regions) == 1 else ["control"]
    if not result._is_layered:
        unused += ["best_layer", "held_out"]
    tables = {"Clusters": result.clusters, "Scores": result.to_frame().fillna({"best_layer": "–"})}
    if result.ceiling is not None and len(result.regions) > 1:
        lower, upper = result.ceiling
        tables["Ceilings"] = frame({"region": list(result.regions), "lower": lower, "upper": upper})
    tables["Differences"] = result.differences
    tables["The covariate's effects"] = result.covariate_effects
    return {
        caption: table.drop(columns=unused, errors="ignore")
        .dropna(axis="columns", how="all")
        .rename(columns=lambda name: name.replace("_", " "))
        for caption, table in tables.items()
    }


def _methods(result: SubjectComparison) -> Iterator[str]:
    settings, several = result.settings, len(result.subjects) > 1
    if several:
        yield f"A model's score is the mean over {len(result.subjects):,} subjects."
    by = "chance-adjusted" if settings["aggregate"] == "max-adjusted" else "raw"
    best = f" Each picked each model's layer anew, by its {by} score." if result._is_layered else ""
    yield (
        f"P-values over items come from {settings['design']}, each applied to all subjects at once.{best} "
        "They were adjusted over models and regions by the largest standardised score (Westfall and Young "
        "1993)."
    )
    if several:
        allowing = ", allowing for the choice of layer by random rotations" if result._is_layered else ""
        yield f"P-values over subjects come from a one-sided t-test of the score less chance{allowing}."
        yield "They were adjusted over models and regions by Holm's method."
    if result.ceiling is not None and result.ceiling[1] is not None:
        yield (
            "The noise ceiling is the mean score of each subject with the mean of the other subjects' "
            "normalised RDMs (lower), and with that of all (upper)."
        )
    if over := settings["intervals_over"]:
        sources = {"subjects": "subjects", "items": f"{HALVES} half-samples of the items"}
        yield (
            f"The {result._percent} intervals use the variance over "
            f"{' and over '.join(sources[each] for each in over)}"
            f"{', with their common noise counted once' if len(over) > 1 else ''}."
        )
        if result._is_layered:
            yield f"Their layers were chosen on half of the {' and '.join(over)}, and scored on the rest."
        if len(result.models) > 1:
            yield "Models were compared by their chance-adjusted scores, with Holm's adjustment over pairs."
    if result._effects:
        yield (
            f"The covariate's effect ({settings['covariate']}) was fitted to the chance-adjusted scores by "
            "least squares, with HC2 errors over subjects and Holm's adjustment over models and regions."
        )
    if result._unique:
        yield (
            "A model's unique part is its score with all other models as the control. Its p-values are at "
            "least those of unbiased CKA beyond their linear and smooth effects, tested by flipping the "
            "signs of items, and were multiplied by the number of models."
        )
    if result._is_series:
        yield (
            f"Each time was standardised over the permutations, and the sum of each run above {THRESHOLD} "
            "was tested against the largest such sum of each permutation. Over subjects, its best run of t "
            "statistics was tested against the best run under random rotations of the subjects. Both "
            "p-values were multiplied by the number of models."
        )
