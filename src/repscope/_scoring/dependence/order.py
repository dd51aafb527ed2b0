"""Rows in an order, by class or in time. Free shuffling takes a shared order for agreement."""

from collections.abc import Sequence

import numpy as np

from repscope._base import AmbiguousInput, Fix, Note
from repscope._chance.calibration import pvalue
from repscope._compute.cache import Content
from repscope._data.layer import Layer
from repscope._scoring.dependence.steps import agreement_of_steps, spread

_FEWEST_ROWS = 12
_FEWEST_PAIRS, _MOST_PAIRS = 256, 4096  # of adjacent rows, to see whether they are alike
_PROBED_ENTRIES = 2**19  # wide layers show their order in fewer pairs
_ORDERED_Z = 2.3  # independent rows pass it on both sides once in 5,000 times
_SERIAL_Z, _SERIAL_SHARE = 3.5, 0.43
_RUNS_PER_CLASS = 3
_LEVEL_SHARE = 0.2  # of alpha, since the second test is approximate


def _can_be_ordered(layer: Layer) -> bool:
    """The rows of an RDM, and means of trials, are conditions, which people sort by category."""
    return layer.n >= _FEWEST_ROWS and layer.kind != "rdm" and not layer.are_conditions


def _probed_rows(layer: Layer, count: int) -> np.ndarray:
    return spread(count, int(np.clip(_PROBED_ENTRIES // layer.width, _FEWEST_PAIRS, _MOST_PAIRS)))


def _order_z(layer: Layer) -> float:
    """How much more alike adjacent rows are than random ones, in standard errors."""

    def measure() -> float:
        rows = _probed_rows(layer, layer.n - 1)
        others = (rows + np.random.default_rng(0).integers(1, layer.n, len(rows))) % layer.n
        near, far, own = layer.products_of(rows, [rows + 1, others, rows])
        error = np.sqrt(max(np.mean(far**2), near.var()) / len(rows))  # two long rows may be adjacent
        # Centring makes any two rows a little unlike, which in a wide layer would pass for an alternation.
        excess = near.mean() if near.mean() > 0 else min(0, near.mean() + own.mean() / (layer.n - 1))
        return float(excess / error) if error > 0 else 0.0

    return layer.cached(Content.FACTS, "order", measure) if _can_be_ordered(layer) else 0.0


def share_an_order(x: Layer, y: Layer) -> bool:
    first = _order_z(x)
    if abs(first) <= _ORDERED_Z or np.sign(first) * _order_z(y) <= _ORDERED_Z:
        return False
    # Against a series, or where they recur, blocks of one class are a slow signal like any other.
    return not any(_is_sorted(model) and not is_serial(other) for model, other in ((x, y), (y, x)))


def is_ordered(layer: Layer) -> bool:
    return _order_z(layer) > _ORDERED_Z


def recurs(classes: np.ndarray) -> bool:
    """Whether the classes come back in many runs of rows, and so are not merely sorted."""
    return bool(np.count_nonzero(np.diff(classes)) >= _RUNS_PER_CLASS * (classes.max() + 1))


def _is_sorted(layer: Layer) -> bool:
    return is_indicator(layer) and not recurs(layer.row_codes())


def is_indicator(layer: Layer) -> bool:
    """Whether it only says which class each row is in, and so does not change between the rows of one."""

    def test() -> bool:
        values = layer.source()
        parts = (values[rows] for rows in layer.parts(layer.n))
        is_binary = all(np.all((part == layer.columns.low) | (part == layer.columns.high)) for part in parts)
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

    return is_ordered(layer) and layer.cached(Content.FACTS, "serial", test)


def check_order(
    pairs: Sequence[tuple[Layer, Layer]], alpha: float, sides: str, removed: np.ndarray | None
) -> list[Note]:
    """Refuse an agreement of these layer pairs that may rest on the order of their rows, or else note it.

    `removed` are the directions among the rows that a control took out of both sides.
    """
    curves = [agreement_of_steps(x, y, removed) for x, y in pairs if share_an_order(x, y)]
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
            **({"a time series": Fix(shuffle="shift")} if removed is None else {}),  # shifts take no control
            "rows in dependent groups": Fix(groups=..., shuffle="between"),
            "independent items that are only sorted": Fix(shuffle="free"),
        },
    )
