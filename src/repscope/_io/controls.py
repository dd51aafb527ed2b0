"""Controls from files: the columns of a table, a vector, or features."""

from pathlib import Path
from typing import Any

from repscope._base.files import PathLike
from repscope._data import Labels
from repscope._data.controls import Control, as_controls
from repscope._data.snapshot import reading
from repscope._io.choose import by_key, is_ids
from repscope._io.identify import identify
from repscope._io.labels import given_ids, load_labels
from repscope._io.opening import open_file
from repscope._io.paths import split_key
from repscope._io.source import Source
from repscope._io.tables.column import variables_of


def load_controls(given: PathLike, **options: Any) -> tuple[Control, ...]:
    """The controls in "FILE[:KEY]". With `options` of `load` other than `ids`, it holds features or RDMs."""
    path, key = split_key(given)
    name = path.name if key is None else f"{path.name}:{key}"
    source, variables = Source(given, **options), {}
    if options.keys() <= {"ids"} and not path.is_dir():
        if identify(path).table:
            variables = variables_of(path, key)
        elif _is_one_vector(path, key):
            variables = {name: load_labels(given)}
    if not variables:
        return as_controls({name: source.load()})
    if source.ids is not None:
        names = given_ids(source.ids, len(next(iter(variables.values())).values))
        variables = {name: Labels(each.values, row_names=names) for name, each in variables.items()}
    return as_controls(variables)


def _is_one_vector(path: Path, key: str | None) -> bool:
    contents, _ = open_file(path)
    with reading(path):
        found = [entry for name, entry in by_key(contents, key).items() if not is_ids(name)]
    return len(found) == 1 and len(found[0].shape) == 1 and found[0].kind == "features"
