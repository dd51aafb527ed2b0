"""`repscope compare`."""

from typing import TYPE_CHECKING, Annotated, Any

from repscope._cli.analysis import Aggregate, Alpha, AnalysisFlags, Null
from repscope._cli.flags import option, whole
from repscope._cli.loading import PairFlags, SideA, SideB
from repscope._cli.outputs import NamedOutputs, heading
from repscope._cli.printing import say

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._data import Features
    from repscope._questions.pair.result import Comparison

_METRICS = (
    "As in mknn:k=20; repeat for several.  [default: cka-unbiased and mknn; rsa in place of mknn with "
    "--control-rdm or a crossnobis RDM; cka-unbiased alone with --null moments, and mknn alone "
    "with --queries]"
)

Queries = Annotated[int | None, whole("Score only so many random rows, among all: for a huge gallery.")]


class CompareFlags(AnalysisFlags):
    null: Null = "permutations"
    alpha: Alpha = 0.05
    aggregate: Aggregate = "max"
    interval: Annotated[float | None, option("LEVEL", "An interval for the raw score, as 0.95.")] = None
    queries: Queries = None


def command(
    a: SideA,
    b: SideB,
    /,
    *,
    metric: Annotated[list[str] | None, option("METRIC", _METRICS, "--metric", "-m")] = None,
    analysis: CompareFlags,
    files: PairFlags,
    outputs: NamedOutputs,
) -> None:
    from repscope import metrics
    from repscope._questions.common.report import write_report
    from repscope._questions.pair.ask import compare_all
    from repscope._questions.pair.words import page
    from repscope._scoring import Options
    from repscope._show.result import summary

    chosen = [metrics.get(name) for name in metric or ()]
    names = outputs.names_for([a, b])
    options = Options.from_keywords(**analysis.keywords())
    x, y = files.load(a, "a"), files.load(b, "b")
    chosen = chosen or [metrics.get(name) for name in _usual_metrics(analysis, x, y)]
    results = [outputs.named(result) for result in compare_all(x, y, chosen, options)]
    outputs.deliver(
        show=lambda: say(heading({"x": a, "y": b}) + summary(results)),
        content=lambda: {"results": [result.to_dict() for result in results]},
        tables=lambda: [_table_of(result) for result in results],
        figure=lambda: _figure_of(results),
        report=lambda path: write_report(page(results, names), path, names, [x.provenance, y.provenance]),
    )


def _usual_metrics(analysis: CompareFlags, *sides: "Features") -> list[str]:
    import numpy as np

    from repscope.metrics._table import usual_metrics

    if analysis.queries is not None:
        return ["mknn"]
    layers = [layer for side in sides for layer in side.stored.values()]
    if any(layer.kind == "rdm" and np.isnan(layer.read()).any() for layer in layers):
        return ["rsa"]  # no other takes missing pairs
    # mknn has no partial correlation, and cross-validated RDMs often have too few items for it.
    squared = any(layer.squared for layer in layers)
    return usual_metrics(analysis.null == "moments", of_matrices=bool(analysis.control_rdm) or squared)


def _table_of(result: "Comparison") -> "DataFrame":
    table = result.to_frame()
    table.insert(0, "metric", result.metric)
    return table


def _figure_of(results: "list[Comparison]") -> Any:
    from repscope._questions.pair.figure import stacked

    return stacked(*(result._layout(result._names) for result in results))
