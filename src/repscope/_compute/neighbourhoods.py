"""Kernels of a searchlight: the distances of many neighbourhoods, their ranks, and cluster enhancement."""

import numpy as np

from repscope._compute.jit import kernel, summing_kernel
from repscope._compute.pool import spans

_PAIRS_AT_ONCE = 128  # whose terms, for the channels of a neighbourhood, stay in the processor's cache
_SORTED_ENTRIES = 2**16


def summed_distances(
    patterns: np.ndarray, present: np.ndarray, pairs: np.ndarray, starts: np.ndarray, members: np.ndarray
) -> np.ndarray:
    """The (neighbourhoods, pairs) sums over channels of squared Euclidean or crossnobis distances.

    Args:
        patterns: (runs, items, channels), in float32. One run gives Euclidean distances.
        present: Whether each run has each item.
        pairs: The first items, and the second.
        starts, members: The channels of each neighbourhood, as in a sparse matrix.
    """
    width = patterns.shape[2]
    out = np.empty((len(starts) - 1, pairs.shape[1]), np.float32)
    terms, sums = np.zeros((width, _PAIRS_AT_ONCE), np.float32), np.empty((2, width), np.float32)
    block = np.empty((len(out), _PAIRS_AT_ONCE), np.float32)
    for span in spans(pairs.shape[1], _PAIRS_AT_ONCE):
        _fill_terms(patterns, present, pairs[0, span], pairs[1, span], sums[0], sums[1], terms)
        _add_members(terms, starts, members, block)
        out[:, span] = block[:, : span.stop - span.start]
    return out


@summing_kernel
def _fill_terms(
    patterns: np.ndarray,
    present: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    total: np.ndarray,
    products: np.ndarray,
    terms: np.ndarray,
) -> None:
    """Each run's difference times the sum of the earlier ones covers every pair of runs."""
    runs, _, width = patterns.shape
    for pair in range(len(first)):
        shared = 0
        for channel in range(width):
            total[channel] = products[channel] = 0
        for run in range(runs):
            if present[run, first[pair]] and present[run, second[pair]]:
                shared += 1
                a, b = patterns[run, first[pair]], patterns[run, second[pair]]
                for channel in range(width):
                    difference = a[channel] - b[channel]
                    products[channel] += difference * total[channel]
                    total[channel] += difference
        if runs == 1:
            for channel in range(width):
                terms[channel, pair] = total[channel] * total[channel]
        else:
            weight = np.float32(2 / (shared * (shared - 1)))
            for channel in range(width):
                terms[channel, pair] = weight * products[channel]


@summing_kernel
def _add_members(terms: np.ndarray, starts: np.ndarray, members: np.ndarray, out: np.ndarray) -> None:
    for centre in range(len(out)):
        row, place, stop = out[centre], starts[centre], starts[centre + 1]
        for pair in range(_PAIRS_AT_ONCE):
            row[pair] = 0
        while place + 4 <= stop:
            a, b = terms[members[place]], terms[members[place + 1]]
            c, d = terms[members[place + 2]], terms[members[place + 3]]
            for pair in range(_PAIRS_AT_ONCE):
                row[pair] += (a[pair] + b[pair]) + (c[pair] + d[pair])
            place += 4
        for rest in range(place, stop):
            a = terms[members[rest]]
            for pair in range(_PAIRS_AT_ONCE):
                row[pair] += a[pair]


def rank_rows(values: np.ndarray) -> None:
    """Replace each row of float32 by its ranks less their mean. Ties share their mean rank.

    A value and its place make one integer, since sorting those is several times quicker than `argsort`.
    """
    for span in spans(len(values), _SORTED_ENTRIES // values.shape[1]):
        rows = values[span]
        keys = np.empty(rows.shape, np.int64)
        _fill_keys(rows.view(np.int32), keys)
        keys.sort(axis=1)
        _fill_centred_ranks(keys, rows)


@kernel
def _fill_keys(bits: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(bits)):
        for place in range(bits.shape[1]):
            size = np.int64(bits[row, place]) & 0x7FFFFFFF
            keys[row, place] = ((-size if bits[row, place] < 0 else size) << 32) + place


@kernel
def _fill_centred_ranks(keys: np.ndarray, out: np.ndarray) -> None:
    count = keys.shape[1]
    for row in range(len(keys)):
        own, ranks, start = keys[row], out[row], 0
        for place in range(count):
            ranks[np.uint32(own[place])] = np.float32(place - (count - 1) / 2)
        for stop in range(1, count + 1):
            if stop == count or own[stop] >> 32 != own[start] >> 32:
                if stop - start > 1:
                    for place in range(start, stop):
                        ranks[np.uint32(own[place])] = (start + stop - count) / 2
                start = stop


def enhanced(heights: np.ndarray, starts: np.ndarray, touching: np.ndarray) -> np.ndarray:
    """Threshold-free cluster enhancement (Smith and Nichols 2009), with no step size.

    It is the integral, from 0 to a centre's height h, of h² times the root of its cluster's size.
    """
    above = np.flatnonzero(heights > 0)
    falling = above[np.argsort(-heights[above])]
    roots, parents = np.full((2, len(heights)), -1)
    sizes, out = np.zeros((2, len(heights)))
    _enhance(heights.astype(np.float64), falling, starts, touching, roots, parents, sizes, out)
    return out


@kernel
def _enhance(
    heights: np.ndarray,
    falling: np.ndarray,
    starts: np.ndarray,
    touching: np.ndarray,
    roots: np.ndarray,
    parents: np.ndarray,
    sizes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each centre in turn becomes the parent of the clusters that it touches. Then the integral runs back."""
    for centre in falling:
        roots[centre], sizes[centre] = centre, 1
        for place in range(starts[centre], starts[centre + 1]):
            other = touching[place]
            if roots[other] < 0:
                continue
            while roots[other] != other:
                roots[other] = roots[roots[other]]
                other = roots[other]
            if other != centre:
                roots[other] = parents[other] = centre
                sizes[centre] += sizes[other]
    for centre in falling[::-1]:
        parent = parents[centre]
        below, so_far = (0.0, 0.0) if parent < 0 else (heights[parent], out[parent])
        out[centre] = so_far + np.sqrt(sizes[centre]) * (heights[centre] ** 3 - below**3) / 3
