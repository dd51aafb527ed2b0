"""What can be worked out from an RDM or a kernel, in place of features."""

import numpy as np

from repscope._base import UndefinedError


def squares_of(distances: np.ndarray) -> np.ndarray:
    if distances.min() < 0:
        raise UndefinedError(
            f"it has negative entries (down to {distances.min():.3g}), which cannot be Euclidean distances. "
            "Use rsa, dcor or a neighbour metric."
        )
    return distances**2


def none_negative(squares: np.ndarray) -> np.ndarray:
    """Squared distances, for a metric that needs them to be those of real points."""
    if squares.min() < 0:
        raise UndefinedError(
            f"it has negative squared distances (down to {squares.min():.3g}), as cross-validated ones can "
            "be, and this metric needs real distances. Use rsa, cka, cka-unbiased or a neighbour metric."
        )
    return squares


def kernel_distances(kernel: np.ndarray, distance: str) -> np.ndarray:
    if distance == "correlation":
        raise UndefinedError(
            "a kernel does not determine correlation distances. Use distance=euclidean or cosine."
        )
    if distance == "cosine":
        lengths = np.sqrt(kernel.diagonal().clip(min=0))
        kernel = kernel / np.outer(*[np.where(lengths > 0, lengths, np.inf)] * 2)
        np.fill_diagonal(kernel, 1)
    sums = kernel.diagonal()[:, None] + kernel.diagonal()
    squares = sums - 2 * kernel
    squares[squares < 1e-13 * sums] = 0  # equal rows, but for rounding
    return squares / 2 if distance == "cosine" else squares


def features_of(gram: np.ndarray) -> np.ndarray:
    """Features whose inner products are `gram`."""
    values, vectors = np.linalg.eigh(gram)
    if values[0] < -1e-4 * values[-1] or values[-1] <= 0:
        raise UndefinedError(
            f"the kernel has a negative eigenvalue ({values[0]:.3g}, the largest is {values[-1]:.3g}), "
            "so no features give it. Use cka."
        )
    # Rounding scatters the zero eigenvalues both ways, so the most negative one shows how far.
    kept = values > max(-4 * values[0], 1e-12 * values[-1])
    return vectors[:, kept] * np.sqrt(values[kept])
