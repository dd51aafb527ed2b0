"""The labels of trials, from one table or from one for each run, as BIDS keeps its events."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from repscope._base import InputError, listing
from repscope._data import Labels
from repscope._data.matching import labels_match_by_id, values_and_names
from repscope._data.rows.names import RowNames, Trust, choose
from repscope._io.labels import load_labels
from repscope._trials.recording import Recording

_TABLE = re.compile(r"(?is).*\.[ct]sv(\.gz)?(:.*)?")
_EVENTS = re.compile(r"(?s).*events\.tsv(\.gz)?")
_ENTITY = re.compile(r"(?:^|_)(sub|ses|task|run)-0*([A-Za-z0-9]+)")  # in a BIDS file name


def read_labels(given: Any, what: str, recording: Recording) -> tuple[Any, np.ndarray | None]:
    """The labels; and the run of each trial, if there is a table or an image for each run."""
    tables, sizes = _tables_named(given, recording.features.n), recording.file_sizes
    if tables:
        read = [load_labels(f"{table}:trial_type" if _EVENTS.fullmatch(table) else table) for table in tables]
        if len(read) == 1 < len(sizes) and set(sizes) == {len(read[0].values)} != {1}:  # it serves every run
            tables, read = tables * len(sizes), read * len(sizes)
        given = read[0] if len(read) == 1 else _joined(read, recording)
        lengths = tuple(len(table.values) for table in read)
        if len(tables) == len(sizes) > 1:
            _refuse_other_runs(tables, lengths, recording)
        elif not labels_match_by_id(given, what, recording.features, None):
            refuse_text_order(tables)
            refuse_text_order(recording.files)
        sizes = lengths if len(tables) > 1 else sizes
    if given is not None and recording.loaded is not None:
        values = values_and_names(given, what)[0]
        given = list(compress(values, recording.loaded)) if len(values) == len(recording.loaded) else given
    runs = np.repeat(np.arange(len(sizes)), sizes)
    if recording.loaded is not None and len(runs) == len(recording.loaded):
        runs = runs[recording.loaded]
    return given, runs if 1 < len(sizes) < len(runs) else None


def _joined(tables: list[Labels], recording: Recording) -> Labels:
    """One after another. If the trials have names, so have the labels: in any column that could hold them."""
    values, columns = [value for table in tables for value in table.values], defaultdict[str, list[str]](list)
    for table in tables:
        for names in table.row_names.options() if table.row_names and recording.features.row_names else ():
            columns[names.source] += names.values
    unique = {source: tuple(names) for source, names in columns.items() if len(set(names)) == len(values)}
    return Labels(
        values, None, choose(RowNames(names, source, Trust.POSSIBLE) for source, names in unique.items())
    )


def _tables_named(given: Any, n: int) -> list[str]:
    """A list with an entry for each trial holds labels, even if they are the names of files."""
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    if (
        isinstance(given, list | tuple)
        and len(given) != n
        and all(_TABLE.fullmatch(str(each)) for each in given)
    ):
        return list(map(str, given))
    return []


def _refuse_other_runs(tables: list[str], lengths: Sequence[int], recording: Recording) -> None:
    for table, length, file, size in zip(tables, lengths, recording.files, recording.file_sizes, strict=True):
        own, other = (dict(_ENTITY.findall(os.path.basename(name))) for name in (table, file))
        if length != size or any(other.get(entity, value) != value for entity, value in own.items()):
            raise InputError(
                f"{table} ({length:,} rows) does not belong to its image {file} ({size:,} maps). Give tables "
                "and images in one order, with one map for each row, such as a GLM's betas."
            )


def refuse_text_order(files: Sequence[str]) -> None:
    """A shell puts beta_10 before beta_2, and a table that goes by position does not."""
    padded = [re.sub(r"\d+", lambda number: number[0].zfill(20), file) for file in files]
    if list(files) == sorted(files) and padded != sorted(padded):
        raise InputError(
            f"The files {listing(list(map(os.path.basename, files)), 4)} are sorted as text, not by "
            "number. List them in the order of the trials, or name them in a column of the table."
        )
