"""Values that are computed once and used again. A result is the same with a cache or without one."""

import math
import threading
from collections.abc import Callable, Collection, Hashable
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

import numpy as np

Value = TypeVar("Value")


class Content(Enum):
    """What a cached value is."""

    FACTS = auto()  # what the checks found; small, so always kept and never counted
    VALUES = auto()
    RESIDUALS = auto()
    PRODUCTS = auto()
    DISTANCES = auto()
    NEIGHBOURS = auto()
    PREPARED = auto()


class Key(NamedTuple):
    """`model` is what `Cache.forget` takes, and `detail` tells one model's values apart."""

    content: Content
    model: Hashable
    detail: Hashable


class Same:
    """Equal only to a `Same` of the very same object, whatever that object's `==` and `repr` say."""

    def __init__(self, value: Any) -> None:
        self.value = value  # held, so that no other object can take its address

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


class Cache:
    """Keeps values of some contents while they fit in `room` bytes. Others are computed at each use."""

    def __init__(
        self, room: float = 0, contents: Collection[Content] = (), behind: "Cache | None" = None
    ) -> None:
        self.room, self.used = room, 0
        self._contents, self._behind = {Content.FACTS, *contents}, behind
        self._values: dict[Key, Any] = {}
        self._lock = threading.Lock()

    def get(
        self, key: Key, compute: Callable[[], Value], usable: Callable[[Value], bool] = lambda value: True
    ) -> Value:
        """The value kept under `key` if there is one and it is `usable`, or else `compute()`."""
        value = self._values.get(key, self)
        if value is not self and usable(value):
            return value
        value = compute() if self._behind is None else self._behind.get(key, compute, usable)
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        if key.content in self._contents:
            self._keep(key, value)
        return value

    def for_one_step(self) -> "Cache":
        """A cache that keeps everything until it is dropped, and offers each new value to this one."""
        return Cache(math.inf, tuple(Content), behind=self)

    def forget(self, model: Hashable) -> None:
        """Free all that is kept for one model."""
        with self._lock:
            for key in [key for key in self._values if key.model == model]:
                self.used -= _size(key, self._values.pop(key))

    def _keep(self, key: Key, value: Any) -> None:
        with self._lock:
            growth = _size(key, value) - _size(key, self._values.get(key))
            if self.used + growth <= self.room:
                self._values[key] = value
                self.used += growth


def _size(key: Key, value: Any) -> int:
    """The bytes of the arrays in a value, or in a tuple or list of values."""
    if key.content is Content.FACTS:
        return 0
    if isinstance(value, tuple | list):
        return sum(_size(key, part) for part in value)
    return value.nbytes if isinstance(value, np.ndarray) else 0
