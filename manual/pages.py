"""The written pages, and a page for each file or folder of the repository that they link to.

The page of `examples/x.py` is `examples/x.py.md`. Sphinx finds it under the link as it is written, so the
same link works in the repository and on the site.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

LANGUAGES = {".py": "python", ".toml": "toml", ".json": "json", ".html": "html+jinja", ".css": "css"}
PICTURES = {".png", ".jpg", ".svg", ".pdf"}
UNLISTED = "---\norphan: true\nnosearch: true\n---\n\n"  # outside the navigation and the search


def gather(root: Path, source: Path) -> dict[str, str]:
    """The text of each page, by its path. Pictures are copied into `source`."""
    root = root.resolve()
    written = [root / "README.md", *sorted((root / "docs").rglob("*.md"))]
    pages = {path.relative_to(root).as_posix(): path.read_text("utf-8") for path in written}
    waiting = [target for path in written for target in _targets(path.read_text("utf-8"), path.parent)]
    seen = set(written)
    while waiting:
        path = waiting.pop()
        if path in seen or root not in path.parents or not path.exists():
            continue  # Sphinx reports a link that leads nowhere, with its line
        seen.add(path)
        name = path.relative_to(root).as_posix()
        if path.suffix in PICTURES:
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, source / name)
            continue
        if path.suffix == ".md":
            text = path.read_text("utf-8")
        else:
            text = f"# `{name}`\n\n{_listing(path) if path.is_dir() else _code(path)}"
        pages[f"{name.removesuffix('.md')}.md"] = UNLISTED + text
        waiting.extend(_targets(text, path.parent))
    return pages


def _targets(text: str, folder: Path) -> Iterator[Path]:
    """The local files that this Markdown links to or shows."""
    for block in MarkdownIt().enable("table").parse(text):
        for token in block.children or []:
            address = urlsplit(str(token.attrGet("href") or token.attrGet("src") or ""))
            if address.path and not address.scheme:
                yield Path(os.path.normpath(folder / unquote(address.path)))


def _listing(folder: Path) -> str:
    entries = sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith((".", "__")))
    return "".join(f"- [`{entry}`]({folder.name}/{entry})\n" for entry in entries)


def _code(path: Path) -> str:
    text, fence = path.read_text("utf-8"), "```"
    while fence in text:
        fence += "`"
    return f"{fence}{LANGUAGES.get(path.suffix, 'text')}\n{text.rstrip()}\n{fence}\n"
