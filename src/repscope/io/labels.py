"""One label per row, from a table's column or a file's vector."""

from repscope._data import Labels
from repscope._data.ids import as_ids
from repscope._errors import InputError
from repscope._files import PathLike
from repscope.io._choose import by_key, find_ids, inventory, is_ids
from repscope.io._formats import identify
from repscope.io._open import open_file
from repscope.io._source import reading, split_key
from repscope.io.tables._column import column_of


def load_labels(given: PathLike) -> Labels:
    """The labels in "FILE[:COLUMN]", with their rows' ids if the file has any."""
    path, key = split_key(given)
    if identify(path).table:
        found = column_of(path, key)
        # "cat " is a slip of the hand, not a class of its own.
        return Labels([value.strip() for value in found.values], found.ids)
    contents, _ = open_file(path, None, rdm=False)
    with reading(path):
        entries = contents.entries if key is None else by_key(contents, key)
        vectors = [name for name, entry in entries.items() if entry.shape and entry.shape[1:] in ((), (1,))]
        vectors = [name for name in vectors if not is_ids(name)] or vectors
        if len(vectors) != 1:
            raise InputError(f"Labels must be one vector. {inventory(contents)} Pick one with FILE:KEY.")
        values = entries[vectors[0]].read().ravel().tolist()
        values = [value.decode("utf-8", "replace") if isinstance(value, bytes) else value for value in values]
        ids = find_ids(contents, vectors, len(values))
        return Labels(values, None if ids is None else as_ids(ids, len(values)))
