"""The flags that say how to analyse: chance, controls and resources."""

from collections.abc import Sequence
from typing import Annotated, Any

from repscope._base import InputError, listing
from repscope._cli.flags import Flags, option, whole
from repscope._cli.spelling import reading

_AGGREGATES = "max, mean, row-max, column-max, top:k=5, diagonal, matched or max-adjusted"

OneMetric = Annotated[tuple[str, ...], option("METRIC", "One, as in rsa:corr=pearson.", "--metric", "-m")]
Permutations = Annotated[int, whole("Shuffled pairings.", "--permutations", "-K")]
Null = Annotated[str, option("HOW", "permutations, or moments: approximate, and nearly free.")]
Alpha = Annotated[float, option("A", "The false-positive rate to allow.")]
Aggregate = Annotated[str, option("NAME", f"Over layer pairs: {_AGGREGATES}.")]
Preprocess = Annotated[str | None, option("NAME", "platonic, unit or zscore.")]
Seed = Annotated[int, whole("Seed for everything that is drawn at random.", "--seed")]
Workers = Annotated[int | None, whole("Threads to use.  [default: all cores]")]
Memory = Annotated[str | None, option("SIZE", "A budget beyond the inputs, as 2GB.")]
Groups = Annotated[
    str | None, option("FILE[:COLUMN]", "A label per row; needs --shuffle.  [default: those stored]")
]
Shuffle = Annotated[
    str | None,
    option("HOW", "within, between or both, for groups; shift, for time; or free.  [default: from the rows]"),
]
Covariate = Annotated[str | None, option("FILE:COLUMN", "A number or one of two classes for each subject.")]


class ChanceFlags(Flags):
    permutations: Permutations = 200
    groups: Groups = None
    shuffle: Shuffle = None
    block: Annotated[int | None, whole("Rows per block, for a cost linear in the rows.")] = None

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"groups": labels_in(self.groups)}


class ControlFlags(Flags):
    control: Annotated[
        tuple[str, ...], option("FILE[:KEY]", "Variables or features to take out first; repeat for several.")
    ] = ()
    control_rdm: Annotated[
        tuple[str, ...], option("FILE[:KEY]", "The same, for a dissimilarity matrix.")
    ] = ()
    control_rank: Annotated[
        int | None, whole("Take out only this many components of a matrix, linearly.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        from repscope._io.controls import load_controls

        keywords = super().keywords()
        rdms = keywords.pop("control_rdm")
        with reading("control"):
            controls = [control for path in self.control for control in load_controls(path)]
            controls += [control for path in rdms for control in load_controls(path, rdm=True)]
        return keywords | {"control": controls or None}


class ScoringFlags(Flags):
    preprocess: Preprocess = None
    rng: Seed = 0
    workers: Workers = None
    memory: Memory = None


class AnalysisFlags(ScoringFlags, ControlFlags, ChanceFlags):
    """What every question with a null takes."""


def only_metric(given: Sequence[str]) -> str:
    """The option is a list only so that a repeat is refused, and does not replace the first."""
    if len(given) > 1:
        raise InputError(
            f"--metric is given as {listing(given)}, but this command takes one. Run it for each."
        )
    return given[0]


def labels_in(source: str | None) -> Any:
    """The labels in "FILE[:COLUMN]", or None."""
    from repscope._io.labels import load_labels

    return None if source is None else load_labels(source)
