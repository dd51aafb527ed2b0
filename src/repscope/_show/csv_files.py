"""Tables as CSV files that a spreadsheet can open safely."""

from typing import TYPE_CHECKING, Any

from repscope._base.files import PathLike, write_text

if TYPE_CHECKING:
    from pandas import DataFrame


def write_csv(table: "DataFrame", path: PathLike) -> None:
    text = table.select_dtypes(exclude=["number", "bool"])
    safe = table.assign(**{name: text[name].map(_as_text, na_action="ignore") for name in text})
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))


def _as_text(cell: Any) -> Any:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r", " ")  # a bare one is not quoted by every Python, and would begin a new row
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith("\t") else cell
