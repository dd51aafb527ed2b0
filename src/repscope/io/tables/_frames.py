""".parquet and .jsonl, whose values carry their own types."""

import json
from typing import Any

import numpy as np

from repscope._compute import memory
from repscope._errors import InputError
from repscope.io._source import MAPPABLE, Source, optional
from repscope.io.tables._table import Column, Table, is_id, shown
from repscope.io.tables._text import encoding, lines


def read_parquet(source: Source, key: str | None) -> Table:
    parquet = optional("pyarrow.parquet", "tables")
    with source.open() as stream, parquet.ParquetFile(stream) as file:
        groups = [file.metadata.row_group(place) for place in range(file.num_row_groups)]
        values = sum(group.column(place).num_values for group in groups for place in range(group.num_columns))
        memory.require(16 * values, f"Reading its {values:,} values", MAPPABLE)
        # Threads that read a Python file can outlive the interpreter and abort it.
        table = file.read(use_threads=False)
    pandas = table.schema.pandas_metadata or {}
    index = pandas.get("index_columns", [])
    columns = [_arrow_column(name, table.column(place)) for place, name in enumerate(table.column_names)]
    columns.sort(key=lambda column: column.name not in index)  # pandas stores its index last
    for column in columns:
        column.name = "" if column.name.startswith("__index_level_") else column.name
    for span in index:
        if isinstance(span, dict) and span["name"] is not None:
            numbers = np.arange(span["start"], span["stop"], span["step"])
            columns.insert(0, Column(str(span["name"]), numbers))
    return Table(columns, range(1, table.num_rows + 1), key, [], unit="row")


def _arrow_column(name: str, chunks: Any) -> Column:
    from pyarrow import types

    def is_number(kind: Any) -> bool:
        return bool(types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind))

    if is_number(chunks.type) and not chunks.null_count:
        return Column(name, chunks.to_numpy())
    if hasattr(chunks.type, "value_field") and is_number(chunks.type.value_type) and not chunks.null_count:
        lists = chunks.combine_chunks()
        flat = lists.flatten()
        if len(lists) and not flat.null_count and len(lists.value_lengths().unique()) == 1:
            return Column(name, flat.to_numpy(zero_copy_only=False).reshape(len(lists), -1))
    values = chunks.to_pylist()
    if types.is_decimal(chunks.type):
        values = [None if value is None else float(value) for value in values]
    return _column(name, values, range(1, len(values) + 1), "row")


def read_jsonl(source: Source, key: str | None) -> Table:
    """One object or one list per line."""
    cells: dict[str, list[Any]] = {}
    numbers: list[int] = []
    coding = encoding(source)
    for number, line in enumerate(lines(source, coding), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"Line {number:,} is cut short or is not JSON ({error.msg} at character {error.colno}): "
                f"{shown(line.strip())}. Each line must be one whole object or list."
            ) from None
        record = _flat(record) if isinstance(record, dict) else {"layer0": record}
        for name, value in record.items():
            column = cells.setdefault(name, [])
            column += [None] * (len(numbers) - len(column)) + [_compact(value)]
        if not numbers:
            size = sum(getattr(column[0], "nbytes", 32) for column in cells.values())
            memory.require(2 * size * source.size / len(line), "Reading this table", MAPPABLE)
        numbers.append(number)
    columns = [
        _column(name, values + [None] * (len(numbers) - len(values)), numbers, "line")
        for name, values in cells.items()
    ]
    return Table(columns, numbers, key, [f"Encoding {coding.removesuffix('-sig')}."])


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for name, value in record.items():
        flat.update(_flat(value, f"{prefix}{name}/") if isinstance(value, dict) else {prefix + name: value})
    return flat


def _compact(value: Any) -> Any:
    """A list of numbers as an array, which takes a quarter of the memory."""
    if not isinstance(value, list):
        return value
    try:
        array = np.array(value)
        if array.dtype == object and None in value:
            array = array.astype(np.float64)
    except (ValueError, TypeError):
        return value
    return array if array.dtype.kind in "fiub" else value


def _column(name: str, values: list[Any], numbers: Any, unit: str) -> Column:
    """Python values as a column of numbers, of lists, or of anything else."""
    values = [_compact(value) for value in values]
    present = [value for value in values if value is not None]
    lists = [value for value in present if isinstance(value, np.ndarray)]
    if lists:
        for number, value in zip(numbers, values, strict=True):
            if getattr(value, "shape", None) != lists[0].shape:
                found = f"a list of shape {value.shape}" if hasattr(value, "shape") else shown(value)
                problem = (
                    f"{unit.capitalize()} {number:,} has {found} in {name!r}, but the first list there has "
                    f"shape {lists[0].shape}. Give every row a list of numbers of one length."
                )
                return Column(name, np.empty((len(values), 0)), problem)
        return Column(name, np.stack(values))
    numeric = sum(isinstance(value, int | float) for value in present)
    if is_id(name) or 2 * numeric <= len(present):
        return Column(name, values)
    for number, value in zip(numbers, values, strict=True):
        if not isinstance(value, int | float | None):
            problem = f"{unit.capitalize()} {number:,} has {shown(value)} among the numbers of {name!r}."
            return Column(name, values, f"{problem} Correct it.")
    array = np.array(values)
    return Column(name, array.astype(np.float64) if array.dtype == object else array)
