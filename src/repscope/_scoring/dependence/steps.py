"""Whether two layers change alike from each row to the next. A shared order alone does not make them."""

import numpy as np

from repscope._compute.pairwise import double_centre
from repscope._data.layer import Layer

_MOST_STEPS = 2048
_FEWEST_TURNS = 40  # of a smooth series, for its steps to be tested
_SMOOTH = 0.5  # the cosine of one step with the next
_NEAR_SHARE = 8  # steps within one part in this many of all are near, and may be dependent
_PROJECTIONS = 12


def spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def agreement_of_steps(x: Layer, y: Layer, removed: np.ndarray | None) -> np.ndarray:
    """The CKA of the steps, under each circular shift of one side's. A control took out `removed`."""
    from scipy.fft import irfft, rfft

    rows = spread(x.n - 1, _MOST_STEPS)
    # A fit to dependent rows leaves some of the control's own steps in both sides.
    of_control = None if removed is None else np.diff(removed, axis=0)[rows]
    (first, _), (second, scales) = (_cosines(layer, rows, of_control) for layer in (x, y))
    count = len(rows)
    smoothness = min(float(each.diagonal(1).mean()) for each in (first, second))
    if smoothness > _SMOOTH and count**2 * (1 - smoothness) < _FEWEST_TURNS**2:
        return np.zeros(count)  # any two series that turn so seldom take alike steps
    if of_control is not None:
        first = _blind_to(first, of_control * scales[:, None])
    first, second = (rfft(_by_distance(each)) for each in (first, second))
    return irfft(np.sum(first.conj() * second, axis=0, dtype=np.complex128), count)


def _cosines(layer: Layer, rows: np.ndarray, of_control: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Those of the steps from these rows, and what brings each step to length 1."""
    products = layer.products_of_steps(rows)
    if of_control is not None:
        products = _without(products, np.linalg.qr(of_control).Q)
    lengths = np.sqrt(products.diagonal().clip(min=0))
    scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    return products * scales[:, None] * scales, scales


def _without(products: np.ndarray, basis: np.ndarray) -> np.ndarray:
    products = products - basis @ (basis.T @ products)
    return products - products @ basis @ basis.T


def _blind_to(cosines: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """With nothing at near steps or along these directions, whose removal marks both sides alike."""
    from scipy.linalg import circulant

    basis, distances = np.linalg.qr(directions).Q, np.arange(len(cosines))
    is_far = circulant(np.minimum(distances, len(cosines) - distances) > len(cosines) // _NEAR_SHARE)
    for _ in range(_PROJECTIONS):
        cosines = _without(cosines * is_far, basis)
    return cosines


def _by_distance(cosines: np.ndarray) -> np.ndarray:
    """The centred cosines at norm 1, with a row for the pairs at each distance round the circle.

    Near steps are left out, since smooth series and groups make those alike on both sides. So is the mean at
    each distance, which any two smooth series share.
    """
    count = len(cosines)
    np.fill_diagonal(cosines, 0)
    starts = np.arange(count)
    ends = starts + np.arange(count // _NEAR_SHARE + 1, count // 2 + 1)[:, None]
    pairs = double_centre(cosines)[starts, ends % count]
    for part in (ends < count, ends >= count):
        pairs -= part * np.mean(pairs, axis=1, keepdims=True, where=part)
    return (pairs / (np.linalg.norm(pairs) or 1)).astype(np.float32)
