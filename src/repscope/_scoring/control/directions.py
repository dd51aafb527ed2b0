"""From controls to the directions, among the rows, that are removed for them."""

import numbers
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from repscope._base import Fix, InputError, Note, counted
from repscope._base.fixes import AS_RDM
from repscope._compute import memory, pairwise
from repscope._data.controls import Control, refuse_missing
from repscope._data.layer import Layer
from repscope._data.matrices import rdm_doubt
from repscope._data.rows.labels import spelling_notes
from repscope._data.scaling import unit_columns
from repscope._scoring.side import Side

KNOTS = 5  # of a spline, at quantiles of the variable, its two ends included
_DEGREE = 3
_DEFAULT_SHARE = 0.25  # of the rows, the most directions that are removed unless control_rank says otherwise
_MOST_SHARE = 0.9
_FEWEST_ROWS_LEFT = 8
_MOST_CODES = 1000
_COLLINEAR = 1e-6  # among columns of length 1, a direction this weak is rounding
_NEGLIGIBLE_VARIANCE = 1e-11  # of the first principal component's
_WHOLLY = 0.9995  # a share that prints as all


class Directions(NamedTuple):
    """An orthonormal (n, r) basis that holds the constant, what it stands for in words, and notes."""

    basis: np.ndarray
    description: str
    notes: list[Note]


class Term(NamedTuple):
    columns: np.ndarray
    description: str
    notes: list[Note]


def variable_term(control: Control, rows: np.ndarray) -> Term:
    """Indicators for classes, and a cubic spline for a quantity, whose effect is seldom a straight line."""
    assert control.values is not None
    refuse_missing(control, rows)
    values = [control.values[row] for row in rows.tolist()]
    name = control.name or "a variable"
    distinct = list(dict.fromkeys(values))
    if len(distinct) == 1:
        raise InputError(
            f"{control.label} is {distinct[0]!r} in every row, so it explains nothing. Leave it out."
        )
    if control.categorical or not _are_quantities(values, control.label):
        notes = spelling_notes(distinct, control.label)
        return Term(_indicators(values, control.label), f"{name} ({len(distinct):,} classes)", notes)
    if len(distinct) <= KNOTS + _DEGREE - 1:  # a spline would pass through them all
        return Term(_indicators(values, control.label), f"{name} ({len(distinct)} values)", [])
    notes = []
    if len(distinct) <= min(_MOST_CODES, len(values) / 2) and _are_consecutive(distinct):
        notes.append(
            Note(
                "control-may-be-codes",
                f" holds the whole numbers {min(distinct):g} to {max(distinct):g}, and is "
                "taken as a quantity with a smooth effect. If they are codes of classes, pass them as "
                "text, such as 'c1'.",
                control.label,
            )
        )
    return Term(_spline(np.array(values, np.float64)), f"{name} (a cubic spline)", notes)


def _are_quantities(values: Sequence[Any], what: str) -> bool:
    others = [value for value in values if not isinstance(value, numbers.Real)]
    if 0 < len(others) < len(values):
        raise InputError(
            f"{what} holds numbers and also {others[0]!r}. Give numbers only, or text only for classes."
        )
    return not others


def _are_consecutive(distinct: Sequence[Any]) -> bool:
    """Whether these are the whole numbers from 0 or from 1, as codes are."""
    return any(sorted(distinct) == list(range(start, start + len(distinct))) for start in (0, 1))


def _indicators(values: Sequence[Any], what: str) -> np.ndarray:
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    refuse_too_many(
        len(codes),
        len(values),
        f"{what} has {len(codes):,} different values, and each is a class",
        "Give a quantity as numbers.",
    )
    columns = np.zeros((len(values), len(codes)))
    columns[np.arange(len(values)), [codes[value] for value in values]] = 1
    return columns


def _spline(values: np.ndarray) -> np.ndarray:
    from scipy.interpolate import BSpline

    values = unit_columns(values[:, None])[:, 0]
    knots = np.unique(np.quantile(values, np.linspace(0, 1, KNOTS)))
    if len(knots) < KNOTS:  # one value holds many rows, as 0 does of a count
        knots = np.quantile(np.unique(values), np.linspace(0, 1, KNOTS))
    return BSpline.design_matrix(values, np.pad(knots, _DEGREE, mode="edge"), _DEGREE).toarray()


def refuse_too_many(count: int, n: int, cause: str, fix: str) -> None:
    if count > _MOST_SHARE * n or n - count < _FEWEST_ROWS_LEFT:
        raise InputError(
            f"{cause}. Removing {count:,} directions would leave too few of the {n:,} rows to compare. "
            f"Control for less, or use more rows. {fix}"
        )
    memory.require(
        40 * n * count, f"A control of {count:,} directions", f"Use {Fix(control_rank=...)}, or fewer rows."
    )


