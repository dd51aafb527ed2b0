"""Batches whose items differ in length: nested tensors and packed sequences."""

from typing import Any, TypeAlias

import torch
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence, pad_sequence

Output: TypeAlias = torch.Tensor | PackedSequence


def is_ragged(value: Output) -> bool:
    return isinstance(value, PackedSequence) or value.is_nested


def padded(value: Output) -> tuple[torch.Tensor, torch.Tensor | None]:
    """An ordinary tensor. A ragged one becomes (items, positions, ...), with the mask of real positions."""
    if isinstance(value, PackedSequence):
        tensor, lengths = pad_packed_sequence(value, batch_first=True)
    elif value.is_nested:
        items = list(value.unbind())
        tensor = pad_sequence(items, batch_first=True)
        lengths = torch.tensor([len(item) for item in items])
    else:
        return value, None
    return tensor, leading(lengths, tensor.shape[1])


def leading(lengths: torch.Tensor, size: int) -> torch.Tensor:
    """A mask of `size` positions, of which each item's first `length` are real."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def content(value: Any) -> bytes:
    """Bytes that differ for different values."""
    if isinstance(value, Output):
        value = padded(value)[0]
    if not isinstance(value, torch.Tensor) or value.is_meta or value.is_quantized or value.is_sparse:
        return repr(value).encode()
    flat = value.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
    return f"{value.dtype}{tuple(value.shape)}".encode() + flat.view(torch.uint8).numpy().tobytes()
