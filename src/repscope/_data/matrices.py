"""Precomputed dissimilarities and kernels, usable wherever a layer is."""

import math
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError
from repscope._base.fixes import AS_RDM
from repscope._data.arrays import Kind, Stored, as_stored
from repscope._data.foreign.descriptors import is_squared
from repscope._data.foreign.labelled import is_rdms, unlabel
from repscope._data.rows.ids import id_text, is_pandas, positions
from repscope._data.rows.names import RowNames, index_names

_MOST_NEGATIVE = 0.25  # even cross-validated distances are mostly positive


class Pairwise:
    """A symmetric matrix with one row and one column per item."""

    kind: ClassVar[Kind]
    matrix: np.ndarray
    row_names: RowNames | None = None
    squared: bool = False

    @property
    def ids(self) -> tuple[str, ...] | None:
        """The id of each item, in the order of the rows, or None."""
        return None if self.row_names is None else self.row_names.ids

    @ids.setter
    def ids(self, ids: Any) -> None:
        self.row_names = None if ids is None else RowNames.given(ids, len(self.matrix))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the square matrix: (n, n) for n items."""
        return self.matrix.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.matrix):,} items{', squared' if self.squared else ''})"


class RDM(Pairwise):
    """A representational dissimilarity matrix: square, or condensed in SciPy's order.

    Negative entries, which cross-validated distances have, are accepted. The diagonal, or one whole
    triangle, may be empty (NaN). Any other NaN is a missing pair, which `rsa` leaves out.

    Args:
        d: The dissimilarities.
        squared: Whether they are squared distances, as crossnobis distances are. Metrics that work on
            squares then do not square them again.
    """

    kind = "rdm"

    def __init__(self, d: Any, *, squared: bool = False) -> None:
        if not isinstance(squared, bool | np.bool_):
            raise InputError(f"squared is {squared!r}, but must be True or False.")
        self.squared = bool(squared) or (isinstance(d, RDM) and d.squared)
        if is_rdms(d):
            self.squared |= is_squared(d.dissimilarity_measure, d.rdm_descriptors)
        d, self.row_names = _without_labels(d, "The RDM")
        stored = as_stored(d, "The RDM")
        values = np.array(stored.read(), dtype=np.float64)
        if values.ndim == 1 or (values.ndim == 2 and min(values.shape) == 1):
            values = _unfold(values.ravel())
        values = _completed(values)
        missing = _missing_pairs(values)
        values[missing] = 0
        values, tolerance = _symmetric(values, "The RDM", stored.rounding)
        worst = int(np.abs(values.diagonal()).argmax())
        if abs(values[worst, worst]) > tolerance:
            raise InputError(
                f"The RDM has {values[worst, worst]:.6g} on its diagonal at ({worst}, {worst}), where an "
                "item's distance to itself must be 0. For similarities use rs.Kernel, or pass 1 - similarity."
            )
        np.fill_diagonal(values, 0)
        values[missing] = np.nan
        values.flags.writeable = False
        self.matrix = values


class Kernel(Pairwise):
    """A kernel (Gram) matrix: the inner products of the items in some feature space."""

    kind = "kernel"

    def __init__(self, k: Any) -> None:
        k, self.row_names = _without_labels(k, "The kernel")
        stored = as_stored(k, "The kernel")
        values, tolerance = _symmetric(
            np.array(stored.read(), dtype=np.float64), "The kernel", stored.rounding
        )
        lengths = np.sqrt(values.diagonal().clip(min=0))
        excess = np.abs(values) - np.outer(lengths, lengths)
        i, j = np.unravel_index(excess.argmax(), excess.shape)
        if excess[i, j] > 4 * tolerance:
            raise InputError(
                f"The kernel has {values[i, j]:.6g} at ({i}, {j}), but {values[i, i]:.6g} and "
                f"{values[j, j]:.6g} on the diagonal there, which no inner products can give. "
                "For dissimilarities use rs.RDM."
            )
        values.flags.writeable = False
        self.matrix = values


def rdm_fix() -> str:
    return f"load it with {Fix(rdm=True)} (for a control, use {Fix(control=AS_RDM)}), or wrap it in rs.RDM"


def _is_like_rdm(values: np.ndarray) -> bool:
    if values.ndim != 2 or len(values) < 4 or not values[0].any():
        return False
    try:
        RDM(values[:500, :500])
    except InputError:
        return False
    return True


def refuse_like_rdm(what: str, layer: Stored) -> None:
    """For a layer of which nobody has said whether it holds features or dissimilarities."""
    is_square = layer.kind == "features" and layer.shape == layer.shape[:1] * 2
    if is_square and _is_like_rdm(layer.read()):
        raise AmbiguousInput(
            f"{what} is symmetric with a zero diagonal, like an RDM (rs.RDM in Python).",
            {"an RDM": Fix(rdm=True), "features, in rs.Features or rs.load": Fix(rdm=False)},
        )


def is_condensed(length: int) -> bool:
    """Whether an RDM of enough items to compare has this many pairs."""
    n = items_of(length)
    return n >= 4 and n * (n - 1) // 2 == length


def condensed_doubt(layers: Collection[Stored]) -> str | None:
    """Words for layers of one column each that could all be condensed RDMs, whose pairs are no items."""
    n = next(iter(layers)).shape[0]
    if not is_condensed(n) or any(layer.shape[1] > 1 for layer in layers):
        return None
    if any(np.mean(layer.read() < 0) > _MOST_NEGATIVE for layer in layers):
        return None
    return f"One column of {n:,} values may be {n:,} items, or a condensed RDM of {items_of(n):,} items."


def _without_labels(value: Any, what: str) -> tuple[Any, RowNames | None]:
    """The numbers and the names of the items. A DataFrame's columns are put in the order of its rows."""
    if is_pandas(value, "Series") or (is_pandas(value, "DataFrame") and 1 in value.shape):
        return value, None  # the index labels pairs
    if isinstance(value, RDM) and value.squared:
        return value.matrix, value.row_names
    if not is_pandas(value, "DataFrame"):
        values, names, *_ = unlabel(value, what)
        shape = np.shape(values) if names is not None else ()
        labels_pairs = names is not None and len(names.values) == math.prod(shape)
        return values, None if labels_pairs else names
    rows, columns = (tuple(map(id_text, labels)) for labels in (value.index, value.columns))
    names = index_names(value.index)
    # Rows that were shuffled keep their numbers, but columns that only count may never have had any.
    trusted = names is not None and (names.ids is not None or not RowNames(columns).in_order)
    if trusted and rows != columns and sorted(rows) == sorted(columns):
        places = positions(columns, what)
        value = value.iloc[:, [places[name] for name in rows]]
    return value, names


