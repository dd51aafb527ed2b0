"""What the questions about columns share: their options, their layers and what they say of both."""

from collections.abc import Iterator, Mapping
from typing import Any

from repscope import metrics
from repscope._base import Fix, InputError, Note, in_context, listing
from repscope._data import Features, as_features
from repscope._questions.common.result import settings_of
from repscope._scoring import Findings, Options, Sides, diagnosis
from repscope._scoring.options import KEYWORDS

_ALWAYS_TAKEN = {"alpha", "groups", "shuffle", "rng", "workers", "memory", "progress"}
_PLAIN = metrics.CKA()  # like these questions, it has no parameters, and weights columns by their variance


def options_of(function: str, given: Mapping[str, Any], *also: str) -> Options:
    """The keywords that all these questions take, and `also` those named."""
    return Options.of(function, given, set(KEYWORDS) - _ALWAYS_TAKEN - set(also))


def chosen_layers(x: Any, y: Any, layers: Any) -> dict[str, Features]:
    """Both sides, with the layers that one pattern selects, or a pair of patterns."""
    patterns = layers if isinstance(layers, tuple | list) else (layers, layers)
    if len(patterns) != 2:
        raise InputError(f"layers is {layers!r}, but must be a name or pattern, or one for x and one for y.")
    sides = {"x": as_features(x, "x"), "y": as_features(y, "y")}
    # Against a model of several layers, a single one is not meant, whatever its name.
    meant = [label for label, side in sides.items() if len(side) > 1] or list(sides)
    for label, pattern in zip("xy", patterns, strict=True):
        if pattern is not None and label in meant:
            with in_context(f"{label}: "):
                sides[label] = sides[label].select(pattern)
        refuse_pairwise(sides[label], label)
    return sides


def refuse_pairwise(side: Features, label: str) -> None:
    for layer in side.stored.values():
        if layer.kind != "features":
            raise InputError(
                f"{label} is a precomputed {layer.kind} matrix, which has no directions or units. Pass the "
                "features that it was computed from."
            )


def refuse_several_layers(sides: Mapping[str, Features]) -> None:
    for label, side in sides.items():
        if len(side) > 1:
            raise InputError(
                f"{label} has {len(side):,} layers ({listing(list(side))}), but this takes one. Pick it, as "
                f"with {Fix(layers=list(side)[-1])}."
            )


def on_layers(sides: Sides) -> Iterator[Note]:
    yield from diagnosis.on_sides(sides, _PLAIN, Findings())
    yield from diagnosis.on_twins(sides.values())


def settings_in(sides: Sides, **more: Any) -> dict[str, Any]:
    return settings_of(_PLAIN, sides, alpha=sides.options.chance.alpha, **more)
