"""The spectrum to expect of noise: in closed form for white noise, and by shuffling for a real layer."""

import numpy as np

from repscope._compute import memory
from repscope._compute.pool import parallel_map, thread_count
from repscope._data.checks import constant_columns
from repscope._progress import progress_bar
from repscope.geometry._cloud import Cloud
from repscope.geometry._sampling import ALPHA
from repscope.inference.calibration import pvalue
from repscope.inference.streams import Streams


def white_noise_spectrum(n: int, d: int) -> np.ndarray:
    """Each eigenvalue's share of the variance in n rows of white noise: Marchenko–Pastur quantiles."""
    count = min(n - 1, d)
    root = np.sqrt(count / max(n - 1, d))
    # In this angle the law's density is smooth, even where it has a pole at zero.
    edges = np.linspace(0, np.pi, 2049)
    angles = (edges[1:] + edges[:-1]) / 2
    mass = np.append(0, np.cumsum(np.sin(angles) ** 2 / (1 + root**2 + 2 * root * np.cos(angles))))
    quantiles = np.interp((np.arange(count) + 0.5) / count, mass / mass[-1], edges)
    values = 1 + root**2 + 2 * root * np.cos(quantiles)
    return values / values.sum()


def components_above_chance(layer: Cloud, permutations: int, streams: Streams) -> int:
    """Horn's parallel analysis: the leading eigenvalues of the correlations that beat shuffled columns."""
    varying = np.flatnonzero(~constant_columns(layer.columns, layer.rounding) & (layer.columns.scatter > 0))
    needed = 4 * layer.n * len(varying) * (1 + thread_count())
    memory.require(needed, "Parallel analysis", "Use fewer rows, or no permutations.")
    columns = np.empty((len(varying), layer.n), np.float32)
    lengths = np.sqrt(layer.columns.scatter[varying]) * layer.scale
    for place, block in layer.blocks():
        columns[:, place] = (block[:, varying] / lengths).T

    def eigenvalues(matrix: np.ndarray) -> np.ndarray:
        gram = matrix @ matrix.T if len(matrix) < layer.n else matrix.T @ matrix
        return np.linalg.eigvalsh(gram.astype(np.float64))[::-1][: layer.n - 1]

    with progress_bar("Parallel analysis", permutations) as advance:

        def shuffled(draw: int) -> np.ndarray:
            advance(1)
            return eigenvalues(streams.child("columns").child(draw).generator().permuted(columns, axis=1))

        null = np.array(parallel_map(shuffled, range(permutations), small=columns.size < 2**14))
    observed = eigenvalues(columns)
    passes = pvalue(observed, null, 1e-5 * observed[0]) <= ALPHA
    # Stopping at the first failure is what holds the false-positive rate at alpha.
    return int(np.argmin(np.append(passes, False)))
