"""Whether the first token outweighs all the others in the pooled rows, as it does in GPT-2.

This is measured in passes of its own, on a fixed sample, so that a resumed run finds the same.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from repscope._base import Fix, Note, listing
from repscope._extract.feeds import Feed, Feeder
from repscope._extract.hooks import Key, run_watched
from repscope._extract.plan import Plan, only
from repscope._extract.pooling import Reading, first_and_others, pool_tokens, tokens_and_mask
from repscope._extract.ragged import Output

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


def first_token_notes(plan: Plan, feeder: Feeder, batch_size: int) -> list[Note]:
    averaged = [
        reading
        for reading in plan.readings
        if reading.is_sequence and reading.pool in ("mean", "word") and not reading.skip_first
    ]
    if not averaged or feeder.is_media:
        return []
    ratios = _large_ratios(plan, averaged, only(feeder, feeder.ends[:1]))
    large = [reading for reading in averaged if reading.name in ratios]
    if not large:
        return []
    shares = _shares(plan, large, _sample(feeder, batch_size))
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
    rows = [feeder.order[int(place)] for place in places]
    return feeder.feeds([rows[start : start + batch_size] for start in range(0, len(rows), batch_size)])


def _large_ratios(plan: Plan, readings: list[Reading], feed: Feed) -> dict[str, float]:
    """For one input, the norm of its first token over the median norm of its others, where that is large."""
    wanted = {(reading.source, reading.call): reading for reading in readings}
    ratios = {}

    def see(key: Key, output: Output) -> None:
        if reading := wanted.get(key):
            tokens, mask = tokens_and_mask(output, reading, feed)
            first, others = first_and_others(tokens, mask)
            norms = tokens.norm(dim=2)
            if others.any() and (usual := float(norms[others].median())) > 0:
                ratio = float(norms[first].mean()) / usual
                if ratio >= (_LEAST_NARROW_RATIO if tokens.shape[2] < _NARROW else _LEAST_RATIO):
                    ratios[reading.name] = ratio

    run_watched(plan.network, feed, plan.modules, see)
    return ratios


def _shares(plan: Plan, readings: list[Reading], feeds: Iterator[Feed]) -> dict[str, float]:
    """A row is the first token's part plus the others'. This is the first's share of the two variances."""
    wanted = {(reading.source, reading.call): reading for reading in readings}
    scatters = {reading.name: (_Scatter(), _Scatter()) for reading in readings}

    def see(feed: Feed, key: Key, output: Output) -> None:
        if reading := wanted.get(key):
            tokens, mask = tokens_and_mask(output, reading, feed)
            for scatter, kept in zip(scatters[reading.name], first_and_others(tokens, mask), strict=True):
                scatter.add(pool_tokens(tokens.masked_fill(~kept[..., None], 0), mask, reading, feed))

    for feed in feeds:
        run_watched(plan.network, feed, plan.modules, partial(see, feed))
    return {
        name: first.total() / (first.total() + others.total())
        for name, (first, others) in scatters.items()
        if first.count and first.total() > 0
    }
