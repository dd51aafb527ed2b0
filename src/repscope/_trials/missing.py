"""Channels that have no values or hold labels, and trials that lack some values."""

from typing import NamedTuple

import numpy as np

from repscope._base import Fix, InputError, Note
from repscope._data.arrays import non_finite_text
from repscope._trials.layout import TrialLayout
from repscope._trials.recording import Recording

_LISTED_ROWS = 5
_FEWEST_REPEATS = 8  # of values other than the median, since a silent neuron repeats its 0


class Missing(NamedTuple):
    channels: dict[str, np.ndarray]  # for each layer, whether each channel is NaN in every trial
    trials: np.ndarray  # the rows that lack a value in another channel of any layer

    def notes(self) -> list[Note]:
        if not len(self.trials):
            return []
        rows = ", ".join(map(str, self.trials[:_LISTED_ROWS]))
        more = ", ..." if len(self.trials) > _LISTED_ROWS else ""
        text = f"Dropped trials that have a missing value: {len(self.trials):,} (at row {rows}{more})."
        return [Note("trials-dropped", text)]


def find_missing(recording: Recording, rows: np.ndarray, refuse: bool) -> Missing:
    """Among these rows. A trial that fails in one layer fails in all, so that the layers stay comparable."""
    channels, failed = {}, np.zeros(len(rows), bool)
    for name, stored in recording.features.stored.items():
        values = stored.read()
        channels[name] = np.isnan(values)[rows].all(axis=0)
        bad = ~(np.isfinite(values)[rows] | channels[name])
        failed |= bad.any(axis=1)
        if refuse and failed.any():
            raise InputError(
                f"{first_gap(recording, name, values, bad, rows, 'trial')} Trials with such values: "
                f"{failed.sum():,} of {len(rows):,}; channels: {bad.any(axis=0).sum():,} of "
                f"{bad.shape[1]:,}. Leave those trials out with {Fix(drop_nan=True)}, or remove the channels."
            )
    return Missing(channels, rows[failed])


def label_channels(values: np.ndarray, layout: TrialLayout) -> np.ndarray:
    """A table of trials often holds its conditions beside its channels. Those have no noise at all."""
    found = np.zeros(values.shape[1], bool)
    for codes in (layout.items, layout.runs):
        order = np.argsort(codes, kind="stable")
        repeats = np.flatnonzero(np.diff(codes[order]) == 0)
        first, second = layout.rows[order[repeats]], layout.rows[order[repeats + 1]]
        steady = np.flatnonzero(
            (values[first[:_FEWEST_REPEATS]] == values[second[:_FEWEST_REPEATS]]).all(axis=0)
        )
        if len(repeats) < _FEWEST_REPEATS or 2 * len(steady) > values.shape[1]:  # as in data without noise
            continue
        before, after = values[np.ix_(first, steady)], values[np.ix_(second, steady)]
        unusual = np.sum(before != np.median(before, axis=0), axis=0)
        found[steady[(before == after).all(axis=0) & (unusual >= _FEWEST_REPEATS)]] = True
    return found


def first_gap(
    recording: Recording, name: str, values: np.ndarray, bad: np.ndarray, rows: np.ndarray, row_word: str
) -> str:
    """A sentence on the first entry of `values[rows]` that is `bad`."""
    place, column = divmod(int(bad.argmax()), bad.shape[1])
    found = non_finite_text(values[rows[place], column])
    return (
        f"{recording.describe(name)} has {found} at {row_word} {rows[place]}, "
        f"{recording.channel(name, column)} (counting from 0)."
    )
