"""The sides as they are compared beyond a control, and the test that holds every metric to its level.

`cka-unbiased` is scored on stripped matrices and tested by sign flips. Any other metric keeps a score of its
own, and must pass that test as well.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, Note, in_words
from repscope._base.progress import step
from repscope._chance.aggregates import Aggregate, Tables
from repscope._chance.designs import Design, FromMoments
from repscope._chance.multiple import family_wise
from repscope._chance.orders import Orders
from repscope._compute.cache import Cache, Content, Key
from repscope._data.controls import Control
from repscope._scoring.control.controls import Controlled
from repscope._scoring.control.coordinates import Coordinates, coordinates_of, name_of
from repscope._scoring.control.partial import has_partial_correlation
from repscope._scoring.control.residuals import Residuals, without
from repscope._scoring.control.search import Found, ranks_by_length, search
from repscope._scoring.control.stripped import Stripped
from repscope._scoring.control.terms import Terms
from repscope._scoring.score import score
from repscope._scoring.scores import Scores
from repscope._scoring.side import Side, check_side, digest
from repscope._scoring.sides import Sides
from repscope.metrics import Metric, UnbiasedCKA

TEST = UnbiasedCKA()
CLEARLY_NOT = 0.25  # a p-value. If only the allowance brings it this high, the allowance decides the verdict
_FEWEST_GROUPS = 20  # that take a sign each


@dataclass(frozen=True, eq=False)
class Removal:
    """Sides, and controls with their rows in the same order. What several metrics need is made once."""

    sides: Sides
    controls: Mapping[Control, np.ndarray]
    cache: Cache
    _tested: dict[str, Scores] = field(default_factory=dict, init=False)

    def for_metric(self, metric: Metric) -> "Beyond":
        is_plain = self.sides.design.is_free and not isinstance(self.sides.design, FromMoments)
        if type(metric) is UnbiasedCKA:
            sides = self.stripped()
        elif is_plain and has_partial_correlation(metric, self.controls):
            sides = self._partial()
        else:
            sides = self._blus() if self._found.terms.units.are_rows else self._residuals()
        for side in self.sides.values():
            if not sides[side.label].layers:
                what = (
                    side.describe(*side.layers) if len(side.layers) == 1 else f"every layer of {side.label}"
                )
                raise InputError(
                    f"The control explains {what} wholly, so nothing is left to compare. Control for less, "
                    f"or use {Fix(control_rank=...)}."
                )
        return sides

    def stripped(self) -> "Beyond":
        design, options = self.sides.design, self.sides.options
        if isinstance(design, FromMoments):
            design = Design(orders=design.orders, streams=design.streams).with_draws(design.draws)
            options = options.changed(null="permutations")
        return self._with(self._found.sides, self._controlled("stripped"), design=design, options=options)

    def tested(self, label: str) -> Scores:
        """The stripped matrices of x and of this side, under sign flips."""
        if label not in self._tested:
            sides = self.stripped()
            with step(0):
                self._tested[label] = score(TEST, sides["x"], sides[label], sides.design)
        return self._tested[label]

    @property
    def _rank(self) -> int | None:
        return self.sides.options.controls.control_rank

    @cached_property
    def coordinates(self) -> Coordinates:
        groups, is_within = self.sides.groups, self.sides.design.shuffle == "within"
        detail = (*map(digest, self.controls.values()), digest(groups), is_within, self._rank)
        make = partial(coordinates_of, self.controls, groups, is_within, self._rank)
        return self.cache.get(Key(Content.FACTS, tuple(self.controls), detail), make)

    @cached_property
    def _found(self) -> Found:
        if self.sides.design.moves_groups and self.coordinates.terms.units.count < _FEWEST_GROUPS:
            raise InputError(
                f"A test beyond a control needs {_FEWEST_GROUPS} independent groups, but there are "
                f"{self.coordinates.terms.units.count}. Use more, or {Fix(shuffle='within')}."
            )
        return search(self.sides, self.coordinates)

    @property
    def terms(self) -> Terms:
        return self._found.terms

    @cached_property
    def residuals(self) -> Residuals | Terms:
        """The map from all rows to those that other metrics are scored on."""
        return (
            Residuals.of(self.terms, ranks_by_length(self._found))
            if self.terms.units.are_rows
            else self.terms
        )

    def _controlled(self, method: str) -> Controlled:
        terms = self._found.terms
        return Controlled(
            description=self.coordinates.description,
            effects=self.coordinates.effects,
            method=method,
            removed=terms.count,
            basis=terms.basis,
            flipped="rows" if terms.units.are_rows else f"{terms.units.count:,} groups",
        )

    def _partial(self) -> "Beyond":
        checked = {
            control: check_side(control.label, control.features, rows, None, self.cache)
            for control, rows in self.controls.items()
        }
        layers = tuple(layer for side in checked.values() for layer in side.layers.values())
        names = in_words(name_of(control, side) for control, side in checked.items())
        sides = {label: replace(side, controls=layers) for label, side in self.sides.items()}
        # A raw score needs no terms.
        tested = self._controlled("partial") if self.sides.design.draws else Controlled(method="partial")
        return self._with(sides, replace(tested, description=names))

    def _residuals(self) -> "Beyond":
        sides = {label: without(side, self._found.terms) for label, side in self.sides.items()}
        return self._with(sides, self._controlled("residuals"))

    def _blus(self) -> "Beyond":
        residuals = self.residuals
        assert isinstance(residuals, Residuals)
        kept, design = residuals.kept, self.sides.design
        groups = None if design.groups is None else design.groups[kept]
        exchanges = replace(design.orders.exchanges, n=len(kept), groups=groups)
        orders = Orders(exchanges, design.orders.draws, design.streams.child("permutations"))
        return self._with(
            {label: without(side, residuals) for label, side in self.sides.items()},
            replace(self._controlled("blus"), basis=self._found.terms.basis[kept]),
            design=replace(design, groups=groups, orders=orders, exact=False),
            groups=groups,
            n=len(kept),
            ids=None,
        )

    def _with(self, sides: dict[str, Side], control: Controlled, **changes: Any) -> "Beyond":
        if self.sides.are_held:
            sides = {label: side.held() for label, side in sides.items()}
        notes = list(self.sides.notes)
        if control.method != "partial":
            notes += _on_distances(self.sides)
        changes |= {"by_label": sides, "control": control, "notes": notes, "removal": self}
        return Beyond(**vars(self.sides) | changes)


def _on_distances(sides: Sides) -> list[Note]:
    text = ": the RDM's entries are read as Euclidean distances, to remove the control."
    return [
        Note("rdm-as-euclidean", text, label)
        for label, side in sides.items()
        if any(layer.kind == "rdm" and not layer.squared for layer in side.layers.values())
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Beyond(Sides):
    """Sides from which the controls are taken out, as one metric needs it."""

    removal: Removal

    @property
    def given_n(self) -> int:
        return self.removal.sides.n

    def for_metric(self, metric: Metric) -> Sides:
        return self.removal.for_metric(metric)

    def sampled(self, size: int, metric: Metric) -> Sides:
        """The terms are found anew on the sample."""
        whole = self.removal.sides
        rows = whole.sample(size)
        if len(rows) == whole.n:
            return self
        controls = {control: own[rows] for control, own in self.removal.controls.items()}
        return Removal(whole.subset(rows), controls, Cache()).for_metric(metric)


class Floor(NamedTuple):
    """The p-values of the test beyond the control: of the aggregate, and of each pair of all the layers."""

    pvalue: float
    cells: np.ndarray


def less_allowance(scores: Scores) -> Scores:
    """Scores of stripped layers, with the agreement that the control may still carry taken off."""
    x, y = (
        [layer.leftover if isinstance(layer := side.layers[place], Stripped) else 0.0 for place in places]
        for side, places in ((scores.x, scores.places_x), (scores.y, scores.places_y))
    )
    tables = scores.tables.scores.copy()
    tables[0] -= np.outer(x, y)
    return replace(scores, tables=scores.tables._replace(scores=tables))


def floor_of(sides: Sides, own: Scores, aggregate: Aggregate, claimed_at: float | None) -> Floor | None:
    """The least p-values that `own` may have, or None without a control.

    If its own test claims agreement at a level, and only the allowance speaks against it, that is refused.
    """
    if not isinstance(sides, Beyond):
        return None
    scores = own if sides.control.method == "stripped" else sides.removal.tested(own.y.label)
    scores = scores.only(*(sorted(set(ours) & set(theirs)) for ours, theirs in _places(own, scores)))
    if scores.is_empty:
        return Floor(1.0, np.ones((len(own.x.names), len(own.y.names))))
    if aggregate.function is not None or aggregate.is_named("max-adjusted"):
        aggregate = Aggregate("max")
    guarded, denominator = less_allowance(scores).tables, scores.design.denominator

    def pvalue(tables: Tables) -> float:
        return aggregate.totals(tables).calibration(1 / denominator, denominator).pvalue

    least = pvalue(guarded)
    if (
        claimed_at is not None
        and pvalue(scores.tables) <= claimed_at
        and least > max(claimed_at, CLEARLY_NOT)
    ):
        raise through_the_control(sides.removal, f"x and {own.y.label}")
    return Floor(least, np.nan_to_num(scores.spread(family_wise(guarded, denominator)), nan=1))


def _places(first: Scores, second: Scores) -> list[tuple[list[int], list[int]]]:
    return [(first.places_x, second.places_x), (first.places_y, second.places_y)]


def through_the_control(removal: Removal, what: str) -> InputError:
    found = (
        f"{what} agree, but perhaps only through the control: {removal.sides.n:,} rows are too few to remove "
        "all of its effect."
    )
    coordinates = removal.coordinates
    if coordinates.is_narrowed or not coordinates.components.size:
        return InputError(f"{found} Use more rows, or fewer variables.")
    rank = min(coordinates.components.shape[1], coordinates.terms.count - coordinates.of_variables.count)
    narrower = f"agreement beyond the linear effect of its {rank:,} leading components"
    return AmbiguousInput(found, {narrower: Fix(control_rank=rank)})
