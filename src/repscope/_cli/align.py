"""`repscope align`."""

from pathlib import Path
from typing import Annotated

from repscope._base import InputError
from repscope._base.files import will_write
from repscope._cli.columns import ColumnsFlags
from repscope._cli.flags import argument, option
from repscope._cli.loading import PairFlags, SideA
from repscope._cli.outputs import NamedOutputs
from repscope._cli.printing import print_json, say, tell_notes


def command(
    a: SideA,
    b: Annotated[str | None, argument("[B]", "The same items in the space to map into; y.")] = None,
    /,
    *,
    out: Annotated[
        Path | None, option("FILE.safetensors", "Where to write the map, or the mapped rows.", "--out", "-o")
    ] = None,
    apply: Annotated[Path | None, option("FILE", "Map the rows of A by this saved map.")] = None,
    method: Annotated[str, option("NAME", "ridge or orthogonal.")] = "ridge",
    analysis: ColumnsFlags,
    files: PairFlags,
    outputs: NamedOutputs,
) -> None:
    from repscope._questions.alignment.ask import align
    from repscope._questions.alignment.mapping import check_name
    from repscope._questions.alignment.words import page

    if out is not None:
        check_name(out)
        will_write(out)
    if apply is not None and b is None and out is not None:
        return _apply(apply, a, out, analysis.layers, files, outputs)
    if apply is not None or b is None:
        raise InputError("To fit a map, give A B -o FILE. To apply one, give --apply FILE A -o OUT.")
    names = outputs.names_for([a, b])
    x, y = files.load(a, "a"), files.load(b, "b")
    result = outputs.named(align(x, y, method, **analysis.keywords()))
    if out is not None:
        result.save(out)
    outputs.answer(result, page, names, [x, y], {"x": a, "y": b})


def _apply(
    saved: Path, a: str, out: Path, layers: str | None, files: PairFlags, outputs: NamedOutputs
) -> None:
    from repscope._data import Features
    from repscope._questions.alignment.result import Alignment

    if outputs.csv or outputs.plot or outputs.report:
        raise InputError("--csv, --plot and --report describe a fit. Leave them out with --apply.")
    alignment, x = Alignment.load(saved), files.load(a, "a")
    rows = alignment.transform(x if layers is None else x.select(layers))
    provenance = {"alignment": saved.name}
    Features(
        {alignment.layers[1]: rows}, x.row_names, groups=x.groups, provenance=provenance, rdm=False
    ).save(out)
    tell_notes(x.notes)
    if outputs.json:
        print_json(rows=len(rows), width=rows.shape[1])
    else:
        say(f"Wrote {len(rows):,} rows of width {rows.shape[1]:,} to {out}")
