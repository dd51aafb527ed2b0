"""The warning for a score that looks like a loss, but through which no gradient flows."""

import sys
from collections import UserDict
from typing import Any

from repscope._base import Note, warn


def warn_of_lost_gradients(value: Any, name: str) -> None:
    """Warn if torch is recording gradients for this input."""
    torch = sys.modules.get("torch")  # without it there can be no tensor, so it is never imported here
    if torch is not None and torch.is_grad_enabled() and _requires_grad(value, torch.Tensor):
        text = (
            f"{name} requires grad, but this function gives plain numbers without a gradient: as part of a "
            "loss they train nothing. For a loss, use repscope.torch.cka. To measure only, detach the "
            "tensors or call this under torch.no_grad()."
        )
        warn([Note("no-gradient", text)])


def _requires_grad(value: Any, tensor: type) -> bool:
    if isinstance(value, dict | UserDict):  # other mappings, such as `Features`, read files to give values
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return isinstance(value, tensor) and value.requires_grad  # type: ignore[attr-defined]
    if value and isinstance(value[0], int | float):
        return False  # a row of plain numbers, of which there may be millions
    return any(_requires_grad(item, tensor) for item in value)
