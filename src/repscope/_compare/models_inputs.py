"""The models of `compare_models`, their common layers and their labels, checked."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from repscope._data import Features, as_features
from repscope._data.ids import id_text, is_missing, is_pandas, unboxed
from repscope._data.labels import spelling_notes
from repscope._errors import InputError, listing

MAX_MODELS = 1_000


class Conditions(NamedTuple):
    """Each model's condition and pairing, as labels and as codes from 0."""

    labels: tuple[str, ...]
    codes: np.ndarray
    paired_labels: tuple[str, ...] | None
    paired: np.ndarray | None
    notes: list[str]


def label_of(name: str, entry: str = "model") -> str:
    return f"{entry} {name!r}"


def named_features(given: Mapping[Any, Any], entry: str = "model") -> dict[str, Features]:
    """Each entry as `Features`, under its name as text."""
    named = {str(name): as_features(value, label_of(str(name), entry)) for name, value in given.items()}
    if len(named) < len(given):
        raise InputError(
            f"Two {entry}s have the same name as text, among {listing(list(given))}. Rename one."
        )
    return named


def common_layers(models: Any) -> tuple[dict[str, Features], tuple[str, ...], list[str]]:
    """Each model with only the layers that all have; the names of those, in the first's order; and notes."""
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

    first = next(iter(features.values()))
    common = tuple(name for name in first if all(name in model for model in features.values()))
    if all(len(model) == 1 for model in features.values()):
        return features, common or ("layer0",), []
    if not common:
        name, other = max(features.items(), key=lambda item: len(set(first) ^ set(item[1])))
        raise InputError(
            f"The models have no layer name in common: {label_of(next(iter(features)))} has "
            f"{listing(list(first), 4)}, and {label_of(name)} has {listing(list(other), 4)}. Give layers "
            "that correspond the same name, or select one layer of each model. For all layer pairs of two "
            "models, use compare."
        )
    others = list(dict.fromkeys(name for model in features.values() for name in model if name not in common))
    notes = (
        [f"Layers are matched by name. Left out, as some model lacks them: {listing(others)}."]
        if others
        else []
    )
    return {name: model.select(common) for name, model in features.items()}, common, notes


def read_conditions(conditions: Any, paired: Any, names: list[str]) -> Conditions | None:
    if conditions is None:
        if paired is not None:
            raise InputError("paired needs conditions= (--conditions), with one label per model.")
        return None
    labels = labels_by_name(conditions, "conditions", names)
    sizes = Counter(labels)
    if len(sizes) == 1:
        raise InputError(f"conditions is {labels[0]!r} for every model. Give at least two conditions.")
    notes = spelling_notes(list(sizes), "conditions")
    if alone := [label for label, size in sizes.items() if size == 1]:
        raise InputError(
            f"These conditions have one model each: {listing(alone)}. Each needs at least two, which show "
            "how much seeds differ."
        )
    if paired is None:
        return Conditions(labels, _codes(labels), None, None, notes)
    pairs = labels_by_name(paired, "paired", names)
    notes += spelling_notes(list(dict.fromkeys(pairs)), "paired")
    return Conditions(labels, _codes(labels), pairs, _codes(pairs), notes)


def labels_by_name(given: Any, what: str, names: list[str], entry: str = "model") -> tuple[str, ...]:
    """One label of text for each entry, from a list, or from a dict or a pandas Series by name."""
    if is_pandas(given, "DataFrame"):
        raise InputError(
            f"{what} is a DataFrame with the columns {listing(list(given.columns))}. Pass one column, with "
            f"the {entry}s' names as its index."
        )
    if is_pandas(given, "Series") and (
        given.index.dtype.kind != "i" or set(map(str, given.index)) == set(names)
    ):
        given = given.to_dict()
    if isinstance(given, Mapping):
        by_name = {str(name): label for name, label in given.items()}
        if absent := [name for name in names if name not in by_name]:
            raise InputError(
                f"{what} has no label for {listing(absent)}. Its names are {listing(list(by_name))}."
            )
        given = [by_name[name] for name in names]
    values = unboxed(given)
    if not isinstance(values, list | tuple | range) or len(values) != len(names):
        found = (
            f"has {len(values):,} entries" if isinstance(values, list | tuple | range) else f"is {given!r}"
        )
        raise InputError(f"{what} {found}, but must give one label for each of the {len(names):,} {entry}s.")
    for name, value in zip(names, values, strict=True):
        if is_missing(value):
            raise InputError(f"{what} has no value for {label_of(name, entry)}. Give every {entry} a label.")
    return tuple(map(id_text, values))


def _codes(labels: tuple[str, ...]) -> np.ndarray:
    order = list(dict.fromkeys(labels))
    return np.array([order.index(label) for label in labels])
