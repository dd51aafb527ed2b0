"""What scoring returns."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from repscope._base import InputError
from repscope._chance.aggregates import Tables
from repscope._chance.designs import Design
from repscope._compute.moments import Moments
from repscope._scoring.sides import Side
from repscope.metrics._base import Metric
from repscope.metrics._cka import CKA


class Slot(NamedTuple):
    """One layer of a comparison: its role, "x" or "y", and its place among that side's layers."""

    role: str
    place: int


@dataclass(frozen=True)
class Findings:
    """What scoring found beside the scores.

    Attributes:
        undefined: Why the metric has no value for a layer.
        remarks: By layer and text, the largest amount of each of the metric's remarks.
        overshoot: The most by which a score passed the metric's bound.
        moments: Of each layer that has a score, while the null is being made from them.
    """

    undefined: Mapping[Slot, str] = field(default_factory=dict)
    remarks: Mapping[tuple[Slot, str], float] = field(default_factory=dict)
    overshoot: float = 0.0
    moments: Mapping[Slot, Moments] = field(default_factory=dict)

    @classmethod
    def merged(cls, parts: Iterable["Findings"]) -> "Findings":
        undefined: dict[Slot, str] = {}
        remarks: dict[tuple[Slot, str], float] = {}
        moments: dict[Slot, Moments] = {}
        overshoot = 0.0
        for part in parts:
            moments.update(part.moments)
            for slot, reason in part.undefined.items():
                undefined.setdefault(slot, reason)
            for key, amount in part.remarks.items():
                remarks[key] = max(amount, remarks.get(key, amount))
            overshoot = max(overshoot, part.overshoot)
        return cls(undefined, remarks, overshoot, moments)


class NoScoreError(InputError):
    """The metric is undefined for every layer of a side. `findings` says why for each."""

    findings: Findings


def worst_score(metric: Metric, sides: Collection[Side]) -> float | None:
    """The worst possible score on these sides. A partial correlation can pass the metric's own."""
    if any(side.controls for side in sides):
        return None
    squared = any(layer.squared for side in sides for layer in side.layers.values())
    # Cross-validated distances give Gram matrices with negative eigenvalues, and so any cosine.
    return -1.0 if squared and isinstance(metric, CKA) else metric.worst


@dataclass(frozen=True, eq=False, kw_only=True)
class Scored:
    """One metric on two sides: the table of layer pairs under every draw of a design.

    Attributes:
        tables: The scores of the layers that have one.
        places_x, places_y: Which layers those are, for the rows and for the columns of a table.
    """

    metric: Metric
    x: Side
    y: Side
    design: Design
    tables: Tables
    places_x: list[int]
    places_y: list[int]
    findings: Findings

    @property
    def worst(self) -> float | None:
        return worst_score(self.metric, [self.x, self.y])

    def spread(self, cells: np.ndarray) -> np.ndarray:
        """A table over all the layers, with NaN for those that were left out."""
        whole = np.full((len(self.x.names), len(self.y.names)), np.nan)
        whole[np.ix_(self.places_x, self.places_y)] = cells
        return whole

    def names_of(self, cell: tuple[int, int]) -> tuple[str, str]:
        return self.x.names[self.places_x[cell[0]]], self.y.names[self.places_y[cell[1]]]

    def is_identical(self, cell: tuple[int, int]) -> bool:
        """Whether the two layers of a cell hold the same numbers."""
        return self.x.layers[self.places_x[cell[0]]].equals(self.y.layers[self.places_y[cell[1]]])
