"""Parquet, Arrow and JSON Lines, whose values carry their own types."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._compute import memory
from repscope._data.foreign.tables import TableColumn, is_id
from repscope._data.rows.ids import Category, id_text
from repscope._data.snapshot import MAPPABLE, Snapshot
from repscope._io.paths import optional
from repscope._io.tables.table import TypedTable, shown
from repscope._io.tables.text import encoding, lines_in

_OBJECT_BYTES = 100  # about what Python takes to keep one value and the number of its line
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def read_parquet(source: Snapshot, key: str | None) -> TypedTable:
    parquet = optional("pyarrow.parquet", "tables")
    with source.open() as stream, parquet.ParquetFile(stream) as file:
        groups = [file.metadata.row_group(place) for place in range(file.num_row_groups)]
        values = sum(group.column(place).num_values for group in groups for place in range(group.num_columns))
        memory.require(16 * values, f"Reading its {values:,} values", MAPPABLE)
        # Threads that read a Python file can outlive the interpreter and abort it.
        return _from_arrow(file.read(use_threads=False), key)


def read_arrow(source: Snapshot, key: str | None) -> TypedTable:
    """Arrow's file format, which Feather is since version 2, or its stream format, which `datasets` saves."""
    arrow = optional("pyarrow", "tables")
    memory.require(2 * source.size, "Reading this table", MAPPABLE)
    with source.open() as file:
        content = arrow.py_buffer(file.read())
    if content[:4].to_pybytes() == b"FEA1":
        return _from_arrow(optional("pyarrow.feather", "tables").read_table(arrow.BufferReader(content)), key)
    options = arrow.ipc.IpcReadOptions(use_threads=False)
    if content[:6].to_pybytes() == b"ARROW1":
        reader = arrow.ipc.open_file(content, options=options)
        found: Iterable[Any] = map(reader.get_batch, range(reader.num_record_batches))
    elif content[-8:].to_pybytes() == _END_OF_STREAM:
        found = reader = arrow.ipc.open_stream(content, options=options)
    else:
        raise ValueError("it lacks the mark that ends an Arrow stream")
    batches, size = [], 0
    for batch in found:  # no header says how large a compressed table is
        batches.append(batch)
        size += max(batch.nbytes, 8 * batch.num_rows * batch.num_columns)
        memory.require(2 * size, "Reading this table", MAPPABLE)
    return _from_arrow(arrow.Table.from_batches(batches, reader.schema), key)


def _from_arrow(table: Any, key: str | None) -> TypedTable:
    pandas = table.schema.pandas_metadata or {}
    index = pandas.get("index_columns", [])
    # Parquet keeps a dictionary only for text, so the rest is in the words of pandas.
    classes = {
        each.get("field_name") for each in pandas.get("columns", []) if each["pandas_type"] == "categorical"
    }
    columns = [
        _arrow_column(name, table.column(place), name in classes)
        for place, name in enumerate(table.column_names)
    ]
    columns.sort(key=lambda column: column.name not in index)  # pandas stores its index last
    for column in columns:
        column.is_index = column.name in index
        column.name = "" if column.name.startswith("__index_level_") else column.name
    for span in index:
        if isinstance(span, dict) and (span["name"], span["start"], span["step"]) != (None, 0, 1):
            numbers = range(span["start"], span["stop"], span["step"])
            if len(numbers) == table.num_rows:  # a slice or a partition keeps the whole table's metadata
                columns.insert(0, TableColumn(str(span["name"] or ""), np.array(numbers), is_index=True))
    return TypedTable(columns, range(1, table.num_rows + 1), key, [], unit="row")


def _arrow_column(name: str, chunks: Any, is_categorical: bool) -> TableColumn:
    from pyarrow import types

    def is_number(kind: Any) -> bool:
        return bool(types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind))

    if is_categorical or types.is_dictionary(chunks.type):
        return TableColumn(name, [Category("" if v is None else id_text(v)) for v in chunks.to_pylist()])
    if is_number(chunks.type) and not chunks.null_count:
        return TableColumn(name, chunks.to_numpy())
    if hasattr(chunks.type, "value_field") and is_number(chunks.type.value_type) and not chunks.null_count:
        lists = chunks.combine_chunks()
        flat = lists.flatten()
        if len(lists) and not flat.null_count and len(lists.value_lengths().unique()) == 1:
            return TableColumn(name, flat.to_numpy(zero_copy_only=False).reshape(len(lists), -1))
    values = chunks.to_pylist()
    if types.is_decimal(chunks.type):
        values = [None if value is None else float(value) for value in values]
    return _column(name, values, range(1, len(values) + 1), "row")


def read_jsonl(source: Snapshot, key: str | None) -> TypedTable:
    """One object or one list per line."""
    cells: dict[str, list[Any]] = {}
    numbers: list[int] = []
    coding = encoding(source)
    for number, line in enumerate(lines_in(source, coding), 1):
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
            size = sum(2 * getattr(column[0], "nbytes", 0) + _OBJECT_BYTES for column in cells.values())
            memory.require(max(size, _OBJECT_BYTES) * source.size / len(line), "Reading this table", MAPPABLE)
        numbers.append(number)
    columns = [
        _column(name, values + [None] * (len(numbers) - len(values)), numbers, "line")
        for name, values in cells.items()
    ]
    return TypedTable(columns, numbers, key, [f"Encoding {coding}."])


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


def _column(name: str, values: list[Any], numbers: Any, unit: str) -> TableColumn:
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
                return TableColumn(name, lists[0][None], problem)
        return TableColumn(name, np.stack(values))
    numeric = sum(isinstance(value, int | float) for value in present)
    if is_id(name) or (present and 2 * numeric <= len(present)):
        return TableColumn(name, values)
    for number, value in zip(numbers, values, strict=True):
        if not isinstance(value, int | float | None):
            problem = f"{unit.capitalize()} {number:,} has {shown(value)} among the numbers of {name!r}."
            return TableColumn(name, values, f"{problem} Correct it.")
    array = np.array(values)
    return TableColumn(name, array.astype(np.float64) if array.dtype == object else array)
