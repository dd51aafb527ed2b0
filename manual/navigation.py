"""The site's navigation, which follows the table of pages in the README."""

import re
from pathlib import Path

from manual import ManualError

SECTION = re.compile(r"^## Documentation\n(.*?)(?=^## |\Z)", re.M | re.S)
HEADING = re.compile(r"### (.+)")
ROW = re.compile(r"\| *\[([^]]+)\]\((docs/[^)#]+\.md)\)")


def navigation(root: Path, reference: list[str]) -> str:
    """The pages as Sphinx's tables of contents. Each subheading among the README's tables starts a group."""
    section = SECTION.search((root / "README.md").read_text("utf-8"))
    if section is None:
        raise ManualError("README.md needs a section '## Documentation', with a table of the pages.")
    groups: dict[str, list[str]] = {}
    caption, listed = "Manual", set()
    for line in section[1].splitlines():
        if heading := HEADING.match(line):
            caption = heading[1]
        elif row := ROW.match(line):
            title, page = row.groups()
            groups.setdefault(caption, []).append(f"{title} <{page}>")
            listed.add(page)

    pages = {page.relative_to(root).as_posix() for page in (root / "docs").rglob("*.md")}
    if missing := sorted(pages - listed):
        raise ManualError(
            f"The table under 'Documentation' in README.md needs a row for {', '.join(missing)}."
        )
    groups.setdefault("Reference", []).extend(reference)
    return "".join(_toctree(caption, entries) for caption, entries in groups.items() if entries)


def _toctree(caption: str, entries: list[str]) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", "", *entries, "```", ""])
