"""From a layer's output to one vector per item, or per word."""

import math
from dataclasses import dataclass

import torch

from repscope._base import Fix, InputError
from repscope._extract.inputs import Feed, Output, WordTokens, padded
from repscope._extract.models import Key

Axes = tuple[int, ...]

_ROUNDING_STEPS = 16


class PaddingError(InputError):
    """This layer cannot be told apart from the padding of its batch."""


@dataclass(frozen=True)
class Reading:
    """Where one layer comes from, how its axes lie, and how it is pooled."""

    name: str
    key: Key
    shape: tuple[int, ...]  # for the batch that was surveyed
    item_axis: int
    channel_axes: Axes = ()  # those that are kept
    pool: str = "mean"
    stacked: bool = False  # whether it holds one item as (parts, positions, channels); the parts are averaged
    class_place: int = 0  # the position that pool="cls" takes
    skipped: tuple[int, ...] = ()  # the positions that a mean leaves out

    @property
    def others(self) -> Axes:
        return tuple(axis for axis in range(len(self.shape)) if axis != self.item_axis)

    @property
    def positions(self) -> Axes:
        return tuple(axis for axis in self.others if axis not in self.channel_axes)

    @property
    def is_vector(self) -> bool:
        """Whether each item has just one vector, so that there is nothing to pool."""
        return len(self.shape) <= 2

    @property
    def has_tokens(self) -> bool:
        return not self.is_vector and len(self.positions) == 1

    @property
    def is_sequence(self) -> bool:
        return self.has_tokens and len(self.shape) - 1 in self.channel_axes

    @property
    def length(self) -> int:
        return math.prod(self.shape[axis] for axis in self.positions)

    def of_size(self, size: int) -> Axes:
        return tuple(axis for axis in self.others if self.shape[axis] == size)

    def describe(self) -> str:
        sizes = ["items" if axis == self.item_axis else str(size) for axis, size in enumerate(self.shape)]
        return f"({', '.join(sizes)})"


def pool(output: Output, reading: Reading, feed: Feed) -> torch.Tensor:
    """A copy of shape (items or words, width), which no later in-place step of the model can change."""
    tensor, mask = _checked(output, reading, feed)
    if not reading.is_vector and reading.pool != "flatten":
        return _pool_tokens(tensor, mask, reading, feed)
    mask = feed.mask if mask is None else mask
    if not reading.is_vector and mask is not None and not mask.all():
        raise PaddingError(
            f"pool is 'flatten', but the items differ in length or are padded, so the columns of "
            f"{reading.name!r} would not line up. Use {Fix(pool='mean')}."
        )
    return _over_repeats(tensor.movedim(reading.item_axis, 0), feed)


def _pool_tokens(
    tensor: torch.Tensor, own_mask: torch.Tensor | None, reading: Reading, feed: Feed
) -> torch.Tensor:
    ordered = tensor.permute(reading.item_axis, *reading.positions, *reading.channel_axes)
    tokens = ordered.flatten(1, len(reading.positions)).flatten(2)  # (items, positions, channels)
    if reading.pool == "word" and feed.mask is not None and tokens.shape[1] not in feed.mask_lengths():
        raise PaddingError(
            f"pool is 'word', but layer {reading.name!r} has {tokens.shape[1]:,} positions for "
            f"{feed.mask.shape[1]:,} tokens, so its words cannot be found. Use {Fix(pool='mean')}, or "
            "another layer."
        )
    if feed.words is not None:
        return _over_words(tokens, feed.words)
    mask = _mask(feed, tokens, reading) if own_mask is None else own_mask.to(tokens.device)
    if reading.skipped:
        mask = _without(reading.skipped, tokens, mask)
        if len(empty := torch.nonzero(~mask.any(dim=1))):
            raise InputError(
                f"Layer {reading.name!r} has one position for row {feed.rows[int(empty[0]) // feed.repeats]} "
                f"(counting from 0), which is left out. Remove that input, or use {Fix(skip_first=False)}."
            )
    return _over_repeats(_over_positions(tokens, mask, reading), feed)


