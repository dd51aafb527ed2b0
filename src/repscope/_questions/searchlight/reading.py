"""One subject's array, image or trials, as rows over the channels of a space."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from repscope._base import Aside, Fix, InputError, Note, listing
from repscope._compute.pool import spans
from repscope._data import Features
from repscope._data.rows.ids import are_numbers
from repscope._data.rows.names import RowNames
from repscope._io.formats.brain import is_image, open_image
from repscope._io.formats.brain_regions import Regions
from repscope._trials import Trials
from repscope._trials.crossnobis import refuse_unshared_pairs
from repscope._trials.events import read_labels
from repscope._trials.layout import TrialLayout, group_means, layout_of
from repscope._trials.missing import find_missing, first_gap
from repscope._trials.noise import LITTLE_FREEDOM
from repscope._trials.recording import Recording, read_images, read_recording
from repscope.spaces import Space

BAND_ENTRIES = 2**20  # of the channels that are taken at once, in float64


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
    values = _complete(recording, "row")
    layout = TrialLayout(rows=rows, items=rows, runs=0 * rows, item_names=tuple(map(str, rows)))
    return Rows(values, layout, features.row_names, features.groups, None, True, list(features.notes))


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
        values = _complete(_recording(noise, "noise", space), "row")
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


def _complete(recording: Recording, row_word: str) -> np.ndarray:
    """Its values. A channel may lack them all, as those outside the brain do, but not some."""
    values = recording.features["layer0"]
    bad = ~np.isfinite(values)
    bad[:, np.isnan(values).all(axis=0)] = False
    if bad.any():
        gap = first_gap(recording, "layer0", values, bad, np.arange(len(values)), row_word)
        raise InputError(f"{gap} Leave that {row_word} out, or that channel out of the space.")
    return values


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
    values = layers[0].read()
    if len(layers) > 1:
        picked = _named_sensors(recording, space)
        values = np.stack([layer.read()[:, picked] for layer in layers], axis=2).reshape(features.n, -1)
    if values.shape[1] != space.channels:
        raise InputError(
            f"{label} has {features.n:,} rows of {values.shape[1]:,} channels, but the space has "
            f"{space.channels:,} channels. Every subject needs the space's own mask or sensors, with one row "
            "for each item or trial."
        )
    joined = Features(values, features.row_names, rdm=False, groups=features.groups, notes=features.notes)
    return replace(recording, features=joined, channel_names=())


def _named_sensors(recording: Recording, space: Space) -> list[int] | slice:
    if not (recording.channel_names and space.names):
        return slice(None)
    wanted = list(dict.fromkeys(space.names))
    if absent := [name for name in wanted if name not in recording.channel_names]:
        raise InputError(
            f"{recording.label} has no good channel for the sensors {listing(absent)}. Interpolate those "
            "that are bad, or leave them out of the positions."
        )
    return list(map(recording.channel_names.index, wanted))
