"""Rows in an order, by class or in time. Free shuffling takes a shared order for agreement."""

from collections.abc import Sequence

import numpy as np

from repscope._base import AmbiguousInput, Fix, Note
from repscope._chance.calibration import pvalue
from repscope._compute.cache import Content
from repscope._compute.pairwise import double_centre
from repscope._data.layer import Layer

_FEWEST_ROWS = 12
_FEWEST_PAIRS, _MOST_PAIRS = 256, 4096  # of adjacent rows, to see whether they are alike
_PROBED_ENTRIES = 2**19  # wide layers show their order in fewer pairs
_ORDERED_Z = 2.3  # independent rows pass it on both sides once in 5,000 times
_SERIAL_Z, _SERIAL_SHARE = 3.5, 0.43
_MOST_STEPS = 2048  # from a row to the next, in the second test
_FEWEST_TURNS = 40  # of a smooth series, for its steps to be tested
_SMOOTH = 0.5  # the cosine of one step with the next
_NEAR_SHARE = 8  # steps within one part in this many of all are near, and may be dependent
_LEVEL_SHARE = 0.2  # of alpha, since the second test is approximate


def _can_be_ordered(layer: Layer) -> bool:
    """The rows of an RDM, and means of trials, are conditions, which people sort by category."""
    return layer.n >= _FEWEST_ROWS and layer.kind != "rdm" and not layer.are_conditions


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _probed_rows(layer: Layer, count: int) -> np.ndarray:
    return _spread(count, int(np.clip(_PROBED_ENTRIES // layer.width, _FEWEST_PAIRS, _MOST_PAIRS)))


def _order_z(layer: Layer) -> float:
    """How much more alike adjacent rows are than random ones, in standard errors."""

    def measure() -> float:
        rows = _probed_rows(layer, layer.n - 1)
        others = (rows + np.random.default_rng(0).integers(1, layer.n, len(rows))) % layer.n
        near, far = layer.products_of(rows, [rows + 1, others])
        error = np.sqrt(np.mean(far**2) / len(rows))
        return float(near.mean() / error) if error > 0 else 0.0

    return layer.cached(Content.FACTS, "order", measure) if _can_be_ordered(layer) else 0.0


def _share_an_order(x: Layer, y: Layer) -> bool:
    first = _order_z(x)
    if abs(first) <= _ORDERED_Z or np.sign(first) * _order_z(y) <= _ORDERED_Z:
        return False
    return not (is_indicator(x) or is_indicator(y))


def is_indicator(layer: Layer) -> bool:
    """Whether it only says which class each row is in, and so does not change between the rows of one."""

    def test() -> bool:
        values = layer.source()
        is_binary = np.all((values == layer.columns.low) | (values == layer.columns.high))
        return bool(is_binary and layer.row_codes().max() <= layer.width)

    return layer.cached(Content.FACTS, "indicator", test)


def is_serial(layer: Layer) -> bool:
    """Whether likeness fades from row to row, as in time. It does not among the rows of one class.

    Of three exchangeable rows, the first and the last are the farthest apart a third of the time.
    """

    def test() -> bool:
        rows = _probed_rows(layer, layer.n - 2)
        distances = layer.distances_of(np.r_[rows, rows, rows + 1], np.r_[rows + 2, rows + 1, rows + 2])
        across, *steps = distances.reshape(3, -1)
        share = np.mean(across > np.maximum(*steps))
        return bool(share > max(_SERIAL_SHARE, 1 / 3 + _SERIAL_Z * np.sqrt(2 / 9 / len(rows))))

    return _order_z(layer) > _ORDERED_Z and layer.cached(Content.FACTS, "serial", test)


def check_order(pairs: Sequence[tuple[Layer, Layer]], alpha: float, sides: str) -> list[Note]:
    """Refuse an agreement of these layer pairs that may rest on the order of their rows, or else note it."""
    curves = [_agreement_of_steps(x, y) for x, y in pairs if _share_an_order(x, y)]
    if not curves:
        return []
    curve = np.mean(curves, axis=0)
    chance = float(pvalue(curve[0], curve[1:], tolerance=1e-6))
    found = f"Adjacent rows are alike in both {sides}, as when they are sorted, grouped or in time order."
    if chance <= max(_LEVEL_SHARE * alpha, 1 / len(curve)):
        text = (
            f"{found} The agreement does not rest on that: the changes from each row to the next agree too "
            f"(CKA {curve[0]:.3f}, p = {chance:.2g}). The score includes what the order adds."
        )
        return [Note("ordered-rows", text, cka_of_changes=float(curve[0]), pvalue=chance)]
    raise AmbiguousInput(
        f"{found} That alone makes unrelated features agree, and the changes from each row to the next do "
        "not show that there is more.",
        {
            "a time series": Fix(shuffle="shift"),
            "rows in dependent groups": Fix(groups=..., shuffle="between"),
            "independent items that are only sorted": Fix(shuffle="free"),
        },
    )


def _agreement_of_steps(x: Layer, y: Layer) -> np.ndarray:
    """The CKA of the steps from each row to the next, under each circular shift of one side's steps."""
    from scipy.fft import irfft, rfft

    cosines = [_cosines_of_steps(layer) for layer in (x, y)]
    count = len(cosines[0])
    smoothness = min(float(each.diagonal(1).mean()) for each in cosines)
    if smoothness > _SMOOTH and count**2 * (1 - smoothness) < _FEWEST_TURNS**2:
        return np.zeros(count)  # any two series that turn so seldom take alike steps
    first, second = (rfft(_by_distance(each)) for each in cosines)
    return irfft(np.sum(first.conj() * second, axis=0, dtype=np.complex128), count)


def _cosines_of_steps(layer: Layer) -> np.ndarray:
    products = layer.products_of_steps(_spread(layer.n - 1, _MOST_STEPS))
    lengths = np.sqrt(products.diagonal().clip(min=0))
    scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    cosines = products * scales[:, None] * scales
    np.fill_diagonal(cosines, 0)
    return cosines


def _by_distance(cosines: np.ndarray) -> np.ndarray:
    """The centred cosines at norm 1, with a row for the pairs at each distance round the circle.

    Near steps are left out, since smooth series and groups make those alike on both sides. So is the mean at
    each distance, which any two smooth series share.
    """
    count = len(cosines)
    starts = np.arange(count)
    ends = starts + np.arange(count // _NEAR_SHARE + 1, count // 2 + 1)[:, None]
    pairs = double_centre(cosines)[starts, ends % count]
    for part in (ends < count, ends >= count):
        pairs -= part * np.mean(pairs, axis=1, keepdims=True, where=part)
    return (pairs / (np.linalg.norm(pairs) or 1)).astype(np.float32)
