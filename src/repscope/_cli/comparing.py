"""The options that the commands which compare representations share."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from repscope._base import InputError, listing, one_of

if TYPE_CHECKING:
    from repscope._data import Features

_AGGREGATES = "max, mean, row-max, column-max, top:k=5, diagonal, matched or max-adjusted"

OneMetric = Annotated[
    list[str], typer.Option("--metric", "-m", metavar="METRIC", help="One, as in mknn:k=20.")
]
Permutations = Annotated[int, typer.Option("--permutations", "-K", metavar="N", help="Shuffled pairings.")]
Null = Annotated[
    str, typer.Option(metavar="HOW", help="permutations, or moments: approximate, and nearly free.")
]
Alpha = Annotated[float, typer.Option(metavar="A", help="The false-positive rate to allow.")]
Aggregate = Annotated[str, typer.Option(metavar="NAME", help=f"Over layer pairs: {_AGGREGATES}.")]
Groups = Annotated[
    str | None,
    typer.Option(metavar="FILE[:COLUMN]", help="A label per row; needs --shuffle.  [default: those stored]"),
]
Shuffle = Annotated[str | None, typer.Option(metavar="HOW", help="within, between, both or shift.")]
Block = Annotated[
    int | None, typer.Option(metavar="N", help="Rows per block, for a cost linear in the rows.")
]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="A budget beyond the inputs, as 2GB.")]
SideA = Annotated[
    str, typer.Argument(metavar="A", help="A file, FILE:KEY or folder of features; x in the result.")
]
SideB = Annotated[str, typer.Argument(metavar="B", help="The same items in another representation; y.")]
Rdm = Annotated[str | None, typer.Option(metavar="a|b|both", help="Which inputs are dissimilarity matrices.")]
LayersA = Annotated[str | None, typer.Option(metavar="PATTERN", help="Layers of A, as 'layer1?,layer2'.")]
LayersB = Annotated[str | None, typer.Option(metavar="PATTERN", help="Layers of B.")]
ControlFiles = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE[:KEY]", help="Variables or features to take out first; repeat for several."),
]
ControlRdms = Annotated[
    list[str] | None, typer.Option(metavar="FILE[:KEY]", help="The same, for a dissimilarity matrix.")
]
ControlRank = Annotated[
    int | None, typer.Option(metavar="N", help="The most components of a control's features to take out.")
]


def only_metric(given: Sequence[str]) -> str:
    """The option is a list only so that a repeat is refused, and does not replace the first."""
    if len(given) > 1:
        raise InputError(
            f"--metric is given as {listing(given)}, but this command takes one. Run it for each."
        )
    return given[0]


def controls_in(files: list[str] | None, rdms: list[str] | None) -> Any:
    """What `control=` takes, or None."""
    from repscope._io.controls import load_controls

    try:
        found = [control for source in files or [] for control in load_controls(source)]
        found += [control for source in rdms or [] for control in load_controls(source, rdm=True)]
    except InputError as error:
        if not re.search("--(rdm|stack|pool|layer|ids)", str(error)):
            raise
        raise InputError(
            f"{error} Those flags do not apply to a control. Give an RDM with --control-rdm; and read "
            "anything else with rs.load and its options, and save it as one file."
        ) from None
    return found or None


def load_sides(paths: Sequence[str], own: Mapping[str, Sequence[Any]], **shared: Any) -> "list[Features]":
    """Each side's file. Of the options of `load`, `own` has one value for each side."""
    from repscope._io import load

    return [
        load(path, **{name: values[place] for name, values in own.items()}, **shared)
        for place, path in enumerate(paths)
    ]


def rdm_sides(rdm: str | None) -> list[bool]:
    """Whether A, and whether B, is a dissimilarity matrix."""
    if rdm is not None:
        one_of("--rdm", rdm, ("a", "b", "both"))
    return [rdm in (side, "both") for side in "ab"]
