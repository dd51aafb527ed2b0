"""`repscope items`."""

from pathlib import Path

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
    with_names,
)
from repscope._cli.comparing import (
    LayersA,
    LayersB,
    Memory,
    OneMetric,
    Rdm,
    SideA,
    SideB,
    load_sides,
    only_metric,
    rdm_sides,
)


def command(
    a: SideA,
    b: SideB,
    metric: OneMetric = ["cka"],  # noqa: B006  (never changed)
    preprocess: Preprocess = None,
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
    """Say which items agree, and which may be mispaired."""
    from repscope._questions.items.ask import compare_items

    outputs = Outputs(json=json, csv=csv, plot=plot, report=report)
    check_names(names, (a, b))
    own = {"layers": (layers_a, layers_b), "ids": (ids_a, ids_b), "stack": (stack_a, stack_b)}
    x, y = load_sides((a, b), {**own, "rdm": rdm_sides(rdm)}, layer_axis=layer_axis, pool=pool)
    result = compare_items(
        x, y, only_metric(metric), preprocess=preprocess, rng=seed, workers=workers, memory=memory
    )
    outputs.show(result, {"x": a, "y": b})
    result = with_names(result, names)
    if plot is not None:
        outputs.draw(result.plot())
    if report is not None:
        from repscope._questions.items.words import write_items_report

        write_items_report(
            result, report, names or (Path(a).name, Path(b).name), (x.provenance, y.provenance)
        )
