"""`repscope models`."""

from typing import Annotated

import typer

from repscope._cli.common import (
    AllRdm,
    Csv,
    Json,
    LayerAxis,
    Layers,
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
    renamed,
)
from repscope._cli.comparing import (
    Alpha,
    Block,
    ControlFiles,
    ControlRank,
    ControlRdms,
    Groups,
    Memory,
    OneMetric,
    Shuffle,
    controls_in,
    only_metric,
)


def command(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="One file or folder of features for each model.")
    ],
    metric: OneMetric = ["cka-unbiased"],  # noqa: B006  (never changed)
    conditions: Annotated[
        str | None, typer.Option(metavar="FILE[:COLUMN]", help="A label per model, such as its recipe.")
    ] = None,
    paired: Annotated[
        str | None, typer.Option(metavar="FILE[:COLUMN]", help="A label per model, such as a shared seed.")
    ] = None,
    permutations: Annotated[
        int, typer.Option("--permutations", "-K", metavar="N", help="Of the models' conditions.")
    ] = 9_999,
    alpha: Alpha = 0.05,
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="An interval for each raw score, as 0.95.")
    ] = None,
    groups: Groups = None,
    shuffle: Shuffle = None,
    preprocess: Preprocess = None,
    block: Block = None,
    control: ControlFiles = None,
    control_rdm: ControlRdms = None,
    control_rank: ControlRank = None,
    rdm: AllRdm = False,
    layers: Layers = None,
    layer_axis: LayerAxis = None,
    pool: Pool = None,
    stack: Stack = None,
    seed: Seed = 0,
    workers: Workers = None,
    memory: Memory = None,
    json: Json = False,
    csv: Csv = None,
    plot: Plot = None,
    report: Report = None,
    names: Names = None,
) -> None:
    """Compare many models layer by layer, and test whether their conditions differ."""
    from repscope._io import load
    from repscope._io.model_files import load_model_labels, name_files
    from repscope._questions.models.ask import compare_models

    outputs = Outputs(json=json, csv=csv, plot=plot, report=report)
    check_names(names, files)
    paths = name_files(files)
    models = {
        name: load(path, layers=layers, layer_axis=layer_axis, pool=pool, rdm=rdm, stack=stack)
        for name, path in renamed(paths, names).items()
    }
    result = compare_models(
        models,
        only_metric(metric),
        conditions=None if conditions is None else load_model_labels(conditions, paths),
        paired=None if paired is None else load_model_labels(paired, paths),
        permutations=permutations,
        alpha=alpha,
        interval=interval,
        groups=labels_in(groups),
        shuffle=shuffle,
        preprocess=preprocess,
        block=block,
        control=controls_in(control, control_rdm),
        control_rank=control_rank,
        rng=seed,
        workers=workers,
        memory=memory,
    )
    outputs.show(result, {})
    if plot is not None:
        outputs.draw(result.plot())
    if report is not None:
        from repscope._questions.models.words import write_models_report

        write_models_report(result, report, [model.provenance for model in models.values()])
