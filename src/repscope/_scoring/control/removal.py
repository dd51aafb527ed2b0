"""`control=`: the sides as they are compared once the controls are taken out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from repscope._base import Fix, InputError, Note, whole_number
from repscope._chance.chance import Chance
from repscope._compute.cache import Cache, Content, Key
from repscope._compute.columns import as_floats, row_terms
from repscope._data.controls import Control
from repscope._data.layer import Layer
from repscope._scoring.control.directions import Directions, directions_of, variable_term
from repscope._scoring.control.partial import refuse_unless_bilinear
from repscope._scoring.control.residuals import Residuals, without
from repscope._scoring.side import Side, check_side, digest
from repscope.metrics._base import Metric

_MANY_DIRECTIONS = 0.05  # as a share of the rows
_FEW_ROWS_LEFT = 0.5
_HEAVY_TAILS = 1.6  # the fourth moment of the rows' lengths, over that of white Gaussian rows
_APPROXIMATE = (
    "With a control that is an RDM or a kernel, the score is a partial correlation of matrices and any test "
    "is approximate. A p-value can be far too small if both sides depend on the control in ways that one "
    "matrix does not capture. Where you have the control's features or variables, pass those instead."
)


@dataclass(frozen=True, eq=False)
class Controls:
    """These arguments of `rs.compare`."""

    control: Any = None
    control_rank: int | None = None

    def __post_init__(self) -> None:
        if self.control_rank is not None:
            whole_number("control_rank", self.control_rank)


@dataclass(frozen=True, kw_only=True)
class Controlled:
    """What became of the controls.

    Attributes:
        description: The controls in words, or None if there are none.
        removed: The number of directions that were removed, and so of rows that were dropped.
        kept: The rows that remain; None for all.
        basis: The directions, with one row for each row that there was before.
        partial: Whether the controls are RDMs or kernels, which scoring takes out.
    """

    description: str | None = None
    removed: int = 0
    kept: np.ndarray | None = None
    basis: np.ndarray | None = None
    partial: bool = False
    notes: list[Note] = field(default_factory=list)


def refuse_unfit_controls(
    controls: Sequence[Control], rank: int | None, metrics: Sequence[Metric], chance: Chance, n: int
) -> None:
    kinds = {layer.kind for control in controls for layer in control.features.stored.values()}
    matrices = [control for control in controls if control.values is None and not control.is_pairwise]
    if rank is not None and not matrices:
        raise InputError(f"control_rank is {rank}, but no control is a matrix of features. Leave it out.")
    if kinds <= {"features"}:
        return
    if "features" in kinds:
        raise InputError(
            "control mixes an RDM or a kernel with variables or features, and the two are taken out in "
            "different ways. Give all controls as RDMs and kernels, or none."
        )
    if chance.by_moments:
        raise InputError(
            f"{Fix(null='moments')} does not cover a control that is an RDM or a kernel. Give the control as "
            "features, or leave out null."
        )
    if not chance.is_free:
        raise InputError(
            f"{Fix(shuffle=chance.shuffle)} is not known to be valid with a control that is an RDM or a "
            "kernel. Give the control as features, or add an RDM of the groups to the controls and leave out "
            "shuffle."
        )
    for metric in metrics:
        refuse_unless_bilinear(metric, n)
        for kind in sorted(kinds):
            if kind not in metric.accepts:
                raise InputError(
                    f"control is {'an RDM' if kind == 'rdm' else 'a kernel'}, from which {metric} cannot be "
                    "computed. Give it as the other kind of matrix, or use the metric's default distance."
                )


def take_out(
    controls: Mapping[Control, np.ndarray],
    sides: dict[str, Side],
    groups: np.ndarray | None,
    rank: int | None,
    cache: Cache,
) -> tuple[dict[str, Side], Controlled]:
    """The sides without the controls, which come with their rows in the order of the comparison."""
    if not controls:
        return sides, Controlled()
    if any(control.is_pairwise for control in controls):
        checked = [
            check_side(each.label, each.features, rows, None, cache) for each, rows in controls.items()
        ]
        layers = tuple(layer for side in checked for layer in side.layers.values())
        names = " and ".join(_named(control, side) for control, side in zip(controls, checked, strict=True))
        found = Controlled(
            description=f"{names} (partial correlation)",
            partial=True,
            notes=[Note("partial-correlation", _APPROXIMATE)],
        )
        return {label: replace(side, controls=layers) for label, side in sides.items()}, found

    key = Key(Content.FACTS, tuple(controls), (*map(digest, controls.values()), digest(groups), rank))
    directions, residuals = cache.get(key, partial(_regression, controls, groups, rank))
    left = {label: without(side, residuals) for label, side in sides.items()}
    n, removed = directions.basis.shape
    notes = [*directions.notes, *_on_residuals(left, n, removed)]
    return left, Controlled(
        description=directions.description,
        removed=removed,
        kept=residuals.kept,
        basis=directions.basis,
        notes=notes,
    )


def _named(control: Control, side: Side) -> str:
    if control.name is not None and not control.name.isdigit():  # a number is only its place in a list
        return control.name
    if len(side.layers) > 1:
        return f"{len(side.layers):,} matrices"
    return "an RDM" if next(iter(side.layers.values())).kind == "rdm" else "a kernel"


def _regression(
    controls: Mapping[Control, np.ndarray], groups: np.ndarray | None, rank: int | None
) -> tuple[Directions, Residuals]:
    terms, matrices = [], []
    for control, rows in controls.items():
        if control.values is None:
            matrices.append((control, check_side(control.label, control.features, rows, None, Cache())))
        else:
            terms.append(variable_term(control, rows))
    directions = directions_of(terms, matrices, groups, rank, n=len(rows))
    roundings = [layer.stored.rounding for _, side in matrices for layer in side.layers.values()]
    return directions, Residuals.of(directions.basis, max(roundings, default=0.0))


def _on_residuals(sides: dict[str, Side], n: int, removed: int) -> Iterator[Note]:
    for side in sides.values():
        if any(layer.kind == "rdm" and not layer.squared for layer in side.layers.values()):
            yield Note(
                "rdm-as-euclidean",
                ": the RDM's entries are read as Euclidean distances, to remove the control.",
                side.label,
            )
    if n - removed < _FEW_ROWS_LEFT * n:
        yield Note(
            "control-takes-rows",
            f"The control takes {removed:,} directions, which leaves {n - removed:,} of the {n:,} rows.",
        )
    # The test is exact if the rows of either side are Gaussian.
    first, *others = (side.layers[max(side.layers)] for side in sides.values())
    if removed >= _MANY_DIRECTIONS * n and _has_heavy_tails(first) and any(map(_has_heavy_tails, others)):
        yield Note(
            "control-heavy-tails",
            f"The rows differ widely in length on both sides, and the control takes {removed:,} directions "
            f"of {n:,}. The p-value can then be too small, most of all for neighbour metrics. Use "
            "cka, or a smaller control. If the lengths are only a scale of whole rows, use "
            f"{Fix(preprocess='unit')}.",
        )


def _has_heavy_tails(layer: Layer) -> bool:
    def test() -> bool:
        if layer.kind == "features":
            squares = row_terms(as_floats(layer.source()), layer.unit, layer.columns.mean)[1]
        else:
            squares = layer.gram().diagonal()
        return bool(np.mean((squares / squares.mean()) ** 2) > _HEAVY_TAILS * (1 + 2 / layer.width))

    return layer.cached(Content.FACTS, "heavy tails", test)
