"""A layer's units, standardised without making sparse ones dense."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from repscope._base import InputError
from repscope._compute.pool import spans
from repscope._data.arrays import non_finite_text
from repscope._data.layer import Layer

BLOCK_ENTRIES = 2**22  # of a dense intermediate, such as correlations
_SPARSE_SHARE = 0.1  # of the entries; a layer with fewer that are not 0 is held as a sparse one
_CONSTANT = 1e-7  # a unit's deviation, over its largest magnitude


@dataclass(frozen=True, eq=False)
class UnitColumns:
    """The varying columns of a layer. `values - means` are centred, and have length 1.

    Attributes:
        values: Dense, with `means` of 0; or a CSC array.
        lengths: Those of the centred columns as they were given, up to a factor.
        places: The columns' numbers in the layer.
        width: That of the layer.
    """

    values: Any
    means: np.ndarray
    lengths: np.ndarray
    places: np.ndarray
    width: int

    @classmethod
    def of_layer(cls, layer: Layer) -> "UnitColumns":
        source, places = layer.source(), np.flatnonzero(layer.varying_columns())
        if np.count_nonzero(source) < _SPARSE_SHARE * source.size:
            blocks = (
                source[rows].astype(np.float64) for rows in spans(layer.n, BLOCK_ENTRIES // layer.width)
            )
            return cls.of_sparse(sparse.vstack([sparse.csr_array(block) for block in blocks]))
        lengths = np.sqrt(layer.columns.scatter[places])
        return cls(layer.unit_columns(), np.zeros(len(places)), lengths / lengths.max(), places, layer.width)

    @classmethod
    def of_sparse(cls, matrix: Any) -> "UnitColumns":
        """From what `as_sparse` gives, or a matrix as free of faults."""
        matrix = sparse.csc_array(matrix / abs(matrix).max())
        (n, width), counts = matrix.shape, np.diff(matrix.indptr)
        means, owners = matrix.sum(axis=0) / n, np.repeat(np.arange(width), counts)
        scatter = np.bincount(owners, (matrix.data - means[owners]) ** 2, width) + (n - counts) * means**2
        lengths = np.sqrt(scatter)
        places = np.flatnonzero(lengths > _CONSTANT * np.sqrt(n) * np.abs(means))
        values = sparse.csc_array(matrix[:, places] @ sparse.diags_array(1 / lengths[places]))
        return cls(values, means[places] / lengths[places], lengths[places] / lengths.max(), places, width)

    @property
    def count(self) -> int:
        return len(self.places)

    def correlations(self, units: slice, other: "UnitColumns") -> np.ndarray:
        """Of some of these units with all of the other layer's."""
        products = self.values[:, units].T @ other.values
        products = products.toarray() if sparse.issparse(products) else products
        return products - np.outer(self.values.shape[0] * self.means[units], other.means)

    def scatter_times(self, directions: np.ndarray) -> np.ndarray:
        """The scatter matrix of the units at their given lengths, times some directions."""
        n, result = self.values.shape[0], np.empty_like(directions)
        for block in spans(directions.shape[1], BLOCK_ENTRIES // n):
            scaled = self.lengths[:, None] * directions[:, block]
            result[:, block] = self.values.T @ (self.values @ scaled - self.means @ scaled)
        return self.lengths[:, None] * result


def as_sparse(matrix: Any, label: str) -> Any:
    """A new CSR array of float64, once its values are known to be finite."""
    matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    for entry in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
        row = np.searchsorted(matrix.indptr, entry, side="right") - 1
        raise InputError(
            f"{label} has {non_finite_text(matrix.data[entry])} at row {row}, column {matrix.indices[entry]} "
            "(counting from 0). Remove that row from every input, or fill in the value."
        )
    return matrix
