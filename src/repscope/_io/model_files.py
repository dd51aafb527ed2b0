"""Names and labels for models that are given as a list of files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from repscope._base import InputError, listing
from repscope._io.contents import natural
from repscope._io.identify import identify, short_name
from repscope._io.labels import load_labels
from repscope._io.paths import split_key
from repscope._io.tables.column import read_texts


def name_files(files: Sequence[str], what: str = "model") -> dict[str, str]:
    """Each file under a short name, or under its whole path if short names would repeat."""
    if repeated := [file for file in files if files.count(file) > 1]:
        raise InputError(f"{repeated[0]} is given more than once. Give each {what} once.")
    names = list(map(short_name, files))
    return dict(zip(names if len(set(names)) == len(names) else files, files, strict=True))


def load_model_labels(given: str, files: Mapping[str, str], what: str = "model") -> Sequence[Any]:
    """One label for each file, from "FILE[:COLUMN]": by a column that names the models, and else in order."""
    labels = load_labels(given)
    spellings = {file: _spellings(name, file) for name, file in files.items()}
    ids = labels.ids or (labels.row_names and labels.row_names.ids)
    stems = set(map(short_name, files.values()))
    known = stems.union(*spellings.values())
    naming = [names for names in _other_columns(given) if known.intersection(names)]
    if not naming and not ids:
        _refuse_order_of_the_alphabet(given, files, what)
        return labels.values

    def named(names: Sequence[str]) -> int:
        return sum(not set(names).isdisjoint(each) for each in spellings.values())

    names = max([ids, *naming] if ids else naming, key=named)
    if named(names) == len(files) and len(set(names)) < len(names):
        raise InputError(f"{given} names a {what} more than once. Give each {what} one row.")
    by_name = dict(zip(names, labels.values, strict=True))

    def label(name: str, file: str) -> Any:
        found = [spelling for spelling in spellings[file] if spelling in by_name]
        if not found:
            raise InputError(
                f"{given} has no row for {file}. Its names are {listing(names, 4)}. Name each {what} in a "
                f"column, as {name!r} or by its file."
            )
        return by_name[found[0]]

    return [label(name, file) for name, file in files.items()]


def _spellings(name: str, file: str) -> list[str]:
    """The ways to name a model. Where files in two folders share a name, only their paths will do."""
    return [file] if name == file else [file, name, Path(file).name]


def _other_columns(given: str) -> list[list[str]]:
    path, key = split_key(given)
    if not identify(path).table:
        return []
    found = read_texts(path, key)
    others = [column for column in found.columns if column is not found.pick() and column.rank < 2]
    return [[text.strip() for text in found.labels(column).values] for column in others]


def _refuse_order_of_the_alphabet(given: str, files: Mapping[str, str], what: str) -> None:
    """A shell lists m10 before m2, so an order that looks safe is not."""
    if list(files.values()) == sorted(files.values()) != natural(files.values()):
        raise InputError(
            f"{given} does not name the {what}s, and the files are in the order of the alphabet "
            f"({listing(list(files), 4)}), not of their numbers. Name each {what} in a column."
        )
