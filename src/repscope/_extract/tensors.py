"""Inputs that are already what a model takes: arrays, dicts of them, datasets and loaders."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, SequentialSampler, default_collate

from repscope._errors import InputError
from repscope._extract.feeds import Feed, Feeder
from repscope._extract.items import describe_row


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


class _Rows:
    """Item i of an array, a dict of arrays or a dataset, after the user's function."""

    def __init__(self, source: Any, function: Callable[[Any], Any] | None) -> None:
        self.source, self.function = source, function

    def __getitem__(self, row: int) -> Any:
        if isinstance(self.source, Mapping):
            item: Any = {key: _own(value[row]) for key, value in self.source.items()}
        else:
            item = _own(self.source[row])
        return item if self.function is None else self.function(item)


def _own(value: Any) -> Any:
    """Numbers as a tensor. Copied, because torch takes no read-only or reversed NumPy array."""
    numbers = isinstance(value, list) and bool(value) and isinstance(value[0], int | float | list)
    if numbers or (isinstance(value, np.ndarray) and value.dtype.kind in "fiubc"):
        return torch.from_numpy(np.array(value))
    return value


class TensorFeeder(Feeder):
    """Of a pair such as (image, label) the model gets the first. A dict becomes keyword arguments."""

    def __init__(self, inputs: Any, function: Any, ids: tuple[str, ...] | None) -> None:
        super().__init__(range(count_items(inputs)))
        self.ids = ids
        self.loader = inputs if isinstance(inputs, DataLoader) else None
        self.rows: Any = _Rows(inputs, function)
        if self.loader is not None:
            self.batch_size = self.loader.batch_size
            self.rows = self.loader.dataset if function is None else _Rows(self.loader.dataset, function)

    def feeds(self, batches: Sequence[Sequence[int]]) -> Iterator[Feed]:
        if self.loader is None:
            for rows in batches:
                for _, run in groupby(((row, self.rows[row]) for row in rows), lambda pair: _shapes(pair[1])):
                    same, items = zip(*run, strict=True)
                    yield _as_feed(list(same), _collate(items))
            return
        loader = DataLoader(
            self.rows,
            batch_sampler=[list(rows) for rows in batches],
            collate_fn=self.loader.collate_fn,
            num_workers=self.loader.num_workers if len(batches) > 1 else 0,
            worker_init_fn=self.loader.worker_init_fn,
            generator=torch.Generator(),  # a loader otherwise draws from the caller's global one
        )
        for rows, batch in zip(batches, loader, strict=True):
            yield _as_feed(list(rows), batch)

    def describe(self, row: int) -> str:
        return describe_row(row, self.ids)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for feed in self.feeds([[row] for row in self.order]):
            for name, value in (*enumerate(feed.args), *feed.kwargs.items()):
                digest.update(f"{name} ".encode() + content(value))
        return digest.hexdigest()


def content(value: Any) -> bytes:
    """Bytes that differ for different values."""
    if not isinstance(value, torch.Tensor) or value.is_meta or value.is_quantized or value.is_sparse:
        return repr(value).encode()
    flat = value.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
    return f"{value.dtype}{tuple(value.shape)}".encode() + flat.view(torch.uint8).numpy().tobytes()


def _input_of(item: Any) -> Any:
    return item[0] if isinstance(item, tuple | list) and item and not np.isscalar(item[0]) else item


def _shapes(item: Any) -> Any:
    item = _input_of(item)
    parts = item.values() if isinstance(item, Mapping) else [item]
    return [getattr(part, "shape", None) for part in parts]


def _collate(items: Sequence[Any]) -> Any:
    try:
        return default_collate([_input_of(item) for item in items])
    except TypeError as error:
        raise _not_tensors(items[0]) from error


def _not_tensors(item: Any) -> InputError:
    return InputError(
        f"The inputs come as {type(_input_of(item)).__name__}, but this model takes tensors. Pass "
        "processor=, a function from one input to a tensor."
    )


def _as_feed(rows: list[int], batch: Any) -> Feed:
    batch = _input_of(batch)
    if not isinstance(batch, Mapping):
        if not isinstance(batch, torch.Tensor):
            raise _not_tensors(batch[0] if isinstance(batch, list | tuple) else batch)
        return Feed(rows, args=(batch,))
    mask = batch.get("attention_mask")
    if not isinstance(mask, torch.Tensor) or mask.ndim != 2:
        return Feed(rows, dict(batch))
    if not mask[:, 0].all():
        raise InputError(
            "The inputs are padded on the left, which shifts positions by an amount that depends on the "
            "batch. Tokenize with padding_side='right'."
        )
    return Feed(rows, dict(batch), mask=mask.bool())
