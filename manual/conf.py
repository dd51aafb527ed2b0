"""Sphinx's settings."""

import re
from typing import Any

from repscope import __version__

project = "repscope"
release = __version__
root_doc = "README"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 6  # the same anchors as in the repository, for headings of every depth
highlight_language = "text"
smartquotes = False  # which would turn --flag into a dash

default_role = "literal"  # docstrings mark code with single backticks, as Markdown does
# These two keep an entry such as "x, y: The inputs." in one piece.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style"), ("Raises", "params_style")]
napoleon_use_rtype = False  # what precedes a colon under "Returns" is prose, and no type
autodoc_typehints = "none"  # most are Any, and overloads would hide the options of `compare`
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"repscope {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_show_search_summary = False  # a page opened as a file may not fetch the others
html_copy_source = False
html_show_copyright = False


def _tidy(app: Any, what: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """Outside code, keep |x| from being read as a substitution, and put a real dash after a field's name."""
    pieces = re.split(r"(`+[^`]*`+|^ *(?:>>>|\.\.\.) .*)", "\n".join(lines), flags=re.M)
    pieces[::2] = [prose.replace("|", r"\|").replace("* -- ", "* – ") for prose in pieces[::2]]
    lines[:] = "".join(pieces).split("\n")


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", _tidy)
