"""Arrays, MNE's epochs and brain images, as layers of trials by channels. MNE is not imported."""

import numbers
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, Note, listing
from repscope._data import Features, as_features
from repscope._data.arrays import as_array
from repscope._data.foreign.labelled import is_dataset
from repscope._data.rows.ids import as_ids, unboxed
from repscope._data.rows.names import RowNames, Trust
from repscope._io.formats.brain import is_image, open_image
from repscope._io.formats.brain_regions import Regions, find_regions, read_regions

# MNE's types of data channel. A stimulus channel would give the items away, and the eyes nearly so.
_BRAIN_TYPES = ("mag", "grad", "eeg", "csd", "seeg", "ecog", "dbs", "hbo", "hbr")
_NIRS_TYPES = "fnirs_"
_TIME_DECIMALS = 9  # of a second; beyond them MNE's times hold only rounding
_TIME_DIGITS = 7


@dataclass(frozen=True, eq=False, kw_only=True)
class Recording:
    """Layers of trials, and what is known of their channels.

    Attributes:
        label: The argument that they came from.
        of_times: Whether the layers are times, and so have the same channels.
        files: For a list of images, the name of each, or "" for one in memory.
        file_sizes: The number of trials in each of those.
        loaded: For epochs that rejected some as they loaded, whether each earlier one is still there.
    """

    features: Features
    label: str
    of_times: bool = False
    channel_names: tuple[str, ...] = ()
    channel_types: tuple[str, ...] = ()
    regions: Regions | None = None
    files: tuple[str, ...] = ()
    file_sizes: tuple[int, ...] = ()
    loaded: np.ndarray | None = None

    def describe(self, layer: str) -> str:
        return self.label if len(self.features) == 1 else f"{self.label}, layer {layer!r}"

    def channel(self, layer: str, column: int) -> str:
        if self.regions:
            place = self.regions.places[layer][column].tolist()
            return f"voxel {tuple(place)}" if len(place) > 1 else f"vertex {place[0]}"
        return f"channel {self.channel_names[column]!r}" if self.channel_names else f"channel {column}"

    def refuse_mixed_units(self) -> None:
        """For channels that are not whitened."""
        if len(self.channel_types) > 1:
            raise AmbiguousInput(
                f"The channels are of the types {listing(self.channel_types)}, so the type with the largest "
                f"numbers would decide the result. Pick one, as with epochs.pick({self.channel_types[0]!r}).",
                {"all types, whitened by the repeats of an item within a run": Fix(noise="diag")},
            )


def read_trials(value: Any, *, times: Any, mask: Any, atlas: Any, region_names: Any) -> Recording:
    if region_names is not None and atlas is None:
        raise InputError(f"region_names names the regions of an atlas. Give one with {Fix(atlas=...)}.")
    if getattr(value, "ndim", 0) == 1 and is_image(list(value)):  # a table's column of files
        value = list(value)
    if is_image(value):
        if times is not None:
            raise InputError(
                "times is given, but trials is an image, whose maps are the trials. Leave it out."
            )
        first = open_image(value[0] if isinstance(value, list | tuple) else value, "trials")
        return read_images(value, "trials", find_regions(first, mask, atlas, region_names))
    if mask is not None or atlas is not None:
        raise InputError(
            "A mask or an atlas picks the voxels of a brain image (.nii, .nii.gz, .gii), but trials is none. "
            "Leave it out; for regions of an array, pass a dict with the columns of each."
        )
    return read_recording(value, "trials", times=times)


def read_images(value: Any, label: str, regions: Regions) -> Recording:
    """Files of one trial each name the rows, so that a table of trials can be matched to them."""
    images = value if isinstance(value, list | tuple) else [value]
    layers, sizes = read_regions(images, label, regions)
    files = tuple(os.path.abspath(each) if isinstance(each, str | os.PathLike) else "" for each in images)
    names = None
    if all(files) and len(files) == sum(sizes) > 1:
        folder = os.path.commonpath(files)
        names = RowNames(tuple(os.path.relpath(file, folder) for file in files), "the files", Trust.POSSIBLE)
    features = Features(layers, names, notes=regions.notes)
    return Recording(features=features, label=label, regions=regions, files=files, file_sizes=tuple(sizes))


