"""The inputs of a loss: their checks, and the precision in which they are used."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from repscope._base import InputError
from repscope._base.optional import require

if TYPE_CHECKING:
    from torch import Tensor


def without_autocast(x: "Tensor") -> AbstractContextManager[Any]:
    import torch

    if not torch.amp.is_autocast_available(x.device.type):
        return nullcontext()
    return torch.autocast(x.device.type, enabled=False)


def result_type(x: "Tensor", y: "Tensor") -> Any:
    import torch

    return torch.float64 if torch.float64 in (x.dtype, y.dtype) else torch.float32


def require_torch() -> None:
    if sys.modules.get("torch") is None:  # torch.compile cannot trace `require`
        require("torch", purpose="repscope.torch")


def matrices(x: Any, y: Any, names: tuple[str, str] = ("x", "y")) -> tuple["Tensor", "Tensor"]:
    require_torch()
    first, second = names
    x, y = _matrix(x, first), _matrix(y, second)
    if len(x) != len(y):
        raise InputError(
            f"{first} has {len(x):,} rows and {second} has {len(y):,}. Rows must be the same items in both."
        )
    if x.device != y.device:
        raise InputError(
            f"{first} is on {x.device} and {second} is on {y.device}. Move one, as in "
            f"{second}.to({first}.device)."
        )
    return x, y


def _matrix(value: Any, name: str) -> "Tensor":
    import torch

    if not isinstance(value, torch.Tensor):
        raise InputError(
            f"{name} is a {type(value).__name__}, but must be one torch tensor. Convert an array with "
            "torch.as_tensor, and pass layers one at a time."
        )
    if value.is_complex() or value.layout != torch.strided:
        raise InputError(
            f"{name} has type {value.dtype} and layout {value.layout}, but must be real and dense."
        )
    shape = tuple(value.shape)
    if len(shape) > 2:
        raise InputError(
            f"{name} has shape {shape}, and which axis is which is never guessed. For one row per item, pass "
            f"{name}.flatten(1) or a mean over tokens or pixels. For one row per token, pass {name}[mask]."
        )
    if not shape or 0 in shape[1:]:
        raise InputError(f"{name} has shape {shape}, but needs one row per item and at least one column.")
    return value if len(shape) == 2 else value[:, None]
