"""Inputs that are already what a model takes: arrays, dicts of them, datasets and loaders."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, SequentialSampler

from repscope._errors import InputError, listing
from repscope._extract.batches import Batches, Entries
from repscope._extract.feeds import Feed, Feeder
from repscope._extract.items import describe_row
from repscope._extract.network import Network
from repscope._extract.padding import LengthsRule, MaskRule, Padding, TokenRule, find_padding
from repscope._extract.ragged import Output, padded
from repscope._extract.settings import BATCH_SIZE

_SAMPLED_LENGTHS = 256  # rows among which a long and a short one are sought, where the mask is given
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

    def __init__(self, inputs: Any, function: Any, ids: tuple[str, ...] | None, network: Network) -> None:
        super().__init__(range(count_items(inputs)))
        self.ids, self.network = ids, network
        self.batch_size = inputs.batch_size if isinstance(inputs, DataLoader) else None
        self.inputs = max(1, sum(name in network.required for name in network.positional))
        self.batches = Batches(inputs, function, self.inputs)
        self.padding = Padding()
        self.argument: str | None = None  # under which the model gets what `padding` found

        _, first = next(self.batches.read([[0]]))
        if _attention_mask(first) is not None:
            rows = self.order[:: max(1, len(self.order) // _SAMPLED_LENGTHS)]
            masks = [_attention_mask(entries) for entries in self._read(rows)]
            self._choose_ends(rows, [n for mask in masks for n in mask.bool().sum(dim=1).tolist()])
        else:
            self._infer_mask(first)

    def _read(self, rows: Sequence[int]) -> Iterator[Entries]:
        size = self.batch_size or BATCH_SIZE
        for _, entries in self.batches.read([rows[at : at + size] for at in range(0, len(rows), size)]):
            yield entries

    def _choose_ends(self, rows: Sequence[int], lengths: list[int]) -> None:
        if len(set(lengths)) > 1:
            self.ends = [rows[lengths.index(max(lengths))], rows[lengths.index(min(lengths))]]

    def _infer_mask(self, first: Entries) -> None:
        names = dict(enumerate(self.network.positional))
        given = {
            key: names.get(key, "") if isinstance(key, int) else key
            for key in first
            if (key < self.inputs if isinstance(key, int) else self.network.wants(key))
        }
        self.padding = find_padding(first, given, self._read(self.order), self.network)
        self.notes += self.padding.notes
        rule = self.padding.rule
        if rule is not None:
            self.mask_inferred = True
            self._choose_ends(self.order, self.padding.lengths)
            if isinstance(rule, TokenRule) or rule.entry not in given:
                self.argument = self._argument_for_padding(set(given.values()))
            self.notes.append(self._mask_note(given))
        self._note_unused(first, given)

    def _argument_for_padding(self, taken: set[str]) -> str | None:
        rule = self.padding.rule
        if isinstance(rule, LengthsRule) and isinstance(rule.entry, int):
            return self.network.positional[rule.entry]
        free = [name for name in self.network.takes - taken if name.endswith("mask")]
        known = [name for name in free if name.endswith("key_padding_mask")]
        if "attention_mask" in free:
            return "attention_mask"
        if len(known) == 1:
            return known[0]
        # Of any other argument it is not known whether 1 means real, so it gets only the user's own mask.
        alone = len(free) == 1 and isinstance(rule, MaskRule) and not self.network.hidden_states
        return free[0] if alone else None

    def _mask_note(self, given: Mapping[str | int, str]) -> str:
        rule: Any = self.padding.rule
        entry = f"entry {given.get(rule.entry) or rule.entry!r} of the inputs"
        if isinstance(rule, TokenRule):
            source = f"the model's pad token, {rule.token}"
        elif isinstance(rule, LengthsRule):
            source = f"the lengths in {entry}"
        else:
            source = f"{entry}, where {int(rule.real)} is a real position"
        note = f"Padding was left out of the pooling, by a mask from {source}."
        if self.argument:
            return f"{note} The model got it as {self.argument}."
        reached = rule.entry in given and not isinstance(rule, TokenRule)
        return note if reached else f"{note} The model was given no mask."

    def _note_unused(self, first: Entries, given: Mapping[str | int, str]) -> None:
        """Say so where an entry of a tuple may be an optional input, and not a label."""
        free = [name for name in self.network.optional if name != self.argument and not _LABEL.search(name)]
        unused = [
            key for key in first if isinstance(key, int) and key not in {*given, *self.padding.explained}
        ]
        if self.network.hidden_states:  # it always has optional arguments, and they hold one value per token
            unused = [key for key in unused if getattr(first[key], "shape", None) == first[0].shape]
        if free and unused:
            self.notes.append(
                f"The model was not given entry {unused[0]} of each item, though it also takes "
                f"{listing(free, 3)}. If that entry is an input, pass a dict that names the arguments."
            )

    def feeds(self, batches: Sequence[Sequence[int]]) -> Iterator[Feed]:
        for rows, entries in self.batches.read(batches):
            feed = Feed(
                rows,
                kwargs={key: value for key, value in entries.items() if isinstance(key, str)},
                args=tuple(entries[place] for place in range(self.inputs) if place in entries),
            )
            if (mask := _attention_mask(entries)) is not None:
                feed.mask = mask.bool()
            elif self.padding.rule is not None:
                self._add_inferred_mask(feed, entries)
            yield feed

    def _add_inferred_mask(self, feed: Feed, entries: Entries) -> None:
        rule: Any = self.padding.rule
        feed.mask = mask = rule.mask(entries)
        if mask is None:
            raise InputError(
                f"The batch from {self.describe(feed.rows[0])} is not padded at its end, as it was when "
                "first read. Pass a dict with an attention_mask."
            )
        if self.argument == "attention_mask":
            feed.kwargs[self.argument] = mask.long()
        elif self.argument and self.argument.endswith("key_padding_mask"):
            feed.kwargs[self.argument] = ~mask
        elif self.argument:
            feed.kwargs[self.argument] = entries[rule.entry]

    def describe(self, row: int) -> str:
        return describe_row(row, self.ids)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for feed in self.feeds([[row] for row in self.order]):
            for name, value in (*enumerate(feed.args), *feed.kwargs.items()):
                digest.update(f"{name} ".encode() + content(value))
            if feed.mask is not None:
                digest.update(content(feed.mask))
        return digest.hexdigest()


def content(value: Any) -> bytes:
    """Bytes that differ for different values."""
    if isinstance(value, Output):
        value = padded(value)[0]
    if not isinstance(value, torch.Tensor) or value.is_meta or value.is_quantized or value.is_sparse:
        return repr(value).encode()
    flat = value.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
    return f"{value.dtype}{tuple(value.shape)}".encode() + flat.view(torch.uint8).numpy().tobytes()


def _attention_mask(entries: Entries) -> Any:
    mask = entries.get("attention_mask")
    if not isinstance(mask, torch.Tensor) or mask.ndim != 2:
        return None
    if not mask[:, 0].all():
        raise InputError(
            "The inputs are padded on the left, which shifts positions by an amount that depends on the "
            "batch. Tokenize with padding_side='right'."
        )
    return mask
