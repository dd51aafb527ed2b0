"""`repscope trials`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from repscope._base import InputError, counted, in_context, listing
from repscope._base.files import will_write
from repscope._cli.analysis import labels_in
from repscope._cli.flags import Flags, argument, option, several, switch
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
    mask: Annotated[str | None, option("IMAGE", "The voxels or vertices to use.")] = None
    atlas: Annotated[str | None, option("IMAGE", "Numbered regions, one layer each.")] = None
    region_names: Annotated[str | None, option("FILE", "A table of their index and name.")] = None

    def keywords(self) -> dict[str, Any]:
        times = None if self.times is None else labels_in(self.times).values
        return super().keywords() | {"times": times}


def command(
    *files: Annotated[str, argument("FILE[:KEY]...", "Arrays with one row per trial, or brain images.")],
    items: Annotated[
        list[str], several("FILE[:COLUMN]...", "The item of each trial; or a table for each run.")
    ],
    out: Annotated[Path, option("FILE.safetensors", "Where to write.", "--out", "-o")],
    noise: Annotated[
        list[str] | None, several("HOW", "Whiten by diag, shrinkage, or FILE[:KEY]... of residuals.")
    ] = None,
    flags: TrialsFlags,
    layers: Layers = None,
    layer_axis: LayerAxis = None,
) -> None:
    from repscope._data.store import check_name
    from repscope._io.formats.brain import is_image
    from repscope._io.paths import split_key
    from repscope._trials import from_trials
    from repscope._trials.noise import METHODS

    check_name(out)
    will_write(out)
    if is_image(files) and (layers is not None or layer_axis is not None):
        raise InputError(
            "--layers and --layer-axis are for arrays. Pick an image's voxels with --mask or --atlas."
        )
    if flags.times is not None and layer_axis is None:
        layer_axis = -1
    whitening: Any = noise[0] if noise else None
    if noise and (len(noise) > 1 or whitening not in METHODS):
        with in_context("--noise must be diag, shrinkage or a file of residuals. "):
            split_key(whitening)
        whitening = _read(noise, None, layer_axis)
    features = from_trials(
        _read(files, layers, layer_axis),
        items[0] if len(items) == 1 else items,
        noise=whitening,
        **flags.keywords(),
    )
    features.save(out)
    tell_notes(features.notes)
    first, *others = features
    names = f" in {len(features):,} layers ({first} to {others[-1]})" if others else ""
    made = f"the {'means' if flags.distance is None else 'crossnobis distances'} of {features.n:,} items"
    say(f"Wrote {made}{names}, from {features.provenance['trials']:,} trials, to {out}")
    say(f"The items, in order: {listing(features.ids or ())}")


def _read(files: Sequence[str], layers: str | None, layer_axis: int | None) -> Any:
    """Images are passed on by their names, to be read with their mask."""
    from repscope._io import Source
    from repscope._io.formats.brain import is_image

    if is_image(files):
        return files
    if len(files) != 1:
        raise InputError(
            f"Give brain images, or one file or folder of arrays, and not {counted(len(files), 'file')}."
        )
    return Source(files[0], layers=layers, layer_axis=layer_axis).load()
