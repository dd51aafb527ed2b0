"""`repscope metrics`."""

from repscope._cli.outputs import Json
from repscope._cli.printing import print_json, print_table


def command(*, json: Json = False) -> None:
    from repscope.metrics._table import catalogue

    entries = catalogue()
    if json:
        print_json(metrics=entries)
        return
    rows = []
    for entry in entries:
        ends = (
            (entry["bound"], entry["worst"]) if entry["lower_is_closer"] else (entry["worst"], entry["bound"])
        )
        low, high = (
            open_end if end is None else f"{end:.3g}"
            for end, open_end in zip(ends, ("-inf", "inf"), strict=True)
        )
        rows.append(
            [
                entry["name"],
                "lower" if entry["lower_is_closer"] else "higher",
                f"{low} to {high}",
                "yes" if entry["symmetric"] else "no",
                ", ".join(entry["invariant_to"]),
                ", ".join(kind for kind in entry["accepts"] if kind != "features") or "-",
            ]
        )
    print_table(["metric", "closer is", "range", "symmetric", "invariant to", "also takes"], rows)
    print()
    print_table(
        ["metric", "parameters", "when to use it"],
        [[entry["name"], ", ".join(entry["parameters"]) or "-", entry["use"]] for entry in entries],
    )
    print("\nWrite parameters as NAME:key=value,key=value. The table holds for their defaults.")
