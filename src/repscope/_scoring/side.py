"""One side of a comparison, checked."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from repscope._base import InputError, UndefinedError
from repscope._compute.cache import Cache, Content, Key
from repscope._compute.pool import parallel_map
from repscope._data import Features
from repscope._data.features import take_rows
from repscope._data.layer import Address, Layer
from repscope._data.picked import pick_rows
from repscope._data.preprocess import preprocess

_SMALL_BYTES = 2**21  # a model under this is checked on one thread


class Slot(NamedTuple):
    """One layer: the label of its side, or while it is scored its role, "x" or "y"; and its place there."""

    side: str
    place: int


@dataclass(frozen=True, eq=False)
class Side:
    """A model's layers, in the rows of the comparison.

    Attributes:
        label: What messages call it, such as "x".
        names: The names of all its layers. A layer's place is its position here.
        layers: By place, the layers that are not constant.
        members: If it is joined from layers of other sides, which layer each place holds.
        controls: RDMs or kernels that scoring takes out of these layers' matrices.
        given: If these are residuals, the side before the control.
    """

    label: str
    names: tuple[str, ...]
    layers: dict[int, Layer]
    members: tuple[Slot, ...] = ()
    controls: tuple[Layer, ...] = ()
    given: "Side | None" = None

    def describe(self, place: int) -> str:
        return self.names[place] if self.members else describe(self.label, self.names, place)

    @property
    def last(self) -> Layer:
        return self.layers[max(self.layers)]

    @property
    def lacks_pairs(self) -> bool:
        return any(layer.missing is not None for layer in self.layers.values())

    def origin(self, place: int) -> Slot:
        return self.members[place] if self.members else Slot(self.label, place)

    def only(self, places: Collection[int]) -> "Side":
        return replace(self, layers={place: self.layers[place] for place in places})

    def with_cache(self, cache: Cache) -> "Side":
        return replace(
            self, layers={place: replace(layer, cache=cache) for place, layer in self.layers.items()}
        )

    def held(self) -> "Side":
        """This side with its values read once, for taking many subsets of rows."""
        layers = {place: layer.held() for place, layer in self.layers.items()}
        return replace(self, layers=layers, controls=tuple(layer.held() for layer in self.controls))

    def subset(self, rows: np.ndarray) -> "Side":
        layers = {}
        for place, layer in self.layers.items():
            with suppress(UndefinedError):  # constant on these rows, and noted as any constant layer is
                layers[place] = layer.subset(rows, share=False)
        if not layers:
            raise InputError(f"{self.label} is constant on these rows. Use more of them.")
        try:
            controls = tuple(layer.subset(rows) for layer in self.controls)
        except UndefinedError:
            raise InputError("The control is constant on these rows. Use more of them.") from None
        return replace(self, layers=layers, controls=controls)


def describe(label: str, names: tuple[str, ...], place: int) -> str:
    return label if names == ("layer0",) else f"{label}, layer {names[place]!r}"


def digest(array: np.ndarray | None) -> bytes:
    return b"" if array is None else hashlib.sha256(np.ascontiguousarray(array, np.int64).data).digest()


def check_side(
    label: str,
    features: Features,
    rows: np.ndarray,
    preprocessing: str | None,
    cache: Cache,
    is_gallery: bool = False,
) -> Side:
    """These rows of a model, preprocessed and checked.

    The cache knows a model as the same `Features` object, whose arrays must not change meanwhile. The rows of
    a gallery are not copied to put them in order.
    """
    version = (digest(rows), preprocessing, is_gallery)

    def check_all() -> dict[int, Layer]:
        taken = (
            pick_rows(features, rows) if is_gallery and preprocessing is None else take_rows(features, rows)
        )
        chosen = preprocess(taken, preprocessing, label)
        return _check_layers(label, chosen, rows)

    # The layers are kept without their cache, which would otherwise hold itself and never be freed.
    checked = cache.get(Key(Content.FACTS, features, version), check_all)
    of_trials = "trials" in features.provenance
    layers = {
        place: replace(
            layer,
            cache=cache,
            address=Address(features, (version, place)),
            are_conditions=of_trials,
            is_gallery=is_gallery,
        )
        for place, layer in checked.items()
    }
    return Side(label, tuple(features), layers)


def _check_layers(label: str, features: Features, rows: np.ndarray) -> dict[int, Layer]:
    names, stored = tuple(features), list(features.stored.values())

    def check(place: int) -> Layer | None:
        try:
            return Layer.checked(stored[place], describe(label, names, place), rows)
        except UndefinedError:
            return None

    small = sum(layer.nbytes for layer in stored) < _SMALL_BYTES
    found = parallel_map(check, range(len(names)), small)
    layers = {place: layer for place, layer in enumerate(found) if layer is not None}
    if not layers:
        what = describe(label, names, 0) if len(names) == 1 else f"Every layer of {label}"
        raise InputError(
            f"{what} is constant: all its rows are the same, to within rounding, so it can agree with "
            "nothing. Use a layer that depends on the input."
        )
    return layers
