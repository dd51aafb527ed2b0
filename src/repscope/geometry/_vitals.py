"""The figures by which a layer is followed through training. No state of the layer is refused."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from repscope._base import InputError, Note, UndefinedError, counted
from repscope._chance.designs import Design
from repscope._chance.streams import Streams
from repscope._data import Features, Stored
from repscope._data.checks import constant_columns
from repscope.geometry._classes import Classes
from repscope.geometry._cloud import Cloud
from repscope.geometry._collapse import measure_collapse
from repscope.geometry._dependence import Units
from repscope.geometry._noise import white_noise_spectrum
from repscope.geometry._sampling import label_shuffles
from repscope.geometry._spectrum import dimensions_of, entropy_rank, measure_spectrum

_OF_SPECTRUM = ("participation_ratio", "rankme", "relative_radius")
_OF_COLLAPSE = ("nc1", "nc2", "cdnv")
_SHUFFLES = 19  # only their median is wanted
_STREAMS = Streams.of(0)


class Labelling(NamedTuple):
    """The rows whose class has a spread, their classes, and the same shuffles of them for every step."""

    rows: np.ndarray
    classes: Classes
    design: Design
    notes: tuple[Note, ...]

    @classmethod
    def read(cls, labels: Any, n: int) -> "Labelling":
        given = Classes.read(labels, Features(np.zeros((n, 1))), least=1)
        rows = np.flatnonzero(given.counts[given.codes] > 1)
        kept, codes = np.unique(given.codes[rows], return_inverse=True)
        if len(kept) < 2:
            raise InputError(
                f"Of the {len(given.names):,} classes in labels, {len(kept)} have more than one item, but 2 "
                "must. Labels must be classes, not ids or measurements."
            )
        classes = Classes.of(codes, tuple(given.names[code] for code in kept), "labels")
        text = f"Collapse is measured without {counted(n - len(rows), 'item')} whose class has no other."
        notes = (Note("lone-items-left-out", text),) if len(rows) < n else ()
        return cls(rows, classes, label_shuffles(codes, _SHUFFLES, Units(), _STREAMS), notes)


class Vitals(NamedTuple):
    """Every layer has the same keys, with NaN for what has no value."""

    readings: dict[str, float]
    baselines: dict[str, float]
    varies: bool  # whether the layer is finite, and not one point


def vitals(values: np.ndarray, labelling: Labelling | None) -> Vitals:
    of_classes = _OF_COLLAPSE if labelling else ()
    readings = dict.fromkeys([*_OF_SPECTRUM, "scale", "dead_units", "non_finite", *of_classes], math.nan)
    noise = np.sqrt(white_noise_spectrum(*values.shape))
    baselines = {
        "participation_ratio_chance": dimensions_of(noise)["participation_ratio"],
        "rankme_chance": entropy_rank(noise),
        **{f"{name}_chance": math.nan for name in of_classes},
    }
    readings["non_finite"] = float(np.mean(~np.isfinite(values)))
    if readings["non_finite"]:
        return Vitals(readings, baselines, varies=False)
    readings["scale"] = _root_mean_square(values)
    try:
        layer = Cloud.read(Stored.of(values), "", "The layer")
    except UndefinedError:
        readings |= dict.fromkeys(_OF_SPECTRUM, 0.0) | {"rankme": float(values.any()), "dead_units": 1.0}
        return Vitals(readings, baselines, varies=False)

    spectrum = measure_spectrum(layer, None, 0, _STREAMS)
    readings |= {name: getattr(spectrum, name) for name in _OF_SPECTRUM}
    readings["dead_units"] = float(constant_columns(layer.columns, layer.rounding).mean())
    if labelling:
        with suppress(UndefinedError):  # the layer varies only in rows that are left out
            collapse = measure_collapse(layer.of(values[labelling.rows]), labelling.classes, labelling.design)
            readings |= {name: getattr(collapse, name) for name in of_classes}
            baselines |= {f"{name}_chance": collapse.chance[name] for name in of_classes}
    return Vitals(readings, baselines, varies=True)


def _root_mean_square(values: np.ndarray) -> float:
    largest = float(np.abs(values).max())  # a run that diverges has values whose squares overflow
    return largest and largest * math.sqrt(np.mean(np.square(values / largest), dtype=np.float64))
