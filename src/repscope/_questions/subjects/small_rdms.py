"""Correlations of many small RDMs at once.

A group has thousands of small RDMs to score on halves of the items. One at a time, nearly all of the time
would go to checking each. The distances of a half are among those of the whole, so they are only cut out.
"""

from collections.abc import Iterable

import numpy as np

from repscope._base.progress import advance
from repscope._chance.designs import Design, Halves
from repscope._compute.pairwise import TIE
from repscope._compute.pool import parallel_map, spans
from repscope._data.layer import Layer
from repscope._scoring import Side
from repscope.metrics import RSA, Metric

MOST_ROWS = 400
_CHUNK_ENTRIES = 2**18


def apply_to(metric: Metric, side: Side, design: Design) -> bool:
    """Whether scores are plain correlations of all the pairs of few rows, with a chance level of 0."""
    is_correlation = type(metric) is RSA and metric.corr in ("spearman", "pearson", "rho-a")
    is_plain = design.is_free and not design.is_blocked and not side.controls and not side.lacks_pairs
    return is_correlation and is_plain and design.n <= MOST_ROWS


def pairs_of(metric: RSA, layers: Iterable[Layer]) -> np.ndarray:
    return np.array([metric._pooled_pairs(layer) for layer in layers])


def standardised(metric: RSA, pairs: np.ndarray) -> np.ndarray:
    """Rows whose inner products are the scores. A constant row becomes 0, and so scores 0."""
    from scipy.stats import rankdata

    varies = np.ptp(pairs, axis=1, keepdims=True) > TIE * np.abs(pairs).max(axis=1, keepdims=True)
    values = pairs if metric.corr == "pearson" else rankdata(pairs, axis=1)
    values = values - values.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(values, axis=1, keepdims=True)
    if metric.corr == "rho-a":
        lengths[:] = np.sqrt((float(pairs.shape[1]) ** 3 - pairs.shape[1]) / 12)
    return values / np.where(varies, lengths, np.inf)


def on_halves(metric: RSA, x: Side, y: Side, halves: Halves) -> np.ndarray:
    """Shape (halves, layers of x, layers of y), with NaN for the layers that the sides lack."""
    n = next(iter(x.layers.values())).n
    first, second = np.triu_indices(n, 1)
    masks = [kept[first] & kept[second] for kept in halves.kept]

    def chunks(side: Side) -> list[list[int]]:
        places = list(side.layers)
        return [places[span] for span in spans(len(places), _CHUNK_ENTRIES // len(first))]

    scores = np.full((len(halves), len(x.names), len(y.names)), np.nan)
    tasks = [(rows, columns) for rows in chunks(x) for columns in chunks(y)]

    def fill(task: tuple[list[int], list[int]]) -> None:
        rows, columns = task
        pairs = pairs_of(metric, [*(x.layers[row] for row in rows), *(y.layers[each] for each in columns)])
        for table, mask in zip(scores, masks, strict=True):
            units = standardised(metric, pairs[:, mask])
            table[np.ix_(rows, columns)] = units[: len(rows)] @ units[len(rows) :].T
            advance(1 / (len(tasks) * len(halves)))

    parallel_map(fill, tasks)
    return scores
