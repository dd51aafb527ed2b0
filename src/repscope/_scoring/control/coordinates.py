"""From controls to their coordinates: the terms that are always removed, and the candidates for more."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from repscope._base import Fix, InputError, counted, in_words
from repscope._base.fixes import AS_RDM
from repscope._compute import memory, pairwise
from repscope._compute.cache import Cache
from repscope._data.controls import Control, refuse_missing
from repscope._data.layer import Layer
from repscope._data.scaling import unit_columns
from repscope._scoring.control.candidates import DIGITS, LEADING, families_of
from repscope._scoring.control.terms import LEAST_ROOM, RowUnits, Terms
from repscope._scoring.side import Side, check_side

KNOTS = 5  # of a spline, at quantiles of the variable, its two ends included
_DEGREE = 3
_LINEAR_SHARE = 0.25  # of the rows, the most components of matrices that are removed unseen
_SEARCHED_SHARE = 0.5  # of the rows, the most terms that the search may reach
_MOST_SHARE = 0.9  # of all rows
_LEAST_SHARE_LEFT = 0.25  # of the rows that no class has to itself
_FEWEST_ROWS_LEFT = 8
_PAIRS_PER_ROW = 5
_CLASSES_PER_ROOT = 4  # with more groups than this times the root of the rows, indicators cost too much
_COLLINEAR = 1e-6  # among columns of length 1, a direction this weak is rounding
_NEGLIGIBLE_VARIANCE = 1e-11  # of the first principal component's
_NEGLIGIBLE_EIGENVALUE = 1e-7  # of a matrix that was given, and so rounded
NEGATIVE = 1e-4  # of the trace: an eigenvalue below minus this is no rounding
_WHOLLY = 0.999


class Coordinates(NamedTuple):
    """All controls together.

    Attributes:
        terms: Those that are always removed. `of_variables` is the same without the matrices.
        candidates: The columns for more terms, of which there may be `most_terms` in all.
        family_sizes: How many of them each family has, in order.
        components: The principal components of the matrices, at their own sizes.
        is_narrowed: Whether only the linear effect of the leading components is in question.
        description, effects: The controls in words, and what of them is removed.
    """

    terms: Terms
    of_variables: Terms
    candidates: np.ndarray
    family_sizes: np.ndarray
    most_terms: int
    components: np.ndarray
    is_narrowed: bool
    description: str
    effects: str

    def share_left(self, terms: Terms) -> float:
        """Of the variance of the matrices that are in question, for each direction that these terms leave."""
        if self.is_narrowed or not self.components.size:
            return 0.0
        share = 1 - _share_removed(self.components, terms)
        return share * len(terms.basis) / (len(terms.basis) - terms.count) if share > 1 - _WHOLLY else 0.0


class _Variable(NamedTuple):
    """`quantity` is its standardised values, or None for classes."""

    columns: np.ndarray
    quantity: np.ndarray | None
    description: str


def coordinates_of(
    controls: Mapping[Control, np.ndarray], groups: np.ndarray | None, is_within: bool, rank: int | None
) -> Coordinates:
    """Controls come with their rows in the order of the comparison. Groups are removed if it `is_within`."""
    n = len(next(iter(controls.values())))
    variables = [_variable(each, rows) for each, rows in controls.items() if each.values is not None]
    matrices = {
        control: check_side(control.label, control.features, rows, None, Cache())
        for control, rows in controls.items()
        if control.values is None
    }
    of_variables = _of_variables(variables, groups, is_within, n)
    layers = [layer for side in matrices.values() for layer in side.layers.values()]
    most = rank or max(1, int(_LINEAR_SHARE * n) - of_variables.basis.shape[1])
    components = _components(layers, most) if layers else np.empty((n, 0))
    linear = _linear_count(components, most, rank)
    refuse_too_many(
        of_variables.count + linear, n, f"control has {linear:,} components", f"Use {Fix(control_rank=...)}."
    )
    always = _spline(components[:, 0]) if components.shape[1] == 1 and not rank else components[:, :linear]
    terms = _with_columns(of_variables, [always])
    _refuse_too_little_room(terms)
    terms = replace(terms, rounding=max((layer.stored.rounding for layer in layers), default=0.0))

    descriptions = [variable.description for variable in variables]
    if is_within:
        descriptions.append("the groups")
    names = [name_of(control, side) for control, side in matrices.items()]
    smooth = descriptions if rank else descriptions + names
    effects = [f"the linear and smooth effects of {in_words(smooth)}"] if smooth else []
    if rank:
        names = [
            f"{counted(linear, 'component')} ({_share_removed(components, terms):.1%}) of {in_words(names)}"
        ]
        effects.append(f"the linear effect of {names[0]}")

    quantities = [variable.quantity[:, None] for variable in variables if variable.quantity is not None]
    points = np.hstack([*quantities, components[:, :0] if rank else components])
    classes = np.hstack([points[:, :0], *(each.columns for each in variables if each.quantity is None)])
    is_smooth = points.size > 0 or len(variables) > 1
    families = families_of(points, classes, len(quantities) + linear) if is_smooth else []
    families = families or [np.zeros((n, 1), np.float32)]
    varies_inside = np.abs(terms.units.demeaned(np.hstack([points, classes]))).max(initial=0) > _COLLINEAR
    room = n - terms.count + terms.basis.shape[1] if varies_inside else terms.units.count
    return Coordinates(
        terms=terms,
        of_variables=of_variables,
        candidates=np.hstack(families),
        family_sizes=np.array([family.shape[1] for family in families]),
        most_terms=int(min(_SEARCHED_SHARE * room, room - _least_room(room))),
        components=components,
        is_narrowed=rank is not None,
        description=in_words(descriptions + names),
        effects=", and ".join(effects),
    )


def _of_variables(variables: list[_Variable], groups: np.ndarray | None, is_within: bool, n: int) -> Terms:
    """A few groups that are removed are classes. Any other groups are the units that are independent."""
    columns = [np.ones((n, 1)), *(variable.columns for variable in variables)]
    if groups is not None and is_within and groups.max() < min(_CLASSES_PER_ROOT * n**0.5, _LINEAR_SHARE * n):
        columns.append(_indicators(groups.tolist(), "groups"))
        groups = None
    if groups is not None:
        entries = int(np.sum(np.bincount(groups) ** 2))
        memory.require(100 * entries, "A control in groups this large", "Use fewer rows of each group.")
    nothing = Terms(np.empty((n, 0)), RowUnits(groups, n), demeans=is_within and groups is not None)
    width = nothing.count + 1 + sum(part.shape[1] - 1 for part in columns)
    as_matrix = (
        "Each column of a table is one variable. If it is a matrix of features, pass frame.to_numpy(), or "
        f"save it with no header. If it is an RDM, use {Fix(control=AS_RDM)}."
    )
    refuse_too_many(width, n, f"control takes {width:,} directions", as_matrix if len(variables) > 1 else "")
    return _with_columns(nothing, columns)


def _with_columns(terms: Terms, parts: Sequence[np.ndarray]) -> Terms:
    columns = np.hstack(parts)
    left = terms.apply(columns / np.linalg.norm(columns, axis=0).clip(min=np.finfo(float).tiny))
    return replace(terms, basis=np.hstack([terms.basis, span(left, _COLLINEAR)]))


def span(columns: np.ndarray, weakest: float) -> np.ndarray:
    left, values, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, values > weakest]


def _variable(control: Control, rows: np.ndarray) -> _Variable:
    """Indicators for classes, and a cubic spline for a quantity, whose effect is seldom a straight line."""
    assert control.values is not None
    refuse_missing(control, rows)
    values = [control.values[row] for row in rows.tolist()]
    name = name_of(control)
    distinct = list(dict.fromkeys(values))
    if len(distinct) == 1:
        raise InputError(
            f"{control.label} is {distinct[0]!r} in every row, so it explains nothing. Leave it out."
        )
    if control.categorical or not _are_quantities(values, control.label):
        return _Variable(_indicators(values, control.label), None, f"{name} ({len(distinct):,} classes)")
    quantity = unit_columns(np.array(values, np.float64)[:, None])[:, 0] * np.sqrt(len(values))
    return _Variable(_spline(quantity), quantity, name)


def _are_quantities(values: Sequence[Any], what: str) -> bool:
    others = [value for value in values if not isinstance(value, numbers.Real)]
    if 0 < len(others) < len(values):
        raise InputError(
            f"{what} holds numbers and also {others[0]!r}. Give numbers only, or text only for classes."
        )
    return not others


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

    values = values.round(DIGITS)
    distinct = np.unique(values)
    if len(distinct) <= KNOTS + _DEGREE - 1:  # a spline would pass through them all
        return (values[:, None] == distinct).astype(float)
    knots = np.unique(np.quantile(values, np.linspace(0, 1, KNOTS)))
    if len(knots) < KNOTS:  # one value holds many rows, as 0 does of a count
        knots = np.quantile(distinct, np.linspace(0, 1, KNOTS))
    return BSpline.design_matrix(values, np.pad(knots, _DEGREE, mode="edge"), _DEGREE).toarray()


def refuse_too_many(count: int, n: int, cause: str, fix: str) -> None:
    if count > _MOST_SHARE * n or n - count < _FEWEST_ROWS_LEFT:
        raise InputError(
            f"{cause}. Removing {count:,} directions would leave too few of the {n:,} rows to compare. "
            f"Control for less, or use more rows. {fix}".strip()
        )
    memory.require(
        40 * n * count, f"A control of {count:,} directions", f"Use {Fix(control_rank=...)}, or fewer rows."
    )


def _least_room(rows: int) -> float:
    """The directions that must be left, for their pairs to tell each row's variance and still be tested."""
    return max(np.sqrt(_PAIRS_PER_ROW * rows), _LEAST_SHARE_LEFT * rows)


