"""What is left of each layer once some directions among its rows are removed.

Plain residuals of two sides lie in one subspace of the rows, which raises the score of unrelated sides.
Theil's (1965) BLUS residuals are fewer by the number of directions, uncorrelated, and each still belongs to
its row, so they can be permuted like any others (Winkler et al. 2020).
"""

import hashlib
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from repscope._base import Fix, InputError
from repscope._base.fixes import AS_RDM
from repscope._compute import memory, pairwise
from repscope._compute.cache import Content
from repscope._compute.columns import Columns, centre, column_stats
from repscope._compute.pool import parallel_map, spans
from repscope._data.arrays import Stored
from repscope._data.layer import Address, Layer
from repscope._data.precomputed import kernel_distances
from repscope._scoring.control.coordinates import NEGATIVE
from repscope._scoring.control.terms import Terms
from repscope._scoring.side import Side

_EXPLAINED = 3e-5  # of a column's range: what the rounding of the basis can leave
_PREFERENCE = 1e-6
_BAND_ROWS, _BAND_ENTRIES = 64, 2**17  # of the rows that are subtracted at once, and stay in the cache
_FLOAT32_SHARE = 0.01  # of the variance: if less is left, float32 has lost too many of its digits
_FLOAT32_LARGEST = 1e30


@dataclass(frozen=True, eq=False)
class Residuals:
    """The map from n rows to the residuals of those that are `kept`, `v[kept] - basis[kept] @ weights @ v`.

    Attributes:
        rounding: That of the controls, by which they may miss a layer that they explain wholly.
        key: Tells this map from others in a cache.
    """

    kept: np.ndarray
    kept_basis: np.ndarray
    weights: np.ndarray
    rounding: float
    key: bytes

    @classmethod
    def of(cls, terms: Terms, ranks: np.ndarray) -> "Residuals":
        """The rows that say most about the terms are dropped, and of equals those of the lowest ranks."""
        from scipy.linalg import qr

        basis, (n, rank) = terms.basis, terms.basis.shape
        preference = 1 - _PREFERENCE * ranks / n  # the rows of one class tie, and rounding must not choose
        dropped = np.sort(qr(basis.T * preference, mode="r", pivoting=True)[1][:rank])
        kept = np.setdiff1d(np.arange(n), dropped)
        left, values, right = np.linalg.svd(basis[dropped])
        # With e = v - basis @ basis.T @ v, the result is e[kept] - basis[kept] @ turn @ e[dropped].
        turn = right.T / (1 + values) @ left.T
        weights = (np.eye(rank) - turn @ basis[dropped]) @ basis.T
        weights[:, dropped] += turn
        key = hashlib.sha256(np.ascontiguousarray(weights).data).digest()
        return cls(kept, basis[kept], weights, terms.rounding, key)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """In the precision of `values`."""
        fitted = self.weights.astype(values.dtype, copy=False) @ values
        basis = self.kept_basis.astype(values.dtype, copy=False)
        residuals = np.empty((len(self.kept), values.shape[1]), values.dtype)
        for rows in spans(len(self.kept), max(_BAND_ROWS, _BAND_ENTRIES // values.shape[1])):
            np.subtract(values[self.kept[rows]], basis[rows] @ fitted, out=residuals[rows])
        return residuals


def without(side: Side, residuals: Residuals | Terms, any_rdm: bool = False) -> Side:
    """The side's residuals. Layers of which nothing is left are left out.

    With `any_rdm`, an RDM gives squared distances, and so need not be Euclidean.
    """
    places = list(side.layers)
    found = parallel_map(lambda place: _residual_layer(side, place, residuals, any_rdm), places)
    layers = {place: layer for place, layer in zip(places, found, strict=True) if layer is not None}
    return replace(side, layers=layers, given=side)


def _residual_layer(side: Side, place: int, residuals: Residuals | Terms, any_rdm: bool) -> Layer | None:
    layer = side.layers[place]
    squared = layer.squared or (any_rdm and layer.kind == "rdm")
    of_kind = _of_features if layer.kind == "features" else partial(_of_matrix, squared=squared)
    key = (residuals.key, squared)
    both = partial(
        layer.cached, Content.RESIDUALS, key, partial(of_kind, layer, residuals, side.describe(place))
    )

    def facts() -> tuple[tuple[int, ...], str, Columns]:
        values, columns = both()
        return values.shape, values.dtype.name, columns

    shape, dtype, columns = layer.cached(Content.FACTS, ("residuals", key), facts)
    if not np.any(columns.high > columns.low):
        return None
    return replace(
        layer,
        stored=Stored(shape, dtype, lambda: both()[0], layer.kind, squared=squared),
        columns=columns,
        address=Address(layer.address.model, (layer.address.part, key)),
    )


def _of_features(layer: Layer, residuals: Residuals | Terms, what: str) -> tuple[np.ndarray, Columns]:
    source, before = layer.source(), layer.columns
    memory.require(24 * source.size, f"Removing the control from {what}", "Use fewer rows.")
    is_narrow = source.dtype.kind == "f" and source.itemsize <= 4 and before.sizes().max() < _FLOAT32_LARGEST
    dtypes: list[type[np.floating]] = [np.float32, np.float64] if is_narrow else [np.float64]
    for dtype in dtypes:
        values = residuals.apply(centre(source, before, 1.0, dtype))
        if layer.unit != 1:
            values /= layer.unit
        after = column_stats(values)
        if after.scatter.sum() > _FLOAT32_SHARE * before.scatter.sum():
            break
    # What is left of a column that the control explains is rounding, which a metric might scale up.
    noise = max(_EXPLAINED, residuals.rounding) * (before.high / 2 - before.low / 2)
    explained = after.high / 2 - after.low / 2 <= noise + layer.stored.rounding * before.sizes()
    if np.any(explained & (after.sizes() > 0)):
        values[:, explained] = 0
        after = column_stats(values)
    return values, after


def _of_matrix(
    layer: Layer, residuals: Residuals | Terms, what: str, squared: bool
) -> tuple[np.ndarray, Columns]:
    """The kernel or the distances of the residuals of the points that give this one.

    Squared distances need no such points. The map is linear in them, so cross-validated ones become those
    of the residuals of their trials.
    """
    if layer.kind == "rdm" and not squared:
        _refuse_non_euclidean(layer, what)
    gram = layer.gram()
    values = residuals.apply(np.ascontiguousarray(residuals.apply(gram).T))
    values = values / 2 + values.T / 2
    if np.abs(values).max() <= max(_EXPLAINED**2, _EXPLAINED * residuals.rounding) * np.abs(gram).max():
        values[:] = 0
    if squared:
        values = values.diagonal()[:, None] + values.diagonal() - 2 * values
    elif layer.kind == "rdm":
        values = np.sqrt(kernel_distances(values, "sqeuclidean"))
    values /= layer.unit
    return values, column_stats(values)


def _refuse_non_euclidean(layer: Layer, what: str) -> None:
    distances = layer.distances()
    gram = pairwise.double_centre(distances**2 / -2)
    if distances.min() < 0 or np.linalg.eigvalsh(gram)[0] < -NEGATIVE * np.trace(gram):
        raise InputError(
            f"{what} is an RDM whose entries are not the Euclidean distances of any points, so there are no "
            f"features to remove a control from. Use cka-unbiased; or rsa with {Fix(control=AS_RDM)}. "
            "If the entries are squared distances, as correlation distances are, pass their square roots."
        )
