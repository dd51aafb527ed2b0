"""The contents of one file."""

from dataclasses import replace
from pathlib import Path

from repscope._base import InputError
from repscope._data.arrays import Axes
from repscope._data.matrices import is_condensed
from repscope._data.snapshot import Snapshot, reading
from repscope._io.contents import Contents, holds_numbers
from repscope._io.identify import FORMATS, Format, identify, source_of
from repscope._io.tables.layers import read_layers
from repscope._io.tables.words import NotWordsError, read_words


def open_file(
    path: Path,
    key: str | None = None,
    rdm: bool = False,
    hold: bool = False,
    whole: bool = False,
    axes: Axes = Snapshot.axes,
) -> tuple[Contents, str | None]:
    """The contents, and the key if it is still to be applied: a table applies its own.

    `whole` says that every array is to be a layer, so that a file of too many can be refused early.
    """
    form = identify(path)
    with reading(path, form.name):
        source = source_of(path, form)
        source.whole, source.axes = whole, axes
        if form.table:
            contents, key = _read_table(form, source, key, rdm), None
        else:
            if hold:
                source.hold()
            contents = form.read(source)
            _mark_rdm(contents)
    contents.how.insert(0, f"Read as {form.name}{'' if source.plain else ', through gzip'}.")
    return contents, key


def _read_table(form: Format, source: Snapshot, key: str | None, rdm: bool) -> Contents:
    words = None
    if form is FORMATS["text"] and not rdm:
        try:
            words = read_words(source, key)
        except NotWordsError as refusal:
            # It starts like word vectors, but may be a table with footnotes or gaps.
            try:
                return read_layers(form.read(source, key), rdm)
            except InputError:
                raise refusal from None
    return read_layers(words or form.read(source, key), rdm)


def _mark_rdm(contents: Contents) -> None:
    """Net2Brain saves one RDM under the key `rdm`, beside `stimuli_name`."""
    entry = contents.entries.get("rdm")
    if entry is None or contents.layers is not None or not holds_numbers(entry):
        return
    if any(len(other.shape) > 1 for name, other in contents.entries.items() if name != "rdm"):
        return
    condensed = len(entry.shape) == 1 and is_condensed(entry.shape[0])
    square = len(entry.shape) == 2 and len(set(entry.shape)) == 1 and "stimuli_name" in contents.entries
    if condensed or square:
        contents.entries["rdm"] = replace(entry, kind="rdm")
        contents.how.append("'rdm' is taken as an RDM, as Net2Brain saves it.")
