"""The score of each column of y, for one layer pair."""

import numpy as np

from repscope._chance.designs import Design
from repscope._compute.pool import parallel_map, spans, thread_count
from repscope._data.layer import Layer
from repscope._scoring import Scores
from repscope._scoring.sweep import as_scored


def channel_scores(scored: Scores, cell: tuple[int, int]) -> np.ndarray | None:
    """On the rows and folds of the observed score. None if the metric has none, or y has no columns.

    Under `block=` a channel's score is its mean over the blocks in which it varies.
    """
    x, y = scored.layers_of(cell)
    if not scored.metric._scores_channels or y.kind != "features":
        return None

    def one(design: Design) -> np.ndarray:
        return scored.metric._channel_scores(_on_rows(x, "x", design), _on_rows(y, "y", design))

    designs = scored.design.blocks()
    total, count = np.zeros(y.width), np.zeros(y.width)
    for wave in spans(len(designs), thread_count()):
        for scores in parallel_map(one, designs[wave]):
            total += np.nan_to_num(scores)
            count += ~np.isnan(scores)
    return np.divide(total, count, out=np.full(y.width, np.nan), where=count > 0)


def _on_rows(layer: Layer, role: str, design: Design) -> Layer:
    if design.rows is not None:
        layer = layer.subset(design.rows, share=False)
    return as_scored(layer, role, design)