def directions_of(
    terms: list[Term],
    matrices: Sequence[tuple[Control, Side]],
    groups: np.ndarray | None,
    rank: int | None,
    n: int,
) -> Directions:
    """The span of the constant, the variables, the groups, and the leading components of the matrices."""
    if groups is not None:
        terms = [*terms, Term(_indicators(groups.tolist(), "groups"), "the groups", [])]
    width = sum(term.columns.shape[1] - 1 for term in terms) + 1
    refuse_too_many(
        width,
        n,
        f"The variables of control take {width:,} directions, each column of a table being one variable",
        "If the table is a matrix of features, pass frame.to_numpy(), or save it with no header. If it is "
        f"an RDM, use {Fix(control=AS_RDM)}.",
    )
    basis = _span([np.ones((n, 1)), *(term.columns for term in terms)])
    descriptions = [term.description for term in terms]
    notes = [note for term in terms for note in term.notes]
    if matrices:
        layers = [layer for _, side in matrices for layer in side.layers.values()]
        components = _components(layers, rank or _default_rank(n, basis.shape[1]))
        count = basis.shape[1] + components.shape[1]
        refuse_too_many(
            count,
            n,
            f"control has {components.shape[1]:,} components",
            f"Cap them with {Fix(control_rank=...)}.",
        )
        basis = _span([basis, components])
        names = " and ".join(control.name or _unnamed(side) for control, side in matrices)
        descriptions.append(f"{names} ({counted(components.shape[1], 'linear component')})")
        notes += [note for _, side in matrices for note in _on_matrix(side, basis)]
    return Directions(basis, _joined(descriptions), notes)


def _joined(terms: list[str]) -> str:
    return terms[0] if len(terms) == 1 else f"{', '.join(terms[:-1])} and {terms[-1]}"


def _unnamed(side: Side) -> str:
    return "a matrix" if len(side.names) == 1 else f"a model of {len(side.names):,} layers"


def _default_rank(n: int, taken: int) -> int:
    rank = int(_DEFAULT_SHARE * n) - taken
    if rank < 1:
        raise InputError(
            f"The constant, variables and groups already take {taken:,} directions of {n:,} rows, which by "
            f"default leaves none for the matrix in control. Say how many with {Fix(control_rank=...)}."
        )
    return rank


def _span(parts: Sequence[np.ndarray]) -> np.ndarray:
    columns = np.hstack(parts)
    lengths = np.linalg.norm(columns, axis=0)
    left, values, _ = np.linalg.svd(columns / np.where(lengths > 0, lengths, 1), full_matrices=False)
    return np.ascontiguousarray(left[:, values > _COLLINEAR])


def _components(layers: Sequence[Layer], most: int) -> np.ndarray:
    """The leading principal components of the layers side by side, each layer at norm 1."""
    from scipy.linalg import eigh

    n, width = layers[0].n, sum(layer.width for layer in layers)
    needed = 8 * (n * width + 3 * min(n, width) ** 2)
    memory.require(needed, "The principal components of control", "Use fewer of its layers, or fewer rows.")
    if sum(int(layer.varying_columns().sum()) for layer in layers) <= most:
        return _span([layer.unit_columns() for layer in layers])  # all of them, whatever their units
    points = np.hstack([layer.centred() / np.sqrt(layer.columns.scatter.sum()) for layer in layers])
    products = pairwise.gram(points if n <= width else np.ascontiguousarray(points.T))
    size = len(products)
    variances, vectors = eigh(products, subset_by_index=(max(0, size - most), size - 1), overwrite_a=True)
    vectors = vectors[:, variances > _NEGLIGIBLE_VARIANCE * variances[-1]]
    return vectors if n <= width else points @ vectors


def _on_matrix(side: Side, basis: np.ndarray) -> Iterator[Note]:
    shares = [
        np.sum((basis.T @ layer.centred()) ** 2) / layer.columns.scatter.sum()
        for layer in side.layers.values()
    ]
    share = float(np.mean(shares))
    if share < _WHOLLY:
        yield Note(
            "control-partly-removed",
            f": the directions that were removed hold {share:.1%} of its variance. The rest of "
            f"it can still explain some agreement; {Fix(control_rank=...)} sets how many are removed.",
            side.label,
            share=share,
        )
    place, layer = next(iter(side.layers.items()))
    if len(side.names) == 1 and layer.width == 1:
        yield Note(
            "control-one-column",
            " is a matrix of one column, so only a straight line in it is removed. Pass it as a "
            "vector to remove a spline in it.",
            side.label,
        )
    if layer.n == layer.width and rdm_doubt(side.names[place], layer.source()):
        yield Note(
            "like-an-rdm",
            " is symmetric with a zero diagonal, like an RDM, but is read as features. If it is "
            f"one, use {Fix(control=AS_RDM)}.",
            side.label,
        )
