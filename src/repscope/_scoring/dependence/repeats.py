"""Items that occur more than once, on both sides. Parting their rows makes unrelated features agree."""

from itertools import islice

import numpy as np

from repscope._chance.designs import Design
from repscope._data.layer import Layer

_DRAWS = 20  # of the design, to see how many repeats it keeps together
_EXCESS_Z = 4
_ALIKE_Z = 2  # lenient, since keeping the rows of an item together costs little
_FEWEST_ITEMS, _MOST_PAIRS = 15, 4096
_NOTABLE_SHARE = 0.05  # of the rows; fewer repeats on one side change no verdict
_LEAST_KEPT = 0.5
_COARSE = 1.1  # the distinct pairs of rows, over the distinct rows of the finer side


def repeated_items(x: Layer, y: Layer, design: Design) -> np.ndarray | None:
    """A number for the item of each row, if items repeat on both sides and the design would part them."""
    items = _equal_on_both(x, y, design)
    if items is None and design.is_free:
        found = (_measured_again(*pair) for pair in ((x, y), (y, x)))
        items = next((each for each in found if each is not None), None)
    return items


def _measured_again(exact: Layer, noisy: Layer) -> np.ndarray | None:
    """The items of a side whose rows repeat, if those rows are alike on the other, as repeated trials are.

    Whole numbers, single columns and a few kinds of row may be classes, whose likeness is the question.
    """
    items = exact.row_codes()
    if exact.kind != "features" or exact.width == 1 or not _FEWEST_ITEMS <= items.max() + 1 < exact.n:
        return None
    order = np.argsort(items, kind="stable")
    pairs = np.flatnonzero(np.diff(items[order]) == 0)[:_MOST_PAIRS]
    if len(pairs) < _NOTABLE_SHARE * min(exact.n, _MOST_PAIRS):
        return None
    distinct = exact.source()[np.unique(items, return_index=True)[1][:_MOST_PAIRS]]
    if np.all(distinct % 1 == 0) or _may_coincide(distinct):
        return None
    if hides_repeats(noisy, items):
        return items
    others = np.random.default_rng(0).integers(exact.n, size=len(pairs))
    same, apart = noisy.products_of(order[pairs], [order[pairs + 1], others])
    return items if same.mean() > _ALIKE_Z * np.sqrt(np.mean(apart**2) / len(pairs)) else None


def hides_repeats(layer: Layer, items: np.ndarray) -> bool:
    """Whether an RDM lacks most pairs of one item's rows, as it does if those were in one run."""
    return layer.missing is not None and layer.missing[items[:, None] == items].sum() > _pairs(items)


def _may_coincide(distinct: np.ndarray) -> bool:
    """Whether the columns are so few and coarse that some pair of these rows could be equal by chance."""
    all_pairs = expected = len(distinct) * (len(distinct) - 1) / 2
    for column in distinct.T:
        expected *= _pairs(column) / all_pairs
        if expected < 1:
            return False
    return True


def _equal_on_both(x: Layer, y: Layer, design: Design) -> np.ndarray | None:
    n, codes_x = x.n, x.row_codes()
    if codes_x.max() == n - 1:
        return None
    codes_y = y.row_codes()
    items = np.unique(codes_x * n + codes_y, return_inverse=True)[1]
    # Ratings and classes take few values, and those of one side then do not tell those of the other.
    if items.max() == n - 1 or items.max() + 1 > _COARSE * (max(codes_x.max(), codes_y.max()) + 1):
        return None
    if design.is_free:
        expected = _pairs(codes_x) * _pairs(codes_y) / (n * (n - 1) / 2)
        deviation = np.sqrt(expected)
    else:
        null = [
            _pairs(codes_x * n + partners) for partners in islice(design.partners(codes_y), 1, 1 + _DRAWS)
        ]
        expected = float(np.mean(null))
        deviation = max(np.sqrt(expected), np.std(null))
    return items if _pairs(items) > expected + _EXCESS_Z * deviation else None


def each_item_once(items: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The rows to keep. Where `groups` move whole, the places in those of one size must still correspond."""
    is_kept = np.zeros(len(items), bool)
    is_kept[np.unique(items, return_index=True)[1]] = True
    if groups is not None:
        order, places = np.argsort(groups, kind="stable"), np.empty(len(items), int)
        places[order] = np.arange(len(items)) - np.searchsorted(groups[order], groups[order])
        # A place that repeats in many groups goes from all, and any other repeat takes its group with it.
        is_common = np.bincount(places, ~is_kept * np.bincount(groups)[groups]) > np.bincount(places)
        is_aligned = ~is_common[places] & ~np.isin(groups, groups[~is_kept & ~is_common[places]])
        if is_aligned.sum() >= _LEAST_KEPT * is_kept.sum():  # or else rows repeat whatever their place
            is_kept = is_aligned
    return np.flatnonzero(is_kept)


def _pairs(codes: np.ndarray) -> float:
    """How many pairs of rows have the same code."""
    sizes = np.unique(codes, return_counts=True)[1]
    return float((sizes * (sizes - 1.0)).sum()) / 2
