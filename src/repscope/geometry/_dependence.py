"""Which rows depend on each other: those of a group, the repeats of an item, and the steps of a series."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError
from repscope._chance.designs import observed_only
from repscope._data import Features, Stored, label_codes
from repscope._data.layer import Layer
from repscope._scoring.dependence.order import is_ordered, is_serial, recurs
from repscope._scoring.dependence.repeats import repeated_items
from repscope.geometry._fits import unit_columns
from repscope.geometry._matrices import near_one

FEW_UNITS = 20  # fewer independent rows or groups than this do not show how a sample varies
_RUNS_Z, _OSCILLATION_Z = 2, 4
_PROBED_COLUMNS = 32

STORED = "in stored groups"
BY_GROUPS = {
    "dependent groups, or stretches of time that far outlast the series' memory": Fix(
        groups=..., shuffle="between"
    )
}
AS_FREE = {"rows that are independent all the same": Fix(shuffle="free")}


class Units(NamedTuple):
    """The group of each row, and how rows move. `found` says what the groups are, if nobody named them."""

    groups: np.ndarray | None = None
    shuffle: str | None = None
    found: str = ""

    def among(self, rows: np.ndarray) -> "Units":
        return self if self.groups is None else self._replace(groups=self.groups[rows])


def group_codes(groups: Any, features: Features, shuffle: str | None = None) -> np.ndarray | None:
    """Of the groups given, or else of those that the features store, unless the rows are vouched for."""
    if groups is None and shuffle != "free":
        groups = features.groups
    return None if groups is None else label_codes(groups, "groups", features)[0]


def label_units(features: Features, classes: np.ndarray, groups: Any, shuffle: str | None) -> Units:
    """The design that was named, or else the one that the rows call for."""
    codes = group_codes(groups, features, shuffle)
    if groups is not None or shuffle is not None:
        return Units(codes, shuffle)
    return find_units(features, classes, codes, BY_GROUPS | AS_FREE)


def find_units(features: Features, y: np.ndarray, stored: np.ndarray | None, ways: dict[str, Fix]) -> Units:
    """Stored groups, or else repeated items. A series is refused, with these ways on.

    `y` is a code for each row's class, or a matrix of measurements.
    """
    if stored is not None and stored.max() + 1 < len(stored):
        return Units(stored, "between", STORED)
    x, partner = _last_layer(features), _layer(Stored.of(y.reshape(len(y), -1)))
    if x is None or partner is None:
        return Units()
    are_classes = y.ndim == 1
    items = repeated_items(x, partner, observed_only(x.n))
    if items is not None and not (are_classes and items.max() == y.max()):  # one point a class is collapse
        return Units(items, "between", "repeats of items")
    has_order = _in_runs(partner.row_codes()) or (not are_classes and _is_series(partner))
    if has_order and (_classes_hide_order(x, y) if are_classes else _is_series(x)):
        raise AmbiguousInput(
            "Each row resembles the one before on both sides, as in a time series or in adjacent groups. "
            "Random halves and shuffles of such rows make unrelated features agree.",
            ways,
        )
    return Units()


def own_units(features: Features, groups: Any = None, shuffle: str | None = None) -> np.ndarray | None:
    """For a measure without labels: the groups, or else repeated items. None if all rows are independent."""
    codes = group_codes(groups, features, shuffle)
    if codes is not None or shuffle == "free":
        count = features.n if codes is None else codes.max() + 1
        are_strata = shuffle == "within" and count < FEW_UNITS  # inside which the rows were sampled
        return None if are_strata or count == features.n else codes
    x = _last_layer(features)
    if x is None or x.width == 1 or not FEW_UNITS <= x.row_codes().max() + 1 < x.n:
        return None
    # Coarse values also repeat by coincidence, but then half of the columns do not tell the other half.
    left, right = (_layer(Stored.of(x.source()[:, start::2])) for start in (0, 1))
    return None if left is None or right is None else repeated_items(left, right, observed_only(x.n))


def _layer(stored: Stored) -> Layer | None:
    with suppress(InputError):  # it is the measure that says what is wrong with a layer
        return Layer.checked(stored, "x").held()
    return None


def _last_layer(features: Features) -> Layer | None:
    layer = next(filter(None, map(_layer, reversed(features.stored.values()))), None)
    if layer is not None:
        layer.are_conditions = "trials" in features.provenance
    return layer


def _in_runs(codes: np.ndarray) -> bool:
    """Whether a row has the value of the one before more often than in a random order."""
    chance = np.sum((np.bincount(codes) / len(codes)) ** 2)
    return bool(np.mean(codes[1:] == codes[:-1]) > chance + _RUNS_Z * math.sqrt(chance / len(codes)))


def _is_series(layer: Layer | None) -> bool:
    """Whether likeness fades from row to row, or rows foretell later steps, as in an oscillation."""
    if layer is None or layer.kind != "features" or layer.are_conditions or layer.n < FEW_UNITS:
        return layer is not None and is_serial(layer)
    values = near_one(np.asarray(layer.source()[:, :_PROBED_COLUMNS], np.float64), axis=0)
    correlations = unit_columns(values[:-2]).T @ unit_columns(values[2:] - values[1:-1])
    return is_serial(layer) or bool(layer.n * np.mean(correlations**2) > _OSCILLATION_Z**2)


def _classes_hide_order(x: Layer, classes: np.ndarray) -> bool:
    """Whether adjacent rows are alike for another reason than their class."""
    if not (_is_series(x) or (recurs(classes) and is_ordered(x))):
        return False
    rest = _within_classes(x, classes)
    return _is_series(rest) or (rest is not None and recurs(classes) and is_ordered(rest))


def _within_classes(x: Layer, classes: np.ndarray) -> Layer | None:
    """The rows less their class means, since small classes in order pass for a series."""
    values = x.centred()
    sums = np.zeros((classes.max() + 1, values.shape[1]))
    np.add.at(sums, classes, values)
    values -= (sums / np.bincount(classes)[:, None])[classes]
    return _layer(Stored.of(values))
