"""Random numbers: one stream per purpose, so that a new option never moves the permutations."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope._base import InputError


@dataclass(frozen=True)
class Streams:
    """A tree of independent streams, each named by its path. The same path repeats the same numbers."""

    path: tuple[int, ...]

    @classmethod
    def of(cls, rng: Any) -> "Streams":
        """From an int, a `numpy.random.Generator`, or None for fresh randomness (SPEC 7)."""
        try:
            return cls((int(np.random.default_rng(rng).integers(2**63)),))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"rng is {rng!r}, but must be a whole number of at least 0, a numpy Generator, or None."
            ) from error

    def child(self, purpose: str | int) -> "Streams":
        return Streams((*self.path, zlib.crc32(purpose.encode()) if isinstance(purpose, str) else purpose))

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.path[0], spawn_key=self.path[1:]))

    def seed(self) -> int:
        return int(self.generator().integers(2**63))