def _refuse_too_little_room(terms: Terms) -> None:
    n, rows = len(terms.basis), int(np.count_nonzero(terms.room > LEAST_ROOM))
    if n - terms.count < _least_room(rows):
        raise InputError(
            f"The control takes {terms.count:,} directions, which leaves too few of the {n:,} rows to "
            "compare. Control for less, or use more rows."
        )


def name_of(control: Control, side: Side | None = None) -> str:
    """`side` holds it, unless it is a variable."""
    if control.name is not None:
        return f"control {control.name}" if control.name.isdigit() else control.name  # its place in a list
    if side is None:
        return "a variable"
    if len(side.names) > 1:
        return f"a model of {len(side.names):,} layers"
    return {"features": "a matrix", "rdm": "an RDM", "kernel": "a kernel"}[side.last.kind]


def _components(layers: Sequence[Layer], most: int) -> np.ndarray:
    """The principal components of the layers side by side, each layer at norm 1, and the first of variance 1.

    If there is room for all the columns of features, their units do not matter, and a few stay as they are.
    """
    n, width = layers[0].n, sum(layer.width for layer in layers)
    needed = 8 * (2 * n * width + 4 * min(n, width) ** 2)
    memory.require(needed, "The principal components of control", "Use fewer of its layers, or fewer rows.")
    are_features = all(layer.kind == "features" for layer in layers)
    if are_features and sum(int(layer.varying_columns().sum()) for layer in layers) <= most:
        points = np.hstack([layer.unit_columns() for layer in layers])
        if points.shape[1] <= LEADING:
            return points * np.sqrt(n)
    else:
        points = np.hstack([each / np.linalg.norm(each) for each in map(_points, layers)])
    is_wide = n <= points.shape[1]
    variances, vectors = np.linalg.eigh(pairwise.gram(points if is_wide else np.ascontiguousarray(points.T)))
    kept = np.flatnonzero(variances > _NEGLIGIBLE_VARIANCE * variances[-1])[::-1]
    components = vectors[:, kept] * np.sqrt(variances[kept]) if is_wide else points @ vectors[:, kept]
    return components * np.sqrt(n / variances[-1])


def _points(layer: Layer) -> np.ndarray:
    """An RDM that is not Euclidean is read as squared distances, which correlation distances are."""
    if layer.kind == "features":
        return layer.centred()
    values, vectors = np.linalg.eigh(layer.gram())
    if layer.kind == "rdm" and values[0] < -NEGATIVE * values.sum():
        values, vectors = np.linalg.eigh(pairwise.double_centre(layer.distances() / -2))
    kept = np.abs(values) > _NEGLIGIBLE_EIGENVALUE * np.abs(values).max()
    return vectors[:, kept] * np.sqrt(np.abs(values[kept]))


def _linear_count(components: np.ndarray, most: int, rank: int | None) -> int:
    if rank or components.shape[1] <= most:
        return min(components.shape[1], most)
    shares = np.cumsum(components.var(axis=0)) / components.var(axis=0).sum()
    return min(most, int(np.sum(shares < _WHOLLY)) + 1)


def _share_removed(components: np.ndarray, terms: Terms) -> float:
    return float(1 - np.sum(terms.apply(components) ** 2) / np.sum(components**2))
