"""`repscope directions`."""

from functools import partial
from typing import Annotated

from repscope._cli.analysis import Preprocess
from repscope._cli.columns import ColumnsFlags
from repscope._cli.flags import option
from repscope._cli.loading import PairFlags, SideA, SideB
from repscope._cli.outputs import NamedOutputs
from repscope._cli.printing import say


def command(
    a: SideA,
    b: SideB,
    /,
    *,
    show: Annotated[
        str | None, option("FILE:COLUMN", "Texts or paths of images, to show at the ends of directions.")
    ] = None,
    preprocess: Preprocess = None,
    analysis: ColumnsFlags,
    files: PairFlags,
    outputs: NamedOutputs,
) -> None:
    from repscope._cli.exhibits import exhibits_in
    from repscope._questions.directions import words
    from repscope._questions.directions.ask import compare_directions

    names = outputs.names_for([a, b])
    x, y = files.load(a, "a"), files.load(b, "b")
    exhibit = words.no_exhibit if show is None else exhibits_in(show, {"x": x, "y": y}, "--show")
    result = compare_directions(x, y, preprocess=preprocess, **analysis.keywords())
    outputs.answer(
        outputs.named(result), partial(words.page, exhibit=exhibit), names, [x, y], {"x": a, "y": b}
    )
    if show is not None and not outputs.json and outputs.report is None:
        for direction in words.exhibited(words.foremost(result), exhibit, most=1):
            say(f"\n{direction.title}: {direction.figures}")
            for sign, end in zip("+-", direction.ends, strict=True):
                say("\n".join(f"  {sign} {' '.join(shown.text.split())}" for _, shown in end))