def _completed(values: np.ndarray) -> np.ndarray:
    """An RDM with what may be left empty filled in: its diagonal, and one of its triangles."""
    if values.ndim != 2 or values.shape[0] != values.shape[1] or not (gaps := np.isnan(values)).any():
        return values
    below = np.tri(len(values), k=-1, dtype=bool)
    if gaps[below].all() or gaps[below.T].all():
        values = np.where(gaps, values.T, values)
    empty = np.flatnonzero(gaps.diagonal())
    values[empty, empty] = 0
    return values


def _missing_pairs(values: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    if not missing.any() or missing.shape != missing.shape[:1] * 2:
        return missing
    if (lone := missing & ~missing.T).any():
        i, j = np.argwhere(lone)[0]
        raise InputError(
            f"The RDM is not symmetric: ({i}, {j}) is missing but ({j}, {i}) is {values[j, i]:.6g}, counting "
            "from 0. Give both the value, or set both to NaN."
        )
    if missing.sum() == missing.size - len(missing):
        raise InputError("The RDM has only missing pairs (NaN). Leave it out, or make it again.")
    return missing


def items_of(pairs: int) -> int:
    """The most items whose pairs fit in a condensed vector of this length."""
    return (1 + math.isqrt(1 + 8 * pairs)) // 2


def _unfold(condensed: np.ndarray) -> np.ndarray:
    n = items_of(len(condensed))
    if n * (n - 1) // 2 != len(condensed):
        raise InputError(
            f"The RDM is a vector of {len(condensed):,} values, but a condensed RDM of n items has "
            f"n(n-1)/2: {n * (n - 1) // 2:,} for {n:,} items, {n * (n + 1) // 2:,} for {n + 1:,}."
        )
    square, upper = np.zeros((n, n)), np.triu_indices(n, 1)
    square[upper] = square.T[upper] = condensed
    return square


def _symmetric(values: np.ndarray, what: str, rounding: float) -> tuple[np.ndarray, float]:
    """The matrix made exactly symmetric, and the difference that counts as rounding in it."""
    if values.ndim != 2 or values.shape[0] != values.shape[1] or values.size == 0:
        raise InputError(
            f"{what} has shape {values.shape}, but must be square, with one row and one column per item. "
            "If these are features, pass them as they are."
        )
    missing = ~np.isfinite(values)
    if missing.any():
        pairs = missing & ~np.eye(len(values), dtype=bool)
        i, j = np.argwhere(pairs if pairs.any() else missing)[0]
        fix = "Remove one of these items from every input" if i != j else "Fill in the diagonal"
        raise InputError(
            f"{what} is missing the pair ({i}, {j}), counting from 0: it is {values[i, j]}. {fix}."
        )
    # Matrices are often computed in float32 and then stored wider, so allow for that much at least.
    tolerance = max(rounding, 1e-5) * float(np.abs(values).max())
    gaps = np.abs(values - values.T)
    i, j = np.unravel_index(gaps.argmax(), gaps.shape)
    if gaps[i, j] > tolerance:
        raise InputError(
            f"{what} is not symmetric: ({i}, {j}) is {values[i, j]:.6g} but ({j}, {i}) is "
            f"{values[j, i]:.6g}. If one triangle is filled, pass m + m.T; if both are estimates, "
            "pass (m + m.T) / 2."
        )
    return values / 2 + values.T / 2, tolerance
