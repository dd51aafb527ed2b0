"""The report on single items."""

from collections.abc import Iterator, Sequence

from repscope._questions.common.report import Page, Picture
from repscope._questions.items.result import ItemComparison

_LISTED = 20  # of the best items, and of the worst
_READING = (
    "An item's score says how alike its relations to the other items are in x and in y. Its rank counts the "
    "rows of y that would fit it at least as well, so 1 is best. A mispaired item has a rank drawn at random."
)


def page(result: ItemComparison, names: Sequence[str]) -> Page:
    table = result.to_frame().iloc[result._best_first()].astype({"id": str})
    return Page(
        results=[result],
        title=f"Items of {names[0]} against {names[1]}",
        reading=_READING,
        pictures=[Picture("How often the partner is among the best rows, and each item's score and rank")],
        tables={"The best items": table[:_LISTED], "The worst items": table[::-1][:_LISTED]},
        methods=_methods(result),
        labels=("x", "y"),
    )


def _methods(result: ItemComparison) -> Iterator[str]:
    if result._layer_pairs > 1:
        yield f"The pair of layers with the best raw score was used ({' with '.join(result.layers)})."
    yield (
        "Each item was described by its profile over the other items: its row of the metric's matrix without "
        "the diagonal, or its nearest neighbours. Its score is the agreement of its two profiles. Its rank "
        "is the number of rows of the second representation that would score at least as well if they "
        "changed places with its partner, and its p-value is that rank over the number of items, with no "
        "adjustment."
    )
