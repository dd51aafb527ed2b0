"""Cross-validated squared distances, for any numbers of repeats."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from repscope._base import Fix, InputError
from repscope._compute import memory
from repscope._compute.pool import spans
from repscope._trials.layout import TrialLayout

_BYTES_PER_PAIR = 64  # of the matrices that are held at once, here and in the checks of an RDM
_FEW_KINDS = 12  # of runs, up to which their pairs are quicker than the channels
_BAND_ENTRIES = 2**17


class _Patterns(NamedTuple):
    """One row for each of some items, which are in rising order."""

    items: np.ndarray
    values: np.ndarray


def shared_runs(layout: TrialLayout) -> np.ndarray:
    """For each pair of items, the number of runs that hold both."""
    present = (layout.counts().toarray() > 0).astype(np.float64)
    return present.T @ present


def refuse_unshared_pairs(layout: TrialLayout) -> None:
    n = len(layout.item_names)
    if n < 2:
        raise InputError(f"The only item is {layout.item_names[0]!r}, but a distance needs two. Check items.")
    memory.require(_BYTES_PER_PAIR * n * n, f"An RDM of {n:,} items", "Use fewer items.")
    shared = shared_runs(layout)
    lacking = np.argwhere(np.triu(shared < 2, k=1))
    if not len(lacking):
        return
    first, second = lacking[0]
    raise InputError(
        f"The items {layout.item_names[first]!r} and {layout.item_names[second]!r} are together in "
        f"{'one run' if shared[first, second] else 'no run'}, but crossnobis needs two for each pair. Such "
        f"pairs: {len(lacking):,} of {n * (n - 1) // 2:,}. Leave rare items out with {Fix(drop=...)}, join "
        "runs into larger ones, or leave out distance to get means."
    )


def crossnobis(means: np.ndarray, layout: TrialLayout) -> np.ndarray:
    """The square RDM, from the mean pattern of each cell of the layout.

    The sum of products over pairs of different runs is that over all pairs, less each run with itself. In
    the sum over all pairs, runs that hold the same items can be added up first.
    """
    cells, n = layout.cells, len(layout.item_names)
    total = np.zeros((n, n))
    sums: dict[bytes, _Patterns] = {}
    starts = np.flatnonzero(np.diff(cells.runs)) + 1
    for items, run_means in zip(np.split(cells.items, starts), np.split(means, starts), strict=True):
        values = run_means - run_means.mean(axis=0)  # so that a large offset costs no digits
        own = _Patterns(items, values)
        _add_products(total, own, own, weight=-1)
        if (key := items.tobytes()) in sums:
            values += sums[key].values
        sums[key] = own
    if len(sums) > _FEW_KINDS:
        _add_by_channel(total, list(sums.values()))
    else:
        for first, second in combinations_with_replacement(sums.values(), 2):
            _add_products(total, first, second, weight=1 if first is second else 2)
    shared = shared_runs(layout)
    return total / (shared * (shared - 1) * means.shape[1])


def _add_by_channel(total: np.ndarray, runs: list[_Patterns]) -> None:
    """Add the products over all pairs of runs as the squares of sums, at a cost linear in the runs."""
    n, width = len(total), runs[0].values.shape[1]
    present = np.array([np.isin(np.arange(n), run.items) for run in runs], np.float64)
    values = np.zeros((width, n, len(runs)))
    for place, run in enumerate(runs):
        values[:, run.items, place] = run.values.T
    for channels in spans(width, _BAND_ENTRIES // n**2):
        sums = values[channels] @ present  # of item i over the runs that hold item j
        differences = sums - sums.swapaxes(1, 2)
        total += np.einsum("cij,cij->ij", differences, differences)


def _add_products(total: np.ndarray, a: _Patterns, b: _Patterns, weight: int) -> None:
    """Add (aᵢ − aⱼ)·(bᵢ − bⱼ), for the items i and j that both have."""
    items, in_a, in_b = np.intersect1d(a.items, b.items, assume_unique=True, return_indices=True)
    products = (a.values @ b.values.T)[np.ix_(in_a, in_b)]
    halves = products.diagonal()[:, None] - products
    total[np.ix_(items, items)] += weight * (halves + halves.T)
