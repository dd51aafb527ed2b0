"""Where the residuals that whitening needs come from."""

import numbers
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope._base import Fix, InputError, Note, listing
from repscope._compute import memory
from repscope._data.arrays import as_array
from repscope._data.features import is_one_layer
from repscope._data.rows.ids import is_instance
from repscope._io.formats.brain import is_image
from repscope._trials.layout import Cells, TrialLayout
from repscope._trials.missing import first_gap
from repscope._trials.recording import Recording, read_images, read_recording
from repscope._trials.whitening import NoiseRows

METHODS = ("diag", "shrinkage")

_LEAST_FREEDOM = 3  # with less, the inverse of a variance has no mean
LITTLE_FREEDOM = 20
_SYMMETRY = 1e-5  # of the largest entry


@dataclass(frozen=True, eq=False)
class FromRepeats:
    """The trials about the mean of their item in their run.

    Residuals about the item's mean over all runs hold the very differences between runs that crossnobis
    multiplies, and whitening by them makes pure noise look like distance.
    """

    name: str
    cells: Cells

    @property
    def shrink(self) -> bool:
        return self.name == "shrinkage"

    @property
    def freedom(self) -> int:
        return int(np.sum(self.cells.counts - 1))

    def residuals(self, layer: str, channels: np.ndarray, trials: np.ndarray, means: np.ndarray) -> NoiseRows:
        """`trials` is overwritten."""
        for row, cell in zip(trials, self.cells.of_trials, strict=True):
            row -= means[cell]
        repeated = self.cells.counts[self.cells.of_trials] > 1
        return NoiseRows(trials if repeated.all() else trials[repeated], self.freedom)


@dataclass(frozen=True, eq=False)
class Given:
    """The user's own residuals. `layers` names theirs for each layer of the trials."""

    recording: Recording
    layers: dict[str, str]

    name = "residuals"
    shrink = True

    @property
    def freedom(self) -> int:
        return self.recording.features.n - 1

    def residuals(self, layer: str, channels: np.ndarray, trials: np.ndarray, means: np.ndarray) -> NoiseRows:
        name = self.layers[layer]
        stored, what = self.recording.features.stored[name], self.recording.describe(name)
        memory.require(8 * stored.shape[0] * len(channels) + stored.nbytes, what, "Use fewer residuals.")
        source = stored.read()
        _refuse_covariance(source, what)
        bad = np.zeros(source.shape, bool)
        bad[:, channels] = ~np.isfinite(source)[:, channels]
        if bad.any():
            gap = first_gap(self.recording, name, source, bad, np.arange(len(source)), "row")
            raise InputError(f"{gap} Remove that row of the residuals, or that channel from the trials too.")
        values = source[:, channels].astype(np.float64, copy=False)
        sizes = np.maximum(values.max(axis=0), -values.min(axis=0))
        values -= values[0].copy()  # so that a constant channel becomes exactly 0
        values -= values.mean(axis=0)
        return NoiseRows(values, self.freedom, stored.rounding * sizes)


Noise = FromRepeats | Given


def noise_of(
    noise: Any, trials: Recording, layout: TrialLayout, *, times: Any
) -> tuple[Noise | None, list[Note]]:
    """What to whiten by, if anything, and notes."""
    if noise is None:
        return None, []
    found: Noise
    if isinstance(noise, str) and noise in METHODS:
        found = FromRepeats(noise, layout.cells)
        if not found.freedom:
            text = (
                f"The channels were not whitened. {Fix(noise=noise)} needs repeats of an item within a run, "
                "and there are none; residuals across runs would bias the distances. Pass the residuals of "
                f"the model that gave these patterns with {Fix(noise=...)}."
            )
            return None, [Note("not-whitened", text)]
    elif isinstance(noise, str | os.PathLike) and not is_image(noise):
        raise InputError(
            f"noise is {str(noise)!r}, but must be 'diag', 'shrinkage' or an array of residuals. For a file "
            "of them, pass rs.load(path)."
        )
    elif isinstance(noise, numbers.Number) or is_instance(noise, "mne", "Covariance"):
        raise InputError(
            f"noise is a {type(noise).__name__}, but must be 'diag', 'shrinkage' or the residuals "
            "themselves, with one row per observation and one column per channel."
        )
    else:
        if not is_image(noise):
            given = read_recording(_runs_joined(noise, trials), "noise", times=times, may_lack_times=True)
        elif trials.regions is None:
            raise InputError("noise is a brain image, but trials is none. Give both in one form.")
        else:
            given = read_images(noise, "noise", trials.regions)
        found = Given(given, _matched_layers(given, trials))
    if found.freedom < _LEAST_FREEDOM:
        raise InputError(
            f"The residuals have too few degrees of freedom to estimate the noise: {found.freedom}, where "
            f"{_LEAST_FREEDOM} are needed. Give more residuals, or leave out noise."
        )
    if found.freedom < LITTLE_FREEDOM:
        text = f"The noise is estimated from {found.freedom} degrees of freedom."
        return found, [Note("rough-noise", f"{text} {LITTLE_FREEDOM} or more give steadier weights.")]
    return found, []


def _runs_joined(noise: Any, trials: Recording) -> Any:
    """A list holds one array for each layer if the trials have several, and otherwise one for each run."""
    if is_one_layer(noise) or not isinstance(noise, list | tuple):
        return noise
    if len(trials.features) > 1 and not trials.of_times:
        if len(noise) != len(trials.features):
            raise InputError(
                f"noise is a list of {len(noise):,}, but trials has {len(trials.features):,} layers. Give "
                "one array for each layer, with the residuals of all runs as its rows."
            )
        return noise
    runs = [as_array(run, "noise") for run in noise]
    if len(shapes := {run.shape[1:] for run in runs}) > 1:
        raise InputError(
            f"The runs of noise have rows of the shapes {listing(sorted(shapes))}. Make them alike."
        )
    return np.concatenate(runs)


def _matched_layers(noise: Recording, trials: Recording) -> dict[str, str]:
    own, wanted = noise.features.stored, trials.features.stored
    if len(own) == 1 and (len(wanted) == 1 or trials.of_times):
        layers = dict.fromkeys(wanted, next(iter(own)))
    elif absent := [name for name in wanted if name not in own]:
        raise InputError(
            f"noise has the layers {listing(list(own))}, and lacks the trials' {listing(absent)}. Give "
            "residuals for each layer, under its name. One array can serve all layers only if they are times."
        )
    else:
        layers = {name: name for name in wanted}
    for name, other in layers.items():
        if own[other].shape[1] != wanted[name].shape[1]:
            raise InputError(
                f"{noise.describe(other)} has shape {own[other].shape}, but {trials.describe(name)} has "
                f"{wanted[name].shape[1]:,} channels. Give residuals with one column for each of them."
            )
    if noise.channel_names and trials.channel_names and noise.channel_names != trials.channel_names:
        raise InputError(
            f"noise has the channels {listing(noise.channel_names)}, but trials has "
            f"{listing(trials.channel_names)}. Give both the same good channels, in one order."
        )
    return layers


def _refuse_covariance(values: np.ndarray, what: str) -> None:
    """rsatoolbox takes a precision matrix under the same name."""
    if values.shape[0] != values.shape[1] or not np.isfinite(values).all():
        return
    values = values.astype(np.float64)
    if np.abs(values - values.T).max() < _SYMMETRY * np.abs(values).max():
        raise InputError(
            f"{what} is square and symmetric, like a covariance or a precision matrix. Give the residuals "
            "themselves, with one row per observation and one column per channel."
        )
