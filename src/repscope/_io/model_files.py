"""Names and labels for models that are given as a list of files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from repscope._base import InputError, listing
from repscope._data.matching import rows_named, values_and_names
from repscope._data.rows.names import RowNames, Trust
from repscope._data.rows.pairing import paired, refuse_disagreement
from repscope._io.contents import natural
from repscope._io.identify import short_name
from repscope._io.labels import load_labels


def name_files(files: Sequence[str], what: str = "model") -> dict[str, str]:
    """Each file under a short name, or under its whole path if short names would repeat."""
    if repeated := [file for file in files if files.count(file) > 1]:
        raise InputError(f"{repeated[0]} is given more than once. Give each {what} once.")
    names = list(map(short_name, files))
    return dict(zip(names if len(set(names)) == len(names) else files, files, strict=True))


def load_model_labels(given: str, files: Mapping[str, str], what: str = "model") -> Sequence[Any]:
    """One label for each file, from "FILE[:COLUMN]": by a column that names the models, and else in order."""
    values, names = values_and_names(load_labels(given), given)
    paths, folders = tuple(files.values()), tuple(Path(file).parent.name for file in files.values())
    rivals = (
        RowNames(paths, "the files", Trust.FOUND),
        RowNames(folders, "the folders", Trust.POSSIBLE),
        RowNames(tuple(map(short_name, paths)), "the names of the files", Trust.NONE),
    )
    own = RowNames(tuple(files), "the names", rivals=rivals)
    named = {f"the {what}s": own, given: names or RowNames((), trust=Trust.NONE)}
    if pair := paired(named):
        return [values[row] for row in rows_named(pair[f"the {what}s"].values, pair[given], given)]
    refuse_disagreement(named)
    _refuse_order_of_the_alphabet(given, files, what)
    return values


def _refuse_order_of_the_alphabet(given: str, files: Mapping[str, str], what: str) -> None:
    """A shell lists m10 before m2, so an order that looks safe is not."""
    if list(files.values()) == sorted(files.values()) != natural(files.values()):
        raise InputError(
            f"{given} does not name the {what}s, and the files are in the order of the alphabet "
            f"({listing(list(files), 4)}), not of their numbers. Name each {what} in a column."
        )
