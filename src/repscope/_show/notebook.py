"""A result as a table, and as a notebook shows it: with its verdict, named lines and notes."""

import html
import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from repscope._base import printable

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_ROWS = 30  # a longer table is cut to `SHOWN_ROWS`
SHOWN_ROWS = 10
MOST_NOTES = 20
_LONGEST_CELL = 100
_LONGEST_TEXT = 2_000


def frame(columns: Mapping[str, Any]) -> "DataFrame":
    import pandas as pd  # slow to import, and needed only for tables

    return pd.DataFrame(dict(columns))


def one_row(cells: Mapping[str, Any]) -> "DataFrame":
    return frame({name: [value] for name, value in cells.items()})


def as_html(
    verdict: str,
    table: "DataFrame",
    *,
    notes: Sequence[str] = (),
    lines: Sequence[tuple[str, str]] = (),
    leading: str = "first",
) -> str:
    """HTML of bounded size, in which all text stays text. `leading` says which rows the table begins with."""
    named = [*lines, *(("note", note) for note in notes[:MOST_NOTES])]
    if len(notes) > MOST_NOTES:
        named.append(("…", f"{len(notes) - MOST_NOTES:,} more are in notes"))

    parts = [f"<p><b>{_text(verdict, _LONGEST_TEXT)}</b></p>"]
    if named:
        rows = (f"<tr>{_cell('th', name)}{_cell('td', text, _LONGEST_TEXT)}</tr>" for name, text in named)
        parts.append(f"<table>{''.join(rows)}</table>")
    parts.append(_table(table if len(table) <= MOST_ROWS else table.head(SHOWN_ROWS)))
    if len(table) > MOST_ROWS:
        parts.append(f"<p>The {leading} {SHOWN_ROWS} of {len(table):,} rows. to_frame() has them all.</p>")
    # The classes keep a notebook from reading dollar signs in layer names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(table: "DataFrame") -> str:
    sides = ["right" if dtype.kind in "iuf" else "left" for dtype in table.dtypes]

    def row(tag: str, values: Any) -> str:
        cells = (_cell(tag, _written(value), side=side) for value, side in zip(values, sides, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(row("td", values) for values in table.itertuples(index=False))
    return (
        f'<div style="overflow-x:auto;white-space:nowrap"><table><thead>{row("th", table.columns)}</thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def _written(value: Any) -> str:
    if value is None or value != value:  # NaN alone differs from itself
        return "–"
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{value:z.4g}"
    return str(value)


def _cell(tag: str, text: str, longest: int = _LONGEST_CELL, side: str = "left") -> str:
    return f'<{tag} style="text-align:{side}">{_text(text, longest)}</{tag}>'


def _text(text: str, longest: int) -> str:
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-(longest // 2) :]}"
    return html.escape(printable(text)).replace("\n", "<br>")
