"""`repscope trials`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from repscope._base import InputError, listing
from repscope._cli.common import LayerAxis, Layers, labels_in, printable


def command(
    file: Annotated[
        str, typer.Argument(metavar="FILE[:KEY]", help="Arrays with one row per trial, or a NIfTI image.")
    ],
    items: Annotated[str, typer.Option(metavar="FILE[:COLUMN]", help="The item that each trial showed.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE.safetensors", help="Where to write.")],
    runs: Annotated[str | None, typer.Option(metavar="FILE[:COLUMN]", help="The run of each trial.")] = None,
    distance: Annotated[
        str | None, typer.Option(metavar="NAME", help="crossnobis, for RDMs.  [default: each item's mean]")
    ] = None,
    noise: Annotated[
        str | None,
        typer.Option(metavar="HOW", help="Whiten by diag, shrinkage, or a FILE[:KEY] of residuals."),
    ] = None,
    order: Annotated[
        str | None,
        typer.Option(
            metavar="HOW",
            help="sorted, or a FILE[:COLUMN] that lists the items.  [default: as they first appear]",
        ),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="Leave out this item, such as rest. Repeatable.")
    ] = None,
    drop_nan: Annotated[
        bool, typer.Option("--drop-nan", help="Leave out trials with a missing value.")
    ] = False,
    times: Annotated[
        str | None,
        typer.Option(metavar="FILE[:COLUMN]", help="The times of an array of trials x channels x times."),
    ] = None,
    mask: Annotated[str | None, typer.Option(metavar="FILE.nii", help="The voxels to use.")] = None,
    atlas: Annotated[
        str | None, typer.Option(metavar="FILE.nii", help="Numbered regions, one layer each.")
    ] = None,
    layers: Layers = None,
    layer_axis: LayerAxis = None,
) -> None:
    """Turn trials into one pattern per item, or into crossnobis RDMs."""
    from repscope._data.store import check_name
    from repscope._io.formats.nifti import is_nifti
    from repscope._io.paths import split_key
    from repscope._trials import from_trials
    from repscope._trials.noise import METHODS

    check_name(out)
    if is_nifti(file) and (layers is not None or layer_axis is not None):
        raise InputError(
            "--layers and --layer-axis are for arrays. Pick an image's voxels with --mask or --atlas."
        )
    if times is not None and layer_axis is None:
        layer_axis = -1
    residuals: Any = noise
    if noise is not None and noise not in METHODS:
        try:
            split_key(noise)
        except InputError as error:
            raise InputError(f"--noise must be diag, shrinkage or a file of residuals. {error}") from None
        residuals = _read(noise, None, layer_axis)
    trials = _read(file, layers, layer_axis)
    if out.exists() and split_key(file)[0].samefile(out):
        raise InputError(f"--out is {out}, which holds the trials. Give another name.")
    features = from_trials(
        trials,
        labels_in(items),
        labels_in(runs),
        distance,
        residuals,
        order=order,
        drop=drop or None,
        drop_nan=drop_nan,
        times=None if times is None else labels_in(times).values,
        mask=mask,
        atlas=atlas,
    )
    features.save(out)
    for note in features.notes:
        print(printable(f"note: {note}"), file=sys.stderr)
    first, *others = features
    names = f" in {len(features):,} layers ({first} to {others[-1]})" if others else ""
    made = f"the {'means' if distance is None else 'crossnobis distances'} of {features.n:,} items"
    print(printable(f"Wrote {made}{names}, from {features.provenance['trials']:,} trials, to {out}"))
    print(printable(f"The items, in order: {listing(features.ids or ())}"))


def _read(file: str, layers: str | None, layer_axis: int | None) -> Any:
    """An image is passed on by its name, to be read with its mask."""
    from repscope._io import load
    from repscope._io.formats.nifti import is_nifti

    return file if is_nifti(file) else load(file, layers=layers, layer_axis=layer_axis)
