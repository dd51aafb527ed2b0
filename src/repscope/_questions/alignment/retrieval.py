"""What a search of y's held-out rows by cosine finds, with mapped rows of x as the queries."""

from typing import NamedTuple

import numpy as np

from repscope._data.scaling import unit_rows

NEIGHBOURS = 10
MOST_SEARCHED = 2_000  # of the held-out rows
_DRAWS = 10  # for the chance level of neighbours


class Retrieval(NamedTuple):
    """These fields of `Alignment`."""

    ranks: np.ndarray
    gallery: int
    top1: float
    top1_chance: float
    neighbours_kept: float
    neighbours_chance: float


def retrieved(predicted: np.ndarray, true: np.ndarray, generator: np.random.Generator) -> Retrieval:
    """Rows of y with one direction are one entry of the gallery. Chance is that of a random pairing."""
    searched = np.sort(generator.permutation(len(true))[:MOST_SEARCHED])
    queries, rows = (unit_rows(each[searched].astype(np.float64)) for each in (predicted, true))
    gallery, partners = np.unique(rows, axis=0, return_inverse=True)
    n, partners = len(rows), partners.ravel()
    cosines = queries @ gallery.T
    ranks = np.sum(cosines >= cosines[np.arange(n), partners, None], axis=1)
    top1_chance = np.bincount(partners)[cosines.argmax(axis=1)].mean() / n

    # With few rows, ten neighbours would be most of them.
    k = max(1, min(NEIGHBOURS, len(gallery) // 4))
    own = _are_nearest(rows @ gallery.T, partners, k)
    pairings = [np.arange(n), *(generator.permutation(n) for _ in range(_DRAWS))]
    kept = [np.sum(_are_nearest(cosines[order], partners, k) & own) / (n * k) for order in pairings]
    return Retrieval(
        ranks=ranks,
        gallery=len(gallery),
        top1=float(np.mean(ranks == 1)),
        top1_chance=float(top1_chance),
        neighbours_kept=float(kept[0]),
        neighbours_chance=float(np.mean(kept[1:])),
    )


def _are_nearest(cosines: np.ndarray, partners: np.ndarray, k: int) -> np.ndarray:
    """A mask of the k entries nearest to each row, other than its partner."""
    distances = np.where(np.arange(cosines.shape[1]) == partners[:, None], np.inf, -cosines)
    mask = np.zeros(cosines.shape, bool)
    np.put_along_axis(mask, np.argpartition(distances, k - 1, axis=1)[:, :k], True, axis=1)
    return mask
