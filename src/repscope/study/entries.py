"""One model of a study file, checked before any work."""

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from repscope._errors import InputError, one_of
from repscope._extract.settings import Settings
from repscope._scoring import Options

LOADING = ("layers", "layer_axis", "pool", "rdm", "ids", "stack")
EXTRACTING = ("model", "table", "column", *(f.name for f in fields(Settings) if f.name != "progress"))
_DESCRIBING = ("family", "untrained", "checkpoint")
_KEYS = tuple(dict.fromkeys(("path", *LOADING, *EXTRACTING, *_DESCRIBING)))
_WHOLE_STUDY = ("metrics", "pairs", *(f.name for f in fields(Options)))
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("path", "model", "table"), (str | os.PathLike, "text")),
    **dict.fromkeys(("column", "family"), (str, "text")),
    **dict.fromkeys(("rdm", "untrained", "checkpoint"), (bool, "true or false")),
}


@dataclass(frozen=True, eq=False)
class Entry:
    """Either `path` is set and `options` are those of `load`, or they are those of `extract_table`."""

    side: str
    name: str
    path: str | None
    options: dict[str, Any]
    family: str | None
    untrained: bool | None  # None leaves it to the file's provenance
    checkpoint: bool
    numbers: dict[str, float]


def read_entry(side: str, name: Any, given: Any, folder: Path, shared: Mapping[str, Any]) -> Entry:
    """`shared` holds the study's defaults for models that are extracted."""
    try:
        return _read(side, name, given, folder, shared)
    except InputError as error:
        raise InputError(f"[{side}.{name}]: {error}") from None


def _read(side: str, name: Any, given: Any, folder: Path, shared: Mapping[str, Any]) -> Entry:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"The name is {name!r}, but must be text.")
    if isinstance(given, str | os.PathLike) and name not in _KEYS:
        given = {"path": given}
    if not isinstance(given, dict):
        raise InputError(
            f"It is a {type(given).__name__}, but each model must be a table of its own, as [{side}.vit] "
            'with path = "vit.safetensors". Write arrays to a file first, with Features.save.'
        )
    amounts = {key: _amount(side, name, key, value) for key, value in given.items() if key not in _KEYS}
    if ("path" in given) == ("model" in given):
        raise InputError("Give either path, for a file of features, or model, table and column, to extract.")
    if "model" in given:
        given = {**shared, **given}
    for key, (kind, wanted) in _TYPES.items():
        if key in given and not isinstance(given[key], kind):
            raise InputError(f"{key} is {given[key]!r}, but must be {wanted}.")
    allowed, way = (LOADING, "path") if "path" in given else (EXTRACTING, "model")
    for key in given:
        if key not in (*allowed, way, *_DESCRIBING, *amounts):
            raise InputError(f"{key} has no effect beside {way}. Leave it out.")
    options = {key: given[key] for key in allowed if key in given}
    return Entry(
        side,
        name,
        located(given["path"], folder) if "path" in given else None,
        loading(options, folder) if "path" in given else _extraction(options, folder),
        given.get("family"),
        given.get("untrained"),
        given.get("checkpoint", False),
        amounts,
    )


def loading(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The options of `load`, with a file of ids found as the study's other files are."""
    if isinstance(options.get("ids"), str | os.PathLike):
        return options | {"ids": located(options["ids"], folder)}
    return options


def _extraction(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    for key in ("table", "column"):
        if key not in options:
            raise InputError(f"model needs {key} too, to say what it is run on.")
    Settings(**{key: value for key, value in options.items() if key not in ("model", "table", "column")})
    local = located(options["model"], folder)
    model = local if os.path.isdir(local) else os.fspath(options["model"])
    return options | {"model": model, "table": located(options["table"], folder)}


def _amount(side: str, name: str, key: Any, value: Any) -> float:
    """The value of a key that is not ours, which must be a number for a trend and not a slip."""
    if key in _WHOLE_STUDY:
        raise InputError(f"{key} applies to the whole study. Move it above the first [{side}.…] heading.")
    if isinstance(value, dict):
        raise InputError(
            f'It holds the table {key!r}. A name with a dot needs quotes: [{side}."{name}.{key}"].'
        )
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    is_slip = not isinstance(key, str) or bool(get_close_matches(key.lower(), _KEYS, cutoff=0.89))
    if not is_number and not is_slip and (key == "size" or _begins_as_a_number(value)):
        raise InputError(f"{key} is {value!r}, but must be a number without quotes, such as {key} = 86e6.")
    if not is_number or is_slip:
        try:
            one_of("A key", key, _KEYS)
        except InputError as error:
            raise InputError(f"{error} Any other key must hold a number, such as size = 86e6.") from None
    if not math.isfinite(value):
        raise InputError(f"{key} is {value}, but must be finite. Leave it out where it is not known.")
    return float(value)


def _begins_as_a_number(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lstrip("+-.")[:1].isdigit()


def located(path: str | os.PathLike[str], folder: Path) -> str:
    """A path of the study file made absolute, so that it means the same to a worker in another folder."""
    text = os.fspath(path)
    return text if "://" in text else os.path.join(folder, os.path.expanduser(text))
