"""What scoring returns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from repscope._base import InputError
from repscope._chance.aggregates import Tables
from repscope._chance.designs import Design
from repscope._compute.moments import Moments
from repscope._data.layer import Layer
from repscope._scoring.side import Side, Slot
from repscope.metrics._base import Metric
from repscope.metrics._cka import CKA

Cell = tuple[int, int]  # a row and a column of the tables


class Remarked(NamedTuple):
    """One of the metric's remarks on one layer, without its amount."""

    slot: Slot
    code: str
    text: str


@dataclass(frozen=True)
class Findings:
    """What scoring found beside the scores.

    Attributes:
        undefined: Why the metric has no value for a layer.
        remarks: The largest amount of each of the metric's remarks.
        moments: Of each layer that has a score, while the null is being made from them.
        peaks: By draw, the best score of a channel in any layer pair and block, if each is scored apart.
        replicates: If queries were drawn, the tables of other samples of them.
    """

    undefined: Mapping[Slot, str] = field(default_factory=dict)
    remarks: Mapping[Remarked, float] = field(default_factory=dict)
    moments: Mapping[Slot, Moments] = field(default_factory=dict)
    peaks: Mapping[int, float] = field(default_factory=dict)
    replicates: np.ndarray | None = None

    @classmethod
    def merged(cls, parts: Iterable["Findings"]) -> "Findings":
        undefined: dict[Slot, str] = {}
        remarks: dict[Remarked, float] = {}
        moments: dict[Slot, Moments] = {}
        peaks: dict[int, float] = {}
        for part in parts:
            moments.update(part.moments)
            for slot, reason in part.undefined.items():
                undefined.setdefault(slot, reason)
            for key, amount in part.remarks.items():
                remarks[key] = max(amount, remarks.get(key, amount))
            for draw, peak in part.peaks.items():
                peaks[draw] = max(peak, peaks.get(draw, peak))
        return cls(undefined, remarks, moments, peaks)

    def traced(self, roles: Mapping[str, Side]) -> "Findings":
        """From findings by role, those about the sides that the user gave."""

        def origin(slot: Slot) -> Slot:
            return roles[slot.side].origin(slot.place)

        undefined = {origin(slot): reason for slot, reason in self.undefined.items()}
        remarks = {key._replace(slot=origin(key.slot)): amount for key, amount in self.remarks.items()}
        return Findings(undefined, remarks, peaks=self.peaks, replicates=self.replicates)


def worst_score(metric: Metric, sides: Collection[Side]) -> float | None:
    """The worst possible score on these sides. A partial correlation can pass the metric's own."""
    if any(side.controls for side in sides):
        return None
    squared = any(layer.squared for side in sides for layer in side.layers.values())
    # Cross-validated distances give Gram matrices with negative eigenvalues, and so any cosine.
    return -1.0 if squared and isinstance(metric, CKA) else metric.worst


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores:
    """One metric on two sides: the table of layer pairs under every draw of a design.

    Attributes:
        tables: The scores of the layers that have one, with their scale.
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
    def is_empty(self) -> bool:
        return not (self.places_x and self.places_y)

    @property
    def worst(self) -> float | None:
        return worst_score(self.metric, [self.x, self.y])

    def spread(self, cells: np.ndarray) -> np.ndarray:
        """A table, or a stack of tables, over all the layers, with NaN for those that were left out."""
        whole = np.full((*cells.shape[:-2], len(self.x.names), len(self.y.names)), np.nan)
        rows, columns = np.ix_(self.places_x, self.places_y)
        whole[..., rows, columns] = cells
        return whole

    def names_of(self, cell: Cell) -> tuple[str, str]:
        return self.x.names[self.places_x[cell[0]]], self.y.names[self.places_y[cell[1]]]

    def layers_of(self, cell: Cell) -> tuple[Layer, Layer]:
        return self.x.layers[self.places_x[cell[0]]], self.y.layers[self.places_y[cell[1]]]

    def only(self, places_x: Sequence[int], places_y: Sequence[int]) -> "Scores":
        """The scores of these layers."""
        if (places_x, places_y) == (self.places_x, self.places_y):
            return self
        cells = np.ix_(np.isin(self.places_x, places_x), np.isin(self.places_y, places_y))
        scores, tolerance, _, _, diagonal = self.tables
        tables = self.tables._replace(
            scores=scores[:, cells[0], cells[1]], tolerance=tolerance[cells], diagonal=diagonal[cells]
        )
        return replace(self, tables=tables, places_x=list(places_x), places_y=list(places_y))

    def refuse_gaps(self, *, unless_others_remain: bool = False) -> None:
        """Refuse, with its cause, a layer that the metric has no value for."""
        for side, scored in ((self.x, self.places_x), (self.y, self.places_y)):
            lacking = [place for place in side.layers if place not in scored]
            if not lacking or (scored and unless_others_remain):
                continue
            reason = self.findings.undefined[side.origin(lacking[0])]
            if not scored and len(lacking) > 1:
                reason += f" No other layer of {side.label} has one either."
            raise InputError(f"{self.metric} is undefined for {side.describe(lacking[0])}: {reason}")
