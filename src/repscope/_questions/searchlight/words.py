"""The report on a searchlight."""

from collections.abc import Iterator, Sequence

from repscope._base import counted
from repscope._questions.common.report import Page, Picture
from repscope._questions.searchlight.result import SearchlightMaps

_LISTED = 50
_READING = (
    "A coloured centre passes every test, with alpha as the chance of any false centre in all the maps. "
    "It shows an effect somewhere in its neighbourhood, so a cluster is wider than its source."
)
_SECOND = {
    "subjects": "The t statistic of the subjects' scores less chance was tested by {:,} sign flips.",
    "runs": "The sum of the products of different runs' patterns was tested by {:,} sign flips of runs.",
}


def page(result: SearchlightMaps, names: Sequence[str]) -> Page:
    tables = {"Peaks": result.peaks, "Peaks of the covariate's effect": result.covariate_effects}
    return Page(
        results=[result],
        title=f"A searchlight in {counted(len(result.subjects), 'subject')}",
        reading=_READING,
        pictures=[Picture("The significant centres, and the null of the maximum")],
        tables={
            caption: table.groupby("model", sort=False)
            .head(_LISTED)
            .drop(columns="control", errors="ignore")
            .dropna(axis="columns", how="all")
            for caption, table in tables.items()
            if len(table)
        },
        methods=_methods(result),
    )


def _methods(result: SearchlightMaps) -> Iterator[str]:
    settings = result.settings
    yield f"The searchlight took {settings['distance']} distances in {settings['space']}."
    if "design" in settings:
        yield (
            f"The mean score over subjects was standardised by {settings['design']}, each of which served "
            "all subjects and centres, and picked each model's best layer anew."
        )
    if settings["second_test"]:
        yield _SECOND[settings["second_test"]].format(settings["second_draws"])
    if settings["covariate"]:
        yield (
            f"The covariate's effect ({settings['covariate']}) was tested in both directions, by a wild "
            "bootstrap of its t statistic with HC2 errors, and by any draws over items."
        )
    if settings["correction"] == "tfce":
        yield "Maps were enhanced by TFCE, with H = 2 and E = 0.5 (Smith and Nichols 2009)."
    yield (
        "Each p-value is family-wise, against the largest statistic of each draw over all centres and "
        f"models. A centre is significant if it passes every test at {result.alpha:g}."
    )
