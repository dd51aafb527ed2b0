"""Which directions are shared, which are one side's own, and which changed?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from repscope._base import Aside, Fix, InputError, Note, listing
from repscope._base.progress import step
from repscope._chance.orders import numbered
from repscope._compute.blas import serial_blas
from repscope._compute.pool import parallel_map
from repscope._compute.run import running
from repscope._data import Features
from repscope._data.depths import at_equal_depth
from repscope._data.features import with_layers
from repscope._data.layer import Layer
from repscope._questions.common import columns
from repscope._questions.common.held_out import Portion, divided, division_in_words, slowness
from repscope._questions.common.names import names_of
from repscope._questions.common.ridge import PrincipalAxes
from repscope._questions.directions import method
from repscope._questions.directions.method import Halved, Patterns
from repscope._questions.directions.result import DirectionComparison, Directions, DirectionsByLayer
from repscope._scoring import Sides, diagnosis, prepare
from repscope._show.result import announced
from repscope._trials.layout import group_means

_METHOD = "ridge CCA"
_ROUNDING = 1e-10  # of a layer of norm 1
_BYTES_PER_VALUE = 48  # the centred layer, its halves, its axes and its residuals


def compare_directions(
    x: Any, y: Any, *, layers: str | tuple[str, str] | None = None, **options: Any
) -> DirectionComparison | DirectionsByLayer:
    """Which directions do x and y share, which does one have alone, and which gained or lost variance?

    Directions are found on half of the items, and confirmed on the others.

    Args:
        x, y: Features of the same items, as in `compare`.
        layers: A name or pattern of layers, or one for x and one for y. If several layers remain, each
            meets its counterpart, and the result has one comparison for each.
        options: `alpha`, `groups`, `shuffle`, `preprocess`, `rng`, `workers`, `memory` and `progress`, as in
            `compare`. With `shuffle="within"`, each group's mean is taken out first.
    """
    settings = columns.options_of("compare_directions", options, "preprocess")
    given = columns.chosen_layers(x, y, layers)
    pairs, notes = _paired(given)
    for label, names in zip("xy", zip(*pairs, strict=True), strict=True):
        given[label] = with_layers(given[label], {name: given[label].stored[name] for name in names})
    with settings.run.started("Finding directions"), serial_blas():
        sides = prepare(given, [], settings, null=False, held_out=True)
        fit, test = divided(sides, 0.5)
        if cause := slowness(sides):
            raise InputError(cause)
        varying = _varying(sides, pairs)
        compared = []
        for names, both in varying.items():
            with step(1 / len(varying)):
                compared.append(_compare(sides, names, both, fit, test, len(varying)))
        agreeing = [varying[each.layers] for each in compared if each.shared.n]
        notes += [*columns.on_layers(sides), *diagnosis.on_agreement(sides, agreeing)]
    if len(pairs) == 1:
        return announced(replace(compared[0], notes=tuple(notes)))
    about = {name: getattr(compared[0], name) for name in ("metric", "n", "settings", "_names")}
    return announced(DirectionsByLayer(comparisons=tuple(compared), notes=tuple(notes), **about))


def _paired(given: Mapping[str, Features]) -> tuple[list[tuple[str, str]], list[Note]]:
    """A single layer meets every layer of the other side. Otherwise layers meet as in `compare_models`."""
    xs, ys = list(given["x"]), list(given["y"])
    if min(len(xs), len(ys)) == 1:
        return [(first, second) for first in xs for second in ys], []
    fewer, more = sorted((xs, ys), key=len)
    counterparts = at_equal_depth(fewer, more)
    pairs = [(name, counterparts[name]) for name in fewer if name in counterparts]
    if not pairs:
        raise InputError(
            f"x has the layers {listing(xs)} and y has {listing(ys)}, of which none correspond. Name one of "
            f"each, with {Fix(layers=...)}."
        )
    pairs = pairs if fewer is xs else [(first, second) for second, first in pairs]
    left_out = [name for name in fewer if name not in counterparts]
    text = f"These layers have no counterpart, and were left out: {listing(left_out)}."
    return pairs, [Aside("layers-not-shared", text)] if left_out else []


def _varying(sides: Sides, pairs: list[tuple[str, str]]) -> dict[tuple[str, str], tuple[Layer, Layer]]:
    xs, ys = ({side.names[place]: layer for place, layer in side.layers.items()} for side in sides.values())
    varying = {
        (first, second): (xs[first], ys[second]) for first, second in pairs if first in xs and second in ys
    }
    if not varying:
        raise InputError(
            f"In each pair of layers one is constant. Name two that vary, with {Fix(layers=...)}."
        )
    return varying


def _compare(
    sides: Sides, names: tuple[str, str], layers: tuple[Layer, Layer], fit: Portion, test: Portion, pairs: int
) -> DirectionComparison:
    """One of so many pairs of layers, which share alpha."""
    needed = _BYTES_PER_VALUE * sides.n * sum(layer.width for layer in layers)
    running().require(needed, "Finding directions", "rows or columns")
    alpha, streams = sides.options.chance.alpha / pairs, sides.design.streams.child("own")
    x, y = parallel_map(lambda layer: _halved(layer, sides, fit), layers)
    common, only_x, only_y = parallel_map(
        lambda search: search(),
        [
            lambda: method.shared(x, y, test, alpha),
            lambda: method.own(x, y, fit, test, alpha, streams.generator()),
            lambda: method.own(y, x, fit, test, alpha, streams.generator()),
        ],
    )
    gained, lost = method.changed(x.values, y.values, common, fit, test, alpha)
    rows = sides.rows["x"]
    ids = tuple(sides.ids or rows.tolist())

    def described(found: Patterns, scores: np.ndarray, in_x: np.ndarray, in_y: np.ndarray) -> Directions:
        scores = method.unit_length(method.centred(scores)) * np.sqrt(sides.n)
        return Directions(
            n=scores.shape[1],
            at_least=found.at_least,
            scores=np.where(np.sum(scores**3, axis=0) < 0, -scores, scores),
            share_x=method.shares(x.values[test.rows], in_x[test.rows])[0],
            share_y=method.shares(y.values[test.rows], in_y[test.rows])[0],
            r=method.correlations(found, test)[0],
            _ids=ids,
        )

    both = method.unit_length(common.first) + method.unit_length(common.second)
    return DirectionComparison(
        metric=_METHOD,
        n=sides.n,
        layers=names,
        shared=described(common, both, common.first, common.second),
        only_x=described(only_x, only_x.first, only_x.first, only_x.first),
        only_y=described(only_y, only_y.first, only_y.first, only_y.first),
        gained=described(gained, gained.second, gained.first, gained.second),
        lost=described(lost, lost.first, lost.first, lost.second),
        settings=columns.settings_in(
            sides, design=division_in_words(sides, test), held_out=test.n, layer_pairs=pairs
        ),
        _rows=rows,
        _names=names_of(sides),
    )


def _halved(layer: Layer, sides: Sides, fit: Portion) -> Halved:
    """Under `shuffle="within"` each half loses its own group means, so that the halves stay independent."""
    values = layer.centred() * layer.varying_columns()
    total = np.linalg.norm(values)
    if sides.design.shuffle == "within":
        cells = numbered(2 * numbered(sides.groups) + np.isin(np.arange(sides.n), fit.rows))
        values -= group_means(values, cells)[cells]
    values -= values[fit.rows].mean(axis=0)
    values /= total
    fitted = values[fit.rows]
    if np.linalg.norm(fitted) < _ROUNDING:
        where = "inside its groups" if sides.design.shuffle == "within" else "on the rows to fit"
        raise InputError(
            f"A layer is constant {where}, so it has no directions. Use rows on which it varies."
        )
    return Halved(values, PrincipalAxes.of(fitted))
