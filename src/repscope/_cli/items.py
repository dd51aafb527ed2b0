"""`repscope items`."""

from typing import Annotated

from repscope._cli.analysis import OneMetric, ScoringFlags, only_metric
from repscope._cli.flags import option
from repscope._cli.loading import PairFlags, SideA, SideB
from repscope._cli.outputs import NamedOutputs


def command(
    a: SideA,
    b: SideB,
    /,
    *,
    metric: OneMetric = ("cka-unbiased",),
    shuffle: Annotated[str | None, option("free", "Take the rows as independent items.")] = None,
    analysis: ScoringFlags,
    files: PairFlags,
    outputs: NamedOutputs,
) -> None:
    from repscope._questions.items.ask import compare_items
    from repscope._questions.items.words import page

    names = outputs.names_for([a, b])
    x, y = files.load(a, "a"), files.load(b, "b")
    result = compare_items(x, y, only_metric(metric), shuffle=shuffle, **analysis.keywords())
    outputs.answer(outputs.named(result), page, names, [x, y], {"x": a, "y": b})
