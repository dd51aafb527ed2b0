"""The score and the p-value of each column of y, for one layer pair."""

import numpy as np

from repscope._base import Fix, Note, Withheld
from repscope._chance.calibration import pvalue
from repscope._chance.designs import Design
from repscope._compute.pool import parallel_map, spans, thread_count
from repscope._data.layer import Layer
from repscope._scoring import Scores, Sides
from repscope._scoring.beyond import Beyond
from repscope._scoring.dependence.order import share_an_order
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


def channel_pvalues(
    scored: Scores, sides: Sides, cell: tuple[int, int], channels: np.ndarray | None
) -> tuple[np.ndarray | None, list[Note]]:
    """Each of `channels` against every draw's best channel in any layer pair (Westfall and Young 1993).

    None if the channels share a penalty: those that x predicts would then set it for the others, which no
    shuffled pairing imitates.
    """
    peaks = scored.findings.peaks
    if channels is None or not peaks:
        return None, []
    pvalues = np.full(len(channels), np.nan)
    if cause := _why_untested(sides, *scored.layers_of(cell)):
        return pvalues, [Withheld("channel_pvalues", f"The channels have no p-values, as {cause}")]
    null = np.array([peak for draw, peak in peaks.items() if draw > 0])
    varies = ~np.isnan(channels)
    pvalues[varies] = pvalue(channels[varies], null, scored.tables.tolerance[cell], scored.design.denominator)
    return pvalues, []


def _why_untested(sides: Sides, x: Layer, y: Layer) -> str | None:
    """In these cases a second test guards the pair as a whole, and says nothing of a single channel."""
    if isinstance(sides, Beyond):
        return (
            "the control may act on their variance. To control for classes, use "
            f"{Fix(groups=..., shuffle='within')} instead."
        )
    if sides.may_be_ordered and share_an_order(x, y):
        return (
            f"adjacent rows are alike. Use {Fix(shuffle='shift')} for a time series, "
            f"{Fix(groups=..., shuffle='between')} for rows in groups, or {Fix(shuffle='free')} for "
            "independent items that are only sorted."
        )
    return None


def _on_rows(layer: Layer, role: str, design: Design) -> Layer:
    if design.rows is not None:
        layer = layer.subset(design.rows, share=False)
    return as_scored(layer, role, design)
