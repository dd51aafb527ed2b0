"""Reading any rows of an array, a dict of arrays, a dataset or a loader as batches."""

import multiprocessing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader, default_collate

from repscope._base import InputError
from repscope._extract.inputs import Entries, Output


class Batches:
    """`inputs` is how many entries of a tuple the model needs. Items that differ in their shapes part."""

    def __init__(self, source: Any, function: Callable[[Any], Any] | None, inputs: int) -> None:
        self.source = source
        self.loader: Any = None
        self.may_pad = isinstance(source, DataLoader) and source.collate_fn is not default_collate
        if not isinstance(source, DataLoader):
            self.collate = _Collate(function, _stack, inputs)
            return
        self.collate = _Collate(function, source.collate_fn, inputs)
        # A worker that is not forked gets its code by pickle, which a lambda does not survive.
        self.collated = function is None or not source.num_workers or _forks(source)
        self.wanted: list[list[int]] = []
        # One set of workers serves every pass. The dataset is read only there, as in the user's own loader.
        self.loader = DataLoader(
            source.dataset,
            batch_sampler=self.wanted,
            collate_fn=self.collate if self.collated else list,
            num_workers=source.num_workers,
            persistent_workers=source.num_workers > 0,
            multiprocessing_context=source.multiprocessing_context,
            worker_init_fn=source.worker_init_fn,
            prefetch_factor=source.prefetch_factor,
            timeout=source.timeout,
            generator=torch.Generator(),  # a loader otherwise draws from the caller's global one
        )

    def read(self, batches: Sequence[Sequence[int]]) -> Iterator[tuple[list[int], Entries]]:
        """Each batch, or its parts, with their rows. A new call ends the one before it."""
        if self.loader is None:
            collated = (self.collate([self._item(row) for row in rows]) for rows in batches)
        else:
            self.wanted[:] = [list(rows) for rows in batches]
            collated = (batch if self.collated else self.collate(batch) for batch in self.loader)
        for rows, parts in zip(batches, collated, strict=True):
            start = 0
            for count, batch in parts:
                yield list(rows[start : start + count]), _entries(batch)
                start += count

    def _item(self, row: int) -> Any:
        if isinstance(self.source, Mapping):
            return {key: _own(value[row]) for key, value in self.source.items()}
        return _own(self.source[row])


def _forks(loader: Any) -> bool:
    context = loader.multiprocessing_context
    method = context.get_start_method() if context else multiprocessing.get_start_method(allow_none=True)
    return (method or multiprocessing.get_all_start_methods()[0]) == "fork"


@dataclass
class _Collate:
    function: Callable[[Any], Any] | None
    collate: Callable[[list[Any]], Any]
    inputs: int

    def __call__(self, items: list[Any]) -> list[tuple[int, Any]]:
        """Runs of items of one shape, so that none is padded for another unless a mask says so."""
        if self.function is not None:
            items = [self.function(item) for item in items]
        runs = [list(run) for _, run in groupby(items, lambda item: _shapes(item, self.inputs))]
        if len(runs) > 1 and self.collate not in (_stack, default_collate):
            batch = self.collate(list(items))
            if "attention_mask" in _entries(batch):
                return [(len(items), batch)]
        return [(len(run), self.collate(run)) for run in runs]


def _own(value: Any) -> Any:
    """Numbers as a tensor. Copied, because torch takes no read-only or reversed NumPy array."""
    numbers = isinstance(value, list) and bool(value) and isinstance(value[0], int | float | list)
    if numbers or (isinstance(value, np.ndarray) and value.dtype.kind in "fiubc"):
        with suppress(ValueError, TypeError):  # a list that is no array, such as an input and its label
            return torch.from_numpy(np.array(value))
    return value


def _is_tuple(value: Any) -> bool:
    return isinstance(value, tuple | list) and not isinstance(value, PackedSequence) and len(value) > 0


def _shapes(item: Any, inputs: int) -> Any:
    if isinstance(item, Mapping):
        return [_shapes(part, inputs) for part in item.values()]
    if not _is_tuple(item):
        return getattr(item, "shape", None)
    if isinstance(item[0], int | float):
        return len(item)
    return [_shapes(part, inputs) for part in item[:inputs]]


def _stack(items: list[Any]) -> Any:
    """One batch. What cannot be stacked, such as labels of different sizes, is left as it is."""
    items = [_own(item) for item in items]
    if isinstance(items[0], Mapping):
        return {key: _stack([item[key] for item in items]) for key in items[0]}
    if _is_tuple(items[0]):
        return [_stack(list(parts)) for parts in zip(*items, strict=False)]
    try:
        return default_collate(items)
    except (TypeError, RuntimeError):
        return items


def _entries(batch: Any) -> Entries:
    if isinstance(batch, Mapping):
        return dict(batch)
    if isinstance(batch, Output):
        return {0: batch}
    if not _is_tuple(batch):
        raise InputError(
            f"The inputs come as {type(batch).__name__}, but this model takes tensors. Pass processor=, a "
            "function from one input to a tensor."
        )
    return dict(enumerate(batch)) if isinstance(batch[0], Output) else _entries(batch[0])
