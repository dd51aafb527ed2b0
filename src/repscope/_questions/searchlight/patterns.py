"""Every subject's patterns, kept in a scratch file so that memory does not grow with the subjects."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

import numpy as np

from repscope._base import InputError, Note, counted, in_context
from repscope._base.progress import advance
from repscope._compute.pool import spans
from repscope._data import Features
from repscope._questions.common.named import label_of
from repscope._questions.searchlight.reading import BAND_ENTRIES, Rows, read_rows
from repscope._trials import Trials
from repscope._trials.layout import group_means
from repscope.spaces import Space

_SAMPLED_CHANNELS = 256
_ROUNDING = 1e-12  # of a channel's size: what taking a mean off equal values can leave


@dataclass(frozen=True, eq=False, kw_only=True)
class Subject:
    """One subject's mean of each item in each run, less that of the run's first item, in float32.

    Attributes:
        present: Whether each run has each item. An array of items has one run.
        is_live: Whether each channel has data. The others hold 0.
        unit: What the values were divided by, so that their squares fit float32.
        sample: The mean over runs at some channels, with the items' names. It stands for the subject where
            rows are matched and checked.
    """

    label: str
    file: IO[bytes]
    offset: int
    present: np.ndarray
    is_live: np.ndarray
    unit: float
    sample: Features
    has_set_order: bool

    @property
    def runs(self) -> int:
        return len(self.present)

    def read(self, channels: np.ndarray) -> np.ndarray:
        """(channels, runs, items). The file is mapped anew, so that no page of it stays resident."""
        shape = (len(self.is_live), *self.present.shape)
        return np.asarray(np.memmap(self.file, np.float32, "r", self.offset, shape)[channels])


def sampled_channels(is_live: np.ndarray) -> np.ndarray:
    live = np.flatnonzero(is_live)
    return live[:: -(-len(live) // _SAMPLED_CHANNELS)]


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    """It has no name, so nothing is left of it however the process ends."""
    try:
        with TemporaryFile() as file:
            yield file
    except OSError as error:
        raise InputError(
            f"Cannot keep the subjects' patterns in {gettempdir()}: {error.strerror or error}. Set the "
            "environment variable TMPDIR to a folder with room for them."
        ) from error


def read_subjects(subjects: Mapping[str, Any], space: Space, file: IO[bytes]) -> list[Subject]:
    group: list[Subject] = []
    for name, subject in subjects.items():
        label = label_of(name, "subject")
        is_among_trials = isinstance(subject, Trials) and len(subjects) > 1
        with in_context(f"{label}: " if is_among_trials else ""):
            own = _written(read_rows(subject, "data" if is_among_trials else label, space), label, file)
        for earlier in group:
            _refuse_twin(own, earlier)
        if group:
            _refuse_other_items(own, group[0])
            _refuse_other_channels(own, group[0], space)
        group.append(own)
        advance(1 / len(subjects))
    return group


def _written(rows: Rows, label: str, file: IO[bytes]) -> Subject:
    layout, cells, width = rows.layout, rows.layout.cells, rows.values.shape[1]
    present = layout.counts().toarray() > 0
    firsts = np.searchsorted(cells.runs, cells.runs)  # for each cell, the first of its run
    bands = spans(width, BAND_ENTRIES // max(len(layout.rows), present.size))

    def differences(channels: Any) -> np.ndarray:
        values = rows.values[:, channels][layout.rows].astype(np.float64)
        least = _ROUNDING * np.abs(values).max(axis=0)
        means = group_means(values, cells.of_trials)
        means -= means[firsts]
        has_data = np.abs(means).max(axis=0) > least
        if rows.deviations is not None:
            has_data &= rows.deviations[channels] > least
            means /= np.where(has_data, rows.deviations[channels], 1)
        means[:, ~has_data] = 0
        return means

    sizes = np.concatenate([np.abs(differences(band)).max(axis=0) for band in bands])
    if not sizes.any():
        why = "" if rows.deviations is None else ", and has noise to be whitened by"
        raise InputError(
            f"No channel of {label} differs between the items{why}. Check the data and the mask."
        )
    unit = 2.0 ** np.frexp(sizes.max())[1]  # a power of two keeps ties between whole numbers
    offset = file.seek(0, 2)
    for band in bands:
        block = np.zeros((band.stop - band.start, *present.shape), np.float32)
        block[:, cells.runs, cells.items] = differences(band).T / unit
        file.write(block.data)
    file.flush()

    means = group_means(differences(sampled_channels(sizes > 0)) / unit, cells.items).astype(np.float32)
    provenance = {"trials": len(layout.rows)} if len(present) > 1 else {}
    sample = Features(
        means, rows.names, rdm=False, groups=rows.groups, provenance=provenance, notes=rows.notes
    )
    return Subject(
        label=label,
        file=file,
        offset=offset,
        present=present,
        is_live=sizes > 0,
        unit=float(unit),
        sample=sample,
        has_set_order=rows.has_set_order,
    )


def _refuse_twin(own: Subject, earlier: Subject) -> None:
    if np.array_equal(own.sample["layer0"], earlier.sample["layer0"]):
        raise InputError(
            f"{earlier.label} and {own.label} hold the same numbers. A subject who counts twice makes the "
            "test over subjects wrong: leave one out."
        )


def _refuse_other_items(own: Subject, first: Subject) -> None:
    if (own.runs > 1) != (first.runs > 1):
        raise InputError(f"Only one of {first.label} and {own.label} is Trials. Give all in one form.")
    ours, theirs = own.sample.ids, first.sample.ids
    if ours and theirs and (odd := sorted(set(ours) ^ set(theirs))):
        has, lacks = (own, first) if odd[0] in ours else (first, own)
        raise InputError(
            f"{has.label} has the item {odd[0]!r}, and {lacks.label} does not. Items that only one has: "
            f"{len(odd):,}. One shuffle of the items serves all subjects, so drop those that some lack."
        )
    if own.sample.n != first.sample.n:
        raise InputError(
            f"{own.label} has {counted(own.sample.n, 'item')}, but {first.label} has {first.sample.n:,}. "
            "Give every subject the same items, in the same order."
        )


def _refuse_other_channels(own: Subject, first: Subject, space: Space) -> None:
    odd = np.flatnonzero(own.is_live != first.is_live)
    if not len(odd):
        return
    has, lacks = (own, first) if own.is_live[odd[0]] else (first, own)
    place = odd[0] if space._grid is None else tuple(space._grid.places[odd[0]].tolist())
    raise InputError(
        f"{lacks.label} has no data (NaN, or one value throughout) at channel {place}, where {has.label} "
        f"has, as when their masks differ. Such channels: {len(odd):,} of {space.channels:,}. Make the space "
        "from those that all subjects have, as with nilearn.masking.intersect_masks(masks, threshold=1)."
    )


def on_empty_channels(is_live: np.ndarray) -> Iterator[Note]:
    if not is_live.all():
        share = f"{np.sum(~is_live):,} of {len(is_live):,}"
        yield Note("channels-dropped", f"Dropped channels that are NaN or the same for all items: {share}.")
