"""The report on units."""

from collections.abc import Sequence

from repscope._questions.common.report import Page, Picture
from repscope._questions.units.result import UnitComparison

_LISTED = 30
_READING = (
    "Shuffled rows alone would give every unit a partner if x and y only spanned the same space, so a unit "
    "must also beat a random rotation of y. Units count from 0."
)


def page(result: UnitComparison, names: Sequence[str]) -> Page:
    methods = (
        "Each unit of the first representation was scored by its largest absolute correlation with a unit of "
        "the second. Its p-value is the larger of two: that of a sequential test with up to "
        f"{result.settings['design']} (Besag and Clifford 1991), and a Bonferroni bound on that of a random "
        "rotation of the second representation. The false discovery rate was held at "
        f"{result.settings['alpha']:g} (Benjamini and Hochberg 1995)."
    )
    return Page(
        results=[result],
        title=f"Units of {names[0]} against {names[1]}",
        reading=_READING,
        pictures=[Picture("Each unit's largest correlation, and whether it has a partner")],
        tables={
            "The best pairs": result.to_frame()
            .iloc[result._best_first()[:_LISTED]]
            .astype({"unit": str, "partner": str})
        },
        methods=[methods],
        labels=("x", "y"),
    )
