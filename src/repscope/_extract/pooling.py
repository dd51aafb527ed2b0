"""From a layer's output to one vector per item."""

from dataclasses import dataclass

import torch

from repscope._errors import InputError
from repscope._extract.feeds import Entry, Feed
from repscope._extract.ragged import Output, padded


class PaddingError(InputError):
    """This layer cannot be told apart from the padding of its batch."""


@dataclass(frozen=True)
class Reading:
    """Where one layer comes from, how its axes lie, and how it is pooled."""

    name: str
    source: str | int  # a module's name, or the place among the hidden states
    call: int  # which of the module's calls in one pass
    rank: int
    item_axis: int
    channel_axes: tuple[int, ...]  # those that are kept
    pool: str
    masked: bool = True  # whether the mask of the inputs applies to it
    input: Entry | None = None  # whose mask that is, where a feed has one for each input


def pool(output: Output, reading: Reading, feed: Feed) -> torch.Tensor:
    """A copy of shape (items, width), which no later in-place step of the model can change."""
    feed = feed.of(reading.input)
    count = len(feed.rows) * feed.repeats
    tensor, own_mask = padded(output)
    if count == 1 and tensor.ndim < reading.rank:  # the model called squeeze()
        tensor = tensor.unsqueeze(reading.item_axis)
    if tensor.ndim != reading.rank or tensor.shape[reading.item_axis] != count:
        raise InputError(
            f"Layer {reading.name!r} has shape {tuple(tensor.shape)} for a batch of {count}, so its rows are "
            "not the items. Leave it out with layers (--layers)."
        )
    tensor = tensor.to(torch.float64 if tensor.dtype == torch.float64 else torch.float32)
    values = tensor.movedim(reading.item_axis, 0)
    if reading.rank > 2 and reading.pool == "flatten":
        mask = own_mask if own_mask is not None or not reading.masked else feed.mask
        if mask is not None and not mask.all():
            raise PaddingError(
                f"pool is 'flatten', but the items differ in length or are padded, so the columns of "
                f"{reading.name!r} would not line up. Use pool='mean'."
            )
    elif reading.rank > 2:
        tokens = _as_tokens(tensor, reading)
        mask = _mask(feed, tokens, reading) if own_mask is None else own_mask.to(tokens.device)
        values = _over_positions(tokens, mask, reading.pool)
    return values.reshape(len(feed.rows), feed.repeats, -1).mean(dim=1)


def _as_tokens(tensor: torch.Tensor, reading: Reading) -> torch.Tensor:
    """With the shape (items, positions, channels)."""
    kept = reading.channel_axes
    positions = [axis for axis in range(reading.rank) if axis != reading.item_axis and axis not in kept]
    ordered = tensor.permute(reading.item_axis, *positions, *kept)
    return ordered.flatten(1, len(positions)).flatten(2)


def _over_positions(tokens: torch.Tensor, mask: torch.Tensor | None, how: str) -> torch.Tensor:
    if how == "cls":
        return tokens[:, 0]
    if mask is None:
        return tokens[:, -1] if how == "last" else tokens.mean(dim=1)
    if how == "last":
        return tokens[torch.arange(len(tokens)), mask.cumsum(dim=1).argmax(dim=1)]
    # Filled, not multiplied: a padded position may hold NaN.
    return tokens.masked_fill(~mask[..., None], 0).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def _mask(feed: Feed, tokens: torch.Tensor, reading: Reading) -> torch.Tensor | None:
    """Which positions of this layer are real, or None if all are."""
    if feed.mask is None or not reading.masked or reading.pool == "cls" or feed.mask.all():
        return None
    mask, wanted = feed.mask.to(tokens.device), tokens.shape[1]
    if feed.stretch:
        return mask[:, torch.arange(wanted) * mask.shape[1] // wanted]
    if wanted not in feed.mask_lengths():
        raise PaddingError(
            f"Layer {reading.name!r} has {wanted:,} positions and the mask has {mask.shape[1]:,}, so padding "
            "cannot be left out of it. Pass the items as a list, without padding."
        )
    return mask[:, :wanted]
