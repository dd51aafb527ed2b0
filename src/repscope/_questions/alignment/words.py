"""The report on a map."""

from collections.abc import Sequence

from repscope._questions.alignment.result import Alignment
from repscope._questions.common.report import Page, Picture

_READING = (
    "Each held-out row of x was mapped, and then searched the held-out rows of y by cosine. Finding the "
    "partner is easier than keeping its neighbours, and both are harder in a larger collection."
)
_FITS = {
    "ridge": "The penalty was chosen by leaving out one row, group or stretch of time at a time.",
    "orthogonal": "The map is orthogonal, with one scale.",
}


def page(result: Alignment, names: Sequence[str]) -> Page:
    scoring = (
        f"It was scored on {result.settings['design']}, after a fit to the others, and then fitted to all. "
        "The p-value is that of a cluster-robust t-test on the products of mapped and true rows."
    )
    return Page(
        results=[result],
        title=f"A map from {names[0]} to {names[1]}",
        reading=_READING,
        pictures=[Picture("How often the partner is among the first rows found")],
        methods=[_FITS[result.settings["method"]], scoring],
        labels=("x", "y"),
    )
