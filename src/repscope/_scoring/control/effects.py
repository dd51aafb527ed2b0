"""How much of a layer lies along candidate terms, beyond what its noise would put there."""

from typing import NamedTuple, Self

import numpy as np

from repscope._compute.pool import spans
from repscope._data.layer import Layer
from repscope._scoring.control.candidates import evenly_by
from repscope._scoring.control.stripped import Gram, Stripped
from repscope._scoring.control.terms import Terms

_SAMPLED_ROWS = 128  # against which the spread of each row's entries is measured
_COLUMNS = 128  # of the candidates, that are multiplied at once
_TINY = float(np.finfo(np.float32).tiny)
_REMOVED = 1e-4  # of a column's length: with less left, it is among the terms


class Blocks(NamedTuple):
    """The candidates less the terms, in blocks that are tested whole. A last one is the whole first family.

    Attributes:
        starts: The first column of each block but that.
        freedom: How many independent columns each block is worth.
    """

    columns: np.ndarray
    starts: np.ndarray
    first_family: slice
    freedom: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, starts: np.ndarray, first_family: slice, terms: Terms) -> Self:
        left = np.empty_like(columns)
        for band in spans(columns.shape[1], _COLUMNS):
            part = terms.apply(columns[:, band])
            is_left = np.linalg.norm(part, axis=0) > _REMOVED * np.linalg.norm(columns[:, band], axis=0)
            left[:, band] = part * is_left
        room = len(left) - terms.count

        def freedom(block: np.ndarray) -> float:
            if block.shape[1] == 1 or not block.any():
                return 1.0
            products = (block.T @ block).astype(np.float64)
            # Where a block fills the room, the noise that it is measured against moves with it.
            return 1 / max(np.sum(products**2) / products.trace() ** 2 - 1 / room, 1 / room**2)

        parts = [*np.split(left, starts[1:], axis=1), left[:, first_family]]
        return cls(left, starts, first_family, np.array([freedom(part) for part in parts]))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """From a value for each column, one for each block."""
        values = values.astype(np.float64)
        return np.append(np.add.reduceat(values, self.starts), values[self.first_family].sum())

    def weighted(self, of_rows: np.ndarray) -> np.ndarray:
        """From a value for each row, its sum along each block."""
        weights = of_rows.astype(np.float32)
        return self.sums(np.concatenate([weights @ part**2 for part in self.parts()]))

    def parts(self) -> list[np.ndarray]:
        return np.split(self.columns, range(_COLUMNS, self.columns.shape[1], _COLUMNS), axis=1)


class Effects(NamedTuple):
    """One layer of residuals.

    Attributes:
        scores: For each block, the z-score of the layer's variance along it.
        sizes: For each block, that variance over the norm of the stripped matrix.
        covariance: Roughly that of its rows, as a share of its variance.
        dimension: Its variance over the norm of its stripped matrix.
    """

    layer: Stripped
    scores: np.ndarray
    sizes: np.ndarray
    covariance: np.ndarray
    dimension: float

    @classmethod
    def of(cls, terms: Terms, blocks: Blocks, layer: Layer) -> Self:
        gram, units = Gram.of(layer), terms.units
        residual = gram.inside(units)
        covariance = terms.covariance(residual)
        stripped = Stripped.of(layer, terms, residual, covariance)
        sample = evenly_by(stripped.lengths, _SAMPLED_ROWS)
        entries = stripped.matrix(gram).tile(slice(None), sample).astype(np.float64)
        spreads = np.mean(entries**2, axis=1) + _TINY
        variance, norm = stripped.lengths.sum(), np.sqrt(layer.n * spreads.sum())
        dimension = abs(variance) / norm

        columns, variances = blocks.columns, units.diagonal(covariance)
        noise = blocks.weighted(variances)
        deviation = blocks.weighted(spreads / spreads.mean() / terms.room)
        deviation *= np.sqrt(2 * spreads.mean() / blocks.freedom)
        if not units.are_rows:  # rows that move together count as fewer
            along = [np.einsum("ij,ij->j", part, units.times(covariance, part)) for part in blocks.parts()]
            noise = blocks.sums(np.concatenate(along))
            apart = blocks.weighted(np.abs(variances))
            deviation *= np.divide(noise, apart, out=np.ones_like(noise), where=noise > apart)
        excess = _unsigned(blocks.sums(np.einsum("ij,ij->j", *gram.factors(columns))) - noise, layer)
        sizes = excess * blocks.freedom / blocks.weighted(np.ones(layer.n)).clip(min=_TINY) / norm
        scores = np.divide(excess, deviation, out=np.zeros_like(excess), where=deviation > 0)

        # Wilson and Hilferty's root makes a chi-square normal, here one about as skewed as these sums.
        spread = np.sqrt(2 / (blocks.freedom * max(dimension, 1))) / 3
        normal = (np.cbrt(1 + 3 * spread * scores) - 1) / spread + spread
        return cls(stripped, normal, sizes, terms.rough_covariance(residual) / variance, float(dimension))

    def carried(self, before: Layer, added: np.ndarray) -> float:
        """The effect along some of the terms, over the norm of the stripped matrix.

        `before` is the layer less the other terms alone, and `added` is orthonormal and free of those.
        """
        gram, units = Gram.of(before), self.layer.terms.units
        left, right = gram.factors(added.astype(np.float32))
        along = (left.T @ right).astype(np.float64)
        rest = units.diagonal(gram.inside(units)).sum() - along.trace()
        along /= np.copysign(max(abs(rest), _REMOVED * np.linalg.norm(along)), rest)
        along -= added.T @ units.times(self.covariance, added)
        # Noise adds to the norm, and an effect in many directions to the trace.
        return float(np.clip(_unsigned(along.trace(), before), 0, np.linalg.norm(along)) * self.dimension)


def _unsigned(excess: np.ndarray, layer: Layer) -> np.ndarray:
    """A matrix that is not of any points can have negative variance, in which two layers agree as well."""
    return excess if layer.kind == "features" else np.abs(excess)
