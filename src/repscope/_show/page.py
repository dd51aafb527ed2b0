"""What all reports share: the templates, pictures inside the page, and how numbers are written.

A report is a template that extends `base.html`, filled by `write_page`. Every value is escaped.
"""

import base64
import math
import warnings
from collections.abc import Mapping
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from repscope._base import DataWarning, InputError
from repscope._base.files import PathLike, write_text
from repscope._show.names import without_folders
from repscope._version import __version__

DPI = 144  # sharp on a dense screen, where a figure is shown at 96 pixels an inch
_SOURCE = ("model", "revision", "pool", "skip_first", "dtype", "column")


def check_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is {path}, but its name must end in .html.")


def write_page(template: str, path: PathLike, **values: Any) -> None:
    """Fill a template from `templates/`, and write the page atomically."""
    check_name(path)
    write_text(path, _templates().get_template(template).render(version=__version__, **values))


def origin(provenance: Mapping[str, Any]) -> str:
    """Where features came from, as far as their file says."""
    provenance = without_folders(provenance)
    parts = [f"{key} {provenance[key]}" for key in _SOURCE if provenance.get(key) is not None]
    if provenance.get("untrained") is True:
        parts.append("untrained")
    if isinstance(versions := provenance.get("versions"), Mapping):
        parts += [f"{package} {number}" for package, number in versions.items()]
    return ", ".join(parts)


def embed(figure: Figure, description: str, dpi: int = DPI) -> Markup:
    """A figure as an <img> that carries its own pixels. `description` is for those who cannot see it."""
    pixels = BytesIO()
    with warnings.catch_warnings():
        # The page has every name as text too, so a letter that the figure's font lacks loses nothing.
        warnings.simplefilter("ignore", DataWarning)
        figure.savefig(pixels, format="png", dpi=dpi)
    width, height = (round(96 * inches) for inches in figure.get_size_inches())
    return Markup('<img src="{}" alt="{}" width="{}" height="{}">').format(
        data_uri(pixels), description, width, height
    )


def data_uri(png: BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def score(value: float | None) -> str:
    """Three decimals, or two digits of a score so small that it would pass for zero."""
    if value is None or math.isnan(value):
        return "–"
    return f"{value:.2g}" if 0 < abs(value) < 0.0005 else f"{value:.3f}"


def digits(value: float | None, count: int = 3) -> str:
    """Significant digits, for p-values and for numbers of any size."""
    return "–" if value is None or math.isnan(value) else f"{value:.{count}g}"


def thousands(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() and abs(value) < 1e15 else f"{value:,.6g}"


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("repscope._show"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(score=score, digits=digits, thousands=thousands)
    return environment
