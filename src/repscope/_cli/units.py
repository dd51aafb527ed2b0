"""`repscope units`."""

from typing import Annotated

from repscope._cli.columns import ColumnsFlags
from repscope._cli.flags import whole
from repscope._cli.loading import PairFlags, SideA, SideB
from repscope._cli.outputs import NamedOutputs


def command(
    a: SideA,
    b: SideB,
    /,
    *,
    permutations: Annotated[
        int, whole("The most shuffled pairings for a unit.", "--permutations", "-K")
    ] = 20_000,
    analysis: ColumnsFlags,
    files: PairFlags,
    outputs: NamedOutputs,
) -> None:
    from repscope._questions.units.ask import compare_units
    from repscope._questions.units.words import page

    names = outputs.names_for([a, b])
    x, y = files.load(a, "a"), files.load(b, "b")
    result = compare_units(x, y, permutations=permutations, **analysis.keywords())
    outputs.answer(outputs.named(result), page, names, [x, y], {"x": a, "y": b})
