"""The cosine of two stripped matrices, and its null: random signs on the rows of one side.

A shuffle would part each row from its variance, which may depend on the control. A sign leaves it there.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from repscope._base import UndefinedError
from repscope._base.progress import Advance
from repscope._chance.orders import Orders, numbered
from repscope._compute.pool import parallel_map, spans
from repscope._data.layer import Layer
from repscope._scoring.control.stripped import Gram, Matrix, Stripped
from repscope._scoring.side import digest
from repscope.metrics._base import Batch, Footprint, Metric, Scorer, Workload

Tile = tuple[slice, slice]

_TILE_ROWS = 256
_TILES_AT_ONCE = 16
_STACK_ENTRIES = 2**18  # of the tiles that are multiplied by the signs together
_MOST_HELD_ROWS = 2048  # with more, features are held and each tile is made when it is needed
_NOTHING_LEFT = 1e-4  # of the norm of the diagonal
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Signs(Orders):
    """All ones, and then random signs, which are the same for the rows of one of `units`."""

    units: np.ndarray | None = None

    def batches(self, size: int) -> Iterator[np.ndarray]:
        assert self.units is not None
        generator, units = self.streams.generator(), numbered(self.units)
        for batch in spans(self.draws + 1, size):
            signs = np.where(generator.random((batch.stop - batch.start, units.max() + 1)) < 0.5, -1, 1)
            if batch.start == 0:
                signs[0] = 1
            yield signs[:, units]


class _Tiled(NamedTuple):
    """A stripped matrix at norm 1: the tiles that are `held` by their corners, or else how to make them."""

    held: dict[tuple[int, int], np.ndarray]
    matrix: Matrix | None
    norm: float
    weights: np.ndarray

    def tile(self, rows: slice, columns: slice) -> np.ndarray:
        made = (
            self.held[rows.start, columns.start] if self.matrix is None else self.matrix.tile(rows, columns)
        )
        return made / self.norm


def _upper_tiles(n: int) -> list[Tile]:
    return list(combinations_with_replacement(spans(n, _TILE_ROWS), 2))


def _copies(tile: Tile) -> int:
    """How often a tile stands in the symmetric matrix."""
    return 1 if tile[0] == tile[1] else 2


@dataclass(frozen=True, eq=False)
class Flips(Metric):
    """`metric` on these rows of stripped layers. It is given `Signs` in place of permutations."""

    metric: Metric
    rows: np.ndarray | None = None
    _sided = False

    def __str__(self) -> str:
        return str(self.metric)

    @property
    def _identity(self) -> Hashable:
        return Flips, digest(self.rows)

    def footprint(self, n: int, width: int) -> Footprint:
        tiles = 8 * min(n, _TILE_ROWS) ** 2
        if n <= _MOST_HELD_ROWS:
            return Footprint(held=2 * n * n + 3 * tiles, working=12 * n * width)
        return Footprint(held=4 * n * width + 2 * tiles, working=12 * n * width)

    def prepare(self, layer: Layer) -> _Tiled:
        assert isinstance(layer, Stripped)
        rows = np.arange(layer.n) if self.rows is None else self.rows
        matrix, is_held = layer.matrix(Gram.of(layer, rows), rows), len(rows) <= _MOST_HELD_ROWS
        held, square = {}, 0.0
        for tile in _upper_tiles(len(rows)):
            made = matrix.tile(*tile)
            square += _copies(tile) * float(np.vecdot(made, made).sum(dtype=np.float64))
            if is_held:
                held[tile[0].start, tile[1].start] = made
        if square <= _NOTHING_LEFT**2 * np.sum(layer.lengths[rows] ** 2):
            raise UndefinedError("beyond the control, all its pairs of rows are equally alike.")
        return _Tiled(held, None if is_held else matrix, square**0.5, layer.weights[rows])

    def scorer(self, xs: Sequence[_Tiled], ys: Sequence[_Tiled], workload: Workload) -> Scorer:
        tiles, has_begun = _upper_tiles(workload.n), False

        def score(signs: np.ndarray, advance: Advance) -> Batch:
            nonlocal has_begun
            of_tile = partial(_sums, xs, ys, signs.T.astype(np.float32, order="C"), not has_begun)
            has_begun = True
            total = np.zeros((len(signs), len(xs), len(ys)))
            for wave in spans(len(tiles), _TILES_AT_ONCE):
                total += sum(parallel_map(of_tile, tiles[wave]))
                advance((wave.stop - wave.start) / len(tiles))
            return Batch(total.clip(-1, 1), _ROUNDING)

        return score


def _sums(
    xs: Sequence[_Tiled], ys: Sequence[_Tiled], signs: np.ndarray, is_observed: bool, tile: Tile
) -> np.ndarray:
    """One tile's part of each cosine under each column of signs. The first column may be the observed one."""
    rows, columns = tile
    x, y = (np.array([layer.tile(rows, columns) for layer in side]) for side in (xs, ys))
    sums = np.empty((signs.shape[1], len(xs), len(ys)))
    observed = np.einsum("ixy->xy", x.swapaxes(0, 1) @ y.transpose(1, 2, 0), dtype=np.float64)
    if not is_observed or len(sums) > 1:
        for side, tiles in ((xs, x), (ys, y)):
            tiles *= np.array([layer.weights[rows] for layer in side])[:, :, None]
            tiles *= np.array([layer.weights[columns] for layer in side])[:, None, :]
        for stack in spans(len(ys), _STACK_ENTRIES // x[0].size):
            for number, own in enumerate(x):
                products = (own * y[stack]).reshape(-1, own.shape[1])
                halfway = (products @ signs[columns]).reshape(-1, len(own), len(sums))
                sums[:, number, stack] = np.einsum("yik,ik->ky", halfway, signs[rows])
    if is_observed:
        sums[0] = observed
    return _copies(tile) * sums
