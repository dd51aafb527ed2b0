"""`repscope trials`."""

from pathlib import Path
from typing import Annotated, Any

from repscope._base import InputError, in_context, listing
from repscope._base.files import will_write
from repscope._cli.analysis import labels_in
from repscope._cli.flags import Flags, argument, option, switch
from repscope._cli.loading import LayerAxis, Layers
from repscope._cli.printing import say, tell_notes


class TrialsFlags(Flags):
    runs: Annotated[str | None, option("FILE[:COLUMN]", "The run of each trial.")] = None
    distance: Annotated[str | None, option("NAME", "crossnobis, for RDMs.  [default: each item's mean]")] = (
        None
    )
    order: Annotated[
        str | None,
        option("HOW", "sorted, or a FILE[:COLUMN] that lists the items.  [default: as they first appear]"),
    ] = None
    drop: Annotated[list[str] | None, option("ITEM", "Leave out this item, such as rest. Repeatable.")] = None
    drop_nan: Annotated[bool, switch("Leave out trials with a missing value.")] = False
    unequal: Annotated[str | None, option("HOW", "trim or keep, for unequal numbers of trials.")] = None
    times: Annotated[
        str | None, option("FILE[:COLUMN]", "The times of an array of trials x channels x times.")
    ] = None
    mask: Annotated[str | None, option("FILE.nii", "The voxels to use.")] = None
    atlas: Annotated[str | None, option("FILE.nii", "Numbered regions, one layer each.")] = None

    def keywords(self) -> dict[str, Any]:
        times = None if self.times is None else labels_in(self.times).values
        return super().keywords() | {"runs": labels_in(self.runs), "times": times}


def command(
    file: Annotated[str, argument("FILE[:KEY]", "Arrays with one row per trial, or a NIfTI image.")],
    /,
    *,
    items: Annotated[str, option("FILE[:COLUMN]", "The item that each trial showed.")],
    out: Annotated[Path, option("FILE.safetensors", "Where to write.", "--out", "-o")],
    noise: Annotated[
        str | None, option("HOW", "Whiten by diag, shrinkage, or a FILE[:KEY] of residuals.")
    ] = None,
    flags: TrialsFlags,
    layers: Layers = None,
    layer_axis: LayerAxis = None,
) -> None:
    from repscope._data.store import check_name
    from repscope._io.formats.nifti import is_nifti
    from repscope._io.paths import split_key
    from repscope._trials import from_trials
    from repscope._trials.noise import METHODS

    check_name(out)
    will_write(out)
    if is_nifti(file) and (layers is not None or layer_axis is not None):
        raise InputError(
            "--layers and --layer-axis are for arrays. Pick an image's voxels with --mask or --atlas."
        )
    if flags.times is not None and layer_axis is None:
        layer_axis = -1
    residuals: Any = noise
    if noise is not None and noise not in METHODS:
        with in_context("--noise must be diag, shrinkage or a file of residuals. "):
            split_key(noise)
        residuals = _read(noise, None, layer_axis)
    features = from_trials(
        _read(file, layers, layer_axis), labels_in(items), noise=residuals, **flags.keywords()
    )
    features.save(out)
    tell_notes(features.notes)
    first, *others = features
    names = f" in {len(features):,} layers ({first} to {others[-1]})" if others else ""
    made = f"the {'means' if flags.distance is None else 'crossnobis distances'} of {features.n:,} items"
    say(f"Wrote {made}{names}, from {features.provenance['trials']:,} trials, to {out}")
    say(f"The items, in order: {listing(features.ids or ())}")


def _read(file: str, layers: str | None, layer_axis: int | None) -> Any:
    """An image is passed on by its name, to be read with its mask."""
    from repscope._io import Source
    from repscope._io.formats.nifti import is_nifti

    return file if is_nifti(file) else Source(file, layers=layers, layer_axis=layer_axis).load()
