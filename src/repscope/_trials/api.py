"""`rs.from_trials`."""

from collections import defaultdict
from typing import Any

import numpy as np

from repscope._base import Fix, InputError, Note, listing, one_of, warn
from repscope._base.progress import progress_bar
from repscope._compute import memory
from repscope._data import RDM, Features, Stored
from repscope._data.rows.names import RowNames
from repscope._trials.balance import counts_matter, level_runs, noise_sample
from repscope._trials.crossnobis import crossnobis, refuse_unshared_pairs
from repscope._trials.events import read_labels
from repscope._trials.layout import TrialLayout, group_means, layout_of
from repscope._trials.missing import find_missing, label_channels
from repscope._trials.noise import Noise, noise_of
from repscope._trials.recording import Recording, read_trials
from repscope._trials.whitening import whiten

DISTANCES = ("crossnobis",)
UNEQUAL = ("trim", "keep")

_NAN = "NaN in every trial"
_LABELS = "labels, being the same in every trial of an item or of a run"
_NOISELESS = "without noise to whiten by, as constant ones are"
_SAFE_SIZES = (1e-100, 1e100)  # between which sums of squares neither vanish nor overflow


def from_trials(
    trials: Any,
    items: Any,
    runs: Any = None,
    distance: str | None = None,
    noise: Any = None,
    *,
    order: Any = None,
    drop: Any = None,
    drop_nan: bool = False,
    unequal: str | None = None,
    times: Any = None,
    mask: Any = None,
    atlas: Any = None,
    region_names: Any = None,
) -> Features:
    """Each item's mean pattern, or the crossnobis distances between the items.

    The result has the items as ids, and one layer for each layer (region or time) of `trials`.

    Args:
        trials: A (trials, channels) array, a list or dict of them, or `Features`; MNE's epochs; a
            (trials, channels, times) array, with `times`; or a NIfTI, CIFTI or GIFTI image, its path, or a
            list of such, with one for each trial or for each run. NIfTI needs `mask` or `atlas`.
        items: The item that each trial showed. Or "FILE[:COLUMN]" of a table, such as BIDS events.tsv,
            or a list with one table for each run.
        runs: The run of each trial. The noise of different runs must be independent. Their offsets are
            kept out of the means. For crossnobis, the default is one run for each table or image.
        distance: None for means, or "crossnobis" for RDMs of squared distances, which needs `runs`.
        noise: Whitens the channels. "diag" and "shrinkage" estimate the noise from the repeats of an
            item within a run. Or give residuals, in the form of `trials` and with any number of rows.
        order: The order of the items: "sorted", a list of all of them, or "FILE[:COLUMN]" of one. The
            default is that of their first appearance.
        drop: An item, or a list of items, whose trials are left out, such as "rest". "" stands for
            the trials that have no label.
        drop_nan: Whether to leave out trials that have a missing value, and not refuse them.
        unequal: For items with unequal numbers of trials, whose means are refused if those numbers would
            shape the distances: "trim" takes equally many trials of each, and "keep" takes all.
        times: The name of each time, for an array whose last axis is time.
        mask: An image or its path, which is 0 outside the voxels or vertices to use.
        atlas: The same with a whole number for each region. The regions become the layers.
        region_names: A dict from their numbers to their names, or the path of a table such as BIDS dseg.tsv.
    """
    if distance is not None:
        one_of("distance", distance, DISTANCES)
    if unequal is not None:
        one_of("unequal", unequal, UNEQUAL)
    if not isinstance(drop_nan, bool | np.bool_):
        raise InputError(f"drop_nan is {drop_nan!r}, but must be True or False.")

    recording = read_trials(trials, times=times, mask=mask, atlas=atlas, region_names=region_names)
    items, runs_of_files = read_labels(items, "items", recording)
    runs, _ = read_labels(runs, "runs", recording)
    if distance is not None and runs is None:
        if runs_of_files is None:
            raise InputError(
                f"{Fix(distance='crossnobis')} compares independent runs, but runs is missing. Give the run "
                f"of each trial with {Fix(runs=...)}. Without runs, number the repeats of each item."
            )
        runs = runs_of_files
    layout, label_notes = layout_of(recording.features, items, runs, order=order, drop=drop)
    missing = find_missing(recording, layout.rows, refuse=not drop_nan)
    layout = layout.without(missing.trials)
    if unequal == "trim":
        layout = layout.trimmed()
    if distance is not None:
        refuse_unshared_pairs(layout)
    whitening, noise_notes = noise_of(noise, recording, layout, times=times)
    if whitening is None:
        recording.refuse_mixed_units()
    counts, counts_show = np.bincount(layout.items), False
    check_counts = distance is None and unequal is None and counts.min() < counts.max()

    layers: dict[str, Any] = {}
    dropped: dict[str, dict[str, int]] = defaultdict(dict)
    with progress_bar("Trials", len(recording.features)) as advance:
        for name, dead in missing.channels.items():
            labels = label_channels(recording.features.stored[name].read(), layout)
            values, noiseless, by_counts = _one_layer(
                recording, name, np.flatnonzero(~dead & ~labels), layout, distance, whitening, check_counts
            )
            counts_show |= by_counts
            if values is not None:
                layers[name] = values
            dropped[_NAN][name], dropped[_NOISELESS][name] = int(dead.sum()), noiseless
            dropped[_LABELS][name] = int(labels.sum())
            advance(1)

    channel_notes = _on_channels(dropped, recording, kept=list(layers))
    if not layers:
        raise InputError(f"No channel of trials is left. {' '.join(channel_notes)} Check the data.")
    notes = [*recording.features.notes, *label_notes, *missing.notes(), *channel_notes, *noise_notes]
    provenance: dict[str, Any] = {
        "trials": len(layout.rows),
        "runs": None if runs is None else len(np.unique(layout.runs)),
        "distance": distance,
        "noise": None if whitening is None else whitening.name,
    }
    if counts_show:  # for compare_subjects, which can see whether the subjects lack the same trials
        lacking = zip(layout.item_names, (counts.max() - counts).tolist(), strict=True)
        provenance["lacking"] = {item: count for item, count in lacking if count}
    if recording.features.provenance:
        provenance["source"] = recording.features.provenance
    warn(notes)
    return Features(layers, RowNames(layout.item_names), provenance=provenance, notes=notes)


