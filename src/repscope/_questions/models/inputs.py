"""The models of `compare_models`, their common layers and their labels, checked."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from repscope._base import Fix, InputError, Note, listing
from repscope._data import Features
from repscope._data.depths import at_equal_depth
from repscope._data.features import with_layers
from repscope._questions.common.named import label_of, labels_by_name, named_features

MAX_MODELS = 1_000


class Conditions(NamedTuple):
    """Each model's condition and pairing, as labels and as codes from 0."""

    labels: tuple[str, ...]
    codes: np.ndarray
    paired_labels: tuple[str, ...] | None
    paired: np.ndarray | None


def common_layers(models: Any) -> tuple[dict[str, Features], tuple[str, ...], list[Note]]:
    """Each model with only the layers that all have, under the names of the shallowest; those; and notes."""
    if not isinstance(models, Mapping) or isinstance(models, Features):
        raise InputError(
            f"models is a {type(models).__name__}, but must be a dict from each model's name to its "
            "features, such as {'base': x, 'tuned': y}."
        )
    if not 2 <= len(models) <= MAX_MODELS:
        raise InputError(
            f"The number of models is {len(models):,}, but must be from 2 to {MAX_MODELS:,}. For a folder "
            "with a file for each model, give its files, as in FOLDER/*."
        )
    features = named_features(models)

    shallowest, first = min(features.items(), key=lambda item: len(item[1]))
    if all(len(model) == 1 for model in features.values()):
        is_shared = all(model.keys() == first.keys() for model in features.values())
        return features, tuple(first) if is_shared else ("layer0",), []
    counterparts = {name: at_equal_depth(tuple(first), tuple(model)) for name, model in features.items()}
    common = tuple(layer for layer in first if all(layer in own for own in counterparts.values()))
    if not common:
        name, other = max(features.items(), key=lambda item: len(set(first) ^ set(item[1])))
        raise InputError(
            f"The models have no layer name in common: {label_of(shallowest)} has "
            f"{listing(list(first), 4)}, and {label_of(name)} has {listing(list(other), 4)}. Give layers "
            "that correspond the same name, or select one layer of each model. For all layer pairs of two "
            "models, use compare."
        )
    chosen = {name: {layer: own[layer] for layer in common} for name, own in counterparts.items()}
    notes: list[Note] = []
    others: dict[str, None] = {}
    for name, model in features.items():
        if moved := [f"{layer} is its {own}" for layer, own in chosen[name].items() if layer != own]:
            text = f" has another depth than {label_of(shallowest)}, so {', '.join(moved)}."
            notes.append(Note("layers-paired-by-depth", text, label_of(name), layers=chosen[name]))
        else:
            others |= dict.fromkeys(layer for layer in model if layer not in common)
    if others:
        text = f"Layers are matched by name. Left out, as some model lacks them: {listing(list(others))}."
        notes.append(Note("layers-not-shared", text, layers=list(others)))
    selected = {
        name: with_layers(model, {layer: model.stored[own] for layer, own in chosen[name].items()})
        for name, model in features.items()
    }
    return selected, common, notes


def read_conditions(conditions: Any, paired: Any, names: list[str]) -> Conditions | None:
    if conditions is None:
        if paired is not None:
            raise InputError(f"paired needs {Fix(conditions=...)}, with one label per model.")
        return None
    labels = labels_by_name(conditions, "conditions", names)
    sizes = Counter(labels)
    if len(sizes) == 1:
        raise InputError(f"conditions is {labels[0]!r} for every model. Give at least two conditions.")
    if alone := [label for label, size in sizes.items() if size == 1]:
        raise InputError(
            f"These conditions have one model each: {listing(alone)}. Each needs at least two, which show "
            "how much seeds differ."
        )
    if paired is None:
        return Conditions(labels, _codes(labels), None, None)
    pairs = labels_by_name(paired, "paired", names)
    return Conditions(labels, _codes(labels), pairs, _codes(pairs))


def _codes(labels: tuple[str, ...]) -> np.ndarray:
    order = list(dict.fromkeys(labels))
    return np.array([order.index(label) for label in labels])
