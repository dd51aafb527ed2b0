"""Extraction from one column of a table: what the command and studies share."""

from pathlib import Path
from typing import Any

from repscope._base.files import PathLike, guarding, will_read
from repscope._base.optional import require
from repscope._data import Features
from repscope._extract.settings import Settings
from repscope._io.tables import read_column


def extract_table(model: Any, table: PathLike, column: str, out: PathLike, **options: Any) -> Features:
    """Extract one column of a table into the file `out`, and return what was written.

    Paths in the column are relative to the table, and the table's ids become those of the rows. A run
    that was interrupted resumes if its inputs and settings were the same. `options` are the fields of
    `Settings`, as in `extract`.
    """
    settings = Settings(**options)
    path = Path(table).expanduser()
    with guarding():
        will_read(path)
        cells = read_column(table, column)
        require("torch")
        from repscope._extract.run import run

        source = {"table": path.name, "column": column}
        return run(model, cells.values, settings, ids=cells.ids, out=out, folder=path.parent, source=source)
