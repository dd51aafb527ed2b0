"""The spectrum to expect of noise: in closed form for white noise, and by randomising a real layer."""

from collections.abc import Callable

import numpy as np

from repscope._base import Aside, InputError, Note
from repscope._base.progress import progress_bar
from repscope._chance.calibration import pvalue
from repscope._chance.streams import Streams
from repscope._compute import memory
from repscope._compute.pool import parallel_map, spans, thread_count
from repscope._data.checks import constant_columns
from repscope.geometry._cloud import BLOCK, Cloud
from repscope.geometry._sampling import ALPHA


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


def components_above_chance(layer: Cloud, permutations: int, streams: Streams, notes: list[Note]) -> int:
    """Parallel analysis: the leading eigenvalues of the correlations that beat three nulls.

    Shuffling each column (Horn) is exact for independent columns of any distribution, but evens out the
    rows' lengths. Flipping each entry's sign keeps the lengths, but assumes symmetry, and fails on skewed
    values where a few long rows make the leading eigenvalue. So it is done again with long rows cut to the
    median length. A component must beat all three, so the level holds if any of them is right.
    """
    if layer.pairs is not None:
        raise InputError(
            f"Parallel analysis shuffles columns, but {layer.what} is a precomputed {layer.pairs.kind}, "
            "which has none. Pass the features, or leave it out."
        )
    columns = _unit_columns(layer)
    plain = _eigenvalues(columns)

    def count(
        name: str, observed: np.ndarray, randomised: Callable[[np.random.Generator], np.ndarray]
    ) -> int:
        def draw(number: int) -> np.ndarray:
            advance(1)
            return _eigenvalues(randomised(streams.child(name).child(number).generator()))

        null = np.array(parallel_map(draw, range(permutations), small=columns.size < 2**14))
        passes = pvalue(observed, null, 1e-5 * observed[0]) <= ALPHA
        # Stopping at the first failure is what holds the false-positive rate at alpha.
        return int(np.argmin(np.append(passes, False)))

    def flipped(generator: np.random.Generator) -> np.ndarray:
        signs = 2 * generator.integers(2, size=columns.shape, dtype=np.int8) - 1
        return _standardise(columns * signs)

    with progress_bar("Parallel analysis", 3 * permutations) as advance:
        above_shuffles = count("columns", plain, lambda generator: generator.permuted(columns, axis=1))
        if above_shuffles == 0:
            return 0
        columns -= _quiet_centre(columns)[:, None]
        above_flips = count("signs", plain, flipped)
        lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns))
        columns /= np.maximum(lengths, np.median(lengths[lengths > 0]))
        cut = _eigenvalues(_standardise(columns.copy()))
        above_all = min(above_shuffles, above_flips, count("cut signs", cut, flipped))
    if above_all < above_shuffles:
        text = (
            f"Components that beat shuffled columns: {above_shuffles}. Those that also beat flipped signs: "
            f"{above_all}. The rest could come from rows of unequal length."
        )
        notes.append(Aside("components-from-lengths", text, above_shuffles=above_shuffles))
    return above_all


def _unit_columns(layer: Cloud) -> np.ndarray:
    """The columns that vary, as centred float32 rows of length 1."""
    varying = np.flatnonzero(~constant_columns(layer.columns, layer.rounding))
    needed = layer.n * len(varying) * (4 + 6 * thread_count())
    memory.require(needed, "Parallel analysis", "Use fewer rows, or no permutations.")
    # Each column in a unit of its own, since the squares of a tiny one underflow in the layer's.
    sizes = layer.columns.sizes()[varying]
    origin = layer.values[0, varying] / sizes
    columns = np.empty((len(varying), layer.n), np.float32)
    for rows in spans(layer.n, BLOCK // layer.d):
        columns[:, rows] = (layer.values[rows][:, varying] / sizes - origin).T
    return _standardise(columns)


def _standardise(columns: np.ndarray) -> np.ndarray:
    """Centre each of these rows and give it length 1, in place."""
    columns -= columns.mean(axis=1, keepdims=True, dtype=np.float64)
    lengths = np.sqrt(np.einsum("ij,ij->i", columns, columns, dtype=np.float64))
    columns /= np.where(lengths > 0, lengths, 1)[:, None]
    return columns


def _quiet_centre(columns: np.ndarray) -> np.ndarray:
    """The mean item, with each weighted by the inverse of its square length.

    The plain mean carries the noise of the longest items into all the others, where flips would erase it.
    """
    squares = np.einsum("ij,ij->j", columns, columns)
    weights = 1 / np.maximum(squares, 1e-6 * squares.mean())
    return columns @ weights / weights.sum()


def _eigenvalues(columns: np.ndarray) -> np.ndarray:
    d, n = columns.shape
    gram = columns @ columns.T if d < n else columns.T @ columns
    return np.linalg.eigvalsh(gram.astype(np.float64))[::-1][: n - 1]