def read_recording(value: Any, label: str, *, times: Any, may_lack_times: bool = False) -> Recording:
    """With `may_lack_times`, a single matrix is accepted although there are `times`."""
    if hasattr(value, "get_data") and hasattr(value, "times"):
        return _epochs(value, label, times)
    shape = tuple(getattr(value.measurements if is_dataset(value) else value, "shape", ()))
    if len(shape) == 3 and times is None:
        raise InputError(
            f"{label} has shape {shape}, and which axis is which is never guessed. For (trials, channels, "
            f"times), name the times, as in times=range({shape[2]}). Otherwise pass "
            "rs.Features(array, layer_axis=N)."
        )
    features = Features(value, layer_axis=2) if len(shape) == 3 else as_features(value, label)
    for name, layer in features.stored.items():
        if layer.kind != "features":
            raise InputError(
                f"{label}, layer {name!r} is a precomputed {layer.kind} matrix, but must have one row per "
                "trial and one column per channel."
            )
    if times is None or (may_lack_times and len(features) == 1):
        return Recording(features=features, label=label)
    return Recording(features=_named_by(features, times, label), label=label, of_times=True)


def _epochs(epochs: Any, label: str, times: Any) -> Recording:
    before = np.array(getattr(epochs, "selection", ()))
    values = as_array(epochs.get_data(), label)
    if values.ndim != 3:
        raise InputError(
            f"{label} is a {type(epochs).__name__} with data of shape {values.shape}, but must be epochs: "
            "(trials, channels, times)."
        )
    names = tuple(getattr(epochs, "ch_names", ()))
    types, notes = [], []
    if hasattr(epochs, "get_channel_types"):
        found, bad = epochs.get_channel_types(), epochs.info["bads"]
        of_brain = [kind in _BRAIN_TYPES or kind.startswith(_NIRS_TYPES) for kind in found]
        good = [place for place, name in enumerate(names) if of_brain[place] and name not in bad]
        if not good:
            raise InputError(
                f"{label} has no good channel of brain data: its types are {listing(sorted(set(found)))}, "
                f"and {len(bad):,} are marked bad. Set the types, or pass epochs.get_data() with "
                "times=epochs.times."
            )
        if len(good) < len(names):
            others = [name for place, name in enumerate(names) if place not in good]
            which = f"{len(others):,} of {len(names):,} ({listing(others)})"
            text = f"Dropped channels that are marked bad or hold no brain data: {which}."
            notes = [Note("channels-dropped", text)]
            values = values[:, good]
        names, types = tuple(names[place] for place in good), [found[place] for place in good]
    features = Features(values, layer_axis=2, notes=notes)
    return Recording(
        features=_named_by(features, epochs.times if times is None else times, label),
        label=label,
        of_times=True,
        channel_names=names,
        channel_types=tuple(dict.fromkeys(types)),
        loaded=np.isin(before, epochs.selection) if len(before) > len(values) else None,
    )


def _named_by(features: Features, times: Any, label: str) -> Features:
    times = unboxed(times)
    if isinstance(times, str) or not hasattr(times, "__len__"):
        raise InputError(f"times is {times!r}, but must be a list with the name of each time.")
    if len(times) != len(features):
        raise InputError(
            f"times has {len(times):,} entries, but {label} has {len(features):,} times, each of shape "
            f"{next(iter(features.stored.values())).shape}. The array must be (trials, channels, times)."
        )
    names = as_ids([_rounded(time) for time in times], len(times), "times")
    if len(set(names)) < len(names):
        raise InputError(f"times has repeats, among {listing(names)}. Give each time a name of its own.")
    if set(names) == set(features):
        return features  # named so already, perhaps in another order
    layers = dict(zip(names, features.stored.values(), strict=True))
    return Features(layers, features.row_names, provenance=features.provenance, notes=features.notes)


def _rounded(time: Any) -> Any:
    """0.30000000000000004 is called 0.3."""
    if not isinstance(time, numbers.Real) or float(time).is_integer():
        return time
    return float(f"{round(float(time), _TIME_DECIMALS):.{_TIME_DIGITS}g}")
