"""Keys that change when a result could, and only then."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from repscope import metrics as all_metrics
from repscope._base import InputError
from repscope._base.json_values import plain
from repscope._compute.pool import parallel_map
from repscope._data import Features
from repscope._data.controls import as_controls
from repscope._data.matching import values_and_names
from repscope._data.rows.names import RowNames
from repscope._scoring import Options
from repscope._version import __version__
from repscope.metrics import Metric

# Raised whenever the same settings come to mean other features or results, so that no older one is reused.
RULES = 2
# Alpha is applied to the stored null. The aggregate has a place of its own in a result's key.
_WITHOUT_EFFECT = ("alpha", "aggregate", "workers", "memory", "progress")


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()[:32]


def features_key(features: Features) -> str:
    """Of what was read, so it covers the choice of layers and their pooling, and not the file's name."""

    def layer_key(name: str) -> list[Any]:
        layer = features.stored[name]
        values = np.ascontiguousarray(layer.read())
        content = hashlib.sha256(values.reshape(-1).view(np.uint8).data).hexdigest()
        kind = "squared rdm" if layer.squared else layer.kind
        return [name, kind, layer.dtype, values.dtype.str, layer.shape, content]

    names = _names_key(features.row_names)
    codes = [note.code for note in features.notes]
    return key_of(parallel_map(layer_key, list(features)), names, codes, features.groups)


def _names_key(names: RowNames | None) -> list[object] | None:
    return None if names is None else [names.values, names.trust, *(each.values for each in names.rivals)]


def options_key(options: Options) -> str:
    values = {name: value for name, value in options.keywords().items() if name not in _WITHOUT_EFFECT}
    if options.chance.groups is not None:
        labels, names = values_and_names(options.chance.groups, "groups")
        values["groups"] = [list(labels), _names_key(names)]
    values["control"] = [
        [control.name, features_key(control.features), control.values, control.categorical]
        for control in as_controls(options.controls.control)
    ]
    return key_of(plain(values), __version__, RULES)


def is_users_code(metric: Metric) -> bool:
    """False only for a built-in metric that its own text gives back."""
    with suppress(InputError):
        return all_metrics.get(str(metric)) != metric
    return True


def method_key(method: Any) -> str:
    """Of a metric or an aggregate. A user's own code may have changed, so its key is always new."""
    if isinstance(method, str) or (isinstance(method, Metric) and not is_users_code(method)):
        return str(method)
    return uuid.uuid4().hex


def stamp(paths: Iterable[Path], skipped: Callable[[Path], bool], strict: bool = False) -> str:
    """Of the sizes and times of these files and of all in these folders: cheap, and changed by any write.

    What is `skipped` does not count in a folder. A `strict` stamp also changes if a write puts the old time
    back, and if a file is only copied or moved.
    """
    listed = (sorted(filterfalse(skipped, p.rglob("*"))) if os.path.isdir(p) else [p] for p in paths)
    found = [(file.name, file.stat()) for files in listed for file in files if os.path.isfile(file)]
    return key_of([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns if strict else None) for name, s in found])
