"""`repscope difference`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from repscope._base import one_of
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
    with_names,
)
from repscope._cli.comparing import (
    Aggregate,
    Block,
    ControlFiles,
    ControlRank,
    ControlRdms,
    Groups,
    Memory,
    Null,
    OneMetric,
    Permutations,
    Shuffle,
    controls_in,
    load_sides,
    only_metric,
)

_SIDES = ("x", "y1", "y2")


def command(
    x: Annotated[str, typer.Argument(metavar="X", help="A file, FILE:KEY or folder of features.")],
    y1: Annotated[str, typer.Argument(metavar="Y1", help="The same items in another representation.")],
    y2: Annotated[str, typer.Argument(metavar="Y2", help="Its rival.")],
    metric: OneMetric = ["cka-unbiased"],  # noqa: B006  (never changed)
    interval: Annotated[float, typer.Option(metavar="LEVEL", help="The level of the interval.")] = 0.95,
    permutations: Permutations = 200,
    null: Null = "permutations",
    aggregate: Aggregate = "max",
    groups: Groups = None,
    shuffle: Shuffle = None,
    preprocess: Preprocess = None,
    block: Block = None,
    control: ControlFiles = None,
    control_rdm: ControlRdms = None,
    control_rank: ControlRank = None,
    rdm: Annotated[
        str | None,
        typer.Option(metavar="x,y1,y2|all", help="Which inputs are dissimilarity matrices, as x or y1,y2."),
    ] = None,
    layers_x: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Layers of X, as 'layer1?'.")
    ] = None,
    layers_y1: Annotated[str | None, typer.Option(metavar="PATTERN", help="Layers of Y1.")] = None,
    layers_y2: Annotated[str | None, typer.Option(metavar="PATTERN", help="Layers of Y2.")] = None,
    ids_x: Ids = None,
    ids_y1: Ids = None,
    ids_y2: Ids = None,
    stack_x: Stack = None,
    stack_y1: Stack = None,
    stack_y2: Stack = None,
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
    """Say whether X is closer to Y1 or to Y2."""
    from repscope._questions.difference.ask import difference

    rdms = [] if rdm is None else [one_of("--rdm", side.strip(), (*_SIDES, "all")) for side in rdm.split(",")]
    outputs = Outputs(json=json, csv=csv, plot=plot, report=report)
    check_names(names, (x, y1, y2))
    paths = dict(zip(_SIDES, (x, y1, y2), strict=True))
    own: dict[str, Sequence[Any]] = {
        "layers": (layers_x, layers_y1, layers_y2),
        "ids": (ids_x, ids_y1, ids_y2),
        "stack": (stack_x, stack_y1, stack_y2),
        "rdm": [side in rdms or "all" in rdms for side in _SIDES],
    }
    sides = load_sides((x, y1, y2), own, layer_axis=layer_axis, pool=pool)
    result = difference(
        sides[0],
        sides[1],
        sides[2],
        only_metric(metric),
        interval=interval,
        permutations=permutations,
        null=null,
        aggregate=aggregate,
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
    outputs.show(result, paths)
    result = with_names(result, names)
    if plot is not None:
        outputs.draw(result.plot())
    if report is not None:
        from repscope._questions.difference.words import write_difference_report
        from repscope._show.names import distinct_names

        files = distinct_names(_SIDES, [Path(path).name for path in paths.values()])
        write_difference_report(result, report, names or files, [side.provenance for side in sides])
