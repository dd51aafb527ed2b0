"""Which units have a partner?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control

from repscope._base import Aside, Fix, InputError, Note, counted
from repscope._base.progress import advance, step
from repscope._compute.blas import serial_blas
from repscope._compute.pool import parallel_map, spans
from repscope._compute.run import running
from repscope._data import Features, Stored
from repscope._data.features import with_layers
from repscope._questions.common import columns
from repscope._questions.common.names import names_of
from repscope._questions.units.matrix import BLOCK_ENTRIES, UnitColumns, as_sparse
from repscope._questions.units.result import UnitComparison
from repscope._questions.units.rotated import rotations
from repscope._questions.units.shuffled import shuffled_pvalues
from repscope._scoring import Sides, diagnosis, prepare
from repscope._show.result import announced

_FEWEST_UNITS = 3
_SKETCH_WIDTH = 64
_ROTATING_SHARE = 0.3  # of the progress bar
_BYTES_PER_VALUE = 32  # that is not 0


def compare_units(
    x: Any, y: Any, *, layers: str | tuple[str, str] | None = None, permutations: int = 20_000, **options: Any
) -> UnitComparison:
    """Which units of x, such as neurons or sparse latents, have a partner among those of y?

    A unit's largest |r| must beat both shuffled rows and a random rotation of y, so that a shared space alone
    gives no partner.

    Args:
        x, y: Features of the same items, as in `compare`. Sparse matrices stay sparse.
        layers: The layer to use of models that have several, or one for x and one for y.
        permutations: The most that a unit gets. Those that chance soon reaches get fewer.
        options: `alpha`, which is the false discovery rate; and `groups`, `shuffle`, `rng`, `workers`,
            `memory` and `progress`, as in `compare`.
    """
    settings = columns.options_of("compare_units", {**options, "permutations": permutations}, "permutations")
    settings.chance.refuse_array("compare_units draws as many as each unit needs")
    given, alpha = columns.chosen_layers(x, y, layers), settings.chance.alpha
    columns.refuse_several_layers(given)
    stored = {label: next(iter(side.stored.values())) for label, side in given.items()}
    matrices = {label: as_sparse(layer.sparse(), label) for label, layer in stored.items() if layer.sparse}
    with settings.run.started("Matching units") as run, serial_blas():
        sides = prepare(
            given | {label: _sketch(given[label], each) for label, each in matrices.items()}, [], settings
        )
        run.shortcuts = ["fewer units of x"]
        first, second = (_units(sides, label, matrices.pop(label, None)) for label in "xy")
        if second.count < _FEWEST_UNITS:
            raise InputError(
                f"y has {counted(second.count, 'varying unit')}, but it takes {_FEWEST_UNITS} to tell a "
                "partner from a rotation. Make it x, or add units."
            )
        with step(_ROTATING_SHARE):
            partners, r, rotated = _best_partners(first, second, sides)
        with step(1 - _ROTATING_SHARE):
            shuffled, is_unbeaten = shuffled_pvalues(first, second, sides.design, rotated <= alpha, alpha)
        qvalues = false_discovery_control(np.maximum(rotated, shuffled))
        notes = [*sides.notes, *_on_constant(x=first, y=second)]
        if np.any(qvalues <= alpha):
            notes += diagnosis.on_agreement(sides, [(sides["x"].last, sides["y"].last)])
        notes += _on_resolution(is_unbeaten & (rotated < shuffled) & (qvalues > alpha), shuffled, sides)
    result = UnitComparison(
        metric="the correlations of units",
        n=sides.n,
        layers=(sides["x"].names[0], sides["y"].names[0]),
        n_shared=int(np.sum(qvalues <= alpha)),
        units=first.places,
        partners=second.places[partners],
        r=r,
        qvalues=qvalues,
        pvalues_rotated=rotated,
        pvalues_shuffled=shuffled,
        notes=tuple(notes),
        settings=columns.settings_in(sides, units_y=second.count),
        _names=names_of(sides),
    )
    return announced(result)


def _sketch(features: Features, matrix: Any) -> Features:
    """A few random mixtures of a sparse layer's units, which show which rows repeat or are in order."""
    mixtures = np.random.default_rng(0).standard_normal((matrix.shape[1], _SKETCH_WIDTH), np.float32)
    return with_layers(features, {next(iter(features)): Stored.of(matrix @ mixtures)})


def _units(sides: Sides, label: str, matrix: Any) -> UnitColumns:
    if matrix is not None:
        return UnitColumns.of_sparse(matrix[sides.rows[label]])
    layer = sides[label].last
    needed = _BYTES_PER_VALUE * int(np.count_nonzero(layer.source()))
    running().require(needed, f"Matching the units of {label}", "rows or columns")
    return UnitColumns.of_layer(layer)


def _best_partners(x: UnitColumns, y: UnitColumns, sides: Sides) -> list[np.ndarray]:
    """For each unit of x its partner in y, their correlation, and its p-value against rotations of y."""
    nulls = rotations(y, sides.design.streams.child("axes").generator())

    def of_block(units: slice) -> tuple[np.ndarray, ...]:
        correlations = x.correlations(units, y).clip(-1, 1)
        partners = np.abs(correlations).argmax(axis=1)
        pvalues = np.max([null.pvalues(correlations) for null in nulls], axis=0)
        return partners, correlations[np.arange(len(partners)), partners], pvalues

    blocks = parallel_map(of_block, spans(x.count, BLOCK_ENTRIES // 4 // y.count), advance=advance)
    return [np.concatenate(part) for part in zip(*blocks, strict=True)]


def _on_constant(**sides: UnitColumns) -> Iterator[Note]:
    for label, side in sides.items():
        if constant := side.width - side.count:
            text = f": left out, as a constant has no correlation: {counted(constant, 'unit')}."
            yield Aside("constant-units", text, label, units=constant)


def _on_resolution(is_undecided: np.ndarray, shuffled: np.ndarray, sides: Sides) -> Iterator[Note]:
    """On units that no draw reached, and that only the number of draws kept from passing."""
    undecided = int(np.sum(is_undecided & (shuffled <= 1 / sides.design.denominator)))
    if undecided:
        more = Fix(permutations=...) if sides.design.draws >= sides.options.chance.permutations else "rows"
        text = (
            f"{counted(undecided, 'unit')} beat every draw ({sides.design.describe()}), and those are too "
            f"few to confirm so small a share of {len(shuffled):,} units. Use more {more}, or fewer units."
        )
        yield Note("too-few-draws", text, units=undecided)
