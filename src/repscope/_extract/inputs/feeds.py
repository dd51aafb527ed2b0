"""What goes into one pass of a model, and what every source of such passes offers."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import torch

from repscope._base import Note
from repscope._extract.inputs.items import Items
from repscope._extract.settings import BATCH_SIZE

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
    masks: dict[Entry, torch.Tensor] = field(default_factory=dict)  # of each padded input of the user's
    words: WordTokens | None = None

    def entries(self) -> Entries:
        return dict((*enumerate(self.args), *self.kwargs.items()))

    def changed(self, change: Callable[[Entry, Any], Any]) -> "Feed":
        """With `change(key, value)` in place of each argument."""
        args = tuple(change(place, value) for place, value in enumerate(self.args))
        return replace(self, args=args, kwargs={key: change(key, part) for key, part in self.kwargs.items()})

    def mask_lengths(self) -> tuple[int, ...]:
        """The numbers of positions that the mask fits. A model that packs a batch cuts it to its longest."""
        if self.mask is None:
            return ()
        return self.mask.shape[1], int(self.mask.any(dim=0).cumsum(dim=0).argmax()) + 1


class Feeder:
    """Turns row numbers into feeds. `order` has the costliest row first, so that memory fails early."""

    batch_size: int | None = None  # that of a user's loader
    class_place: int | None = None  # of a class token that the tokenizer adds: 0, or -1 for the last
    is_text = False
    is_media = False  # whether the inputs are images, sounds or videos
    has_tokens = False  # whether the inputs are texts, or the numbers of their tokens
    has_start = False  # whether a causal model reads them, from a first token that is none of their own
    repeats = 1
    pads = True  # whether the feeds may hold padding. If not, items of different lengths get a feed each
    can_pad = False  # whether one mask tells all padding, so that a rehearsal shows if it does harm
    can_batch = True  # false where a user's loader may pad an input that has no mask
    doubt: str | None = None  # why the mask cannot be trusted, which matters once positions are pooled

    def __init__(self, order: Sequence[int]) -> None:
        self.order = order
        self.ends = [order[0], order[-1]]  # the longest item and the shortest, as far as is known
        self.copies: dict[int, list[int]] = {}  # rows that are not in `order`, by the row that they repeat
        self.notes: list[Note] = []
        self.provenance: dict[str, Any] = {}

    def feeds(self, batches: Sequence[Sequence[int]]) -> Iterator[Feed]:
        """One feed for each batch, or several where its items cannot share a pass; rows stay in order."""
        raise NotImplementedError

    def feed(self, rows: Sequence[int]) -> Feed:
        """The first feed of these rows."""
        return next(self.feeds([rows]))

    def places(self, row: int) -> range:
        """The rows of the result that one input fills."""
        return range(row, row + 1)

    def destinations(self, rows: list[int]) -> list[tuple[int, ...]]:
        """For each vector that these inputs give, its row of the result, and those of the input's repeats."""
        alike = ([row, *self.copies.get(row, ())] for row in rows)
        return [places for same in alike for places in zip(*map(self.places, same), strict=True)]

    def items_at_once(self, batch_size: int | None) -> int:
        return max(1, (batch_size or self.batch_size or BATCH_SIZE) // self.repeats)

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
        self.is_text, self.is_media = items.modality == "text", items.modality != "text"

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
