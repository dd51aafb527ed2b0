"""`repscope inspect`."""

from repscope._cli.common import (
    AllRdm,
    File,
    Ids,
    Json,
    LayerAxis,
    Layers,
    Pool,
    Stack,
    print_json,
    print_table,
    printable,
)


def command(
    file: File,
    layers: Layers = None,
    layer_axis: LayerAxis = None,
    pool: Pool = None,
    rdm: AllRdm = False,
    ids: Ids = None,
    stack: Stack = None,
    json: Json = False,
) -> None:
    """Show how a file is read, and what is wrong with it."""
    from repscope._base import listing
    from repscope._base.json_values import plain
    from repscope._io.inspect import inspect
    from repscope._io.source import Source

    source = Source(file, layers=layers, layer_axis=layer_axis, pool=pool, rdm=rdm, ids=ids, stack=stack)
    found = inspect(source)
    if json:
        print_json(**plain(found))
        return
    count = len(found.layers)
    print(printable(f"{found.path}: {found.n:,} rows, {count:,} layer{'s' * (count > 1)}"))
    for line in found.how:
        print(printable(f"  {line}"))
    if found.first_ids is None:
        print("  No ids, so rows are matched by position.")
    else:
        print(printable(f"  Ids start with {listing(found.first_ids)}."))
    for key, value in found.provenance.items():
        print(printable(f"  {key}: {value}")[:300])
    print()
    print_table(
        ["layer", "kind", "shape", "type", "min", "max", "constant columns", "repeated rows"],
        (
            [
                layer.name,
                layer.kind,
                " x ".join(map(str, layer.shape)),
                layer.dtype,
                *("-" if value is None else f"{value:.4g}" for value in (layer.low, layer.high)),
                *("-" if value is None else value for value in (layer.constant_columns, layer.repeated_rows)),
            ]
            for layer in found.layers
        ),
    )
    print()
    for line in [f"note: {note}" for note in found.notes] + [f"problem: {text}" for text in found.problems]:
        print(printable(line))
    if not found.problems:
        print("No problems found.")