def _one_layer(
    recording: Recording,
    name: str,
    channels: np.ndarray,
    layout: TrialLayout,
    distance: str | None,
    noise: Noise | None,
    check_counts: bool,
) -> tuple[Stored | RDM | None, int, bool]:
    """The layer or None; how many channels whitening left out; and whether the counts shape the means."""
    if not len(channels):
        return None, 0, False
    stored, what = recording.features.stored[name], recording.describe(name)
    rows = len(layout.rows) + 3 * len(layout.cells.counts)
    memory.require(8 * rows * len(channels) + stored.nbytes, f"Averaging {what}", "Use fewer channels.")
    values = stored.read()[np.ix_(layout.rows, channels)].astype(np.float64, copy=False)
    sizes = np.maximum(values.max(axis=0), -values.min(axis=0))
    if sizes.any() and not _SAFE_SIZES[0] < sizes.max() < _SAFE_SIZES[1]:
        raise InputError(
            f"The values of {what} reach {sizes.max():.3g}, which is unsafe to square. Rescale them."
        )

    if distance is None and layout.runs.any():
        level_runs(values, layout, what)
    cell_means = group_means(values, layout.cells.of_trials)
    patterns = group_means(values, layout.items) if distance is None else cell_means
    if check_counts:  # the sample is whitened with the means, to stay in their units
        patterns = np.concatenate([patterns, noise_sample(values, layout.items)])
    if noise is not None:
        residuals = noise.residuals(name, channels, values, cell_means)
        del values
        patterns = whiten(patterns, residuals, noise.shrink, stored.rounding * sizes, what)
    noiseless = len(channels) - patterns.shape[1]
    if noiseless == len(channels):
        return None, noiseless, False
    if distance is not None:
        return RDM(crossnobis(patterns, layout), squared=True), noiseless, False
    means, sample = np.split(patterns, [len(layout.item_names)])
    by_counts = check_counts and counts_matter(means, sample, np.bincount(layout.items), what)
    return Stored.of(means), noiseless, by_counts


def _on_channels(dropped: dict[str, dict[str, int]], recording: Recording, kept: list[str]) -> list[Note]:
    """`dropped` has, for each reason, the number of channels in each layer."""
    notes, stored = [], recording.features.stored
    for reason, counts in dropped.items():
        affected = [name for name, count in counts.items() if count]
        if not affected:
            continue
        worst = max(affected, key=counts.__getitem__)
        where = ""
        if len(stored) > 1:
            where = f" in layer {worst!r}"
        if len(affected) > 1:
            where += f", and as many or fewer in {len(affected) - 1:,} more"
        share = f"{counts[worst]:,} of {stored[worst].shape[1]:,}"
        notes.append(Note("channels-dropped", f"Dropped channels that are {reason}: {share}{where}."))
    if empty := [name for name in stored if name not in kept]:
        notes.append(
            Note("layers-without-channels", f"Layers with no channel left were left out: {listing(empty)}.")
        )
    return notes
