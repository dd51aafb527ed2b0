"""The page that most results share: verdict, figures, tables, notes and methods."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from repscope._base.files import PathLike
from repscope._questions.common.result import Answer
from repscope._show.page import embed, origin, write_page

if TYPE_CHECKING:
    from pandas import DataFrame


class Source(NamedTuple):
    """One input: what the result calls it, what its file is called, and the file's provenance."""

    label: str | None
    name: str
    provenance: Mapping[str, Any]


def write_result_page(
    result: Answer,
    path: PathLike,
    *,
    title: str,
    reading: str,
    figures: Mapping[str, Any],
    tables: "Mapping[str, DataFrame]",
    methods: str,
    sources: Sequence[Source],
    lines: Sequence[tuple[str, str]] | None = None,
) -> None:
    """`reading` says how to read the result. matplotlib's figures, and tables, are by their captions."""
    write_page(
        "result.html",
        path,
        title=title,
        metric=result.metric,
        verdict=result._verdict(),
        lines=result._lines() if lines is None else lines,
        notes=result.notes,
        reading=reading,
        pictures=[embed(figure, caption) for caption, figure in figures.items()],
        tables={caption: table.to_dict("split") for caption, table in tables.items()},
        methods=methods,
        sources=[(source.label, source.name, origin(source.provenance)) for source in sources],
    )
