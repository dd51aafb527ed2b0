"""Names and labels for models that are given as a list of files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from repscope._errors import InputError, listing
from repscope.io._contents import natural
from repscope.io._formats import split_name
from repscope.io._source import split_key
from repscope.io.labels import load_labels


def name_files(files: Sequence[str]) -> dict[str, str]:
    """Each file under a short name, or under its whole path if short names would repeat."""
    if repeated := [file for file in files if files.count(file) > 1]:
        raise InputError(f"{repeated[0]} is given more than once. Give each model once.")
    names = list(map(_short_name, files))
    return dict(zip(names if len(set(names)) == len(names) else files, files, strict=True))


def _short_name(file: str) -> str:
    path, key = split_key(file)
    stem = path.name if path.is_dir() else split_name(path)[0]
    return stem if key is None else f"{stem}:{key}"


def load_model_labels(given: str, files: Mapping[str, str]) -> Sequence[Any]:
    """One label for each file, from "FILE[:COLUMN]": by the table's ids if it has any, and else in order."""
    labels = load_labels(given)
    names = labels.ids or (labels.row_names and labels.row_names.ids)
    if not names:
        # A shell lists m10 before m2, so an order that looks safe is not.
        if list(files.values()) == sorted(files.values()) != natural(files.values()):
            raise InputError(
                f"{given} does not name the models, and the files are in the order of the alphabet "
                f"({listing(list(files), 4)}), not of their numbers. Name each model in a first column."
            )
        return labels.values
    if len(set(names)) < len(names):
        raise InputError(f"{given} names a model more than once. Give each model one row.")
    by_name = dict(zip(names, labels.values, strict=True))

    def label(name: str, file: str) -> Any:
        found = [spelling for spelling in (file, name, Path(file).name) if spelling in by_name]
        if not found:
            raise InputError(
                f"{given} has no row for {file}. Its ids are {listing(names, 4)}. Name each model in a "
                f"first column, as {name!r} or by its file."
            )
        return by_name[found[0]]

    return [label(name, file) for name, file in files.items()]
