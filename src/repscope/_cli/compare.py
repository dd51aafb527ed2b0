"""`repscope compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from repscope._cli.common import (
    Csv,
    Ids,
    Json,
    LayerAxis,
    Names,
    Outputs,
    Plot,
    Pool,
    Preprocess,
    Report,
    Seed,
    Stack,
    Workers,
    check_names,
    labels_in,
    print_json,
    print_sides,
    with_names,
)
from repscope._cli.comparing import (
    Aggregate,
    Alpha,
    Block,
    ControlFiles,
    ControlRank,
    ControlRdms,
    Groups,
    LayersA,
    LayersB,
    Memory,
    Null,
    Permutations,
    Rdm,
    Shuffle,
    SideA,
    SideB,
    controls_in,
    load_sides,
    rdm_sides,
)

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._questions.pair.result import Comparison


def command(
    a: SideA,
    b: SideB,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            "--metric",
            "-m",
            metavar="METRIC",
            help="As in mknn:k=20; repeat for several.  [default: cka and mknn; with --control-rdm or "
            "a crossnobis RDM, cka and rsa; with --null moments, cka]",
        ),
    ] = None,
    permutations: Permutations = 200,
    null: Null = "permutations",
    alpha: Alpha = 0.05,
    aggregate: Aggregate = "max",
    groups: Groups = None,
    shuffle: Shuffle = None,
    preprocess: Preprocess = None,
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="An interval for the raw score, as 0.95.")
    ] = None,
    block: Block = None,
    control: ControlFiles = None,
    control_rdm: ControlRdms = None,
    control_rank: ControlRank = None,
    rdm: Rdm = None,
    layers_a: LayersA = None,
    layers_b: LayersB = None,
    ids_a: Ids = None,
    ids_b: Ids = None,
    stack_a: Stack = None,
    stack_b: Stack = None,
    layer_axis: LayerAxis = None,
    pool: Pool = None,
    seed: Seed = 0,
    workers: Workers = None,
    memory: Memory = None,
    json: Json = False,
    csv: Csv = None,
    plot: Plot = None,
    report: Report = None,
    names: Names = None,
) -> None:
    """Say how alike two representations are, beyond chance."""
    from repscope import metrics
    from repscope._questions.pair.ask import compare_all
    from repscope._scoring import Options
    from repscope._show.result import summary

    chosen = [metrics.get(name) for name in metric or ()]
    outputs = Outputs(json=json, csv=csv, plot=plot, report=report)
    check_names(names, (a, b))
    options = Options.from_keywords(
        permutations=permutations,
        null=null,
        alpha=alpha,
        aggregate=aggregate,
        preprocess=preprocess,
        groups=labels_in(groups),
        shuffle=shuffle,
        interval=interval,
        block=block,
        control=controls_in(control, control_rdm),
        control_rank=control_rank,
        rng=seed,
        workers=workers,
        memory=memory,
    )
    own = {"layers": (layers_a, layers_b), "ids": (ids_a, ids_b), "stack": (stack_a, stack_b)}
    x, y = load_sides((a, b), {**own, "rdm": rdm_sides(rdm)}, layer_axis=layer_axis, pool=pool)
    # mknn has no partial correlation, and cross-validated RDMs often have too few items for it.
    squared = any(layer.squared for side in (x, y) for layer in side.stored.values())
    usual = ["cka", "rsa"] if control_rdm or squared else ["cka", "mknn"]
    if null == "moments":
        usual = ["cka"]
    results = compare_all(x, y, chosen or [metrics.get(name) for name in usual], options)

    if json:
        print_json(results=[result.to_dict() for result in results])
    else:
        print_sides({"x": a, "y": b})
        print(summary(results))
    results = [with_names(result, names) for result in results]
    if csv is not None:
        outputs.write(*map(_table_of, results))
    if plot is not None:
        from repscope._questions.pair.figure import comparison_figure

        outputs.draw(comparison_figure(results))
    if report is not None:
        from repscope._questions.pair.words import write_comparison_report

        first, second = names or (Path(a).name, Path(b).name)
        write_comparison_report(results, report, (first, second), (x.provenance, y.provenance))


def _table_of(result: "Comparison") -> "DataFrame":
    table = result.to_frame()
    table.insert(0, "metric", result.metric)
    return table
