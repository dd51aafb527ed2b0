"""One model of a study file, checked before any work."""

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from repscope._base import InputError, in_context, one_of
from repscope._data import Features, as_features
from repscope._extract.settings import Settings
from repscope._io import Source
from repscope._scoring.options import KEYWORDS
from repscope.study._paths import located

LOADING = tuple(field.name for field in fields(Source))
EXTRACTING = ("model", "table", "column", *(f.name for f in fields(Settings) if f.name != "progress"))
_DESCRIBING = ("family", "untrained", "untrained_control", "checkpoint")
_WAYS = {"path": LOADING, "model": EXTRACTING, "features": ("features",)}  # to give a model, with their keys
_KEYS = tuple(dict.fromkeys((*_WAYS, *LOADING, *EXTRACTING, *_DESCRIBING)))
_FILES = ("path", "ids", "table")
_WHOLE_STUDY = ("metrics", "pairs", "rows", *KEYWORDS)
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("path", "model", "table"), (str | os.PathLike, "text")),
    **dict.fromkeys(("column", "family"), (str, "text")),
    **dict.fromkeys(("rdm", "untrained", "checkpoint"), (bool, "true or false")),
    "untrained_control": (bool | str, "true, false or the name of another model"),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelEntry:
    """A model as the study gives it.

    Attributes:
        origin: Its file, its features, or the arguments of `extract_table`.
        untrained: None leaves it to the features' provenance.
        untrained_control: The name of this model's control, or True for one that is still to be made.
    """

    side: str
    name: str
    origin: Source | Features | dict[str, Any]
    numbers: dict[str, float]
    family: str | None = None
    untrained: bool | None = None
    untrained_control: str | bool = False
    checkpoint: bool = False

    @property
    def is_extracted(self) -> bool:
        return isinstance(self.origin, dict)


def read_side(side: str, models: Any, folder: Path, shared: Mapping[str, Any]) -> list[ModelEntry]:
    """The models of one side, then the controls made for them. Each control is named, and is untrained.

    `shared` holds the study's defaults for models that are extracted.
    """
    if not isinstance(models, Mapping):
        raise InputError(
            f"{side} is a {type(models).__name__}, but must hold models by name, as [{side}.vit]."
        )
    by_name = {}
    for name, model in models.items():
        with in_context(f"[{side}.{name}]: "):
            by_name[name] = _read(side, name, model, folder, shared)
    for entry in [entry for entry in by_name.values() if entry.untrained_control is not False]:
        with in_context(f"[{side}.{entry.name}]: "):
            control = _control_of(entry, by_name)
        by_name[entry.name] = replace(entry, untrained_control=control.name)
        by_name[control.name] = replace(control, untrained=True)
    return list(by_name.values())


def _read(side: str, name: Any, given: Any, folder: Path, shared: Mapping[str, Any]) -> ModelEntry:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"The name is {name!r}, but must be text.")
    if isinstance(given, str | os.PathLike) and name not in _KEYS:
        given = {"path": given}
    if isinstance(given, Features):
        given = {"features": given}
    if not isinstance(given, dict):
        raise InputError(
            f"It is a {type(given).__name__}, but each model must be a table of its own, as [{side}.vit] "
            'with path = "vit.safetensors". From Python, give arrays as rs.Features(arrays).'
        )
    amounts = {key: _amount(side, name, key, value) for key, value in given.items() if key not in _KEYS}
    ways = [way for way in _WAYS if way in given]
    if len(ways) != 1:
        raise InputError(
            "Give either path, for a file of features, or model, table and column, to extract. From Python "
            "there is also features, for those in memory."
        )
    way = ways[0]
    if way == "model":
        given = {**shared, **given}
    for key, (kind, wanted) in _TYPES.items():
        if key in given and not isinstance(given[key], kind):
            raise InputError(f"{key} is {given[key]!r}, but must be {wanted}.")
    for key in given:
        if way == "features" and key in ("layer_axis", "pool", "ids"):
            raise InputError(f"{key} has no effect beside features. Write rs.Features(arrays, {key}=...).")
        if key not in (*_WAYS[way], *_DESCRIBING, *amounts):
            raise InputError(f"{key} has no effect beside {way}. Leave it out.")
    origin = _origin({key: given[key] for key in _WAYS[way] if key in given}, folder)
    described = {key: given[key] for key in _DESCRIBING if key in given}
    return ModelEntry(side=side, name=name, origin=origin, numbers=amounts, **described)


def _origin(options: dict[str, Any], folder: Path) -> Source | Features | dict[str, Any]:
    if "path" in options:
        return Source(**with_files_located(options, folder))
    if "features" in options:
        if isinstance(options["features"], str | os.PathLike):
            raise InputError(f"features is the text {os.fspath(options['features'])!r}. Give a file as path.")
        return as_features(options["features"], "features")
    for key in ("table", "column"):
        if key not in options:
            raise InputError(f"model needs {key} too, to say what it is run on.")
    Settings(**{key: value for key, value in options.items() if key not in ("model", "table", "column")})
    local = located(options["model"], folder)
    model = local if os.path.isdir(local) else os.fspath(options["model"])
    return with_files_located(options, folder) | {"model": model}


def with_files_located(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    return {key: located(value, folder) if key in _FILES else value for key, value in options.items()}


def _control_of(entry: ModelEntry, by_name: Mapping[str, ModelEntry]) -> ModelEntry:
    if entry.untrained:
        raise InputError("It is untrained, and so has no untrained_control. Leave out one of the two.")
    if isinstance(entry.untrained_control, str):
        others = [name for name in by_name if name != entry.name]
        if not others:
            raise InputError(f"untrained_control names another {entry.side} model, but there is none.")
        control = by_name[one_of("untrained_control", entry.untrained_control, others)]
        is_trained = control.untrained is False or (control.is_extracted and not control.untrained)
        if is_trained or control.untrained_control is not False:
            raise InputError(
                f"untrained_control is {control.name!r}, which is a trained model. Name one that has "
                "untrained = true, or write untrained_control = true."
            )
        return control
    if not isinstance(entry.origin, dict):
        raise InputError(
            "untrained_control is true, but only a model that the study extracts can be run with fresh "
            "weights. Add its untrained features as a model of their own, and give that model's name."
        )
    name = f"{entry.name}-untrained"
    if name in by_name:
        raise InputError(
            f'Its control would be called {name!r}, as another model is. Write untrained_control = "{name}".'
        )
    return replace(entry, name=name, origin=entry.origin | {"untrained": True}, untrained_control=False)


def _amount(side: str, name: str, key: Any, value: Any) -> float:
    """The value of a key that is not ours, which must be a number for a trend and not a slip."""
    if key in _WHOLE_STUDY:
        raise InputError(f"{key} applies to the whole study. Move it above the first [{side}.…] heading.")
    if isinstance(value, dict):
        raise InputError(
            f'It holds the table {key!r}. A name with a dot needs quotes: [{side}."{name}.{key}"].'
        )
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    is_quoted = isinstance(value, str) and value.strip().lstrip("+-.")[:1].isdigit()
    is_slip = not isinstance(key, str) or bool(get_close_matches(key.lower(), _KEYS, cutoff=0.89))
    if not is_number and not is_slip and (key == "size" or is_quoted):
        raise InputError(f"{key} is {value!r}, but must be a number without quotes, such as {key} = 86e6.")
    if not is_number or is_slip:
        with in_context(after=" Any other key must hold a number, such as size = 86e6."):
            one_of("A key", key, _KEYS)
    if not math.isfinite(value):
        raise InputError(f"{key} is {value}, but must be finite. Leave it out where it is not known.")
    return float(value)
