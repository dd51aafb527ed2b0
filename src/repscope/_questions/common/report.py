"""The one writer of the questions' reports: verdict, figures, tables, notes and methods."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from repscope._base import distinct
from repscope._base.files import PathLike
from repscope._questions.common.methods import measuring, software
from repscope._questions.common.result import Answer
from repscope._show.result import Lines

if TYPE_CHECKING:
    from pandas import DataFrame


class Picture(NamedTuple):
    """A result's whole figure, or one panel on its own, so that a narrow screen can stack them."""

    caption: str
    panel: str | None = None
    inches: tuple[float, float] = (5.4, 4.4)  # of a panel
    names: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class Page:
    """What a question says on its page. The pictures are drawn for each of the results."""

    results: Sequence[Answer]
    title: str
    pictures: Sequence[Picture]
    methods: Iterable[str]  # the sentences between what was measured and the software
    reading: str = ""  # how to read the result
    tables: "Mapping[str, DataFrame]" = field(default_factory=dict)  # by their captions
    lines: Lines | None = None  # in place of those that the result prints
    labels: Sequence[str] = ()  # what the result calls its inputs, if not by their names
    template: str = "result.html"


def write_report(
    page: Page, path: PathLike, names: Sequence[str], provenances: Sequence[Mapping[str, Any]]
) -> None:
    """`names` and `provenances` are those of the inputs."""
    from repscope._show.figures.panels import one_panel
    from repscope._show.page import embed, origin, write_page

    def drawn(result: Answer, picture: Picture) -> str:
        figure: Any = (
            result.plot()
            if picture.panel is None
            else one_panel(result, picture.panel, *picture.inches, names=picture.names)
        )
        return embed(figure, f"{result.metric}: {picture.caption}")

    results = page.results
    write_page(
        page.template,
        path,
        page=page,
        results=results,
        lines=page.lines or results[0]._lines(),
        notes=distinct(note for result in results for note in result._remarks()),
        pictures=[[drawn(result, picture) for picture in page.pictures] for result in results],
        methods=" ".join([*measuring(results), *page.methods, software(results)]),
        names=names,
        origins=[origin(provenance) for provenance in provenances],
    )
