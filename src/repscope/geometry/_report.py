"""The report of one model's geometry."""

from collections.abc import Mapping
from typing import Any

from repscope._base.files import PathLike
from repscope._show.page import embed, origin, write_page
from repscope.geometry._depth_figure import titled_panels
from repscope.geometry._profile import Profile
from repscope.geometry._table import tables


def write_geometry_report(
    profile: Profile, path: PathLike, name: str, provenance: Mapping[str, Any], settings: Mapping[str, Any]
) -> None:
    """Write one page on a profile. `settings` are the options behind it; those that are None are left out."""
    panels = titled_panels(profile._layout(("",)))  # the page names the model
    write_page(
        "geometry.html",
        path,
        name=name,
        profile=profile,
        tables=tables(profile),
        pictures=[embed(figure, f"{title} of each layer") for title, figure in panels],
        origin=origin(provenance),
        settings={option: value for option, value in settings.items() if value is not None},
    )
