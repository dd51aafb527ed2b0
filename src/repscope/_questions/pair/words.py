"""The report of one pair of representations."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from repscope._base.files import PathLike
from repscope._questions.common.methods import methods, software
from repscope._questions.pair.result import Comparison
from repscope._show.figures.panels import one_panel
from repscope._show.page import embed, origin, write_page


def write_comparison_report(
    results: Sequence[Comparison],
    path: PathLike,
    names: tuple[str, str] = ("x", "y"),
    provenances: Sequence[Mapping[str, Any]] = ({}, {}),
) -> None:
    """Write one page on these results, which are those of one pair under one or more metrics."""
    write_page(
        "comparison.html",
        path,
        names=names,
        results=results,
        beyond=results[0]._beyond(),
        control=results[0]._control_lines(),
        pictures=[_pictures(result) for result in results],
        notes=list(dict.fromkeys(note for result in results for note in result.notes)),
        origins=[origin(provenance) for provenance in provenances],
        methods=f"{methods(results)} {software(results)}",
    )


def _pictures(result: Comparison) -> list[Markup]:
    """Each on its own, so that a narrow screen can stack them."""
    pictures = []
    if result.scores.size > 1:
        table = one_panel(result, "table", 5.6, 4.4)
        pictures.append(embed(table, f"Raw {result.metric} of each pair of layers"))
    null = one_panel(result, "null", 5.2, 4.4 if pictures else 3.4, names=("x", "y"))  # the page names them
    return [*pictures, embed(null, f"The observed {result.metric} among those of shuffled pairings")]
