"""From a layer's output to one vector per item."""

from dataclasses import dataclass

import torch

from repscope._errors import InputError
from repscope._extract.feeds import Feed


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
    channels_first: bool
    pool: str


def pool(tensor: torch.Tensor, reading: Reading, feed: Feed) -> torch.Tensor:
    """A copy of shape (items, width), which no later in-place step of the model can change."""
    count = len(feed.rows) * feed.repeats
    if count == 1 and tensor.ndim < reading.rank:  # the model called squeeze()
        tensor = tensor.unsqueeze(reading.item_axis)
    if tensor.ndim != reading.rank or tensor.shape[reading.item_axis] != count:
        raise InputError(
            f"Layer {reading.name!r} has shape {tuple(tensor.shape)} for a batch of {count}, so its rows are "
            "not the items. Leave it out with layers (--layers)."
        )
    values = tensor.movedim(reading.item_axis, 0)
    values = values.to(torch.float64 if values.dtype == torch.float64 else torch.float32)
    if values.ndim > 2:
        values = _over_positions(values, reading, feed)
    return values.reshape(len(feed.rows), feed.repeats, -1).mean(dim=1)


def _over_positions(values: torch.Tensor, reading: Reading, feed: Feed) -> torch.Tensor:
    tokens = (values.movedim(1, -1) if reading.channels_first else values).flatten(1, -2)
    mask = _mask(feed, tokens, reading)
    if reading.pool == "flatten":
        if mask is not None:
            raise PaddingError(
                f"pool is 'flatten', but the items differ in length or are padded, so the columns of "
                f"{reading.name!r} would not line up. Use pool='mean'."
            )
        return values.flatten(1)
    if reading.pool == "cls":
        return tokens[:, 0]
    if mask is None:
        return tokens[:, -1] if reading.pool == "last" else tokens.mean(dim=1)
    if reading.pool == "last":
        return tokens[torch.arange(len(tokens)), mask.cumsum(dim=1).argmax(dim=1)]
    # Filled, not multiplied: a padded position may hold NaN.
    return tokens.masked_fill(~mask[..., None], 0).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def _mask(feed: Feed, tokens: torch.Tensor, reading: Reading) -> torch.Tensor | None:
    """Which positions of this layer are real, or None if all are."""
    if feed.mask is None or feed.mask.all():
        return None
    given, wanted = feed.mask.shape[1], tokens.shape[1]
    if given != wanted and not feed.stretch:
        raise PaddingError(
            f"Layer {reading.name!r} has {wanted:,} positions and the mask has {given:,}, so padding cannot "
            "be left out of it. Pass the items as a list, without padding."
        )
    return feed.mask.to(tokens.device)[:, torch.arange(wanted) * given // wanted]
