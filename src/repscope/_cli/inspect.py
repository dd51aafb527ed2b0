"""`repscope inspect`."""

from dataclasses import replace

from repscope._base import counted, listing, printable
from repscope._base.json_values import plain
from repscope._cli.loading import File, OneFileFlags
from repscope._cli.outputs import Json
from repscope._cli.printing import print_json, print_table, say


def command(file: File, /, *, loading: OneFileFlags, json: Json = False) -> None:
    from repscope._io.inspect import inspect
    from repscope._show.names import without_folders

    found = inspect(loading.source(file))
    if json:
        print_json(**plain(replace(found, provenance=without_folders(found.provenance))))
        return
    say(f"{found.path}: {found.n:,} rows, {counted(len(found.layers), 'layer')}")
    for line in found.how:
        say(f"  {line}")
    if found.first_ids is None:
        print("  No ids, so rows are matched by position.")
    else:
        say(f"  Ids start with {listing(found.first_ids)}.")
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
        say(line)
    if not found.problems:
        print("No problems found.")
