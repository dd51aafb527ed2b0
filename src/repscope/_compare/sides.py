"""One side of a comparison, checked; and the bench that keeps sides from one comparison to the next."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from repscope._compute.pool import parallel_map
from repscope._data import Features
from repscope._data.checks import check_layer
from repscope._data.features import take_rows
from repscope._data.layer import Layer, Shelf
from repscope._data.preprocess import preprocess
from repscope._errors import InputError, UndefinedError


@dataclass(frozen=True, eq=False)
class Side:
    """A model's layers, in the rows of the comparison. Constant ones are named but not in `layers`."""

    label: str
    names: tuple[str, ...]
    layers: dict[int, Layer]
    facts: dict[str, Any] = field(default_factory=dict)  # found out once, for the notes

    def describe(self, place: int) -> str:
        return describe(self.label, self.names, place)

    def held(self) -> "Side":
        """This side with its values read once, for taking many subsets of rows."""
        return replace(self, layers={place: layer.held() for place, layer in self.layers.items()})

    def subset(self, rows: np.ndarray) -> "Side":
        layers = {}
        for place, layer in self.layers.items():
            with suppress(UndefinedError):  # constant on these rows, and noted as any constant layer is
                layers[place] = layer.held().subset(rows, share=False)
        if not layers:
            raise InputError(f"{self.label} is constant on these rows. Use more of them.")
        return Side(self.label, self.names, layers)


def describe(label: str, names: tuple[str, ...], place: int) -> str:
    return label if names == ("layer0",) else f"{label}, layer {names[place]!r}"


def digest(array: np.ndarray | None) -> bytes:
    return b"" if array is None else hashlib.sha256(np.ascontiguousarray(array, np.int64).data).digest()


class Bench:
    """Keeps checked and prepared layers, so that a model which meets many others is prepared once.

    Models are recognised as the same `Features` object, whose arrays must not change meanwhile. Results
    are the same with or without it. What exceeds `room` bytes is simply prepared again.
    """

    def __init__(self, room: int = 0) -> None:
        self.shelf = Shelf(room)
        self._sides: dict[tuple[Features, bytes, str | None], Side] = {}

    def side(self, label: str, features: Features, rows: np.ndarray, preprocessing: str | None) -> Side:
        key = (features, digest(rows), preprocessing)
        if key not in self._sides:
            chosen = preprocess(take_rows(features, rows), preprocessing, label)
            self._sides[key] = self._check(label, chosen, rows)
        return replace(self._sides[key], label=label)

    def forget(self, features: Features) -> None:
        """Free what is kept for one model."""
        for key in [key for key in self._sides if key[0] is features]:
            self.shelf.take(-sum(layer.shelved_bytes() for layer in self._sides.pop(key).layers.values()))

    def _check(self, label: str, features: Features, rows: np.ndarray) -> Side:
        names, stored = tuple(features), list(features.stored.values())

        def check(place: int) -> Layer | None:
            what = describe(label, names, place)
            try:
                return Layer(stored[place], check_layer(stored[place], what, rows).columns, self.shelf)
            except UndefinedError:
                return None

        small = sum(layer.nbytes for layer in stored) < 2**21
        layers = {
            place: layer for place, layer in enumerate(parallel_map(check, range(len(names)), small)) if layer
        }
        if not layers:
            what = describe(label, names, 0) if len(names) == 1 else f"Every layer of {label}"
            raise InputError(
                f"{what} is constant: all its rows are the same, to within rounding, so it can agree with "
                "nothing. Use a layer that depends on the input."
            )
        return Side(label, names, layers)
