"""From a model of the study file to a file of features that any worker can open."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from repscope._base import InputError
from repscope._base.optional import require
from repscope._data import Features
from repscope._data.controls import as_controls
from repscope._data.matching import labels_match_by_id
from repscope._data.rows.pairing import paired
from repscope._extract.settings import RULES as EXTRACTION_RULES
from repscope._extract.table import extract_table
from repscope._io import Source
from repscope._io.paths import split_key
from repscope._io.tables import read_column
from repscope._scoring import Options
from repscope._version import __version__
from repscope.study._entries import ModelEntry
from repscope.study._keys import RULES, features_key, key_of, stamp
from repscope.study._store import StudyStore

_ADAPTER = "adapter_config.json"
_DESCRIPTIONS = (_ADAPTER, "config.json", "modules.json")  # every model on the hub has one of them


class OpenFile(NamedTuple):
    """Features, and the stamp that their file had before they were read."""

    features: Features
    stamp: str


class FeatureFile:
    """A file and how to read it, with what it held when the study began."""

    def __init__(self, source: Source, store: StudyStore) -> None:
        self.source, self._store = source, store
        self._first_stamp = self.stamp()
        features = source.load()
        self.key = features_key(features)
        self.n, self.provenance = features.n, features.provenance
        self.widths = {name: layer.shape[1] for name, layer in features.stored.items()}
        self.order = None if features.ids is None else key_of(features.ids)

    def stamp(self) -> str:
        return stamp([split_key(self.source.path)[0]], self._store.holds, strict=True)

    def open(self) -> OpenFile:
        before = self.stamp()
        features = self.source.load()
        may_differ = before != self._first_stamp or self.source.ids is not None  # ids come from a second file
        if may_differ and features_key(features) != self.key:
            raise InputError(f"{self.source.path} has changed since the study began. Run the study again.")
        return OpenFile(features, before)


def find_file(
    entry: ModelEntry, store: StudyStore, progress: bool | None, tell: Callable[[str], None] | None
) -> FeatureFile | None:
    """Extracts what the store does not hold yet, and tells of it; or, with no `tell`, returns None."""
    origin = entry.origin
    if isinstance(origin, Source):
        return FeatureFile(origin, store)
    if isinstance(origin, Features):
        # Features in memory become a file, so that workers can read them and no later change reaches them.
        target = _named(entry.name, key_of(features_key(origin), origin.provenance), store)
        if not target.is_file():
            origin.save(target)
    elif not (target := _extracted_file(origin, store)).is_file():
        if tell is None:
            return None
        tell(f"Extracting {entry.name}")
        _extract(origin, target, progress)
    return FeatureFile(Source(target), store)


def _named(name: str, key: str, store: StudyStore) -> Path:
    return store.features / f"{re.sub(r'[^A-Za-z0-9_-]+', '-', name)[:60]}-{key[:16]}.safetensors"


def refuse_unplaced_values(firsts: Mapping[str, FeatureFile], options: Options) -> None:
    """Groups and controls without ids follow the first model of each pair, so those need one order."""
    groups, controls = options.chance.groups, as_controls(options.controls.control)
    by_order = {file.order: name for name, file in firsts.items() if file.order is not None}
    if len(by_order) < 2 or (groups is None and not controls):
        return
    first, second, *_ = by_order.values()
    for name in by_order.values():
        features = firsts[name].open().features
        unplaced = [
            control.label
            for control in controls
            if control.features.row_names is None
            or features.row_names is None
            or not paired({name: features.row_names, control.label: control.features.row_names})
        ]
        if groups is not None and not labels_match_by_id(groups, "groups", features, None):
            unplaced.append("groups")
        if unplaced:
            raise InputError(
                f"{first} and {second} have different ids or orders, and {unplaced[0]} has no ids that "
                "match, so its values cannot be placed. Give it from a file with an 'id' column, or as a "
                "dict by id."
            )


def _extract(options: dict[str, Any], target: Path, progress: bool | None) -> None:
    require("torch", "filelock")
    from filelock import FileLock

    target.parent.mkdir(parents=True, exist_ok=True)
    # Shards start together. One extracts and the others wait, so that all read the same numbers.
    with FileLock(target.with_name(f".{target.stem}.study.lock")):
        if not target.is_file():
            extract_table(out=target, progress=progress, **options)


def _extracted_file(options: dict[str, Any], store: StudyStore) -> Path:
    """Named by the model, and by a key of all that its features depend on beyond rounding."""
    model, cells = options["model"], read_column(options["table"], options["column"])
    beside = Path(options["table"]).parent
    named = (beside / os.path.expanduser(str(value).strip()) for value in cells.values)
    media = stamp(filter(os.path.isfile, named), store.holds)
    weights, description = _weights(model, options.get("revision"), store)
    if description.name == _ADAPTER:
        with suppress(OSError, ValueError, KeyError, TypeError):  # extraction says what is wrong with it
            adapter = json.loads(description.read_bytes())
            base = os.path.expanduser(adapter["base_model_name_or_path"])
            weights += _weights(base, adapter.get("revision"), store)[0]
    settings = {k: v for k, v in options.items() if k not in ("model", "table", "batch_size", "device")}
    key = key_of(
        weights, settings, list(cells.values), cells.ids, media, __version__, RULES, EXTRACTION_RULES
    )
    return _named(Path(model).name, key, store)


def _weights(model: str, revision: str | None, store: StudyStore) -> tuple[str, Path]:
    """A key of a folder's files, or of the commit that a name on the hub has now; and what describes it."""
    if os.path.isdir(model):
        return stamp([Path(model)], store.holds), Path(model, _ADAPTER)
    hub, errors = require("huggingface_hub"), require("huggingface_hub.errors")
    for name in _DESCRIPTIONS:
        with suppress(errors.EntryNotFoundError, OSError, ValueError):
            file = Path(hub.hf_hub_download(model, name, revision=revision))  # from the cache, when offline
            return key_of(model, file.parent.name), file
    return model, Path()  # extraction says why it cannot be had
