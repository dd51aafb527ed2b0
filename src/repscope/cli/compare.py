"""`repscope compare`."""

from pathlib import Path
from typing import Annotated

import typer

from repscope._errors import one_of
from repscope.cli._common import (
    Json,
    LayerAxis,
    Plot,
    Pool,
    Preprocess,
    Report,
    Seed,
    Workers,
    check_outputs,
    print_json,
    printable,
)

_AGGREGATES = "max, mean, row-max, column-max, top:k=5, diagonal, matched or max-adjusted"


def command(
    a: Annotated[
        str, typer.Argument(metavar="A", help="A file, FILE:KEY or folder of features; x in the result.")
    ],
    b: Annotated[str, typer.Argument(metavar="B", help="The same items in another representation; y.")],
    metric: Annotated[
        list[str] | None,
        typer.Option(
            "--metric",
            "-m",
            metavar="METRIC",
            help="As in mknn:k=20; repeat for several.  [default: cka and mknn]",
        ),
    ] = None,
    permutations: Annotated[
        int, typer.Option("--permutations", "-K", metavar="N", help="Shuffled pairings.")
    ] = 200,
    alpha: Annotated[float, typer.Option(metavar="A", help="The false-positive rate to allow.")] = 0.05,
    aggregate: Annotated[str, typer.Option(metavar="NAME", help=f"Over layer pairs: {_AGGREGATES}.")] = "max",
    groups: Annotated[
        str | None, typer.Option(metavar="FILE[:COLUMN]", help="A label per row; needs --shuffle.")
    ] = None,
    shuffle: Annotated[
        str | None, typer.Option(metavar="HOW", help="within, between, both or shift.")
    ] = None,
    preprocess: Preprocess = None,
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="An interval for the raw score, as 0.95.")
    ] = None,
    block: Annotated[
        int | None, typer.Option(metavar="N", help="Rows per block, for a cost linear in the rows.")
    ] = None,
    rdm: Annotated[
        str | None, typer.Option(metavar="a|b|both", help="Which inputs are dissimilarity matrices.")
    ] = None,
    layers_a: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Layers of A, as 'layer1?,layer2'.")
    ] = None,
    layers_b: Annotated[str | None, typer.Option(metavar="PATTERN", help="Layers of B.")] = None,
    layer_axis: LayerAxis = None,
    pool: Pool = None,
    seed: Seed = 0,
    workers: Workers = None,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="A budget beyond the inputs, as 2GB.")
    ] = None,
    json: Json = False,
    plot: Plot = None,
    report: Report = None,
) -> None:
    """Say how alike two representations are, beyond chance."""
    from repscope import metrics
    from repscope._compare.options import Options
    from repscope._compare.result import summary
    from repscope._compare.workflow import compare_all
    from repscope.io import load
    from repscope.io.labels import load_labels

    chosen = [metrics.get(name) for name in metric or ["cka", "mknn"]]
    if rdm is not None:
        one_of("--rdm", rdm, ("a", "b", "both"))
    check_outputs(plot, report)
    labels = None if groups is None else load_labels(groups)
    options = Options(
        permutations, alpha, aggregate, preprocess, labels, shuffle, interval, block, seed, workers, memory
    )
    x = load(a, layers=layers_a, layer_axis=layer_axis, pool=pool, rdm=rdm in ("a", "both"))
    y = load(b, layers=layers_b, layer_axis=layer_axis, pool=pool, rdm=rdm in ("b", "both"))
    results = compare_all(x, y, chosen, options)

    if json:
        print_json(results=[result.to_dict() for result in results])
    else:
        print(printable(f"x: {a}\ny: {b}\n\n{summary(results)}"))
    names = (Path(a).name, Path(b).name)
    if plot is not None:
        from repscope._plots.comparison import comparison_figure
        from repscope._plots.style import save_figure

        save_figure(comparison_figure(results, names), plot)
    if report is not None:
        from repscope.report.comparison import write_comparison_report

        write_comparison_report(results, report, names, (x.provenance, y.provenance))
