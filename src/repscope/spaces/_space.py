"""A space is one sparse matrix of neighbourhoods, and what says where its centres lie."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.spatial import KDTree

from repscope._base import InputError
from repscope._compute import memory
from repscope._data.arrays import as_array
from repscope.spaces._grid import Grid

SLACK = 1 + 1e-6  # so that rounding does not decide on what lies exactly at the radius
_BYTES_PER_MEMBER = 32  # while a matrix of neighbourhoods is built


@dataclass(frozen=True, eq=False, repr=False)
class Space:
    """The neighbourhoods of a searchlight. Each has a centre, at which its score is shown.

    Args:
        neighbours: A sparse or dense (centres, channels) matrix, which is not 0 at a centre's channels.
        adjacency: The same for (centres, centres), to say which touch. TFCE needs it.
        coordinates: For each centre, its x, y and z.
        names: For each centre, the name of its parcel or sensor.
        times: For each centre, its time.
    """

    neighbours: Any
    adjacency: Any = None
    coordinates: np.ndarray | None = field(default=None, kw_only=True)
    names: tuple[str, ...] | None = field(default=None, kw_only=True)
    times: np.ndarray | None = field(default=None, kw_only=True)
    _kind: str = field(default="neighbourhoods", kw_only=True)  # in words, as in "spheres of radius 8 mm"
    _grid: Grid | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "neighbours", _members(self.neighbours, "neighbours"))
        count = self.centres
        if self.adjacency is not None:
            touching = _members(self.adjacency, "adjacency")
            _refuse_other_shape("adjacency", touching.shape, (count, count))
            object.__setattr__(self, "adjacency", csr_array(touching + touching.T))
        for name, shape in {"coordinates": (count, 3), "times": (count,)}.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, as_array(getattr(self, name), name))
                _refuse_other_shape(name, getattr(self, name).shape, shape)
        if self.names is not None:
            object.__setattr__(self, "names", tuple(map(str, self.names)))
            _refuse_other_shape("names", np.shape(self.names), (count,))

    @property
    def centres(self) -> int:
        """The number of centres."""
        return self.neighbours.shape[0]

    @property
    def channels(self) -> int:
        """The number of channels, which is the width of a subject's array."""
        return self.neighbours.shape[1]

    def __repr__(self) -> str:
        usual = np.median(np.diff(self.neighbours.indptr))
        return f"{self.centres:,} {self._kind}, with a median of {usual:,.0f} of {self.channels:,} channels"

    def to_image(self, values: Any, outside: float = np.nan, names: Sequence[str] = ()) -> Any:
        """One value for each centre or each channel as a nibabel image, of the kind that made this space.

        Args:
            values: A vector, or one row for each map.
            outside: The value at the places outside the space.
            names: Those of the maps, which GIFTI and CIFTI keep.
        """
        if self._grid is None:
            raise InputError("This space was not made from a brain image, so it has none. Use the values.")
        if values is None:
            raise InputError("values is None. For `channel_pvalues`, use 'predictivity:pool=correlation'.")
        maps = np.atleast_2d(as_array(values, "values"))
        if maps.ndim != 2 or maps.shape[1] not in (self.centres, self.channels):
            raise InputError(
                f"values has shape {np.shape(values)}, but needs one for each of the {self.centres:,} "
                f"centres or the {self.channels:,} channels, along its last axis."
            )
        if maps.shape[1] == self.centres and self.names is not None:  # parcels, which paint their channels
            maps = maps[:, self.neighbours.tocsc().indices]
        return self._grid.image(maps, outside, names)


def _members(given: Any, what: str) -> csr_array:
    values = given if issparse(given) else as_array(given, what)
    if values.ndim != 2 or 0 in values.shape:
        raise InputError(f"{what} has shape {values.shape}, but must be a matrix with a row for each centre.")
    matrix = csr_array(values, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    firsts = matrix.data[matrix.indptr[:-1].repeat(np.diff(matrix.indptr))]
    if (uneven := matrix.data != firsts).any():
        raise InputError(
            f"{what} has {firsts[uneven][0]:g} and {matrix.data[uneven][0]:g} in one row, but takes no "
            f"weights. Pass {what} > 0."
        )
    return matrix.astype(bool)


def _refuse_other_shape(what: str, found: tuple[int, ...], needed: tuple[int, ...]) -> None:
    if found != needed:
        raise InputError(f"{what} has shape {found}, but the centres of neighbours call for {needed}.")


def within(points: np.ndarray, radius: float) -> csr_array:
    """Which points are at most this far apart, each from itself included."""
    tree, count = KDTree(points), len(points)
    members = tree.count_neighbors(tree, radius * SLACK)
    memory.require(_BYTES_PER_MEMBER * members, f"A radius of {radius:g}", "Use a smaller one.")
    first, second = tree.query_pairs(radius * SLACK, output_type="ndarray").astype(np.int32).T
    own = np.arange(count, dtype=np.int32)
    places = np.concatenate([first, second, own]), np.concatenate([second, first, own])
    return csr_array((np.ones(len(places[0]), bool), places), shape=(count, count))


def refuse_lone_channels(neighbours: csr_array, radius: float, points: np.ndarray, what: str) -> None:
    """`what` is the word for one of the points."""
    if neighbours.nnz > neighbours.shape[0]:
        return
    if len(points) == 1:
        raise InputError(f"There is only one {what}, which makes no pattern. Use more.")
    spacing = np.median(KDTree(points).query(points, 2)[0][:, 1])
    raise InputError(
        f"radius is {radius:g}, which is less than from one {what} to the next ({spacing:.3g}), so each "
        f"would stand alone. Give it in the unit of the coordinates: {2.5 * spacing:.2g} is usual."
    )
