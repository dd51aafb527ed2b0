"""The centres of a space, a compact chunk at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from repscope._base.progress import advance
from repscope._chance.maps import MapFamily
from repscope._compute.neighbourhoods import summed_distances
from repscope._compute.pool import parallel_map, spans, thread_count, threads
from repscope._compute.run import running
from repscope._questions.searchlight.patterns import Subject
from repscope.spaces import Space

SHORTCUTS = ["a smaller mask", "fewer layers"]
_FEWER = "items, models or permutations"
_MOST_CENTRES, _FEWEST_CENTRES = 1024, 16  # of a patch
_PATCH_ENTRIES = 2**22
_BYTES_PER_ENTRY = 32  # of all the copies that a patch takes


class Patch(NamedTuple):
    """Some centres, the channels that they reach, and a (centres, those channels) matrix of members."""

    centres: np.ndarray
    channels: np.ndarray
    members: csr_array

    def distances(self, subject: Subject, pairs: np.ndarray) -> np.ndarray:
        """(centres, pairs), up to a factor for each centre. `pairs` are of the subject's own items."""
        values = np.ascontiguousarray(subject.read(self.channels).transpose(1, 2, 0))
        return summed_distances(values, subject.present, pairs, self.members.indptr, self.members.indices)


@dataclass(frozen=True, eq=False)
class Patches:
    """`is_live` says which channels have data. With `is_enhanced`, tests go by clusters."""

    space: Space
    is_live: np.ndarray
    is_enhanced: bool

    def at(self, centres: np.ndarray) -> Patch:
        rows = self.space.neighbours[centres]
        channels = np.flatnonzero((np.bincount(rows.indices, minlength=len(self.is_live)) > 0) & self.is_live)
        members = rows[:, channels]
        index_arrays = members.indices.astype(np.int32), members.indptr.astype(np.int32)
        return Patch(centres, channels, csr_array((members.data, *index_arrays), members.shape))

    def family(self, draws: int, models: int) -> MapFamily:
        if self.is_enhanced:
            take(4 * draws * models * self.space.centres, "TFCE, which keeps every draw's map,")
        adjacency = self.space.adjacency if self.is_enhanced else None
        return MapFamily(draws, (models, self.space.centres), adjacency)

    def empty(self, *leading: int) -> np.ndarray:
        """Maps to fill in. A centre without data stays NaN."""
        return np.full((*leading, self.space.centres), np.nan)

    def visit(self, work: Callable[[Patch], Any], entries: int) -> None:
        """Work on every centre that has data. `entries` is the size of a centre's largest array."""
        running().shortcuts = SHORTCUTS
        space = self.space
        is_local = space.coordinates is not None and space.times is None
        order = KDTree(space.coordinates).indices if is_local else np.arange(space.centres)
        order = order[(space.neighbours @ self.is_live)[order]]
        size = int(np.clip(_PATCH_ENTRIES // entries, _FEWEST_CENTRES, _MOST_CENTRES))
        needed = _BYTES_PER_ENTRY * entries * min(size, len(order))
        running().require(needed, "Scoring a patch of centres", _FEWER)
        with threads(min(thread_count(), running().budget // needed)):
            parallel_map(lambda span: work(self.at(order[span])), spans(len(order), size), advance=advance)


def take(size: int, what: str) -> None:
    """Take bytes out of the run's budget."""
    running().require(size, what, _FEWER)
    running().budget -= size
