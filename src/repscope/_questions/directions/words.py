"""The report on directions, with the inputs at their ends."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from repscope._questions.common.report import Page, Picture
from repscope._questions.directions.method import MOST_CHANGED, READABLE
from repscope._questions.directions.result import DirectionComparison, DirectionsByLayer

_LISTED, _AT_EACH_END = 3, 5  # directions of each kind, and items
_READING = (
    "Counts are lower bounds. Shares are relative, so where one direction gains much, others lose. A "
    "direction that one side has alone may still be read from the other by a curve, or with more rows."
)


class Exhibit(NamedTuple):
    """An item as a page shows it."""

    text: str
    thumbnail: str | None = None  # a data URI


class Exhibited(NamedTuple):
    """A direction, and the ids and exhibits of the items at its high and its low end."""

    title: str
    figures: str
    ends: list[list[tuple[str | int, Exhibit]]]


Exhibits = Callable[[int], Exhibit]  # from a row of x


@dataclass(frozen=True, kw_only=True)
class DirectionsPage(Page):
    directions: dict[str, list[Exhibited]]  # by the title of their layers
    opened: str  # the title of those that are shown at first


def no_exhibit(row: int) -> Exhibit:
    return Exhibit("")


def exhibited(result: DirectionComparison, exhibit: Exhibits, most: int = _LISTED) -> Iterator[Exhibited]:
    """The first directions of each kind, with what changed before what is shared."""
    for kind in ("gained", "only_y", "only_x", "lost", "shared"):
        found = getattr(result, kind)
        for j in range(min(most, found.n)):
            figures = f"{found.share_x[j]:.1%} of x, {found.share_y[j]:.1%} of y, r = {found.r[j]:.2f}"
            ends = [
                [(found._ids[place], exhibit(int(result._rows[place]))) for place in end]
                for end in found._ends(j, _AT_EACH_END)
            ]
            yield Exhibited(f"{kind} {j}", figures, ends)


def foremost(result: DirectionComparison | DirectionsByLayer) -> DirectionComparison:
    return result._most_changed()[1] if isinstance(result, DirectionsByLayer) else result


def page(
    result: DirectionComparison | DirectionsByLayer, names: Sequence[str], exhibit: Exhibits = no_exhibit
) -> Page:
    if isinstance(result, DirectionsByLayer):
        compared, caption = (
            result.comparisons,
            "The directions of each kind, and the largest gain, over depth",
        )
    else:
        compared, caption = (result,), "Each direction's share of the variance of x and of y"
    return DirectionsPage(
        results=[result],
        title=f"Directions of {names[0]} and {names[1]}",
        reading=_READING,
        pictures=[Picture(caption)],
        methods=_methods(result),
        labels=("x", "y"),
        template="directions.html",
        directions={" with ".join(each.layers): list(exhibited(each, exhibit)) for each in compared},
        opened=" with ".join(foremost(result).layers),
    )


def _methods(result: DirectionComparison | DirectionsByLayer) -> Iterator[str]:
    settings = result.settings
    if settings["shuffle"] == "within":
        yield "The mean of each group was taken out first."
    yield (
        f"Directions were fitted to half of the items, and tested at alpha = {settings['alpha']:g} on "
        f"{settings['design']}. Shared directions were counted by one-sided t-tests of the successive pivots "
        "of the held-out covariance of the two sides' components, up to the first failure. A side's own "
        "directions are principal components of its residuals on the other, on which two halves of its "
        "columns agree by the same test, and whose R² from the other side has an upper bound under "
        f"{READABLE}. For gains and losses, the shared directions were turned to make the difference of "
        f"their shares of variance diagonal, and up to {MOST_CHANGED} at each end got Bonferroni intervals. "
        f"They count only where the two sides agree on them with an R² of {READABLE} or more."
    )
    if settings["layer_pairs"] > 1:
        yield f"Alpha was divided among the {settings['layer_pairs']} pairs of layers."
