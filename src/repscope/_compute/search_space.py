"""What the two ways of selecting neighbours are given, and what they return."""

from typing import Any, NamedTuple

import numpy as np

from repscope._compute.pairwise import TIE

MARGIN = 1e-5  # bounds a float32 inner product's error, relative to the two lengths
WIDEST_COSINE = 10 * MARGIN  # a cosine that is known less well than this is computed from the points
EUCLIDEAN, COSINE, GIVEN = 0, 1, 2
ZERO_ROW_DISTANCE = 2.0  # a zero row has cosine 0 with every row


class Neighbours(NamedTuple):
    """Each row's nearest other rows, nearest first. All three have shape (n, k)."""

    indices: np.ndarray
    cosines: np.ndarray  # meaningful under the cosine distance only
    tied: np.ndarray  # whether this place is tied with the next one


class KeyTerms(NamedTuple):
    """Row i ranks j by `(product[i, j] + shift[i]) * weight[j] + offset[j]`, highest first.

    That key is right to within `reach[i] * length[j] + blur[j] + slack[i]`.
    """

    shift: np.ndarray
    weight: np.ndarray
    offset: np.ndarray
    reach: np.ndarray
    length: np.ndarray
    blur: np.ndarray
    slack: np.ndarray
    scale: np.ndarray  # of each row, in the exact distance
    floor: float  # exact distances closer than this are the same
    mode: int

    def of(self, rows: slice) -> "KeyTerms":
        parts: list[Any] = [part[rows] if isinstance(part, np.ndarray) else part for part in self]
        return KeyTerms(*parts)


def are_tied(first: Any, second: Any, floor: float) -> Any:
    """Whether two exact distances, or arrays of them, count as the same."""
    return np.abs(first - second) <= TIE * np.abs(first) + floor


def lot(seed: int, i: Any, j: Any) -> Any:
    """A random number for the pair (i, j) that depends on nothing else: SplitMix64's output function.

    i and j are integers, or arrays of them.
    """
    z = np.uint64(seed) + (np.uint64(i) << np.uint64(32) | np.uint64(j)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
