"""The sides of a question, checked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from repscope._base import Note
from repscope._chance import samples
from repscope._chance.designs import Design
from repscope._chance.queried import Queried
from repscope._scoring.control.controls import Controlled
from repscope._scoring.options import Options
from repscope._scoring.side import Side, Slot
from repscope.metrics import Metric


@dataclass(frozen=True, eq=False, kw_only=True)
class Sides(Mapping[str, Side]):
    """Sides by label, whose rows are the same items in the same order, and the design for those rows.

    Attributes:
        n: The number of rows. The design may score fewer.
        ids: The id of each row, if any side has ids.
        rows: For each side, where these rows are in its input.
        groups: The group of each row.
        options: Those given, with the shuffle that stored groups or repeated items call for.
        may_be_ordered: Whether nothing has said that the rows are independent, or how they are not.
        are_held: Whether the layers' values are held, for taking many subsets of rows.
    """

    by_label: dict[str, Side]
    n: int
    ids: Sequence[str] | None
    rows: Mapping[str, np.ndarray] = field(default_factory=dict)  # not kept by a subset or a control
    control: Controlled = Controlled()  # noqa: RUF009  (frozen, so safe to share)
    groups: np.ndarray | None
    design: Design
    options: Options
    may_be_ordered: bool
    are_held: bool
    notes: list[Note]

    def __getitem__(self, label: str) -> Side:
        return self.by_label[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_label)

    def __len__(self) -> int:
        return len(self.by_label)

    @property
    def given_n(self) -> int:
        """The number of rows before a control took any."""
        return self.n

    def for_metric(self, metric: Metric) -> "Sides":
        """As another of the metrics that they were prepared for needs them."""
        return self

    def sample(self, size: int) -> np.ndarray:
        """About so many rows. Smaller samples lie within larger ones."""
        if isinstance(self.design, Queried):
            return self.design.gallery(size)
        stream = self.design.streams.child("sample")
        return samples.sample(self.n, size, self.groups, self.options.chance.shuffle, stream)

    def sampled(self, size: int, metric: Metric) -> "Sides":
        return self.subset(self.sample(size))

    def subset(self, rows: np.ndarray) -> "Sides":
        """Some of the rows, with the design that the same options give. Their order is judged on all."""
        if len(rows) == self.n:
            return self
        groups = None if self.groups is None else self.groups[rows]
        design = self.options.chance.design(len(rows), groups, self.design.streams)
        if isinstance(design, Queried) and isinstance(self.design, Queried):
            design = replace(design, queries=self.design.queries_among(rows))
        by_label = {label: side.subset(rows) for label, side in self.items()}
        return replace(
            self,
            by_label=by_label,
            n=len(rows),
            ids=None,
            rows={},
            groups=groups,
            design=design,
            may_be_ordered=False,
        )

    def joined(self, label: str, members: Sequence[Slot]) -> Side:
        """Layers of several sides as the entries of one. A place that a side lacks stays empty."""
        layers = {
            number: self[member.side].layers[member.place]
            for number, member in enumerate(members)
            if member.place in self[member.side].layers
        }
        names = tuple(self[member.side].describe(member.place) for member in members)
        return Side(label, names, layers, tuple(members), self[members[0].side].controls)
