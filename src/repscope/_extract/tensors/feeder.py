"""Inputs that are already what a model takes: arrays, dicts of them, datasets and loaders."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, SequentialSampler

from repscope._base import InputError, listing
from repscope._extract.inputs import Entries, Entry, Feed, Feeder, content, in_batches
from repscope._extract.inputs.items import describe_row
from repscope._extract.models import TorchNetwork
from repscope._extract.settings import BATCH_SIZE
from repscope._extract.tensors.batches import Batches
from repscope._extract.tensors.masks import Masks
from repscope._extract.tensors.padding import is_integer
from repscope._extract.tensors.unpadding import Unpadding, axes_of_size, find_unpadding, has_padding

_LABEL = re.compile(r"label|target|^y$")


def count_items(inputs: Any) -> int:
    """How many items there are, if row i can be trusted to be item i."""
    if isinstance(inputs, DataLoader):
        _refuse_reordering(inputs)
        inputs = inputs.dataset
    if isinstance(inputs, Mapping):
        counts = {key: count_items(value) for key, value in inputs.items()}
        if len(set(counts.values())) != 1:
            raise InputError(f"The entries of inputs have the lengths {counts}, but need one row per item.")
        return next(iter(counts.values()))
    indexed = hasattr(inputs, "__getitem__") and hasattr(inputs, "__len__")
    if isinstance(inputs, IterableDataset) or not indexed or getattr(inputs, "ndim", None) == 0:
        raise InputError(
            f"inputs is a {type(inputs).__name__}, which has no fixed order and length. Pass a list, an "
            "array, or a Dataset with __len__ and __getitem__."
        )
    return len(inputs)


def _refuse_reordering(loader: Any) -> None:
    if isinstance(loader.dataset, IterableDataset):
        return
    if type(loader.sampler) is not SequentialSampler or loader.batch_size is None:
        sampler = loader.batch_sampler if loader.batch_size is None else loader.sampler
        raise InputError(
            f"The DataLoader shuffles or picks its own batches ({type(sampler).__name__}), so rows would "
            "not be the same items in another run. Use shuffle=False, or pass loader.dataset."
        )
    if loader.drop_last and len(loader.dataset) % loader.batch_size:
        raise InputError("The DataLoader has drop_last=True, and would lose items. Use drop_last=False.")


class TensorFeeder(Feeder):
    """A dict becomes keyword arguments. Of a tuple, the model gets as many entries as it requires."""

    def __init__(
        self, inputs: Any, function: Any, ids: tuple[str, ...] | None, network: TorchNetwork
    ) -> None:
        super().__init__(range(count_items(inputs)))
        self.ids, self.network = ids, network
        self.batch_size = inputs.batch_size if isinstance(inputs, DataLoader) else None
        self.inputs = max(1, sum(name in network.required for name in network.positional))
        self.batches = Batches(inputs, function, self.inputs)

        rows, first = next(self.batches.read([[0]]))
        names = dict(enumerate(network.positional))
        given = {
            key: names.get(key, "") if isinstance(key, int) else key
            for key in first
            if (key < self.inputs if isinstance(key, int) else network.wants(key))
        }
        self.masks = Masks(first, self._feed(rows, first), given, self.order, self._read, network)
        self.has_tokens = is_integer(first.get(self.masks.main), rank=2)
        self.notes += self.masks.notes
        self._refuse_unused(first, given)
        self.unpadding: Unpadding | None = None
        if self.masks.found:
            self._try_unpadding()

    def _try_unpadding(self) -> None:
        masks, found = self.masks, self.masks.found.values()
        self.ends = next(iter(found)).ends
        rows = {len(self.order) // 2, *(row for padding in found for row in padding.ends)}
        feeds = list(self.feeds([sorted(rows)]))
        self.unpadding = find_unpadding(feeds, masks.owners, masks.inputs, self.network)
        cut = self.unpadding.owners if self.unpadding else masks.owners
        is_padded, has_one_mask = any(one.seen for one in found), len({one.rule for one in found}) == 1
        self.can_pad = is_padded and has_one_mask
        self.can_batch = not self.batches.may_pad or masks.inputs.keys() <= cut.keys()

        entries, sizes = feeds[0].entries(), [mask.shape[1] for mask in feeds[0].masks.values()]
        rivals = [key for key in masks.inputs if key not in cut and axes_of_size(entries[key], sizes[0])]
        if is_padded and rivals and masks.guessed:
            self.unpadding = None
            self.doubt = "The mask fits several inputs. Name it after its own, as src_mask is after src."
        elif is_padded and self.unpadding is None and (rivals or not has_one_mask):
            self.doubt = (
                "The model fails on items without their padding, and its layers may follow any of several "
                "inputs, so no layer's mask is known. Choose layers that give one vector for each item."
            )

    def _read(self, rows: Sequence[int]) -> Iterator[Entries]:
        return (entries for _, entries in self.batches.read(in_batches(rows, self.batch_size or BATCH_SIZE)))

    def _refuse_unused(self, first: Entries, given: Mapping[Entry, str]) -> None:
        """An entry of a tuple that is more than one number may be an optional input, and not a label."""
        taken = self.masks.arguments.values()
        free = [name for name in self.network.optional if name not in taken and not _LABEL.search(name)]
        unused = [key for key in first if isinstance(key, int) and key not in {*given, *self.masks.explained}]
        unused = [key for key in unused if getattr(first[key], "ndim", 0) > 1 and first[key].numel() > 1]
        if self.network.hidden_states:  # it always has optional arguments, and they hold one value per token
            unused = [key for key in unused if first[key].shape == first[0].shape]
        if free and unused:
            raise InputError(
                f"Entry {unused[0]} of each item may be a label, or an input such as {listing(free, 3)}. "
                "Pass a dict that names the model's arguments, or leave that entry out."
            )

    def feeds(self, batches: Sequence[Sequence[int]]) -> Iterator[Feed]:
        for rows, entries in self.batches.read(batches):
            feed = self._feed(rows, entries)
            if not self.masks.add_to(feed, entries):
                raise InputError(
                    f"The batch from {self.describe(rows[0])} is not padded at its end, as it was when "
                    "first read. Pass a dict with an attention_mask."
                )
            if self.unpadding is not None and not self.pads and has_padding(feed):
                yield from self.unpadding.split(feed)
            else:
                yield feed

    def _feed(self, rows: list[int], entries: Entries) -> Feed:
        return Feed(
            rows,
            kwargs={key: value for key, value in entries.items() if isinstance(key, str)},
            args=tuple(entries[place] for place in range(self.inputs) if place in entries),
        )

    def describe(self, row: int) -> str:
        return describe_row(row, self.ids)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for feed in self.feeds(in_batches(self.order, 1)):
            for name, value in feed.entries().items():
                digest.update(f"{name} ".encode() + content(value))
            for mask in feed.masks.values():
                digest.update(content(mask))
        return digest.hexdigest()
