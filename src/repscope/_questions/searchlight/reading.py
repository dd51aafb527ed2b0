"""One subject's array, image or trials, as rows over the channels of a space."""

import os
import re
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from repscope._base import Aside, Fix, InputError, Note, listing
from repscope._compute.pool import spans
from repscope._data import Features, Stored
from repscope._data.rows.ids import are_numbers
from repscope._data.rows.names import RowNames, Trust
from repscope._io.formats.brain import is_image, open_image
from repscope._io.formats.brain_regions import Regions
from repscope._trials import Trials
from repscope._trials.crossnobis import refuse_unshared_pairs
from repscope._trials.events import read_labels, refuse_text_order
from repscope._trials.layout import TrialLayout, group_means, layout_of
from repscope._trials.missing import find_missing, first_gap
from repscope._trials.noise import LITTLE_FREEDOM
from repscope._trials.recording import Recording, read_images, read_recording
from repscope.spaces import Space

BAND_ENTRIES = 2**20  # of the channels that are taken at once, in float64
_WORD_ENDS = re.compile(r"(?<=[-_./\\ #])|(?=[-_./\\ #])")


class Rows(NamedTuple):
    """A subject's rows. An array of items has one run, with each row as an item.

    Attributes:
        values: (rows, channels), as given.
        deviations: The noise of each channel, if the channels are to be divided by it.
        has_set_order: Whether the order of the items was given, or is the only one that comes to mind.
    """

    values: np.ndarray
    layout: TrialLayout
    names: RowNames | None
    groups: tuple[str, ...] | None
    deviations: np.ndarray | None
    has_set_order: bool
    notes: list[Note]


def read_rows(subject: Any, label: str, space: Space) -> Rows:
    if isinstance(subject, Trials):
        return _of_trials(subject, label, space)
    recording = _recording(subject, label, space)
    recording.refuse_mixed_units()
    features, rows = recording.features, np.arange(recording.features.n)
    layout = TrialLayout(rows=rows, items=rows, runs=0 * rows, item_names=tuple(map(str, rows)))
    _refuse_blanks(recording, layout)
    values, names = _complete(recording), _item_names(recording) if recording.regions else features.row_names
    return Rows(values, layout, names, features.groups, None, True, list(features.notes))


def _of_trials(trials: Trials, label: str, space: Space) -> Rows:
    recording = _recording(trials.data, label, space)
    items, runs_of_files = read_labels(trials.items, "items", recording)
    runs = runs_of_files if trials.runs is None else read_labels(trials.runs, "runs", recording)[0]
    if runs is None:
        raise InputError(
            f"Trials are compared across independent runs, but runs is missing. Give the run of each trial "
            f"with {Fix(runs=...)}. Without runs, number the repeats of each item."
        )
    layout, notes = layout_of(recording.features, items, runs, order=trials.order, drop=trials.drop)
    by_name = layout_of(recording.features, items, runs, order="sorted", drop=trials.drop)[0]
    if trials.order is None and are_numbers(layout.item_names):
        layout = by_name
    has_set_order = trials.order is not None or layout.item_names == by_name.item_names
    _refuse_blanks(recording, layout)
    missing = find_missing(recording, layout.rows, refuse=not trials.drop_nan)
    layout = layout.without(missing.trials)
    refuse_unshared_pairs(layout)

    values = recording.features["layer0"]
    deviations, on_noise = _deviations(trials.noise, values, layout, space)
    if deviations is None:
        recording.refuse_mixed_units()
    notes += [*recording.features.notes, *missing.notes(), *on_noise]
    return Rows(values, layout, RowNames(layout.item_names), None, deviations, has_set_order, notes)


