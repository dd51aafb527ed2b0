"""What goes into one pass of a model, and what every source of such passes offers."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import torch

from repscope._base import Note
from repscope._extract.inputs.items import Items

Entry = str | int  # a part of a batch: of a dict by its name, or of a tuple by its place
Entries = dict[Entry, Any]


class WordTokens(NamedTuple):
    """Each token of each word of a batch: its item, its position there, and its word, counted over all."""

    items: torch.Tensor
    positions: torch.Tensor
    words: torch.Tensor


@dataclass
class Feed:
    """The arguments of one pass, for these rows of the inputs."""

    rows: list[int]
    kwargs: dict[str, Any] = field(default_factory=dict)
    args: tuple[Any, ...] = ()
    mask: torch.Tensor | None = None  # (items, positions): true where a position is not padding
    stretch: bool = False  # the mask spans a fixed time, so it fits a layer of any frame rate
    repeats: int = 1  # consecutive entries that belong to one row, such as the frames of a video
    masks: dict[Entry, torch.Tensor] = field(default_factory=dict)  # of each padded input, if it has `Padded`
    words: WordTokens | None = None

    def entries(self) -> Entries:
        return dict((*enumerate(self.args), *self.kwargs.items()))

    def changed(self, change: Callable[[Entry, Any], Any]) -> "Feed":
        """With `change(key, value)` in place of each argument."""
        args = tuple(change(place, value) for place, value in enumerate(self.args))
        return replace(self, args=args, kwargs={key: change(key, part) for key, part in self.kwargs.items()})

    def of(self, key: Entry | None) -> "Feed":
        """With the mask of this input as `mask`. None leaves it as it is."""
        return self if key is None else replace(self, mask=self.masks[key])

    def mask_lengths(self) -> tuple[int, ...]:
        """The numbers of positions that the mask fits. A model that packs a batch cuts it to its longest."""
        if self.mask is None:
            return ()
        return self.mask.shape[1], int(self.mask.any(dim=0).cumsum(dim=0).argmax()) + 1


@dataclass(frozen=True, kw_only=True)
class Padded:
    """One of the user's tensors that has a mask."""

    entries: set[Entry]  # itself, and those that tell the model of its padding
    ends: list[int]  # the rows of its longest item and its shortest, as far as is known
    seen: bool  # whether some item was seen to be padded
    guessed: bool  # whether the mask may be that of another input


class Feeder:
    """Turns row numbers into feeds. `order` has the costliest row first, so that memory fails early."""

    batch_size: int | None = None  # that of a user's loader
    class_token: bool | None = None  # whether inputs start with one; None leaves it to the model
    has_tokens = False  # whether the inputs are texts, or the numbers of their tokens
    has_start = False  # whether a causal model reads them, from a first token that is none of their own
    repeats = 1
    mask_inferred = False  # whether the mask was worked out here, and not given as attention_mask
    may_pad = False  # whether a user's loader may pad the items of a batch to each other's size
    several_inputs = False  # whether the model gets more than one tensor that may have positions

    def __init__(self, order: Sequence[int]) -> None:
        self.order = order
        self.ends = [order[0], order[-1]]  # the longest item and the shortest, as far as is known
        self.copies: dict[int, list[int]] = {}  # rows that are not in `order`, by the row that they repeat
        self.padded: dict[Entry, Padded] = {}
        self.notes: list[Note] = []
        self.provenance: dict[str, Any] = {}

    @property
    def is_media(self) -> bool:
        """Whether the inputs are images, sounds or videos, and not texts or the user's own tensors."""
        return self.provenance.get("modality", "text") != "text"

    def feeds(self, batches: Sequence[Sequence[int]]) -> Iterator[Feed]:
        """One feed for each batch, or several where its items cannot share a pass; rows stay in order."""
        raise NotImplementedError

    def feed(self, rows: Sequence[int]) -> Feed:
        """The first feed of these rows."""
        return next(self.feeds([rows]))

    def places(self, row: int) -> range:
        """The rows of the result that one input fills."""
        return range(row, row + 1)

    def describe(self, row: int) -> str:
        raise NotImplementedError

    def fingerprint(self) -> str:
        """A digest of the inputs."""
        raise NotImplementedError


class ItemFeeder(Feeder):
    """Prepares each item alone, and stacks those of one shape, so that no item is padded for another."""

    def __init__(self, items: Items, sizes: Sequence[float]) -> None:
        keys = (value if isinstance(value, str | Path) else id(value) for value in items.values)
        order, copies = without_repeats(dict(enumerate(keys)), sizes)
        super().__init__(order)
        self.items, self.sizes, self.copies = items, sizes, copies
        self.provenance["modality"] = items.modality

    def prepare(self, row: int) -> Feed:
        raise NotImplementedError

    def feeds(self, batches: Sequence[Sequence[int]]) -> Iterator[Feed]:
        for rows in batches:
            yield from _stack(map(self.prepare, rows))

    def describe(self, row: int) -> str:
        return self.items.describe(row)

    def fingerprint(self) -> str:
        return self.items.fingerprint()


def in_batches(values: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def without_repeats(
    keys: Mapping[int, Hashable], sizes: Sequence[float]
) -> tuple[list[int], dict[int, list[int]]]:
    """The first row with each key, largest first; and the rows that repeat each.

    A repeated input runs once. In two batches it would be rounded differently, and ties between its rows
    would then be broken by position, the same way for every model.
    """
    firsts: dict[Hashable, int] = {}
    copies: dict[int, list[int]] = {}
    for row, key in keys.items():
        first = firsts.setdefault(key, row)
        if first != row:
            copies.setdefault(first, []).append(row)
    return sorted(firsts.values(), key=lambda row: -sizes[row]), copies


def _stack(singles: Iterable[Feed]) -> Iterator[Feed]:
    for _, run in groupby(singles, lambda feed: [v.shape for v in (*feed.args, *feed.kwargs.values())]):
        first, *_ = feeds = list(run)
        yield Feed(
            [row for feed in feeds for row in feed.rows],
            {key: torch.cat([feed.kwargs[key] for feed in feeds]) for key in first.kwargs},
            tuple(torch.cat(parts) for parts in zip(*(feed.args for feed in feeds), strict=True)),
            None if first.mask is None else torch.cat([feed.mask for feed in feeds]),
            first.stretch,
            first.repeats,
        )
