"""From a model of the study file to a file of features that any worker can open."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repscope._base import InputError
from repscope._base.optional import require
from repscope._data import Features
from repscope._data.controls import as_controls
from repscope._data.matching import labels_match_by_id
from repscope._data.rows.names import can_match
from repscope._extract.table import extract_table
from repscope._io import load
from repscope._io.paths import split_key
from repscope._io.tables import read_column
from repscope._scoring import Options
from repscope._version import __version__
from repscope.study._entries import Entry
from repscope.study._keys import features_key, key_of, stamp


@dataclass(frozen=True, eq=False)
class Opened:
    """Features, and the stamp that their file had before they were read."""

    features: Features
    path: str
    stamp: str

    def has_changed(self) -> bool:
        return _stamp(self.path) != self.stamp


@dataclass(frozen=True, eq=False)
class Source:
    """A file and how to read it, with what it held when the study began."""

    path: str
    options: dict[str, Any]
    key: str
    stamp: str
    n: int
    widths: dict[str, int]
    provenance: dict[str, Any]
    order: str | None  # a key of the rows' ids, in their order

    def open(self) -> Opened:
        before = _stamp(self.path)
        features = load(self.path, **self.options)
        may_differ = before != self.stamp or "ids" in self.options  # ids come from a second file
        if may_differ and features_key(features) != self.key:
            raise InputError(f"{self.path} has changed since the study began. Run the study again.")
        return Opened(features, self.path, before)


def find_source(
    entry: Entry, folder: Path, progress: bool | None, tell: Callable[[str], None] | None
) -> Source | None:
    """Extracts into `folder` what is not there yet, and tells of it; or, with no `tell`, returns None."""
    if entry.path is not None:
        return _as_found(entry.path, entry.options)
    if entry.features is not None:
        return _as_found(str(_saved(entry.name, entry.features, folder)), {})
    target = _extracted_file(entry.options, folder)
    if not target.is_file():
        if tell is None:
            return None
        tell(f"Extracting {entry.name}")
        _extract(entry, target, progress)
    return _as_found(str(target), {})


def _saved(name: str, features: Features, folder: Path) -> Path:
    """Features in memory become a file, so that workers can read them and no later change reaches them."""
    target = _named(name, key_of(features_key(features), features.provenance), folder)
    if not target.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        features.save(target)
    return target


def _named(name: str, key: str, folder: Path) -> Path:
    return folder / f"{re.sub(r'[^A-Za-z0-9_-]+', '-', name)[:60]}-{key[:16]}.safetensors"


def _as_found(path: str, options: dict[str, Any]) -> Source:
    before, features = _stamp(path), load(path, **options)
    widths = {name: layer.shape[1] for name, layer in features.stored.items()}
    return Source(
        path=path,
        options=options,
        key=features_key(features),
        stamp=before,
        n=features.n,
        widths=widths,
        provenance=features.provenance,
        order=None if features.ids is None else key_of(features.ids),
    )


def refuse_unplaced_values(firsts: Mapping[str, Source], options: Options) -> None:
    """Groups and controls without ids follow the first model of each pair, so those need one order."""
    if options.chance.groups is None and options.controls.control is None:
        return
    by_order = {source.order: name for name, source in firsts.items() if source.order is not None}
    if len(by_order) < 2:
        return
    first, second, *_ = by_order.values()
    for name in by_order.values():
        features = firsts[name].open().features
        unplaced = [
            control.label
            for control in as_controls(options.controls.control)
            if control.features.row_names is None
            or features.row_names is None
            or not can_match([control.features.row_names, features.row_names])
        ]
        if options.chance.groups is not None and not labels_match_by_id(
            options.chance.groups, "groups", features, None
        ):
            unplaced.append("groups")
        if unplaced:
            raise InputError(
                f"{first} and {second} have different ids or orders, and {unplaced[0]} has no ids that "
                "match, so its values cannot be placed. Give it from a file with an 'id' column, or as a "
                "dict by id."
            )


def _stamp(path: str) -> str:
    return stamp([split_key(path)[0]], strict=True)


def _extract(entry: Entry, target: Path, progress: bool | None) -> None:
    require("torch", "filelock")
    from filelock import FileLock

    target.parent.mkdir(parents=True, exist_ok=True)
    # Shards start together. One extracts and the others wait, so that all read the same numbers.
    with FileLock(target.with_name(f".{target.stem}.study.lock")):
        if not target.is_file():
            extract_table(out=target, progress=progress, **entry.options)


def _extracted_file(options: dict[str, Any], folder: Path) -> Path:
    """Named by the model, and by a key of all that its features depend on beyond rounding."""
    model, cells = options["model"], read_column(options["table"], options["column"])
    beside = Path(options["table"]).parent
    named = (beside / os.path.expanduser(str(value).strip()) for value in cells.values)
    media = stamp(path for path in named if os.path.isfile(path))
    weights = stamp([Path(model)]) if os.path.isdir(model) else model
    settings = {k: v for k, v in options.items() if k not in ("model", "table", "batch_size", "device")}
    key = key_of(weights, settings, list(cells.values), cells.ids, media, __version__)
    return _named(Path(model).name, key, folder)
