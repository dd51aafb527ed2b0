"""The inputs behind the rows, from a column of a table: texts, or paths of images."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from io import BytesIO
from pathlib import Path

from repscope._base.files import will_read
from repscope._data import Features, align, label_codes
from repscope._data.snapshot import reading
from repscope._extract.inputs.items import modality_of
from repscope._extract.inputs.media import read_image
from repscope._io.paths import split_key
from repscope._io.tables import read_column
from repscope._questions.directions.words import Exhibit, Exhibits

_THUMBNAIL = (128, 128)  # pixels
_LONGEST_TEXT = 400  # letters


def exhibits_in(source: str, sides: Mapping[str, Features], what: str) -> Exhibits:
    """Those in "FILE:COLUMN", matched to the rows of x as labels are. Paths are relative to the table."""
    column, folder = read_column(source, None), split_key(source)[0].parent
    rows = align(sides)[0][0]
    # Numbers stand in for the cells, which unlike labels may be empty or differ by a space.
    numbers = replace(column, values=range(len(column.values)))
    codes, places = label_codes(numbers, what, sides["x"], rows, sides["y"].ids)
    cells = {
        row: column.values[places[code]] for row, code in zip(rows.tolist(), codes.tolist(), strict=True)
    }
    are_images = modality_of(column.values) == "image"

    @cache
    def exhibit(row: int) -> Exhibit:
        cell = cells[row]
        text = cell if len(cell) <= _LONGEST_TEXT else f"{cell[:_LONGEST_TEXT]}…"
        if not are_images or not cell.strip():
            return Exhibit(text)
        path = folder / Path(cell.strip()).expanduser()
        return Exhibit(path.name, _thumbnail(path))

    return exhibit


def _thumbnail(path: Path) -> str:
    will_read(path)
    pixels = BytesIO()
    with reading(path, "an image"):
        image = read_image(path)
        image.thumbnail(_THUMBNAIL)
        image.save(pixels, "JPEG")
    return "data:image/jpeg;base64," + base64.b64encode(pixels.getvalue()).decode()
