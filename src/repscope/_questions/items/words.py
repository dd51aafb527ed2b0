"""The report on single items."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from repscope._base.files import PathLike
from repscope._questions.common.methods import measuring, software
from repscope._questions.common.report import Source, write_result_page
from repscope._questions.items.result import ItemComparison

_LISTED = 20  # of the best items, and of the worst
_READING = (
    "An item's score says how alike its relations to the other items are in x and in y. Its rank counts the "
    "rows of y that would fit it at least as well, so 1 is best. A mispaired item has a rank drawn at random."
)


def write_items_report(
    result: ItemComparison, path: PathLike, names: Sequence[str], provenances: Sequence[Mapping[str, Any]]
) -> None:
    table = result.to_frame().iloc[result._best_first()].astype({"id": str})
    write_result_page(
        result,
        path,
        title=f"Items of {names[0]} against {names[1]}",
        reading=_READING,
        figures={
            "How often the partner is among the best rows, and each item's score and rank": result.plot()
        },
        tables={"The best items": table[:_LISTED], "The worst items": table[::-1][:_LISTED]},
        methods=" ".join(_methods(result)),
        sources=list(map(Source, "xy", names, provenances)),
    )


def _methods(result: ItemComparison) -> Iterator[str]:
    yield from measuring([result])
    if result.settings["layer_pairs"] > 1:
        yield f"The pair of layers with the best raw score was used ({' with '.join(result.layers)})."
    yield (
        "Each item was described by its profile over the other items: its row of the metric's matrix without "
        "the diagonal, or its nearest neighbours. Its score is the agreement of its two profiles. Its rank "
        "is the number of rows of the second representation that would score at least as well if they "
        "changed places with its partner, and its p-value is that rank over the number of items, with no "
        "adjustment."
    )
    yield software([result])
