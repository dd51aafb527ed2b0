"""`repscope geometry`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from repscope._cli.common import (
    AllRdm,
    Csv,
    File,
    Ids,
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
    print_json,
    print_table,
    printable,
)


def command(
    file: File,
    labels: Annotated[
        str | None,
        typer.Option(metavar="FILE[:COLUMN]", help="One class per row: adds collapse and a probe."),
    ] = None,
    groups: Annotated[
        str | None, typer.Option(metavar="FILE[:COLUMN]", help="One group per row, if rows are dependent.")
    ] = None,
    shuffle: Annotated[
        str | None, typer.Option(metavar="HOW", help="Move labels within or between groups, or both.")
    ] = None,
    permutations: Annotated[
        int, typer.Option("--permutations", "-K", metavar="N", help="Shuffles for each test.")
    ] = 200,
    parallel_analysis: Annotated[
        bool,
        typer.Option("--parallel-analysis", help="Count the components that beat chance. Slow."),
    ] = False,
    stability: Annotated[
        bool, typer.Option("--stability", help="Find the subspaces that survive resampling. Slow.")
    ] = False,
    layers: Layers = None,
    layer_axis: LayerAxis = None,
    pool: Pool = None,
    rdm: AllRdm = False,
    ids: Ids = None,
    stack: Stack = None,
    preprocess: Preprocess = None,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
    csv: Csv = None,
    plot: Plot = None,
    report: Report = None,
    names: Names = None,
) -> None:
    """Describe each layer's shape, beside what chance would give."""
    from repscope._base import whole_number
    from repscope._compute.pool import threads
    from repscope._io import load
    from repscope._io.labels import load_labels
    from repscope.geometry import profile
    from repscope.geometry._table import tables

    outputs = Outputs(json=json, csv=csv, plot=plot, report=report)
    check_names(names, [file])
    features = load(file, layers=layers, layer_axis=layer_axis, pool=pool, rdm=rdm, ids=ids, stack=stack)
    with threads(workers):
        result = profile(
            features,
            None if labels is None else load_labels(labels),
            permutations=permutations,
            parallel_analysis=parallel_analysis,
            stability=stability,
            preprocess=preprocess,
            groups=None if groups is None else load_labels(groups),
            shuffle=shuffle,
            rng=whole_number("--seed", seed, 0),
        )
    if json:
        print_json(**result.to_dict())
    else:
        for table in tables(result):
            print_table(table.header, table.rows)
            print()
            print_table(["column", "meaning"], table.legend)
            print()
        print(printable(result.verdict))
    for note in result.notes:
        print(printable(f"note: {note}"), file=sys.stderr)
    if csv is not None:
        outputs.write(result.to_frame())
    if plot is not None:
        outputs.draw(result.plot(names=names or None))
    if report is not None:
        from repscope.geometry._report import write_geometry_report

        settings = {
            "labels": labels and Path(labels).name,
            "groups": groups and Path(groups).name,
            "shuffle": shuffle,
            "preprocess": preprocess,
            "seed": seed,
        }
        name = names[0] if names else Path(file).name
        write_geometry_report(result, report, name, features.provenance, settings)
