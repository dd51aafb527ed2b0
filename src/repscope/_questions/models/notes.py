"""What a reader must know about a comparison of many models."""

from collections.abc import Iterator

import numpy as np

from repscope._base import Note, Undefined, listing
from repscope._chance.conditions import ConditionTests
from repscope._chance.designs import Design
from repscope._questions.models.layers import Depths, members_at
from repscope._scoring import Sides, diagnosis
from repscope.metrics import Metric


def on_models(metric: Metric, sides: Sides, layers: tuple[str, ...], depths: Depths) -> Iterator[Note]:
    yield from diagnosis.said_once(
        diagnosis.on_sides(sides, metric, depths.findings, as_x=sides), sides, "model"
    )
    yield from diagnosis.on_twins(sides.values())
    yield from _on_chance(metric, sides, layers, depths)
    if metric._uses_folds and type(sides.design) is Design:  # random folds leak through a shared order
        members = members_at(sides, layers[np.flatnonzero(depths.complete)[-1]])
        first, *others = sides.joined("the models", members).layers.values()
        yield from diagnosis.on_agreement(sides, [(first, other) for other in others], "models")
    if not metric.symmetric:
        yield Note(
            "asymmetric-metric",
            f"{metric} is not symmetric. The means, the map and any test average its two directions; the "
            "table has both, with the first model as x.",
        )
    if lacking := [layers[place] for place in np.flatnonzero(~depths.complete)]:
        text = f"The map and any test leave out layers that some model has no score for: {listing(lacking)}."
        yield Note("layers-without-scores", text, layers=lacking)


def _on_chance(metric: Metric, sides: Sides, layers: tuple[str, ...], depths: Depths) -> Iterator[Note]:
    chances = depths.chance[:, *np.triu_indices(len(sides), 1)]
    place = max(np.flatnonzero(depths.complete), key=lambda place: np.ptp(chances[place]))
    widths = [sides[label].layers[own].width for label, own in members_at(sides, layers[place])]
    yield from diagnosis.on_ranking(metric, chances[place], widths)
    closest = np.min if metric.lower_is_closer else np.max
    yield from diagnosis.on_room(metric, metric.bound, closest(chances[depths.complete]))


def on_tests(tests: ConditionTests, layers: tuple[str, ...], complete: np.ndarray) -> Iterator[Note]:
    if at_chance := [layers[place] for place in np.flatnonzero(complete & np.isnan(tests.shift))]:
        yield Undefined(
            "shift",
            "The shift is undefined where the models of a condition agree no more than chance: "
            f"{listing(at_chance)}.",
        )
