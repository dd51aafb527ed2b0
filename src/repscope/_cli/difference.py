"""`repscope difference`."""

from pathlib import Path
from typing import Annotated

from repscope._base import one_of
from repscope._cli.analysis import Aggregate, AnalysisFlags, Null, OneMetric, only_metric
from repscope._cli.compare import Queries
from repscope._cli.flags import argument, option
from repscope._cli.loading import Ids, LayerAxis, Pool, SidesFlags, Stack
from repscope._cli.outputs import NamedOutputs

_SIDES = ("x", "y1", "y2")


class DifferenceFlags(AnalysisFlags):
    interval: Annotated[float, option("LEVEL", "The level of the interval.")] = 0.95
    null: Null = "permutations"
    aggregate: Aggregate = "max"
    queries: Queries = None


class RivalsFlags(SidesFlags):
    rdm: Annotated[
        str | None, option("x,y1,y2|all", "Which inputs are dissimilarity matrices, as x or y1,y2.")
    ] = None
    layers_x: Annotated[str | None, option("PATTERN", "Layers of X, as 'layer1?'.")] = None
    layers_y1: Annotated[str | None, option("PATTERN", "Layers of Y1.")] = None
    layers_y2: Annotated[str | None, option("PATTERN", "Layers of Y2.")] = None
    ids_x: Ids = None
    ids_y1: Ids = None
    ids_y2: Ids = None
    stack_x: Stack = None
    stack_y1: Stack = None
    stack_y2: Stack = None
    layer_axis: LayerAxis = None
    pool: Pool = None

    def is_rdm(self, side: str) -> bool:
        given = [] if self.rdm is None else self.rdm.split(",")
        named = [one_of("--rdm", each.strip(), (*_SIDES, "all")) for each in given]
        return side in named or "all" in named


def command(
    x: Annotated[str, argument("X", "A file, FILE:KEY or folder of features.")],
    y1: Annotated[str, argument("Y1", "The same items in another representation.")],
    y2: Annotated[str, argument("Y2", "Its rival.")],
    /,
    *,
    metric: OneMetric = ("cka-unbiased",),
    analysis: DifferenceFlags,
    files: RivalsFlags,
    outputs: NamedOutputs,
) -> None:
    from repscope._questions.difference.ask import difference
    from repscope._questions.difference.words import page
    from repscope._show.names import distinct_names

    paths = {"x": x, "y1": y1, "y2": y2}
    names = outputs.names_for([x, y1, y2], distinct_names(_SIDES, [Path(path).name for path in (x, y1, y2)]))
    sides = [files.load(path, side) for side, path in paths.items()]
    result = difference(sides[0], sides[1], sides[2], only_metric(metric), **analysis.keywords())
    outputs.answer(outputs.named(result), page, names, sides, paths)
