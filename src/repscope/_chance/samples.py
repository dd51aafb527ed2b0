"""Smaller samples of the rows, which keep groups whole and series in order."""

import numpy as np

from repscope._chance.orders import numbered, places_in_group
from repscope._chance.streams import Streams


def sample(n: int, size: int, groups: np.ndarray | None, shuffle: str | None, streams: Streams) -> np.ndarray:
    """About `size` of n rows. With the same streams, a smaller sample lies inside a larger one."""
    generator = streams.generator()
    codes = numbered(groups, n)
    sizes = np.bincount(codes)
    if shuffle == "shift":  # the start of each series
        moments = np.argsort(np.argsort(codes, kind="stable")) - (sizes.cumsum() - sizes)[codes]
        return np.flatnonzero(moments * n < size * sizes[codes])
    if groups is None or _are_classes(sizes, shuffle):
        return np.flatnonzero(places_in_group(codes, generator) * n < size * sizes[codes])
    turns = generator.permutation(len(sizes))
    return np.flatnonzero(np.isin(codes, turns[sizes[turns].cumsum() - sizes[turns] / 2 <= size]))


def disjoint_samples(
    n: int, size: int, groups: np.ndarray | None, shuffle: str | None, streams: Streams
) -> list[np.ndarray]:
    """As many samples of `size` rows as n rows hold, or about that size where groups are kept whole."""
    generator, count = streams.generator(), n // size
    codes = numbered(groups, n)
    sizes = np.bincount(codes)
    if groups is None or _are_classes(sizes, shuffle):
        shares = (places_in_group(codes, generator) + generator.random(len(sizes))[codes]) / sizes[codes]
        sample_of = np.argsort(np.argsort(shares, kind="stable")) // size
    else:
        turns, middles = generator.permutation(len(sizes)), np.empty(len(sizes))
        middles[turns] = sizes[turns].cumsum() - sizes[turns] / 2
        sample_of = middles[codes] // size
    return [np.flatnonzero(sample_of == place) for place in np.unique(sample_of) if place < count]


def _are_classes(sizes: np.ndarray, shuffle: str | None) -> bool:
    """Whether the groups are a few classes, of which a sample takes a share of each."""
    return shuffle == "within" and len(sizes) <= sizes.mean()
