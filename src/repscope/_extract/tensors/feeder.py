"""Inputs that are already what a model takes: arrays, dicts of them, datasets and loaders."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, SequentialSampler

from repscope._base import InputError, Note, listing
from repscope._extract.inputs import Entries, Entry, Feed, Feeder, content, in_batches
from repscope._extract.inputs.items import describe_row
from repscope._extract.models import TorchNetwork
from repscope._extract.settings import BATCH_SIZE
from repscope._extract.tensors.batches import Batches
from repscope._extract.tensors.masks import Masks
from repscope._extract.tensors.padding import attention_mask, is_integer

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
        self.padded = self.masks.padded
        self.may_pad = self.batches.may_pad and attention_mask(first) is not None
        self.several_inputs = len(self.masks.inputs) > 1
        self.mask_inferred = bool(self.padded) and attention_mask(first) is None
        if self.padded:
            self.ends = next(iter(self.padded.values())).ends
        self.notes += self.masks.notes
        self._note_unused(first, given)

    def _read(self, rows: Sequence[int]) -> Iterator[Entries]:
        return (entries for _, entries in self.batches.read(in_batches(rows, self.batch_size or BATCH_SIZE)))

    def _note_unused(self, first: Entries, given: Mapping[Entry, str]) -> None:
        """Say so where an entry of a tuple may be an optional input, and not a label."""
        taken = self.masks.arguments.values()
        free = [name for name in self.network.optional if name not in taken and not _LABEL.search(name)]
        unused = [key for key in first if isinstance(key, int) and key not in {*given, *self.masks.explained}]
        if self.network.hidden_states:  # it always has optional arguments, and they hold one value per token
            unused = [key for key in unused if getattr(first[key], "shape", None) == first[0].shape]
        if free and unused:
            text = (
                f"The model was not given entry {unused[0]} of each item, though it also takes "
                f"{listing(free, 3)}. If that entry is an input, pass a dict that names the arguments."
            )
            self.notes.append(Note("entry-unused", text))

    def feeds(self, batches: Sequence[Sequence[int]]) -> Iterator[Feed]:
        for rows, entries in self.batches.read(batches):
            feed = self._feed(rows, entries)
            if not self.masks.add_to(feed, entries):
                raise InputError(
                    f"The batch from {self.describe(rows[0])} is not padded at its end, as it was when "
                    "first read. Pass a dict with an attention_mask."
                )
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