def _without(places: tuple[int, ...], tokens: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    """The mask without these places, which count each item's real positions."""
    real = tokens.new_ones(tokens.shape[:2], dtype=torch.bool) if mask is None else mask
    from_start = real.cumsum(dim=1) - 1
    from_end = from_start - real.sum(dim=1, keepdim=True)
    skipped = torch.tensor(places, device=real.device)
    return real & ~torch.isin(from_start, skipped) & ~torch.isin(from_end, skipped)


def _checked(output: Output, reading: Reading, feed: Feed) -> tuple[torch.Tensor, torch.Tensor | None]:
    """The output as an ordinary tensor of full precision, and its own mask if it was ragged."""
    count = len(feed.rows) * feed.repeats
    tensor, own_mask = padded(output)
    if reading.stacked:
        tensor = tensor.reshape(-1, *tensor.shape[-2:])
        count = len(tensor)
    if count == 1 and tensor.ndim < len(reading.shape):  # the model called squeeze()
        tensor = tensor.unsqueeze(reading.item_axis)
    if tensor.ndim != len(reading.shape) or tensor.shape[reading.item_axis] != count:
        raise InputError(
            f"Layer {reading.name!r} has shape {tuple(tensor.shape)} for a batch of {count}, so its rows are "
            f"not the items. Leave it out with {Fix(layers=...)}."
        )
    return tensor.to(torch.float64 if tensor.dtype == torch.float64 else torch.float32), own_mask


def _over_repeats(values: torch.Tensor, feed: Feed) -> torch.Tensor:
    return values.reshape(len(feed.rows), len(values) // len(feed.rows), -1).mean(dim=1)


def _over_words(tokens: torch.Tensor, found: WordTokens) -> torch.Tensor:
    items, positions, words = (part.to(tokens.device) for part in found)
    counts = torch.bincount(words)
    sums = tokens.new_zeros(len(counts), tokens.shape[2]).index_add_(0, words, tokens[items, positions])
    return sums / counts[:, None]


def _over_positions(tokens: torch.Tensor, mask: torch.Tensor | None, reading: Reading) -> torch.Tensor:
    place = {"cls": reading.class_place, "last": -1}.get(reading.pool)
    if mask is None:
        return _mean(tokens) if place is None else tokens[:, place]
    if place is not None:
        counts = mask.cumsum(dim=1)
        return tokens[torch.arange(len(tokens)), (counts > place % counts[:, -1:]).int().argmax(dim=1)]
    # Filled, not multiplied: a padded position may hold NaN.
    return tokens.masked_fill(~mask[..., None], 0).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def _mean(tokens: torch.Tensor) -> torch.Tensor:
    """An instance norm leaves each channel a mean of 0, whose rounding must not pass for a representation."""
    means, sizes = tokens.mean(dim=1), tokens[:, 0].abs().amax(dim=1, keepdim=True)
    least = _ROUNDING_STEPS * torch.finfo(tokens.dtype).eps * sizes
    return means.masked_fill(means.abs().amax(dim=1, keepdim=True) < least, 0)


def _mask(feed: Feed, tokens: torch.Tensor, reading: Reading) -> torch.Tensor | None:
    """Which positions of this layer are real, or None if all are."""
    if feed.mask is None or feed.mask.all():
        return None
    mask, wanted = feed.mask.to(tokens.device), tokens.shape[1]
    if feed.stretch:
        return mask[:, torch.arange(wanted) * mask.shape[1] // wanted]
    if wanted not in feed.mask_lengths():
        if reading.pool == "cls":  # the model has added it, before or after all the padding
            return None
        raise PaddingError(
            f"Layer {reading.name!r} has {wanted:,} positions and the mask has {mask.shape[1]:,}, and the "
            f"model fails on some item without its padding. Leave the layer out with {Fix(layers=...)}."
        )
    return mask[:, :wanted]