def _deviations(
    noise: Any, values: np.ndarray, layout: TrialLayout, space: Space
) -> tuple[np.ndarray | None, list[Note]]:
    """About the mean of an item in its run. Across runs, they would give pure noise a positive distance."""
    if noise is None:
        return None, []
    rows, cells = layout.rows, layout.cells.of_trials
    if isinstance(noise, str | os.PathLike) and not is_image(noise):
        if noise != "diag":
            raise InputError(f"noise is {str(noise)!r}, but a searchlight takes 'diag', residuals or none.")
    else:
        values = _complete(_recording(noise, "noise", space))
        rows, cells = np.arange(len(values)), np.zeros(len(values), int)
    freedom = len(rows) - cells.max() - 1
    if freedom < LITTLE_FREEDOM:
        text = (
            f"The channels were not whitened: that needs {LITTLE_FREEDOM} repeats of an item within a run, "
            f"or as many residuals with {Fix(noise=...)}, and there are {freedom}."
        )
        return None, [Aside("not-whitened", text)]
    squares = []
    for channels in spans(space.channels, BAND_ENTRIES // len(rows)):
        band = values[rows, channels].astype(np.float64)
        squares.append(np.sum((band - group_means(band, cells)[cells]) ** 2, axis=0))
    return np.sqrt(np.concatenate(squares) / freedom), []


def _complete(recording: Recording) -> np.ndarray:
    """Its values. A channel may lack them all, as those outside the brain do, but not some."""
    values = recording.features["layer0"]
    bad = ~np.isfinite(values)
    bad[:, np.isnan(values).all(axis=0)] = False
    if bad.any():
        gap = first_gap(recording, "layer0", values, bad, np.arange(len(values)), "row")
        raise InputError(f"{gap} Leave that row out, or that channel out of the space.")
    return values


def _refuse_blanks(recording: Recording, layout: TrialLayout) -> None:
    """Tools write 0 or NaN where an image has no data: outside a run's own mask, or for an absent item."""
    if recording.regions is None:
        return
    values = recording.features["layer0"]
    has_data = ((values != 0) & ~np.isnan(values))[layout.rows]
    if has_data.any() and not (by_row := has_data.any(axis=1)).all():
        raise InputError(
            f"Map {layout.rows[by_row.argmin()]} of {recording.label} (counting from 0) is 0 or NaN "
            "everywhere, as that of an item that was not shown. Leave it out."
        )
    by_run = np.array([has_data[layout.runs == run].any(axis=0) for run in range(layout.runs.max() + 1)])
    if len(odd := np.flatnonzero(by_run.any(axis=0) & ~by_run.all(axis=0))):
        raise InputError(
            f"Some runs of {recording.label} are 0 or NaN at {recording.channel('layer0', odd[0])}, and "
            f"others are not, as when their masks differ. Such places: {len(odd):,}. Use the mask that all "
            "runs share."
        )


def _item_names(recording: Recording) -> RowNames | None:
    """What differs between the names of an image's maps, or of images of one map each, unless it counts."""
    assert recording.regions is not None
    if len(recording.files) == 1:
        names, source = recording.regions.image.map_names, "the names of the maps"
    elif len(recording.files) == recording.features.n:
        names, source = recording.files, "the names of the files"
    else:
        raise InputError(
            f"{recording.label} has {len(recording.files)} images of several maps. If they are runs, "
            f"give the trials' {Fix(items=...)}. Take hemispheres and regions one at a time."
        )
    if len(set(names)) < recording.features.n:
        return None
    words = [_WORD_ENDS.split(name) for name in names]
    start, end = (_shared_count([each[::way] for each in words]) for way in (1, -1))
    own = tuple("".join(each[start : len(each) - end]) for each in words)
    if not all(own):  # one name is the beginning of the others
        own = tuple(map(os.path.basename, names))
    if len({re.sub(r"\d+", "", name) for name in own}) > 1:
        return RowNames(own, source, Trust.FOUND)
    refuse_text_order(recording.files)
    return None


def _shared_count(lists: list[list[str]]) -> int:
    """How many words they all begin with."""
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False))))


def _recording(value: Any, label: str, space: Space) -> Recording:
    """With one layer, whose columns are the channels of the space."""
    if is_image(value):
        if space._grid is None:
            raise InputError(f"{label} is a brain image, but the space was not made from one. Give a mask.")
        first = open_image(value[0] if isinstance(value, list | tuple) else value, label)
        return read_images(value, label, Regions(first, {"layer0": space._grid.places_in(first)}, []))
    if space._grid is not None and getattr(value, "ndim", 2) > 2:
        raise InputError(
            f"{label} is an array of shape {value.shape}, but must be (rows, {space.channels:,} channels). "
            "Wrap whole maps in an image, as in nibabel.Nifti1Image(array, affine)."
        )
    times = None if space.times is None else np.unique(space.times)
    recording = read_recording(value, label, times=times, may_lack_times=True)
    features, layers = recording.features, list(recording.features.stored.values())
    if len(layers) > 1 and times is None:
        raise InputError(f"{label} has the layers {listing(list(features), 3)}, but the space has no times.")
    parts = [layer.read()[:, _named_sensors(recording, layer, space)] for layer in layers]
    values = np.stack(parts, axis=2).reshape(features.n, -1) if parts[1:] else parts[0]
    if values.shape[1] != space.channels:
        raise InputError(
            f"{label} has {features.n:,} rows of {values.shape[1]:,} channels, but the space has "
            f"{space.channels:,} channels. Every subject needs the space's own mask or sensors, with one row "
            "for each item or trial."
        )
    joined = Features(values, features.row_names, rdm=False, groups=features.groups, notes=features.notes)
    return replace(recording, features=joined, channel_names=())


def _named_sensors(recording: Recording, layer: Stored, space: Space) -> list[int] | slice:
    """The columns of the space's sensors: by name, unless a table's header only counts them."""
    names = recording.channel_names or layer.header
    if not (names and space.names) or space.centres != space.channels:  # a parcel's name is no channel's
        return slice(None)
    places = {name.casefold(): place for place, name in enumerate(names)}
    wanted = list(dict.fromkeys(space.names))
    absent = [name for name in wanted if name.casefold() not in places]
    if absent == wanted and _only_count(layer.header):
        return slice(None)
    if absent:
        raise InputError(
            f"{recording.label} has no good channel for the sensors {listing(absent)}; its channels are "
            f"{listing(names)}. Name them alike. Interpolate those that are bad, or leave them out of the "
            "positions."
        )
    return [names.index(name) if name in names else places[name.casefold()] for name in wanted]


def _only_count(names: tuple[str, ...]) -> bool:
    """As do ch1, ch2 and ch3."""
    numbers = [int(digits) for name in names for digits in re.findall(r"\d+", name)]
    stems = {re.sub(r"\d+", "", name) for name in names}
    return len(stems) == 1 and len(numbers) == len(names) and bool(np.all(np.diff(numbers) == 1))
