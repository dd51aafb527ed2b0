"""The options of one extraction, checked before any model is loaded."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from repscope._base import Fix, InputError, one_of, whole_number

MODALITIES = ("text", "image", "audio", "video")
POOLS = ("mean", "cls", "last", "flatten", "word")
DTYPES = ("auto", "float32", "float16", "bfloat16", "float64")
BATCH_SIZE = 16
# Raised whenever the same call gives other rows than before, so that no older rows are resumed or reused.
RULES = 3


@dataclass
class Settings:
    """The options of `extract`, which documents them."""

    layers: Any = None
    pool: str | None = None
    skip_first: bool | None = None
    channel_axes: Any = None  # after the check, the axes for each pattern of layers
    batch_size: int | None = None
    device: Any = None
    dtype: Any = None
    revision: str | None = None
    untrained: bool = False
    seed: int = 0
    modality: str | None = None
    max_length: int | None = None
    frames: int | None = None
    trust_remote_code: bool = False
    progress: bool | None = None

    def __post_init__(self) -> None:
        self.layers = _layer_choices(self.layers)
        self.channel_axes = _channel_axes(self.channel_axes)
        self.device = None if self.device is None else str(self.device)
        self.dtype = None if self.dtype is None else str(self.dtype).removeprefix("torch.")
        self.seed = whole_number("seed", self.seed, 0)
        for option, allowed in (("pool", POOLS), ("dtype", DTYPES), ("modality", MODALITIES)):
            if getattr(self, option) is not None:
                one_of(option, getattr(self, option), allowed)
        for option in ("batch_size", "max_length", "frames"):
            if getattr(self, option) is not None:
                setattr(self, option, whole_number(option, getattr(self, option)))
        switches = ["untrained", "trust_remote_code"]
        if self.skip_first is not None:
            switches.append("skip_first")
        for option in switches:
            # The text "false" is true, and must not be what lets foreign code run.
            if not isinstance(getattr(self, option), bool):
                raise InputError(f"{option} is {getattr(self, option)!r}, but must be True or False.")
        if self.skip_first and self.pool not in (None, "mean", "word"):
            raise InputError(
                f"skip_first leaves the first token out of a mean, but pool is {self.pool!r}. Leave it out, "
                f"or use {Fix(pool='mean')}."
            )
        if self.revision is not None and not isinstance(self.revision, str):
            raise InputError(f"revision is {self.revision!r}, but must be text: a branch, tag or commit.")


def _layer_choices(layers: Any) -> tuple[str | int, ...] | None:
    if layers is None:
        return None
    given = [layers] if isinstance(layers, str) or not hasattr(layers, "__iter__") else list(layers)
    choices: list[str | int] = []
    for choice in given:
        if isinstance(choice, str):
            choices += [part.strip() for part in choice.split(",")]
        elif isinstance(choice, numbers.Integral) and not isinstance(choice, bool):
            choices.append(int(choice))
        else:
            raise InputError(f"layers holds {choice!r}, but must hold names, patterns or positions.")
    if not choices:
        raise InputError("layers is empty. Name at least one layer, or leave it out to get the default ones.")
    return tuple(choices)


def _channel_axes(given: Any) -> dict[str, tuple[int, ...]] | None:
    if given is None:
        return None
    found = {}
    for pattern, value in (given if isinstance(given, Mapping) else {"*": given}).items():
        axes = tuple(value) if isinstance(value, list | tuple) else (value,)
        whole = all(isinstance(axis, numbers.Integral) and not isinstance(axis, bool) for axis in axes)
        if not axes or not whole or not isinstance(pattern, str):
            raise InputError(
                f"channel_axes is {given!r}, but must be an axis such as -1, a list of axes, or a dict from "
                "names or patterns of layers to those."
            )
        found[pattern] = tuple(map(int, axes))
    return found
