"""Whether the first token outweighs all the others in the pooled rows, as it does in GPT-2.

This is measured in passes of its own, on a fixed sample, so that a resumed run finds the same.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from repscope._base import Fix, Note, listing
from repscope._extract.inputs import Feed, Feeder, Output, in_batches
from repscope._extract.layers.plan import ReadingPlan
from repscope._extract.layers.pooling import Reading, first_and_others, pool_tokens, tokens_and_mask

_SAMPLE = 64  # inputs, spread evenly over their order
# Of the first token's norm to the median of the others. Without this, a first word that is merely the only
# one to vary would count.
_LEAST_RATIO = 2.0
# In a layer of fewer columns, norms differ that much by chance.
_NARROW, _LEAST_NARROW_RATIO = 16, 4.0
_DOMINANT_SHARE = 0.5


@dataclass
class _Scatter:
    """Running sums, for the squared distances of rows from their mean."""

    count: int = 0
    sums: np.ndarray | float = 0.0
    squares: float = 0.0

    def add(self, rows: torch.Tensor) -> None:
        values = rows.cpu().numpy().astype(np.float64)
        self.count += len(values)
        self.sums += values.sum(axis=0)
        self.squares += float(np.square(values).sum())

    def total(self) -> float:
        total = self.squares - float(np.square(self.sums).sum()) / self.count
        return total if total > 1e-9 * self.squares else 0.0  # less is the rounding of equal rows


def first_token_notes(plan: ReadingPlan, feeder: Feeder, batch_size: int) -> list[Note]:
    if feeder.is_media:
        return []
    averaged = [one for one in plan.readings if one.has_tokens and one.pool in ("mean", "word")]
    averaged = [one for one in averaged if not one.skip_first]
    ratios = plan.each(feeder.feed(feeder.ends[:1]), averaged, _large_ratio) if averaged else {}
    large = [reading for reading in averaged if ratios[reading.name]]
    shares = _shares(plan, large, _sample(feeder, batch_size)) if large else {}
    dominated = [name for name, share in shares.items() if share > _DOMINANT_SHARE]
    if not dominated:
        return []
    worst = max(dominated, key=lambda name: shares[name])
    if large[0].pool == "word":
        effect = "Rows then mostly measure whether a word begins its text, and that word's length in tokens."
    else:
        effect = (
            "Its weight in the mean is one over the number of tokens, so rows mostly measure text length."
        )
    return [
        Note(
            "first-token-dominates",
            f"The first token dominates {listing(dominated, 4)}: in {worst!r} it is {ratios[worst]:.0f} "
            f"times as large as the others, and gives {shares[worst]:.0%} of the variance of the rows. "
            f"{effect} Extract with {Fix(skip_first=True)}.",
        )
    ]


def _sample(feeder: Feeder, batch_size: int) -> Iterator[Feed]:
    places = np.linspace(0, len(feeder.order) - 1, min(_SAMPLE, len(feeder.order))).round()
    return feeder.feeds(in_batches([feeder.order[int(place)] for place in places], batch_size))


def _large_ratio(output: Output, reading: Reading, feed: Feed) -> float | None:
    """For one input, the norm of its first token over the median norm of its others, if that is large."""
    tokens, mask = tokens_and_mask(output, reading, feed)
    first, others = first_and_others(tokens, mask)
    norms = tokens.norm(dim=2)
    if not others.any() or not norms[others].median() > 0:
        return None
    ratio = float(norms[first].mean()) / float(norms[others].median())
    return ratio if ratio >= (_LEAST_NARROW_RATIO if tokens.shape[2] < _NARROW else _LEAST_RATIO) else None


def _shares(plan: ReadingPlan, readings: list[Reading], feeds: Iterator[Feed]) -> dict[str, float]:
    """A row is the first token's part plus the others'. This is the first's share of the two variances."""
    scatters = {reading.name: (_Scatter(), _Scatter()) for reading in readings}

    def add(output: Output, reading: Reading, feed: Feed) -> None:
        tokens, mask = tokens_and_mask(output, reading, feed)
        for scatter, kept in zip(scatters[reading.name], first_and_others(tokens, mask), strict=True):
            scatter.add(pool_tokens(tokens.masked_fill(~kept[..., None], 0), mask, reading, feed))

    for feed in feeds:
        plan.each(feed, readings, add)
    return {
        name: first.total() / (first.total() + others.total())
        for name, (first, others) in scatters.items()
        if first.total() > 0
    }
